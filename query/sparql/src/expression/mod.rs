//! Expressions. The common operators are evaluated here; every other function is `spareval`'s.

mod evaluate;
mod functions;
mod geosparql;
mod number;
pub(crate) mod pattern;

pub(crate) use evaluate::{Scope, Value};
pub(crate) use geosparql::GeoFunction;
pub(crate) use number::{Arithmetic, Number};

use crate::dictionary::TermId;
use crate::plan::Variable;
use spargebra::algebra::GraphPattern;
use std::cmp::Ordering;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) enum Expression {
    Constant(TermId),
    /// In a plan, a variable's number. In an operator, a column's.
    Variable(Variable),
    Call(Function, Vec<Expression>),
}

#[derive(Clone, Debug)]
pub(crate) enum Function {
    Or,
    And,
    Not,
    If,
    Coalesce,
    Bound,
    SameTerm,
    Equal,
    In,
    /// True if the first argument compares with the second in one of these ways.
    Compare([Ordering; 2]),
    Arithmetic(Arithmetic),
    Str,
    Datatype,
    Iri,
    IsIri,
    IsBlank,
    IsLiteral,
    Contains,
    StrStarts,
    StrEnds,
    /// REGEX with a pattern that is known when the plan is made.
    Matches(pattern::Pattern),
    Cell,
    Hexagon,
    Geo(GeoFunction),
    /// A term that sorts as the arguments do. The flags tell which arguments are descending.
    SortKey(Vec<bool>),
    /// An expression for `spareval`, over the variables `?0`, `?1`…, which are the arguments.
    Library(Arc<sparopt::algebra::Expression>),

    // The value of the following functions can change while their arguments do not.
    Now,
    Timestamp,
    /// The number tells this call from the query's other random calls.
    Random(Chance, u32),
    /// An EXISTS that no join stands for. The arguments are its variables, as the row has them.
    Exists(Arc<Correlated>),
}

/// What a random function makes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Chance {
    Number,
    Uuid,
    UuidText,
    BlankNode,
}

/// The pattern of an EXISTS that `spareval` evaluates for each row.
#[derive(Debug)]
pub(crate) struct Correlated {
    pub graph: usize,
    pub pattern: GraphPattern,
    pub variables: Vec<oxrdf::Variable>,
    /// An upper bound on how many values the pattern's expressions hold at once.
    pub width: usize,
}

impl Expression {
    /// Whether `is_it` holds for any function in the expression.
    pub fn calls(&self, is_it: &impl Fn(&Function) -> bool) -> bool {
        let Expression::Call(function, arguments) = self else {
            return false;
        };
        is_it(function) || arguments.iter().any(|argument| argument.calls(is_it))
    }

    /// Whether the value can change while the row does not.
    pub fn is_volatile(&self) -> bool {
        self.calls(&|function| {
            matches!(
                function,
                Function::Now | Function::Timestamp | Function::Random(..) | Function::Exists(_)
            )
        })
    }

    pub fn is_random(&self) -> bool {
        self.calls(&|function| matches!(function, Function::Random(..)))
    }

    pub fn variables(&self) -> Vec<Variable> {
        match self {
            Expression::Constant(_) => Vec::new(),
            Expression::Variable(variable) => vec![*variable],
            Expression::Call(_, arguments) => arguments.iter().flat_map(Expression::variables).collect(),
        }
    }

    /// This expression over rows with these columns. A variable that is no column is unbound.
    pub fn over(&self, columns: &[Variable]) -> Expression {
        match self {
            Expression::Constant(_) => self.clone(),
            Expression::Variable(variable) => columns
                .iter()
                .position(|column| column == variable)
                .map_or(Expression::Constant(TermId::UNBOUND), Expression::Variable),
            Expression::Call(function, arguments) => Expression::Call(
                function.clone(),
                arguments.iter().map(|argument| argument.over(columns)).collect(),
            ),
        }
    }
}
