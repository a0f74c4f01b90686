//! The snapshot that a graph query's task begins from, and those that it takes. Each keeps the thread busy until it is done.

use crate::snapshot_policy::{SnapshotPolicy, warn_not_saved};
use crate::snapshot_store::SnapshotStore;
use crate::tasks::Resources;
use gridtide_node::Now;
use gridtide_plans::{Failure, Runner, SNAPSHOT_FORMAT};
use gridtide_proto::internal::{GraphPlan, SnapshotPart};
use std::sync::Arc;
use std::time::Duration;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Writing or reading a snapshot may take a second for each this many bytes of memory.
const SLOWEST_DISK: f64 = 50e6;

pub(super) struct Snapshots {
    store: Arc<SnapshotStore>,
    policy: SnapshotPolicy,
    /// The snapshot to begin from, until it is loaded.
    pub awaited: Option<SnapshotPart>,
    /// What the task's snapshots are of, with the id of the latest. None if the task takes no snapshots.
    saves: Option<SnapshotPart>,
}

impl Snapshots {
    pub fn new(resources: &Resources, plan: &GraphPlan, now: Now) -> Snapshots {
        if let Some(source) = &plan.resumes {
            resources.snapshot_store.want(source);
        }
        // The coordinator may assign a job twice, and the two runs' snapshots must not be taken for each other.
        let saves = plan.saves.clone().map(|part| SnapshotPart {
            snapshot: xxh3_64_with_seed(&now.wall_micros.to_le_bytes(), part.snapshot),
            format: SNAPSHOT_FORMAT,
            ..part
        });
        Snapshots {
            store: resources.snapshot_store.clone(),
            policy: SnapshotPolicy::new(resources.tuning.snapshot_above),
            awaited: plan.resumes.as_ref().and_then(|source| source.part.clone()),
            saves,
        }
    }

    /// Loads the awaited snapshot, unless that is still on its way.
    pub fn resume(&mut self, runner: &mut Runner, now: Now) -> Result<(), Failure> {
        let Some(part) = self.awaited.take_if(|part| !self.store.is_on_its_way(part.id())) else {
            return Ok(());
        };
        let mut chunks = self.store.open_part(part.id())?;
        if let Err(failure) = runner.load(&mut || chunks.read()) {
            chunks.discard();
            return Err(failure);
        }
        self.policy.note_snapshot(runner.size(), now);
        Ok(())
    }

    /// For how long a snapshot may keep the thread busy.
    pub fn allowance(&self, runner: &Runner) -> Duration {
        let bytes = self
            .awaited
            .as_ref()
            .map_or(runner.size().bytes as u64, |part| 2 * part.bytes);
        Duration::from_secs_f64(bytes as f64 / SLOWEST_DISK)
    }

    pub fn is_due(&self, runner: &Runner, now: Now) -> bool {
        self.saves.is_some() && self.policy.is_due(runner.size(), now)
    }

    pub fn save(&mut self, runner: &mut Runner, now: Now) {
        let Some(part) = &mut self.saves else { return };
        part.snapshot = part.snapshot.wrapping_add(1);
        part.id = part.snapshot;
        self.policy.note_snapshot(runner.size(), now);
        if let Err(failure) = write(&self.store, part.clone(), runner) {
            warn_not_saved(&failure);
        }
    }
}

fn write(store: &Arc<SnapshotStore>, part: SnapshotPart, runner: &mut Runner) -> Result<(), Failure> {
    let mut writer = store.begin_part(part)?;
    let (cursor, positions) = runner.save(&mut |chunk| writer.put(chunk))?;
    writer.finish(cursor, positions)
}
