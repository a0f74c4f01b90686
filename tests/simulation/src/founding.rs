//! Makes a cluster, and changes it while all is well.

use crate::trouble::RECOVERY;
use crate::world::World;
use gridtide_coordinator::{TemplateForm, enrol};
use gridtide_model::Millis;
use gridtide_node::Tuning;
use gridtide_plans::{Budget, Recogniser};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Enrolment, FirstPrefixObserver, NewUsers, UserEntry};
use gridtide_proto::v1::{Connector, Observer, QueryDefinition, Role, User, connector};
use gridtide_testkit::random::{Pcg64, RngExt, pick};
use std::time::Duration;

pub fn found_cluster(mut rng: Pcg64, budget: Budget) -> World {
    let tuning = Tuning {
        failure_timeout: Duration::from_millis(500),
        segment_bytes: pick(&mut rng, &[600, 3000, 1 << 20]),
        max_lag: pick(&mut rng, &[40, 1_000_000]),
        split_above: pick(&mut rng, &[2, 1000]),
        nest_above: pick(&mut rng, &[0, 0, 0, 10]),
        snapshot_above: pick(&mut rng, &[0, 0, 1000]),
        ..Tuning::default()
    };
    let counts = [
        (Role::Coordinator, pick(&mut rng, &[1, 3, 3])),
        (Role::Ingest, pick(&mut rng, &[1, 3, 3, 4])),
        (Role::Worker, rng.random_range(1..4_u32) as usize),
    ];
    let mut world = World::new(rng, tuning);
    world.budget = budget;
    found(world, counts)
}

/// Adds that many machines of each role, and makes a cluster of them.
pub fn found(mut world: World, counts: [(Role, usize); 3]) -> World {
    for (role, count) in counts {
        for _ in 0..count {
            world.add(role);
        }
    }
    world.step();
    world.found(0);
    let machines = world.machines.len();
    while world.status().is_none_or(|status| {
        status
            .nodes
            .iter()
            .filter(|node| node.voter || node.role() != Role::Coordinator)
            .count()
            < machines
    }) {
        assert!(world.now < RECOVERY, "the cluster does not form");
        world.step();
    }
    world
}

/// Carries out a command while all is well.
pub fn complete(world: &mut World, command: &Kind) {
    let mut pending = world
        .ask(|core, reply, now| core.change(command.clone(), reply, now))
        .expect("a coordinator leads");
    loop {
        world.step();
        if let Some(outcome) = pending.poll(world.now) {
            return outcome.expect("a healthy cluster takes a command");
        }
    }
}

/// The command that adds a user. The quota of time is too large to be reached, so that a seed always does the same.
pub fn new_user(name: &str) -> Kind {
    let user = User {
        name: name.to_owned(),
        max_queries: Some(100),
        max_time: Some(gridtide_proto::duration(3_600_000)),
        ..User::default()
    };
    let entry = UserEntry {
        user: Some(user),
        ..UserEntry::default()
    };
    Kind::AddUsers(NewUsers { users: vec![entry] })
}

/// The command that adds an observer of all queries. No gateway runs it; a subscriber plays its part.
pub fn new_observer_of_all() -> Kind {
    let observer = Observer {
        query: "*".to_owned(),
        ..Observer::default()
    };
    let connector = Connector {
        kind: Some(connector::Kind::Observer(observer)),
        ..Connector::default()
    };
    Kind::AddFirstPrefixObserver(FirstPrefixObserver {
        connector: Some(connector),
        now: None,
    })
}

/// The command that registers a query. One in three is a backtest, from the start or from some time in the streams.
/// Half of the others include the existing matches.
pub fn registration(world: &mut World, query: QueryDefinition) -> Kind {
    let is_tied = false;
    let registry = world.look(|overview| overview.registry.clone()).unwrap_or_default();
    let some_time = Millis::days(15_706) + Millis::seconds(world.rng.random_range(0..300));
    let since = pick(
        &mut world.rng,
        &[None, None, None, None, Some(Millis::NEVER), Some(some_time)],
    );
    let include_existing = since.is_none() && world.rng.random();
    let form = if since.is_some() || include_existing {
        TemplateForm::InFull
    } else {
        TemplateForm::ByIds
    };
    let enrolment = enrol(&[query], is_tied, form, &registry, &mut Recogniser::default());
    Kind::Enrol(Enrolment {
        since: since.map(|since| since.0),
        include_existing,
        ..enrolment.expect("random queries are valid")
    })
}
