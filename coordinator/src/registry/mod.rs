//! The registered queries, of which there may be millions, with the users that own them and an index of their observers.
//!
//! Streams, jobs and checkpoints know only *query groups*, which are few. A [`QueryGroup`] has [`Template`]s, and a
//! template has [`Binding`]s: a binding is one set of constants for it. A query is a [`RegisteredQuery`]. It has a
//! [`Membership`] for each stretch over which it has run with one text, and that membership is on a binding. Equal queries
//! are on the same binding.
//!
//! A binding lasts as long as it has a membership, and a template or a query group as long as it has a binding. The catalogue
//! decides what changes; the registry stores that, and keeps its indexes and counts in step.
//!
//! Queries, bindings, their indexes, static graphs and tables are *records* on disk, whose tables `keys` lists. Query groups, templates, stamps and
//! users are in memory. A copy of the registry costs nothing, so snapshots and subscriptions read theirs on other threads.

mod bases;
mod bindings;
mod connectors;
mod graphs;
mod keys;
mod members;
mod memory;
mod query_groups;
mod recent_changes;
mod records;
mod registered;
mod stamps;
mod stored;
mod tables;
mod text;
mod users;

pub use bindings::{Binding, JournalPlace};
pub(crate) use bindings::{BindingTerms, Novelty};
pub(crate) use connectors::{ConnectorIndex, is_light, subject_of};
pub use graphs::{StoredGraph, stored_piece};
pub(crate) use keys::stem_length;
pub use members::GroupMember;
pub(crate) use memory::Growth;
pub(crate) use query_groups::MAX_TEMPLATES_IN_GROUP;
pub use query_groups::{QueryGroup, Template};
pub use registered::{Membership, RegisteredQuery};
pub(crate) use tables::StoredTable;
pub(crate) use text::{pack_text, try_unpack_text, unpack_text};
pub(crate) use users::Users;

use gridtide_kv::DiskMap;
use gridtide_model::{BarrierId, QueryId, StreamId};
use gridtide_proto::internal::{RegistryCounts, Stamp};
use imbl::OrdMap;
use keys::{Key, Table};
use records::Records;
use std::sync::Arc;

/// A query's name.
pub type Name = Arc<str>;

#[derive(Clone, Default)]
pub struct Registry {
    records: Records,
    pub counts: RegistryCounts,
    query_groups: OrdMap<QueryId, Arc<QueryGroup>>,
    /// Where barriers stand in their streams. One stamp stands for all barriers up to the next stamp.
    stamps: OrdMap<(StreamId, BarrierId), Stamp>,
    /// The barrier up to which each stream's stamps are known.
    stamped: OrdMap<StreamId, BarrierId>,
    pub(crate) users: Users,
    /// How many queries each user has.
    queries_by_user: imbl::HashMap<Name, usize>,

    // The fields below are not stored. They are worked out from those above when a snapshot is loaded.
    /// The query groups by their keys. A key has several groups, oldest first, if its templates are too many for one.
    groups_by_key: imbl::HashMap<Arc<str>, Vec<QueryId>>,
    /// The size of the groups' keys, and of their templates' keys and examples.
    template_bytes: usize,
    /// This is worked out from the catalogue's connectors.
    pub(crate) connectors: ConnectorIndex,
}

impl Registry {
    /// The number of queries.
    pub fn len(&self) -> usize {
        self.counts.queries as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The map that holds the records.
    pub(crate) fn disk_map(&self) -> &DiskMap {
        &self.records.0
    }

    pub(crate) fn disk_map_mut(&mut self) -> &mut DiskMap {
        &mut self.records.0
    }

    pub fn registered_query(&self, name: &str) -> Option<RegisteredQuery> {
        let record = self.records.0.get(&Key::of(Table::Queries).name(name))?;
        Some(RegisteredQuery::from_record(record))
    }

    /// The queries' names that begin with `prefix`, in order, from `first` on.
    pub fn names(&self, prefix: &str, first: &str) -> impl Iterator<Item = Name> + use<'_> {
        let records = self.records.names(Key::of(Table::Queries), prefix, first);
        records.map(|(name, _)| name)
    }

    pub fn group_of(&self, membership: &Membership) -> &QueryGroup {
        &self.query_groups[&membership.query_group]
    }

    pub fn binding_of(&self, membership: &Membership) -> Binding {
        let binding = self.binding(membership.query_group, membership.binding);
        binding.expect("a membership has a binding")
    }

    pub fn template_of(&self, membership: &Membership) -> &Template {
        self.group_of(membership).template(membership.template)
    }

    /// A membership's text, as the user wrote it.
    pub fn text(&self, membership: &Membership) -> String {
        let template = self.template_of(membership);
        unpack_text(&membership.text, &template.example)
    }
}
