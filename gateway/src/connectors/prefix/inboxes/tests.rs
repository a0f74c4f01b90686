//! Observers of many speeds against a list of all results. There is one query group, whose cursor counts its messages.

use super::*;
use gridtide_formats::output::Message;
use gridtide_model::Millis;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const PREFIXES: [&str; 4] = ["", "a", "ab", "b"];
const QUERIES: [&str; 4] = ["a1", "ab1", "b1", "c1"];

fn cursors(messages: usize) -> BTreeMap<String, String> {
    [("group".to_owned(), messages.to_string())].into()
}

fn messages_before(place: &Place) -> usize {
    place
        .to_cursors()
        .by_group
        .get("group")
        .map_or(0, |cursor| cursor.parse().unwrap())
}

fn item(query: &str, number: usize, bytes: usize) -> Arc<Item> {
    let result = Message {
        cursor: number.to_string(),
        time: Millis(0),
        content_type: "",
        body: vec![0; bytes].into(),
    };
    Arc::new(Item {
        query: query.to_owned(),
        results: vec![Arc::new(result)],
        gap: String::new(),
    })
}

/// Lets an observer deliver one message, and tells whether it had anything to do. `log` has each message's query.
fn work_once(inboxes: &mut Inboxes, id: usize, log: &[&str], delivered: &mut Vec<usize>) -> bool {
    match inboxes.next_work(id as u64) {
        Work::Wait(_) => return false,
        Work::Batch(batch) => {
            delivered.extend(
                batch
                    .items
                    .iter()
                    .map(|item| item.results[0].cursor.parse::<usize>().unwrap()),
            );
            inboxes.finish(id as u64);
        }
        Work::Backlog { from, until } if messages_before(&from) == messages_before(&until) => inboxes.finish(id as u64),
        Work::Backlog { from, .. } => {
            let number = messages_before(&from);
            if log[number].starts_with(PREFIXES[id]) {
                delivered.push(number);
            }
            inboxes.advance_backlog(id as u64, &cursors(number + 1));
        }
    }
    true
}

#[test]
fn each_observer_gets_each_of_its_results_once_and_no_checkpoint_is_past_one_that_it_lacks() {
    let mut times_behind = 0;
    for seed in 0..40 {
        let mut rng = StdRng::seed_from_u64(seed);
        let now = Instant::now();
        let mut inboxes = Inboxes::default();
        inboxes.renew_checkpoint();
        for (id, prefix) in PREFIXES.iter().enumerate() {
            inboxes.add(id as u64, prefix, None);
        }
        let speeds = PREFIXES.map(|_| rng.random_range(0.0..1.0));
        let mut delivered = PREFIXES.map(|_| Vec::new());
        let mut log = Vec::new();
        let wanted = |id: usize, log: &[&str]| {
            Vec::from_iter((0..log.len()).filter(|number| log[*number].starts_with(PREFIXES[id])))
        };
        for number in 0..150 {
            log.push(QUERIES[rng.random_range(0..QUERIES.len())]);
            let delivery = Delivery {
                items: vec![item(log[number], number, rng.random_range(0..300_000))],
                cursors: cursors(number + 1),
                left_behind: Vec::from_iter(rng.random_bool(0.03).then(|| rng.random_range(0..4))),
                ..Delivery::default()
            };
            inboxes.dispatch(delivery, now);
            if rng.random_bool(0.02) {
                inboxes.leave_behind_later_than(Duration::ZERO, now + Duration::from_secs(1));
            }
            for id in 0..PREFIXES.len() {
                while rng.random_bool(speeds[id]) && work_once(&mut inboxes, id, &log, &mut delivered[id]) {}
                times_behind += usize::from(inboxes.by_id[&(id as u64)].missed.is_some());
            }
            if rng.random_bool(0.2) {
                let Checkpoints { shared, behind } = inboxes.take_checkpoints();
                let shared = shared.unwrap();
                for (id, delivered) in delivered.iter().enumerate() {
                    let recorded = messages_before(&behind.get(&(id as u64)).unwrap_or(&shared).place);
                    assert!(wanted(id, &log[..recorded]).len() <= delivered.len(), "seed {seed}");
                }
            }
        }
        for (id, delivered) in delivered.iter_mut().enumerate() {
            while work_once(&mut inboxes, id, &log, delivered) {}
            assert_eq!(*delivered, wanted(id, &log), "seed {seed}");
        }
        assert_eq!(inboxes.waiting_bytes(), 0);
        assert!(inboxes.take_checkpoints().behind.is_empty());
    }
    assert!(times_behind > 1000, "{times_behind}");
}
