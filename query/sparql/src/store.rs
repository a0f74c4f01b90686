//! The triples that a query sees: for each of its graphs, a table of subjects and objects for each predicate.

use crate::counts::{Counts, Occurrences};
use crate::dictionary::{Marks, TermId};
use crate::nested_triples::NestedTriples;
use crate::packed::{Held, Packed};
use crate::rows::as_rows;
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept, Spill};
use gridtide_model::Millis;
use itertools::Itertools;
use std::cell::OnceCell;
use std::collections::hash_map::Entry;

pub(crate) type Triple = [TermId; 3];
/// A subject and an object.
pub(crate) type Pair = [TermId; 2];

#[derive(Default)]
pub(crate) struct Table {
    /// How many copies there are of each pair. A graph is a set, but a triple may have come in several events.
    counts: Counts<2>,
    /// What the set has gained and lost since the last instant.
    pub changes: Vec<(Pair, i64)>,
    /// The pairs by subject and by object, built on demand. Only what is not incremental needs them.
    indexes: [OnceCell<HashMap<TermId, Vec<Pair>>>; 2],
}

impl Table {
    /// The pairs that have the subject and the object that are given, and perhaps others. If both are given, only the
    /// subject is looked up.
    pub fn candidates(&self, ends: [Option<TermId>; 2]) -> Box<dyn Iterator<Item = Pair> + '_> {
        let Some((end, term)) = ends.into_iter().enumerate().find_map(|(end, term)| Some((end, term?))) else {
            return Box::new(self.counts.keys());
        };
        let index = self.indexes[end].get_or_init(|| {
            let mut index: HashMap<TermId, Vec<Pair>> = HashMap::default();
            for pair in self.counts.keys() {
                index.entry(pair[end]).or_default().push(pair);
            }
            index
        });
        Box::new(index.get(&term).into_iter().flatten().copied())
    }
}

/// Within one step no change may undo another. So all that comes is inserted before anything is removed, or else
/// [`Store::cancel_changes`] follows.
pub(crate) struct Store {
    graphs: Vec<HashMap<TermId, Table>>,
    /// The graphs and predicates of the tables that have changes.
    pub changed: Vec<(usize, TermId)>,
    /// A table for each window, if the query asks for times, and otherwise empty.
    times: Vec<Counts<3, Occurrences>>,
    /// Takes the place of `times` once a triple that another entails may lose a newer source before an older one. A row
    /// is the triple and then its source, with the source's copies, and their latest time as its matches.
    pub times_by_source: Option<Vec<Packed>>,
    /// The triples that have entered or left a window since the last instant, each with its latest time until then.
    pub retimed: HashMap<Triple, Option<Millis>>,
    /// Nested windows are held here, and have no tables.
    pub nested: Option<NestedTriples>,
    /// The memory that the tables take.
    bytes: usize,
    packs_from: usize,
}

impl Store {
    pub fn new(graphs: usize, timed_windows: usize, packs_from: usize) -> Store {
        let graphs = (0..graphs).map(|_| HashMap::default()).collect();
        Store {
            graphs,
            changed: Vec::new(),
            times: (0..timed_windows).map(|_| Counts::default()).collect(),
            times_by_source: None,
            retimed: HashMap::default(),
            nested: None,
            bytes: 0,
            packs_from,
        }
    }

    /// What the store holds, in rows.
    pub fn rows(&self) -> usize {
        let by_source = self.times_by_source.iter().flatten().map(Packed::bytes);
        let timed: usize = self.times.iter().map(Counts::bytes).chain(by_source).sum();
        as_rows(self.bytes + timed) + self.nested.as_ref().map_or(0, NestedTriples::rows)
    }

    pub fn tables(&self, graph: usize) -> &HashMap<TermId, Table> {
        &self.graphs[graph]
    }

    /// The triples that are held, each once for every graph that has it.
    pub fn triples(&self) -> impl Iterator<Item = Triple> {
        let in_tables = self.graphs.iter().flatten().flat_map(|(predicate, table)| {
            let pairs = table.counts.keys();
            pairs.map(|[subject, object]| [subject, *predicate, object])
        });
        let nested = self.nested.iter().flat_map(|nested| nested.iter(None));
        in_tables.chain(nested.map(|(triple, _)| triple))
    }

    /// What the present changes have added to [`Store::triples`].
    pub fn inserted(&self) -> impl Iterator<Item = Triple> {
        self.changed_by(1)
    }

    /// What the present changes have taken from [`Store::triples`].
    pub fn removed(&self) -> impl Iterator<Item = Triple> {
        self.changed_by(-1)
    }

    fn changed_by(&self, sign: i64) -> impl Iterator<Item = Triple> {
        let in_tables = self.changed.iter().flat_map(|&(graph, predicate)| {
            let changes = self.graphs[graph][&predicate].changes.iter();
            changes.map(move |&([subject, object], change)| ([subject, predicate, object], change))
        });
        let shifts = self.nested.iter().flat_map(|nested| nested.shifts(None));
        let nested = shifts.map(|shift| {
            let change = i64::from(shift.after.is_some()) - i64::from(shift.before.is_some());
            (shift.triple, change)
        });
        let changes = in_tables.chain(nested);
        changes.filter_map(move |(triple, change)| (change == sign).then_some(triple))
    }

    /// Inserts one copy of a triple, or removes one.
    #[inline]
    pub fn change(&mut self, graph: usize, [subject, predicate, object]: Triple, is_inserted: bool) {
        let table = self.graphs[graph].entry(predicate).or_default();
        self.bytes -= table.counts.bytes();
        let change = |copies: u32| if is_inserted { copies + 1 } else { copies - 1 };
        let copies_before = table.counts.update([subject, object], self.packs_from, change);
        self.bytes += table.counts.bytes();
        if copies_before != u32::from(!is_inserted) {
            return;
        }
        if table.changes.is_empty() {
            self.changed.push((graph, predicate));
            table.indexes = Default::default();
        }
        let change = if is_inserted { 1 } else { -1 };
        table.changes.push(([subject, object], change));
    }

    /// Leaves out the present changes that undo each other.
    pub fn cancel_changes(&mut self) {
        for (graph, predicate) in &self.changed {
            let table = self.graphs[*graph]
                .get_mut(predicate)
                .expect("a table stays while it has changes");
            let changes = &mut table.changes;
            changes.sort_unstable_by_key(|([subject, object], _)| (subject.0, object.0));
            changes.dedup_by(|(pair, change), (kept, sum)| {
                if pair == kept {
                    *sum += *change;
                }
                pair == kept
            });
            changes.retain(|(_, sum)| *sum != 0);
        }
    }

    /// From now on, times are kept by the sources of their triples. No window may have a triple in the store.
    pub fn keep_times_by_source(&mut self) {
        self.times_by_source = Some(self.times.iter().map(|_| Packed::new(6, true).keyed_by(3)).collect());
    }

    /// Notes that a triple enters a window with this time, or with none, that a copy of it leaves. `source` is the triple of
    /// the window that entails it, or is itself. The oldest copy of a source leaves first, or else all do.
    pub fn time(&mut self, window: usize, triple: Triple, source: Triple, entering: Option<Millis>) {
        if self.times.is_empty() {
            return;
        }
        if !self.retimed.contains_key(&triple) {
            self.retimed.insert(triple, self.latest_time(triple));
        }
        if let Some(by_source) = &mut self.times_by_source {
            by_source[window].update([triple, source].as_flattened(), |held| Held {
                copies: held.copies + if entering.is_some() { 1 } else { -1 },
                matches: entering.map_or(held.matches, |time| time.0),
            });
            return;
        }
        self.times[window].update(triple, usize::MAX, |Occurrences { copies, latest }| Occurrences {
            copies: if entering.is_some() { copies + 1 } else { copies - 1 },
            latest: entering.unwrap_or(latest),
        });
    }

    pub fn latest_time(&self, triple: Triple) -> Option<Millis> {
        if let Some(by_source) = &self.times_by_source {
            let rows = by_source.iter().flat_map(|times| times.starting_with(&triple));
            return rows.map(|(_, held)| Millis(held.matches)).max();
        }
        self.times
            .iter()
            .filter_map(|times| times.get(triple))
            .map(|occurrences| occurrences.latest)
            .max()
    }

    /// Each triple that the windows hold or held, with its latest time before the present changes.
    pub fn times_before(&self) -> HashMap<Triple, Option<Millis>> {
        let by_source = self
            .times_by_source
            .iter()
            .flatten()
            .flat_map(|times| times.starting_with(&[]));
        let triples = self
            .times
            .iter()
            .flat_map(Counts::keys)
            .chain(by_source.map(|(row, _)| [row[0], row[1], row[2]]).dedup());
        let mut times: HashMap<_, _> = triples.map(|triple| (triple, self.latest_time(triple))).collect();
        times.extend(&self.retimed);
        times
    }

    pub fn forget_changes(&mut self) {
        if let Some(nested) = &mut self.nested {
            nested.forget_changes();
        }
        if !self.retimed.is_empty() {
            self.retimed = HashMap::default();
        }
        for (graph, predicate) in self.changed.drain(..) {
            if let Entry::Occupied(mut table) = self.graphs[graph].entry(predicate) {
                table.get_mut().changes.clear();
                if table.get().counts.is_empty() {
                    self.bytes -= table.remove().counts.bytes();
                }
            }
        }
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        for tables in &mut self.graphs {
            for predicate in archive.exchange(Vec::from_iter(tables.keys().copied()))? {
                tables.entry(predicate).or_default().counts.archive(archive)?;
            }
        }
        for times in &mut self.times {
            times.archive(archive)?;
        }
        if archive.exchange(self.times_by_source.is_some())? && archive.is_loading() {
            self.keep_times_by_source();
        }
        for times in self.times_by_source.iter_mut().flatten() {
            times.archive(archive)?;
        }
        if let Some(nested) = &mut self.nested {
            nested.archive(archive)?;
        }
        self.count_bytes();
        Ok(())
    }

    fn count_bytes(&mut self) {
        self.bytes = self
            .graphs
            .iter()
            .flat_map(HashMap::values)
            .map(|table| table.counts.bytes())
            .sum();
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        for table in self.graphs.iter_mut().flat_map(HashMap::values_mut) {
            table.counts.spill(spill)?;
        }
        self.count_bytes();
        for times in &mut self.times {
            times.spill(spill)?;
        }
        for times in self.times_by_source.iter_mut().flatten() {
            times.spill(spill)?;
        }
        self.nested.as_mut().map_or(Ok(()), |nested| nested.spill(spill))
    }

    pub fn mark(&self, marks: &mut Marks) {
        if let Some(nested) = &self.nested {
            nested.mark(marks);
        }
        for times in &self.times {
            times.mark(marks);
        }
        for times in self.times_by_source.iter().flatten() {
            times.mark(marks);
        }
        marks.mark(self.retimed.keys().flatten());
        for (predicate, table) in self.graphs.iter().flatten() {
            marks.mark([predicate]);
            marks.mark(table.changes.iter().flat_map(|(pair, _)| pair));
            table.counts.mark(marks);
        }
    }
}
