//! Queries that join and leave query groups in ways that random runs come upon once in several hundred seeds.

use crate::clients::Clients;
use crate::founding::complete;
use crate::producer::Producer;
use crate::script::{COORDINATOR, cluster, create, graph_events, publish, register, replace};
use crate::subscribers::{PrefixSubscriber, Subscriber};
use crate::transcript::Shown;
use crate::world::World;
use gridtide_model::Event;
use gridtide_proto::internal::Names;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::v1::{Boundary, StreamSettings};
use gridtide_testkit::brute_force;
use gridtide_testkit::random::{self, Pcg64, SeedableRng};

/// Milliseconds in which even the slowest subscriber has begun and caught up.
const READING: u64 = 60_000;

fn producer_of(stream: &'static str) -> Producer {
    Producer::new(stream, Vec::new(), Boundary::MidFile)
}

/// A subscriber to the query `q`, and one to all queries.
fn readers(world: &mut World, is_graph: bool, is_prefix_live: bool) -> Clients {
    let subscribers = vec![Subscriber::new("q", is_graph, false, world)];
    Clients {
        producers: Vec::new(),
        subscribers,
        prefix: Some(PrefixSubscriber::new(is_prefix_live, world)),
    }
}

fn read(world: &mut World, clients: &mut Clients) {
    let end = world.now + READING;
    while world.now < end {
        clients.step(world);
        world.step();
    }
}

fn results(clients: &Clients) -> Vec<&Shown> {
    clients.history_of("q").results().map(|(_, result)| result).collect()
}

#[test]
fn a_prefix_gets_the_first_results_of_a_query_group_that_was_founded_paused() {
    let world = &mut cluster(1);
    let names = Names {
        names: vec!["q".to_owned()],
    };
    create(world, "a", StreamSettings::default());
    register(world, "q", "SELECT * FROM STREAM <a> [RANGE 5ms STEP 5ms] { ?s ?p ?o }");
    complete(world, &Kind::Pause(names.clone()));
    replace(world, "q", "SELECT * FROM STREAM <a> [RANGE 9ms STEP 9ms] { ?s ?p ?o }");
    let mut clients = readers(world, true, false);
    read(world, &mut clients);

    complete(world, &Kind::Resume(names));
    publish(world, &mut producer_of("a"), &graph_events(20));
    read(world, &mut clients);
    assert!(!results(&clients).is_empty());
    clients.check_against_history("q", |_| false);
}

#[test]
fn a_live_prefix_gets_the_rankings_of_revisions_in_order() {
    let trips = brute_force::accepted(&random::trips(&mut Pcg64::seed_from_u64(3), 900));
    let trips: Vec<Event> = trips.iter().map(Event::from).collect();
    // No trip changes the ranking of the second text, so its query group is read to the end at once.
    let texts = [
        "routes(window=1m)",
        "routes(window=2m, within=299.299:300.300)",
        "routes(window=3m)",
    ];
    for seed in 0..8 {
        let world = &mut cluster(seed);
        let mut producer = producer_of("trips");
        // These queries keep the later query groups live, so that both are read before the replay of the first.
        register(world, "third", texts[2]);
        register(world, "second", texts[1]);
        register(world, "q", texts[0]);
        for (text, trips) in texts.into_iter().zip(trips.chunks(30)) {
            replace(world, "q", text);
            publish(world, &mut producer, trips);
        }
        let mut clients = readers(world, false, true);
        read(world, &mut clients);
        assert!(!results(&clients).is_empty());
        clients.check_against_history("q", |_| false);
    }
}

#[test]
fn a_replay_has_all_results_of_a_query_that_came_while_one_stream_was_far_ahead() {
    let text = "SELECT * FROM STREAM <a> [RANGE 5ms STEP 5ms] FROM STREAM <b> [RANGE 5ms STEP 5ms] { ?s ?p ?o }";
    let world = &mut cluster(1);
    let events = graph_events(40);
    let mut ahead = producer_of("a");
    let mut behind = producer_of("b");
    create(world, "a", StreamSettings::default());
    create(world, "b", StreamSettings::default());
    register(world, "first", text);
    publish(world, &mut ahead, &events[..30]);
    complete(world, &Kind::ResetStream("b".into()));
    publish(world, &mut behind, &events[..20]);
    register(world, "q", text);
    publish(world, &mut ahead, &events[30..]);
    let mut early = readers(world, true, false);
    read(world, &mut early);

    // After a restart the coordinator has no results in memory.
    world.crash(COORDINATOR);
    let mut late = readers(world, true, false);
    read(world, &mut late);
    assert!(!results(&early).is_empty());
    assert_eq!(results(&late), results(&early));
    late.check_against_history("q", |_| false);
}
