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
//! The maps are persistent, so a copy costs nothing. Snapshots and subscriptions read their copies on other threads.

mod bindings;
mod connectors;
mod members;
mod query_groups;
mod registered;
mod stamps;
mod stored;
mod text;
mod users;

pub use bindings::{Binding, JournalPlace};
pub(crate) use connectors::{ConnectorIndex, is_light, subject_of};
pub(crate) use query_groups::MAX_TEMPLATES_IN_GROUP;
pub use query_groups::{QueryGroup, Template};
pub use registered::{Membership, RegisteredQuery};
pub(crate) use text::{pack_text, try_unpack_text, unpack_text};
pub(crate) use users::Users;

use gridtide_model::{BarrierId, BindingId, QueryId, StreamId};
use gridtide_proto::internal::Stamp;
use imbl::{OrdMap, OrdSet};
use std::sync::Arc;

/// A query's name. The indexes share one copy of it.
pub type Name = Arc<str>;

/// A hash of a binding's query group, template and constants.
type BindingHash = u64;

/// Most keys are tuples that begin with a query group or a stream, so that all it has is one range of the map.
#[derive(Clone, Default)]
pub struct Registry {
    registered_queries: OrdMap<Name, Arc<RegisteredQuery>>,
    query_groups: OrdMap<QueryId, Arc<QueryGroup>>,
    bindings: OrdMap<(QueryId, BindingId), Binding>,
    /// Where barriers stand in their streams. One stamp stands for all barriers up to the next stamp.
    stamps: OrdMap<(StreamId, BarrierId), Stamp>,
    /// The barrier up to which each stream's stamps are known.
    stamped: OrdMap<StreamId, BarrierId>,
    pub(crate) users: Users,

    // The fields below are not stored. They are worked out from those above when a snapshot is loaded.
    /// The query groups by their keys. A key has several groups if its templates are too many for one.
    groups_by_key: OrdSet<(Arc<str>, QueryId)>,
    bindings_by_hash: OrdSet<(BindingHash, BindingId)>,
    /// Each query group's bindings in the order in which they last changed, with some that have gone. Membership updates
    /// are read from here.
    journal: OrdSet<(QueryId, BarrierId, BindingId)>,
    /// The queries that have a membership, open or closed, on each binding.
    members_of_binding: OrdMap<(QueryId, BindingId, Name), Arc<RegisteredQuery>>,
    /// The queries that have a membership, open or closed, in each query group.
    members_of_group: OrdSet<(QueryId, Name)>,
    /// The running queries that have been replaced or resumed, by the barrier at which that last happened.
    revisions: OrdSet<(QueryId, BarrierId, Name)>,
    /// The memberships that a failure cut short, by the barrier that closed them.
    cuts: OrdSet<(QueryId, BarrierId, Name)>,
    /// How many queries each user has.
    queries_by_user: imbl::HashMap<Name, usize>,
    /// This is worked out from the catalogue's connectors.
    pub(crate) connectors: ConnectorIndex,
    /// An estimate of the registry's memory.
    pub bytes: usize,
    /// How many queries a failure has stopped.
    pub failed: usize,
    /// How many queries are tied to their subscriptions.
    pub tied: usize,
}

impl Registry {
    /// The number of queries.
    pub fn len(&self) -> usize {
        self.registered_queries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.registered_queries.is_empty()
    }

    pub fn registered_query(&self, name: &str) -> Option<&RegisteredQuery> {
        self.registered_queries.get(name).map(AsRef::as_ref)
    }

    /// The queries' names in order, from `first` on.
    pub fn names_from(&self, first: &str) -> impl Iterator<Item = &Name> + use<'_> {
        self.registered_queries
            .range::<_, Name>(Name::from(first)..)
            .map(|(name, _)| name)
    }

    pub fn group_of(&self, membership: &Membership) -> &QueryGroup {
        &self.query_groups[&membership.query_group]
    }

    pub fn binding_of(&self, membership: &Membership) -> &Binding {
        &self.bindings[&(membership.query_group, membership.binding)]
    }

    pub fn template_of(&self, membership: &Membership) -> &Template {
        self.group_of(membership).template(self.binding_of(membership).template)
    }

    /// A membership's text, as the user wrote it.
    pub fn text(&self, membership: &Membership) -> String {
        let template = self.template_of(membership);
        unpack_text(&membership.text, &template.example)
    }
}
