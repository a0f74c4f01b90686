//! The commands that record a query's failure.
//!
//! A failure becomes a [`Cut`]: the reason, and the last cursor before the failure. Results end there for good, so that
//! a replay gives no more of them than the job that failed. `Fail` cuts a whole entry's query version short. `FailBinding`
//! cuts only the memberships on one binding, and the rest of the query group goes on. `FailCells` is `Fail` for a group of
//! cell queries, whose query versions have no epoch, and are known by their ids in the stream.

use super::Edit;
use super::graph_queries::{cut_of, is_running};
use crate::registry::{Membership, Name};
use gridtide_model::{BarrierId, BindingId, GraphCursor, QueryId};
use gridtide_proto::internal::{Barrier, BindingFailure, CellFailure, Cut, Failure};

/// How many cuts an entry keeps. Cursors in a query version whose cut is forgotten are too old.
const MAX_CUTS: usize = 64;

impl Edit<'_> {
    /// Cuts a query version short. If that is the entry's running one, this also pauses the entry and its members.
    pub(super) fn fail(&mut self, failure: Failure) {
        let version = failure.query_version.unwrap_or_default();
        let Some(mut entry) = self.entry_of_version(&version).cloned() else {
            return;
        };
        let was_running = is_running(&entry, &version);
        let Some(graph) = &mut entry.graph else {
            return;
        };
        if cut_of(graph, version.epoch).is_some() {
            return;
        }

        let cut = Cut {
            last: failure.cut,
            reason: failure.reason,
            barrier: BarrierId::START.0,
        };
        graph.cuts.push(cut.clone());
        let excess = graph.cuts.len().saturating_sub(MAX_CUTS);
        graph.cuts.drain(..excess);
        if was_running {
            graph.failure = cut.reason.clone();
            entry.paused = true;
            self.pause_in_streams(&entry);
        }
        let group_id = version.query();
        self.state.queries.insert(version.name, entry);
        if was_running {
            self.fail_running_members(group_id, cut);
        }
    }

    /// Cuts a query version of a group of cell queries short. If that is the group's running one, this also pauses the
    /// group and its members.
    pub(super) fn fail_cells(&mut self, failure: CellFailure) {
        let entry = self.state.queries.get(&failure.name);
        let Some(entry) = entry.filter(|entry| entry.id == failure.query) else {
            return;
        };
        let Some(stream) = self.state.streams.get_mut(&entry.streams[0]) else {
            return;
        };
        if stream.cuts.contains_key(&failure.query_version) {
            return;
        }
        let cut = failure.cut.unwrap_or_default();
        let checkpoint = stream.checkpoints.entry(failure.query_version).or_default();
        checkpoint.through = checkpoint.through.max(cut.position().0);
        checkpoint.finished = true;
        stream.cuts.insert(failure.query_version, cut.clone());

        // A barrier that the stream had not placed yet may end the query version, or begin the next.
        let ends_version = |barrier: &Barrier| {
            let is_started = barrier.start.iter().any(|started| started.id == entry.id);
            barrier.reset || is_started || barrier.pause.contains(&entry.id)
        };
        let is_running = failure.is_open_at.is_some_and(|placed| {
            let mut unplaced = stream.barriers.iter().filter(|barrier| barrier.index > placed);
            !unplaced.any(ends_version)
        });
        if is_running {
            // With no member left running, `settle_query_groups` pauses the group.
            self.fail_running_members(entry.id(), cut);
        }
    }

    fn fail_running_members(&mut self, group_id: QueryId, cut: Cut) {
        // No membership ends after this barrier, so the cut hits only the open ones.
        let cut = Cut {
            barrier: BarrierId::END.0,
            ..cut
        };
        let running: Vec<(Name, BindingId)> = self
            .registry
            .members(group_id, "")
            .filter_map(|member| Some((member.name, member.running_binding?)))
            .collect();
        for (name, binding_id) in running {
            self.cut_memberships(&name, group_id, binding_id, &cut);
        }
    }

    /// Stops the queries on one binding, unless the binding is known to have failed at this cursor or a later one.
    pub(super) fn fail_binding(&mut self, failure: BindingFailure) {
        let group_id = failure.query_group();
        let binding_id = failure.binding();
        let cut = failure.cut.unwrap_or_default();
        let Some(binding) = self.registry.binding(group_id, binding_id) else {
            return;
        };
        if binding.failed_after.as_deref() >= cut.last().as_ref() {
            return;
        }

        let names: Vec<Name> = self.registry.members_of_binding(group_id, binding_id, "", "").collect();
        for name in &names {
            self.cut_memberships(name, group_id, binding_id, &cut);
        }
        self.registry.note_failure(group_id, binding_id, &cut);
    }

    /// Closes and cuts short each of a query's memberships on one binding that a failure hits.
    fn cut_memberships(&mut self, name: &str, group_id: QueryId, binding_id: BindingId, cut: &Cut) {
        let Some(mut registered) = self.registry.registered_query(name) else {
            return;
        };
        let last_cursor = cut.last().unwrap_or_default();
        for membership in &mut registered.memberships {
            let is_on_binding = membership.query_group == group_id && membership.binding == binding_id;
            if !is_on_binding || membership.cut.is_some() || !is_hit(membership, last_cursor.epoch, cut.barrier()) {
                continue;
            }
            self.close(membership);
            // A membership that began in a later epoch is cut at its very start.
            let start = GraphCursor::start_of(membership.epochs.start);
            membership.cut = Some(Box::new(Cut {
                last: Some(last_cursor.max(start).into()),
                ..cut.clone()
            }));
        }
        self.registry.set(name, Some(registered), self.index);
    }
}

/// Whether a failure in this epoch, and after this barrier, affects a membership.
fn is_hit(membership: &Membership, epoch: u32, barrier: BarrierId) -> bool {
    membership.is_open() || (membership.epochs.contains(&epoch) && membership.until > barrier)
}
