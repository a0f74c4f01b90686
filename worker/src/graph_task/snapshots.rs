//! The snapshot that a graph query's task begins from, and those that it takes. Loading one keeps the thread busy until it is
//! done. To take one, the task only captures its state, and another thread writes that.
//!
//! A partitioned job's snapshot has a part from each share. They must all be as of one cursor, so they go by the count of
//! events, and not by each worker's own memory and clock.

use crate::snapshot_policy::{SnapshotPolicy, warn_not_saved};
use crate::snapshot_store::SnapshotStore;
use crate::snapshot_writer::{SnapshotWriter, Writing};
use crate::spill_files::TaskFiles;
use crate::tasks::Resources;
use gridtide_node::Now;
use gridtide_plans::{Failure, Rests, Runner, SNAPSHOT_FORMAT};
use gridtide_proto::internal::{GraphPlan, SnapshotPart};
use std::sync::Arc;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Capturing or loading a snapshot may take a second for each this many bytes of memory.
const SLOWEST_DISK: f64 = 50e6;

/// See [`SnapshotPolicy`]. At the default budget of memory, a task that is kept busy then has a quarter of a minute's work to do
/// again at most.
const PACE: f64 = 60e6;

pub(super) struct Snapshots {
    store: Arc<SnapshotStore>,
    writer: Arc<SnapshotWriter>,
    writing: Writing,
    /// Where the task's runner spills to.
    pub files: Arc<TaskFiles>,
    policy: SnapshotPolicy,
    /// The parts of the snapshot to begin from that have not been loaded.
    pub awaited: Vec<SnapshotPart>,
    /// What the task's snapshots are of, with a seed for their ids. None if the task takes no snapshots.
    saves: Option<SnapshotPart>,
    /// The task's share, and the number of events from one snapshot to the next, if a snapshot has several parts.
    in_step: Option<(u32, u64)>,
}

impl Snapshots {
    pub fn new(resources: &Resources, plan: &GraphPlan, now: Now) -> Snapshots {
        for source in &plan.resumes {
            resources.snapshot_store.want(source);
        }
        let least_held = resources.tuning.snapshot_above;
        let has_parts = plan.saves.as_ref().is_some_and(|part| part.parts > 1);
        let saves = plan.saves.clone().map(|mut part| {
            // The coordinator may assign a job twice, and the two runs' snapshots must not be taken for each other. Runs
            // that go by the count of events take the same ones.
            if !has_parts {
                part.snapshot = xxh3_64_with_seed(&now.wall_micros.to_le_bytes(), part.snapshot);
            }
            part.format = SNAPSHOT_FORMAT;
            part
        });
        Snapshots {
            store: resources.snapshot_store.clone(),
            writer: resources.snapshot_writer.clone(),
            writing: Writing::default(),
            files: TaskFiles::new(&resources.snapshot_store.spill_files),
            policy: SnapshotPolicy::new(least_held, PACE),
            awaited: plan.resumes.iter().filter_map(|source| source.part.clone()).collect(),
            saves,
            in_step: has_parts.then_some((plan.share, least_held.max(1))),
        }
    }

    /// Loads the awaited parts, but for those that are still on their way.
    pub fn resume(&mut self, runner: &mut Runner, now: Now) -> Result<(), Failure> {
        for part in self.awaited.extract_if(.., |part| !self.store.is_on_its_way(part.id())) {
            let mut chunks = self.store.open_part(part.id())?;
            if let Err(failure) = runner.load(&mut || chunks.read()) {
                chunks.discard();
                return Err(failure);
            }
            self.policy.note_snapshot(runner.size(), now);
        }
        Ok(())
    }

    /// For how long a snapshot may keep the thread busy.
    pub fn allowance(&self, runner: &Runner) -> Duration {
        let awaited: u64 = self.awaited.iter().map(|part| 2 * part.bytes).sum();
        Duration::from_secs_f64(awaited.max(runner.size().bytes as u64) as f64 / SLOWEST_DISK)
    }

    pub fn rests(&self, runner: &Runner, now: Now) -> Rests {
        let may_save = self.saves.is_some() && self.writing.is_done();
        match self.in_step {
            Some((_, events)) => Rests::Every(events),
            None if may_save && self.policy.is_due(runner.size(), now) => Rests::WhereverPossible,
            None => Rests::Never,
        }
    }

    pub fn save(&mut self, runner: &mut Runner, now: Now) {
        let Some(template) = &mut self.saves else { return };
        // The other shares' parts of the last snapshot would be of no use without this share's.
        self.writing.finish();
        let mut part = template.clone();
        if let Some((share, _)) = self.in_step {
            let (_, position) = runner.progress(0);
            part.snapshot = xxh3_64_with_seed(&position.to_le_bytes(), template.snapshot);
            part.id = xxh3_64_with_seed(&share.to_le_bytes(), part.snapshot);
        } else {
            template.snapshot = template.snapshot.wrapping_add(1);
            part.snapshot = template.snapshot;
            part.id = part.snapshot;
        }
        self.policy.note_snapshot(runner.size(), now);
        let saved = runner.save();
        let needs = self.files.take_included();
        match saved {
            Ok(saved) => {
                part.cursor = Some(saved.cursor.into());
                part.positions = saved.positions;
                self.writing = self.writer.begin(self.store.begin_part(part, needs), saved.chunks);
            }
            Err(failure) => warn_not_saved(&failure),
        }
    }

    /// Fails if something that the runner had spilled could not be read back. No snapshot that needs it is kept.
    pub fn check_files(&self) -> Result<(), String> {
        let Some((file, cause)) = self.files.loss() else {
            return Ok(());
        };
        self.store.discard_those_with(file);
        Err(format!("a worker has lost what it had on disk: {cause}"))
    }
}
