//! The events that one scan counts in their groups, so that it can take them out again when they leave its window.

use crate::groups::{Groups, Key, Slot, spilled_bytes};
use crate::items::{Item, Tag, WaitingItems};
use foldhash::HashMap;
use gridtide_cells::expression::Value;
use gridtide_instants::{Archive, Kept, keep};
use gridtide_language::graph::Extent;
use gridtide_language::sql::Scan;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::Range;

/// The last event with one value of `LATEST BY`.
#[derive(Serialize, Deserialize)]
struct Latest {
    /// The number of its item.
    number: u64,
    slot: Slot,
    arguments: Box<[Value]>,
}

enum Held {
    /// Every event counts.
    Each {
        /// The number of each event's item and its group, oldest first.
        events: VecDeque<(u64, Slot)>,
        /// Their arguments, end to end.
        arguments: VecDeque<Value>,
    },
    Latest {
        by_value: HashMap<Key, Latest>,
        /// The number and the value of each event, oldest first, whether or not another has replaced it.
        order: VecDeque<(u64, Key)>,
    },
}

pub(crate) struct ScanWindow {
    scan: u8,
    /// How many arguments an event has.
    width: usize,
    /// Nothing leaves a window of all events, so it need not remember their order.
    pub is_unbounded: bool,
    held: Held,
    /// The number of the first item that has not been looked at.
    pub next: u64,
    /// How many events have ever entered.
    pub taken: u64,
    /// What long texts and keys take besides their own size.
    heap_bytes: usize,
}

impl ScanWindow {
    pub fn new(number: u8, scan: &Scan, extent: Extent) -> ScanWindow {
        let held = match scan.latest_by {
            Some(_) => Held::Latest {
                by_value: HashMap::default(),
                order: VecDeque::new(),
            },
            None => Held::Each {
                events: VecDeque::new(),
                arguments: VecDeque::new(),
            },
        };
        ScanWindow {
            scan: number,
            width: scan.aggregates.len(),
            is_unbounded: matches!(extent, Extent::All { .. }),
            held,
            next: 0,
            taken: 0,
            heap_bytes: 0,
        }
    }

    /// Moves towards holding the items in `holds`, by at most `piece` that enter. Returns how many it has looked at.
    #[inline]
    pub fn move_towards(&mut self, holds: &Range<u64>, piece: u64, items: &WaitingItems, groups: &mut Groups) -> u64 {
        let first = self.next.max(holds.start);
        let entering = first..holds.end.clamp(first, first.saturating_add(piece));
        // A group that both gains and loses events is kept if the gains come first.
        for number in entering.clone() {
            self.enter(number, items.at(number), groups);
        }
        self.next = entering.end;
        self.leave_before(holds.start, groups);
        entering.end - entering.start
    }

    #[inline]
    fn enter(&mut self, number: u64, item: Item, groups: &mut Groups) {
        let counts = item.tag == Tag::Row(self.scan);
        if !counts && item.tag != Tag::Replacement(self.scan) {
            return;
        }
        let scan = usize::from(self.scan);
        let mut values = item.values;
        self.taken += u64::from(counts);
        match &mut self.held {
            Held::Each { events, arguments } => {
                let slot = groups.slot_for(item.key);
                let first = arguments.len();
                for _ in 0..self.width {
                    arguments.push_back(Value::decode(&mut values).unwrap_or_default());
                }
                groups.insert(slot, scan, arguments.range(first..));
                if self.is_unbounded {
                    arguments.clear();
                } else {
                    self.heap_bytes += heap_bytes(arguments.range(first..));
                    events.push_back((number, slot));
                }
            }
            Held::Latest { by_value, order } => {
                Value::decode(&mut values);
                let value = Key::from_slice(&item.values[..item.values.len() - values.len()]);
                let replaced = if counts {
                    let latest = Latest {
                        number,
                        slot: groups.slot_for(item.key),
                        arguments: (0..self.width)
                            .map(|_| Value::decode(&mut values).unwrap_or_default())
                            .collect(),
                    };
                    groups.insert(latest.slot, scan, latest.arguments.iter());
                    self.heap_bytes += spilled_bytes(&value) + heap_bytes(latest.arguments.iter());
                    if !self.is_unbounded {
                        self.heap_bytes += spilled_bytes(&value);
                        order.push_back((number, value.clone()));
                    }
                    by_value.insert(value.clone(), latest)
                } else {
                    by_value.remove(&value)
                };
                if let Some(replaced) = replaced {
                    groups.remove(replaced.slot, scan, replaced.arguments.iter());
                    self.heap_bytes -= spilled_bytes(&value) + heap_bytes(replaced.arguments.iter());
                }
            }
        }
    }

    #[inline]
    fn leave_before(&mut self, start: u64, groups: &mut Groups) {
        let scan = usize::from(self.scan);
        match &mut self.held {
            Held::Each { events, arguments } => {
                while let Some((_, slot)) = events.pop_front_if(|(number, _)| *number < start) {
                    groups.remove(slot, scan, arguments.range(..self.width));
                    for _ in 0..self.width {
                        self.heap_bytes -= arguments.pop_front().map_or(0, |value| value.heap_bytes());
                    }
                }
            }
            Held::Latest { by_value, order } => {
                while let Some((number, value)) = order.pop_front_if(|(number, _)| *number < start) {
                    self.heap_bytes -= spilled_bytes(&value);
                    if by_value.get(&value).is_some_and(|latest| latest.number == number)
                        && let Some(left) = by_value.remove(&value)
                    {
                        groups.remove(left.slot, scan, left.arguments.iter());
                        self.heap_bytes -= spilled_bytes(&value) + heap_bytes(left.arguments.iter());
                    }
                }
            }
        }
    }

    /// How many events a job would have to read again in order to fill the window.
    pub fn len(&self) -> u64 {
        match &self.held {
            _ if self.is_unbounded => self.taken,
            Held::Each { events, .. } => events.len() as u64,
            Held::Latest { order, .. } => order.len() as u64,
        }
    }

    pub fn bytes(&self) -> usize {
        let held = match &self.held {
            Held::Each { events, arguments } => {
                events.len() * size_of::<(u64, Slot)>() + arguments.len() * size_of::<Value>()
            }
            Held::Latest { by_value, order } => {
                // The table is about two thirds full.
                let per_latest = size_of::<(Key, Latest)>() * 3 / 2 + self.width * size_of::<Value>();
                by_value.len() * per_latest + order.len() * size_of::<(u64, Key)>()
            }
        };
        held + self.heap_bytes
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.next, self.taken, self.heap_bytes);
        match &mut self.held {
            Held::Each { events, arguments } => {
                archive.keep_each(events)?;
                archive.keep_each(arguments)
            }
            Held::Latest { by_value, order } => {
                // In order, a snapshot is the same in every run of a simulation.
                let mut in_order: Vec<(Key, Latest)> = by_value.drain().collect();
                in_order.sort_unstable_by_key(|(_, latest)| latest.number);
                let kept = archive.keep_each(&mut in_order);
                by_value.extend(in_order);
                kept?;
                archive.keep_each(order)
            }
        }
    }
}

#[inline]
fn heap_bytes<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
    values.map(Value::heap_bytes).sum()
}
