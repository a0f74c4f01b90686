//! Gives queries memberships of their query groups, and keeps a query group running while any of its memberships is
//! open.
//!
//! Registering or resuming a query opens a membership at the command's barrier, and pausing it closes that membership.
//! Replacing it does both. A query keeps its closed memberships, since its old results are read through them.

use super::Edit;
use super::placing::{Place, Placing};
use crate::registry::{Membership, RegisteredQuery, pack_text};
use gridtide_model::{BarrierId, QueryId};
use gridtide_proto::internal::{Opening, QueryEntry};

/// How a new membership begins.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Running,
    /// The membership ends where it begins. It only holds a text that the query was given while paused.
    Paused,
}

impl Edit<'_> {
    /// Registers a new query as a running member of its query group.
    pub(super) fn enter_group(&mut self, name: &str, placing: &Placing) {
        let place = self.place(placing, self.index);
        self.add_membership(name, None, place, Start::Running);
    }

    /// Resumes a query, with a new membership in the place of its last.
    pub(super) fn enter_group_again(&mut self, name: &str) {
        let Some(registered) = self.registry.registered_query(name) else {
            return;
        };
        let last = registered.current();
        let place = Place {
            group_id: last.query_group,
            template_id: last.template,
            binding_id: last.binding,
            packed_text: last.text.clone(),
        };
        self.add_membership(name, Some(&registered), place, Start::Running);
    }

    /// Pauses a query, by closing its open membership.
    pub(super) fn leave_group(&mut self, name: &str) {
        let Some(mut registered) = self.registry.registered_query(name) else {
            return;
        };
        for membership in &mut registered.memberships {
            self.close(membership);
        }
        self.registry.set(name, Some(registered), self.index);
    }

    /// Gives a query another text. A text with other results, or a user's new quota, is also the cure for a failure.
    pub(super) fn replace_text(&mut self, name: &str, placing: &Placing) {
        let Some(mut registered) = self.registry.registered_query(name) else {
            return;
        };
        let quota = |entry: &QueryEntry| entry.graph.as_ref()?.quota_millis;
        let group = &self.state.queries[&self.registry.group_of(registered.current()).name];
        if self.is_placed_as(registered.current(), placing) && quota(group) == quota(placing.entry()) {
            // Only the spelling differs, so the membership goes on.
            let template = self.registry.template_of(registered.current());
            if let Some(membership) = registered.memberships.last_mut() {
                membership.text = pack_text(&placing.full_text(), &template.example).into();
            }
            self.registry.set(name, Some(registered), self.index);
        } else {
            let should_run = registered.current().is_open() || registered.failure().is_some();
            let (start, starts_at) = if should_run {
                (Start::Running, self.index)
            } else {
                (Start::Paused, BarrierId::START)
            };
            let place = self.place(placing, starts_at);
            self.add_membership(name, Some(&registered), place, start);
        }
    }

    /// Removes a query with all its memberships.
    pub(super) fn unregister(&mut self, name: &str) {
        let Some(registered) = self.registry.registered_query(name) else {
            return;
        };
        self.note_left_groups(&registered);
        if registered.current().is_open() {
            self.touch(registered.current().query_group);
        }
        self.registry.replace(name, Some(&registered), None, self.index);
    }

    /// Ends a query's last membership and begins another at `place`. A query that is not `known` gets its id here.
    fn add_membership(&mut self, name: &str, known: Option<&RegisteredQuery>, place: Place, start: Start) {
        let mut registered = match known {
            Some(known) => known.clone(),
            None => RegisteredQuery {
                id: self.new_query_id(),
                memberships: Vec::new(),
            },
        };
        if let Some(last) = registered.memberships.last_mut() {
            self.close(last);
        }
        let own_epoch = registered.memberships.last().map_or(0, Membership::next_epoch);
        self.note_left_groups(&registered);
        // A membership that never ran has no results to be kept for.
        registered.memberships.pop_if(|last| last.epochs.is_empty());

        let group_name = self.touch(place.group_id);
        if start == Start::Running {
            self.start_group_if_paused(&group_name);
        }
        let epoch = self.epoch_of_group(&group_name);
        let (until, epochs) = match start {
            Start::Running => (BarrierId::END, epoch..Membership::NO_END_EPOCH),
            Start::Paused => (self.index, epoch..epoch),
        };
        registered.memberships.push(Membership {
            query_group: place.group_id,
            template: place.template_id,
            binding: place.binding_id,
            text: place.packed_text,
            // A backtest has all the results of its query group, which is its alone.
            from: if self.since.is_some() {
                BarrierId::START
            } else {
                self.index
            },
            until,
            epochs,
            own_epoch,
            cut: None,
        });
        self.registry.replace(name, known, Some(registered), self.index);
    }

    /// Ends a membership at this command's barrier, unless it has ended already.
    pub(super) fn close(&mut self, membership: &mut Membership) {
        if !membership.is_open() {
            return;
        }
        let group_name = self.touch(membership.query_group);
        membership.until = self.index;
        membership.epochs.end = self.epoch_of_group(&group_name) + 1;
    }

    /// Notes that a query's groups may be about to lose its memberships, for [`Edit::settle_query_groups`].
    fn note_left_groups(&mut self, registered: &RegisteredQuery) {
        for membership in &registered.memberships {
            self.left_groups.insert(membership.query_group);
        }
    }

    /// Leaves a barrier in a query group's streams, once for each command. Returns the name of the group's entry.
    fn touch(&mut self, group_id: QueryId) -> String {
        let group_name = self.name_of_group(group_id);
        let is_first_touch = self.touched_groups.insert(group_id);
        if is_first_touch {
            for stream in self.state.queries[&group_name].streams.clone() {
                self.barrier(&stream);
            }
        }
        group_name
    }

    fn start_group_if_paused(&mut self, group_name: &str) {
        let known = &self.state.queries[group_name];
        if !known.paused {
            return;
        }
        let mut entry = known.clone();
        entry.paused = false;
        let has_never_run = entry
            .graph
            .as_ref()
            .is_some_and(|graph| graph.barrier() == BarrierId::START);
        if has_never_run {
            // With no entry to follow on from, the group starts in epoch 0.
            self.state.queries.remove(group_name);
        }
        self.store_entry(group_name, entry, Opening::Filled);
    }

    fn name_of_group(&self, group_id: QueryId) -> String {
        let group = self.registry.query_group(group_id);
        group.map(|group| group.name.clone()).unwrap_or_default()
    }

    /// The epoch of a query group's latest query version. A group of cell queries is always in epoch 0.
    fn epoch_of_group(&self, group_name: &str) -> u32 {
        let graph = self.state.queries[group_name].graph.as_ref();
        graph.map_or(0, |graph| graph.epoch)
    }

    /// Pauses the query groups that this command has left with no open membership, and removes those with no membership
    /// at all.
    pub(super) fn settle_query_groups(&mut self) {
        let touched = std::mem::take(&mut self.touched_groups);
        let left = std::mem::take(&mut self.left_groups);
        for &group_id in touched.union(&left) {
            let group_name = self.name_of_group(group_id);
            let is_idle = self.registry.query_group(group_id).is_some_and(|group| group.open == 0);
            let was_dropped = self.registry.drop_query_group_if_empty(group_id);
            if was_dropped {
                self.remove_entry(&group_name);
            } else if is_idle && !self.state.queries[&group_name].paused {
                self.set_entry_paused(&group_name, true);
            }
        }
    }
}
