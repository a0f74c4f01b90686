//! The events that one scan counts in their groups, so that it can take them out again when they leave its window.
//!
//! An event makes one *row*, which is a group and the arguments of its aggregates. With tables it makes any number, and
//! makes them anew when a table changes.

use crate::groups::{Groups, Key, Slot, spilled_bytes};
use crate::items::{Item, Tag, WaitingItems};
use crate::joiner::Joiner;
use foldhash::HashMap;
use gridtide_cells::expression::{Environment, Value};
use gridtide_instants::{Archive, Kept, keep};
use gridtide_language::graph::Extent;
use gridtide_language::sql::SqlQuery;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::ops::Range;

/// The last event with one value of `LATEST BY`.
#[derive(Default, Serialize, Deserialize)]
struct Latest {
    /// The number of its item.
    number: u64,
    /// The group of each of its rows, and their arguments end to end.
    slots: SmallVec<[Slot; 2]>,
    arguments: Vec<Value>,
    /// In a scan with tables: the values that its rows are made of.
    values: Box<[u8]>,
}

impl Latest {
    /// What it takes besides its own size.
    fn heap_bytes(&self) -> usize {
        size_of_val(&self.slots[..])
            + size_of_val(&self.arguments[..])
            + heap_bytes(&self.arguments)
            + self.values.len()
    }

    fn leave(&self, scan: usize, groups: &mut Groups) {
        let width = self.arguments.len().checked_div(self.slots.len()).unwrap_or(0);
        for (row, slot) in self.slots.iter().enumerate() {
            groups.remove(*slot, scan, self.arguments[row * width..][..width].iter());
        }
    }

    fn join(&mut self, scan: usize, joiner: &mut Joiner, groups: &mut Groups, environment: &mut Environment) {
        joiner.join(&self.values, environment, &mut |key, arguments| {
            let slot = groups.slot_for(key);
            groups.insert(slot, scan, arguments.iter());
            self.slots.push(slot);
            self.arguments.extend_from_slice(arguments);
        });
    }
}

enum Held {
    /// Every event counts.
    Each {
        /// The number of each row's item and its group, oldest first.
        rows: VecDeque<(u64, Slot)>,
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
    /// How many arguments a row has.
    width: usize,
    /// Nothing leaves a window of all events, so it need not remember their order.
    pub is_unbounded: bool,
    pub joiner: Option<Joiner>,
    held: Held,
    /// The number of the first item that has not been looked at.
    pub next: u64,
    /// How many events have ever entered.
    pub taken: u64,
    /// What long texts, keys and latest events take besides their own size.
    heap_bytes: usize,
}

impl ScanWindow {
    pub fn new(query: &SqlQuery, number: usize) -> ScanWindow {
        let scan = &query.scans[number];
        let held = match scan.latest_by {
            Some(_) => Held::Latest {
                by_value: HashMap::default(),
                order: VecDeque::new(),
            },
            None => Held::Each {
                rows: VecDeque::new(),
                arguments: VecDeque::new(),
            },
        };
        ScanWindow {
            scan: number as u8,
            width: scan.aggregates.len(),
            is_unbounded: matches!(query.windows[number].extent, Extent::All { .. }),
            joiner: Joiner::new(query, number),
            held,
            next: 0,
            taken: 0,
            heap_bytes: 0,
        }
    }

    /// Moves towards holding the items in `holds`, by at most `piece` that enter. Returns how many it has looked at.
    #[inline]
    pub fn move_towards(
        &mut self,
        holds: &Range<u64>,
        piece: u64,
        items: &WaitingItems,
        groups: &mut Groups,
        environment: &mut Environment,
    ) -> u64 {
        let first = self.next.max(holds.start);
        let entering = first..holds.end.clamp(first, first.saturating_add(piece));
        // A group that both gains and loses events is kept if the gains come first.
        for number in entering.clone() {
            let item = items.at(number);
            let counts = item.tag == Tag::Row(self.scan);
            self.taken += u64::from(counts);
            if let Held::Latest { .. } = self.held {
                self.replace_latest(number, item, groups, environment);
            } else if counts {
                self.enter(number, item, groups, environment);
            }
        }
        self.next = entering.end;
        self.leave_before(holds.start, groups);
        entering.end - entering.start
    }

    #[inline]
    fn enter(&mut self, number: u64, item: Item, groups: &mut Groups, environment: &mut Environment) {
        let Held::Each { rows, arguments } = &mut self.held else {
            return;
        };
        let scan = usize::from(self.scan);
        if let Some(joiner) = &mut self.joiner {
            return joiner.join(item.values, environment, &mut |key, own| {
                let slot = groups.slot_for(key);
                groups.insert(slot, scan, own.iter());
                self.heap_bytes += heap_bytes(own);
                arguments.extend(own.iter().cloned());
                rows.push_back((number, slot));
            });
        }
        let slot = groups.slot_for(item.key);
        let first = arguments.len();
        let mut values = item.values;
        for _ in 0..self.width {
            arguments.push_back(Value::decode(&mut values).unwrap_or_default());
        }
        groups.insert(slot, scan, arguments.range(first..));
        if self.is_unbounded {
            arguments.clear();
        } else {
            self.heap_bytes += heap_bytes(arguments.range(first..));
            rows.push_back((number, slot));
        }
    }

    fn replace_latest(&mut self, number: u64, item: Item, groups: &mut Groups, environment: &mut Environment) {
        let counts = item.tag == Tag::Row(self.scan);
        let Held::Latest { by_value, order } = &mut self.held else {
            return;
        };
        if !counts && item.tag != Tag::Replacement(self.scan) {
            return;
        }
        let scan = usize::from(self.scan);
        let mut values = item.values;
        Value::decode(&mut values);
        let value = Key::from_slice(&item.values[..item.values.len() - values.len()]);
        let replaced = if counts {
            let mut latest = Latest {
                number,
                ..Latest::default()
            };
            if let Some(joiner) = &mut self.joiner {
                latest.values = values.into();
                latest.join(scan, joiner, groups, environment);
            } else {
                latest.slots.push(groups.slot_for(item.key));
                latest.arguments = (0..self.width)
                    .map(|_| Value::decode(&mut values).unwrap_or_default())
                    .collect();
                groups.insert(latest.slots[0], scan, latest.arguments.iter());
            }
            self.heap_bytes += spilled_bytes(&value) + latest.heap_bytes();
            if !self.is_unbounded {
                self.heap_bytes += spilled_bytes(&value);
                order.push_back((number, value.clone()));
            }
            by_value.insert(value.clone(), latest)
        } else {
            by_value.remove(&value)
        };
        if let Some(replaced) = replaced {
            replaced.leave(scan, groups);
            self.heap_bytes -= spilled_bytes(&value) + replaced.heap_bytes();
        }
    }

    #[inline]
    fn leave_before(&mut self, start: u64, groups: &mut Groups) {
        let scan = usize::from(self.scan);
        match &mut self.held {
            Held::Each { rows, arguments } => {
                while let Some((_, slot)) = rows.pop_front_if(|(number, _)| *number < start) {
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
                        left.leave(scan, groups);
                        self.heap_bytes -= spilled_bytes(&value) + left.heap_bytes();
                    }
                }
            }
        }
    }

    /// Drops the rows that the joiner's last tables gave. The latest events are joined again at once, and other windows
    /// take in their items anew as they move.
    pub fn join_again(&mut self, groups: &mut Groups, environment: &mut Environment) {
        let Some(joiner) = &mut self.joiner else { return };
        let Held::Latest { by_value, .. } = &mut self.held else {
            self.leave_before(u64::MAX, groups);
            self.next = 0;
            return;
        };
        let scan = usize::from(self.scan);
        let mut in_order: Vec<&mut Latest> = by_value.values_mut().collect();
        in_order.sort_unstable_by_key(|latest| latest.number);
        for latest in in_order {
            self.heap_bytes -= latest.heap_bytes();
            latest.leave(scan, groups);
            latest.slots.clear();
            latest.arguments.clear();
            latest.join(scan, joiner, groups, environment);
            self.heap_bytes += latest.heap_bytes();
        }
    }

    /// The number of the first item that it may read, of those that the schedule keeps for it.
    pub fn first_needed(&self) -> u64 {
        let reads_items_again = self.joiner.is_some() && matches!(self.held, Held::Each { .. });
        if reads_items_again { 0 } else { self.next }
    }

    /// How many events a job would have to read again in order to fill the window.
    pub fn len(&self) -> u64 {
        match &self.held {
            _ if self.is_unbounded => self.taken,
            Held::Each { rows, .. } => rows.len() as u64,
            Held::Latest { order, .. } => order.len() as u64,
        }
    }

    pub fn bytes(&self) -> usize {
        let held = match &self.held {
            Held::Each { rows, arguments } => {
                rows.len() * size_of::<(u64, Slot)>() + arguments.len() * size_of::<Value>()
            }
            Held::Latest { by_value, order } => {
                // The table is about two thirds full.
                by_value.len() * size_of::<(Key, Latest)>() * 3 / 2 + order.len() * size_of::<(u64, Key)>()
            }
        };
        held + self.heap_bytes
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.next, self.taken, self.heap_bytes);
        match &mut self.held {
            Held::Each { rows, arguments } => {
                archive.keep_each(rows)?;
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
fn heap_bytes<'a>(values: impl IntoIterator<Item = &'a Value>) -> usize {
    values.into_iter().map(Value::heap_bytes).sum()
}
