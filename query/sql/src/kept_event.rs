//! An event whose rows a window keeps by themselves, and not in the order of all: the last with one value of `LATEST BY`, or
//! one that has been joined again.

use crate::groups::{Groups, Slot};
use crate::joiner::{JoinContext, Joiner};
use crate::new_rows::{NewRows, Probe};
use gridtide_cells::expression::Value;
use gridtide_cells::regions::Hit;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct KeptEvent {
    /// The number of its item.
    pub number: u64,
    /// The group of each of its rows, and their arguments end to end.
    pub slots: SmallVec<[Slot; 2]>,
    pub arguments: Vec<Value>,
    /// In a scan with tables: the values that its rows are made of, and what its joins have looked for.
    values: Box<[u8]>,
    probes: Box<[Probe]>,
}

#[inline]
pub(crate) fn heap_bytes<'a>(values: impl IntoIterator<Item = &'a Value>) -> usize {
    values.into_iter().map(Value::heap_bytes).sum()
}

impl KeptEvent {
    /// An event that has no rows yet. `values` are empty in a scan without tables.
    pub fn new(number: u64, values: &[u8]) -> KeptEvent {
        KeptEvent {
            number,
            values: values.into(),
            ..KeptEvent::default()
        }
    }

    /// With a probe that finds new rows, until it is joined.
    pub fn found_by(self, probe: Probe) -> KeptEvent {
        KeptEvent {
            probes: [probe].into(),
            ..self
        }
    }

    /// What it takes besides its own size.
    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.slots[..])
            + size_of_val(&self.arguments[..])
            + heap_bytes(&self.arguments)
            + self.values.len()
            + size_of_val(&self.probes[..])
    }

    pub fn leave(&self, scan: usize, groups: &mut Groups) {
        let width = self.arguments.len().checked_div(self.slots.len()).unwrap_or(0);
        for (row, slot) in self.slots.iter().enumerate() {
            groups.remove(*slot, scan, self.arguments[row * width..][..width].iter());
        }
    }

    /// Replaces any rows that it has by those that the tables give now.
    pub fn join(&mut self, scan: usize, joiner: &mut Joiner, groups: &mut Groups, context: &mut JoinContext) {
        self.leave(scan, groups);
        self.slots.clear();
        self.arguments.clear();
        joiner.join(&self.values, context, &mut |key, arguments| {
            let slot = groups.slot_for(key);
            groups.insert(slot, scan, arguments.iter());
            self.slots.push(slot);
            self.arguments.extend_from_slice(arguments);
        });
        self.probes = joiner.probes[..].into();
    }

    pub fn may_match(&self, new_rows: &[NewRows], hits: &mut Vec<Hit>) -> bool {
        self.probes.iter().any(|probe| probe.finds(new_rows, hits))
    }
}
