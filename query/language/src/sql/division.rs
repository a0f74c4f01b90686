//! Divides the work of each scan between ingest and the workers.
//!
//! Ingest has the events and no tables. It evaluates all that reads no table, and a worker does the rest, since a window's
//! events must be joined again when a table changes.
//!
//! Take `sum(price * 2 * zones.rate)`. As planned, `price` is input 0, the stream's first column, and `zones.rate` is input
//! [`FIRST_TABLE_INPUT`], the first *mention* of a table's column. Ingest sends `price * 2` as the scan's first value. On the
//! worker the inputs are those values and then the mentions, so the argument becomes input 0 times input 1.

use super::grouping::{all_of, conjuncts};
use super::places::warn_of_regions;
use super::query::{Aggregate, Described, Origin, Route, Scan, TableRead};
use super::table_joins::{Joins, TableJoin};
use super::table_scope::{FIRST_TABLE_INPUT, TableScope};
use gridtide_cells::expression::{Expression, Function};

/// A scan as its `SELECT` has it. Its inputs are the stream's `columns`, and the tables' mentions.
pub(super) struct Draft {
    pub columns: Vec<String>,
    pub tables: TableScope,
    pub joins: Vec<TableJoin>,
    pub latest_by: Option<Expression>,
    pub filter: Option<Expression>,
    pub key: Vec<Expression>,
    pub aggregates: Vec<Aggregate>,
    pub described: Described,
}

impl Draft {
    /// The column that an expression is, if it is nothing more.
    pub fn origin(&self, expression: &Expression) -> Option<Origin> {
        if let Some(mention) = self.tables.mention(expression) {
            let table = &self.tables.joined[mention.join];
            return Some(Origin::Table {
                table: table.name.clone(),
                alias: table.alias.clone(),
                column: mention.column.clone(),
            });
        }
        let Expression::Input(input) = expression else {
            return None;
        };
        let column = self.columns[*input].clone();
        Some(Origin::Stream { column })
    }

    pub fn add_tables_to(&self, reads: &mut Vec<TableRead>) {
        for (join, table) in self.tables.joined.iter().enumerate() {
            let known = reads.iter().position(|read| read.name == table.name);
            let index = known.unwrap_or_else(|| {
                reads.push(TableRead {
                    name: table.name.clone(),
                    place: table.place.clone(),
                    columns: Vec::new(),
                });
                reads.len() - 1
            });
            for mention in self.tables.mentions.iter().filter(|mention| mention.join == join) {
                if !reads[index].reads(&mention.column) {
                    reads[index].columns.push(mention.column.clone());
                }
            }
        }
    }

    pub fn add_warnings_to(&self, warnings: &mut Vec<String>) {
        let arguments = self.aggregates.iter().map(|aggregate| &aggregate.argument);
        let conditions = self.joins.iter().map(|join| &join.condition).chain(&self.filter);
        for expression in conditions.chain(&self.key).chain(arguments) {
            warn_of_regions(expression, warnings);
        }
    }

    /// `routed` has the places in the key by which the query's groups are placed.
    fn into_scan(self, routed: &[usize], key_width: usize) -> Scan {
        let route = if self.key.len() < key_width {
            Route::ToAll
        } else if self.joins.is_empty() && routed.len() == key_width {
            Route::ByKey
        } else {
            Route::ByParts(routed.iter().map(|place| self.key[*place].clone()).collect())
        };
        let (aggregates, values) = self
            .aggregates
            .into_iter()
            .map(|one| (one.function, one.argument))
            .unzip();
        let mut scan = Scan {
            columns: self.columns,
            latest_by: self.latest_by,
            filter: self.filter,
            key: self.key,
            values,
            route,
            joins: None,
            aggregates,
            described: self.described,
        };
        if !self.joins.is_empty() {
            move_to_worker(&mut scan, self.joins, &self.tables);
        }
        remember_places(&mut scan);
        scan
    }
}

pub(super) fn divide(drafts: Vec<Draft>, key_width: usize) -> Vec<Scan> {
    let is_known_on_ingest = |place: &usize| {
        let needs_table = |draft: &Draft| draft.key.get(*place).is_some_and(|part| draft.tables.is_read_by(part));
        !drafts.iter().any(needs_table)
    };
    let routed: Vec<usize> = (0..key_width).filter(is_known_on_ingest).collect();
    drafts
        .into_iter()
        .map(|draft| draft.into_scan(&routed, key_width))
        .collect()
}

fn move_to_worker(scan: &mut Scan, tables: Vec<TableJoin>, scope: &TableScope) {
    let conditions = scan.filter.take().into_iter().flat_map(conjuncts);
    let (late, early): (Vec<_>, Vec<_>) = conditions.partition(|condition| scope.is_read_by(condition));
    scan.filter = (!early.is_empty()).then(|| all_of(early));
    let columns = scope
        .mentions
        .iter()
        .map(|mention| (mention.join, mention.column.clone()));
    let mut joins = Joins {
        columns: columns.collect(),
        tables,
        filter: all_of(late),
        key: std::mem::take(&mut scan.key),
        arguments: std::mem::take(&mut scan.values),
    };
    let mut expressions: Vec<&mut Expression> = joins.expressions().collect();
    for expression in &mut expressions {
        extract_values(expression, &|part| scope.is_read_by(part), &mut scan.values);
    }
    for expression in expressions {
        number_table_columns(expression, scan.values.len());
    }
    scan.joins = Some(joins);
}

/// Moves the largest parts that read an input, and nothing that `must_stay`, into `values`. Inputs take their place.
pub fn extract_values(
    expression: &mut Expression,
    must_stay: &dyn Fn(&Expression) -> bool,
    values: &mut Vec<Expression>,
) {
    if must_stay(expression) {
        if let Expression::Call(_, arguments) = expression {
            for argument in arguments {
                extract_values(argument, must_stay, values);
            }
        }
    } else if expression.any(&mut |part| matches!(part, Expression::Input(_))) {
        let input = values
            .iter()
            .position(|value| value == expression)
            .unwrap_or(values.len());
        let value = std::mem::replace(expression, Expression::Input(input));
        if input == values.len() {
            values.push(value);
        }
    }
}

fn number_table_columns(expression: &mut Expression, first: usize) {
    match expression {
        Expression::Input(input) if *input >= FIRST_TABLE_INPUT => *input = first + (*input - FIRST_TABLE_INPUT),
        Expression::Call(_, arguments) => {
            for argument in arguments {
                number_table_columns(argument, first);
            }
        }
        _ => {}
    }
}

/// A place is often both tested and grouped by, and finding it is most of an event's cost.
fn remember_places(scan: &mut Scan) {
    let mut expressions: Vec<&mut Expression> = scan
        .filter
        .iter_mut()
        .chain(&mut scan.key)
        .chain(&mut scan.values)
        .collect();
    if let Route::ByParts(parts) = &mut scan.route {
        expressions.extend(parts);
    }
    let mut places = Vec::new();
    for expression in &mut expressions {
        visit_places(expression, &mut |place| places.push(place.clone()));
    }
    for expression in expressions {
        visit_places(expression, &mut |place| {
            let first = places.iter().position(|other| other == place);
            let last = places.iter().rposition(|other| other == place);
            if let Some(number) = first
                && first != last
            {
                *place = Expression::Remembered(number, Box::new(place.clone()));
            }
        });
    }
}

/// Visits the outermost calls of the functions of places.
fn visit_places(expression: &mut Expression, visit: &mut dyn FnMut(&mut Expression)) {
    match expression {
        Expression::Call(Function::Cell(_) | Function::Hexagon(_) | Function::Distance, _) => visit(expression),
        Expression::Call(_, arguments) => {
            for argument in arguments {
                visit_places(argument, visit);
            }
        }
        _ => {}
    }
}
