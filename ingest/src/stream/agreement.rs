//! Whether a stream's log and the coordinators' catalogue are of the same history.
//!
//! Each records how far the other has come. If one folder was restored without the others, or has lost its end, going
//! on would give old cursors to other events, or an old stream's events to a new stream. The node stops instead.

use super::StreamMachine;
use gridtide_model::BarrierId;
use gridtide_node::Now;
use gridtide_proto::internal::{StreamOrders, View};
use std::time::Duration;

/// For how many failure timeouts a catalogue may seem to be behind. A leader that was deposed has stopped by then.
const PATIENT_TIMEOUTS: u32 = 10;

pub(super) const REMEDY: &str = "Restore the folders of all coordinators and ingest nodes from the same backup";

#[derive(Default)]
pub(super) struct Agreement {
    /// The index of the latest view. None before the first.
    view_index: Option<BarrierId>,
    /// Set while the views are older than the log's last barrier.
    behind: Option<Behind>,
}

/// An unbroken run of views that are older than the log's last barrier.
#[derive(Clone, Copy)]
struct Behind {
    first_view_at: Duration,
    last_view_at: Duration,
}

impl Agreement {
    /// Checks that the catalogue knows all that is in the log. `orders` are the view's for this stream.
    pub fn check_view(
        &mut self,
        view: &View,
        orders: Option<&StreamOrders>,
        machine: &StreamMachine,
        failure_timeout: Duration,
        now: Now,
    ) -> Result<(), String> {
        self.view_index = Some(view.index());
        let barrier = machine.last_barrier;
        let is_known = if view.index() < barrier {
            let first_view_at = match self.behind {
                Some(behind) if now.since(behind.last_view_at) < failure_timeout => behind.first_view_at,
                _ => now.steady,
            };
            self.behind = Some(Behind {
                first_view_at,
                last_view_at: now.steady,
            });
            now.since(first_view_at) < PATIENT_TIMEOUTS * failure_timeout
        } else {
            self.behind = None;
            barrier == BarrierId::START || orders.is_some_and(|orders| has_barrier(orders, machine))
        };
        if is_known {
            return Ok(());
        }
        Err(format!(
            "it has changes to stream {} that the coordinators do not know of",
            machine.name()
        ))
    }

    /// Whether the latest view, which had these orders, knows all that is in the log. The log may have been applied further
    /// since that view was checked.
    pub fn is_current(&self, orders: &StreamOrders, machine: &StreamMachine) -> bool {
        let barrier = machine.last_barrier;
        let is_known = barrier == BarrierId::START || has_barrier(orders, machine);
        is_known && self.view_index.is_some_and(|index| index >= barrier)
    }
}

/// Whether the catalogue knows the log's last barrier, as placed or as still to be placed.
fn has_barrier(orders: &StreamOrders, machine: &StreamMachine) -> bool {
    let is_placed = orders
        .last_placed_barrier()
        .is_none_or(|placed| machine.last_barrier <= placed);
    let is_pending = orders
        .barriers
        .iter()
        .any(|barrier| barrier.index() == machine.last_barrier);
    orders.name == machine.name() && (is_placed || is_pending)
}

/// What the catalogue knows of the stream and its log lacks, if anything.
pub(super) fn shortfall(orders: &StreamOrders, machine: &StreamMachine) -> Option<String> {
    let name = machine.name();
    let position = machine.position();
    if position < orders.furthest_checkpoint() {
        let checkpoint = orders.furthest_checkpoint();
        return Some(format!(
            "stream {name} ends at event {position}, but results have been given up to {checkpoint}"
        ));
    }
    let lacks_barrier = Some(machine.last_barrier) < orders.last_placed_barrier();
    lacks_barrier.then(|| format!("it lacks changes to stream {name} that the coordinators have seen in it"))
}
