//! Leaves out of a task's answers what lies below the floor, and keeps it in case the coordinator recalls the round.

use gridtide_cells::{Change, Floor, RoundRecord};
use gridtide_node::ROUNDS_IN_FLIGHT;
use std::collections::VecDeque;

#[derive(Default)]
pub(super) struct Reporter {
    /// The floor of the last round.
    floor: Floor,
    /// The rounds under a floor that the coordinator may not have merged, each with its number. Oldest first.
    unmerged: VecDeque<(u64, RoundRecord)>,
}

impl Reporter {
    /// Whether the record of a round under `floor` needs its opening.
    pub fn needs_opening(&self, floor: Floor) -> bool {
        floor != Floor::NONE || self.floor != Floor::NONE
    }

    /// The changes to report of the next round.
    pub fn report(&mut self, number: u64, floor: Floor, record: RoundRecord) -> Vec<Change> {
        self.unmerged.retain(|(own, _)| own + ROUNDS_IN_FLIGHT as u64 > number);
        if !self.needs_opening(floor) {
            return record.changes;
        }
        let changes = record.report(floor, self.floor);
        self.floor = floor;
        self.unmerged.push_back((number, record));
        changes
    }

    /// A round with nothing left out. None if it has been merged, or had nothing left out.
    pub fn recall(&self, number: u64) -> Option<Vec<Change>> {
        let (_, record) = self.unmerged.iter().find(|(own, _)| *own == number)?;
        Some(record.whole())
    }
}
