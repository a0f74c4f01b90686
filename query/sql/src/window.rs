//! The events that one scan counts in their groups, so that it can take them out again when they leave its window.
//!
//! An event makes one *row*, which is a group and the arguments of its aggregates. With tables it makes any number, and
//! makes them anew when a table is replaced, or gains a row that the event may match.

use crate::groups::{Groups, Key, Slot, spilled_bytes};
use crate::items::{Item, Tag, WaitingItems};
use crate::joiner::{JoinContext, Joiner, TableChange};
use crate::kept_event::{KeptEvent, heap_bytes};
use crate::new_rows::{NewRows, Probe};
use foldhash::HashMap;
use gridtide_cells::expression::Value;
use gridtide_instants::{Archive, Kept, keep};
use gridtide_language::graph::Extent;
use gridtide_language::sql::SqlQuery;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

enum Held {
    /// Every event counts.
    Each {
        /// The number of each row's item and its group, oldest first. The rows of an event in `rejoined` have no group.
        rows: VecDeque<(u64, Option<Slot>)>,
        /// The rows' arguments, end to end.
        arguments: VecDeque<Value>,
        /// What the events' joins looked for when they entered, each after the number of its item.
        probes: VecDeque<(u64, Probe)>,
        /// The events that have been joined again since, by number.
        rejoined: BTreeMap<u64, KeptEvent>,
    },
    Latest {
        by_value: HashMap<Key, KeptEvent>,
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
                probes: VecDeque::new(),
                rejoined: BTreeMap::new(),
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
        context: &mut JoinContext,
    ) -> u64 {
        let first = self.next.max(holds.start);
        let entering = first..holds.end.clamp(first, first.saturating_add(piece));
        // A group that both gains and loses events is kept if the gains come first.
        for number in entering.clone() {
            let item = items.at(number);
            let counts = item.tag == Tag::Row(self.scan);
            self.taken += u64::from(counts);
            if let Held::Latest { .. } = self.held {
                self.replace_latest(number, item, groups, context);
            } else if counts {
                self.enter(number, item, groups, context);
            }
        }
        self.next = entering.end;
        self.leave_before(holds.start, groups);
        entering.end - entering.start
    }

    #[inline]
    fn enter(&mut self, number: u64, item: Item, groups: &mut Groups, context: &mut JoinContext) {
        let Held::Each {
            rows,
            arguments,
            probes,
            ..
        } = &mut self.held
        else {
            return;
        };
        let scan = usize::from(self.scan);
        if let Some(joiner) = &mut self.joiner {
            joiner.join(item.values, context, &mut |key, own| {
                let slot = groups.slot_for(key);
                groups.insert(slot, scan, own.iter());
                self.heap_bytes += heap_bytes(own);
                arguments.extend(own.iter().cloned());
                rows.push_back((number, Some(slot)));
            });
            probes.extend(joiner.probes.iter().map(|probe| (number, *probe)));
            return;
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
            rows.push_back((number, Some(slot)));
        }
    }

    fn replace_latest(&mut self, number: u64, item: Item, groups: &mut Groups, context: &mut JoinContext) {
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
            let mut latest = KeptEvent::new(number, if self.joiner.is_some() { values } else { &[] });
            if let Some(joiner) = &mut self.joiner {
                latest.join(scan, joiner, groups, context);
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
            Held::Each {
                rows,
                arguments,
                probes,
                rejoined,
            } => {
                while let Some((_, slot)) = rows.pop_front_if(|(number, _)| *number < start) {
                    if let Some(slot) = slot {
                        groups.remove(slot, scan, arguments.range(..self.width));
                    }
                    for _ in 0..self.width {
                        self.heap_bytes -= arguments.pop_front().map_or(0, |value| value.heap_bytes());
                    }
                }
                while probes.pop_front_if(|(number, _)| *number < start).is_some() {}
                while let Some(oldest) = rejoined.first_entry()
                    && *oldest.key() < start
                {
                    let left = oldest.remove();
                    left.leave(scan, groups);
                    self.heap_bytes -= left.heap_bytes();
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

    /// Brings the events' rows in line with the tables. The events before `start` are about to leave.
    pub fn follow_tables(&mut self, start: u64, items: &WaitingItems, groups: &mut Groups, context: &mut JoinContext) {
        let Some(joiner) = &mut self.joiner else { return };
        match joiner.follow_tables(context) {
            TableChange::None => {}
            // The window takes in its items anew as it moves.
            TableChange::Unknown if matches!(self.held, Held::Each { .. }) => {
                self.leave_before(u64::MAX, groups);
                self.next = 0;
            }
            TableChange::Unknown => self.join_again(|_| true, groups, context),
            TableChange::Added(new_rows) => {
                // The items of those that leave may be gone already.
                self.leave_before(start, groups);
                self.set_apart(&new_rows, items, groups);
                let mut hits = Vec::new();
                self.join_again(|event| event.may_match(&new_rows, &mut hits), groups, context);
            }
        }
    }

    /// Moves the events that may match new rows from the order of all into `rejoined`, where they have no rows yet.
    fn set_apart(&mut self, new_rows: &[NewRows], items: &WaitingItems, groups: &mut Groups) {
        let Held::Each {
            rows,
            arguments,
            probes,
            rejoined,
        } = &mut self.held
        else {
            return;
        };
        let mut hits = Vec::new();
        for (number, probe) in probes.iter().filter(|(_, probe)| probe.finds(new_rows, &mut hits)) {
            if rejoined.contains_key(number) {
                continue;
            }
            let own_rows = rows.partition_point(|row| row.0 < *number)..rows.partition_point(|row| row.0 <= *number);
            for row in own_rows {
                let slot = rows[row].1.take().expect("the event has not been joined again");
                let own_arguments = arguments.range(row * self.width..(row + 1) * self.width);
                groups.remove(slot, usize::from(self.scan), own_arguments);
            }
            let event = KeptEvent::new(*number, items.at(*number).values).found_by(*probe);
            self.heap_bytes += event.heap_bytes();
            rejoined.insert(*number, event);
        }
    }

    /// Joins some of the kept events again, oldest first.
    fn join_again(
        &mut self,
        mut is_due: impl FnMut(&KeptEvent) -> bool,
        groups: &mut Groups,
        context: &mut JoinContext,
    ) {
        let Some(joiner) = &mut self.joiner else { return };
        let mut due: Vec<&mut KeptEvent> = match &mut self.held {
            Held::Each { rejoined, .. } => rejoined.values_mut().filter(|event| is_due(event)).collect(),
            Held::Latest { by_value, .. } => by_value.values_mut().filter(|event| is_due(event)).collect(),
        };
        due.sort_unstable_by_key(|event| event.number);
        for event in due {
            self.heap_bytes -= event.heap_bytes();
            event.join(usize::from(self.scan), joiner, groups, context);
            self.heap_bytes += event.heap_bytes();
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
            Held::Each {
                rows,
                arguments,
                probes,
                rejoined,
            } => {
                let in_order = rows.len() * size_of::<(u64, Option<Slot>)>() + arguments.len() * size_of::<Value>();
                in_order + probes.len() * size_of::<(u64, Probe)>() + rejoined.len() * size_of::<(u64, KeptEvent)>()
            }
            Held::Latest { by_value, order } => {
                // The table is about two thirds full.
                by_value.len() * size_of::<(Key, KeptEvent)>() * 3 / 2 + order.len() * size_of::<(u64, Key)>()
            }
        };
        held + self.heap_bytes
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.next, self.taken, self.heap_bytes);
        match &mut self.held {
            // No probes are kept, since every event is joined again once its tables have come.
            Held::Each {
                rows,
                arguments,
                rejoined,
                ..
            } => {
                archive.keep_each(rows)?;
                archive.keep_each(arguments)?;
                archive.keep_each(rejoined)
            }
            Held::Latest { by_value, order } => {
                // In order, a snapshot is the same in every run of a simulation.
                let mut in_order: Vec<(Key, KeptEvent)> = by_value.drain().collect();
                in_order.sort_unstable_by_key(|(_, latest)| latest.number);
                let kept = archive.keep_each(&mut in_order);
                by_value.extend(in_order);
                kept?;
                archive.keep_each(order)
            }
        }
    }
}
