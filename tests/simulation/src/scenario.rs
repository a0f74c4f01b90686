//! One run with cell queries: found a cluster, work it through trouble, mend it, and check.

use crate::clients::Clients;
use crate::founding::{complete, found_cluster, registration};
use crate::oracle;
use crate::producer::Producer;
use crate::subscribers::{PrefixSubscriber, Subscriber};
use crate::transcript::Shown;
use crate::trouble::Trouble;
use crate::world::World;
use gridtide_cells::QueryResult;
use gridtide_language::parse_query;
use gridtide_local::Plan;
use gridtide_model::{Event, EventBatch, Position, Trip, Trips, parse_cursor};
use gridtide_plans::Budget;
use gridtide_proto::duration;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Definitions, Names, StreamChange};
use gridtide_proto::v1::{Boundary, QueryDefinition, StreamSettings};
use gridtide_replay::Recording;
use gridtide_testkit::random::{self, Pcg64, RngExt, SeedableRng, pick};
use gridtide_testkit::{Collector, brute_force};
use std::num::NonZeroUsize;

/// These queries run on `trips` from before its first event, and are left alone.
const STEADY: [&str; 2] = ["steady-1", "steady-2"];
/// These queries are registered, paused, resumed and replaced as the streams run. `live` is also reset, and has idle ticks.
const RESTLESS: [(&str, &str); 3] = [("restless-1", "trips"), ("restless-2", "live"), ("restless-3", "live")];

/// Panics if anything is wrong. Returns a checksum of all messages.
pub fn run(seed: u64) -> u32 {
    let mut world = found_cluster(Pcg64::seed_from_u64(seed), Budget::default());
    let is_trimmed = world.rng.random_bool(0.3);
    create_streams(&mut world, is_trimmed);
    let steady = STEADY.map(|name| definitions(&mut world, seed, name, "trips").queries.remove(0));
    complete(
        &mut world,
        &Kind::Register(Definitions {
            queries: steady.to_vec(),
        }),
    );

    let mut clients = new_clients(&mut world, is_trimmed);
    let mut trouble = Trouble::new(&mut world);
    let registered = RESTLESS.map(|(name, stream)| {
        let query = definitions(&mut world, seed, name, stream).queries.remove(0);
        registration(&mut world, query)
    });
    while world.now <= trouble.ends_at || !is_done(&clients) {
        if trouble.step(&mut world, &mut clients) {
            meddle(&mut world, seed, &registered);
        } else if world.now.is_multiple_of(1000) {
            for command in &registered {
                world.ask(|core, reply, now| core.change(command.clone(), reply, now));
            }
        }
        trouble.check_deadline(&mut world);
        clients.step(&mut world);
        world.step();
    }
    check(&clients, &steady, &world.recording(), is_trimmed);
    world.network.trace.finalize()
}

fn create_streams(world: &mut World, is_trimmed: bool) {
    let settings = StreamSettings {
        retain_bytes: is_trimmed.then_some(3000),
        ..StreamSettings::default()
    };
    complete(
        world,
        &Kind::CreateStream(StreamChange {
            name: "trips".into(),
            settings: Some(settings),
        }),
    );
    let settings = StreamSettings {
        idle_timeout: Some(duration(1500)),
        lateness: Some(duration(20_000)),
        ..StreamSettings::default()
    };
    complete(
        world,
        &Kind::CreateStream(StreamChange {
            name: "live".into(),
            settings: Some(settings),
        }),
    );
}

fn new_clients(world: &mut World, is_trimmed: bool) -> Clients {
    let producers = [("trips", Boundary::MidFile), ("live", Boundary::Unspecified)]
        .map(|(stream, between)| Producer::new(stream, random::trip_events(&mut world.rng, 900), between));
    let names = STEADY.into_iter().chain(STEADY).chain(RESTLESS.map(|(name, _)| name));
    let mut subscribers: Vec<Subscriber> = names.map(|name| Subscriber::new(name, false, false, world)).collect();
    subscribers.push(Subscriber::new("restless-2", false, true, world));
    let prefix = (!is_trimmed).then(|| PrefixSubscriber::new(world.rng.random(), world));
    Clients {
        producers: producers.into(),
        subscribers,
        prefix,
    }
}

fn check(clients: &Clients, steady: &[QueryDefinition], recording: &Recording, is_trimmed: bool) {
    for subscriber in clients
        .subscribers
        .iter()
        .filter(|subscriber| !subscriber.state.is_live)
    {
        let name = subscriber.name();
        if let Some(definition) = steady.iter().find(|definition| definition.name == name) {
            let expected = from_input(&definition.text, &clients.producers[0].events);
            oracle::check_history(subscriber, &expected, is_trimmed);
            oracle::check_baselines(subscriber, &expected);
        } else if !is_trimmed || stream_of(name) == "live" {
            oracle::check_history(subscriber, &from_logs(recording, name), false);
        }
        clients.check_against_history(name, |_| false);
    }
    for live in clients.subscribers.iter().filter(|subscriber| subscriber.state.is_live) {
        oracle::check_revisions(live.name(), &live.state.transcript, clients.history_of(live.name()));
    }
}

fn shown(mut results: Collector) -> Vec<Shown> {
    let results: Vec<QueryResult> = results.0.remove(&0).unwrap_or_default();
    results.iter().map(Shown::of_cells).collect()
}

/// From the producer's own trips, so that nothing the cluster stored has a say.
pub fn from_input(text: &str, events: &[Event]) -> Vec<Shown> {
    let query = parse_query(text).expect("random queries are valid");
    let plan = Plan {
        queries: vec![(0, query)],
        workers: NonZeroUsize::MIN,
        after: Position(0),
    };
    let trips: Vec<Trip> = Trips::of(&events.iter().collect()).iter().collect();
    let accepted = EventBatch::of_trips(brute_force::accepted(&trips));
    let mut results = Collector::default();
    gridtide_local::run(&plan, &mut results, |feeder| feeder.feed(&accepted, Position(0), 0))
        .expect("a collector cannot fail");
    shown(results)
}

/// From the logs, for a query whose results depend on when things happened.
pub fn from_logs(recording: &Recording, name: &str) -> Vec<Shown> {
    let mut results = Collector::default();
    recording
        .replay(name, 0, NonZeroUsize::MIN, &Default::default(), &mut results)
        .expect("the logs are whole");
    shown(results)
}

/// Most of a run's queries are of one query group.
fn definitions(world: &mut World, seed: u64, name: &str, stream: &str) -> Definitions {
    let query_group = if world.rng.random_bool(0.7) {
        seed
    } else {
        world.rng.random()
    };
    Definitions {
        queries: vec![QueryDefinition {
            name: name.into(),
            text: random::query_of_query_group(&mut world.rng, query_group, stream),
        }],
    }
}

/// Now and then changes a query, and does not wait to hear how that went.
fn meddle(world: &mut World, seed: u64, registrations: &[Kind]) {
    if !world.rng.random_bool(0.02) {
        return;
    }
    let (name, stream) = pick(&mut world.rng, &RESTLESS);
    let names = |name: &str| Names {
        names: vec![name.to_owned()],
    };
    let command = match world.rng.random_range(0..14) {
        0..4 => pick(&mut world.rng, registrations),
        4 | 5 => Kind::Pause(names(name)),
        6..9 => Kind::Resume(names(name)),
        9 | 10 => Kind::Replace(definitions(world, seed, name, stream)),
        11 => Kind::ResetStream("live".into()),
        12 => Kind::Register(definitions(world, seed, "fleeting", stream)),
        _ => Kind::Remove(names("fleeting")),
    };
    tracing::debug!("{} ms: the operator asks for {command:?}", world.now);
    world.ask(|core, reply, now| core.change(command, reply, now));
}

fn stream_of(query: &str) -> &'static str {
    RESTLESS
        .iter()
        .find(|(name, _)| *name == query)
        .map_or("trips", |(_, stream)| stream)
}

fn is_done(clients: &Clients) -> bool {
    let has_all = |subscriber: &Subscriber| {
        let end = clients.producers[usize::from(stream_of(subscriber.name()) == "live")]
            .final_position
            .map(Position);
        end.is_some() && parse_cursor(subscriber.cursor()) >= end
    };
    clients.subscribers.iter().all(has_all)
        && clients.has_prefix_reached(|name| clients.history_of(name).last_result().cloned())
}
