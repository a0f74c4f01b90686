//! Finds out whether a query can be split over workers.
//!
//! It can if one variable, the key, is the subject or object of every pattern that reads a window. Then all triples of
//! a row have the same term there, and the worker that has that term's share can make the row alone.

use super::relation::{JoinKind, Operation, Relation, Slice, Slot, Variable};

#[derive(Debug)]
pub(crate) struct Partition {
    pub key: Variable,
    /// What each worker computes.
    pub local: Relation,
    /// What the coordinator makes of the sum of the workers' rows.
    pub merged: Relation,
}

struct Splitter<'a> {
    key: Variable,
    /// For each graph, whether a window fills it.
    has_window: &'a [bool],
}

/// A place at which a plan can be split.
struct Cut {
    key: Variable,
    /// How far down the plan's chain the workers' part begins.
    depth: usize,
}

/// Splits a plan, if it can be split. `whole` must not have been pruned.
pub(super) fn partition(whole: &Relation, has_window: &[bool]) -> Option<Partition> {
    let Cut { key, mut depth } = highest_cut(whole, has_window)?;
    let chain: Vec<&Relation> = whole.chain().collect();
    while depth > 0 && goes_row_by_row(chain[depth - 1]) {
        depth -= 1;
    }
    let mut local = chain[depth].clone();
    Splitter { key, has_window }.mark_scans(&mut local);
    // The global top k lies within the union of the local ones.
    if depth > 0
        && let Operation::Top {
            columns,
            slice: Slice::Fixed {
                start,
                length: Some(length),
            },
        } = &chain[depth - 1].operation
    {
        local = local.then(Operation::Top {
            columns: columns.clone(),
            slice: Slice::Fixed {
                start: 0,
                length: Some(start.saturating_add(*length)),
            },
        });
    }

    let mut merged = whole.clone();
    merged.prune(&whole.variables);
    let reported = merged.descend(depth);
    reported.operation = Operation::Reported;
    reported.inputs = Vec::new();

    let mut local = Relation { order: None, ..local }.project(&reported.variables);
    local.prune(&reported.variables);
    Some(Partition { key, local, merged })
}

/// The cut that leaves least to the coordinator. A key must be in every scan of a window, so only the variables of the
/// first such scan are tried.
fn highest_cut(whole: &Relation, has_window: &[bool]) -> Option<Cut> {
    let is_windowed =
        |relation: &&Relation| matches!(relation.operation, Operation::Scan { graph, .. } if has_window[graph]);
    let first_scan = whole.walk().find(is_windowed)?;
    let cut_by = |key: Variable| {
        let splitter = Splitter { key, has_window };
        let depth = whole.chain().position(|relation| splitter.splits(relation))?;
        Some(Cut { key, depth })
    };
    first_scan
        .variables
        .iter()
        .copied()
        .filter_map(cut_by)
        .min_by_key(|cut| cut.depth)
}

/// Whether an operation takes each row on its own, so that the workers can do it without the key.
fn goes_row_by_row(relation: &Relation) -> bool {
    let is_row_wise = matches!(
        relation.operation,
        Operation::Union | Operation::Filter(_) | Operation::Extend(..) | Operation::Template { .. }
    );
    is_row_wise && !relation.is_volatile()
}

impl Splitter<'_> {
    fn place_of_key(&self, pattern: &[Slot; 3]) -> Option<usize> {
        [0, 2]
            .into_iter()
            .find(|place| pattern[*place] == Slot::Variable(self.key))
    }

    /// Whether every worker would compute all of `relation`.
    fn is_static(&self, relation: &Relation) -> bool {
        relation.walk().all(|below| match below.operation {
            Operation::Scan { graph, .. } => !self.has_window[graph],
            _ => !below.is_volatile(),
        })
    }

    /// Whether every worker would compute just the rows whose key is in its share.
    fn splits(&self, relation: &Relation) -> bool {
        let inputs = &relation.inputs;
        if !relation.certain.contains(&self.key) || relation.is_volatile() {
            return false;
        }
        match &relation.operation {
            Operation::Scan { graph, pattern, .. } => self.has_window[*graph] && self.place_of_key(pattern).is_some(),
            Operation::Join { kind, .. } if self.is_static(&inputs[0]) => {
                *kind == JoinKind::Inner && self.splits(&inputs[1])
            }
            Operation::Join { .. } => {
                self.splits(&inputs[0]) && (self.is_static(&inputs[1]) || self.splits(&inputs[1]))
            }
            Operation::Union
            | Operation::Filter(_)
            | Operation::Extend(..)
            | Operation::Distinct
            | Operation::Group { .. } => inputs.iter().all(|input| self.splits(input)),
            _ => false,
        }
    }

    /// Tells each scan of a window where its key is.
    fn mark_scans(&self, relation: &mut Relation) {
        if let Operation::Scan { graph, pattern, key } = &mut relation.operation {
            *key = if self.has_window[*graph] {
                self.place_of_key(pattern)
            } else {
                None
            };
        }
        for input in &mut relation.inputs {
            self.mark_scans(input);
        }
    }
}
