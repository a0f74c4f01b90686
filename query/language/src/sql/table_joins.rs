//! Plans the joins of a window with tables, and finds in each `ON` what an index can answer.

use super::event_scope::EventScope;
use super::expressions::condition;
use super::grouping::{all_of, conjuncts};
use super::planner::Planner;
use super::table_scope::{JoinedTable, TableScope};
use super::window::dotted_name;
use crate::{QueryError, check_table_name};
use gridtide_cells::expression::{Comparison, Expression, Function};
use gridtide_cells::regions::Boundary;
use sqlparser::ast::{Expr, Join, JoinConstraint, JoinOperator, ObjectName, Spanned, TableFactor};

const MAX_TABLES: usize = 8;
const KINDS_OF_JOIN: &str = "a table is joined by equality, as in ON zones.id = zone; by place, as in \
    ON ST_Covers(zones.geometry, ST_Point(lon, lat)); or by ON distance(lon, lat, depots.lon, depots.lat) < 500";

/// What a worker does with an event of a scan that has tables. The inputs of these expressions are the scan's values,
/// and then `columns`.
#[derive(Clone, Debug)]
pub struct Joins {
    /// Each is an index into `tables`, and the name of a column there.
    pub columns: Vec<(usize, String)>,
    pub tables: Vec<TableJoin>,
    /// The part of `WHERE` that reads a table.
    pub filter: Expression,
    pub key: Vec<Expression>,
    /// One for each aggregate.
    pub arguments: Vec<Expression>,
}

impl Joins {
    /// All that is evaluated on the joins' inputs.
    pub fn expressions(&mut self) -> impl Iterator<Item = &mut Expression> {
        let of_tables = self.tables.iter_mut().flat_map(TableJoin::expressions);
        of_tables
            .chain(&mut self.key)
            .chain(&mut self.arguments)
            .chain([&mut self.filter])
    }
}

#[derive(Clone, Debug)]
pub struct TableJoin {
    pub table: String,
    pub lookup: Lookup,
    /// What a row must pass, once the look-up has found it.
    pub condition: Expression,
    /// Whether an event that no row matches goes on, with NULL for the table's columns.
    pub is_outer: bool,
}

/// How the rows that may match an event are found. `of_event` may read the tables before this one, and `of_row` reads
/// only this one.
#[derive(Clone, Debug)]
pub enum Lookup {
    /// The rows that are equal in these values. With none, that is every row.
    Equal {
        of_event: Vec<Expression>,
        of_row: Vec<Expression>,
    },
    /// The rows whose shapes have this longitude and latitude.
    Place {
        of_event: [Expression; 2],
        boundary: Boundary,
    },
    /// The rows whose longitude, latitude and radius in metres make a circle that may have this point.
    Near {
        of_event: [Expression; 2],
        of_row: [Expression; 3],
    },
}

impl TableJoin {
    pub fn expressions(&mut self) -> impl Iterator<Item = &mut Expression> {
        let (of_event, of_row): (&mut [Expression], &mut [Expression]) = match &mut self.lookup {
            Lookup::Equal { of_event, of_row } => (of_event, of_row),
            Lookup::Place { of_event, .. } => (of_event, &mut []),
            Lookup::Near { of_event, of_row } => (of_event, of_row),
        };
        of_event.iter_mut().chain(of_row).chain([&mut self.condition])
    }
}

impl<'a> Planner<'a> {
    /// Plans the join of `events` with the table `factor`, under the conditions of `join`.
    pub(super) fn join_table(
        &self,
        events: &mut EventScope<'a>,
        factor: &TableFactor,
        join: &Join,
    ) -> Result<TableJoin, QueryError> {
        let (constraint, is_outer) = match &join.join_operator {
            JoinOperator::Join(by) | JoinOperator::Inner(by) => (by, false),
            JoinOperator::Left(by) | JoinOperator::LeftOuter(by) => (by, true),
            _ => {
                return Err(self
                    .source
                    .error_at(join, "a table is joined by JOIN or LEFT JOIN, after the window"));
            }
        };
        let table = self.joined_table(events, factor)?;
        let name = table.name.clone();
        let is_known = table.schema.is_some();
        events.tables.joined.push(table);
        let conditions = match constraint {
            JoinConstraint::On(parsed) => on(events, parsed)?,
            JoinConstraint::Using(names) => self.using(events, names)?,
            _ => return Err(self.source.error_at(join, KINDS_OF_JOIN)),
        };
        let (lookup, conditions) = JoinHalves(&events.tables).choose_lookup(conditions);
        // Until the table is known, a name without its table may yet turn out to be one of its columns.
        if is_known && matches!(&lookup, Lookup::Equal { of_row, .. } if of_row.is_empty()) {
            return Err(self.source.error_at(join, KINDS_OF_JOIN));
        }
        Ok(TableJoin {
            table: name,
            lookup,
            condition: all_of(conditions),
            is_outer,
        })
    }

    fn joined_table(&self, events: &EventScope, factor: &TableFactor) -> Result<JoinedTable, QueryError> {
        let refuse = |problem: String| self.source.error_at(factor, problem);
        let (name, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args: None,
                ..
            } if !self.is_window(factor) => (name, alias),
            _ => return Err(self.only_grouped(factor)),
        };
        let place = self.source.place(name.span());
        let name = dotted_name(name);
        check_table_name(&name).map_err(refuse)?;
        let alias = alias.as_ref().map_or(&name, |alias| &alias.name.value).clone();
        if events.has_alias(&alias) {
            return Err(refuse(format!(
                "`{alias}` is named twice; give this one another name with AS"
            )));
        }
        if events.tables.joined.len() == MAX_TABLES {
            return Err(refuse(format!("a window is joined with at most {MAX_TABLES} tables")));
        }
        Ok(JoinedTable {
            schema: (self.known.tables)(&name),
            name,
            alias,
            place,
        })
    }

    fn using(&self, events: &mut EventScope, names: &[ObjectName]) -> Result<Vec<Expression>, QueryError> {
        let join = events.tables.joined.len() - 1;
        let mut conditions = Vec::new();
        for name in names {
            let place = self.source.place(name.span());
            let refuse = |problem: String| self.source.error_at(name, problem);
            let column = dotted_name(name);
            let of_event = events.column(&column, place.clone())?;
            let of_row = events.tables.column(join, &column, place).map_err(refuse)?;
            if !of_event.is_comparable_to(&of_row) {
                return Err(refuse(format!(
                    "`{column}` is {} in the stream and {} in the table; write ON with a CAST",
                    of_event.kind, of_row.kind
                )));
            }
            let sides = vec![of_event.expression, of_row.expression];
            conditions.push(Expression::Call(Function::Compare(Comparison::Equal), sides));
        }
        Ok(conditions)
    }
}

fn on(events: &mut EventScope, parsed: &Expr) -> Result<Vec<Expression>, QueryError> {
    events.join_condition = parsed.to_string().to_lowercase();
    let planned = condition(events, parsed, "ON")?;
    events.join_condition.clear();
    Ok(conjuncts(planned))
}

/// Tells the two sides of the latest join apart.
struct JoinHalves<'a>(&'a TableScope);

impl JoinHalves<'_> {
    fn is_column_of_row(&self, expression: &Expression) -> bool {
        let mention = self.0.mention(expression);
        mention.is_some_and(|mention| mention.join + 1 == self.0.joined.len())
    }

    fn reads_row(&self, expression: &Expression) -> bool {
        expression.any(&mut |part| self.is_column_of_row(part))
    }

    fn reads_event(&self, expression: &Expression) -> bool {
        expression.any(&mut |part| matches!(part, Expression::Input(_)) && !self.is_column_of_row(part))
    }

    /// Whether the first expressions can be evaluated for an event before the join, and the others for a row alone.
    fn are_apart(&self, of_event: &[Expression], of_row: &[Expression]) -> bool {
        let tests_shape = |part: &Expression| matches!(part, Expression::Call(Function::Covers(_), _));
        of_event.iter().any(|part| self.reads_event(part))
            && of_row.iter().any(|part| self.reads_row(part))
            && !of_event.iter().any(|part| self.reads_row(part))
            && !of_row
                .iter()
                .any(|part| self.reads_event(part) || part.any(&mut { tests_shape }))
    }

    /// Returns the conditions that are left to test too. Only a look-up by place is exact; the others may find more.
    fn choose_lookup(&self, mut conditions: Vec<Expression>) -> (Lookup, Vec<Expression>) {
        for index in 0..conditions.len() {
            if let Some(lookup) = self.by_place(&conditions[index]) {
                conditions.remove(index);
                return (lookup, conditions);
            }
        }
        let (of_event, of_row): (Vec<_>, Vec<_>) = conditions.iter().filter_map(|part| self.equality(part)).unzip();
        let lookup = match conditions.iter().find_map(|part| self.by_distance(part)) {
            Some(near) if of_row.is_empty() => near,
            _ => Lookup::Equal { of_event, of_row },
        };
        (lookup, conditions)
    }

    fn by_place(&self, condition: &Expression) -> Option<Lookup> {
        let Expression::Call(Function::Covers(boundary), arguments) = condition else {
            return None;
        };
        let (shape, point) = arguments.split_at(1);
        self.are_apart(point, shape).then(|| Lookup::Place {
            of_event: [point[0].clone(), point[1].clone()],
            boundary: *boundary,
        })
    }

    /// The side of the event, and that of the row.
    fn equality(&self, condition: &Expression) -> Option<(Expression, Expression)> {
        let Expression::Call(Function::Compare(Comparison::Equal), sides) = condition else {
            return None;
        };
        let (of_event, of_row) = self.sorted_halves(sides)?;
        Some((of_event[0].clone(), of_row[0].clone()))
    }

    fn by_distance(&self, condition: &Expression) -> Option<Lookup> {
        let (near, radius) = match condition {
            Expression::Call(Function::Compare(Comparison::Less | Comparison::LessOrEqual), sides) => {
                (&sides[0], &sides[1])
            }
            Expression::Call(Function::Compare(Comparison::Greater | Comparison::GreaterOrEqual), sides) => {
                (&sides[1], &sides[0])
            }
            _ => return None,
        };
        let Expression::Call(Function::Distance, points) = near else {
            return None;
        };
        let (point, centre) = self.sorted_halves(points)?;
        let of_row = [centre[0].clone(), centre[1].clone(), radius.clone()];
        self.are_apart(point, &of_row).then(|| Lookup::Near {
            of_event: [point[0].clone(), point[1].clone()],
            of_row,
        })
    }

    /// The half of some arguments that is of the event, and the half that is of the row.
    fn sorted_halves<'a>(&self, arguments: &'a [Expression]) -> Option<(&'a [Expression], &'a [Expression])> {
        let (first, second) = arguments.split_at(arguments.len() / 2);
        let mut orders = [(first, second), (second, first)].into_iter();
        orders.find(|(of_event, of_row)| self.are_apart(of_event, of_row))
    }
}
