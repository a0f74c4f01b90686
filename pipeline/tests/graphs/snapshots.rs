//! A runner that begins from a snapshot gives what one gives that reads its streams from their start.

use crate::support::{kin, seeds, statics};
use gridtide_engine::{Position, TripBatch};
use gridtide_pipeline::StaticGraphs;
use gridtide_proto::internal::{GraphCursor, GraphPlan, GraphResult, Roll, RollEntry, Tally};
use gridtide_sparql::{Budget, Family, Likeness, Pause, Place, Plan, Runner, Selector};
use gridtide_testkit::graphs;
use gridtide_testkit::random::{Pcg64, RngExt, SeedableRng, pick};
use std::collections::BTreeMap;

const EVENTS: usize = 30;

struct Snapshot {
    chunks: Vec<Vec<u8>>,
    cursor: GraphCursor,
    positions: Vec<u64>,
}

struct Case {
    /// One, unless they are a family.
    texts: Vec<String>,
    is_shared: bool,
    streams: Vec<TripBatch>,
    statics: StaticGraphs,
    budget: Budget,
}

impl Case {
    /// `members` has a bit for each text that takes part. Returns the results, and a snapshot from wherever one can be taken.
    fn run(
        &self,
        members: u32,
        after: Option<GraphCursor>,
        from: Option<&Snapshot>,
    ) -> (Vec<GraphResult>, Vec<Snapshot>) {
        let plans: Vec<_> = self.texts.iter().map(|text| Plan::parse(text).unwrap()).collect();
        let likenesses: Vec<Likeness> = plans.iter().filter_map(|plan| plan.likeness()).collect();
        let shapes: BTreeMap<&String, _> = likenesses.iter().map(|own| &own.shape).zip(plans.iter().cloned()).collect();
        let start = GraphPlan { after, ..GraphPlan::default() };
        let (mut runner, plan) = if self.is_shared {
            let family = Family::new(&Vec::from_iter(shapes.values().cloned()));
            (Runner::shared(&family, &start, self.budget), family.plan.clone())
        } else {
            (Runner::new(&plans[0], &start, self.budget), plans[0].clone())
        };
        if let Some(snapshot) = from {
            let mut chunks = snapshot.chunks.iter().cloned();
            runner.load(&mut || Ok(chunks.next().unwrap())).unwrap();
        }
        if self.is_shared {
            let entries =
                likenesses.iter().zip(0..).filter(|(_, id)| members >> id & 1 == 1).map(|(own, member)| RollEntry {
                    member,
                    shape: shapes.keys().position(|shape| **shape == own.shape).map(|shape| shape as u32),
                    constants: own.constants.clone(),
                    leaves_at: None,
                });
            runner.take_roll(Roll { entries: entries.collect(), as_of: Some(0), ..Roll::default() }).unwrap();
        }
        for (source, events) in self.streams.iter().enumerate() {
            let mut selector = Selector::new(&plan, source, 1);
            // In fives, the first of which may begin before the snapshot.
            for first in (from.map_or(0, |snapshot| snapshot.positions[source] as usize / 5 * 5)..EVENTS).step_by(5) {
                let ((count, triples), part) =
                    (events.tally(0..first), (first..first + 5).map(|row| events.trip(row)).collect());
                let tally = Tally { events: count, triples, ..Tally::default() };
                let place =
                    Place { after: Position(first as u64), tally, ends: first + 5 == EVENTS, ..Place::default() };
                runner.offer(source, selector.select(&part, 0..5, place).remove(0));
            }
            runner.close(source);
        }
        let (mut results, mut snapshots) = (Vec::new(), Vec::new());
        loop {
            runner.seeks_rest = after.is_none();
            match runner.run(&mut results).unwrap() {
                Pause::Statics(version) => runner.supply(version, Some(&self.statics)).unwrap(),
                Pause::Finished => return (results, snapshots),
                Pause::Rest => {
                    let mut chunks = Vec::new();
                    let (cursor, positions) = runner
                        .save(&mut |chunk| {
                            chunks.push(chunk.to_vec());
                            Ok(())
                        })
                        .unwrap();
                    snapshots.push(Snapshot { chunks, cursor, positions });
                }
                _ => {}
            }
        }
    }
}

#[test]
fn random_queries_and_families_go_on_from_any_snapshot() {
    let mut with_rows = 0;
    for seed in 0..seeds() {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let names = pick(rng, &[&["a"][..], &["a", "b"]]);
        let mut texts = kin(rng, names);
        let is_shared = seed % 2 == 0 && Plan::parse(&texts[0]).unwrap().likeness().is_some();
        texts.retain(|text| !is_shared || Plan::parse(text).unwrap().likeness().is_some());
        let streams = names.iter().map(|_| graphs::events(rng, EVENTS).iter().map(graphs::packed).collect()).collect();
        let budget = Budget { packs_from: pick(rng, &[2, 1000]), ..Budget::default() };
        let case = Case { texts, is_shared, streams, statics: statics(rng), budget };
        let (_, snapshots) = case.run(rng.random(), None, None);
        for _ in 0..3 {
            // The members may have changed since, and the results that are wanted may begin later.
            let (first, members) = (rng.random_range(0..snapshots.len()), rng.random());
            let after = Some(snapshots[(first + pick(rng, &[0, 0, 1, 9])).min(snapshots.len() - 1)].cursor);
            let expected = case.run(members, after, None).0;
            assert_eq!(case.run(members, after, Some(&snapshots[first])).0, expected, "seed {seed}: {}", case.texts[0]);
            with_rows +=
                u64::from(expected.iter().any(|result| !result.table.is_empty() || !result.members.is_empty()));
        }
    }
    assert!(with_rows > seeds(), "{with_rows}");
}
