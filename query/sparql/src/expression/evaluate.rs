//! The value of an expression for one row. An error, in SPARQL's sense, is None.

use super::{Arithmetic, Expression, Function, Number};
use crate::dataflow::Context;
use crate::dictionary::TermId;
use crate::{Failure, variant};
use gridtide_rdf::Term;
use sparopt::algebra::Expression as Library;
use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::cmp::Ordering;

#[derive(Clone)]
pub(crate) enum Value<'a> {
    /// A term in its stored form.
    Term(Cow<'a, str>),
    Boolean(bool),
    Number(Number),
}

impl<'a> Value<'a> {
    pub(super) fn of(term: Term) -> Value<'a> {
        Value::Term(term.stored().into())
    }

    pub fn stored(self) -> Cow<'a, str> {
        match self {
            Value::Term(stored) => stored,
            Value::Boolean(true) => "#boolean true".into(),
            Value::Boolean(false) => "#boolean false".into(),
            Value::Number(number) => number.stored().into(),
        }
    }

    /// The length of the text that the value holds apart from the dictionary.
    fn own_bytes(&self) -> usize {
        if let Value::Term(Cow::Owned(stored)) = self {
            stored.len()
        } else {
            0
        }
    }

    /// This value, without a copy of its text.
    fn borrowed(&self) -> Value<'_> {
        match self {
            Value::Term(stored) => Value::Term(Cow::Borrowed(stored)),
            Value::Boolean(truth) => Value::Boolean(*truth),
            Value::Number(number) => Value::Number(*number),
        }
    }

    pub(super) fn number(&self) -> Option<Number> {
        match self {
            Value::Term(stored) => Number::of(Term::of(stored)),
            Value::Boolean(_) => None,
            Value::Number(number) => Some(*number),
        }
    }

    fn term(&self) -> Option<Term<'_>> {
        if let Value::Term(stored) = self {
            Some(Term::of(stored))
        } else {
            None
        }
    }

    /// SPARQL's effective boolean value.
    fn truth(&self) -> Option<bool> {
        match (self, self.term()) {
            (Value::Boolean(truth), _) => Some(*truth),
            (_, Some(Term::Plain(text))) => Some(!text.is_empty()),
            (_, Some(Term::Xsd { name: "boolean", value })) => {
                value.parse::<oxsdatatypes::Boolean>().ok().map(bool::from)
            }
            _ => self.number().map(|number| number.to_f64().abs() > 0.0),
        }
    }
}

/// The evaluation of one expression for one copy of one row.
pub(crate) struct Scope<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) row: &'a [TermId],
    pub(super) copy: i64,
    /// The first failure, which ends the query once the evaluation has returned.
    failure: OnceCell<Failure>,
    /// The length of the text of the arguments that have been made for the calls under way.
    pub(super) held_bytes: Cell<usize>,
}

impl<'a> Scope<'a> {
    pub fn new(context: &'a Context, row: &'a [TermId], copy: i64) -> Scope<'a> {
        Scope {
            context,
            row,
            copy,
            failure: OnceCell::new(),
            held_bytes: Cell::new(0),
        }
    }

    pub fn holds(self, condition: &Expression) -> Result<bool, Failure> {
        let truth = self.truth(condition);
        match self.failure.into_inner() {
            Some(failure) => Err(failure),
            None => Ok(truth == Some(true)),
        }
    }

    pub fn stored(self, expression: &Expression) -> Result<Option<String>, Failure> {
        let value = self.value(expression);
        match self.failure.into_inner() {
            Some(failure) => Err(failure),
            None => Ok(value.map(|value| value.stored().into_owned())),
        }
    }

    /// Records a failure, which unlike an error of SPARQL's ends the query, and gives None for it.
    pub(super) fn or_fail<T>(&self, outcome: Result<T, Failure>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(failure) => {
                self.failure.get_or_init(|| failure);
                None
            }
        }
    }

    /// Fails the query unless there is room for `bytes` besides the arguments that are held.
    pub(super) fn reserve(&self, bytes: usize) -> Option<()> {
        let total = self.held_bytes.get().saturating_add(bytes);
        self.or_fail(self.context.meter.check_bytes(total))
    }

    fn truth(&self, expression: &Expression) -> Option<bool> {
        self.value(expression)?.truth()
    }

    pub(super) fn value(&self, expression: &Expression) -> Option<Value<'a>> {
        let term = match expression {
            Expression::Constant(term) => *term,
            Expression::Variable(column) => self.row[*column],
            Expression::Call(function, arguments) => return self.metered_call(function, arguments),
        };
        if !term.is_bound() {
            return None;
        }
        let stored = self.context.dictionary.text(term);
        self.or_fail(self.context.meter.read_text(stored.len()))?;
        Some(Value::Term(stored.into()))
    }

    /// The call's arguments are freed when it ends, and its value is held until the call around it ends.
    fn metered_call(&self, function: &Function, arguments: &[Expression]) -> Option<Value<'a>> {
        if self.failure.get().is_some() {
            return None;
        }
        self.or_fail(self.context.meter.steps(arguments.len(), 0))?;
        let held_outside = self.held_bytes.get();
        let value = stacker::maybe_grow(64 << 10, 1 << 20, || self.call(function, arguments));
        let own_bytes = value.as_ref().map_or(0, Value::own_bytes);
        self.held_bytes.set(held_outside + own_bytes);
        self.reserve(0)?;
        value
    }

    fn call(&self, function: &Function, arguments: &[Expression]) -> Option<Value<'a>> {
        let argument = |index: usize| self.value(arguments.get(index)?);
        let truths = || arguments.iter().map(|argument| self.truth(argument));
        Some(Value::Boolean(match function {
            Function::Or => any(truths())?,
            Function::And => !any(truths().map(|truth| truth.map(|truth| !truth)))?,
            Function::Not => !argument(0)?.truth()?,
            Function::If => {
                let branch = if argument(0)?.truth()? { 1 } else { 2 };
                return argument(branch);
            }
            Function::Coalesce => return (0..arguments.len()).find_map(argument),
            Function::Bound => argument(0).is_some(),
            Function::SameTerm => argument(0)?.stored() == argument(1)?.stored(),
            Function::Equal => self.equal(argument(0)?, argument(1)?)?,
            Function::In => {
                let needle = argument(0);
                let equals_needle = |index: usize| self.equal(needle.as_ref()?.borrowed(), argument(index)?);
                any((1..arguments.len()).map(equals_needle))?
            }
            Function::InList => {
                let needle = argument(0);
                let list = argument(1)?.stored();
                self.or_fail(self.context.meter.steps(variant::len(&list), 0))?;
                let equals_needle = |item: &str| self.equal(needle.as_ref()?.borrowed(), Value::Term(item.into()));
                any(variant::values(&list).map(equals_needle))?
            }
            Function::Parameter(position) => {
                let stored = variant::value(self.variant(arguments), *position);
                self.or_fail(self.context.meter.read_text(stored.len()))?;
                return Some(Value::Term(stored.into()));
            }
            Function::Variant(positions) => {
                let narrowed = variant::narrowed(self.variant(arguments), positions);
                self.or_fail(self.context.meter.read_text(narrowed.len()))?;
                return Some(Value::Term(narrowed.into()));
            }
            Function::Compare(ways) => self.compare(argument(0)?, argument(1)?, *ways)?,
            Function::Arithmetic(operation) => return self.arithmetic(argument(0)?, *operation, argument(1)?),
            _ => return self.function(function, arguments),
        }))
    }

    /// The variant that a call reads its parameters from.
    fn variant(&self, arguments: &[Expression]) -> &'a str {
        let [Expression::Variable(column)] = arguments else {
            panic!("a template's plan gives every parameter the column of a variant");
        };
        self.context.dictionary.text(self.row[*column])
    }

    fn equal(&self, a: Value, b: Value) -> Option<bool> {
        match (a.term(), b.term()) {
            (Some(Term::Plain(a)), Some(Term::Plain(b))) => return Some(a == b),
            (Some(resource @ (Term::Iri(_) | Term::Blank(_))), other)
            | (other, Some(resource @ (Term::Iri(_) | Term::Blank(_)))) => {
                return Some(Some(resource) == other);
            }
            _ => {}
        }
        match a.number().zip(b.number()) {
            Some((a, b)) => Some(a.compare(b) == Some(Ordering::Equal)),
            None => self.binary(Library::Equal, a, b)?.truth(),
        }
    }

    fn compare(&self, a: Value, b: Value, ways: [Ordering; 2]) -> Option<bool> {
        if let (Some(Term::Plain(a)), Some(Term::Plain(b))) = (a.term(), b.term()) {
            return Some(ways.contains(&a.cmp(b)));
        }
        if let Some((a, b)) = a.number().zip(b.number()) {
            return Some(a.compare(b).is_some_and(|way| ways.contains(&way)));
        }
        let operator = match ways {
            [Ordering::Less, Ordering::Less] => Library::Less,
            [Ordering::Less, _] => Library::LessOrEqual,
            [_, Ordering::Greater] => Library::Greater,
            _ => Library::GreaterOrEqual,
        };
        self.binary(operator, a, b)?.truth()
    }

    fn arithmetic(&self, a: Value, operation: Arithmetic, b: Value) -> Option<Value<'a>> {
        match (a.number().zip(b.number()), operation) {
            (Some((a, b)), _) => a.apply(operation, b).map(Value::Number),
            // Times and durations.
            (None, Arithmetic::Add) => self.binary(Library::Add, a, b),
            (None, Arithmetic::Subtract) => self.binary(Library::Subtract, a, b),
            (None, _) => None,
        }
    }

    fn binary(&self, operator: fn(Box<Library>, Box<Library>) -> Library, a: Value, b: Value) -> Option<Value<'a>> {
        let operand = |index: usize| Box::new(Library::Variable(crate::outside::argument(index)));
        self.library(&operator(operand(0), operand(1)), &[a.stored(), b.stored()])
    }
}

/// SPARQL's `||`: true if any operand is true, or else an error if any operand is an error.
fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(false);
    for truth in truths {
        match truth {
            Some(true) => return truth,
            Some(false) => {}
            None => outcome = None,
        }
    }
    outcome
}
