//! From the changes to a query's rows to what it emits.

use crate::derived::check_triples;
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::rows::{Bag, Delta, Row, consolidate};
use crate::{Failure, Form, Plan, order};
use bytes::Bytes;
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept};
use gridtide_instants::{MAX_RESULT_ROWS, check_result_bytes};
use gridtide_language::graph::Emission;
use gridtide_model::ResultKind;
use gridtide_rdf::Table;
use std::collections::hash_map::Entry;

pub(crate) struct Emitter {
    emission: Emission,
    is_ask: bool,
    /// Whether the results become a stream's events, so that each triple must fit an event.
    makes_stream: bool,
    /// How many columns at the start of a row are not shown: 1 for the key of an ORDER BY, and otherwise 0.
    hidden: usize,
    /// For RSTREAM: the present result.
    rows: Bag,
    /// For RSTREAM: `rows`, encoded.
    table: Bytes,
}

impl Emitter {
    pub fn new(plan: &Plan) -> Emitter {
        let emitter = Emitter::of(plan.query.emission, plan.form, plan.whole.order.is_some());
        Emitter {
            makes_stream: plan.query.into.is_some(),
            ..emitter
        }
    }

    pub fn of(emission: Emission, form: Form, is_ordered: bool) -> Emitter {
        Emitter {
            emission,
            is_ask: form == Form::Ask,
            makes_stream: false,
            hidden: usize::from(is_ordered),
            rows: Bag::default(),
            table: Bytes::new(),
        }
    }

    /// For an instant that is not wanted, the table is the whole result under RSTREAM, and otherwise empty.
    pub fn emit(
        &mut self,
        changes: Delta,
        is_wanted: bool,
        dictionary: &Dictionary,
    ) -> Result<(ResultKind, Bytes), Failure> {
        let had_rows = !self.table.is_empty();
        let table = match self.emission {
            Emission::Whole if changes.is_empty() => self.table.clone(),
            Emission::Whole => {
                self.rows.apply(changes);
                self.table = encode(self.rows.iter(), self.hidden, true, dictionary)?;
                self.table.clone()
            }
            _ if !is_wanted => Bytes::new(),
            emission => {
                let sign = if emission == Emission::Added { 1 } else { -1 };
                let rows = self.net(changes, sign, dictionary);
                let counted = rows.iter().map(|(row, count)| (row, *count));
                encode(counted, self.hidden, true, dictionary)?
            }
        };
        if self.makes_stream && is_wanted {
            check_triples(&table)?;
        }
        let is_shown = had_rows || !table.is_empty() || (self.is_ask && self.emission == Emission::Whole);
        let kind = if !is_wanted {
            ResultKind::Baseline
        } else if is_shown {
            ResultKind::Shown
        } else {
            ResultKind::Quiet
        };
        Ok((kind, table))
    }

    /// The rows that came, or for a negative sign the rows that went. A row that only moved in the order did neither.
    fn net(&self, changes: Delta, sign: i64, dictionary: &Dictionary) -> Delta {
        let mut rows = consolidate(changes);
        for (_, count) in &mut rows {
            *count *= sign;
        }
        if self.hidden > 0 {
            let mut visible = Bag::default();
            visible.apply(rows.iter().map(|(row, count)| (row[1..].into(), *count)));
            rows.sort_unstable_by_key(|(row, _)| dictionary.text(row[0]));
            for (row, count) in rows.iter_mut().filter(|(_, count)| *count > 0) {
                *count = visible.count(&row[1..]).clamp(0, *count);
                visible.add(row[1..].into(), -*count);
            }
        }
        rows.retain(|(_, count)| *count > 0);
        rows
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.table = archive.exchange(self.table.to_vec())?.into();
        self.rows.archive(archive)
    }

    pub fn mark(&self, marks: &mut Marks) {
        self.rows.mark(marks);
    }
}

/// Encodes the rows as a [`Table`], without their first `hidden` columns. If `is_sorted`, the rows are ordered by those
/// columns and then by their terms.
pub(crate) fn encode<'a>(
    rows: impl Iterator<Item = (&'a Row, i64)>,
    hidden: usize,
    is_sorted: bool,
    dictionary: &Dictionary,
) -> Result<Bytes, Failure> {
    let mut numbers: HashMap<TermId, u32> = HashMap::default();
    let mut terms: Vec<&str> = Vec::new();
    let mut keys = Vec::new();
    let mut cells = Vec::new();
    let mut counts = Vec::new();
    let mut width = 0;
    for (row, count) in rows {
        // A table numbers its terms from 1, and has 0 for an unbound cell.
        let mut number = |term: TermId| match numbers.entry(term) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) if term.is_bound() => {
                terms.push(dictionary.text(term));
                *place.insert(terms.len() as u32)
            }
            Entry::Vacant(place) => *place.insert(0),
        };
        keys.extend(row[..hidden].iter().map(|key| dictionary.text(*key)));
        cells.extend(row[hidden..].iter().map(|term| number(*term)));
        counts.push(count);
        width = row.len() - hidden;
    }
    let total = counts.iter().fold(0i64, |total, count| total.saturating_add(*count));
    // Sorting and encoding each copy the terms, so those are measured first.
    check_result_bytes(terms.iter().map(|term| term.len()).sum())?;
    let mut table = Table {
        width,
        terms,
        cells,
        counts,
    };
    if is_sorted && total > MAX_RESULT_ROWS {
        return Err(Failure(format!(
            "a result has {total} rows, and the limit is {MAX_RESULT_ROWS}; look for a cross product in `query explain`"
        )));
    }
    if is_sorted && table.counts.len() > 1 {
        sort(&mut table, &keys);
    }
    let encoded = table.encode();
    check_result_bytes(encoded.len())?;
    Ok(encoded.into())
}

/// Sorts the rows by their `keys`, if they have any, and then by their terms.
fn sort(table: &mut Table, keys: &[&str]) {
    renumber_in_order(table);
    let mut rows: Vec<_> = table
        .counted()
        .enumerate()
        .map(|(row, (cells, count))| (keys.get(row), cells, count))
        .collect();
    rows.sort_unstable();
    let cells = rows.iter().flat_map(|(_, cells, _)| *cells).copied().collect();
    let counts = rows.iter().map(|(.., count)| *count).collect();
    table.cells = cells;
    table.counts = counts;
}

/// Puts the table's terms in order once, so that its rows compare as numbers.
fn renumber_in_order(table: &mut Table) {
    let mut by_rank: Vec<usize> = (0..table.terms.len()).collect();
    if table.terms.iter().all(|term| term.starts_with('<')) {
        by_rank.sort_unstable_by_key(|term| table.terms[*term]);
    } else {
        by_rank.sort_by_cached_key(|term| order::key(table.terms[*term]));
    }
    let mut ranks = vec![0; by_rank.len() + 1];
    for (term, rank) in by_rank.iter().zip(1..) {
        ranks[term + 1] = rank;
    }
    table.terms = by_rank.iter().map(|term| table.terms[*term]).collect();
    for cell in &mut table.cells {
        *cell = ranks[*cell as usize];
    }
}
