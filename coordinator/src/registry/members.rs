//! Adds, changes and removes queries, and finds them by query group, by binding and by barrier.
//!
//! [`Registry::set`] makes every change. It works out which records the old and the new query have in the indexes, so no
//! caller needs to know which indexes there are.

use super::bindings::Transition;
use super::keys::{Key, Table};
use super::{Membership, Name, RegisteredQuery, Registry};
use gridtide_model::{BarrierId, BindingId, QueryId};
use gridtide_proto::TIED_PREFIX;
use smallvec::SmallVec;

/// How many memberships a query keeps. Cursors in a membership that is forgotten are too old.
const MAX_MEMBERSHIPS: usize = 64;

/// What a query is to a group in which it has a membership. A group's members are read in one sweep, while each query
/// itself takes a look-up.
pub struct GroupMember {
    pub name: Name,
    /// The barrier and the group's epoch at which the query's first membership in the group begins.
    pub first_barrier: BarrierId,
    pub first_epoch: u32,
    /// The query's present text is in this group.
    pub is_current: bool,
    /// The query's binding, if it runs in this group.
    pub running_binding: Option<BindingId>,
}

impl Registry {
    /// The queries with a membership in a query group, open or closed, whose names start with `prefix`.
    pub fn members(&self, group_id: QueryId, prefix: &str) -> impl Iterator<Item = GroupMember> + use<'_> {
        self.members_from(group_id, prefix, prefix)
    }

    /// [`Registry::members`] from the name `first` on.
    pub fn members_from(
        &self,
        group_id: QueryId,
        prefix: &str,
        first: &str,
    ) -> impl Iterator<Item = GroupMember> + use<'_> {
        let group = Key::of_group(Table::GroupMembers, group_id);
        let records = self.records.names(group, prefix, first);
        records.map(|(name, record)| GroupMember::from_record(name, record))
    }

    /// The query with a name that one of the indexes has given.
    pub fn indexed_query(&self, name: &str) -> RegisteredQuery {
        self.registered_query(name)
            .expect("the indexes have only registered queries")
    }

    /// The names of the queries with a membership on one binding, open or closed, that start with `prefix`, from `first` on.
    pub fn members_of_binding(
        &self,
        group_id: QueryId,
        binding_id: BindingId,
        prefix: &str,
        first: &str,
    ) -> impl Iterator<Item = Name> + use<'_> {
        let binding = Key::of_group(Table::BindingMembers, group_id).binding(binding_id);
        self.records.names(binding, prefix, first).map(|(name, _)| name)
    }

    /// A query group's running queries that have been replaced or resumed, in order of that barrier and then of name.
    pub fn revisions_from(
        &self,
        group_id: QueryId,
        first: (BarrierId, Name),
    ) -> impl Iterator<Item = (Name, RegisteredQuery)> {
        self.by_barrier(Table::Revisions, group_id, first).map(|(_, name)| {
            let registered = self.indexed_query(&name);
            (name, registered)
        })
    }

    /// A query group's memberships that a failure cut short, in order of the barrier that closed them and then of name.
    pub fn failures_from(
        &self,
        group_id: QueryId,
        first: (BarrierId, Name),
    ) -> impl Iterator<Item = (Name, Membership)> {
        let cuts = self.by_barrier(Table::Cuts, group_id, first);
        cuts.filter_map(move |(until, name)| {
            let mut memberships = self.indexed_query(&name).memberships.into_iter();
            let cut_short = memberships.find(|membership| {
                membership.query_group == group_id && membership.until == until && membership.cut.is_some()
            })?;
            Some((name, cut_short))
        })
    }

    /// A group's keys in a table that has a barrier and a name after the group, from these on.
    fn by_barrier(
        &self,
        table: Table,
        group_id: QueryId,
        (barrier, name): (BarrierId, Name),
    ) -> impl Iterator<Item = (BarrierId, Name)> {
        let group = Key::of_group(table, group_id);
        let first = group.clone().barrier(barrier).name(&name);
        self.records
            .scan(&group, &group, &first, |mut parts, _| (parts.barrier(), parts.name()))
    }

    /// Changes a query, or with `None` removes it, by the command with this index.
    pub(crate) fn set(&mut self, name: &str, new: Option<RegisteredQuery>, index: BarrierId) {
        let old = self.registered_query(name);
        self.replace(name, old.as_ref(), new, index);
    }

    /// As [`Registry::set`], for a caller that has the query as it is now. With no `old` query, this adds one.
    pub(crate) fn replace(
        &mut self,
        name: &str,
        old: Option<&RegisteredQuery>,
        mut new: Option<RegisteredQuery>,
        index: BarrierId,
    ) {
        if let Some(new) = &mut new {
            let excess = new.memberships.len().saturating_sub(MAX_MEMBERSHIPS);
            new.memberships.drain(..excess);
        }
        self.count_transitions(old, new.as_ref(), index);
        self.write_query(name, old, new.as_ref());
        self.note_change(name, old.into_iter().chain(&new), index);
        if let Some(old) = old {
            self.drop_deserted_bindings(old, index);
        }
    }

    /// Notes a change in every query group in which the query has a membership, before it or after.
    fn note_change<'a>(&mut self, name: &str, states: impl Iterator<Item = &'a RegisteredQuery>, index: BarrierId) {
        let memberships = states.flat_map(|registered| &registered.memberships);
        let mut groups: SmallVec<[QueryId; 4]> = memberships.map(|membership| membership.query_group).collect();
        groups.sort_unstable();
        groups.dedup();
        for group_id in groups {
            self.query_group_mut(group_id).recent_changes.note(index, name);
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
            let is_deserted = self.members_of_binding(group_id, binding_id, "", "").next().is_none();
            if is_deserted {
                self.drop_binding(group_id, binding_id, index);
            }
        }
    }

    /// Writes the records in which two states of a query differ. The counts of open memberships in its bindings and its query
    /// groups are the caller's job.
    pub(super) fn write_query(&mut self, name: &str, old: Option<&RegisteredQuery>, new: Option<&RegisteredQuery>) {
        let [old_records, new_records] =
            [old, new].map(|state| state.map_or(Vec::new(), |registered| records_of(name, registered)));
        for (key, _) in &old_records {
            if !new_records.iter().any(|(kept, _)| kept == key) {
                self.records.0.remove(key);
            }
        }
        for record in new_records {
            if !old_records.contains(&record) {
                self.records.0.insert(&record.0, record.1);
            }
        }
        if let Some(old) = old {
            self.count_query(name, old, -1);
        }
        if let Some(new) = new {
            self.count_query(name, new, 1);
        }
    }

    /// Adds a query to the counts, or with a `sign` of -1 takes it out.
    fn count_query(&mut self, name: &str, registered: &RegisteredQuery, sign: i64) {
        let add = |count: &mut u64, amount: usize| *count = count.saturating_add_signed(sign * amount as i64);
        let counts = &mut self.counts;
        add(&mut counts.queries, 1);
        add(&mut counts.failed, registered.failure().is_some().into());
        add(&mut counts.tied, name.starts_with(TIED_PREFIX).into());
        for membership in &registered.memberships {
            add(&mut counts.memberships, 1);
            add(&mut counts.membership_bytes, name.len() + membership.text.len());
        }
        self.count_for_owner(name, sign as isize);
    }
}

/// A query's own record, and those that it has in the indexes.
fn records_of(name: &str, registered: &RegisteredQuery) -> Vec<(Key, Vec<u8>)> {
    let mut records = Vec::with_capacity(1 + 2 * registered.memberships.len());
    records.push((Key::of(Table::Queries).name(name), registered.to_record()));
    let current = registered.current();
    let is_revised = registered.memberships.len() > 1 && current.is_open();
    if is_revised {
        let revision = Key::of_group(Table::Revisions, current.query_group).barrier(current.from);
        records.push((revision.name(name), Vec::new()));
    }
    for (number, membership) in registered.memberships.iter().enumerate() {
        let in_group = |table: Table| Key::of_group(table, membership.query_group);
        let binding = in_group(Table::BindingMembers).binding(membership.binding);
        records.push((binding.name(name), Vec::new()));
        if membership.cut.is_some() {
            records.push((in_group(Table::Cuts).barrier(membership.until).name(name), Vec::new()));
        }
        let mut earlier = registered.memberships[..number].iter();
        let is_first_in_group = earlier.all(|other| other.query_group != membership.query_group);
        if is_first_in_group {
            let record = GroupMember::record_of(registered, membership);
            records.push((in_group(Table::GroupMembers).name(name), record));
        }
    }
    records
}
