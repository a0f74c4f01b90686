//! One run with graph queries or SQL over two streams, under the same trouble as a run with cell queries.
//!
//! Either the queries run from the start and are checked against the producers' own events, or queries, static graphs,
//! tables and streams are meddled with throughout and the check is against the logs.

use crate::clients::Clients;
use crate::founding::{complete, found_cluster, new_user, registration};
use crate::oracle;
use crate::producer::Producer;
use crate::static_graphs;
use crate::subscribers::{PrefixSubscriber, Subscriber};
use crate::transcript::Shown;
use crate::trouble::{RECOVERY, Trouble};
use crate::world::World;
use gridtide_cells::table::table_key;
use gridtide_local::{GraphOptions, Network, Query};
use gridtide_model::{Admission, EntryIndex, GraphResult, ResultKind, Settings};
use gridtide_plans::{Budget, Place, Plan};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Definitions, GraphChanges, Names, StreamChange, record};
use gridtide_proto::v1::{Boundary, QueryDefinition, StreamSettings};
use gridtide_rdf::statics::StaticGraph;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};
use gridtide_testkit::{Collector, graphs, sql};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

const STREAMS: [&str; 2] = ["a", "b"];
const QUERIES: [(&str, &[&str]); 5] = [
    ("one", &["a"]),
    ("one-too", &["a"]),
    ("both", &STREAMS),
    ("ann/both", &STREAMS),
    ("ann/both-too", &STREAMS),
];
const EVENTS: usize = 260;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Sparql,
    /// Over events of own columns, which a query on its own matches whole.
    SparqlOverRows,
    Sql,
}

struct Run {
    world: World,
    clients: Clients,
    trouble: Trouble,
    texts: Texts,
    definitions: Vec<QueryDefinition>,
    statics: GraphChanges,
    is_steady: bool,
    is_trimmed: bool,
}

/// Panics if anything is wrong. Returns a checksum of all messages.
pub fn run(seed: u64, language: Language) -> u32 {
    let mut run = Run::new(seed, language);
    // Commands that were not waited for may still be on their way for a while.
    while run.world.now <= run.trouble.ends_at + 6000
        || run
            .clients
            .producers
            .iter()
            .any(|producer| producer.final_position.is_none())
    {
        run.step();
    }
    let entries = STREAMS.map(|stream| run.last_input(stream));
    for subscriber in 0..run.clients.subscribers.len() {
        run.catch_up(subscriber, &entries);
    }
    run.check();
    run.world.network.trace.finalize()
}

impl Run {
    fn new(seed: u64, language: Language) -> Run {
        let budget = Budget {
            spills_from_percent: if seed.is_multiple_of(2) { 0 } else { 75 },
            ..Budget::default()
        };
        let mut world = found_cluster(Pcg64::seed_from_u64(seed), budget);
        let is_steady = world.rng.random_bool(0.5);
        let is_trimmed = is_steady && world.rng.random_bool(0.5);
        for name in STREAMS {
            let columns = match language {
                Language::Sparql => Default::default(),
                Language::SparqlOverRows | Language::Sql => sql::columns(),
            };
            let settings = Some(StreamSettings {
                retain_bytes: is_trimmed.then_some(3000),
                ..columns.into()
            });
            complete(
                &mut world,
                &Kind::CreateStream(StreamChange {
                    name: name.into(),
                    settings,
                }),
            );
        }
        let statics = new_statics(&mut world, language);
        complete(&mut world, &Kind::ChangeGraphs(statics.clone()));
        if world.rng.random_bool(0.3) {
            complete(&mut world, &new_user("ann"));
        }
        let texts = Texts::new(&mut world.rng, language);
        let definitions = QUERIES
            .map(|(name, streams)| texts.definition(&mut world.rng, name, streams))
            .to_vec();
        if is_steady {
            complete(
                &mut world,
                &Kind::Register(Definitions {
                    queries: definitions.clone(),
                }),
            );
        }
        let producers = STREAMS.map(|stream| {
            let events = match language {
                Language::Sparql => graphs::events(&mut world.rng, EVENTS)
                    .iter()
                    .map(graphs::packed)
                    .collect(),
                Language::SparqlOverRows | Language::Sql => {
                    sql::batch(&sql::rows(&mut world.rng, EVENTS, true)).events().collect()
                }
            };
            Producer::new(stream, events, Boundary::MidFile).ending_now_and_then(!is_steady)
        });
        let names = QUERIES.iter().chain(&QUERIES[1..3]).map(|(name, _)| name);
        let mut subscribers: Vec<_> = names
            .map(|name| Subscriber::new(name, true, false, &mut world))
            .collect();
        if !is_steady {
            subscribers.extend(["one", "both"].map(|name| Subscriber::new(name, true, true, &mut world)));
        }
        let prefix = (!is_trimmed).then(|| PrefixSubscriber::new(world.rng.random(), &mut world));
        let clients = Clients {
            producers: producers.into(),
            subscribers,
            prefix,
        };
        let trouble = Trouble::new(&mut world);
        Run {
            world,
            clients,
            trouble,
            texts,
            definitions,
            statics,
            is_steady,
            is_trimmed,
        }
    }

    fn step(&mut self) {
        let world = &mut self.world;
        if self.trouble.step(world, &mut self.clients) {
            if !self.is_steady {
                meddle(world, &self.definitions, &self.texts);
            }
        } else if world.now.is_multiple_of(1000) {
            for definition in &self.definitions {
                let command = Kind::Register(Definitions {
                    queries: vec![definition.clone()],
                });
                world.ask(|core, reply, now| core.change(command, reply, now));
            }
        }
        if world.now >= self.trouble.ends_at + RECOVERY {
            let queries = world.look(|overview| overview.queries(&Default::default()));
            let cursors: Vec<_> = self
                .clients
                .subscribers
                .iter()
                .map(|own| (own.name(), own.cursor()))
                .collect();
            panic!("the cluster does not recover: {queries:?}\n{cursors:?}");
        }
        self.clients.step(world);
        world.step();
    }

    /// The last entry of a stream's log that has events.
    fn last_input(&mut self, stream: &str) -> EntryIndex {
        loop {
            let fence = record::Kind::Fence(String::new());
            let mut pending = self
                .world
                .ask(|core, reply, now| core.append(stream, fence, reply, now));
            loop {
                self.step();
                match pending.as_mut().map(|pending| pending.poll(self.world.now)) {
                    Some(None) => {}
                    Some(Some(Ok(answer))) => return answer.last_input(),
                    _ => break,
                }
            }
        }
    }

    /// Goes on until a subscriber has the results of these entries.
    fn catch_up(&mut self, subscriber: usize, entries: &[EntryIndex]) {
        loop {
            let subscriber = &mut self.clients.subscribers[subscriber];
            let end = self
                .world
                .look(|overview| overview.caught_up(subscriber.name(), entries));
            if let Some(Ok(Some(end))) = end {
                if *subscriber.cursor() >= *end.to_string() {
                    return;
                }
                subscriber.end_at(end.to_string());
            }
            self.step();
        }
    }

    fn expected(&self) -> BTreeMap<&'static str, Vec<GraphResult>> {
        let recording = self.world.recording();
        let of_query = |(definition, (name, _)): (&QueryDefinition, (&'static str, _))| {
            let options = GraphOptions {
                include_empty: true,
                statics: recording.statics.clone(),
                ..Default::default()
            };
            let mut results = Collector::default();
            if self.is_steady {
                from_input(
                    &definition.text,
                    &self.clients.producers,
                    &self.statics,
                    options,
                    &mut results,
                );
            } else {
                recording
                    .replay(name, 0, NonZeroUsize::MIN, &options, &mut results)
                    .expect("the logs are whole");
            }
            (name, results.1.remove(&0).unwrap_or_default())
        };
        self.definitions.iter().zip(QUERIES).map(of_query).collect()
    }

    fn check(&mut self) {
        let expected = self.expected();
        let is_quiet = |result: &&GraphResult| result.kind == ResultKind::Quiet;
        let skips_quiet = self.clients.prefix.as_ref().is_some_and(PrefixSubscriber::skips_quiet);
        let last = |name: &str| expected[name].iter().rfind(|result| !skips_quiet || !is_quiet(result));
        while !self.clients.has_prefix_reached(|name| last(name).map(Shown::of_graph)) {
            self.step();
        }
        for subscriber in self
            .clients
            .subscribers
            .iter()
            .filter(|subscriber| !subscriber.state.is_live)
        {
            let name = subscriber.name();
            let results = &expected[subscriber.name()];
            let shown: Vec<Shown> = results.iter().map(Shown::of_graph).collect();
            oracle::check_history(subscriber, &shown, self.is_trimmed);
            let has_all = shown.last().is_none_or(|last| *last.cursor <= *subscriber.cursor());
            assert!(has_all, "{name}: results are missing at the end");
            let quiet: BTreeSet<_> = results
                .iter()
                .filter(is_quiet)
                .map(|own| Shown::of_graph(own).cursor)
                .collect();
            self.clients
                .check_against_history(name, |result| quiet.contains(&result.cursor));
        }
    }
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
        .map(|(iri, version)| {
            (
                iri.clone(),
                StaticGraph {
                    versions: vec![version.clone().into()],
                },
            )
        })
        .collect();
    let mut network = Network::new(
        vec![Query::Graph(Plan::parse(text).expect("random queries are valid"))],
        GraphOptions { statics, ..options },
    );
    for (stream, producer) in STREAMS.into_iter().zip(producers) {
        let mut admission = Admission::new(&Settings::default());
        admission.admit_derived(&producer.events.iter().collect());
        network
            .feed(
                stream,
                &admission.take(),
                Place {
                    ends: true,
                    ..Place::default()
                },
                results,
            )
            .expect("a collector cannot fail");
    }
    assert_eq!(network.finish(results).expect("a collector cannot fail"), []);
}

fn new_statics(world: &mut World, language: Language) -> GraphChanges {
    let rng = &mut world.rng;
    let (key, version) = match language {
        Language::Sparql => (
            graphs::STATIC_GRAPH.to_owned(),
            graphs::version(&graphs::triples(rng, 4)),
        ),
        Language::SparqlOverRows => (
            graphs::STATIC_GRAPH.to_owned(),
            graphs::graph_about_rows(rng, STREAMS[0]),
        ),
        Language::Sql => (table_key(sql::TABLE), sql::Table::random(rng).version()),
    };
    GraphChanges {
        changed: [(key, version.into())].into(),
        ..GraphChanges::default()
    }
}

fn sql_text(rng: &mut Pcg64, streams: &[&str]) -> String {
    match (rng.random_range(0..6), streams) {
        (0 | 1, [stream]) => sql::Crossings::random(rng, stream).text,
        (0..=2, _) => sql::query_with_table(rng, streams).text,
        (3, _) => sql::query_with_single_row(rng, streams).text,
        _ => sql::query(rng, streams).text,
    }
}

/// Makes queries that have much in common.
struct Texts {
    language: Language,
    /// For one stream and for both: windows, and a query over them.
    examples: [(graphs::Windows, String); 2],
    /// In some runs, every query reads the first stream through one of these windows, and most are like this example.
    nested: Option<(Vec<graphs::Windows>, String)>,
}

impl Texts {
    fn new(rng: &mut Pcg64, language: Language) -> Texts {
        let examples = [&STREAMS[..1], &STREAMS].map(|streams| {
            let windows = graphs::windows(rng, streams);
            let text = match language {
                Language::Sparql => graphs::query_over(rng, &windows),
                Language::SparqlOverRows => graphs::query_over_rows(rng, streams),
                Language::Sql => sql_text(rng, streams),
            };
            (windows, text)
        });
        let nested = (language == Language::Sparql && rng.random_bool(0.35)).then(|| {
            let windows = graphs::nested_windows(rng, STREAMS[0]);
            let example = graphs::query_over(rng, &windows[0]);
            (windows, example)
        });
        Texts {
            language,
            examples,
            nested,
        }
    }

    /// Many queries share their template with others, and most graph queries their windows.
    fn definition(&self, rng: &mut Pcg64, name: &str, streams: &[&str]) -> QueryDefinition {
        let (windows, template) = &self.examples[streams.len() - 1];
        let text = match rng.random_range(0..8) {
            choice if let Some((nested, example)) = &self.nested => {
                let text = match choice {
                    0 | 1 => graphs::query_over(rng, &nested[0]),
                    _ => graphs::vary(rng, example),
                };
                nested[0].move_query(&text, &nested[rng.random_range(0..nested.len())])
            }
            _ if self.language == Language::SparqlOverRows => graphs::query_over_rows(rng, streams),
            0..3 if self.language == Language::Sql => sql_text(rng, streams),
            3 if self.language == Language::Sql => template.clone(),
            _ if self.language == Language::Sql => sql::vary(rng, template),
            0 if rng.random_bool(0.3) => graphs::query_of_events(rng, streams[0]),
            0 | 1 => graphs::query(rng, streams),
            2 | 3 => graphs::query_over(rng, windows),
            4 => template.clone(),
            _ => graphs::vary(rng, template),
        };
        QueryDefinition {
            name: name.into(),
            text,
        }
    }
}

/// Now and then changes something, and does not wait to hear how that went.
fn meddle(world: &mut World, definitions: &[QueryDefinition], texts: &Texts) {
    if !world.rng.random_bool(0.03) {
        return;
    }
    let (name, streams) = pick(&mut world.rng, &QUERIES);
    let names = Names {
        names: vec![name.to_owned()],
    };
    let command = match world.rng.random_range(0..17) {
        0..3 => {
            let definition = pick(&mut world.rng, definitions);
            registration(world, definition)
        }
        3 => Kind::Pause(names),
        4..7 => Kind::Resume(names),
        7 | 8 => Kind::Replace(Definitions {
            queries: vec![texts.definition(&mut world.rng, name, streams)],
        }),
        10 | 11 => Kind::Register(Definitions {
            queries: vec![texts.definition(&mut world.rng, "fleeting", streams)],
        }),
        12 => Kind::Remove(Names {
            names: vec!["fleeting".to_owned()],
        }),
        9 => Kind::ResetStream(pick(&mut world.rng, &STREAMS).into()),
        13 | 14 if texts.language != Language::Sql => static_graphs::update(world),
        15 if texts.language != Language::Sql => static_graphs::upload(world),
        13 | 14 => static_graphs::add_rows(world),
        15 => static_graphs::upload_table(world),
        _ => Kind::ChangeGraphs(new_statics(world, texts.language)),
    };
    tracing::debug!("{} ms: the operator asks for {command:?}", world.now);
    world.ask(|core, reply, now| core.change(command, reply, now));
}
