//! Single faults on a cluster of one node of each role.

use crate::chaos::YEAR;
use crate::founding::complete;
use crate::producer::Producer;
use crate::script::{self, COORDINATOR, INGEST, cluster, create, register};
use crate::world::{EPOCH_MILLIS, World};
use gridtide_coordinator::cell_results::Read;
use gridtide_proto::internal::StreamChange;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::v1::{Boundary, QueryState, StreamSettings};
use gridtide_proto::{duration, timestamp_millis};
use gridtide_testkit::random::{self, Pcg64, SeedableRng};
use tonic::Code;

/// Publishes until the producer has sent that many trips in all.
fn publish(world: &mut World, producer: &mut Producer, trips: usize) {
    let all = random::trip_events(&mut Pcg64::seed_from_u64(2), 400);
    script::publish(world, producer, &all[producer.events.len()..trips]);
}

fn new_producer(stream: &'static str) -> Producer {
    Producer::new(stream, Vec::new(), Boundary::Unspecified)
}

fn clock_of(world: &mut World, stream: &str) -> i64 {
    let streams = world.status().expect("the coordinator leads").streams;
    timestamp_millis(
        streams
            .into_iter()
            .find(|own| own.name == stream)
            .and_then(|own| own.clock)
            .expect("it has a clock"),
    )
}

fn ticking_streams() -> World {
    let mut world = cluster(1);
    create(
        &mut world,
        "arrival",
        StreamSettings {
            stamp_on_arrival: Some(true),
            ..StreamSettings::default()
        },
    );
    create(
        &mut world,
        "idle",
        StreamSettings {
            idle_timeout: Some(duration(1000)),
            ..StreamSettings::default()
        },
    );
    publish(&mut world, &mut new_producer("idle"), 100);
    world.pass(8000);
    world
}

/// Checks that both streams' clocks move on by about as much time as passes in `trouble` and after it.
fn check_clocks_keep_time(world: &mut World, trouble: impl FnOnce(&mut World)) {
    let began = world.now;
    let before = ["arrival", "idle"].map(|stream| clock_of(world, stream));
    trouble(world);
    world.pass(20_000);
    for (stream, before) in ["arrival", "idle"].into_iter().zip(before) {
        let error = clock_of(world, stream) - before - (world.now - began) as i64;
        assert!(error.abs() < 2000, "{stream} is off by {error} ms");
    }
}

#[test]
fn a_wall_clock_that_is_wrong_for_three_seconds_changes_nothing() {
    for error in [YEAR, -YEAR] {
        check_clocks_keep_time(&mut ticking_streams(), |world| world.step_clock(INGEST, error));
    }
}

#[test]
fn nor_does_it_when_the_node_starts_in_those_seconds() {
    check_clocks_keep_time(&mut ticking_streams(), |world| {
        world.step_clock(INGEST, YEAR);
        world.stop_all();
    });
}

#[test]
fn streams_go_on_after_a_wrong_time_was_logged() {
    let mut world = ticking_streams();
    world.machines[INGEST].clock_skew += YEAR;
    world.stop_all();
    world.pass(20_000);
    assert!(clock_of(&mut world, "arrival") > EPOCH_MILLIS + YEAR);
    world.machines[INGEST].clock_skew -= YEAR;
    world.stop_all();
    world.pass(8000);
    check_clocks_keep_time(&mut world, |_| {});

    complete(&mut world, &Kind::ResetStream("arrival".into()));
    world.pass(3000);
    assert!((clock_of(&mut world, "arrival") - EPOCH_MILLIS - world.now as i64).abs() < 4000);
}

/// Why nodes stop when one machine alone goes back to how it was before `change`.
fn faults_after_restoring(machine: usize, change: impl FnOnce(&mut World, &mut Producer)) -> String {
    let mut world = cluster(1);
    let mut producer = new_producer("trips");
    register(&mut world, "q", "routes");
    publish(&mut world, &mut producer, 100);
    world.stop_all();
    let backup = world.machines[machine].disk.copy();
    world.pass(3000);
    change(&mut world, &mut producer);
    world.pass(1000);
    world.stop_all();
    world.machines[machine].disk = backup;
    world.faults = Some(Vec::new());
    world.pass(20_000);
    world.faults.unwrap_or_default().concat()
}

#[test]
fn a_stream_that_ends_before_a_checkpoint_stops_its_node() {
    let faults = faults_after_restoring(INGEST, |world, producer| publish(world, producer, 200));
    assert!(
        faults.contains("stream-1") && faults.contains("but results have been given up to"),
        "{faults}"
    );
    let faults = faults_after_restoring(INGEST, |world, _| register(world, "other", "areas"));
    assert!(faults.contains("it lacks changes to stream trips"), "{faults}");
}

#[test]
fn a_stream_that_the_catalogue_has_lost_stops_its_node() {
    let faults = faults_after_restoring(COORDINATOR, |world, _| {
        create(world, "lost", StreamSettings::default());
        publish(world, &mut new_producer("lost"), 50);
    });
    assert!(
        faults.contains("stream-2") && faults.contains("changes to stream lost that the coordinators"),
        "{faults}"
    );
}

#[test]
fn a_new_stream_does_not_take_over_the_log_of_a_lost_one() {
    let mut world = cluster(1);
    world.stop_all();
    let backup = world.machines[COORDINATOR].disk.copy();
    world.pass(3000);
    create(&mut world, "lost", StreamSettings::default());
    publish(&mut world, &mut new_producer("lost"), 50);
    world.stop_all();
    world.machines[COORDINATOR].disk = backup;
    world.machines[INGEST].restart_at = Some(world.now + 5000);
    world.faults = Some(Vec::new());
    world.pass(3000);
    for settings in (1..9).map(|seconds| StreamSettings {
        lateness: Some(duration(seconds)),
        ..Default::default()
    }) {
        let change = Kind::UpdateStream(StreamChange {
            name: "new".into(),
            settings: Some(settings),
        });
        world.ask(|core, reply, now| core.change(change, reply, now));
    }
    world.pass(4000);
    assert_eq!(world.status().expect("the coordinator leads").streams[0].accepted, 0);
    assert!(
        world
            .faults
            .unwrap_or_default()
            .concat()
            .contains("changes to stream lost that the coordinators")
    );
}

#[test]
fn a_cell_query_whose_text_cannot_be_read_fails() {
    let mut world = cluster(1);
    world.network.filter = Some(Box::new(|envelope| {
        if let Some(Body::Heartbeat(heartbeat)) = &mut envelope.body {
            let query_versions = heartbeat
                .streams
                .iter_mut()
                .flat_map(|report| &mut report.query_versions);
            query_versions
                .flat_map(|query_version| &mut query_version.query)
                .for_each(|query| query.text = "routes(from=later)".to_owned());
        }
        false
    }));
    register(&mut world, "q", "routes");
    world.pass(1000);
    let query = world
        .look(|overview| overview.query("q"))
        .expect("the coordinator leads")
        .expect("it is registered");
    assert!(
        query.state() == QueryState::Failed && query.failure.contains("unreadable"),
        "{query:?}"
    );
    let read = Read {
        query: "q".into(),
        ..Read::default()
    };
    let mut answer = world
        .ask(|core, reply, now| core.read(read, reply, now))
        .expect("the coordinator leads");
    world.pass(500);
    assert_eq!(
        answer.poll(0).and_then(Result::err).map(|status| status.code()),
        Some(Code::FailedPrecondition)
    );
}

#[test]
fn a_wrong_time_that_comes_to_be_believed_costs_no_event() {
    // The trips are of 2013.
    for error in [-20 * YEAR, YEAR] {
        let mut world = cluster(1);
        let mut producer = new_producer("trips");
        create(&mut world, "trips", StreamSettings::default());
        world.pass(5000);
        world.machines[INGEST].clock_skew += error;
        for trips in [50, 100, 150, 200] {
            publish(&mut world, &mut producer, trips);
        }
        world.machines[INGEST].clock_skew -= error;
        publish(&mut world, &mut producer, 250);
        world.pass(700_000);
        let stream = world.status().expect("the coordinator leads").streams.remove(0);
        assert_eq!(
            (stream.retained_after, stream.rejected.unwrap_or_default().future),
            (0, 0)
        );
    }
}

#[test]
fn a_node_that_starts_while_its_clock_is_wrong_keeps_its_events() {
    for error in [YEAR, -YEAR] {
        let mut world = cluster(1);
        let mut producer = new_producer("trips");
        create(&mut world, "trips", StreamSettings::default());
        publish(&mut world, &mut producer, 100);
        world.pass(7000);
        world.machines[INGEST].clock_skew += error;
        publish(&mut world, &mut producer, 101);
        world.stop_all();
        world.pass(2500);
        // A reset makes a restart point, whatever the time.
        complete(&mut world, &Kind::ResetStream("trips".into()));
        world.machines[INGEST].clock_skew -= error;
        world.pass(700_000);
        assert_eq!(
            world.status().expect("the coordinator leads").streams[0].retained_after,
            0
        );
    }
}
