//! One run with graph queries over two streams, under the same trouble as a run with cell queries.
//!
//! Either the queries run from the start and are checked against the producers' own events, or queries, static graphs
//! and streams are meddled with throughout and the check is against the logs.

use crate::chaos::{Chaos, mend};
use crate::clients::Producer;
use crate::scenario::{RECOVERY, TROUBLE, complete, found_cluster};
use crate::world::{Pending, World};
use gridtide_consensus::Disk;
use gridtide_coordinator::{GraphPage, GraphRead};
use gridtide_ingest::Admission;
use gridtide_pipeline::{GraphOptions, Network, Query, Recording};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{
    Definitions, GraphChanges, GraphCursor, GraphResult, Names, StaticGraph, StreamChange, graph_result, record,
};
use gridtide_proto::v1::{Boundary, QueryDefinition, Role, StreamSettings};
use gridtide_sparql::{Place, Plan};
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};
use gridtide_testkit::{Collector, graphs};
use std::num::NonZeroUsize;
use std::sync::Arc;
use tonic::Code;

const STREAMS: [&str; 2] = ["a", "b"];
const QUERIES: [(&str, &[&str]); 5] =
    [("one", &["a"]), ("one-too", &["a"]), ("both", &STREAMS), ("both-2", &STREAMS), ("both-3", &STREAMS)];
const EVENTS: usize = 260;

struct Subscriber {
    read: GraphRead,
    pending: Option<Pending<GraphPage>>,
    next_at: u64,
    is_slow: bool,
    /// Each with the cursor that it was asked to follow.
    pages: Vec<(Option<GraphCursor>, GraphPage)>,
    was_overtaken: bool,
}

impl Subscriber {
    fn new(query: &str, world: &mut World) -> Subscriber {
        let read = GraphRead { query: query.to_owned(), reader: world.rng.random(), ..GraphRead::default() };
        let next_at = world.now + pick(&mut world.rng, &[0, 0, 9000, 17_000]);
        Subscriber {
            read,
            pending: None,
            next_at,
            is_slow: world.rng.random_bool(0.3),
            pages: Vec::new(),
            was_overtaken: false,
        }
    }

    fn step(&mut self, world: &mut World) {
        if self.pending.is_none() && world.now >= self.next_at {
            self.pending = world.ask(|core, reply, now| core.read_graph(self.read.clone(), reply, now));
        }
        let Some(answer) = self.pending.as_mut().and_then(|pending| pending.poll(world.now)) else { return };
        (self.pending, self.next_at) =
            (None, world.now + if self.is_slow { pick(&mut world.rng, &[0, 500, 3000]) } else { 0 });
        match answer {
            Ok(page) => {
                let after = self.read.after;
                self.read.turn(&page);
                self.pages.push((after, page));
            }
            Err(status) if status.code() == Code::OutOfRange => {
                (self.read.after, self.read.last_page, self.was_overtaken) = (None, None, true)
            }
            Err(status) => {
                assert_ne!(status.code(), Code::FailedPrecondition, "{status}");
                self.read.last_page = None;
            }
        }
    }

    /// Each page has exactly the results between its cursors.
    fn check(&self, expected: &[GraphResult], may_be_trimmed: bool) {
        let name = &self.read.query;
        assert!(may_be_trimmed || !self.was_overtaken, "{name}: a cursor was too old although nothing was dropped");
        let count_through = |cursor: Option<GraphCursor>| expected.partition_point(|result| result.cursor <= cursor);
        for (after, page) in &self.pages {
            let shown = page.results.iter().filter(|result| result.kind() != graph_result::Kind::Baseline);
            let found: Vec<GraphResult> =
                shown.map(|result| GraphResult { read_at_micros: 0, marker: 0, ..result.clone() }).collect();
            let end = count_through(Some(page.through));
            let start =
                if after.is_none() && may_be_trimmed { end.saturating_sub(found.len()) } else { count_through(*after) };
            assert!(Some(page.through) >= *after, "{name}: the cursor went back from {after:?} to {:?}", page.through);
            let first_wrong = (0..=found.len())
                .map(|index| (found.get(index), expected[start..end].get(index)))
                .find(|(found, expected)| found != expected);
            assert!(
                first_wrong.is_none(),
                "{name}: wrong results from {after:?} to {:?}: {first_wrong:?}",
                page.through
            );
        }
        assert_eq!(count_through(self.read.after), expected.len(), "{name}: results are missing at the end");
    }
}

/// Panics if anything is wrong. Returns a checksum of all messages.
pub fn run(seed: u64) -> u32 {
    let mut world = found_cluster(Pcg64::seed_from_u64(seed));
    let is_steady = world.rng.random_bool(0.5);
    let is_trimmed = is_steady && world.rng.random_bool(0.5);
    for name in STREAMS {
        let settings = Some(StreamSettings { retain_bytes: is_trimmed.then_some(3000), ..StreamSettings::default() });
        complete(&mut world, &Kind::CreateStream(StreamChange { name: name.into(), settings }));
    }
    let statics = new_statics(&mut world);
    complete(&mut world, &Kind::ChangeGraphs(statics.clone()));
    let kindred = Kindred::new(&mut world.rng);
    let definitions = QUERIES.map(|(name, streams)| kindred.definition(&mut world.rng, name, streams));
    if is_steady {
        complete(&mut world, &Kind::Register(Definitions { queries: definitions.to_vec() }));
    }
    let mut producers = STREAMS.map(|stream| {
        let events = graphs::events(&mut world.rng, EVENTS).iter().map(graphs::packed).collect();
        Producer::new(stream, events, Boundary::MidFile).ending_now_and_then(!is_steady)
    });
    let mut subscribers: Vec<Subscriber> =
        QUERIES.iter().chain(&QUERIES[1..3]).map(|(name, _)| Subscriber::new(name, &mut world)).collect();
    let (mut chaos, mended_at) = (Chaos::new(&world), world.now + TROUBLE);
    let mut step = |world: &mut World, subscribers: &mut [Subscriber], producers: &mut [Producer]| {
        if world.now < mended_at {
            chaos.step(world);
            if !is_steady {
                meddle(world, &definitions, &kindred);
            }
        } else if world.now == mended_at {
            mend(world);
        } else if world.now.is_multiple_of(1000) {
            for definition in &definitions {
                let command = Kind::Register(Definitions { queries: vec![definition.clone()] });
                world.ask(|core, reply, now| core.change(command, reply, now));
            }
        }
        if world.now >= mended_at + RECOVERY {
            let queries = world.ask(|core, reply, now| {
                drop(reply.send(core.overview(now).map(|overview| overview.queries(&Default::default()))))
            });
            let reads: Vec<_> = subscribers.iter().map(|subscriber| &subscriber.read).collect();
            panic!(
                "the cluster does not recover: {:?}\n{reads:?}",
                queries.and_then(|mut queries| queries.poll(world.now))
            );
        }
        producers.iter_mut().for_each(|producer| producer.step(world));
        subscribers.iter_mut().for_each(|subscriber| subscriber.step(world));
        world.step();
    };
    // Commands that were not waited for may still be on their way for a while.
    while producers.iter().any(|producer| producer.final_position.is_none()) || world.now <= mended_at + 6000 {
        step(&mut world, &mut subscribers, &mut producers);
    }
    let entries = STREAMS.map(|stream| {
        loop {
            let mut pending =
                world.ask(|core, reply, now| core.append(stream, record::Kind::Barrier(String::new()), reply, now));
            let answer = loop {
                step(&mut world, &mut subscribers, &mut producers);
                match pending.as_mut().map(|pending| pending.poll(world.now)) {
                    Some(None) => {}
                    outcome => break outcome.flatten().and_then(Result::ok),
                }
            };
            if let Some(answer) = answer {
                break answer.last_input;
            }
        }
    });
    for index in 0..subscribers.len() {
        loop {
            let name = &subscribers[index].read.query;
            let end = world.ask(|core, reply, now| {
                drop(reply.send(core.overview(now).and_then(|overview| overview.caught_up(name, &entries))))
            });
            let end = end.and_then(|mut end| end.poll(world.now)?.ok()?);
            if end.is_some() && subscribers[index].read.after >= end {
                break;
            }
            if end > subscribers[index].read.until {
                (subscribers[index].read.until, subscribers[index].pending) = (end, None);
            }
            step(&mut world, &mut subscribers, &mut producers);
        }
    }

    let holders = [Role::Ingest, Role::Coordinator].into_iter().flat_map(|role| world.of_role(role));
    let disks: Vec<_> = holders.map(|index| Arc::new(world.machines[index].disk.clone()) as Arc<dyn Disk>).collect();
    let recording = Recording::open(&disks).expect("the logs are whole");
    for subscriber in &subscribers {
        let (name, mut results) = (&subscriber.read.query, Collector::default());
        let options =
            GraphOptions { include_empty: true, statics: recording.statics.clone(), ..GraphOptions::default() };
        match definitions.iter().find(|definition| definition.name == *name).filter(|_| is_steady) {
            Some(definition) => from_input(&definition.text, &producers, &statics, options, &mut results),
            None => recording.replay(name, 0, NonZeroUsize::MIN, &options, &mut results).expect("the logs are whole"),
        }
        subscriber.check(&results.1.remove(&0).unwrap_or_default(), is_trimmed);
    }
    world.network.trace.finalize()
}

/// From the producers' own events, so that nothing the cluster stored has a say.
fn from_input(
    text: &str,
    producers: &[Producer],
    statics: &GraphChanges,
    options: GraphOptions,
    results: &mut Collector,
) {
    let statics = statics
        .changed
        .iter()
        .map(|(iri, version)| (iri.clone(), StaticGraph { versions: vec![version.clone()] }))
        .collect();
    let mut network = Network::new(
        vec![Query::Graph(Plan::parse(text).expect("random queries are valid"))],
        GraphOptions { statics, ..options },
    );
    for (stream, producer) in STREAMS.into_iter().zip(producers) {
        let mut admission = Admission::new(&StreamSettings::defaults());
        admission.admit_derived(&producer.trips.iter().collect());
        network
            .feed(stream, &admission.take(), Place { ends: true, ..Place::default() }, results)
            .expect("a collector cannot fail");
    }
    assert_eq!(network.finish(results).expect("a collector cannot fail"), []);
}

fn new_statics(world: &mut World) -> GraphChanges {
    GraphChanges {
        changed: [(graphs::STATIC_GRAPH.to_owned(), graphs::version(&graphs::triples(&mut world.rng, 4)))].into(),
        ..GraphChanges::default()
    }
}

/// For one stream and for both: windows, and a query over them.
struct Kindred([(graphs::Windows, String); 2]);

impl Kindred {
    fn new(rng: &mut Pcg64) -> Kindred {
        Kindred([&STREAMS[..1], &STREAMS].map(|streams| {
            let windows = graphs::windows(rng, streams);
            let text = graphs::query_over(rng, &windows);
            (windows, text)
        }))
    }

    /// Most share their windows with others, and many their template.
    fn definition(&self, rng: &mut Pcg64, name: &str, streams: &[&str]) -> QueryDefinition {
        let (windows, template) = &self.0[streams.len() - 1];
        let text = match rng.random_range(0..8) {
            0 | 1 => graphs::query(rng, streams),
            2 | 3 => graphs::query_over(rng, windows),
            4 => template.clone(),
            _ => graphs::vary(rng, template),
        };
        QueryDefinition { name: name.into(), text }
    }
}

/// Now and then changes something, and does not wait to hear how that went.
fn meddle(world: &mut World, definitions: &[QueryDefinition], kindred: &Kindred) {
    if !world.rng.random_bool(0.03) {
        return;
    }
    let (name, streams) = pick(&mut world.rng, &QUERIES);
    let names = Names { names: vec![name.to_owned()] };
    let command = match world.rng.random_range(0..17) {
        0..3 => Kind::Register(Definitions { queries: vec![pick(&mut world.rng, definitions)] }),
        3 => Kind::Pause(names),
        4..7 => Kind::Resume(names),
        7 | 8 => Kind::Replace(Definitions { queries: vec![kindred.definition(&mut world.rng, name, streams)] }),
        10 | 11 => {
            Kind::Register(Definitions { queries: vec![kindred.definition(&mut world.rng, "fleeting", streams)] })
        }
        12 => Kind::Remove(Names { names: vec!["fleeting".to_owned()] }),
        9 => Kind::ResetStream(pick(&mut world.rng, &STREAMS).into()),
        _ => Kind::ChangeGraphs(new_statics(world)),
    };
    world.ask(|core, reply, now| core.change(command, reply, now));
}
