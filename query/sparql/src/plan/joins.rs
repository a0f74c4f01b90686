//! The order of joins and the place of filters. There are no statistics, so both follow from the patterns alone.

use super::hidden_joins::equated;
use super::relation::{JoinKind, Operation, Relation, Slot, Variable, common};
use crate::expression::{Expression, Function};

/// The order of joins heeds this many equations between variables, since each is looked at for every pair of parts.
const MAX_EQUATIONS: usize = 16;

/// The variables on each side of an equation.
type Equation = [Vec<Variable>; 2];

/// An operand of the join, or several that have been joined already.
struct Part {
    relation: Relation,
    /// The subjects of the part's triple patterns.
    subjects: Vec<Slot>,
    /// How many terms and filters narrow the part. A constant subject counts twice.
    constraints: usize,
}

/// How two parts are related. The closest are joined first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    SameSubject,
    LinkToSubject,
    CommonVariable,
    Equation,
    Unrelated,
}

impl Part {
    fn new(relation: Relation) -> Part {
        let mut subjects = Vec::new();
        let mut constraints = 0;
        match &relation.operation {
            Operation::Scan { pattern, .. } => {
                let [subject, _, object] = *pattern;
                subjects.push(subject);
                constraints = 2 * usize::from(subject.constant().is_some()) + usize::from(object.constant().is_some());
            }
            Operation::Values { .. } => constraints = 2,
            _ => {}
        }
        Part {
            relation,
            subjects,
            constraints,
        }
    }

    fn binds_all(&self, variables: &[Variable]) -> bool {
        variables
            .iter()
            .all(|variable| self.relation.certain.contains(variable))
    }

    fn distance(&self, other: &Part, equations: &[Equation]) -> Distance {
        let distance_by = |variable: Variable| {
            let is_subject_of = |part: &Part| part.subjects.contains(&Slot::Variable(variable));
            match (is_subject_of(self), is_subject_of(other)) {
                (true, true) => Distance::SameSubject,
                (true, false) | (false, true) => Distance::LinkToSubject,
                (false, false) => Distance::CommonVariable,
            }
        };
        let shared = common(&self.relation.variables, &other.relation.variables);
        let links = |[first, second]: &Equation| {
            self.binds_all(first) && other.binds_all(second) || self.binds_all(second) && other.binds_all(first)
        };
        match shared.into_iter().map(distance_by).min() {
            Some(distance) => distance,
            None if equations.iter().any(links) => Distance::Equation,
            None => Distance::Unrelated,
        }
    }

    /// Takes from `filters` those that the part can decide alone, and applies them.
    fn filter(mut self, filters: &mut Vec<Expression>) -> Part {
        let certain = self.relation.certain.clone();
        let is_ready = |filter: &mut Expression| !filter.is_volatile() && filter.reads_only(&certain);
        for filter in filters.extract_if(.., is_ready) {
            self.relation = filtered(self.relation, filter);
            self.constraints += 1;
        }
        self
    }
}

/// The join of all `relations`, with each filter as far down as it can go.
pub(super) fn join_all(relations: Vec<Relation>, mut filters: Vec<Expression>) -> Relation {
    let mut parts = Vec::new();
    for relation in relations {
        parts.push(Part::new(relation).filter(&mut filters));
    }
    let equations = filters.iter().filter_map(equated).take(MAX_EQUATIONS);
    let equations: Vec<Equation> = equations.map(|sides| sides.map(Expression::variables)).collect();
    while parts.len() > 1 {
        let (first, second) = best_pair(&parts, &equations);
        let right = parts.remove(second);
        let left = parts.remove(first);
        let joined = Part {
            relation: left.relation.join(JoinKind::Inner, right.relation, None),
            subjects: [left.subjects, right.subjects].concat(),
            constraints: left.constraints + right.constraints,
        };
        parts.insert(first, joined.filter(&mut filters));
    }
    let joined = parts.pop().map_or_else(Relation::unit, |part| part.relation);
    filters.into_iter().fold(joined, filtered)
}

/// The indexes, in order, of the two parts to join next: the closest pair, and of those the most constrained.
fn best_pair(parts: &[Part], equations: &[Equation]) -> (usize, usize) {
    let pairs = (0..parts.len()).flat_map(|first| (first + 1..parts.len()).map(move |second| (first, second)));
    let cost = |&(first, second): &(usize, usize)| {
        let constraints = parts[first].constraints + parts[second].constraints;
        (
            parts[first].distance(&parts[second], equations),
            std::cmp::Reverse(constraints),
        )
    };
    pairs.min_by_key(cost).expect("there are two parts")
}

/// `relation` with a filter on it. An inner join tests its pairs itself, so that the pairs that fail are never made.
pub(super) fn filtered(mut relation: Relation, filter: Expression) -> Relation {
    match &mut relation.operation {
        Operation::Join {
            kind: JoinKind::Inner,
            condition,
        } if !filter.is_volatile() => {
            let conjuncts = condition.take().into_iter().chain([filter]).collect();
            *condition = Some(Expression::Call(Function::And, conjuncts));
            relation
        }
        _ => relation.then(Operation::Filter(filter)),
    }
}
