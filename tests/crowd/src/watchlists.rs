//! A company registry's whole service: each user watches 50 companies or people on each of 26 streams.

use crate::registry::Stream;
use crate::shapes::{Register, SHAPES, WINDOWS};
use crate::{alone, essence, request};
use futures_util::StreamExt;
use gridtide_client::{Client, PrefixSubscription};
use gridtide_display::deliver_all;
use gridtide_proto::v1::{QueryDefinition, Start, StreamSettings, SubscribeResponse, User};
use gridtide_proto::{MAX_QUERIES_PER_CALL, MAX_USERS_PER_CALL};
use gridtide_testkit::Collector;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use std::ops::Range;

const STREAMS: usize = 26;
const SUBJECTS_OF_USER: usize = 50;
pub const QUERIES_OF_USER: usize = STREAMS * SUBJECTS_OF_USER;
/// Two million triples a day. An event has whole changes, so it may have one more.
const TRIPLES_PER_SECOND: usize = 23;
/// How many registrations are under way at any time.
const CALLS_AT_ONCE: usize = 8;
/// The shapes that do not watch one company or person.
const OTHER_SHAPES: [&str; 3] = ["VALUES", "IN", "CONTAINS"];
/// The results of about this many queries are kept, and the sample is taken from those.
const KEPT_QUERIES: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Watchlists {
    pub users: usize,
    pub register: Register,
}

fn stream_name(number: usize) -> String {
    format!("changes-{number}")
}

fn number_of(name: &str) -> usize {
    let number = name.rsplit('/').next().and_then(|last| last.parse().ok());
    number.expect("a query's name ends with its number")
}

impl Watchlists {
    pub fn queries(self) -> usize {
        self.users * QUERIES_OF_USER
    }

    /// A user has one window for all queries, and watches each subject on all streams, in shapes that are drawn at random.
    pub fn query(self, number: usize) -> QueryDefinition {
        let user = number / QUERIES_OF_USER;
        let subject = Pcg64::seed_from_u64((number / STREAMS) as u64).random_range(0..self.register.companies);
        let mut rng = Pcg64::seed_from_u64(!(number as u64));
        let mut shapes = std::iter::repeat_with(|| rng.random_range(0..SHAPES.len()));
        let shape = shapes.find(|shape| !OTHER_SHAPES.contains(&SHAPES[*shape].0));
        let shape = shape.expect("the draws never end");
        let stream = stream_name(number % STREAMS);
        QueryDefinition {
            name: format!("u{user}/{number}"),
            text: self.register.text_on(&stream, shape, user % WINDOWS.len(), subject),
        }
    }

    pub fn streams(self, seconds: usize) -> Vec<Stream> {
        let stream = |number: usize| {
            self.register
                .named_stream(&stream_name(number), number as u64, seconds, TRIPLES_PER_SECOND)
        };
        (0..STREAMS).map(stream).collect()
    }

    /// Makes the streams and the users.
    pub async fn set_up(self, client: &Client) {
        for number in 0..STREAMS {
            let made = client
                .create_stream(&stream_name(number), StreamSettings::default())
                .await;
            made.expect("the name is free");
        }
        let user = |number: usize| User {
            name: format!("u{number}"),
            ..User::default()
        };
        for users in Vec::from_iter((0..self.users).map(user)).chunks(MAX_USERS_PER_CALL) {
            client.add_users(users.to_vec()).await.expect("the names are free");
        }
    }

    /// Registers the queries with these numbers, several calls at a time.
    pub async fn register(self, client: &Client, numbers: Range<usize>) {
        let end = numbers.end;
        let call = |first: usize| {
            let client = client.clone();
            tokio::spawn(async move {
                let queries = (first..end.min(first + MAX_QUERIES_PER_CALL)).map(|number| self.query(number));
                client
                    .register_all(queries.collect())
                    .await
                    .expect("the queries are valid");
            })
        };
        let firsts = futures_util::stream::iter(numbers.step_by(MAX_QUERIES_PER_CALL));
        let mut calls = firsts.map(call).buffer_unordered(CALLS_AT_ONCE);
        while let Some(outcome) = calls.next().await {
            outcome.expect("the call does not panic");
        }
    }
}

/// One subscriber to all queries, which keeps the results of some.
pub struct Audience {
    watchlists: Watchlists,
    subscription: PrefixSubscription,
    /// The queries whose numbers are multiples of this are kept.
    step: usize,
    kept: Collector,
    /// How many results have come, of all queries.
    pub results: usize,
}

impl Audience {
    /// Returns when the subscription has begun.
    pub async fn subscribe(watchlists: Watchlists, client: &Client) -> Audience {
        let mut step = (watchlists.queries() / KEPT_QUERIES) | 1;
        // Otherwise all kept queries would be on two of the streams.
        if step.is_multiple_of(STREAMS / 2) {
            step += 2;
        }
        let mut audience = Audience {
            watchlists,
            subscription: client.subscribe_all(request("", Start::Now, false)),
            step,
            kept: Collector::default(),
            results: 0,
        };
        audience.hear().await;
        audience
    }

    /// Waits for the next message, and returns its responses. It may be cancelled and called again.
    pub async fn hear(&mut self) -> Vec<SubscribeResponse> {
        let responses = self.subscription.next().await.expect("the cluster serves");
        let responses = responses.expect("the subscription has no end");
        for response in &responses {
            assert_eq!(response.gap, "", "query {}", response.query);
            self.results += response.results.len();
            if number_of(&response.query).is_multiple_of(self.step) {
                let one = std::slice::from_ref(response);
                deliver_all(one, number_of, &Default::default(), &mut self.kept).expect("the results can be read");
            }
        }
        responses
    }

    /// Goes on listening until all groups have come as far as they have on the cluster now.
    pub async fn hear_the_rest(&mut self, client: &Client) {
        let mut now = client.subscribe_all(request("", Start::Now, true));
        let until_caught_up = async { while now.next().await.expect("the cluster serves").is_some() {} };
        self.listen_during(until_caught_up).await;
        // Keys with a star and no slash are not those of groups, and a key with a space is not a group's own.
        let is_group = |key: &str| key.contains('/') && !key.contains(' ');
        let mut ends = now.cursors().clone();
        ends.retain(|key, _| is_group(key));
        assert!(!ends.is_empty(), "there are query groups");
        while ends
            .iter()
            .any(|(group, end)| self.subscription.cursors().get(group) < Some(end))
        {
            self.hear().await;
        }
    }

    pub async fn listen_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                _ = self.hear() => {}
            }
        }
    }

    /// Checks that `size` queries have had exactly what each gives alone. Half are among those that have had results, and the
    /// others among those that have not. Returns how many results they had.
    pub fn check_sample(&self, size: usize, streams: &[Stream]) -> usize {
        let kept = (0..self.watchlists.queries()).step_by(self.step);
        let (with_results, without): (Vec<usize>, Vec<usize>) =
            kept.partition(|number| self.kept.1.contains_key(number));
        assert!(
            with_results.len() >= size / 2,
            "only {} queries have had results",
            with_results.len()
        );
        let half_of = |numbers: Vec<usize>| (0..size / 2).map(move |place| numbers[place * numbers.len() / (size / 2)]);
        let mut results = 0;
        for number in half_of(with_results).chain(half_of(without)) {
            let found = self.kept.1.get(&number).map_or(&[][..], Vec::as_slice);
            let expected = alone(&self.watchlists.query(number).text, streams);
            assert!(essence(found) == essence(&expected), "query {number} differs");
            results += found.len();
        }
        results
    }
}
