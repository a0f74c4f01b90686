//! Makes every constant of a plan a parameter, so that one template serves all queries that differ only in those.
//!
//! Each place of a constant is a parameter of its own, whether or not another place has the same term. The constants of
//! a VALUES, an IN, or a run of `||` between equations are one parameter, a list. Predicates stay, since they decide what
//! a query group is sent.

use super::relation::{Operation, Relation, Slice, Slot, Variable};
use crate::dictionary::{Dictionary, TermId};
use crate::expression::{Expression, Function};
use crate::outside::argument;
use crate::variant;
use gridtide_rdf::Term;
use smallvec::SmallVec;
use sparopt::algebra::{Expression as Library, Function as LibraryFunction};
use std::borrow::Cow;
use std::sync::Arc;

/// What one query has for a parameter. Terms are in their stored form, and UNDEF is empty.
pub(crate) enum Argument<'a> {
    Term(Cow<'a, str>),
    /// Rows of `width` terms, one after another.
    List {
        width: usize,
        cells: Vec<&'a str>,
    },
}

impl Argument<'_> {
    pub fn terms(&self) -> Vec<&str> {
        match self {
            Argument::Term(term) => vec![term],
            Argument::List { cells, .. } => cells.clone(),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Argument::Term(_) => Kind::Term,
            Argument::List { width, .. } => Kind::List { width: *width },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Term,
    List { width: usize },
}

/// The arguments as [`Likeness::constants`](super::Likeness::constants) has them: a list is its length and then its cells.
pub(super) fn spell_out(arguments: &[Argument]) -> Vec<String> {
    let mut constants = Vec::new();
    for argument in arguments {
        if let Argument::List { cells, .. } = argument {
            constants.push(cells.len().to_string());
        }
        constants.extend(argument.terms().into_iter().map(str::to_owned));
    }
    constants
}

/// A member's constants, sorted by the parameters of its template.
pub(crate) struct Arguments<'a> {
    kinds: &'a [Kind],
    /// For each parameter, its one term or the cells of its list.
    terms: SmallVec<[&'a [&'a str]; 8]>,
}

impl<'a> Arguments<'a> {
    /// Reads what [`spell_out`] gave. None if that was for other parameters.
    pub(super) fn read(kinds: &'a [Kind], mut constants: &'a [&'a str]) -> Option<Arguments<'a>> {
        let mut terms = SmallVec::new();
        for kind in kinds {
            let first = constants.split_off_first().filter(|first| !first.is_empty())?;
            terms.push(match kind {
                Kind::Term => std::slice::from_ref(first),
                Kind::List { width } => {
                    let length = first
                        .parse()
                        .ok()
                        .filter(|length: &usize| length.is_multiple_of(*width))?;
                    constants.split_off(..length)?
                }
            });
        }
        constants.is_empty().then_some(Arguments { kinds, terms })
    }

    pub fn terms(&self) -> &[&'a [&'a str]] {
        &self.terms
    }

    /// The value of a parameter, as a variant has it.
    pub fn value(&self, parameter: usize) -> Cow<'a, str> {
        match self.kinds[parameter] {
            Kind::Term => self.terms[parameter][0].into(),
            Kind::List { .. } => variant::pack(self.terms[parameter]).into(),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = Cow<'a, str>> {
        (0..self.kinds.len()).map(|parameter| self.value(parameter))
    }
}

/// A plan whose expressions have parameters in the places of its constants.
pub(super) struct Parameterised<'a> {
    pub whole: Relation,
    pub arguments: Vec<Argument<'a>>,
    /// The first of the variables that have been added.
    pub first_hidden: Variable,
    /// Above every variable of `whole`.
    pub next_variable: Variable,
}

/// `next_variable` is above every variable of `whole`.
pub(super) fn parameterise<'a>(whole: &Relation, terms: &'a Dictionary, next_variable: Variable) -> Parameterised<'a> {
    let mut extractor = Extractor {
        terms,
        arguments: Vec::new(),
        next_variable,
    };
    let whole = extractor.relation(whole.clone());
    Parameterised {
        whole,
        arguments: extractor.arguments,
        first_hidden: next_variable,
        next_variable: extractor.next_variable,
    }
}

struct Extractor<'a> {
    terms: &'a Dictionary,
    arguments: Vec<Argument<'a>>,
    next_variable: Variable,
}

impl<'a> Extractor<'a> {
    fn parameter(&mut self, argument: Argument<'a>) -> Expression {
        self.arguments.push(argument);
        Expression::Call(Function::Parameter(self.arguments.len() - 1), Vec::new())
    }

    fn list(&mut self, width: usize, cells: impl Iterator<Item = TermId>) -> Expression {
        let cells = cells.map(|cell| self.terms.text(cell)).collect();
        self.parameter(Argument::List { width, cells })
    }

    /// Puts hidden variables in the places of a constant subject and object, and returns each with its parameter.
    fn open_ends(&mut self, pattern: &mut [Slot; 3]) -> Vec<(Variable, Expression)> {
        let mut opened = Vec::new();
        for place in [0, 2] {
            if let Slot::Constant(term) = pattern[place] {
                pattern[place] = Slot::Variable(self.next_variable);
                opened.push((
                    self.next_variable,
                    self.parameter(Argument::Term(self.terms.text(term).into())),
                ));
                self.next_variable += 1;
            }
        }
        opened
    }

    fn relation(&mut self, mut relation: Relation) -> Relation {
        // The only constants among the edges of a closure are predicates.
        let kept_inputs = usize::from(matches!(relation.operation, Operation::Closure(_)));
        for input in relation.inputs.iter_mut().skip(kept_inputs) {
            *input = self.relation(std::mem::replace(input, Relation::unit()));
        }
        match &mut relation.operation {
            Operation::Scan { pattern, .. } => {
                let opened = self.open_ends(pattern);
                return filtered_by(relation, opened);
            }
            Operation::Values { columns, rows } if !columns.is_empty() => {
                let list = self.list(columns.len(), rows.iter().flatten().copied());
                let columns = std::mem::take(columns);
                relation.operation = Operation::Unnest { columns, list };
                relation.inputs.push(Relation::unit());
            }
            Operation::Extend(variable, constant @ Expression::Constant(_)) => {
                relation.certain.push(*variable);
                self.expression(constant);
            }
            Operation::Filter(expression)
            | Operation::Extend(_, expression)
            | Operation::Join {
                condition: Some(expression),
                ..
            } => {
                expression.change_parts(&mut normalise);
                self.expression(expression);
            }
            Operation::Top { slice, .. } => self.slice(slice),
            Operation::Template { patterns, .. } => {
                for (variable, parameter) in patterns.iter_mut().flat_map(|pattern| self.open_ends(pattern)) {
                    let rows = relation.inputs.remove(0);
                    relation.inputs.push(rows.with_key(variable, parameter));
                }
            }
            _ => {}
        }
        relation
    }

    fn slice(&mut self, slice: &mut Slice) {
        let Slice::Fixed { start, length } = *slice else { return };
        let first = self.arguments.len();
        for count in [start, length.unwrap_or(usize::MAX)] {
            self.arguments.push(Argument::Term(format!("#integer {count}").into()));
        }
        *slice = Slice::OfVariant(Expression::Call(Function::Variant(vec![first, first + 1]), Vec::new()));
    }

    fn expression(&mut self, expression: &mut Expression) {
        let (function, arguments) = match expression {
            Expression::Variable(_) => return,
            Expression::Constant(term) => {
                *expression = self.parameter(Argument::Term(self.terms.text(*term).into()));
                return;
            }
            Expression::Call(function, arguments) => (function, arguments),
        };
        match function {
            Function::In if arguments[1..].iter().all(is_constant) => {
                self.expression(&mut arguments[0]);
                let list = self.list(1, arguments.drain(1..).filter_map(|item| constant_of(&item)));
                arguments.push(list);
                *function = Function::InList;
            }
            Function::Matches(pattern) => {
                let (search, text) = search_for(pattern.as_str());
                let text = Term::Plain(text).stored();
                self.expression(&mut arguments[0]);
                arguments.push(self.parameter(Argument::Term(text.into())));
                *function = search;
            }
            _ => {
                for argument in arguments {
                    self.expression(argument);
                }
            }
        }
    }
}

/// A scan with a filter for each of its `opened` ends.
fn filtered_by(mut scan: Relation, opened: Vec<(Variable, Expression)>) -> Relation {
    for (variable, _) in &opened {
        scan.variables.push(*variable);
        scan.certain.push(*variable);
    }
    let is_same = |(variable, parameter)| Expression::same_term(Expression::Variable(variable), parameter);
    match Expression::all_of(opened.into_iter().map(is_same).collect()) {
        Some(condition) => scan.then(Operation::Filter(condition)),
        None => scan,
    }
}

/// The function that does what REGEX does with `pattern`, and its second argument. Plain text can be indexed.
fn search_for(pattern: &str) -> (Function, &str) {
    let (function, part) = match pattern.strip_prefix('^') {
        Some(rest) => (Function::StrStarts, rest),
        None => (Function::Contains, pattern),
    };
    if part.chars().all(|c| c.is_alphanumeric() || " _-:/,@#%=".contains(c)) {
        return (function, part);
    }
    let call = Library::FunctionCall(LibraryFunction::Regex, vec![argument(0).into(), argument(1).into()]);
    (Function::Library(Arc::new(call)), pattern)
}

fn constant_of(expression: &Expression) -> Option<TermId> {
    if let Expression::Constant(term) = expression {
        Some(*term)
    } else {
        None
    }
}

fn is_constant(expression: &Expression) -> bool {
    constant_of(expression).is_some()
}

/// Spells one call in the way that its equivalents are spelt: with a constant second, and with IN for `=` and `||`.
fn normalise(call: &mut Expression) {
    let Expression::Call(function, arguments) = call else {
        return;
    };
    let is_comparison = matches!(function, Function::Equal | Function::SameTerm | Function::Compare(_));
    if is_comparison && is_constant(&arguments[0]) && !is_constant(&arguments[1]) {
        arguments.swap(0, 1);
        if let Function::Compare(ways) = function {
            *ways = ways.map(|way| way.reverse());
        }
    }
    match (&*function, &mut arguments[..]) {
        // The time at which an equation with NOW() holds is worked out from its two sides.
        (Function::Equal, [subject, Expression::Constant(_)]) if !subject.reads_clock() => *function = Function::In,
        (
            Function::Or,
            [
                Expression::Call(Function::In, first),
                Expression::Call(Function::In, second),
            ],
        ) if is_same_variable(&first[0], &second[0]) => {
            first.extend(second.drain(1..));
            *call = arguments.swap_remove(0);
        }
        _ => {}
    }
}

/// Whether both are one variable, or both its text.
fn is_same_variable(first: &Expression, second: &Expression) -> bool {
    match (first, second) {
        (Expression::Variable(first), Expression::Variable(second)) => first == second,
        (Expression::Call(Function::Str, first), Expression::Call(Function::Str, second)) => {
            is_same_variable(&first[0], &second[0])
        }
        _ => false,
    }
}
