//! Which of a query group's members have lately changed, so that a subscriber need not look at the others again.

use super::Name;
use gridtide_model::BarrierId;
use imbl::Vector;

/// A subscriber that is more changes behind than this reads all members again.
const LENGTH: usize = 1024;

/// One group's latest changes. The list is not stored, so it begins anew when a snapshot is loaded.
#[derive(Clone, Default)]
pub struct RecentChanges {
    /// The index of each change's command and the query's name, the oldest first.
    changes: Vector<(BarrierId, Name)>,
    /// The changes after this index are all here.
    start: BarrierId,
}

impl RecentChanges {
    pub(super) fn after(start: BarrierId) -> RecentChanges {
        RecentChanges {
            changes: Vector::new(),
            start,
        }
    }

    pub(super) fn note(&mut self, index: BarrierId, name: &str) {
        self.changes.push_back((index, name.into()));
        if self.changes.len() > LENGTH
            && let Some((forgotten, _)) = self.changes.pop_front()
        {
            self.start = forgotten;
        }
    }

    /// The index of the last command that changed a member, whether or not that opened or closed a membership.
    pub fn latest(&self) -> BarrierId {
        self.changes.last().map_or(self.start, |(index, _)| *index)
    }

    /// The queries that commands after `index` have changed, some perhaps twice. None if that is no longer known.
    pub fn since(&self, index: BarrierId) -> Option<impl Iterator<Item = &Name>> {
        let later = self.changes.iter().rev().take_while(move |(at, _)| *at > index);
        (index >= self.start).then(|| later.map(|(_, name)| name))
    }
}
