//! A worker as a whole.

use crate::cell_task::CellTask;
use crate::graph_task::GraphTask;
use crate::recipient::Recipient;
use crate::snapshot_transfer::SnapshotTransfer;
use crate::tasks::{Resources, Tasks};
use gridtide_node::{Core, Fault, HEARTBEAT, Now, Post, Presence, Readings, Setup, Watched};
use gridtide_plans::Budget;
use gridtide_proto::internal::{Envelope, Heartbeat};
use std::sync::atomic::Ordering;
use std::time::Duration;

/// Keeps the worker in its cluster. It has tasks of its own too, which suffice where there is only one thread.
pub struct WorkerCore {
    presence: Presence,
    pub(crate) resources: Resources,
    cell_tasks: Tasks<CellTask>,
    graph_tasks: Tasks<GraphTask>,
    /// None once the snapshot transfer has moved to a thread of its own.
    pub(crate) snapshot_transfer: Option<SnapshotTransfer>,
}

impl WorkerCore {
    pub fn new(setup: &Setup, budget: Budget) -> WorkerCore {
        let resources = Resources::open(setup, budget);
        WorkerCore {
            presence: Presence::new(setup),
            cell_tasks: Tasks::new(setup, &resources),
            graph_tasks: Tasks::new(setup, &resources),
            snapshot_transfer: Some(SnapshotTransfer::new(setup, &resources)),
            resources,
        }
    }
}

impl Core for WorkerCore {
    fn receive(&mut self, envelope: Envelope, now: Now) -> Result<(), Fault> {
        match Recipient::of(&envelope) {
            Recipient::Presence => {
                self.presence.open(envelope, now)?;
            }
            Recipient::SnapshotTransfer => {
                if let Some(transfer) = &mut self.snapshot_transfer {
                    transfer.receive(envelope, now)?;
                }
            }
            Recipient::CellTask(_) => self.cell_tasks.receive(envelope, now)?,
            Recipient::GraphTask(_) => self.graph_tasks.receive(envelope, now)?,
            Recipient::AnyTask(_) => {
                self.cell_tasks.receive(envelope.clone(), now)?;
                self.graph_tasks.receive(envelope, now)?;
            }
        }
        Ok(())
    }

    fn tick(&mut self, now: Now) -> Result<(), Fault> {
        if self.presence.heartbeat_is_due(now) {
            let heartbeat = Heartbeat {
                messages: self.resources.messages.load(Ordering::Relaxed),
                snapshots: self.resources.snapshot_store.list(),
                ..Heartbeat::default()
            };
            self.presence.send_heartbeat(heartbeat, now);
        }
        self.cell_tasks.tick(now)?;
        self.graph_tasks.tick(now)?;
        if let Some(transfer) = &mut self.snapshot_transfer {
            transfer.tick(now)?;
        }
        Ok(())
    }

    fn tick_interval(&self) -> Duration {
        let of_tasks = self.cell_tasks.tick_interval().min(self.graph_tasks.tick_interval());
        of_tasks.min(HEARTBEAT)
    }

    fn advance(&mut self, now: Now) -> Result<bool, Fault> {
        let cells_worked = self.cell_tasks.advance(now)?;
        let graphs_worked = self.graph_tasks.advance(now)?;
        let snapshots_worked = match &mut self.snapshot_transfer {
            Some(transfer) => transfer.advance(now)?,
            None => false,
        };
        Ok(cells_worked || graphs_worked || snapshots_worked)
    }

    fn post(&mut self) -> &mut Post {
        self.presence.post.take_over(self.cell_tasks.post());
        self.presence.post.take_over(self.graph_tasks.post());
        if let Some(transfer) = &mut self.snapshot_transfer {
            self.presence.post.take_over(transfer.post());
        }
        &mut self.presence.post
    }
}

impl Watched for WorkerCore {
    fn readiness(&self, now: Now) -> Result<(), String> {
        self.presence.readiness(now)
    }

    fn measure(&self, readings: &mut Readings, _: Now) {
        let messages = self.resources.messages.load(Ordering::Relaxed);
        let help = "Routes, profits, taxi moves and events received, which is this worker's load.";
        readings.add("worker_messages_total", help, &[], messages as f64);

        let bytes: u64 = self
            .resources
            .snapshot_store
            .list()
            .iter()
            .map(|snapshot| snapshot.bytes)
            .sum();
        let help = "The size of the snapshots of long windows that it holds.";
        readings.add("worker_snapshot_bytes", help, &[], bytes as f64);

        let spilled = self.resources.snapshot_store.spill_files.bytes();
        let help = "The size of what its queries, and their snapshots, keep on disk for lack of memory.";
        readings.add("worker_spilled_bytes", help, &[], spilled as f64);
    }

    fn step_down(&mut self, _: Now) -> bool {
        true
    }
}
