//! Divides an SQL query into what all queries of its template have in common, and what each does for itself.
//!
//! The common part is a query of its own. It has the windows, the tables and all that needs no parameter, and its groups are
//! the distinct *events* that members read: a scan's number, a time zone, and some values.

use super::lookup::Lookup;
use super::parameters::{Argument, Kind, Parameters, read_arguments};
use gridtide_cells::expression::{Expression, Function, Value};
use gridtide_language::graph::{Emission, Extent};
use gridtide_language::sql::{Figure, Joins, Route, Scan, SqlQuery, TableJoin, all_of, conjuncts, extract_values};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

/// In a member's scan, inputs from this number on are parameters. Those below are an event's values.
pub(super) const FIRST_PARAMETER: usize = 1 << 30;
/// The places of the scan's number and of the time zone among an event's values.
pub(super) const SCAN: usize = 0;
pub(super) const ZONE: usize = 1;

/// What a member does with the events of one scan.
#[derive(Debug)]
pub(super) struct OwnScan {
    /// How many values an event has.
    pub width: usize,
    pub filter: Expression,
    pub key: Vec<Expression>,
    /// One for each aggregate.
    pub arguments: Vec<Expression>,
    pub lookup: Lookup,
}

pub struct SqlTemplate {
    /// What is computed once. Its text, streams, windows and tables are those of the template's example.
    pub common: Arc<SqlQuery>,
    /// What a member makes of its groups. Its figures include the parameters.
    pub(super) own: Arc<SqlQuery>,
    pub(super) scans: Vec<OwnScan>,
    /// The parameter that is the LIMIT.
    pub(super) limit: Option<usize>,
    parameters: Parameters,
}

pub(super) fn has_parameter(expression: &Expression) -> bool {
    expression.any(&mut |part| matches!(part, Expression::Input(input) if *input >= FIRST_PARAMETER))
}

/// Why a query shares only with those of the very same text, if it does.
pub fn unshared_because(query: &SqlQuery) -> Option<&'static str> {
    let mut scans = query.scans.iter().zip(&query.windows);
    if query.crossings.is_some() {
        Some("it is `crossings`")
    } else if scans.any(|(scan, window)| scan.latest_by.is_none() && matches!(window.extent, Extent::All { .. })) {
        Some("sharing would have to keep every event of its window of all time")
    } else {
        None
    }
}

impl SqlTemplate {
    /// The example must not be [unshared](unshared_because).
    pub fn new(example: &SqlQuery) -> SqlTemplate {
        let mut parameters = Parameters::default();
        let mut common = SqlQuery {
            key_width: 1,
            ..example.clone()
        };
        let scans = common.scans.iter_mut().enumerate();
        let scans = scans
            .map(|(number, scan)| divide(scan, number, &mut parameters))
            .collect();

        let mut own = example.clone();
        let columns = own.columns.iter_mut().map(|column| &mut column.expression);
        let order = own.order.iter_mut().map(|key| &mut key.expression);
        for expression in columns.chain(order).chain([&mut own.condition]) {
            parameters.take_from(expression, &mut |number| {
                own.figures.push(Figure::Parameter(number));
                own.figures.len() - 1
            });
        }
        let as_argument = |limit: usize| Argument::Value(Value::whole(limit as i64));
        let limit = example
            .limit
            .map(|limit| parameters.add(Kind::Number, as_argument(limit)));
        SqlTemplate {
            common: Arc::new(common),
            own: Arc::new(own),
            scans,
            limit,
            parameters,
        }
    }

    /// A text that is equal for the queries that differ only in their constants.
    pub fn key(&self) -> String {
        let SqlQuery {
            emission,
            streams,
            windows,
            key_width,
            figures,
            condition,
            columns,
            order,
            has_copies,
            ..
        } = &*self.own;
        let rows = (key_width, figures, condition, columns, order, has_copies, self.limit);
        let mut key = format!(
            "{:?}",
            (emission, streams, windows, rows, &self.parameters.kinds, &self.scans)
        );
        for (common, own) in self.common.scans.iter().zip(&self.own.scans) {
            let Scan {
                columns,
                latest_by,
                filter,
                key: values,
                values: sent,
                joins,
                ..
            } = common;
            let scan = (
                columns,
                latest_by,
                filter,
                values,
                sent,
                joins,
                &own.aggregates,
                own.route == Route::ToAll,
            );
            write!(key, "{scan:?}").expect("a string takes any text");
        }
        key
    }

    /// The example's own constants.
    pub fn constants(&self) -> Vec<String> {
        self.parameters.spell_out()
    }

    /// None if the constants are not those of a query of this template.
    pub(super) fn arguments_of(&self, constants: &[&str]) -> Option<Arc<[Argument]>> {
        read_arguments(&self.parameters.kinds, constants)
    }

    /// Whether an instant has a result only for the members whose rows have changed.
    pub fn follows_events(&self) -> bool {
        crate::follows_events(&self.own)
    }

    /// Whether the changes to a member's events are the changes to its rows, and all that it emits. It then holds nothing.
    pub(super) fn is_stateless(&self) -> bool {
        let own = &self.own;
        own.has_copies && own.scans.len() == 1 && !self.has_parameters_in_rows() && own.emission != Emission::Whole
    }

    /// Whether a member may have a row although it has no events.
    pub(super) fn has_rows_of_nothing(&self) -> bool {
        self.own.key_width == 0 || self.own.scans.iter().any(|scan| scan.route == Route::ToAll)
    }

    /// Whether two members with the same groups may have different rows.
    pub(super) fn has_parameters_in_rows(&self) -> bool {
        self.limit.is_some()
            || self
                .own
                .figures
                .iter()
                .any(|figure| matches!(figure, Figure::Parameter(_)))
    }
}

/// Leaves in `condition` what needs no parameter, and returns the rest.
fn take_conditions(condition: &mut Expression, parameters: &mut Parameters) -> Vec<Expression> {
    let mut all = conjuncts(std::mem::replace(condition, Expression::TRUE));
    let has_constants = |conjunct: &mut Expression| {
        parameters.take_from(conjunct, &mut |number| FIRST_PARAMETER + number) || has_parameter(conjunct)
    };
    let taken = all.extract_if(.., has_constants).collect();
    *condition = all_of(all);
    taken
}

/// Makes `scan` the common part of itself, and returns what is left to each member.
fn divide(scan: &mut Scan, number: usize, parameters: &mut Parameters) -> OwnScan {
    let mut conditions = match &mut scan.filter {
        Some(filter) => take_conditions(filter, parameters),
        None => Vec::new(),
    };
    let mut zone = Expression::Call(Function::TimeZone, Vec::new());
    let (key, arguments) = match &mut scan.joins {
        None => (&mut scan.key, &mut scan.values),
        Some(joins) => {
            // The events' values that these read must first get through the joins.
            let sent_before = scan.values.len();
            let mut own_values = take_values(&mut scan.values, joins, parameters);
            scan.values
                .push(std::mem::replace(&mut zone, Expression::Input(sent_before)));
            for expression in conditions.iter_mut().chain(own_values.values_mut()) {
                extract_values(expression, &has_parameter, &mut scan.values);
            }
            make_room(joins, sent_before, scan.values.len() - sent_before);
            for expression in joins
                .key
                .iter_mut()
                .chain(&mut joins.arguments)
                .chain([&mut joins.filter])
            {
                substitute(expression, &own_values);
            }
            conditions.extend(take_conditions(&mut joins.filter, parameters));
            (&mut joins.key, &mut joins.arguments)
        }
    };

    let mut own_key = std::mem::replace(key, vec![Expression::Constant(Value::whole(number as i64)), zone]);
    let mut own_arguments = std::mem::take(arguments);
    for expression in own_key.iter_mut().chain(&mut own_arguments) {
        parameters.take_from(expression, &mut |number| FIRST_PARAMETER + number);
    }
    for expression in conditions.iter_mut().chain(&mut own_key).chain(&mut own_arguments) {
        extract_values(expression, &has_parameter, key);
    }
    let width = key.len();
    scan.aggregates.clear();
    scan.route = Route::ByKey;
    OwnScan {
        width,
        lookup: Lookup::of(&conditions),
        filter: all_of(conditions),
        key: own_key,
        arguments: own_arguments,
    }
}

/// Takes from the values that are sent to `joins` those with constants, unless a join itself reads them. They are returned
/// by their places, with parameters.
fn take_values(
    values: &mut [Expression],
    joins: &mut Joins,
    parameters: &mut Parameters,
) -> BTreeMap<usize, Expression> {
    let mut taken = BTreeMap::new();
    for (place, value) in values.iter_mut().enumerate() {
        if !is_read_by_join(joins, place) && parameters.take_from(value, &mut |number| FIRST_PARAMETER + number) {
            taken.insert(place, std::mem::replace(value, Expression::Constant(Value::Null)));
        }
    }
    taken
}

/// Whether an `ON` reads an input, or a test against a table's shapes does. Only the shared join has those.
fn is_read_by_join(joins: &mut Joins, input: usize) -> bool {
    let reads = |expression: &Expression| expression.any(&mut |part| *part == Expression::Input(input));
    let mut tests_shape = |part: &Expression| {
        matches!(part, Expression::Call(Function::Covers(_), operands) if matches!(operands[0], Expression::Input(_)))
            && reads(part)
    };
    let mut others = joins.key.iter().chain(&joins.arguments).chain([&joins.filter]);
    let mut of_tables = joins.tables.iter_mut().flat_map(TableJoin::expressions);
    others.any(|expression| expression.any(&mut tests_shape)) || of_tables.any(|expression| reads(expression))
}

/// Puts each of `values` where the input of its number is.
fn substitute(expression: &mut Expression, values: &BTreeMap<usize, Expression>) {
    match expression {
        Expression::Input(input) if values.contains_key(input) => *expression = values[input].clone(),
        Expression::Call(_, operands) => {
            for operand in operands {
                substitute(operand, values);
            }
        }
        _ => {}
    }
}

/// Moves the inputs from `first` on, which are the tables' columns, up by `count`.
fn make_room(joins: &mut Joins, first: usize, count: usize) {
    let mut pending: Vec<&mut Expression> = joins.expressions().collect();
    while let Some(expression) = pending.pop() {
        match expression {
            Expression::Input(input) if *input >= first => *input += count,
            Expression::Call(_, operands) => pending.extend(operands),
            _ => {}
        }
    }
}
