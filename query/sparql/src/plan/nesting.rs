//! Lets templates over windows of different lengths hold their rows once.
//!
//! The rows that several windows need get a column for their [age](crate::nested_triples), and each template reads them
//! through a view of its own window. That works up through filters, bindings, unions and inner joins, as long as they have
//! no parameter. Any other operation, such as a count, has a result of its own for each window.

use super::{JoinKind, Operation, Plan, Relation, Variable, distinct};
use crate::dictionary::TermId;
use foldhash::HashMap;
use gridtide_language::graph::{Extent, with_deep_stack};
use gridtide_model::Millis;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The columns for ages are numbered from here, far above any variable of a query.
const FIRST_AGE_COLUMN: Variable = Variable::MAX / 2;

/// A query group, as far as nesting its window with others goes.
#[derive(Clone)]
pub struct Nestable {
    /// Groups that agree in this have the same instants, and windows that differ only in length.
    pub kind: String,
    pub range: Millis,
    /// In their stored form. None if the group reads all.
    predicates: Option<BTreeSet<String>>,
}

impl Nestable {
    /// Takes one query of each of a group's templates. None if the group must have its window to itself.
    pub fn of(examples: &[Arc<Plan>]) -> Option<Nestable> {
        let query = &examples.first()?.query;
        let [window] = &query.windows[..] else { return None };
        let Extent::Stepped { range, step } = window.extent else {
            return None;
        };
        if !examples.iter().all(|plan| plan.may_be_nested()) {
            return None;
        }
        let mut predicates = BTreeSet::new();
        for plan in examples {
            let read = plan.reads.predicates.iter();
            predicates.extend(read.map(|predicate| plan.constants.text(*predicate).to_owned()));
        }
        let reads_all = examples.iter().any(|plan| plan.reads.is_everything);
        let base = examples[0].base.as_deref();
        Some(Nestable {
            kind: format!(
                "{:?}",
                (&query.streams, window.graph.is_some(), step, query.every, base)
            ),
            range,
            predicates: (!reads_all).then_some(predicates),
        })
    }

    /// Whether this group's window has every triple that the window of `other` has.
    pub fn contains(&self, other: &Nestable) -> bool {
        let reads_as_much = match (&self.predicates, &other.predicates) {
            (Some(own), Some(others)) => own.is_superset(others),
            (own, _) => own.is_none(),
        };
        self.kind == other.kind && self.range >= other.range && reads_as_much
    }

    /// A group is no smaller by this than any that it contains.
    pub fn extent(&self) -> (Millis, usize) {
        (self.range, self.predicates.as_ref().map_or(usize::MAX, BTreeSet::len))
    }
}

impl Plan {
    /// A nested query is stepped at the instants that it skips for its empty window, so nothing may change for it then.
    fn may_be_nested(&self) -> bool {
        let may_change_when_empty = |relation: &Relation| relation.is_volatile() && !needs_a_triple(relation);
        self.query.statics.is_empty()
            && self.unshared_because().is_none()
            && !with_deep_stack(|| self.whole.walk().any(may_change_when_empty))
    }
}

/// Whether a relation has no row while the graphs are empty.
fn needs_a_triple(relation: &Relation) -> bool {
    let inputs = &relation.inputs;
    match &relation.operation {
        Operation::Scan { .. } | Operation::Times { .. } => true,
        Operation::Values { .. } => false,
        Operation::Group { keys, .. } if keys.is_empty() => false,
        Operation::Join {
            kind: JoinKind::Inner, ..
        } => inputs.iter().any(needs_a_triple),
        Operation::Join { .. } | Operation::Closure(_) => needs_a_triple(&inputs[0]),
        _ => inputs.iter().all(needs_a_triple),
    }
}

/// Two relations with the same description make the same rows of the same window.
fn description(relation: &Relation) -> String {
    relation.walk().map(|part| part.outline(&mut |term| term)).collect()
}

/// A `Hold` of one side of a join, by the join's keys.
fn hold_of_side(join: &Relation, side: usize) -> Relation {
    let rows = join.inputs[side].clone();
    let keys = join.inputs[1 - side].join_keys(&rows);
    Relation {
        variables: distinct(keys.iter().chain(&rows.variables).copied()),
        ..rows.then(Operation::Hold(keys))
    }
}

/// Rewrites the cores of a query group's templates.
pub(super) struct Nester {
    /// The graph that the windows are.
    graph: usize,
    /// The term for each window, from the shortest. Their numbers ascend.
    ages: Vec<TermId>,
    /// The windows that need each relation that could be aged, by its description.
    readers: HashMap<String, BTreeSet<usize>>,
    next_column: Variable,
}

impl Nester {
    pub fn new(graph: usize, ages: Vec<TermId>) -> Nester {
        Nester {
            graph,
            ages,
            readers: HashMap::default(),
            next_column: FIRST_AGE_COLUMN,
        }
    }

    /// Notes what a core over `window` could share. All cores are surveyed before any is rewritten.
    pub fn survey(&mut self, core: &Relation, window: usize) {
        for relation in core.walk() {
            let mut descriptions: Vec<String> = self.side_holds(relation).map(|(_, hold)| description(&hold)).collect();
            if self.can_be_aged(relation) {
                descriptions.push(description(relation));
            }
            for description in descriptions {
                self.readers.entry(description).or_default().insert(window);
            }
        }
    }

    /// Makes a relation read `window` from the nested windows.
    pub fn rewrite(&mut self, mut relation: Relation, window: usize) -> Relation {
        if self.can_be_aged(&relation) && (relation.inputs.is_empty() || self.is_shared(&relation)) {
            return self.view(relation, window);
        }
        let shared_side = self.side_holds(&relation).find(|(_, hold)| self.is_shared(hold));
        let mut inputs = std::mem::take(&mut relation.inputs);
        if let Some((side, _)) = &shared_side {
            inputs.remove(*side);
        }
        relation.inputs = inputs.into_iter().map(|input| self.rewrite(input, window)).collect();
        // The side that is held elsewhere is always the right one.
        relation
            .inputs
            .extend(shared_side.map(|(_, hold)| self.view(hold, window)));
        relation
    }

    fn can_be_aged(&self, relation: &Relation) -> bool {
        relation.walk().all(|part| match part.operation {
            Operation::Scan { graph, .. } => graph == self.graph,
            Operation::Times { .. } | Operation::Union | Operation::Hold(_) => true,
            Operation::Filter(_)
            | Operation::Extend(..)
            | Operation::Join {
                kind: JoinKind::Inner, ..
            } => !part.is_volatile(),
            _ => false,
        })
    }

    /// If `relation` is a join: the sides that it could read from a `Hold` of aged rows, each with that `Hold`.
    fn side_holds<'a>(&'a self, relation: &'a Relation) -> impl Iterator<Item = (usize, Relation)> + 'a {
        let sides: &[usize] = match relation.operation {
            _ if relation.is_recomputed() => &[],
            Operation::Join {
                kind: JoinKind::Inner, ..
            } => &[1, 0],
            Operation::Join { .. } => &[1],
            _ => &[],
        };
        let ageable = sides.iter().filter(|side| self.can_be_aged(&relation.inputs[**side]));
        ageable.map(|side| (*side, hold_of_side(relation, *side)))
    }

    fn is_shared(&self, relation: &Relation) -> bool {
        self.readers[&description(relation)].len() > 1
    }

    /// The rows of `relation` in `window`, taken from aged rows that reach as far back as any reader's window.
    fn view(&mut self, relation: Relation, window: usize) -> Relation {
        let oldest = self.readers[&description(&relation)].last().copied().unwrap_or(window);
        let column = self.new_column();
        Relation {
            operation: Operation::Within(self.ages[window]),
            variables: relation.variables.clone(),
            certain: relation.certain.clone(),
            order: relation.order,
            inputs: vec![self.aged(relation, column, oldest)],
        }
    }

    fn new_column(&mut self) -> Variable {
        self.next_column += 1;
        self.next_column
    }

    /// The rows of `relation` up to the age `oldest`, with their ages in one more column.
    fn aged(&mut self, mut relation: Relation, column: Variable, oldest: usize) -> Relation {
        let inputs = std::mem::take(&mut relation.inputs);
        if let Operation::Join { .. } = relation.operation {
            let mut join = relation.clone();
            for input in inputs {
                let own_column = self.new_column();
                join.inputs.push(self.aged(input, own_column, oldest));
                join.variables.push(own_column);
                join.certain.push(own_column);
            }
            relation.operation = Operation::Older;
            relation.inputs = vec![join];
        } else if inputs.is_empty() {
            relation.operation = Operation::AgedScan {
                read: Box::new(relation.operation),
                ages: self.ages[..=oldest].to_vec(),
            };
        } else {
            relation.inputs = inputs
                .into_iter()
                .map(|input| self.aged(input, column, oldest))
                .collect();
        }
        relation.variables.push(column);
        relation.certain.push(column);
        relation
    }
}
