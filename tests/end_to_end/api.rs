//! The gRPC API, through the Rust client and without it.

use crate::support::{Trips, assert_same, gridtide};
use gridtide_client::{Client, Code, Unpacker, v1};
use gridtide_display::deliver;
use gridtide_formats::output::{Destination, Format, Selection, Writer};
use gridtide_proto::v1::queries_client::QueriesClient;
use gridtide_proto::v1::streams_client::StreamsClient;
use gridtide_proto::{CURSOR_METADATA, timestamp};
use gridtide_testkit::Cluster;
use std::collections::BTreeMap;
use tonic::transport::{Channel, Endpoint};

fn trip(second: i64) -> v1::Trip {
    v1::Trip {
        dropoff_datetime: Some(timestamp(1_400_000_000_000 + second * 1000)),
        pickup_longitude: Some(-73.98),
        pickup_latitude: Some(40.75),
        dropoff_longitude: Some(-73.98),
        dropoff_latitude: Some(40.75),
        fare_amount: Some(7.5),
        ..v1::Trip::default()
    }
}

async fn channel(cluster: &Cluster) -> Channel {
    Endpoint::from_shared(format!("http://{}", cluster.cli.server()))
        .unwrap()
        .initial_stream_window_size(65_535)
        .connect()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_repeated_batch_counts_once_and_a_bad_trip_spoils_no_other() {
    let cluster = Cluster::start(&gridtide(), &[]);
    let client = Client::new([cluster.cli.server()]).unwrap();
    client.register("r", "routes").await.unwrap();
    let mut streams = StreamsClient::new(channel(&cluster).await);
    let batch = |offset, trips| v1::PublishRequest {
        producer: "p".into(),
        offset,
        trips,
        ..Default::default()
    };
    let first = vec![
        trip(0),
        v1::Trip {
            fare_amount: Some(f64::NAN),
            ..trip(1)
        },
        v1::Trip::default(),
        trip(2),
    ];
    for _ in 0..2 {
        let answer = streams.publish(batch(0, first.clone())).await.unwrap().into_inner();
        assert_eq!(
            answer
                .rejections
                .iter()
                .map(|r| (r.offset, r.reason()))
                .collect::<Vec<_>>(),
            [1, 2].map(|offset| (offset, v1::RejectReason::Unreadable))
        );
    }
    assert_eq!(
        streams.publish(batch(9, vec![trip(9)])).await.unwrap_err().code(),
        Code::Aborted
    );
    streams.publish(batch(3, vec![trip(2), trip(3)])).await.unwrap();
    assert_eq!(client.producer("trips", "p").await.unwrap().offset, 5);

    for bad in [
        v1::PublishRequest {
            packed_trips: vec![1, 2, 3].into(),
            ..Default::default()
        },
        v1::PublishRequest {
            packed_trips: vec![9].into(),
            ..Default::default()
        },
        v1::PublishRequest {
            stream: "two words".into(),
            ..Default::default()
        },
        batch(5, vec![v1::Trip::default(); 70_000]),
    ] {
        assert_eq!(streams.publish(bad).await.unwrap_err().code(), Code::InvalidArgument);
    }

    // The first trip still waits for others to vouch for it, but it has been acknowledged, so it counts.
    let request = v1::SubscribeRequest {
        query: "r".into(),
        until_caught_up: true,
        ..Default::default()
    };
    let current = client.subscribe(request).next().await.unwrap().unwrap();
    assert_eq!(current.results[0].routes[0].trips, 3);
    assert_eq!(
        client
            .publisher("trips")
            .publish(vec![trip(4)], v1::Boundary::EndOfInput)
            .await
            .unwrap()
            .position,
        4
    );
}

#[tokio::test]
async fn bulk_changes_are_all_or_nothing_and_one_call_follows_many_queries() {
    let cluster = Cluster::start(&gridtide(), &[]);
    let client = Client::new([cluster.cli.server()]).unwrap();
    let definitions = |count: usize| {
        (0..count).map(|n| v1::QueryDefinition {
            name: format!("q{n:04}"),
            text: format!("routes(k={})", n % 5 + 1),
        })
    };
    let spoilt = definitions(3).chain([v1::QueryDefinition {
        name: "bad".into(),
        text: "routes(k=0)".into(),
    }]);
    assert!(
        client
            .register_all(spoilt.collect())
            .await
            .unwrap_err()
            .to_string()
            .contains("query bad, line 1, column 10")
    );
    assert!(
        client
            .register_all(definitions(10_001).collect())
            .await
            .unwrap_err()
            .to_string()
            .contains("at most 10000")
    );
    assert!(client.queries("").await.unwrap().is_empty());
    client.register_all(definitions(50).collect()).await.unwrap();
    assert_eq!(
        client.pause(&["q0001", "absent"]).await.unwrap_err().code(),
        Code::NotFound
    );
    client
        .publisher("trips")
        .publish((0..3).map(trip).collect(), v1::Boundary::EndOfInput)
        .await
        .unwrap();

    let mut queries = QueriesClient::new(channel(&cluster).await);
    let page = queries
        .list_queries(v1::ListQueriesRequest {
            prefix: "q001".into(),
            page_size: 7,
            ..Default::default()
        })
        .await
        .unwrap()
        .into_inner();
    assert_eq!((page.queries.len(), page.next_page_token.as_str()), (7, "q0017"));
    let subscription = |query: v1::QueryDefinition| v1::SubscribeRequest {
        query: query.name,
        start: v1::Start::Oldest.into(),
        until_caught_up: true,
        ..Default::default()
    };
    let mut responses = queries
        .subscribe_many(v1::SubscribeManyRequest {
            subscriptions: definitions(50).map(subscription).collect(),
        })
        .await
        .unwrap()
        .into_inner();
    let mut results = 0;
    while let Some(response) = responses.message().await.unwrap() {
        results += response.results.len();
    }
    assert_eq!(results, 50 * 3);
}

#[tokio::test]
async fn typed_results_are_those_that_the_command_line_gets_packed() {
    let (trips, cluster) = (Trips::generated(3000), Cluster::start(&gridtide(), &[]));
    cluster.cli.ok(&["query", "add", "routes", "routes"]);
    cluster.cli.ok(&["query", "add", "areas", "areas"]);
    cluster.cli.ok(&["send", &trips.path]);
    for query in ["routes", "areas"] {
        let path = trips.file(query, "");
        let mut writer = Writer::new(
            Format::Jsonl,
            Selection::All,
            Destination::Shared(Box::new(std::fs::File::create(&path).unwrap())),
        );
        let request = v1::SubscribeRequest {
            query: query.into(),
            start: v1::Start::Oldest.into(),
            until_caught_up: true,
            ..Default::default()
        };
        let mut subscription = Client::new([cluster.cli.server()]).unwrap().subscribe(request);
        while let Some(response) = subscription.next().await.unwrap() {
            deliver(&response, 0, &Default::default(), &mut writer).unwrap();
        }
        assert_same(
            &std::fs::read_to_string(path).unwrap(),
            &cluster.results(query, "jsonl"),
        );
    }
}

/// By query, every result so far.
async fn all_results(client: &Client, packed: bool) -> BTreeMap<String, Vec<v1::QueryResult>> {
    let request = v1::SubscribeAllRequest {
        start: v1::Start::Oldest.into(),
        until_caught_up: true,
        packed,
        ..Default::default()
    };
    let mut subscription = client.subscribe_all(request);
    let mut unpacker = Unpacker::default();
    let mut all = BTreeMap::<_, Vec<_>>::new();
    while let Some(responses) = subscription.next().await.unwrap() {
        for mut response in responses {
            unpacker.unpack(&mut response).unwrap();
            // A result that is computed again has no time of reading.
            let results = response.results.into_iter().map(|result| v1::QueryResult {
                read_at: None,
                ..result
            });
            all.entry(response.query).or_default().extend(results);
        }
    }
    all
}

#[tokio::test]
async fn a_client_unpacks_every_kind_of_result_to_the_typed_one() {
    let trips = Trips::generated(500);
    let cluster = Cluster::start(&gridtide(), &[]);
    let client = Client::new([cluster.cli.server()]).unwrap();
    let fares = "FROM STREAM <trips> [ELEMENTS 3] { ?trip <urn:gridtide:taxi#fare_amount> ?fare }";
    let texts = [
        "routes".to_owned(),
        "areas".to_owned(),
        "areas(by=profit, cell=125)".to_owned(),
        format!("SELECT ?trip ?fare ?unbound {fares}"),
        format!("CONSTRUCT {{ ?trip <urn:cost> ?fare }} {fares}"),
        format!("ASK {fares}"),
    ];
    for (index, text) in texts.iter().enumerate() {
        client.register(&format!("q{index}"), text).await.unwrap();
    }
    cluster.cli.ok(&["send", &trips.path]);

    let typed = all_results(&client, false).await;
    assert_eq!(
        typed.values().filter(|results| !results.is_empty()).count(),
        texts.len()
    );
    assert!(all_results(&client, true).await == typed);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscriber_that_stops_reading_is_cut_off_with_its_cursor_and_delays_nobody() {
    let (trips, query) = (Trips::generated(20_000), "routes(k=300)");
    let cluster = Cluster::start(&gridtide().with_variable("GRIDTIDE_SUBSCRIBER_TIMEOUT", "1ms"), &[]);
    cluster.cli.ok(&["query", "add", "r", query]);
    let request = v1::SubscribeRequest {
        query: "r".into(),
        start: v1::Start::Oldest.into(),
        ..Default::default()
    };
    let mut stalled = QueriesClient::new(channel(&cluster).await)
        .subscribe(request)
        .await
        .unwrap()
        .into_inner();
    let mut last_cursor = stalled.message().await.unwrap().unwrap().cursor;

    cluster.cli.ok(&["send", &trips.part(0..3000), "--end"]);
    // The command line is cut off too whenever it falls behind, and goes on from its cursor unseen.
    assert_same(
        &cluster.results("r", "jsonl"),
        &gridtide().ok(&["run", &trips.part(0..3000), "-q", query, "--name", "r"]),
    );
    let status = loop {
        match stalled.message().await {
            Ok(response) => last_cursor = response.unwrap().cursor,
            Err(status) => break status,
        }
    };
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_eq!(status.metadata().get(CURSOR_METADATA).unwrap(), &last_cursor);
}

#[tokio::test]
async fn a_publisher_goes_on_after_batches_that_are_refused_at_any_stage() {
    let cluster = Cluster::start(&gridtide(), &[]);
    let mut publisher = Client::new([cluster.cli.server()]).unwrap().publisher("trips");
    let too_many = v1::PublishRequest {
        trips: vec![v1::Trip::default(); 70_000],
        ..Default::default()
    };
    let too_large = v1::PublishRequest {
        unreadable_example: "x".repeat(17 << 20),
        ..Default::default()
    };
    // This one gets as far as the stream's log.
    let wrong_keys = v1::PublishRequest {
        trips: vec![trip(0)],
        event_keys: vec![1, 2],
        ..Default::default()
    };
    let mut seconds = 0..;
    for refused in [too_many, too_large, wrong_keys] {
        let mut good = || v1::PublishRequest {
            trips: vec![trip(seconds.next().unwrap())],
            ..Default::default()
        };
        for batch in [good(), refused, good(), good()] {
            let trips = batch.trips.len();
            publisher.begin(batch, trips);
        }
        for is_good in [true, false, true, true] {
            let outcome = publisher.acknowledgement().await;
            assert_eq!(outcome.is_ok(), is_good, "{outcome:?}");
        }
    }
    let last = publisher.publish(Vec::new(), v1::Boundary::EndOfInput).await.unwrap();
    assert_eq!((last.position, last.producer.unwrap().offset), (9, 9));
}
