use super::*;
use gridtide_proto::v1::{Binding, Stream, StreamSettings};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use std::iter::empty;

const BODIES: [&str; 9] = [
    r#"{"at":"2024-01-31T08:00:00Z","zip":"01234","price":8.5,"paid":true}"#,
    r#"{"price": -1e2, "at": "2024-01-31 09:00:00", "zip": null, "tags": [1, 2], "to": {"lon": 3}}"#,
    r#"{"at":1706688000123,"ZIP":"é"}"#,
    r#"{"at":"13/02/2024 10:00"}"#,
    "2024-01-31T08:00:00Z,01234,8.5,true",
    "2024-01-31 08:00:00,,,\r\n",
    "at,price\n2024-01-31T08:00:00Z,1\n2024-01-31T08:00:01Z,2\n",
    "<urn:a> <urn:b> <urn:c> .",
    TRIP,
];
const TRIP: &str = "07290D3599E7A0D62097A346EFCC1FB5,cab7,2013-01-01 00:00:00,2013-01-01 00:02:00,120,0.44,\
    -73.956528,40.716976,-73.962440,40.715008,CSH,3.50,0.50,0.50,0.00,0.00,4.50";

fn own_columns() -> StreamColumns {
    StreamColumns {
        list: StreamColumns::parse_list("at timestamp, zip text, price number, paid boolean").unwrap(),
        time: Some("at".to_owned()),
        is_own: true,
    }
}

fn reading(columns: StreamColumns, time: TimeSource, topic_column: Option<&str>) -> Reading {
    let stream = Stream {
        settings: Some(StreamSettings::from(columns)),
        ..Stream::default()
    };
    let binding = Binding {
        time: time.into(),
        topic_column: topic_column.map(str::to_owned),
        ..Binding::default()
    };
    Reading::new(&stream, &binding).unwrap()
}

fn message(body: &[u8], number: usize) -> Message {
    Message {
        body: Ok(body.to_vec().into()),
        content_type: None,
        timestamp: (!number.is_multiple_of(9)).then_some(Millis(number as i64)),
        key: Some(1000 * (number as u64 + 1)),
        topic: Some(format!("sensors/{number}")),
        handle: Handle {
            tag: number as u64,
            place: None,
        },
    }
}

/// What became of each message: its events in words, or why it has none.
fn outcomes(bodies: &[Vec<u8>], reading: &Reading, is_quick: bool) -> Vec<Result<Vec<String>, String>> {
    let rules = PublishRules {
        batch_bytes: 700,
        ..PublishRules::default()
    };
    let mut messages: VecDeque<Message> = bodies
        .iter()
        .zip(0..)
        .map(|(body, number)| message(body, number))
        .collect();
    let mut outcomes = Vec::new();
    while !messages.is_empty() {
        let single_rows = is_quick.then(|| SingleRows::new(&reading.options, 0).unwrap());
        for Parcel { events, keys, receipts } in Packer::new(reading, rules, single_rows).pack(&mut messages) {
            let in_words = |row: usize| {
                let mut values = Vec::from_iter(events.values_of(row).map(|(name, value)| format!("{name}={value}")));
                values.sort();
                format!("{} {} {}", events.time(row).0, keys[row], values.join(" "))
            };
            outcomes.extend(
                receipts
                    .into_iter()
                    .map(|receipt| Ok(receipt.events?.map(in_words).collect())),
            );
        }
    }
    outcomes
}

#[test]
fn single_rows_give_what_reading_each_message_alone_gives() {
    let slips = b"{}[]\":,;.-0 1e\\\n\r\t\0\xff";
    let mut differences = Vec::new();
    for seed in 0..300 {
        let mut rng = StdRng::seed_from_u64(seed);
        // A new stream takes trips, until a row of other columns decides otherwise.
        let columns = if seed % 3 == 0 {
            StreamColumns::default()
        } else {
            own_columns()
        };
        let mut bodies = Vec::new();
        for _ in 0..40 {
            let is_trip = !columns.is_own && rng.random_bool(0.9);
            let body = if is_trip {
                TRIP
            } else {
                BODIES.choose(&mut rng).unwrap()
            };
            let mut body = body.as_bytes().to_vec();
            if rng.random() {
                let at = rng.random_range(0..body.len());
                let end = at + rng.random_range(0..2);
                let slip = slips.choose(&mut rng).copied();
                let inserted = if rng.random() { slip } else { None };
                body.splice(at..end, inserted);
            }
            bodies.push(body);
        }
        let time = *[TimeSource::Unspecified, TimeSource::Timestamp]
            .choose(&mut rng)
            .unwrap();
        let topic_column = rng.random_bool(0.5).then_some("topic");
        let [quick, plain] =
            [true, false].map(|is_quick| outcomes(&bodies, &reading(columns.clone(), time, topic_column), is_quick));
        for ((quick, plain), body) in quick.iter().zip(&plain).zip(&bodies) {
            if quick != plain {
                differences.push(format!("{}: {quick:?} for {plain:?}", body.escape_ascii()));
            }
        }
        assert_eq!(quick.len(), bodies.len());
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn a_row_with_no_header_gets_its_topic_and_is_read_quickly() {
    let reading = reading(own_columns(), TimeSource::Unspecified, Some("topic"));
    let mut single_rows = SingleRows::new(&reading.options, 0).unwrap();
    assert!(single_rows.read(BODIES[0].as_bytes(), empty()));
    assert!(single_rows.read(BODIES[4].as_bytes(), empty()));
    let row = "1706688000000 1000 at=2024-01-31T08:00:00Z paid=true price=8.5 topic=sensors/0 zip=01234";
    assert_eq!(
        outcomes(&[BODIES[4].into()], &reading, true),
        [Ok(vec![row.to_owned()])]
    );
}

#[test]
fn a_trip_is_read_quickly() {
    let reading = reading(StreamColumns::default(), TimeSource::Unspecified, None);
    let mut single_rows = SingleRows::new(&reading.options, 0).unwrap();
    assert!(single_rows.read(TRIP.as_bytes(), empty()));
}
