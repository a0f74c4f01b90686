//! Replays and backtests that retention or a full disk gets in the way of. Random runs come upon these once in several
//! thousand seeds.
//!
//! A subscriber that asks for the oldest results, and whose replay is held up while retention takes them, must get the
//! oldest that are left.

use crate::founding::complete;
use crate::producer::Producer;
use crate::script::{COORDINATOR, cluster, create, graph_events, publish, register};
use crate::trouble::RECOVERY;
use crate::world::{Pending, World};
use gridtide_coordinator::cell_results::Read;
use gridtide_coordinator::{CoordinatorCore, GraphRead, Reply, TemplateForm, enrol};
use gridtide_model::{Event, GraphCursor, Millis, Position, parse_cursor};
use gridtide_node::Now;
use gridtide_plans::Recogniser;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Demand, Enrolment};
use gridtide_proto::v1::{Boundary, QueryDefinition, Role, StreamSettings};
use gridtide_testkit::random::{self, Pcg64, SeedableRng};
use std::collections::BTreeSet;

const STREAM: &str = "s";

/// Loses the demands of every job but the first, which is the live one.
fn hold_up_replays(world: &mut World) {
    let mut jobs = BTreeSet::new();
    world.network.filter = Some(Box::new(move |envelope| {
        let Some(Body::Demand(demand)) = &envelope.body else {
            return false;
        };
        jobs.insert(demand.job);
        jobs.first() != Some(&demand.job)
    }));
    world.pass(1000);
}

/// `ask` makes the subscriber's request.
fn check<P>(query: &str, events: &[Event], ask: impl Fn(&mut CoordinatorCore, Reply<P>, Now)) {
    let world = &mut cluster(1);
    create(
        world,
        STREAM,
        StreamSettings {
            retain_bytes: Some(10_000),
            ..StreamSettings::default()
        },
    );
    register(world, "q", query);
    let mut producer = Producer::new(STREAM, Vec::new(), Boundary::MidFile);
    let (earlier, later) = events.split_at(events.len() - 50);
    publish(world, &mut producer, earlier);

    // After a restart the coordinator has no results in memory, so the subscriber needs a replay.
    world.crash(COORDINATOR);
    world.pass(10_000);
    hold_up_replays(world);
    let answer: Pending<P> = world.ask(&ask).expect("the coordinator leads again");
    publish(world, &mut producer, later);
    world.network.filter = None;
    await_page(world, answer);
}

fn await_page<P>(world: &mut World, mut answer: Pending<P>) {
    let deadline = world.now + RECOVERY;
    loop {
        // At time 0 the subscriber's patience has not run out.
        if let Some(page) = answer.poll(0) {
            page.expect("a subscriber of the oldest results has no cursor that could be too old");
            return;
        }
        assert!(world.now < deadline, "the subscriber gets no results");
        world.step();
    }
}

#[test]
fn a_cell_query_begins_with_the_oldest_results_that_are_left() {
    let read = Read {
        query: "q".into(),
        ..Read::default()
    };
    let trips = random::trip_events(&mut Pcg64::seed_from_u64(2), 900);
    check("routes(stream=s, window=1m)", &trips, |core, reply, now| {
        core.read(read.clone(), reply, now)
    });
}

#[test]
fn a_graph_query_begins_with_the_oldest_results_that_are_left() {
    let read = GraphRead {
        query: "q".into(),
        ..GraphRead::default()
    };
    let events = graph_events(900);
    let query = "SELECT * FROM STREAM <s> [RANGE 5ms STEP 5ms] { ?s ?p ?o }";
    check(query, &events, |core, reply, now| {
        core.read_graph(read.clone(), reply, now)
    });
}

#[test]
fn a_replay_does_without_a_snapshot_that_one_of_its_streams_cannot_go_on_from() {
    let world = &mut cluster(1);
    let events = graph_events(300);
    create(
        world,
        "a",
        StreamSettings {
            retain_bytes: Some(3000),
            ..StreamSettings::default()
        },
    );
    create(world, "b", StreamSettings::default());
    // `b` ends at once, so the only snapshot is from before the first event.
    register(
        world,
        "q",
        "ASK FROM STREAM <a> [RANGE 5ms STEP 5ms] FROM STREAM <b> [RANGE 5ms STEP 5ms] { ?s ?p ?o }",
    );
    for (stream, count) in [("b", 1), ("a", 300)] {
        publish(
            world,
            &mut Producer::new(stream, Vec::new(), Boundary::MidFile),
            &events[..count],
        );
    }
    world.pass(10_000);
    world.crash(COORDINATOR);
    world.pass(10_000);

    // Each job has loaded the snapshot, and reported that, by the time that `a` refuses it.
    let mut jobs = BTreeSet::new();
    world.network.filter = Some(Box::new(move |envelope| match &envelope.body {
        Some(Body::Demand(Demand {
            job, plan: Some(plan), ..
        })) => plan.source == 0 && jobs.insert(*job),
        _ => false,
    }));
    let query = world
        .look(|overview| overview.query("q"))
        .expect("the coordinator leads")
        .expect("it is registered");
    let read = GraphRead {
        query: "q".into(),
        until: GraphCursor::parse(&query.cursor),
        ..GraphRead::default()
    };
    let answer = world.ask(|core, reply, now| core.read_graph(read, reply, now));
    await_page(world, answer.expect("the coordinator leads again"));
}

fn backtest_from_start(world: &mut World, text: &str) {
    let query = QueryDefinition {
        name: "backtest".into(),
        text: text.into(),
    };
    let registry = world.look(|overview| overview.registry.clone()).unwrap();
    let enrolment = enrol(
        &[query],
        false,
        TemplateForm::InFull,
        &registry,
        &mut Recogniser::default(),
    );
    let since = Some(Millis::NEVER.0);
    complete(
        world,
        &Kind::Enrol(Enrolment {
            since,
            ..enrolment.unwrap()
        }),
    );
}

#[test]
fn retention_spares_a_backtest_whenever_it_is_registered() {
    let trips = random::trip_events(&mut Pcg64::seed_from_u64(1), 400);
    for steps_before in (0..120).step_by(4) {
        let world = &mut cluster(1);
        let settings = StreamSettings {
            retain_bytes: Some(3000),
            ..StreamSettings::default()
        };
        create(world, STREAM, settings);
        let mut producer = Producer::new(STREAM, trips.clone(), Boundary::MidFile);
        for _ in 0..200 + steps_before {
            producer.step(world);
            world.step();
        }
        backtest_from_start(world, "routes(stream=s, window=1s)");
        publish(world, &mut producer, &[]);
        let cursor = world
            .look(|overview| overview.query("backtest").unwrap().cursor)
            .unwrap();
        assert_eq!(
            parse_cursor(&cursor),
            producer.final_position.map(Position),
            "after {steps_before} steps"
        );
    }
}

#[test]
fn a_replay_that_found_a_full_disk_is_tried_again_when_its_reader_asks_again() {
    let world = &mut cluster(1);
    let worker = world.of_role(Role::Worker)[0];
    world.budget.spills_from_percent = 0;
    world.crash(worker);
    world.pass(10_000);
    register(
        world,
        "q",
        "SELECT * FROM STREAM <s> [RANGE 50ms STEP 5ms] { ?s ?p ?o }",
    );
    publish(
        world,
        &mut Producer::new(STREAM, Vec::new(), Boundary::MidFile),
        &graph_events(200),
    );
    // After a restart the coordinator has no results in memory, so the subscriber needs a replay.
    world.crash(COORDINATOR);
    world.pass(10_000);
    let read = GraphRead {
        query: "q".into(),
        ..GraphRead::default()
    };
    let ask = |world: &mut World| {
        world
            .ask(|core, reply, now| core.read_graph(read.clone(), reply, now))
            .unwrap()
    };

    world.machines[worker].disk.fail_after(0);
    let mut refused = ask(world);
    world.pass(10_000);
    let refusal = refused.poll(0).unwrap().err().unwrap();
    assert!(refusal.message().contains("nearly full"), "{refusal}");

    world.machines[worker].disk.fail_after(u32::MAX);
    let answer = ask(world);
    await_page(world, answer);
}
