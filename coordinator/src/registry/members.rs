//! Adds, changes and removes queries, and finds them by query group, by binding and by barrier.
//!
//! [`Registry::set`] makes every change. It takes the old query out of all indexes and puts the new one in, so no
//! caller needs to know which indexes there are.

use super::bindings::Transition;
use super::{Membership, Name, RegisteredQuery, Registry};
use gridtide_model::{BarrierId, BindingId, QueryId};
use gridtide_proto::TIED_PREFIX;
use std::sync::Arc;

/// How many memberships a query keeps. Cursors in a membership that is forgotten are too old.
const MAX_MEMBERSHIPS: usize = 64;
/// The memory that a membership takes besides its query's name and its text.
const MEMBERSHIP_BYTES: usize = 320;

impl Registry {
    /// The queries with a membership in a query group, open or closed, whose names start with `prefix`.
    pub fn members<'a>(
        &'a self,
        group_id: QueryId,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a Name, &'a RegisteredQuery)> {
        self.members_from(group_id, prefix, prefix)
    }

    /// [`Registry::members`] from the name `first` on.
    pub fn members_from<'a>(
        &'a self,
        group_id: QueryId,
        prefix: &'a str,
        first: &str,
    ) -> impl Iterator<Item = (&'a Name, &'a RegisteredQuery)> + use<'a> {
        let start = (group_id, Name::from(first.max(prefix)));
        self.members_of_group
            .range(start..)
            .take_while(move |(group, name)| *group == group_id && name.starts_with(prefix))
            .map(|(_, name)| (name, &*self.registered_queries[name]))
    }

    /// The queries whose present text is in a query group, whether they run or not.
    pub(crate) fn current_members(&self, group_id: QueryId) -> impl Iterator<Item = (&Name, &RegisteredQuery)> {
        self.members(group_id, "")
            .filter(move |(_, registered)| registered.current().query_group == group_id)
    }

    /// The queries with a membership on one binding, open or closed, whose names start with `prefix`.
    pub fn members_of_binding<'a>(
        &'a self,
        group_id: QueryId,
        binding_id: BindingId,
        prefix: &Name,
    ) -> impl Iterator<Item = (&'a Name, &'a RegisteredQuery)> + use<'a> {
        self.members_of_binding_from(group_id, binding_id, prefix, prefix)
    }

    /// [`Registry::members_of_binding`] from the name `first` on.
    pub fn members_of_binding_from<'a>(
        &'a self,
        group_id: QueryId,
        binding_id: BindingId,
        prefix: &Name,
        first: &Name,
    ) -> impl Iterator<Item = (&'a Name, &'a RegisteredQuery)> + use<'a> {
        let start = (group_id, binding_id, first.max(prefix).clone());
        let prefix = prefix.clone();
        self.members_of_binding
            .range(start..)
            .take_while(move |((group, binding, name), _)| {
                *group == group_id && *binding == binding_id && name.starts_with(&*prefix)
            })
            .map(|((_, _, name), registered)| (name, registered.as_ref()))
    }

    /// A query group's running queries that have been replaced or resumed, in order of that barrier and then of name.
    pub fn revisions_from(
        &self,
        group_id: QueryId,
        (barrier, name): (BarrierId, Name),
    ) -> impl Iterator<Item = (&Name, &RegisteredQuery)> {
        self.revisions
            .range((group_id, barrier, name)..)
            .take_while(move |(group, _, _)| *group == group_id)
            .map(|(_, _, name)| (name, &*self.registered_queries[name]))
    }

    /// A query group's memberships that a failure cut short, in order of the barrier that closed them and then of name.
    pub fn failures_from(
        &self,
        group_id: QueryId,
        (barrier, name): (BarrierId, Name),
    ) -> impl Iterator<Item = (&Name, &Membership)> {
        let cuts = self
            .cuts
            .range((group_id, barrier, name)..)
            .take_while(move |(group, _, _)| *group == group_id);
        cuts.filter_map(move |(_, until, name)| {
            let memberships = &self.registered_queries[name].memberships;
            let cut_short = memberships.iter().find(|membership| {
                membership.query_group == group_id && membership.until == *until && membership.cut.is_some()
            })?;
            Some((name, cut_short))
        })
    }

    /// Adds a query, changes it, or with `None` removes it, by the command with this index.
    pub(crate) fn set(&mut self, name: &str, mut new: Option<RegisteredQuery>, index: BarrierId) {
        if let Some(new) = &mut new {
            let excess = new.memberships.len().saturating_sub(MAX_MEMBERSHIPS);
            new.memberships.drain(..excess);
        }
        let (name, old) = match self.registered_queries.remove_with_key(name) {
            Some((shared_name, old)) => (shared_name, Some(old)),
            None => (Name::from(name), None),
        };
        self.count_transitions(old.as_deref(), new.as_ref(), index);

        if let Some(old) = &old {
            self.remove_from_indexes(&name, old);
        }
        if let Some(new) = new {
            self.insert_query(name, new);
        }
        if let Some(old) = &old {
            self.drop_deserted_bindings(old, index);
        }
    }

    /// Counts the memberships that open and close when a query goes from `old` to `new`.
    fn count_transitions(&mut self, old: Option<&RegisteredQuery>, new: Option<&RegisteredQuery>, index: BarrierId) {
        let open_before = old.and_then(RegisteredQuery::open_membership);
        let open_after = new.and_then(RegisteredQuery::open_membership);
        let identity = |membership: &Membership| (membership.query_group, membership.binding, membership.from);
        if open_before.map(identity) == open_after.map(identity) {
            return;
        }
        // The opening is counted first, so that a binding that has both memberships does not stop in between.
        if let Some(membership) = open_after {
            self.count_transition(membership, Transition::Opens, index);
        }
        if let Some(membership) = open_before {
            self.count_transition(membership, Transition::Closes, index);
        }
    }

    /// Drops each of a query's former bindings on which no membership is left.
    fn drop_deserted_bindings(&mut self, old: &RegisteredQuery, index: BarrierId) {
        for membership in &old.memberships {
            let group_id = membership.query_group;
            let binding_id = membership.binding;
            let is_deserted = self
                .members_of_binding(group_id, binding_id, &Name::default())
                .next()
                .is_none();
            if is_deserted {
                self.drop_binding(group_id, binding_id, index);
            }
        }
    }

    /// Stores and indexes a query. The counts of open memberships in its binding and its query group are the caller's job.
    pub(super) fn insert_query(&mut self, name: Name, mut registered: RegisteredQuery) {
        registered.memberships.shrink_to_fit();
        let registered = Arc::new(registered);
        self.add_to_indexes(&name, &registered);
        self.registered_queries.insert(name, registered);
    }

    fn add_to_indexes(&mut self, name: &Name, registered: &Arc<RegisteredQuery>) {
        self.failed += usize::from(registered.failure().is_some());
        self.count_for_owner(name, 1);
        self.tied += usize::from(name.starts_with(TIED_PREFIX));
        if let Some(key) = revision_key(name, registered) {
            self.revisions.insert(key);
        }
        for membership in &registered.memberships {
            let group_id = membership.query_group;
            self.bytes += membership_bytes(name, membership);
            if membership.cut.is_some() {
                self.cuts.insert((group_id, membership.until, name.clone()));
            }
            let binding_key = (group_id, membership.binding, name.clone());
            self.members_of_binding.insert(binding_key, registered.clone());
            self.members_of_group.insert((group_id, name.clone()));
        }
    }

    /// Undoes [`Registry::add_to_indexes`], line for line.
    fn remove_from_indexes(&mut self, name: &Name, registered: &RegisteredQuery) {
        self.failed -= usize::from(registered.failure().is_some());
        self.count_for_owner(name, -1);
        self.tied -= usize::from(name.starts_with(TIED_PREFIX));
        if let Some(key) = revision_key(name, registered) {
            self.revisions.remove(&key);
        }
        for membership in &registered.memberships {
            let group_id = membership.query_group;
            self.bytes -= membership_bytes(name, membership);
            if membership.cut.is_some() {
                self.cuts.remove(&(group_id, membership.until, name.clone()));
            }
            let binding_key = (group_id, membership.binding, name.clone());
            self.members_of_binding.remove(&binding_key);
            self.members_of_group.remove(&(group_id, name.clone()));
        }
    }
}

/// A query's key among the revisions, if it runs and has been replaced or resumed.
fn revision_key(name: &Name, registered: &RegisteredQuery) -> Option<(QueryId, BarrierId, Name)> {
    let current = registered.current();
    let is_revised = registered.memberships.len() > 1 && current.is_open();
    is_revised.then(|| (current.query_group, current.from, name.clone()))
}

fn membership_bytes(name: &Name, membership: &Membership) -> usize {
    MEMBERSHIP_BYTES + name.len() + membership.text.len()
}
