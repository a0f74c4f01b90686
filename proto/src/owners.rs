//! Typed getters for the messages about owners.

use crate::NodeId;
use crate::internal::{Catalogue, CopyPlace, GraphProgress, LiveStatus, Ownership};
use gridtide_model::{BarrierId, EntryIndex, GraphCursor, QueryId};

impl Ownership {
    pub fn owner(&self) -> NodeId {
        NodeId(self.owner)
    }

    pub fn successor(&self) -> Option<NodeId> {
        (self.successor != 0).then_some(NodeId(self.successor))
    }
}

impl Catalogue {
    /// The coordinator that owns an entry, once one has been chosen.
    pub fn owner_of(&self, entry: QueryId) -> Option<NodeId> {
        self.ownerships.get(&entry.0).map(Ownership::owner)
    }

    pub fn successor_of(&self, entry: QueryId) -> Option<NodeId> {
        self.ownerships.get(&entry.0)?.successor()
    }
}

impl GraphProgress {
    /// Whether the task has made all it can of each stream's log up to these entries.
    pub fn has_read(&self, entries: &[EntryIndex]) -> bool {
        let sources = self.sources.iter().zip(entries);
        let mut reached = sources.map(|(source, entry)| source.index() >= *entry);
        // While it waits for more of one stream, it can do nothing with the rest of the others.
        let is_starved = self
            .waits_for
            .is_some_and(|source| reached.clone().nth(source as usize) == Some(true));
        is_starved || reached.all(|is_reached| is_reached)
    }
}

impl LiveStatus {
    pub fn through(&self) -> GraphCursor {
        self.through.unwrap_or_default().into()
    }

    /// Whether a graph query's job has made all it can of each stream's log up to these entries.
    pub fn has_read(&self, entries: &[EntryIndex]) -> bool {
        !self.shares.is_empty() && self.shares.iter().all(|share| share.has_read(entries))
    }
}

impl CopyPlace {
    pub fn through(&self) -> GraphCursor {
        self.through.unwrap_or_default().into()
    }

    pub fn passed(&self) -> BarrierId {
        BarrierId(self.passed)
    }
}
