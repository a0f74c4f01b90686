//! One run in which cell queries keep exceeding their budget, and an operator keeps resuming them.
//!
//! Where a query fails depends on its workers, so no oracle knows which results there are. But each must be right, none
//! may be missing in silence, and the producer must not be held up. After the trouble, workers get enough memory.

use crate::clients::Clients;
use crate::founding::{complete, found_cluster};
use crate::producer::Producer;
use crate::scenario::from_input;
use crate::subscribers::{PrefixSubscriber, Subscriber};
use crate::transcript::{Shown, Transcript};
use crate::trouble::Trouble;
use crate::world::World;
use gridtide_model::{Position, parse_cursor};
use gridtide_plans::Budget;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Definitions, Names};
use gridtide_proto::v1::{Boundary, QueryDefinition, QueryState, Role};
use gridtide_testkit::random::{self, Pcg64, SeedableRng, pick};
use std::time::Duration;

const NAMES: [&str; 2] = ["first", "second"];

/// Panics if anything is wrong. Returns a checksum of all messages.
pub fn run(seed: u64) -> u32 {
    let mut rng = Pcg64::seed_from_u64(seed);
    let budget = Budget::new(pick(&mut rng, &[300, 1000, 3000]), Duration::MAX);
    let mut world = found_cluster(rng, budget);
    let queries = NAMES.map(|name| QueryDefinition {
        name: name.into(),
        text: random::query_of_query_group(&mut world.rng, seed, "trips"),
    });
    complete(
        &mut world,
        &Kind::Register(Definitions {
            queries: queries.to_vec(),
        }),
    );

    let mut clients = Clients {
        producers: vec![Producer::new(
            "trips",
            random::trip_events(&mut world.rng, 900),
            Boundary::MidFile,
        )],
        subscribers: NAMES.map(|name| Subscriber::new(name, false, false, &mut world)).into(),
        prefix: Some(PrefixSubscriber::new(false, &mut world)),
    };
    let mut trouble = Trouble::new(&mut world);
    while world.now <= trouble.ends_at || !is_done(&mut world, &clients) {
        trouble.step(&mut world, &mut clients);
        if world.now == trouble.ends_at {
            raise_budget(&mut world);
        }
        if world.now.is_multiple_of(1500) {
            let names = NAMES.map(str::to_owned).into();
            world.ask(|core, reply, now| core.change(Kind::Resume(Names { names }), reply, now));
        }
        trouble.check_deadline(&mut world);
        clients.step(&mut world);
        world.step();
    }

    for (query, subscriber) in queries.iter().zip(&clients.subscribers) {
        let expected = from_input(&query.text, &clients.producers[0].events);
        check_single(&query.name, &subscriber.state.transcript, &expected);
        if let Some(transcript) = clients
            .prefix
            .as_ref()
            .and_then(|prefix| prefix.transcripts.get(&query.name))
        {
            check_under_prefix(&query.name, transcript, &expected);
        }
    }
    world.network.trace.finalize()
}

fn raise_budget(world: &mut World) {
    world.budget = Budget::default();
    for worker in world.of_role(Role::Worker) {
        world.crash(worker);
    }
}

/// Whether every query runs, and its subscriber has come to the end of the stream.
fn is_done(world: &mut World, clients: &Clients) -> bool {
    let end = clients.producers[0].final_position.map(Position);
    let has_all = |subscriber: &Subscriber| end.is_some() && parse_cursor(subscriber.cursor()) >= end;
    if !clients.subscribers.iter().all(has_all) {
        return false;
    }
    let states = world.look(|overview| NAMES.map(|name| overview.query(name).map(|query| query.state()).ok()));
    states == Some([Some(QueryState::Running); 2])
}

/// Each response has exactly the results between its cursors, or has none and says why.
fn check_single(name: &str, transcript: &Transcript, expected: &[Shown]) {
    let count_through = |cursor: &str| expected.partition_point(|result| *result.cursor <= *cursor);
    for delivery in &transcript.deliveries {
        let after = &delivery.after;
        let through = &delivery.through;
        // A subscriber with no cursor begins with the oldest results that there are.
        let start = if after.is_empty() {
            count_through(through).saturating_sub(delivery.results.len())
        } else {
            count_through(after)
        };
        let wanted = if delivery.has_gap {
            &[]
        } else {
            &expected[start..count_through(through)]
        };
        assert_eq!(
            delivery.results, wanted,
            "{name}: wrong results from {after} to {through}"
        );
    }
}

/// The results are right and in order, and the subscriber has been told if any is missing among them.
fn check_under_prefix(name: &str, transcript: &Transcript, expected: &[Shown]) {
    let mut rest = expected.iter();
    let mut lacks_some = false;
    for (_, result) in transcript.results() {
        let skipped = rest.position(|wanted| wanted == result);
        lacks_some |= skipped.unwrap_or_else(|| panic!("{name}: a wrong result at {}", result.cursor)) > 0;
    }
    assert!(
        !lacks_some || transcript.has_gap(),
        "{name}: results are missing in silence"
    );
}
