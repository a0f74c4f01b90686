//! An index of the catalogue's connectors, so that no change to one of them goes through all.

use super::Name;
use gridtide_proto::internal::{Catalogue, ConnectorEntry};
use gridtide_proto::prefixes_of;
use gridtide_proto::v1::Connector;
use imbl::OrdSet;

/// How many changes the journal keeps. A gateway that is further behind is sent all connectors.
const JOURNAL_LENGTH: usize = 1 << 16;

/// The connectors that are not leaving.
#[derive(Clone, Default)]
pub(crate) struct ConnectorIndex {
    /// The connectors' ids, after the query or the `PREFIX*` of an observer, and after an empty name for any other.
    by_subject: OrdSet<(Name, u64)>,
    /// The ids of the observers of each prefix.
    by_prefix: imbl::HashMap<Name, Vec<u64>>,
    /// How many connectors are [light](is_light).
    pub light: usize,
    /// The version of the connectors in which an observer of a prefix was last added or removed.
    pub prefixes_version: u64,
    /// Versions, each with a connector that changed in it.
    journal: OrdSet<(u64, u64)>,
    /// The journal has every change after this version.
    journal_start: u64,
}

/// Whether a connector needs neither a subscription nor a channel to a broker of its own.
pub(crate) fn is_light(connector: &Connector) -> bool {
    connector.observed_prefix().is_some() && connector.callback_url().is_some()
}

pub(crate) fn subject_of(connector: &Connector) -> &str {
    connector.observer().map_or("", |observer| &observer.query)
}

fn staying(entry: Option<&ConnectorEntry>) -> Option<&Connector> {
    entry.filter(|entry| !entry.is_leaving)?.connector.as_ref()
}

impl ConnectorIndex {
    pub fn of(catalogue: &Catalogue) -> ConnectorIndex {
        let mut index = ConnectorIndex {
            prefixes_version: catalogue.connectors_version,
            journal_start: catalogue.connectors_version,
            ..ConnectorIndex::default()
        };
        for (id, entry) in &catalogue.connectors {
            if let Some(connector) = staying(Some(entry)) {
                index.insert(*id, connector);
            }
        }
        index
    }

    /// Records that a connector's entry went from `old` to `new` in this version.
    pub fn note_change(&mut self, id: u64, old: Option<&ConnectorEntry>, new: Option<&ConnectorEntry>, version: u64) {
        if let Some(connector) = staying(old) {
            self.remove(id, connector);
        }
        if let Some(connector) = staying(new) {
            self.insert(id, connector);
        }
        let mut either = staying(old).into_iter().chain(staying(new));
        if either.any(|connector| connector.observed_prefix().is_some()) {
            self.prefixes_version = version;
        }
        self.journal.insert((version, id));
        if self.journal.len() > JOURNAL_LENGTH
            && let Some((forgotten, _)) = self.journal.remove_min()
        {
            self.journal_start = forgotten;
        }
    }

    fn insert(&mut self, id: u64, connector: &Connector) {
        self.by_subject.insert((subject_of(connector).into(), id));
        self.light += usize::from(is_light(connector));
        if let Some(prefix) = connector.observed_prefix() {
            self.by_prefix.entry(prefix.into()).or_default().push(id);
        }
    }

    fn remove(&mut self, id: u64, connector: &Connector) {
        self.by_subject.remove(&(Name::from(subject_of(connector)), id));
        self.light -= usize::from(is_light(connector));
        if let Some(prefix) = connector.observed_prefix()
            && let Some(ids) = self.by_prefix.get_mut(prefix)
        {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.by_prefix.remove(prefix);
            }
        }
    }

    /// The connectors that have changed after this version. None if that is no longer known.
    pub fn changed_since(&self, version: u64) -> Option<impl Iterator<Item = u64>> {
        let changes = self.journal.range((version.saturating_add(1), 0)..);
        (version >= self.journal_start).then(|| changes.map(|(_, id)| *id))
    }

    /// The observers of exactly this query or this `PREFIX*`. An empty name gives the connectors that are no observers.
    pub fn of_subject(&self, subject: &str) -> impl Iterator<Item = u64> + use<'_> {
        let subject = Name::from(subject);
        self.by_subject
            .range((subject.clone(), 0)..=(subject, u64::MAX))
            .map(|(_, id)| *id)
    }

    /// The observers of a user's queries and prefixes.
    pub fn of_user(&self, user: &str) -> impl Iterator<Item = u64> + use<'_> {
        let within = |prefix: String| {
            let later = self.by_subject.range((Name::from(prefix.as_str()), 0)..);
            later.take_while(move |(subject, _)| subject.starts_with(&prefix))
        };
        gridtide_proto::prefixes_of_user(user)
            .flat_map(within)
            .map(|(_, id)| *id)
    }

    /// The observers whose prefixes a query's name has.
    pub fn prefix_observers_of(&self, query: &str) -> impl Iterator<Item = u64> {
        prefixes_of(query)
            .filter_map(|prefix| self.by_prefix.get(prefix))
            .flatten()
            .copied()
    }

    pub fn observed_prefixes(&self) -> impl Iterator<Item = &Name> {
        self.by_prefix.keys()
    }

    pub fn prefix_observers(&self) -> impl Iterator<Item = u64> {
        self.by_prefix.values().flatten().copied()
    }

    pub fn has_prefix_observers(&self) -> bool {
        !self.by_prefix.is_empty()
    }
}
