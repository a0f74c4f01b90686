//! A query's results go on while it moves to another worker.

use crate::founding::complete;
use crate::producer::Producer;
use crate::script::{cluster, graph_events, publish, register};
use crate::world::World;
use gridtide_model::Event;
use gridtide_plans::Budget;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::v1::{Boundary, QueryState, Role};
use gridtide_testkit::random::{self, Pcg64, SeedableRng};
use std::time::Duration;

fn state(world: &mut World) -> Option<QueryState> {
    world.look(|overview| overview.query("q").unwrap().state())
}

/// Drains the query's only worker, after adding another. The query must be running at every step of that.
fn check(query: &str, events: &[Event]) {
    let world = &mut cluster(1);
    register(world, "q", query);
    publish(
        world,
        &mut Producer::new("trips", Vec::new(), Boundary::MidFile),
        events,
    );
    let old = world.machines[world.of_role(Role::Worker)[0]].id;
    world.add(Role::Worker);
    let is_drained = |world: &mut World| {
        let nodes = world.status().unwrap().nodes;
        nodes
            .iter()
            .any(|node| node.id == old.name(Role::Worker) && node.drained)
    };
    let drain_at = world.now + 1000;
    while !is_drained(world) {
        if world.now == drain_at {
            complete(world, &Kind::Drain(old.0));
        }
        assert_eq!(state(world), Some(QueryState::Running), "{query}");
        assert!(world.now < drain_at + 10_000, "the worker is never drained: {query}");
        world.step();
    }
}

#[test]
fn a_cell_query_runs_throughout_a_drain() {
    check(
        "routes(window=all)",
        &random::trip_events(&mut Pcg64::seed_from_u64(1), 300),
    );
}

#[test]
fn a_graph_query_runs_throughout_a_drain_whether_it_is_partitioned_or_not() {
    for window in ["RANGE 1h STEP 1s", "RANGE 2d STEP 1s"] {
        let query = format!("SELECT ?s (COUNT(*) AS ?n) FROM STREAM <trips> [{window}] {{ ?s ?p ?o }} GROUP BY ?s");
        check(&query, &graph_events(100));
    }
}

/// Registers a query, and sends it more trips than fit in 300 bytes.
fn fill_a_window(world: &mut World) {
    register(world, "q", "routes(window=all)");
    let trips = random::trip_events(&mut Pcg64::seed_from_u64(1), 300);
    publish(
        world,
        &mut Producer::new("trips", Vec::new(), Boundary::MidFile),
        &trips,
    );
}

#[test]
fn a_query_that_does_not_fit_waits_for_a_drained_worker_only_as_long_as_a_restart_takes() {
    let world = &mut cluster(1);
    let drained = world.machines[world.of_role(Role::Worker)[0]].id;
    world.budget = Budget::new(300, Duration::MAX);
    world.add(Role::Worker);
    world.pass(1000);
    complete(world, &Kind::Drain(drained.0));
    world.pass(1000);
    fill_a_window(world);

    world.pass(30_000);
    assert_eq!(state(world), Some(QueryState::Starting));
    world.pass(40_000);
    assert_eq!(state(world), Some(QueryState::Failed));
}

#[test]
fn a_drain_that_hangs_does_not_use_up_the_wait_for_its_worker() {
    let world = &mut cluster(1);
    let needed = world.of_role(Role::Worker)[0];
    fill_a_window(world);
    world.budget = Budget::new(300, Duration::MAX);
    world.add(Role::Worker);
    world.pass(1000);
    complete(world, &Kind::Drain(world.machines[needed].id.0));
    world.pass(70_000);
    assert_eq!(state(world), Some(QueryState::Running));

    world.machines[needed].frozen_until = u64::MAX;
    world.pass(20_000);
    assert_eq!(state(world), Some(QueryState::Starting));
}
