//! Which of a stream's query versions have changed lately, so that a report need not repeat the others.
//!
//! A stream keeps every query version whose results can still be recomputed, so most have ended and never change again.

use gridtide_model::{EntryIndex, VersionId};
use gridtide_node::Now;
use gridtide_proto::internal::{QueryVersion, StreamReport};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

/// A change is repeated for this long. A coordinator that has missed all those reports asks for a whole one.
const REPEATED_FOR: Duration = Duration::from_millis(500);

struct Change {
    seen_at: Duration,
    /// The entry of the log by which it had happened.
    index: EntryIndex,
    /// The query versions that it began, changed or dropped.
    ids: Vec<VersionId>,
}

/// One term's record. Every report of that term must go through it.
#[derive(Default)]
pub(super) struct VersionChanges {
    known: BTreeMap<VersionId, QueryVersion>,
    /// The entry of the log as of which `known` holds.
    as_of: Option<EntryIndex>,
    /// Every change after this entry is in `recent`. None while the first, which brought all query versions, still is.
    base: Option<EntryIndex>,
    recent: VecDeque<Change>,
}

impl VersionChanges {
    /// Takes note of the query versions as they are after the entry `index`.
    pub fn update(&mut self, versions: &[QueryVersion], index: EntryIndex, now: Now) {
        while let Some(old) = self
            .recent
            .pop_front_if(|change| now.since(change.seen_at) >= REPEATED_FOR)
        {
            self.base = Some(old.index);
        }
        let previous = self.as_of.replace(index);
        if previous == Some(index) {
            return;
        }
        let mut ids = Vec::new();
        for version in versions {
            if self.known.get(&version.id()) != Some(version) {
                self.known.insert(version.id(), version.clone());
                ids.push(version.id());
            }
        }
        if self.known.len() > versions.len() {
            let is_dropped =
                |id: &VersionId, _: &mut QueryVersion| versions.binary_search_by_key(id, QueryVersion::id).is_err();
            ids.extend(self.known.extract_if(.., is_dropped).map(|(id, _)| id));
        }
        if !ids.is_empty() || previous.is_none() {
            self.recent.push_back(Change {
                seen_at: now.steady,
                index,
                ids,
            });
        }
    }

    /// Adds the query versions to a report, for one who has them as of the entry `had`, if at all.
    pub fn add_to(&self, report: &mut StreamReport, had: Option<EntryIndex>) {
        let Some(base) = self.base.filter(|base| Some(*base) <= had) else {
            report.query_versions = self.known.values().cloned().collect();
            return;
        };
        report.versions_since = Some(base.0);
        let changed: BTreeSet<VersionId> = self.recent.iter().flat_map(|change| &change.ids).copied().collect();
        for id in changed {
            match self.known.get(&id) {
                Some(version) => report.query_versions.push(version.clone()),
                None => report.dropped_versions.push(id.0),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(id: u64, end: Option<u64>) -> QueryVersion {
        QueryVersion {
            id,
            end,
            ..QueryVersion::default()
        }
    }

    #[test]
    fn a_report_has_only_recent_changes_unless_its_reader_lacks_older_ones() {
        let mut changes = VersionChanges::default();
        let mut report = |versions: &[QueryVersion], index: u64, had: u64| {
            let now = Now {
                steady: Duration::from_millis(100 * index),
                ..Now::default()
            };
            changes.update(versions, EntryIndex(index), now);
            let mut report = StreamReport::default();
            changes.add_to(&mut report, Some(EntryIndex(had)));
            let listed: Vec<u64> = report.query_versions.iter().map(|version| version.id).collect();
            (report.versions_since, listed, report.dropped_versions)
        };
        let first = [version(1, Some(5)), version(2, None), version(3, None)];
        assert_eq!(report(&first, 10, 10), (None, vec![1, 2, 3], vec![]));
        assert_eq!(report(&first, 20, 10), (Some(10), vec![], vec![]));
        let second = [version(2, Some(9)), version(3, None), version(4, None)];
        assert_eq!(report(&second, 21, 20), (Some(10), vec![2, 4], vec![1]));
        assert_eq!(report(&second, 30, 21), (Some(21), vec![], vec![]));
        assert_eq!(report(&second, 31, 20), (None, vec![2, 3, 4], vec![]));
    }
}
