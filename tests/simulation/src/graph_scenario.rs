//! One run with graph queries or SQL over two streams, under the same trouble as a run with cell queries.
//!
//! Either the queries run from the start and are checked against the producers' own events, or queries, static graphs,
//! tables and streams are meddled with throughout and the check is against the logs.

use crate::clients::Clients;
use crate::founding::{complete, found_cluster, new_user};
use crate::graph_workload::{Language, QUERIES, STREAMS, Texts, meddle, new_statics};
use crate::oracle;
use crate::producer::Producer;
use crate::subscribers::{PrefixSubscriber, Subscriber};
use crate::transcript::Shown;
use crate::trouble::{RECOVERY, Trouble};
use crate::world::World;
use gridtide_local::{GraphOptions, Network, Query};
use gridtide_model::{Admission, EntryIndex, GraphResult, ResultKind, Settings};
use gridtide_plans::{Budget, Place, Plan};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Definitions, GraphChanges, StreamChange, record};
use gridtide_proto::v1::{Boundary, QueryDefinition, QueryState, StreamSettings};
use gridtide_rdf::statics::StaticGraph;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng};
use gridtide_testkit::{Collector, graphs, sql};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

const EVENTS: usize = 260;

/// How the workers of a run use their disks.
#[derive(Clone, Copy, PartialEq)]
enum Spilling {
    /// All fits in memory, so a full disk costs only snapshots.
    Never,
    /// All spills, to disks that never fill up.
    Always,
    /// All spills, and a query fails if its worker's disk fills up. Nobody resumes it.
    UntilDiskIsFull,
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
    spilling: Spilling,
}

/// Panics if anything is wrong. Returns a checksum of all messages.
pub fn run(seed: u64, language: Language) -> u32 {
    let mut rng = Pcg64::seed_from_u64(seed);
    let spilling = match rng.random_range(0..6) {
        0..3 => Spilling::Never,
        3..5 => Spilling::Always,
        _ => Spilling::UntilDiskIsFull,
    };
    Run::new(rng, language, spilling).finish()
}

impl Run {
    fn new(rng: Pcg64, language: Language, spilling: Spilling) -> Run {
        let mut budget = Budget::default();
        if spilling != Spilling::Never {
            budget.spills_from_percent = 0;
        }
        let may_fail = spilling == Spilling::UntilDiskIsFull;
        let mut world = found_cluster(rng, budget);
        let is_steady = may_fail || world.rng.random_bool(0.5);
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
        let prefix = (!is_trimmed && !may_fail).then(|| PrefixSubscriber::new(world.rng.random(), &mut world));
        let clients = Clients {
            producers: producers.into(),
            subscribers,
            prefix,
        };
        let mut trouble = Trouble::new(&mut world);
        trouble.chaos.fills_workers_disks = spilling != Spilling::Always;
        Run {
            world,
            clients,
            trouble,
            texts,
            definitions,
            statics,
            is_steady,
            is_trimmed,
            spilling,
        }
    }

    /// Runs to the end, checks every result, and returns a checksum of all messages.
    fn finish(&mut self) -> u32 {
        let is_sending = |producer: &Producer| producer.final_position.is_none();
        // Commands that were not waited for may still be on their way for a while.
        while self.world.now <= self.trouble.ends_at + 6000 || self.clients.producers.iter().any(is_sending) {
            self.step();
        }
        let entries = STREAMS.map(|stream| self.last_input(stream));
        for subscriber in 0..self.clients.subscribers.len() {
            self.catch_up(subscriber, &entries);
        }
        self.check();
        self.world.network.trace.clone().finalize()
    }

    /// Whether a query has failed for its worker's full disk, in a run where it may.
    fn has_failed(&mut self, name: &str) -> bool {
        if self.spilling != Spilling::UntilDiskIsFull {
            return false;
        }
        let Some(Ok(query)) = self.world.look(|overview| overview.query(name)) else {
            return false;
        };
        query.state() == QueryState::Failed && query.failure.contains("cannot keep the rest on disk")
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

    /// Goes on until a subscriber has the results of these entries, or has been told that its query has failed.
    fn catch_up(&mut self, subscriber: usize, entries: &[EntryIndex]) {
        let name = self.clients.subscribers[subscriber].name().to_owned();
        loop {
            if self.clients.subscribers[subscriber].state.was_refused && self.has_failed(&name) {
                return;
            }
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
        let names = QUERIES.into_iter().map(|(name, _)| name);
        let failed = BTreeSet::from_iter(names.filter(|name| self.has_failed(name)));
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
            assert!(
                has_all || failed.contains(name),
                "{name}: results are missing at the end"
            );
            // Such a run has no live subscriber and no prefix.
            if self.spilling == Spilling::UntilDiskIsFull {
                continue;
            }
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

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_proto::v1::Role;
    use gridtide_storage::Disk;

    fn run_of(seed: u64, spilling: Spilling) -> Run {
        gridtide_plans::seed_tables(seed);
        Run::new(Pcg64::seed_from_u64(seed), Language::Sparql, spilling)
    }

    fn spilled_files(world: &World) -> usize {
        let of_worker = |worker: usize| world.machines[worker].disk.subfolder("spill").unwrap().list().unwrap();
        world.of_role(Role::Worker).into_iter().flat_map(of_worker).count()
    }

    #[test]
    fn a_run_that_spills_does_write_files_and_replays_to_the_last_message() {
        let mut run = run_of(1, Spilling::Always);
        assert_eq!(run.finish(), run_of(1, Spilling::Always).finish());
        assert!(spilled_files(&run.world) > 0);
    }

    #[test]
    fn a_full_disk_fails_a_query_in_some_run() {
        let fails = |seed| {
            let mut run = run_of(seed, Spilling::UntilDiskIsFull);
            run.finish();
            QUERIES.iter().any(|(name, _)| run.has_failed(name))
        };
        assert!((0..30).any(fails));
    }
}
