//! A set of tasks, with a script in the place of the coordinator and the feed.

use super::*;
use crate::tasks::Tasks;
use gridtide_cells::Cell;
use gridtide_model::{Cause, Position};
use gridtide_node::{Core, NodeId, Setup};
use gridtide_plans::Budget;
use gridtide_proto::internal::{CellPlan, Frontier, Recall, SnapshotPart, SnapshotSource};
use gridtide_proto::v1::Role;

struct Script {
    resources: Resources,
    tasks: Tasks<CellTask>,
}

fn plan() -> CellPlan {
    CellPlan {
        query: "routes(window=all, k=1)".to_owned(),
        shards: (0..=u8::MAX).collect(),
        saves: Some(SnapshotPart::default()),
        ..CellPlan::default()
    }
}

/// A round with one trip to each of these cells.
fn round(number: u64, destinations: impl IntoIterator<Item = u16>) -> Round {
    let mut updates = Updates::default();
    for (to, index) in destinations.into_iter().zip(1..) {
        let cause = Cause {
            position: Position(1000 * number + index),
            ..Cause::default()
        };
        updates.push_route(cause, Some([Cell::square(1, 1), Cell::square(to, 1)]));
    }
    Round {
        number,
        plan: (number == 0).then(plan),
        updates: updates.pack().into(),
        frontier: Some(Frontier::default()),
        ..Round::default()
    }
}

fn job_id(number: u64) -> Option<JobId> {
    Some(JobId {
        session: 1,
        number,
        runs_apart: false,
    })
}

/// The trips of each route that enters with an answer, in order.
fn entering(done: &RoundDone) -> Vec<u64> {
    let changes = Change::unpack(&done.changes).unwrap();
    let entering = changes.iter().filter(|change| change.enters);
    entering.map(|change| change.candidate.amount).collect()
}

impl Script {
    fn new(budget_bytes: usize) -> Script {
        let setup = Setup::in_memory(NodeId(2), Role::Worker);
        let resources = Resources::open(&setup, Budget::new(budget_bytes, Duration::MAX));
        let tasks = Tasks::new(&setup, &resources);
        Script { resources, tasks }
    }

    fn send(&mut self, job: u64, round: Round) -> Result<RoundDone, String> {
        self.ask(Body::Round(Round {
            job: job_id(job),
            ..round
        }))
    }

    /// Returns the answer, or why the job is broken. The tasks then do all the work that they can.
    fn ask(&mut self, body: Body) -> Result<RoundDone, String> {
        let envelope = Envelope {
            protocol: gridtide_node::PROTOCOL,
            cluster: 1,
            body: Some(body),
            ..Envelope::default()
        };
        self.tasks.receive(envelope, Now::default()).unwrap();
        while self.tasks.advance(Now::default()).unwrap() {}
        match self.tasks.post().take().last().and_then(|letter| letter.envelope.body) {
            Some(Body::RoundDone(done)) => Ok(done),
            Some(Body::Broken(broken)) => Err(broken.reason),
            other => panic!("the answer is {other:?}"),
        }
    }

    /// Runs a job that saves three trips on one route. Returns round 0 of a job that begins from that snapshot.
    fn save(&mut self) -> Round {
        let last = Round {
            frontier: Some(Frontier {
                snapshots: 1,
                ..Frontier::default()
            }),
            ..round(0, [7, 8, 7, 7])
        };
        self.send(1, last).unwrap();
        while self.resources.snapshot_writer.advance() {}
        let source = SnapshotSource {
            part: self.resources.snapshot_store.list().pop(),
            ..SnapshotSource::default()
        };
        let plan = CellPlan {
            resumes: vec![source],
            ..plan()
        };
        Round {
            plan: Some(plan),
            ..round(0, [])
        }
    }
}

#[test]
fn a_lost_round_breaks_the_job() {
    let mut script = Script::new(1 << 20);
    script.send(1, round(0, [1])).unwrap();
    assert_eq!(
        script.send(1, round(2, [1])).unwrap_err(),
        "a worker missed the round before 2"
    );
    assert_eq!(
        script.send(1, round(3, [1])).unwrap_err(),
        "a worker missed the round before 3"
    );
}

#[test]
fn the_round_that_passes_the_budget_has_the_reason_and_no_changes() {
    let mut script = Script::new(1000);
    assert_eq!(script.send(1, round(0, 1..10)).unwrap().failure, "");
    let done = script.send(1, round(1, 10..30)).unwrap();
    assert!(done.failure.contains("0.001 MB") && done.changes.is_empty(), "{done:?}");
}

#[test]
fn a_task_that_resumes_reports_the_top_of_its_snapshot_before_it_takes_events() {
    let mut script = Script::new(1 << 20);
    let first = script.save();
    assert!(script.send(2, first).unwrap().is_restoring);
    let done = script.send(2, round(1, [])).unwrap();
    assert!(!done.is_restoring);
    let mut trips = entering(&done);
    trips.sort_unstable();
    assert_eq!(trips, [1, 3]);
}

#[test]
fn what_lies_below_the_floor_is_reported_only_on_recall_even_after_the_last_round() {
    let mut script = Script::new(1 << 20);
    assert_eq!(entering(&script.send(1, round(0, [7, 7, 8])).unwrap()), [1, 2, 1]);
    let last = Round {
        frontier: Some(Frontier {
            floor: 2,
            finished: true,
            ..Frontier::default()
        }),
        ..round(1, [9, 7])
    };
    assert_eq!(entering(&script.send(1, last).unwrap()), [2, 3]);

    script.tasks.tick(Now::default()).unwrap();
    let mut recall = |number: u64| script.ask(Body::Recall(Recall { job: job_id(1), number }));
    let whole = recall(1).unwrap();
    assert!(whole.is_whole);
    assert_eq!(entering(&whole), [2, 1, 1, 3]);
    assert_eq!(recall(0).unwrap_err(), "a worker no longer has round 0");
}

#[test]
fn a_damaged_snapshot_breaks_the_job_and_is_discarded() {
    let mut script = Script::new(1 << 20);
    let first = script.save();
    let part = script.resources.snapshot_store.list().remove(0);
    let zeros = vec![0; part.bytes as usize];
    script.resources.snapshot_store.write(part.id(), 0, &zeros).unwrap();
    assert!(script.send(2, first).unwrap_err().contains("its snapshot is of no use"));
    assert!(script.resources.snapshot_store.list().is_empty());
}
