//! Goes through a query's clauses. `grouping` plans each `SELECT` over a window, and `joins` those above.

use super::Known;
use super::calls::whole_literal;
use super::division::{Draft, divide};
use super::event_scope::{EventScope, Unqualified, dotted};
use super::expressions::{Scope, check_limits, plan};
use super::query::{AggregateFunction, Figure, Origin, ResultColumn, SortKey, SqlQuery};
use super::source::Source;
use super::types::{Type, Typed};
use super::window::{find_window, stream_name, window_after};
use crate::QueryError;
use crate::graph::{Extent, WindowClause};
use gridtide_cells::expression::{Direction, Expression, Function};
use gridtide_model::same_name;
use sqlparser::ast::{
    self, Distinct, Expr, GroupByExpr, JoinOperator, LimitClause, OrderByExpr, OrderByKind, OrderBySort,
};
use sqlparser::ast::{Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins};
use std::ops::Range;

const MAX_WINDOWS: usize = 16;
const MAX_LIMIT: i64 = 1_000_000;
const WINDOW_OR_SUBQUERY: &str = "expected a stream with its window, or a subquery in brackets";

/// The rows of a `SELECT` or of a join, as expressions of a group's figures.
pub(super) struct Relation {
    /// Whether a group has a row.
    pub condition: Expression,
    pub columns: Vec<Column>,
    pub order: Vec<SortKey>,
    /// The type of each part of the groups' key, and the figure that it is.
    pub key: Vec<Type>,
    pub key_figures: Vec<Expression>,
    pub scans: Range<usize>,
    /// False if a row stands for each event, and its key is the whole of it.
    pub is_grouped: bool,
}

#[derive(Clone)]
pub(super) struct Column {
    /// The alias of its subquery.
    pub qualifier: Option<String>,
    /// Set once a join has put a common column of this name in its place.
    pub needs_qualifier: bool,
    pub name: String,
    /// The whole of a dotted name, of which `name` is the last part.
    pub long_name: Option<String>,
    pub typed: Typed,
    /// The column's place in the groups' key, if it is a part of that.
    pub key_place: Option<usize>,
}

impl Column {
    pub fn of(item: &Item, typed: Typed) -> Column {
        let (name, long_name) = match (item.alias, item.parsed) {
            (Some(alias), _) => (alias.to_owned(), None),
            (None, Expr::Identifier(name)) => (name.value.clone(), None),
            (None, Expr::CompoundIdentifier(parts)) => (dotted(&parts[parts.len() - 1..]), Some(dotted(parts))),
            (None, other) => (other.to_string(), None),
        };
        Column {
            qualifier: None,
            needs_qualifier: false,
            name,
            long_name,
            typed,
            key_place: None,
        }
    }
}

/// One expression after `SELECT`.
pub(super) struct Item<'a> {
    pub parsed: &'a Expr,
    pub alias: Option<&'a str>,
}

impl<'a> Item<'a> {
    pub fn of(source: &Source, item: &'a SelectItem) -> Result<Item<'a>, QueryError> {
        match item {
            SelectItem::UnnamedExpr(parsed) => Ok(Item { parsed, alias: None }),
            SelectItem::ExprWithAlias { expr, alias } => Ok(Item {
                parsed: expr,
                alias: Some(&alias.value),
            }),
            _ => Err(source.error_at(
                item,
                "name the columns here; a bare `*` works only in the outermost SELECT, once its stream has columns",
            )),
        }
    }
}

/// One `SELECT`, of which every clause is one that is taken.
pub(super) struct Clauses<'a> {
    pub select: &'a Select,
    pub order: &'a [OrderByExpr],
    pub is_distinct: bool,
    pub is_outermost: bool,
}

/// A window of the query.
struct Read {
    stream: String,
    extent: Extent,
    place: Range<usize>,
}

pub(super) struct Planner<'a> {
    pub source: &'a Source<'a>,
    pub known: Known<'a>,
    /// One for each scan.
    reads: Vec<Read>,
    pub scans: Vec<Draft>,
    pub unqualified: Vec<Unqualified>,
    /// Each with the scan that it was planned for.
    pub figures: Vec<(Figure, usize)>,
    pub has_copies: bool,
    pub steps: Vec<String>,
}

impl<'a> Planner<'a> {
    pub fn new(source: &'a Source<'a>, known: Known<'a>) -> Planner<'a> {
        Planner {
            source,
            known,
            unqualified: Vec::new(),
            reads: Vec::new(),
            scans: Vec::new(),
            figures: Vec::new(),
            has_copies: false,
            steps: Vec::new(),
        }
    }

    pub fn plan(&mut self, query: &'a Query) -> Result<SqlQuery, QueryError> {
        let source = self.source;
        let relation = self.query(query, true)?;
        check_limits(&relation.condition).map_err(|problem| source.error(0..0, problem))?;
        let is_read = |place: &&Range<usize>| self.reads.iter().any(|read| read.place == **place);
        if let Some(stray) = source.outline.windows.iter().find(|place| !is_read(place)) {
            return Err(source.error(
                stray.clone(),
                "square brackets are for a window, which stands after a stream's name",
            ));
        }
        let limit = self.limit(query)?;
        if let Some(order_by) = &query.order_by {
            self.steps
                .push(order_by.to_string().replacen("ORDER BY", "order by", 1));
        }

        let mut streams: Vec<String> = self.reads.iter().map(|read| read.stream.clone()).collect();
        streams.sort_unstable();
        streams.dedup();
        let window_of = |read: &Read| WindowClause {
            source: streams.partition_point(|stream| *stream < read.stream),
            graph: None,
            extent: read.extent,
        };
        let mut tables = Vec::new();
        let mut warnings = Vec::new();
        for scan in &self.scans {
            scan.add_tables_to(&mut tables);
            scan.add_warnings_to(&mut warnings);
        }
        Ok(SqlQuery {
            text: source.text.to_owned(),
            emission: source.outline.emission,
            windows: self.reads.iter().map(window_of).collect(),
            streams,
            columns: self.result_columns(relation.columns)?,
            scans: divide(std::mem::take(&mut self.scans), relation.key.len()),
            tables,
            crossings: None,
            key_width: relation.key.len(),
            figures: self.figures.iter().map(|(figure, _)| *figure).collect(),
            condition: relation.condition,
            order: relation.order,
            limit,
            has_copies: self.has_copies,
            steps: std::mem::take(&mut self.steps),
            warnings,
        })
    }

    /// A row is an object in JSON, so its columns need names of their own.
    fn result_columns(&self, columns: Vec<Column>) -> Result<Vec<ResultColumn>, QueryError> {
        let mut named: Vec<ResultColumn> = Vec::new();
        for column in &columns {
            let has_namesake = columns
                .iter()
                .filter(|other| same_name(&other.name, &column.name))
                .count()
                > 1;
            let name = match &column.long_name {
                Some(long_name) if has_namesake => long_name,
                _ => &column.name,
            };
            if named.iter().any(|earlier| same_name(&earlier.name, name)) {
                return Err(self
                    .source
                    .error_at_word("SELECT", format!("two columns are called `{name}`; rename one with AS")));
            }
            named.push(ResultColumn {
                name: name.clone(),
                expression: column.typed.expression.clone(),
                kind: column.typed.kind,
                origin: self.origin(&column.typed.expression),
            });
        }
        Ok(named)
    }

    /// The column whose values an expression of figures has as they are.
    fn origin(&self, expression: &Expression) -> Option<Origin> {
        let (figure, scan) = match expression {
            Expression::Input(input) => self.figures[*input],
            // An outer join makes a column NULL where its side has no row.
            Expression::Call(Function::Case, cases) if cases.len() == 3 && cases[2] == Expression::NULL => {
                return self.origin(&cases[1]);
            }
            _ => return None,
        };
        let scan = &self.scans[scan];
        match figure {
            Figure::Key(place) => scan.origin(&scan.key[place]),
            Figure::Aggregate { number, .. } => {
                let aggregate = &scan.aggregates[number];
                let picks_a_value = matches!(
                    aggregate.function,
                    AggregateFunction::Least | AggregateFunction::Greatest
                );
                if picks_a_value {
                    scan.origin(&aggregate.argument)
                } else {
                    None
                }
            }
            Figure::Events(_) | Figure::HasEvents(_) | Figure::Parameter(_) => None,
        }
    }

    /// An input for a figure of the scan that is being planned.
    pub(super) fn new_figure(&mut self, figure: Figure) -> Expression {
        let planned = (figure, self.scans.len());
        let known = self.figures.iter().position(|known| *known == planned);
        Expression::Input(known.unwrap_or_else(|| {
            self.figures.push(planned);
            self.figures.len() - 1
        }))
    }

    fn query(&mut self, query: &'a Query, is_outermost: bool) -> Result<Relation, QueryError> {
        let clauses = self.clauses(query, is_outermost)?;
        let [from] = &clauses.select.from[..] else {
            let problem = "a SELECT reads one window, as in FROM orders [RANGE 5m]; add a table by JOIN … ON, or join subqueries by JOIN … USING";
            return Err(self.source.error_at(clauses.select, problem));
        };
        if let TableFactor::Table { .. } = &from.relation {
            return self.window(&clauses, from);
        }
        let mut relation = self.subquery(&from.relation)?;
        for join in &from.joins {
            let right = self.subquery(&join.relation)?;
            relation = self.join(relation, right, join)?;
        }
        self.select_from_relation(&clauses, relation)
    }

    pub(super) fn is_window(&self, factor: &TableFactor) -> bool {
        matches!(factor, TableFactor::Table { name, alias, .. } if find_window(self.source, name, alias.as_ref()).is_some())
    }

    /// Plans a `SELECT` over a window, which may be joined with tables.
    fn window(&mut self, clauses: &Clauses<'a>, from: &'a TableWithJoins) -> Result<Relation, QueryError> {
        let mut factors = vec![&from.relation];
        factors.extend(from.joins.iter().map(|join| &join.relation));
        // An inner join may name the table first.
        if let Some(first) = from.joins.first()
            && matches!(first.join_operator, JoinOperator::Join(_) | JoinOperator::Inner(_))
            && !self.is_window(factors[0])
            && self.is_window(factors[1])
        {
            factors.swap(0, 1);
        }
        let TableFactor::Table {
            name,
            alias,
            args: None,
            sample: None,
            ..
        } = factors[0]
        else {
            return Err(self.source.error_at(factors[0], WINDOW_OR_SUBQUERY));
        };
        if self.reads.len() == MAX_WINDOWS {
            return Err(self
                .source
                .error_at(name, format!("a query has at most {MAX_WINDOWS} windows")));
        }
        let stream = stream_name(self.source, name)?;
        let window = window_after(self.source, name, alias.as_ref())?;
        let alias = alias.as_ref().map(|alias| alias.name.value.as_str());
        let mut events = EventScope::new(self.source, &stream, alias, (self.known.streams)(&stream));
        self.reads.push(Read {
            stream,
            extent: window.extent,
            place: window.place.clone(),
        });
        let mut joins = Vec::new();
        for (table, join) in factors[1..].iter().zip(&from.joins) {
            joins.push(self.join_table(&mut events, table, join)?);
        }
        self.select_from_window(clauses, events, window, joins)
    }

    fn subquery(&mut self, factor: &'a TableFactor) -> Result<Relation, QueryError> {
        match factor {
            TableFactor::Derived {
                lateral: false,
                subquery,
                alias,
                sample: None,
            } if alias.iter().all(|alias| alias.columns.is_empty()) => {
                let mut relation = self.query(subquery, false)?;
                for column in &mut relation.columns {
                    column.qualifier = alias.as_ref().map(|alias| alias.name.value.clone());
                    column.long_name = None;
                }
                Ok(relation)
            }
            TableFactor::Table { name, .. } if self.is_window(factor) => Err(self.only_grouped(name)),
            TableFactor::Table { name, .. } => {
                let problem = "a table is joined with a window, so move it into the subquery; a stream needs a window";
                Err(self.source.error_at(name, problem))
            }
            _ => Err(self.source.error_at(factor, WINDOW_OR_SUBQUERY)),
        }
    }

    /// Refuses the clauses that are not taken, each with the nearest form that is.
    fn clauses(&self, query: &'a Query, is_outermost: bool) -> Result<Clauses<'a>, QueryError> {
        let source = self.source;
        if query.with.is_some() {
            return Err(source.error_at_word(
                "WITH",
                "there is no WITH; write each subquery in brackets after FROM or JOIN",
            ));
        }
        let select = match &*query.body {
            SetExpr::Select(select) => select,
            SetExpr::SetOperation { op, .. } => {
                let problem = format!("there is no {op}; use FULL JOIN … USING, or register two queries");
                return Err(source.error_at_word(&op.to_string(), problem));
            }
            other => return Err(source.error_at(other, "expected SELECT")),
        };
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
        let refusals = [
            (select.top.is_some(), "TOP", "write LIMIT at the end"),
            (query.fetch.is_some(), "FETCH", "write LIMIT"),
            (select.into.is_some(), "INTO", "`query observe` sends results on"),
            (
                select.qualify.is_some(),
                "QUALIFY",
                "[LATEST BY column] keeps the last event for each value",
            ),
            (
                !select.named_window.is_empty(),
                "WINDOW",
                "put a window in square brackets after the stream's name",
            ),
            (
                matches!(select.distinct, Some(Distinct::On(_))),
                "ON",
                "[LATEST BY column] keeps the last event for each value",
            ),
            (!modifiers.is_empty(), "WITH", "register a query for each grouping"),
            (!query.locks.is_empty(), "FOR", "leave it out"),
            (
                !select.lateral_views.is_empty(),
                "LATERAL",
                "join grouped subqueries with USING",
            ),
            (
                !select.connect_by.is_empty(),
                "CONNECT",
                "join grouped subqueries with USING",
            ),
            (!select.sort_by.is_empty(), "SORT", "write ORDER BY"),
            (!select.cluster_by.is_empty(), "CLUSTER", "write GROUP BY"),
            (!select.distribute_by.is_empty(), "DISTRIBUTE", "write GROUP BY"),
            (
                query.limit_clause.is_some() && !is_outermost,
                "LIMIT",
                "only the outermost SELECT can have one",
            ),
        ];
        if let Some((_, word, remedy)) = refusals.into_iter().find(|(is_used, ..)| *is_used) {
            return Err(source.error_at_word(word, format!("{word} is not supported here; {remedy}")));
        }
        let order = match query.order_by.as_ref().map(|order_by| &order_by.kind) {
            Some(OrderByKind::Expressions(keys)) => &keys[..],
            Some(OrderByKind::All(_)) => {
                return Err(source.error_at_word(
                    "ALL",
                    "name what to order by; rows are then ordered by every column anyway",
                ));
            }
            None => &[],
        };
        Ok(Clauses {
            select,
            order,
            is_distinct: select.distinct == Some(Distinct::Distinct),
            is_outermost,
        })
    }

    pub(super) fn items_over_window(&self, select: &'a Select) -> Result<Vec<Item<'a>>, QueryError> {
        if select.projection.is_empty() {
            return Err(self.source.error_at(select, "name at least one column after SELECT"));
        }
        select
            .projection
            .iter()
            .map(|item| Item::of(self.source, item))
            .collect()
    }

    /// A bare name or number after `ORDER BY` is first taken for one of `columns`.
    pub(super) fn plan_order(
        &self,
        clauses: &Clauses,
        columns: &[Column],
        scope: &mut dyn Scope,
    ) -> Result<Vec<SortKey>, QueryError> {
        let mut order = Vec::new();
        for key in clauses.order {
            let named = match &key.expr {
                Expr::Identifier(name) => columns.iter().position(|column| same_name(&column.name, &name.value)),
                other => item_at(self.source, other, columns.len())?,
            };
            let expression = match named {
                Some(column) => columns[column].typed.expression.clone(),
                None => plan(scope, &key.expr)?.expression,
            };
            if let Some(OrderBySort::Using(_)) = key.options.sort {
                return Err(self.source.error_at(key, "write ASC or DESC"));
            }
            let direction = Direction {
                is_descending: key.options.sort == Some(OrderBySort::Desc),
                has_nulls_first: key.options.nulls_first == Some(true),
            };
            order.push(SortKey { expression, direction });
        }
        Ok(order)
    }

    fn limit(&self, query: &Query) -> Result<Option<usize>, QueryError> {
        match &query.limit_clause {
            None
            | Some(LimitClause::LimitOffset {
                limit: None,
                offset: None,
                ..
            }) => Ok(None),
            Some(LimitClause::LimitOffset {
                limit: Some(limit),
                offset: None,
                limit_by,
            }) if limit_by.is_empty() => {
                let mut scope = EventScope::new(self.source, "", None, None);
                Ok(Some(
                    whole_literal(&mut scope, limit, 0..=MAX_LIMIT, "a LIMIT")? as usize
                ))
            }
            Some(other) => Err(self.source.error_at(
                other,
                "there is no OFFSET; a LIMIT is one number, and gives the first rows",
            )),
        }
    }
}

/// The index of the item that a whole number stands for in `GROUP BY` or `ORDER BY`. None for any other expression.
pub(super) fn item_at(source: &Source, parsed: &Expr, items: usize) -> Result<Option<usize>, QueryError> {
    let Expr::Value(literal) = parsed else { return Ok(None) };
    let ast::Value::Number(digits, _) = &literal.value else {
        return Ok(None);
    };
    match digits.parse::<usize>() {
        Ok(number) if (1..=items).contains(&number) => Ok(Some(number - 1)),
        _ => Err(source.error_at(
            parsed,
            format!("a number here names a column of the SELECT, from 1 to {items}"),
        )),
    }
}
