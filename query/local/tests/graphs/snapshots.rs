//! A runner that begins from a snapshot gives what one gives that reads its streams from their start.

use crate::support::{group, seeds, statics};
use gridtide_local::StaticGraphs;
use gridtide_model::{EventBatch, GraphCursor, GraphResult, Position, Tally};
use gridtide_plans::{
    Budget, Constants, Likeness, MemberChange, MembershipUpdate, MemoryStore, Pause, Place, Plan, Rests, Runner,
    SNAPSHOT_FORMAT, Saved, Selector, Start,
};
use gridtide_proto::internal;
use gridtide_testkit::graphs;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};
use prost::Message;
use std::collections::BTreeMap;
use std::sync::Arc;

const EVENTS: usize = 30;

struct Snapshot {
    chunks: Vec<Vec<u8>>,
    cursor: GraphCursor,
    positions: Vec<u64>,
}

impl Snapshot {
    fn of(saved: Saved) -> Snapshot {
        Snapshot {
            chunks: saved.chunks.map(Result::unwrap).collect(),
            cursor: saved.cursor,
            positions: saved.positions,
        }
    }
}

struct Case {
    /// One, unless they are a query group.
    texts: Vec<String>,
    is_shared: bool,
    streams: Vec<EventBatch>,
    statics: StaticGraphs,
    budget: Budget,
    store: Arc<MemoryStore>,
}

impl Case {
    fn random(rng: &mut Pcg64, may_share: bool) -> Case {
        let names = pick(rng, &[&["a"][..], &["a", "b"]]);
        let mut texts = group(rng, names);
        let is_shared = may_share && Plan::parse(&texts[0]).unwrap().likeness().is_some();
        texts.retain(|text| !is_shared || Plan::parse(text).unwrap().likeness().is_some());
        let streams = names
            .iter()
            .map(|_| graphs::events(rng, EVENTS).iter().map(graphs::packed).collect())
            .collect();
        let budget = Budget {
            packs_from: pick(rng, &[2, 1000]),
            sleeps_from: pick(rng, &[0, 1000]),
            ..Budget::default()
        };
        Case {
            texts,
            is_shared,
            streams,
            statics: statics(rng),
            budget,
            store: MemoryStore::new(),
        }
    }

    /// `members` has a bit for each text that takes part. Returns the results, and a snapshot from wherever one can be
    /// taken.
    fn run(
        &self,
        members: u32,
        after: Option<GraphCursor>,
        from: Option<&Snapshot>,
    ) -> (Vec<GraphResult>, Vec<Snapshot>) {
        let plans: Vec<_> = self.texts.iter().map(|text| Plan::parse(text).unwrap()).collect();
        let likenesses: Vec<Likeness> = plans.iter().filter_map(|plan| plan.likeness()).collect();
        let templates: BTreeMap<&String, _> = likenesses
            .iter()
            .map(|own| &own.template)
            .zip(plans.iter().cloned())
            .collect();
        let start = Start {
            after: after.unwrap_or(GraphCursor::start_of(0)),
            ..Start::default()
        };
        let (mut runner, plan) = if self.is_shared {
            let query_group = Plan::of_group(&Vec::from_iter(templates.values().cloned()));
            (Runner::new(&query_group, &start, self.budget), query_group.clone())
        } else {
            (Runner::new(&plans[0], &start, self.budget), plans[0].clone())
        };
        runner.spill_to(self.store.clone());
        if let Some(snapshot) = from {
            let mut chunks = snapshot.chunks.iter().cloned();
            runner.load(&mut || Ok(chunks.next().unwrap())).unwrap();
        }
        if self.is_shared {
            let entries = likenesses
                .iter()
                .zip(0..)
                .filter(|(_, id)| members >> id & 1 == 1)
                .map(|(own, member)| MemberChange {
                    member,
                    template: templates
                        .keys()
                        .position(|template| **template == own.template)
                        .map(|template| template as u32),
                    constants: Constants::pack(&own.constants),
                    leaves_at: None,
                    opens_at: None,
                });
            runner
                .take_membership_update(MembershipUpdate {
                    entries: entries.collect(),
                    as_of: Some(0),
                })
                .unwrap();
        }
        for (source, events) in self.streams.iter().enumerate() {
            let mut selector = Selector::new(&plan, source, 1);
            // In fives, the first of which may begin before the snapshot.
            for first in (from.map_or(0, |snapshot| snapshot.positions[source] as usize / 5 * 5)..EVENTS).step_by(5) {
                let before = events.tally(0..first);
                let part = (first..first + 5).map(|row| events.event(row)).collect();
                let tally = Tally {
                    events: before.events,
                    triples: before.triples,
                    ..Tally::default()
                };
                let place = Place {
                    after: Position(first as u64),
                    tally,
                    ends: first + 5 == EVENTS,
                    ..Place::default()
                };
                runner.offer(source, selector.select(&part, 0..5, place).remove(0));
            }
            runner.close(source);
        }
        let mut results = Vec::new();
        let mut snapshots = Vec::new();
        loop {
            runner.set_rests(if after.is_none() {
                Rests::WhereverPossible
            } else {
                Rests::Never
            });
            match runner.run(&mut results).unwrap() {
                Pause::Statics(version) => runner.supply(version, Some(&self.statics)).unwrap(),
                // The chunks are read only now, so they must not show what the runner has done since.
                Pause::Finished => return (results, snapshots.into_iter().map(Snapshot::of).collect()),
                Pause::Rest => snapshots.push(runner.save().unwrap()),
                _ => {}
            }
        }
    }
}

#[test]
fn random_queries_and_query_groups_go_on_from_any_snapshot() {
    let mut with_rows = 0;
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let mut case = Case::random(rng, seed % 2 == 0);
        case.budget.spills_from_percent = pick(rng, &[0, 75]);
        let (_, snapshots) = case.run(rng.random(), None, None);
        for _ in 0..3 {
            // The members may have changed since, and the results that are wanted may begin later.
            let first = rng.random_range(0..snapshots.len());
            let members = rng.random();
            let after = Some(snapshots[(first + pick(rng, &[0, 0, 1, 9])).min(snapshots.len() - 1)].cursor);
            let expected = case.run(members, after, None).0;
            assert_eq!(
                case.run(members, after, Some(&snapshots[first])).0,
                expected,
                "seed {seed}: {}",
                case.texts[0]
            );
            with_rows += u64::from(
                expected
                    .iter()
                    .any(|result| !result.table.is_empty() || !result.members.is_empty()),
            );
        }
    }
    assert!(with_rows > seeds(), "{with_rows}");
}

/// A snapshot with all that it was taken of, so that it does not depend on how cases are drawn.
#[derive(serde::Serialize, serde::Deserialize)]
struct Recorded {
    texts: Vec<String>,
    is_shared: bool,
    streams: Vec<Vec<u8>>,
    statics: BTreeMap<String, Vec<u8>>,
    packs_from: usize,
    chunks: Vec<Vec<u8>>,
    cursor: String,
    positions: Vec<u64>,
}

impl Recorded {
    fn take(seed: u64) -> Recorded {
        let case = Case::random(&mut Pcg64::seed_from_u64(seed), seed.is_multiple_of(2));
        let (_, mut snapshots) = case.run(u32::MAX, None, None);
        let Snapshot {
            chunks,
            cursor,
            positions,
        } = snapshots.swap_remove(snapshots.len() / 2);
        Recorded {
            streams: case.streams.iter().map(EventBatch::pack).collect(),
            statics: case
                .statics
                .iter()
                .map(|(iri, graph)| (iri.clone(), internal::StaticGraph::from(graph.clone()).encode_to_vec()))
                .collect(),
            texts: case.texts,
            is_shared: case.is_shared,
            packs_from: case.budget.packs_from,
            chunks,
            cursor: cursor.to_string(),
            positions,
        }
    }

    fn check(self) {
        let graph = |(iri, bytes): (String, Vec<u8>)| (iri, internal::StaticGraph::decode(&bytes[..]).unwrap().into());
        let case = Case {
            texts: self.texts,
            store: MemoryStore::new(),
            is_shared: self.is_shared,
            streams: self
                .streams
                .iter()
                .map(|packed| EventBatch::unpack(packed, EVENTS).unwrap())
                .collect(),
            statics: self.statics.into_iter().map(graph).collect(),
            budget: Budget {
                packs_from: self.packs_from,
                ..Budget::default()
            },
        };
        let cursor = GraphCursor::parse(&self.cursor).unwrap();
        let snapshot = Snapshot {
            chunks: self.chunks,
            cursor,
            positions: self.positions,
        };
        let results = |from| case.run(u32::MAX, Some(cursor), from).0;
        assert_eq!(results(Some(&snapshot)), results(None), "{}", case.texts[0]);
    }
}

/// If this fails, snapshots have changed. Raise `SNAPSHOT_FORMAT`, delete the file, and run the test once with
/// `GRIDTIDE_TEST_RECORD=1`.
#[test]
fn snapshots_that_were_recorded_in_this_format_still_go_on() {
    let path = format!(
        "{}/tests/graphs/snapshots-{SNAPSHOT_FORMAT}.bin",
        env!("CARGO_MANIFEST_DIR")
    );
    if std::env::var_os("GRIDTIDE_TEST_RECORD").is_some() && !std::fs::exists(&path).unwrap() {
        let recorded: Vec<Recorded> = (0..60).map(Recorded::take).collect();
        std::fs::write(
            &path,
            lz4_flex::compress_prepend_size(&postcard::to_stdvec(&recorded).unwrap()),
        )
        .unwrap();
    }
    let bytes = lz4_flex::decompress_size_prepended(&std::fs::read(&path).unwrap()).unwrap();
    let recorded: Vec<Recorded> = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(recorded.len(), 60);
    recorded.into_iter().for_each(Recorded::check);
}
