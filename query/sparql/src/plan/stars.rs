//! Finds the parts of a plan that can match a trip, or an event of own columns, as one row.
//!
//! A *star* is some patterns with one subject, and the filters on them. A row has one value at most for each predicate, so it
//! matches a star at once, with no triples and no join. The star's patterns stay beside it, for the triples of graphs.

use super::relation::{JoinKind, Operation, Relation, Slot, Variable, distinct, variables_in};
use super::{Plan, graphs_with_windows};
use crate::dictionary::{Dictionary, TermId};
use crate::expression::Expression;
use gridtide_language::graph::Extent;
use gridtide_rdf::row;
use itertools::Itertools;
use std::sync::Arc;

/// A predicate's number is sent as one byte.
const MAX_PREDICATES: usize = 256;

#[derive(Debug)]
pub(crate) struct Stars {
    /// The plan's tree, with a leaf for each star.
    pub root: Relation,
    /// The predicates that the stars read. Elsewhere they are known by their indexes here.
    pub predicates: Vec<TermId>,
    pub all: Vec<Star>,
}

#[derive(Debug)]
pub(crate) struct Star {
    pub graph: usize,
    /// A row must have a value for each of these predicates, which passes the test.
    pub tests: Vec<(usize, Test)>,
    /// For each column, the predicate that has its value. None stands for the subject.
    pub columns: Vec<Option<usize>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Test {
    Is(TermId),
    /// The value is that of this predicate, which may be its own.
    SameAs(usize),
    /// No value of a row is its subject, so none passes.
    IsSubject,
}

/// A part of the tree that is a star.
struct Found {
    graph: usize,
    subject: Variable,
    patterns: Vec<[Slot; 3]>,
    conditions: Vec<Expression>,
}

impl Found {
    /// None if the condition would mean something else once the star has more patterns.
    fn with_condition(mut self, condition: Option<&Expression>) -> Option<Found> {
        let Some(condition) = condition else { return Some(self) };
        if condition.is_volatile() || !condition.reads_only(&variables_in(self.patterns.as_flattened())) {
            return None;
        }
        self.conditions.push(condition.clone());
        Some(self)
    }
}

struct Finder<'a> {
    constants: &'a Dictionary,
    has_window: Vec<bool>,
    predicates: Vec<TermId>,
    stars: Vec<Star>,
}

impl Finder<'_> {
    fn text(&self, slot: Slot) -> Option<&[u8]> {
        Some(self.constants.text(slot.constant()?).as_bytes())
    }

    /// Whether `relation` is a scan that a triple of a row could match.
    fn reads_rows(&self, relation: &Relation) -> bool {
        let Operation::Scan { graph, pattern, .. } = relation.operation else {
            return false;
        };
        let [subject, predicate, object] = pattern.map(|slot| self.text(slot));
        self.has_window[graph]
            && subject.is_none_or(row::may_be_subject)
            && predicate.is_none_or(|predicate| row::may_have(predicate, object))
    }

    fn star_of(&self, relation: &Relation) -> Option<Found> {
        match &relation.operation {
            // A row is sent whole to one worker, which is that of its subject.
            Operation::Scan {
                graph,
                pattern: pattern @ [Slot::Variable(subject), Slot::Constant(_), _],
                key: None | Some(0),
            } if self.reads_rows(relation) => Some(Found {
                graph: *graph,
                subject: *subject,
                patterns: vec![*pattern],
                conditions: Vec::new(),
            }),
            Operation::Filter(condition) => self.star_of(&relation.inputs[0])?.with_condition(Some(condition)),
            Operation::Join {
                kind: JoinKind::Inner,
                condition,
            } => {
                let mut left = self.star_of(&relation.inputs[0])?;
                let right = self.star_of(&relation.inputs[1])?;
                if (left.graph, left.subject) != (right.graph, right.subject) {
                    return None;
                }
                left.patterns.extend(right.patterns);
                left.conditions.extend(right.conditions);
                left.with_condition(condition.as_ref())
            }
            _ => None,
        }
    }

    /// Puts a leaf beside each star in `relation`. False if a scan that is in no star reads rows.
    fn add_leaves(&mut self, relation: &mut Relation) -> bool {
        let Some(found) = self.star_of(relation) else {
            return !self.reads_rows(relation) && relation.inputs.iter_mut().all(|input| self.add_leaves(input));
        };
        let tested = found.conditions.iter().flat_map(Expression::variables);
        let columns = distinct(relation.variables.iter().copied().chain(tested));
        let number = self.add_star(&found, &columns);
        let mut of_rows = Relation::leaf(Operation::Star { number, columns });
        for condition in found.conditions {
            of_rows = of_rows.then(Operation::Filter(condition));
        }
        let of_graphs = relation.clone();
        relation.operation = Operation::Union;
        relation.inputs = vec![of_rows, of_graphs];
        true
    }

    /// Returns the star's number.
    fn add_star(&mut self, found: &Found, columns: &[Variable]) -> usize {
        let predicates = Vec::from_iter(found.patterns.iter().map(|pattern| self.number_of(pattern[1])));
        let first_with = |variable: Variable| {
            let mut objects = found.patterns.iter().map(|pattern| pattern[2]);
            let place = objects.position(|object| object == Slot::Variable(variable));
            place.map(|place| predicates[place])
        };
        let test = |pattern: &[Slot; 3]| match pattern[2] {
            Slot::Constant(term) => Test::Is(term),
            Slot::Variable(variable) if variable == found.subject => Test::IsSubject,
            Slot::Variable(variable) => Test::SameAs(first_with(variable).expect("this pattern has it")),
        };
        self.stars.push(Star {
            graph: found.graph,
            tests: predicates
                .iter()
                .copied()
                .zip(found.patterns.iter().map(test))
                .collect(),
            columns: columns.iter().map(|column| first_with(*column)).collect(),
        });
        self.stars.len() - 1
    }

    fn number_of(&mut self, predicate: Slot) -> usize {
        let predicate = predicate.constant().expect("a star's predicates are constants");
        let known = self.predicates.iter().position(|other| *other == predicate);
        known.unwrap_or_else(|| {
            self.predicates.push(predicate);
            self.predicates.len() - 1
        })
    }
}

impl Plan {
    /// The stars of `root`, which has been pruned. None unless they are all that reads rows.
    pub(super) fn find_stars(&self, root: &Relation) -> Option<Arc<Stars>> {
        let mut finder = Finder {
            constants: &self.constants,
            has_window: graphs_with_windows(&self.query, &self.graph_names, &self.constants),
            predicates: Vec::new(),
            stars: Vec::new(),
        };
        if !self.may_keep_rows_whole() || !root.walk().any(|relation| finder.reads_rows(relation)) {
            return None;
        }
        let mut root = root.clone();
        let has_only_stars = finder.add_leaves(&mut root);
        let stars = Stars {
            root,
            predicates: finder.predicates,
            all: finder.stars,
        };
        (has_only_stars && stars.predicates.len() <= MAX_PREDICATES).then(|| Arc::new(stars))
    }

    /// Whether only scans look at triples, and each row enters a graph once, and leaves it, as a whole.
    fn may_keep_rows_whole(&self) -> bool {
        let windows = &self.query.windows;
        let mut feeds = windows.iter().map(|window| (window.source, &window.graph));
        let needs_triples = |extent: Extent| matches!(extent, Extent::Triples { .. } | Extent::All { .. });
        let unscanned = &self.unscanned;
        let has_only_scans = !unscanned.is_everything && unscanned.predicates.is_empty() && !unscanned.has_times;
        has_only_scans
            && !self.reads.has_events
            && !self.has_schema()
            && self.is_incremental()
            && feeds.all_unique()
            && !windows.iter().any(|window| needs_triples(window.extent))
    }
}
