//! Where the observers of prefixes go on after a failover.
//!
//! A checkpoint has a cursor for every query group, which is too much to keep for each observer. So those that keep up
//! share one, and an observer that is behind names one by its number, which others that fell behind with it name too.

use super::Edit;
use gridtide_proto::internal::Cursors;
use gridtide_proto::{SHARED_CHECKPOINT, stored_checkpoint};
use std::collections::{BTreeMap, BTreeSet};

/// Past this many, the oldest checkpoints are merged. Some of their observers then get results again after a failover.
const MAX_CHECKPOINTS: usize = 1000;

/// A checkpoint that is past neither of two. A group with no cursor is read from its oldest results.
fn earlier_of(first: &Cursors, second: &Cursors) -> Cursors {
    let mut earlier = Cursors::default();
    for (group, cursor) in &first.by_group {
        // A key with a space has the steps that are under way at a cursor. Without them, those steps are taken again.
        if !group.contains(' ')
            && let Some(other) = second.by_group.get(group)
        {
            earlier.by_group.insert(group.clone(), cursor.min(other).clone());
        }
    }
    earlier
}

fn merge_oldest_two(checkpoints: &mut BTreeMap<u64, Cursors>) {
    let mut numbered = checkpoints.range(SHARED_CHECKPOINT + 1..);
    if let (Some((&kept, first)), Some((&dropped, second))) = (numbered.next(), numbered.next()) {
        let merged = earlier_of(first, second);
        checkpoints.insert(kept, merged);
        checkpoints.remove(&dropped);
    }
}

impl Edit<'_> {
    /// Stores a gateway's checkpoints, and forgets those that no observer names any more.
    pub(super) fn record_observer_checkpoints(&mut self, new: BTreeMap<u64, Cursors>) {
        if new.is_empty() || !self.registry.connectors.has_prefix_observers() {
            return;
        }
        let checkpoints = &mut self.state.observer_checkpoints;
        checkpoints.extend(new);
        if checkpoints.len() == 1 {
            return;
        }
        let observers = self.registry.connectors.prefix_observers();
        let named = observers.filter_map(|id| self.state.connectors.get(&id)?.connector.as_ref()?.checkpoint());
        let needed: BTreeSet<u64> = named
            .filter_map(|number| stored_checkpoint(checkpoints, number))
            .collect();
        checkpoints.retain(|number, _| *number == SHARED_CHECKPOINT || needed.contains(number));
        while checkpoints.len() > MAX_CHECKPOINTS {
            merge_oldest_two(checkpoints);
        }
    }

    /// The shared checkpoint stands still while no prefix is observed, so the next observer must bring a new one.
    pub(super) fn forget_checkpoints_without_observers(&mut self) {
        if !self.registry.connectors.has_prefix_observers() {
            self.state.observer_checkpoints.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cursors(entries: &[(&str, &str)]) -> Cursors {
        let owned = entries
            .iter()
            .map(|(group, cursor)| (group.to_string(), cursor.to_string()));
        Cursors {
            by_group: owned.collect(),
        }
    }

    #[test]
    fn a_merged_checkpoint_stands_for_both_and_is_past_neither() {
        let mut checkpoints = BTreeMap::from([
            (SHARED_CHECKPOINT, cursors(&[("a", "9")])),
            (
                3,
                cursors(&[("a", "2"), ("a steps", "split:3"), ("b", "7"), ("gone", "1")]),
            ),
            (
                5,
                cursors(&[("a", "4"), ("a steps", "split:5"), ("b", "6"), ("new", "1")]),
            ),
            (8, cursors(&[("a", "8")])),
        ]);
        merge_oldest_two(&mut checkpoints);
        assert_eq!(checkpoints[&3], cursors(&[("a", "2"), ("b", "6")]));
        let stored = [0, 2, 3, 5, 8].map(|number| stored_checkpoint(&checkpoints, number));
        assert_eq!(stored, [Some(0), None, Some(3), Some(3), Some(8)]);
    }
}
