//! LIMIT and OFFSET. All rows stay in a range tree, and the slice is a walk from its best end.

use super::Operator;
use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::plan::{Relation, Variable};
use crate::rows::{Bag, Delta, Picker, Row, consolidate};
use crate::{Failure, order};
use gridtide_cells::RangeTree;
use gridtide_instants::{Archive, Kept, keep};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

#[derive(Clone, Serialize, Deserialize)]
struct Ranked {
    key: Box<[u8]>,
    row: Row,
}

/// The tree has its greatest entry first, so the order of the keys is reversed.
impl Ord for Ranked {
    fn cmp(&self, other: &Ranked) -> Ordering {
        other.key.cmp(&self.key)
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Ranked) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Ranked) -> bool {
        self.key == other.key
    }
}

impl Eq for Ranked {}

pub(super) struct Top {
    /// Picks the columns that rows are sorted by. `rows` and `tree` hold rows in that form.
    columns: Picker,
    output: Picker,
    start: i64,
    length: i64,
    /// Every row of the input, with its copies.
    rows: Bag,
    /// Each of `rows` once, in order.
    tree: RangeTree<Ranked>,
    /// The length of all keys in the tree.
    key_bytes: usize,
    /// The rows that have been put out.
    slice: Bag,
}

impl Top {
    pub fn new(relation: &Relation, columns: &[Variable], start: usize, length: Option<usize>) -> Top {
        let count = |rows: usize| rows.try_into().unwrap_or(i64::MAX);
        Top {
            columns: Picker::new(columns, &relation.inputs[0].variables),
            output: Picker::new(&relation.variables, columns),
            start: count(start),
            length: length.map_or(i64::MAX, count),
            rows: Bag::default(),
            tree: RangeTree::default(),
            key_bytes: 0,
            slice: Bag::default(),
        }
    }

    /// Applies the changes to `rows`, and to the tree where a row's first copy comes or its last copy goes.
    fn update(&mut self, changes: Delta, context: &Context) -> Result<(), Failure> {
        let bytes_before = self.key_bytes;
        let mut key = Vec::new();
        for (row, count) in changes {
            context.meter.steps(8, 0)?;
            let row = self.columns.pick(&row);
            let before = self.rows.add(row.clone(), count);
            if before != 0 && before + count != 0 {
                continue;
            }
            let text = |term: &TermId| term.is_bound().then(|| context.dictionary.text(*term));
            let row_bytes: usize = row.iter().filter_map(text).map(str::len).sum();
            context.meter.read_text(row_bytes)?;
            let grown_bytes = self.key_bytes.saturating_sub(bytes_before);
            // The key is written, and then copied into the tree.
            context.meter.check_bytes(grown_bytes + 2 * row_bytes)?;
            key.clear();
            for term in &row {
                order::write_key(&mut key, text(term));
            }
            let ranked = Ranked {
                key: key[..].into(),
                row,
            };
            if before == 0 {
                self.key_bytes += key.len();
                self.tree.insert(ranked);
            } else {
                self.key_bytes -= key.len();
                self.tree.remove(&ranked);
            }
        }
        Ok(())
    }

    /// The rows that are in the slice now.
    fn current_slice(&self) -> Delta {
        let mut slice = Delta::new();
        let mut to_skip = self.start;
        let mut to_take = self.length;
        for Ranked { row, .. } in self.tree.descending() {
            if to_take == 0 {
                break;
            }
            let copies = self.rows.count(row);
            let taken = (copies - to_skip).clamp(0, to_take);
            to_skip = (to_skip - copies).max(0);
            to_take -= taken;
            if taken > 0 {
                slice.push((self.output.pick(row), taken));
            }
        }
        slice
    }
}

impl Operator for Top {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        if inputs[0].is_empty() {
            return Ok(Delta::new());
        }
        let changes = consolidate(std::mem::take(&mut inputs[0]));
        self.update(changes, context)?;
        let slice = self.current_slice();
        Ok(self.slice.replace(slice))
    }

    fn rows(&self) -> usize {
        self.rows.len() + self.slice.len() + self.key_bytes / 64
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.key_bytes, self.slice);
        let mut ranked: Vec<Ranked> = self.tree.descending().cloned().collect();
        archive.keep_each(&mut ranked)?;
        if archive.is_loading() {
            for entry in ranked.into_iter().rev() {
                self.tree.insert(entry);
            }
        }
        self.rows.archive(archive)
    }

    fn mark(&self, marks: &mut Marks) {
        self.rows.mark(marks);
    }
}
