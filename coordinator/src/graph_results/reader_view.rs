//! Finds which entry of the catalogue a reader's next results come from.
//!
//! A query that makes a stream has an entry of its own, and so has a query group. Any other query has a membership in
//! one group after another, and numbers its epochs through all of them. So its cursors differ from its group's.

use super::GraphRead;
use super::epoch::Epoch;
use super::execution_mode::Scope;
use crate::catalogue::{Found, cut_of, next_epoch};
use crate::cluster_status::ClusterStatus;
use crate::jobs::{readable_query, removed, too_old};
use crate::registry::{Membership, RegisteredQuery, Registry};
use gridtide_model::{BarrierId, BindingId, GraphCursor, GraphResult, MemberResult, QueryId, TemplateId};
use gridtide_proto::internal::{Catalogue, Cut, GraphEntry, Opening, QueryEntry};
use std::collections::BTreeSet;
use std::sync::Arc;
use tonic::Status;

const MAX_LISTED_MEMBERS: usize = 10_000;

/// One reader's view of the entry that its next results come from.
pub(super) struct ReaderView<'a> {
    /// The id of the query, or of the query group that is read whole.
    pub id: QueryId,
    pub entry: &'a QueryEntry,
    /// The entry's name.
    pub name: &'a str,
    pub scope: Scope,
    /// Set if the reader's query is a member of the entry's group.
    pub membership: Option<Membership>,
    /// Nothing from before this barrier is wanted.
    pub since: BarrierId,
    /// Where the reader stands, by its own query's epochs.
    pub after: GraphCursor,
    /// The failure that ends the query's results until it is resumed or replaced.
    pub failure: Option<Cut>,
}

pub(super) enum Lookup<'a> {
    Of(Box<ReaderView<'a>>),
    /// The query is paused, and the reader stands at an epoch that has not begun.
    Paused {
        query_id: QueryId,
        after: GraphCursor,
    },
    /// The query's streams have yet to report its latest query version.
    Unknown,
}

impl<'a> ReaderView<'a> {
    pub fn find(
        read: &'a GraphRead,
        catalogue: &'a Catalogue,
        registry: &'a Registry,
        cluster_status: &ClusterStatus,
    ) -> Result<Lookup<'a>, Status> {
        let found = readable_query(catalogue, registry, &read.query, read.since.is_some(), read.query_id)?;
        let Some(graph) = &found.entry().graph else {
            return Err(removed(&read.query));
        };
        match found {
            Found::Own(entry) => Ok(ReaderView::of_entry(read, entry, graph, catalogue, cluster_status)),
            Found::Member(query, _) => ReaderView::of_member(read, &query, catalogue, registry, cluster_status),
        }
    }

    /// For a reader that names an entry of the catalogue.
    fn of_entry(
        read: &'a GraphRead,
        entry: &'a QueryEntry,
        graph: &'a GraphEntry,
        catalogue: &Catalogue,
        cluster_status: &ClusterStatus,
    ) -> Lookup<'a> {
        if !Epoch::are_all_known(entry, catalogue, cluster_status) {
            return Lookup::Unknown;
        }
        let epochs = || Epoch::all(entry, catalogue, cluster_status);
        let end = GraphCursor::start_of(next_epoch(graph));
        let since = read.since.unwrap_or_default();
        let mut after = read.after.unwrap_or_else(|| {
            let oldest = epochs().find(|epoch| epoch.number >= since.epoch);
            oldest.map_or(end, |epoch| GraphCursor::start_of(epoch.number))
        });
        if read.is_publisher {
            // The made stream has every result up to the checkpoint.
            let unfinished = epochs().find(|epoch| !epoch.is_checkpointed());
            after = after.max(unfinished.map_or(end, |epoch| epoch.checkpoint()));
        }
        let scope = if entry.is_query_group {
            read.current_binding.map_or(Scope::QueryGroup, Scope::Binding)
        } else {
            Scope::Own
        };
        // The readers of a whole group and of a made stream wait for the query to be resumed.
        let is_told_of_failure = !graph.failure.is_empty() && !read.is_publisher && !entry.is_query_group;
        let failure = if is_told_of_failure {
            cut_of(graph, graph.epoch).cloned()
        } else {
            None
        };
        Lookup::Of(Box::new(ReaderView {
            id: entry.id(),
            entry,
            name: &read.query,
            scope,
            membership: None,
            since: since.barrier,
            after,
            failure,
        }))
    }

    /// For a reader that names a member of query groups.
    fn of_member(
        read: &GraphRead,
        query: &RegisteredQuery,
        catalogue: &'a Catalogue,
        registry: &'a Registry,
        cluster_status: &ClusterStatus,
    ) -> Result<Lookup<'a>, Status> {
        let group_of = |membership: &Membership| {
            let group = registry.group_of(membership);
            catalogue
                .queries
                .get_key_value(&group.name)
                .expect("a query group has an entry")
        };
        for membership in &query.memberships {
            let (_, entry) = group_of(membership);
            if !Epoch::are_all_known(entry, catalogue, cluster_status) {
                return Ok(Lookup::Unknown);
            }
        }
        let oldest_in = |membership: &Membership| {
            let (_, entry) = group_of(membership);
            let oldest =
                Epoch::all(entry, catalogue, cluster_status).find(|epoch| membership.epochs.contains(&epoch.number))?;
            Some(membership.own(GraphCursor::start_of(oldest.number)))
        };
        let current = query.current();
        let end = GraphCursor::start_of(current.next_epoch());
        let after = read
            .after
            .or_else(|| query.memberships.iter().find_map(oldest_in))
            .unwrap_or(end);
        let membership = match query.membership_at(after.epoch) {
            Some(membership) => membership,
            None if after < end => return Err(too_old(&read.query, after)),
            None if current.cut.is_some() => current,
            None => {
                return Ok(Lookup::Paused {
                    query_id: query.id,
                    after,
                });
            }
        };
        let (name, entry) = group_of(membership);
        let failure = if std::ptr::eq(membership, current) {
            current.cut.as_deref().cloned()
        } else {
            None
        };
        Ok(Lookup::Of(Box::new(ReaderView {
            id: query.id,
            entry,
            name,
            scope: Scope::Binding(membership.binding),
            membership: Some(membership.clone()),
            since: membership.from,
            after,
            failure,
        })))
    }

    /// Whether the reader names a query group, and not one query.
    pub fn is_whole_group(&self) -> bool {
        self.entry.is_query_group && self.membership.is_none()
    }

    pub fn graph(&self) -> &'a GraphEntry {
        self.entry.graph.as_ref().expect("a reader's view is on a graph query")
    }

    /// The reader's cursor for one of the entry's.
    pub fn own(&self, cursor: GraphCursor) -> GraphCursor {
        self.membership
            .as_ref()
            .map_or(cursor, |membership| membership.own(cursor))
    }

    /// The entry's cursor for one of the reader's.
    pub fn in_entry(&self, cursor: GraphCursor) -> GraphCursor {
        self.membership
            .as_ref()
            .map_or(cursor, |membership| membership.in_query_group(cursor))
    }

    /// What cuts one of the entry's epochs short for this reader, if anything does.
    pub fn cut(&self, epoch: u32) -> Option<&Cut> {
        let own = self
            .membership
            .as_ref()
            .and_then(|membership| membership.cut.as_deref())
            .filter(|cut| cut.last().is_some_and(|last| last.epoch <= epoch));
        own.or(cut_of(self.graph(), epoch))
    }

    /// If the query was replaced or resumed just where the reader stands: that barrier.
    pub fn revision(&self, epoch: &Epoch) -> Option<BarrierId> {
        if !self.after.is_start() || self.after.epoch == 0 {
            return None;
        }
        let query_version = epoch.parts[0].query_version;
        match &self.membership {
            Some(membership) => (membership.own_epoch == self.after.epoch).then_some(membership.from),
            None => query_version
                .graph_needs()
                .filter(|needs| needs.opening() == Opening::Filled)
                .map(|_| query_version.barrier()),
        }
    }

    /// The bindings that the reader wants. Of a whole group, those are the running queries with `prefix`. None if those are
    /// too many to go through on the core's thread.
    pub fn bindings(&self, prefix: &str, registry: &Registry) -> Option<BTreeSet<BindingId>> {
        if let Scope::Binding(id) = self.scope {
            return Some([id].into());
        }
        let mut members = registry.members(self.entry.id(), prefix);
        let listed = members.by_ref().take(MAX_LISTED_MEMBERS);
        let bindings = listed.filter_map(|member| member.running_binding).collect();
        members.next().is_none().then_some(bindings)
    }

    /// Whether an evaluation of the entry has all the bindings that the reader wants.
    pub fn is_in(&self, evaluation: &GraphResult, registry: &Registry) -> bool {
        let group_id = self.entry.id();
        let has_binding = |id: BindingId| evaluated_part(evaluation, group_id, id, registry).is_some();
        match self.scope {
            Scope::Own => true,
            Scope::Binding(id) => has_binding(id),
            // One binding was computed alone.
            Scope::QueryGroup if evaluation.blanks.is_empty() => registry
                .bindings(group_id)
                .all(|(id, binding)| binding.open == 0 || has_binding(id)),
            Scope::QueryGroup => registry
                .query_group(group_id)
                .is_none_or(|group| evaluation.members_as_of >= group.changed_at),
        }
    }

    /// The reader's part of one of the entry's results. None if the job did not compute the reader's binding.
    pub fn part(&self, result: &Arc<GraphResult>) -> Option<Arc<GraphResult>> {
        let Some(membership) = &self.membership else {
            return Some(result.clone());
        };
        let part = find_part(result, membership.binding, || Some(membership.template))?;
        Some(Arc::new(membership.own_result(result, part)))
    }
}

/// What a query group's result has for one binding. None if its job did not compute that binding.
pub(crate) fn part_of<'a>(
    result: &'a GraphResult,
    group_id: QueryId,
    binding: BindingId,
    registry: &Registry,
) -> Option<&'a MemberResult> {
    find_part(result, binding, || Some(registry.binding(group_id, binding)?.template))
}

/// A binding's own part of a result, or else the blank of its template, which is looked up only then.
fn find_part(
    result: &GraphResult,
    binding: BindingId,
    template: impl FnOnce() -> Option<TemplateId>,
) -> Option<&MemberResult> {
    if let Ok(index) = result.members.binary_search_by_key(&binding, MemberResult::binding) {
        return Some(&result.members[index]);
    }
    let template = template()?;
    result.blanks.iter().find(|blank| blank.template() == template)
}

/// As [`part_of`], for a binding that may have come after the result. The template's blank is then not the binding's result.
pub(crate) fn evaluated_part<'a>(
    result: &'a GraphResult,
    group_id: QueryId,
    binding: BindingId,
    registry: &Registry,
) -> Option<&'a MemberResult> {
    if result.members_as_of < registry.binding(group_id, binding)?.changed_at {
        return None;
    }
    part_of(result, group_id, binding, registry)
}
