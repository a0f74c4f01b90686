//! Streams under load: many jobs, large batches, long queues and congested links.

use crate::founding::{complete, found};
use crate::network::Congestion;
use crate::producer::Producer;
use crate::script::{create, graph_events, publish, register};
use crate::world::World;
use gridtide_cells::Updates;
use gridtide_model::{EventBatch, Trip, parse_cursor};
use gridtide_node::Tuning;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Batch, Definitions, Envelope, Round, record};
use gridtide_proto::v1::{Boundary, QueryDefinition, Role, StreamSettings};
use gridtide_testkit::brute_force;
use gridtide_testkit::random::{self, Pcg64, SeedableRng};
use std::cell::Cell;
use std::rc::Rc;

fn cluster(workers: usize) -> World {
    let counts = [(Role::Coordinator, 1), (Role::Ingest, 1), (Role::Worker, workers)];
    let mut world = found(World::new(Pcg64::seed_from_u64(1), Tuning::default()), counts);
    world.pass(1000);
    world
}

/// Counts the messages from now on that `is_counted`.
fn count_messages(world: &mut World, is_counted: impl Fn(&Body) -> bool + 'static) -> Rc<Cell<usize>> {
    let count = Rc::new(Cell::new(0));
    let counter = count.clone();
    world.network.filter = Some(Box::new(move |envelope: &mut Envelope| {
        if envelope.body.as_ref().is_some_and(&is_counted) {
            counter.set(counter.get() + 1);
        }
        false
    }));
    count
}

/// Registers that many cell queries, which share ten grids and nothing else.
fn register_cell_queries(world: &mut World, count: usize) {
    let definition = |number: usize| QueryDefinition {
        name: format!("q{number}"),
        text: format!("routes(cell={}, window={}s)", 300 + number % 10, 60 + number),
    };
    let queries = (0..count).map(definition).collect();
    complete(world, &Kind::Register(Definitions { queries }));
    world.pass(1000);
}

/// Makes this many random trips, and returns the ones that a stream accepts.
fn accepted_trips(count: usize) -> Vec<Trip> {
    brute_force::accepted(&random::trips(&mut Pcg64::seed_from_u64(1), count))
}

/// Sends one batch, and does not wait for the answer.
fn append(world: &mut World, stream: &str, trips: &[Trip]) {
    let batch = Batch {
        events: EventBatch::of_trips(trips).pack().into(),
        boundary: Boundary::EndOfInput.into(),
        ..Batch::default()
    };
    world.ask(|core, reply, now| core.append(stream, record::Kind::Batch(batch), reply, now));
}

fn have_all_reached(world: &mut World, queries: usize, position: u64) -> bool {
    let reached = world.look(|overview| {
        let cursor = |number: usize| parse_cursor(&overview.query(&format!("q{number}")).unwrap().cursor);
        (0..queries).all(|number| cursor(number).is_some_and(|cursor| cursor.0 == position))
    });
    reached.expect("the coordinator leads")
}

/// Runs enough jobs for the stream's leader to use several threads. Returns a checksum of all messages.
fn run_many_jobs() -> u32 {
    const JOBS: usize = 150;
    let world = &mut cluster(2);
    register_cell_queries(world, JOBS);
    let rounds = count_messages(world, |body| matches!(body, Body::Round(_)));
    let sent_before = world.network.sent;
    let trips = accepted_trips(1200);
    for batch in trips.chunks(400) {
        append(world, "trips", batch);
        world.pass(100);
    }
    world.pass(500);

    assert!(have_all_reached(world, JOBS, trips.len() as u64));
    let messages = (world.network.sent - sent_before) as usize;
    assert!(
        5 * messages < rounds.get(),
        "{messages} messages for {} rounds",
        rounds.get()
    );
    world.network.trace.clone().finalize()
}

#[test]
fn the_rounds_of_many_jobs_travel_together_and_the_same_in_every_run() {
    assert_eq!(run_many_jobs(), run_many_jobs());
}

/// Starts jobs on that many streams at once, whose windows take about a step of each to fill. Returns the bytes of the
/// largest burst.
fn largest_burst_of(streams: usize) -> usize {
    const JOBS_OF_STREAM: usize = 16;
    let world = &mut cluster(1);
    let names = Vec::from_iter((0..streams).map(|number| format!("s{number}")));
    let trips = accepted_trips(5000);
    for name in &names {
        create(world, name, StreamSettings::default());
        world.pass(1000);
        append(world, name, &trips);
    }
    world.pass(1000);

    world.network.largest_burst = 0;
    let jobs = streams * JOBS_OF_STREAM;
    let definition = |number: usize| QueryDefinition {
        name: format!("q{number}"),
        text: format!("routes(stream={}, window={}d)", names[number % streams], 100 + number),
    };
    let queries = (0..jobs).map(definition).collect();
    complete(world, &Kind::Register(Definitions { queries }));
    world.pass(3000);

    assert!(have_all_reached(world, jobs, trips.len() as u64));
    world.network.largest_burst
}

#[test]
fn an_ingest_node_reads_no_more_at_once_for_many_streams_than_for_one() {
    let [one, four] = [1, 4].map(largest_burst_of);
    assert!(4 * four < 5 * one, "{four} bytes, against {one}");
}

#[test]
fn jobs_that_wait_in_a_long_queue_are_not_started_over() {
    const JOBS: usize = 40;
    let world = &mut cluster(2);
    register_cell_queries(world, JOBS);
    let cancellations = count_messages(world, |body| matches!(body, Body::Cancel(_)));
    // One round of every job now takes twice as long as a job may be silent.
    world.network.millis_per_round = 100;
    world.pass(30_000);
    world.network.millis_per_round = 0;
    let mut producer = Producer::new("trips", Vec::new(), Boundary::MidFile);
    let trips = random::trip_events(&mut Pcg64::seed_from_u64(1), 50);
    publish(world, &mut producer, &trips);
    world.pass(20_000);

    assert!(have_all_reached(world, JOBS, producer.final_position.unwrap()));
    assert_eq!(cancellations.get(), 0);
}

#[test]
fn large_batches_in_a_row_share_a_round_among_many_workers_and_the_last_is_not_left_behind() {
    const WORKERS: usize = 8;
    const BATCHES: usize = 6;
    let world = &mut cluster(WORKERS);
    register_cell_queries(world, 1);
    let has_updates = |round: &Round| !Updates::unpack(&round.updates).unwrap().is_empty();
    let rounds = count_messages(
        world,
        move |body| matches!(body, Body::Round(round) if has_updates(round)),
    );
    let trips = accepted_trips(18_000);
    for batch in trips.chunks(trips.len().div_ceil(BATCHES)) {
        append(world, "trips", batch);
        world.step();
    }
    world.pass(200);

    assert!(have_all_reached(world, 1, trips.len() as u64));
    assert!(rounds.get() <= WORKERS * BATCHES / 2, "{} rounds", rounds.get());
}

#[test]
fn a_graph_feed_with_no_credit_keeps_its_job_alive_and_sends_no_events() {
    let world = &mut cluster(2);
    register(
        world,
        "q",
        "SELECT ?s FROM STREAM <trips> [RANGE 1h STEP 1s] { ?s ?p ?o }",
    );
    world.pass(1000);
    let has_events = |body: &Body| matches!(body, Body::GraphRound(round) if !round.projected_batches.is_empty());
    let is_cancel = |body: &Body| matches!(body, Body::Cancel(_));

    world.network.congestion = Congestion::Always;
    world.pass(1000);
    let unwanted = count_messages(world, move |body| has_events(body) || is_cancel(body));
    let mut producer = Producer::new("trips", Vec::new(), Boundary::MidFile);
    publish(world, &mut producer, &graph_events(50));
    world.pass(10_000);
    assert_eq!(unwanted.get(), 0);

    let rounds = count_messages(world, has_events);
    world.network.congestion = Congestion::Never;
    world.pass(1000);
    assert!(rounds.get() > 0);
}
