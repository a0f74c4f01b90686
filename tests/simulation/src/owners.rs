//! A query group moves between coordinators, and its results do not pass through the leader.

use crate::founding::{complete, found};
use crate::producer::Producer;
use crate::script::{graph_events, publish, register};
use crate::world::World;
use gridtide_model::Event;
use gridtide_node::Tuning;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Ownership, Ownerships};
use gridtide_proto::v1::{Boundary, QueryState, Role};
use gridtide_testkit::random::{self, Pcg64, SeedableRng};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

const GRAPH_QUERY: &str = "SELECT ?s (COUNT(*) AS ?n) FROM STREAM <trips> [RANGE 1h STEP 1s] { ?s ?p ?o } GROUP BY ?s";

fn cluster() -> World {
    let counts = [(Role::Coordinator, 3), (Role::Ingest, 1), (Role::Worker, 1)];
    found(World::new(Pcg64::seed_from_u64(1), Tuning::default()), counts)
}

/// A cell query and a graph query, each with events.
fn cases() -> [(&'static str, Vec<Event>); 2] {
    let trips = random::trip_events(&mut Pcg64::seed_from_u64(1), 300);
    [("routes(window=all)", trips), (GRAPH_QUERY, graph_events(100))]
}

fn producer() -> Producer {
    Producer::new("trips", Vec::new(), Boundary::MidFile)
}

fn follower(world: &mut World) -> usize {
    let leader = world.leader();
    let mut coordinators = world.of_role(Role::Coordinator).into_iter();
    coordinators.find(|machine| Some(*machine) != leader).unwrap()
}

/// The id of the only query group, and its ownership.
fn ownership(world: &mut World) -> (u64, Ownership) {
    let first = world.look(|overview| overview.ownerships().clone().pop_first());
    first.flatten().unwrap()
}

/// Has a coordinator take over the only query group, whose query must be running at every step of that.
fn hand_over(world: &mut World, machine: usize) {
    let successor = world.machines[machine].id.0;
    let (entry, present) = ownership(world);
    if present.owner == successor {
        return;
    }
    let by_entry = [(entry, Ownership { successor, ..present })].into();
    complete(world, &Kind::Own(Ownerships { by_entry }));
    let end = world.now + 3000;
    while world.now < end {
        let state = world.look(|overview| overview.query("q").unwrap().state());
        assert_eq!(state, Some(QueryState::Running), "at {} ms", world.now);
        world.step();
    }
    assert_eq!(ownership(world).1.owner, successor);
}

#[test]
fn a_query_runs_throughout_its_move_from_one_coordinator_to_another() {
    for (query, events) in cases() {
        let world = &mut cluster();
        register(world, "q", query);
        publish(world, &mut producer(), &events);
        for machine in world.of_role(Role::Coordinator).into_iter().chain([0]) {
            hand_over(world, machine);
        }
    }
}

#[test]
fn an_owner_that_is_told_to_stop_hands_its_group_over_first() {
    for (query, events) in cases() {
        let world = &mut cluster();
        register(world, "q", query);
        publish(world, &mut producer(), &events);
        let owner = follower(world);
        hand_over(world, owner);
        let deadline = world.now + 3000;
        while !world.step_down(owner) {
            let state = world.look(|overview| overview.query("q").unwrap().state());
            assert_eq!(state, Some(QueryState::Running), "{query}");
            assert!(world.now < deadline, "the owner is never free: {query}");
            world.step();
        }
        assert_ne!(ownership(world).1.owner, world.machines[owner].id.0);
    }
}

#[test]
fn coordinators_that_are_all_told_to_stop_do_not_wait_for_each_other() {
    let world = &mut cluster();
    register(world, "q", "routes");
    world.pass(1000);
    let coordinators = world.of_role(Role::Coordinator);
    let mut running = coordinators.clone();
    let deadline = world.now + 3000;
    while !running.is_empty() {
        running.retain(|machine| !world.step_down(*machine));
        assert!(world.now < deadline, "{running:?} of {coordinators:?} are never free");
        world.step();
    }
}

#[test]
fn a_worker_sends_its_results_to_the_owner_alone() {
    for (query, events) in cases() {
        let world = &mut cluster();
        register(world, "q", query);
        let mut producer = producer();
        let (earlier, later) = events.split_at(events.len() / 2);
        publish(world, &mut producer, earlier);
        let owner = follower(world);
        hand_over(world, owner);

        let worker = world.machines[world.of_role(Role::Worker)[0]].id.0;
        let receivers = Rc::new(RefCell::new(BTreeSet::new()));
        let seen = receivers.clone();
        world.network.filter = Some(Box::new(move |envelope| {
            if envelope.from == worker && !matches!(envelope.body, Some(Body::Heartbeat(_))) {
                seen.borrow_mut().insert(envelope.to);
            }
            false
        }));
        publish(world, &mut producer, later);
        assert_eq!(*receivers.borrow(), [world.machines[owner].id.0].into(), "{query}");
    }
}

#[test]
fn a_call_to_a_follower_waits_until_that_has_what_the_leader_had() {
    let world = &mut cluster();
    let follower = follower(world);
    let id = world.machines[follower].id.0;
    world.network.filter = Some(Box::new(move |envelope| {
        envelope.to == id && matches!(envelope.body, Some(Body::Raft(_)))
    }));
    register(world, "q", "routes");
    let mut refreshed = world.ask_on(follower, |core, reply, now| core.refresh(reply, now));
    world.pass(100);
    assert!(refreshed.poll(world.now).is_none());

    world.network.filter = None;
    let outcome = loop {
        world.step();
        if let Some(outcome) = refreshed.poll(world.now) {
            break outcome;
        }
    };
    outcome.unwrap();
    assert!(world.overview(follower).unwrap().query("q").is_ok());
}
