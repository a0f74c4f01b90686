//! One run with streams that merge several sources by time.
//!
//! The sources of `trips` never count as idle, so its results are those of the merged input whatever happens. Those of `live`
//! soon do, so its results depend on when things happened, and must be those of its log.

use crate::clients::Clients;
use crate::founding::{complete, found_cluster};
use crate::oracle;
use crate::producer::Producer;
use crate::scenario::{from_input, from_logs};
use crate::subscribers::Subscriber;
use crate::trouble::Trouble;
use crate::world::World;
use gridtide_model::{Event, EventBatch, Position, Trip, Trips, parse_cursor};
use gridtide_plans::Budget;
use gridtide_proto::duration;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Definitions, StreamChange};
use gridtide_proto::v1::{Boundary, QueryDefinition, Sources, StreamSettings};
use gridtide_testkit::brute_force;
use gridtide_testkit::random::{self, Pcg64, RngExt, SeedableRng};

/// Each stream has one query, of its own name.
const STREAMS: [&str; 2] = ["trips", "live"];
const SOURCES: [&str; 3] = ["a", "b", "c"];

/// Panics if anything is wrong. Returns a checksum of all messages.
pub fn run(seed: u64) -> u32 {
    let mut world = found_cluster(Pcg64::seed_from_u64(seed), Budget::default());
    let [exact_text, _] = STREAMS.map(|stream| set_up(&mut world, seed, stream));
    let mut producers = Vec::new();
    for (stream, between) in STREAMS.into_iter().zip([Boundary::MidFile, Boundary::Unspecified]) {
        for (source, events) in SOURCES.into_iter().zip(dealt_trips(&mut world.rng)) {
            producers.push(Producer::new(stream, events, between).named(source));
        }
    }
    let mut clients = Clients {
        producers,
        subscribers: STREAMS
            .map(|name| Subscriber::new(name, false, false, &mut world))
            .into(),
        prefix: None,
    };

    let mut trouble = Trouble::new(&mut world);
    while world.now <= trouble.ends_at || !is_done(&clients) {
        trouble.step(&mut world, &mut clients);
        trouble.check_deadline(&mut world);
        clients.step(&mut world);
        world.step();
    }

    let of_trips = clients.producers[..SOURCES.len()].iter();
    let mut merged: Vec<Event> = of_trips.flat_map(|producer| producer.events.clone()).collect();
    merged.sort_by_key(|event| event.time);
    oracle::check_history(&clients.subscribers[0], &from_input(&exact_text, &merged), false);
    oracle::check_history(
        &clients.subscribers[1],
        &from_logs(&world.recording(), STREAMS[1]),
        false,
    );
    world.network.trace.finalize()
}

/// Makes a stream and its query, and returns the query's text.
fn set_up(world: &mut World, seed: u64, stream: &str) -> String {
    let settings = StreamSettings {
        sources: Sources::unless_empty(SOURCES.map(str::to_owned).into()),
        idle_timeout: (stream == "live").then(|| duration(700)),
        ..StreamSettings::default()
    };
    let change = StreamChange {
        name: stream.to_owned(),
        settings: Some(settings),
    };
    complete(world, &Kind::CreateStream(change));
    let text = random::query_of_query_group(&mut world.rng, seed, stream);
    let queries = vec![QueryDefinition {
        name: stream.to_owned(),
        text: text.clone(),
    }];
    complete(world, &Kind::Register(Definitions { queries }));
    text
}

/// Trips in order of time, dealt out so that each source has some and the last has few.
fn dealt_trips(rng: &mut Pcg64) -> [Vec<Event>; 3] {
    let events: EventBatch = random::trip_events(rng, 900).iter().collect();
    let trips: Vec<Trip> = Trips::of(&events).iter().collect();
    let mut sources = [Vec::new(), Vec::new(), Vec::new()];
    for (number, event) in EventBatch::of_trips(brute_force::accepted(&trips)).events().enumerate() {
        let source = if number < sources.len() {
            number
        } else {
            rng.random_range(0..21) / 10
        };
        sources[source].push(event);
    }
    sources
}

fn is_done(clients: &Clients) -> bool {
    let by_stream = clients.producers.chunks(SOURCES.len());
    by_stream.zip(&clients.subscribers).all(|(producers, subscriber)| {
        let has_its_end = |producer: &Producer| {
            let end = producer.final_position.map(Position);
            end.is_some() && parse_cursor(subscriber.cursor()) >= end
        };
        producers.iter().all(has_its_end)
    })
}
