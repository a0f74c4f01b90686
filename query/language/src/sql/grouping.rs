//! Plans a `SELECT` over one window: what its scan reads of each event, and its columns as figures of a group.

use super::calls::{AggregateCall, has_aggregate};
use super::division::Draft;
use super::event_scope::EventScope;
use super::expressions::{Planned, Scope, condition, plan};
use super::planner::{Clauses, Column, Item, Planner, Relation, item_at};
use super::query::{Aggregate, AggregateFunction, Described, Figure, SortKey};
use super::source::Source;
use super::table_joins::TableJoin;
use super::types::{Type, Typed};
use super::window::Window;
use crate::QueryError;
use gridtide_cells::expression::{Comparison, Expression, Function};
use gridtide_model::same_name;
use sqlparser::ast::{Expr, GroupByExpr, Ident};

/// Until an expression is put in terms of its group, its inputs are columns. From this number on, they stand for
/// `count(*)` and then for the scan's aggregates.
const EVENT_COUNT: usize = 1 << 30;
const FIRST_AGGREGATE: usize = EVENT_COUNT + 1;
const MAX_AGGREGATES: usize = 256;

/// The names in an expression over one group: its keys, its aggregates, and the aliases of the items so far.
struct GroupScope<'a> {
    events: EventScope<'a>,
    key: Vec<Typed>,
    aggregates: Vec<Aggregate>,
    described: Described,
    aliases: Vec<(&'a str, Typed)>,
}

impl GroupScope<'_> {
    fn key_reads(&self, name: &str) -> bool {
        let Some(column) = self.events.input_of(name).map(Expression::Input) else {
            return false;
        };
        self.key
            .iter()
            .any(|part| part.expression.any(&mut |within| *within == column))
    }

    fn add_to_key(&mut self, part: Typed, described: String) {
        if self.key.iter().all(|known| known.expression != part.expression) {
            self.key.push(part);
            self.described.key.push(described);
        }
    }
}

impl Scope for GroupScope<'_> {
    fn source(&self) -> &Source<'_> {
        self.events.source()
    }

    fn name(&mut self, parts: &[Ident], whole: &Expr) -> Planned {
        if let [only] = parts
            && !self.key_reads(&only.value)
            && let Some((_, meaning)) = self.aliases.iter().find(|(alias, _)| same_name(alias, &only.value))
        {
            return Ok(meaning.clone());
        }
        self.events.name(parts, whole)
    }

    fn aggregate(&mut self, call: &AggregateCall) -> Planned {
        let described = call.whole.to_string();
        if !self.described.aggregates.contains(&described) {
            self.described.aggregates.push(described);
        }
        if call.counts_events() {
            return Ok(Typed {
                expression: Expression::Input(EVENT_COUNT),
                kind: Type::Number,
            });
        }
        let (aggregate, kind) = call.plan(&mut self.events)?;
        let known = self.aggregates.iter().position(|known| *known == aggregate);
        let number = known.unwrap_or(self.aggregates.len());
        if number == MAX_AGGREGATES {
            return Err(self
                .source()
                .error_at(call.whole, format!("a SELECT has at most {MAX_AGGREGATES} aggregates")));
        }
        if known.is_none() {
            self.aggregates.push(aggregate);
        }
        Ok(Typed {
            expression: Expression::Input(FIRST_AGGREGATE + number),
            kind,
        })
    }

    fn shape(&mut self, parts: &[Ident], whole: &Expr) -> Result<Expression, QueryError> {
        self.events.shape(parts, whole)
    }

    fn check_cells(&self, metres: u32) -> Result<(), String> {
        self.events.check_cells(metres)
    }
}

impl<'a> Planner<'a> {
    /// Adds the scan of a `SELECT` over a window. `events` is the scope of that window's stream and tables.
    pub(super) fn select_from_window(
        &mut self,
        clauses: &Clauses<'a>,
        mut events: EventScope<'a>,
        window: Window,
        joins: Vec<TableJoin>,
    ) -> Result<Relation, QueryError> {
        let select = clauses.select;
        let items = self.items_over_window(select)?;
        let latest_by = match window.latest_by {
            Some((name, place)) => Some(events.column(&name, place)?.expression),
            None => None,
        };
        events.allow_aliases(&items);
        let filter = select
            .selection
            .as_ref()
            .map(|parsed| condition(&mut events, parsed, "WHERE"))
            .transpose()?;
        let mut scope = GroupScope {
            events,
            key: Vec::new(),
            aggregates: Vec::new(),
            described: Described {
                window: self.source.text[window.place]
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" "),
                joins: select.from[0].joins.iter().map(ToString::to_string).collect(),
                filter: select.selection.as_ref().map(Expr::to_string),
                ..Described::default()
            },
            aliases: Vec::new(),
        };
        let is_grouped = self.plan_key(clauses, &items, &mut scope)?;

        let mut columns = Vec::new();
        for item in &items {
            let typed = plan(&mut scope, item.parsed)?;
            if is_grouped && let Some(alias) = item.alias {
                scope.aliases.push((alias, typed.clone()));
            }
            columns.push(Column::of(item, typed));
        }
        let having = select
            .having
            .as_ref()
            .map(|parsed| condition(&mut scope, parsed, "HAVING"))
            .transpose()?;
        let mut order = self.plan_order(clauses, &columns, &mut scope)?;
        let is_one_row = !is_grouped
            && !clauses.is_outermost
            && joins.is_empty()
            && columns.len() <= MAX_AGGREGATES
            && latest_by
                .as_ref()
                .zip(filter.as_ref())
                .is_some_and(|(by, filter)| picks_one_event(by, filter));
        if is_one_row {
            keep_as_aggregates(&mut columns, &mut scope);
            order.clear();
        } else if !is_grouped {
            self.group_by_whole_row(clauses, &columns, &order, &mut scope);
        }

        let number = self.scans.len();
        let key: Vec<Expression> = (0..scope.key.len())
            .map(|place| self.new_figure(Figure::Key(place)))
            .collect();
        for column in &mut columns {
            column.key_place = scope
                .key
                .iter()
                .position(|part| part.expression == column.typed.expression);
            self.put_in_terms_of_group(&mut column.typed.expression, &scope, &key)?;
        }
        for sort_key in &mut order {
            self.put_in_terms_of_group(&mut sort_key.expression, &scope, &key)?;
        }
        // With aggregates and no key, there is a row even for no events.
        let mut conditions = Vec::new();
        if !key.is_empty() || is_one_row {
            conditions.push(self.new_figure(Figure::HasEvents(number)));
        }
        if let Some(mut having) = having {
            self.put_in_terms_of_group(&mut having, &scope, &key)?;
            conditions.push(having);
        }
        self.steps.extend(
            select
                .having
                .iter()
                .map(|having| format!("keep the groups where {having}")),
        );

        let relation = Relation {
            condition: all_of(conditions),
            columns,
            order,
            key: scope.key.iter().map(|part| part.kind).collect(),
            key_figures: key,
            scans: number..number + 1,
            is_grouped: is_grouped || is_one_row || clauses.is_distinct,
        };
        self.unqualified.append(&mut scope.events.unqualified);
        self.scans.push(Draft {
            columns: scope.events.columns(),
            tables: scope.events.tables,
            joins,
            latest_by,
            filter,
            key: scope.key.into_iter().map(|part| part.expression).collect(),
            aggregates: scope.aggregates,
            described: scope.described,
        });
        Ok(relation)
    }

    /// Plans `GROUP BY`, and tells whether the `SELECT` has groups at all.
    fn plan_key(
        &self,
        clauses: &Clauses<'a>,
        items: &[Item<'a>],
        scope: &mut GroupScope<'a>,
    ) -> Result<bool, QueryError> {
        let select = clauses.select;
        let parts: Vec<&Expr> = match &select.group_by {
            GroupByExpr::Expressions(parts, _) => parts.iter().collect(),
            GroupByExpr::All(_) => items
                .iter()
                .map(|item| item.parsed)
                .filter(|parsed| !has_aggregate(parsed))
                .collect(),
        };
        let is_numbered = matches!(select.group_by, GroupByExpr::Expressions(..));
        for parsed in parts {
            let item = if is_numbered {
                item_at(self.source, parsed, items.len())?
            } else {
                None
            };
            let parsed = item.map_or(parsed, |item| items[item].parsed);
            let part = plan(&mut scope.events, parsed)?;
            scope.add_to_key(part, parsed.to_string());
        }
        let mut expressions = items
            .iter()
            .map(|item| item.parsed)
            .chain(clauses.order.iter().map(|key| &key.expr));
        let is_grouped = !scope.key.is_empty() || select.having.is_some() || expressions.any(has_aggregate);
        if is_grouped && clauses.is_distinct {
            return Err(self.source.error_at_word(
                "DISTINCT",
                "with groups there is no DISTINCT; select the whole GROUP BY, or group by less",
            ));
        }
        Ok(is_grouped)
    }

    /// Without groups of its own, a query's equal rows are a group.
    fn group_by_whole_row(&mut self, clauses: &Clauses, columns: &[Column], order: &[SortKey], scope: &mut GroupScope) {
        for column in columns {
            scope.add_to_key(column.typed.clone(), column.name.clone());
        }
        if clauses.is_distinct {
            return;
        }
        self.has_copies = true;
        for (sort_key, parsed) in order.iter().zip(clauses.order) {
            let part = Typed {
                expression: sort_key.expression.clone(),
                kind: Type::Unknown,
            };
            scope.add_to_key(part, parsed.expr.to_string());
        }
    }

    /// Replaces the parts of the key and the aggregates by figures. No column may be left.
    fn put_in_terms_of_group(
        &mut self,
        expression: &mut Expression,
        scope: &GroupScope,
        key: &[Expression],
    ) -> Result<(), QueryError> {
        if let Some(place) = scope.key.iter().position(|part| part.expression == *expression) {
            *expression = key[place].clone();
            return Ok(());
        }
        let scan = self.scans.len();
        match expression {
            Expression::Input(EVENT_COUNT) => *expression = self.new_figure(Figure::Events(scan)),
            Expression::Input(input) if *input >= FIRST_AGGREGATE => {
                let number = *input - FIRST_AGGREGATE;
                *expression = self.new_figure(Figure::Aggregate { scan, number });
            }
            Expression::Input(input) => {
                let (name, place) = scope.events.mention(*input);
                let problem = format!(
                    "`{name}` differs within a group; add it to GROUP BY, or write an aggregate such as `max({name})`"
                );
                return Err(self.source.error(place, problem));
            }
            Expression::Call(_, arguments) => {
                for argument in arguments {
                    self.put_in_terms_of_group(argument, scope, key)?;
                }
            }
            Expression::Constant(_) | Expression::Region(_) | Expression::Remembered(..) => {}
        }
        Ok(())
    }
}

/// The condition that all of `conditions` hold.
pub fn all_of(mut conditions: Vec<Expression>) -> Expression {
    conditions.retain(|condition| *condition != Expression::TRUE);
    match conditions.len() {
        0 => Expression::TRUE,
        1 => conditions.remove(0),
        _ => Expression::Call(Function::And, conditions),
    }
}

/// The conditions that must all hold for `condition` to.
pub fn conjuncts(condition: Expression) -> Vec<Expression> {
    match condition {
        Expression::Call(Function::And, conditions) => conditions,
        other => vec![other],
    }
}

/// Whether a filter lets through only one value of `LATEST BY`, so that the window has one row at most.
fn picks_one_event(latest_by: &Expression, filter: &Expression) -> bool {
    conjuncts(filter.clone()).iter().any(|condition| match condition {
        Expression::Call(Function::Compare(Comparison::Equal), sides) => {
            sides.contains(latest_by) && sides.iter().any(|side| matches!(side, Expression::Constant(_)))
        }
        _ => false,
    })
}

/// The greatest value of a column of one row is that row's value.
fn keep_as_aggregates(columns: &mut [Column], scope: &mut GroupScope) {
    for column in columns {
        let input = Expression::Input(FIRST_AGGREGATE + scope.aggregates.len());
        scope.described.aggregates.push(column.name.clone());
        scope.aggregates.push(Aggregate {
            function: AggregateFunction::Greatest,
            argument: std::mem::replace(&mut column.typed.expression, input),
        });
    }
}
