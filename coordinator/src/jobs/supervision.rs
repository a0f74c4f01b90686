//! What all computations share in one round of supervision.

use super::{Context, Snapshots, Subject};
use crate::reconciler::owners;
use gridtide_node::NodeId;
use gridtide_proto::internal::{JobId, SnapshotPart};
use std::collections::BTreeSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) struct Supervision<'a> {
    last_job: &'a mut JobId,
    /// The workers that are alive and own shards, in order of id. One that drains owns none.
    pub workers: Vec<NodeId>,
    pub snapshots: Snapshots,
}

impl<'a> Supervision<'a> {
    pub fn new(last_job: &'a mut JobId, context: &Context) -> Supervision<'a> {
        let mut workers: BTreeSet<NodeId> = owners(context.catalogue).collect();
        workers.retain(|worker| context.cluster_status.is_alive(*worker, context.now));
        Supervision {
            workers: workers.into_iter().collect(),
            snapshots: Snapshots::new(last_job.session, context.catalogue, context.cluster_status, context.now),
            last_job,
        }
    }

    pub fn new_job_id(&mut self) -> JobId {
        self.last_job.number += 1;
        *self.last_job
    }

    /// What a job tells its workers about the snapshots that they take. They make each snapshot's id from the seed in
    /// `snapshot`.
    pub fn snapshot_template(&self, job: JobId, subject: Subject, script: u64, parts: usize) -> SnapshotPart {
        SnapshotPart {
            snapshot: xxh3_64_with_seed(&job.number.to_le_bytes(), job.session),
            parts: parts as u32,
            query: subject.query.0,
            version: subject.version,
            script,
            leader_tag: job.session,
            ..SnapshotPart::default()
        }
    }
}
