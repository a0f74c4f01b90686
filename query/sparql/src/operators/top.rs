//! LIMIT and OFFSET. All rows stay in a range tree, and the slice is a walk from its best end.

use super::Operator;
use crate::dataflow::Context;
use crate::dictionary::{Marks, TermId};
use crate::expression::{Expression, Scope};
use crate::plan::{Relation, Slice, Variable};
use crate::rows::{Bag, Delta, Picker, Row, consolidate};
use crate::{Failure, order, variant};
use foldhash::HashMap;
use gridtide_cells::RangeTree;
use gridtide_instants::{Archive, Kept, keep};
use gridtide_rdf::Term;
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// What a ranking costs besides its rows.
const RANKING_ROWS: usize = 4;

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

/// The rows of which one slice is taken.
#[derive(Default)]
struct Ranking {
    start: i64,
    length: i64,
    /// Every row, with its copies. It has only the columns that rows are sorted by.
    rows: Bag,
    /// Each of `rows` once, in order.
    tree: RangeTree<Ranked>,
    /// The length of all keys in the tree.
    key_bytes: usize,
    /// The rows that have been put out.
    slice: Bag,
}

impl Ranking {
    /// Applies the changes to `rows`, and to the tree where a row's first copy comes or its last copy goes.
    fn update(&mut self, changes: Delta, context: &Context) -> Result<(), Failure> {
        let bytes_before = self.key_bytes;
        let mut key = Vec::new();
        for (row, count) in changes {
            context.meter.steps(8, 0)?;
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
                slice.push((row.clone(), taken));
            }
        }
        slice
    }

    fn rows(&self) -> usize {
        RANKING_ROWS + self.rows.len() + self.slice.len() + self.key_bytes / 64
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.start, self.length, self.key_bytes, self.slice);
        let mut ranked: Vec<Ranked> = self.tree.descending().cloned().collect();
        archive.keep_each(&mut ranked)?;
        if archive.is_loading() {
            for entry in ranked.into_iter().rev() {
                self.tree.insert(entry);
            }
        }
        self.rows.archive(archive)
    }
}

pub(super) struct Top {
    /// Picks the columns that rows are sorted by.
    columns: Picker,
    /// In a template, picks the variant. Each has a ranking of its own.
    variant: Picker,
    /// Picks the output from the sorted columns with the variant after them.
    output: Picker,
    /// An expression in it is over the variant.
    slice: Slice,
    rankings: HashMap<Row, Ranking>,
    /// What the rankings hold together.
    rows: usize,
}

impl Top {
    pub fn new(relation: &Relation, columns: &[Variable], slice: &Slice) -> Top {
        let input = &relation.inputs[0].variables;
        let variant = relation.expression().map(Expression::variables).unwrap_or_default();
        Top {
            columns: Picker::new(columns, input),
            variant: Picker::new(&variant, input),
            output: Picker::new(&relation.variables, &[columns, &variant].concat()),
            slice: match slice {
                Slice::OfVariant(bounds) => Slice::OfVariant(bounds.over(&variant)),
                Slice::Fixed { .. } => slice.clone(),
            },
            rankings: HashMap::default(),
            rows: 0,
        }
    }

    fn new_ranking(&self, variant: &Row, context: &Context) -> Result<Ranking, Failure> {
        let [start, length] = match &self.slice {
            Slice::Fixed { start, length } => [*start, length.unwrap_or(usize::MAX)],
            Slice::OfVariant(bounds) => {
                let bounds = Scope::new(context, variant, 0).stored(bounds)?;
                let count = |position| {
                    Term::of(variant::value(bounds.as_ref()?, position))
                        .value()
                        .parse()
                        .ok()
                };
                let unreadable = || Failure("its OFFSET or LIMIT is no number".to_owned());
                [count(0).ok_or_else(unreadable)?, count(1).ok_or_else(unreadable)?]
            }
        };
        Ok(Ranking {
            start: start.try_into().unwrap_or(i64::MAX),
            length: length.try_into().unwrap_or(i64::MAX),
            ..Ranking::default()
        })
    }
}

impl Operator for Top {
    fn apply(&mut self, inputs: &mut [Delta], context: &mut Context) -> Result<Delta, Failure> {
        let mut by_variant: HashMap<Row, Delta> = HashMap::default();
        for (row, count) in consolidate(std::mem::take(&mut inputs[0])) {
            let changes = by_variant.entry(self.variant.pick(&row)).or_default();
            changes.push((self.columns.pick(&row), count));
        }
        let mut output = Delta::new();
        for (variant, changes) in by_variant {
            let known = self.rankings.remove(&variant);
            self.rows -= known.as_ref().map_or(0, Ranking::rows);
            let mut ranking = match known {
                Some(ranking) => ranking,
                None => self.new_ranking(&variant, context)?,
            };
            ranking.update(changes, context)?;
            for (row, count) in ranking.slice.replace(ranking.current_slice()) {
                output.push((self.output.pick_from_both(&row, &variant), count));
            }
            if ranking.rows.len() > 0 {
                self.rows += ranking.rows();
                self.rankings.insert(variant, ranking);
            }
        }
        Ok(output)
    }

    fn rows(&self) -> usize {
        self.rows
    }

    fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.rows)?;
        for variant in archive.exchange(Vec::from_iter(self.rankings.keys().cloned()))? {
            self.rankings.entry(variant).or_default().archive(archive)?;
        }
        Ok(())
    }

    fn mark(&self, marks: &mut Marks) {
        for (variant, ranking) in &self.rankings {
            marks.mark(variant);
            ranking.rows.mark(marks);
        }
    }
}
