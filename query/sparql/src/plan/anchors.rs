//! Finds a template's *anchors*: constants, one of which must occur in a triple for a member to have any row.
//!
//! The proof goes up the template's relations. Of a variable it may know that every row binds it to a term of some
//! triple, and that every row binds it to one of the member's constants. Where it knows both, those constants are
//! anchors. A join needs the anchors of only one side, and a union those of all its branches. An operation of which
//! nothing is known has no anchors, which is always safe.

use super::having::Having;
use super::parameters::Argument;
use super::relation::{Aggregate, JoinKind, Operation, Relation, Slot, Variable};
use crate::dictionary::{Dictionary, TermId};
use crate::expression::{Expression, Function};
use foldhash::HashMap;
use gridtide_rdf::Term;
use gridtide_rdf::term::TYPE;

/// Each anchor costs every member an entry in an index, so a proof that needs more than this is given up.
const MAX_ANCHORS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum End {
    Subject,
    Object,
}

/// Where in the triples a term stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    /// None is any predicate.
    pub predicate: Option<TermId>,
    pub end: End,
}

/// Some of a member's constants: a parameter's term, or one column of its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    parameter: usize,
    column: usize,
    /// How many columns the parameter has.
    width: usize,
    /// Set if a row's term need only equal the constant, as 1 equals 1.0.
    is_by_value: bool,
}

impl Source {
    fn of_whole(parameter: usize) -> Source {
        Source {
            parameter,
            column: 0,
            width: 1,
            is_by_value: false,
        }
    }

    /// `arguments` has the terms of each of a member's parameters.
    pub fn terms<'a>(self, arguments: &[&'a [&'a str]]) -> impl Iterator<Item = &'a str> {
        let cells = arguments[self.parameter].iter().copied();
        cells.skip(self.column).step_by(self.width)
    }

    /// Whether this constant lets through only the very same term. UNDEF, which is empty, lets through any.
    pub fn is_exact(self, term: &str) -> bool {
        let has_equals = self.is_by_value && matches!(Term::of(term), Term::Xsd { .. });
        !term.is_empty() && !has_equals
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anchor {
    pub source: Source,
    pub site: Site,
}

/// A member has no row while no triple has any of its `anchors`, provided that each of `havings` drops its row.
#[derive(Clone, Debug, Default)]
pub(crate) struct Anchoring {
    pub anchors: Vec<Anchor>,
    pub havings: Vec<Having>,
}

/// How many members are likely to have an anchor in the same triples, from fewest to most. There are no statistics.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Commonness {
    Subject,
    Object,
    ClassOrLiteral,
}

/// What holds for every row of a relation.
#[derive(Default)]
struct Facts {
    /// The variable is bound to a term that some triple has at one of these sites.
    sites: HashMap<Variable, Vec<Site>>,
    /// The variable is bound to one of these constants.
    sources: HashMap<Variable, Vec<Source>>,
    anchoring: Option<Anchoring>,
    /// Set for aggregates without GROUP BY, and for the BINDs and FILTERs just above them.
    total: Option<Total>,
}

struct Total {
    /// The anchoring of the rows that are aggregated.
    input: Anchoring,
    having: Having,
}

impl Facts {
    fn retain(&mut self, is_kept: impl Fn(&Variable) -> bool) {
        self.sites.retain(|variable, _| is_kept(variable));
        self.sources.retain(|variable, _| is_kept(variable));
    }
}

/// The anchoring of `core`, whose constants are parameters. The `example`'s arguments only sway the choice among proofs.
pub(super) fn anchoring_of(core: &Relation, terms: &Dictionary, example: &[Argument]) -> Option<Anchoring> {
    Prover { terms, example }.facts(core).anchoring
}

struct Prover<'a> {
    terms: &'a Dictionary,
    example: &'a [Argument<'a>],
}

impl Prover<'_> {
    fn facts(&self, relation: &Relation) -> Facts {
        let input = |number: usize| Facts {
            total: None,
            ..self.facts(&relation.inputs[number])
        };
        let mut facts = match &relation.operation {
            Operation::Scan { pattern, .. } => of_scan(pattern),
            Operation::Filter(condition) => of_filter(self.facts(&relation.inputs[0]), condition),
            Operation::Extend(variable, expression) => {
                of_extension(self.facts(&relation.inputs[0]), *variable, expression)
            }
            Operation::Unnest { columns, list } => of_list(input(0), columns, list),
            Operation::Join {
                kind: JoinKind::Inner,
                condition,
            } => self.of_inner_join(input(0), input(1), condition.as_ref()),
            // Each row of these operations is a row of their first input, perhaps with more variables bound.
            Operation::Join { .. } | Operation::Distinct | Operation::Top { .. } => input(0),
            Operation::Union => of_union((0..relation.inputs.len()).map(input)),
            Operation::Group { keys, aggregates } => of_group(input(0), keys, aggregates),
            // A chain begins where an edge begins, and ends where an edge ends.
            Operation::Closure(_) => Facts {
                sites: input(0).sites,
                ..Facts::default()
            },
            Operation::Template { .. } => Facts {
                anchoring: input(0).anchoring,
                ..Facts::default()
            },
            _ => Facts::default(),
        };
        self.draw_anchors(&mut facts);
        facts.retain(|variable| relation.variables.contains(variable));
        facts
    }

    fn of_inner_join(&self, left: Facts, right: Facts, condition: Option<&Expression>) -> Facts {
        let mut facts = Facts {
            anchoring: self.better(left.anchoring, right.anchoring),
            ..right
        };
        facts.sites.extend(left.sites);
        facts.sources.extend(left.sources);
        if let Some(condition) = condition {
            note_equations(&mut facts, condition);
        }
        facts
    }

    /// Takes for anchors the constants of a variable whose sites are known too, if they are the best so far.
    fn draw_anchors(&self, facts: &mut Facts) {
        // The choice must come out the same on every node.
        let mut variables = Vec::from_iter(facts.sources.keys());
        variables.sort_unstable();
        for variable in variables {
            let Some(sites) = facts.sites.get(variable) else {
                continue;
            };
            let mut drawn = Anchoring::default();
            for &source in &facts.sources[variable] {
                drawn.anchors.extend(sites.iter().map(|&site| Anchor { source, site }));
            }
            if drawn.anchors.len() <= MAX_ANCHORS {
                facts.anchoring = self.better(facts.anchoring.take(), Some(drawn));
            }
        }
    }

    /// Of two proofs that both hold, the one under which more members are likely to be dormant.
    fn better(&self, first: Option<Anchoring>, second: Option<Anchoring>) -> Option<Anchoring> {
        let cost = |anchoring: &Anchoring| {
            let commonness = anchoring.anchors.iter().map(|anchor| self.commonness(anchor)).max();
            (commonness, anchoring.havings.len(), anchoring.anchors.len())
        };
        first.into_iter().chain(second).min_by_key(cost)
    }

    fn commonness(&self, anchor: &Anchor) -> Commonness {
        let is_class = anchor.site.predicate.is_some_and(|own| self.terms.text(own) == TYPE);
        let terms = self.example[anchor.source.parameter].terms();
        let is_literal = |term: &&str| Term::of(term).is_literal();
        if anchor.site.end == End::Subject {
            Commonness::Subject
        } else if is_class || terms.get(anchor.source.column).is_some_and(is_literal) {
            Commonness::ClassOrLiteral
        } else {
            Commonness::Object
        }
    }
}

fn of_scan(&[subject, predicate, object]: &[Slot; 3]) -> Facts {
    let mut facts = Facts::default();
    for (slot, end) in [(object, End::Object), (subject, End::Subject)] {
        if let Slot::Variable(variable) = slot {
            let predicate = predicate.constant();
            facts.sites.insert(variable, vec![Site { predicate, end }]);
        }
    }
    facts
}

fn of_filter(mut facts: Facts, condition: &Expression) -> Facts {
    note_equations(&mut facts, condition);
    if let Some(total) = &mut facts.total {
        total.having.filter(condition);
        let mut anchoring = total.input.clone();
        anchoring.havings.push(total.having.clone());
        facts.anchoring = Some(anchoring);
    }
    facts
}

/// Notes the variables that `condition` equates with constants.
fn note_equations(facts: &mut Facts, condition: &Expression) {
    for conjunct in condition.conjuncts() {
        if let Expression::Call(function @ (Function::SameTerm | Function::InList), sides) = conjunct
            && let [
                Expression::Variable(variable),
                Expression::Call(Function::Parameter(parameter), _),
            ] = sides[..]
        {
            let source = Source {
                is_by_value: matches!(function, Function::InList),
                ..Source::of_whole(parameter)
            };
            facts.sources.insert(variable, vec![source]);
        }
    }
}

fn of_extension(mut facts: Facts, variable: Variable, expression: &Expression) -> Facts {
    facts.retain(|known| *known != variable);
    if expression.is_volatile() {
        facts.total = None;
    } else if let Some(total) = &mut facts.total {
        total.having.bind(variable, expression);
    }
    match expression {
        Expression::Call(Function::Parameter(parameter), _) => {
            facts.sources.insert(variable, vec![Source::of_whole(*parameter)]);
        }
        Expression::Variable(original) => {
            if let Some(sites) = facts.sites.get(original) {
                facts.sites.insert(variable, sites.clone());
            }
            if let Some(sources) = facts.sources.get(original) {
                facts.sources.insert(variable, sources.clone());
            }
        }
        _ => {}
    }
    facts
}

fn of_list(mut facts: Facts, columns: &[Variable], list: &Expression) -> Facts {
    let Expression::Call(Function::Parameter(parameter), _) = *list else {
        return Facts::default();
    };
    // Of a variable that heads two columns, a row has the first.
    for (column, variable) in columns.iter().enumerate().rev() {
        let source = Source {
            column,
            width: columns.len(),
            ..Source::of_whole(parameter)
        };
        facts.sources.insert(*variable, vec![source]);
    }
    facts
}

fn of_group(mut facts: Facts, keys: &[Variable], aggregates: &[Aggregate]) -> Facts {
    facts.retain(|variable| keys.contains(variable));
    if keys.is_empty() {
        facts.total = facts.anchoring.take().map(|input| Total {
            input,
            having: Having::new(aggregates),
        });
    }
    facts
}

fn of_union(branches: impl Iterator<Item = Facts>) -> Facts {
    let of_both = |first: Facts, second: Facts| Facts {
        sites: united_by_variable(first.sites, second.sites),
        sources: united_by_variable(first.sources, second.sources),
        anchoring: first.anchoring.zip(second.anchoring).and_then(|(first, second)| {
            Some(Anchoring {
                anchors: united(first.anchors, second.anchors)?,
                havings: [first.havings, second.havings].concat(),
            })
        }),
        total: None,
    };
    branches.reduce(of_both).unwrap_or_default()
}

/// Keeps the variables of which both sides know something.
fn united_by_variable<T: PartialEq>(
    first: HashMap<Variable, Vec<T>>,
    mut second: HashMap<Variable, Vec<T>>,
) -> HashMap<Variable, Vec<T>> {
    let unite = |(variable, own)| Some((variable, united(own, second.remove(&variable)?)?));
    first.into_iter().filter_map(unite).collect()
}

/// The items of both lists, each once. None if they are too many.
fn united<T: PartialEq>(mut all: Vec<T>, others: Vec<T>) -> Option<Vec<T>> {
    for item in others {
        if !all.contains(&item) {
            all.push(item);
        }
    }
    (all.len() <= MAX_ANCHORS).then_some(all)
}
