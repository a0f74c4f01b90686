//! Where a subscription for observers stands.

use gridtide_proto::internal::Cursors;
use imbl::OrdMap;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// A cursor for each query group. Copies share their memory, so every batch of results can have one.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::connectors) struct Place(OrdMap<Arc<str>, Arc<str>>);

impl Place {
    pub fn of(cursors: &Cursors) -> Place {
        let mut place = Place::default();
        place.advance(&cursors.by_group);
        place
    }

    /// Takes the cursors that a message has moved. An empty one is of a group that is gone.
    pub fn advance(&mut self, moved: &BTreeMap<String, String>) {
        for (group, cursor) in moved {
            if cursor.is_empty() {
                self.0.remove(group.as_str());
            } else {
                self.0.insert(group.as_str().into(), cursor.as_str().into());
            }
        }
    }

    pub fn to_cursors(&self) -> Cursors {
        let entries = self
            .0
            .iter()
            .map(|(group, cursor)| (group.to_string(), cursor.to_string()));
        Cursors {
            by_group: entries.collect(),
        }
    }
}

/// A place that the catalogue may be asked to keep, so that observers can go on from it after a failover.
#[derive(Debug, Default)]
pub(in crate::connectors) struct Checkpoint {
    /// None before the oldest results.
    pub number: Option<u64>,
    pub place: Place,
}

/// Where all observers of prefixes stand at one moment.
#[derive(Default)]
pub(in crate::connectors) struct Checkpoints {
    /// The checkpoint of the observers that keep up. None if there is no observer.
    pub shared: Option<Arc<Checkpoint>>,
    /// The checkpoints of the other observers, by id.
    pub behind: HashMap<u64, Arc<Checkpoint>>,
}
