//! Plans joins of grouped subqueries, and the `SELECT` over them.
//!
//! Both sides of a join have the same key, so a group holds all that is joined. A join then only combines the conditions
//! under which its sides have a row. A side with no key is a single row, which is joined with every group.

use super::calls::AggregateCall;
use super::division::Draft;
use super::event_scope::dotted;
use super::expressions::{Planned, Scope, check_limits, condition, plan};
use super::grouping::all_of;
use super::planner::{Clauses, Column, Item, Planner, Relation};
use super::query::Figure;
use super::source::Source;
use super::types::{Type, Typed};
use crate::QueryError;
use crate::error::suggest;
use gridtide_cells::expression::{Expression, Function, Target};
use gridtide_model::same_name;
use sqlparser::ast::{Expr, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, SelectItem, Spanned};

const ONLY_GROUPED: &str = "a window can be joined only with a table, or once it is grouped: \
    FROM (SELECT key, … GROUP BY key) JOIN (SELECT key, … GROUP BY key) USING (key)";

const SINGLE_ROW: &str = "a subquery of one row is joined by CROSS JOIN, or by JOIN … ON";

/// The names in an expression over a subquery or a join: its columns, and the aliases of the items so far.
struct RelationScope<'a> {
    source: &'a Source<'a>,
    columns: &'a [Column],
    aliases: Vec<(&'a str, Typed)>,
}

impl Scope for RelationScope<'_> {
    fn source(&self) -> &Source<'_> {
        self.source
    }

    fn name(&mut self, parts: &[Ident], whole: &Expr) -> Planned {
        let name = dotted(parts);
        let is_meant = |column: &&Column| match (parts, &column.qualifier) {
            ([first, rest @ ..], Some(qualifier)) if !rest.is_empty() && same_name(&first.value, qualifier) => {
                same_name(&column.name, &dotted(rest))
            }
            _ => !column.needs_qualifier && same_name(&column.name, &name),
        };
        let mut meant = self.columns.iter().filter(is_meant);
        let problem = match (meant.next(), meant.next()) {
            (Some(column), None) => return Ok(column.typed.clone()),
            (Some(_), Some(_)) => {
                format!("several subqueries have a column `{name}`; name them with AS, and write `that_name.{name}`")
            }
            (None, _) => {
                if let Some((_, meaning)) = self.aliases.iter().find(|(alias, _)| same_name(alias, &name)) {
                    return Ok(meaning.clone());
                }
                let shown = self.columns.iter().filter(|column| !column.needs_qualifier);
                let names: Vec<&str> = shown.map(|column| column.name.as_str()).collect();
                format!("no subquery selects a column `{name}`; {}", suggest(&name, &names))
            }
        };
        Err(self.source.error_at(whole, problem))
    }

    fn aggregate(&mut self, call: &AggregateCall) -> Planned {
        Err(self.source.error_at(
            call.whole,
            "an aggregate must be over a window; move it into the subquery",
        ))
    }
}

impl<'a> Planner<'a> {
    pub(super) fn select_from_relation(
        &mut self,
        clauses: &Clauses<'a>,
        input: Relation,
    ) -> Result<Relation, QueryError> {
        let select = clauses.select;
        let has_groups = !matches!(&select.group_by, GroupByExpr::Expressions(parts, _) if parts.is_empty());
        if has_groups || select.having.is_some() || clauses.is_distinct {
            let problem =
                "only a SELECT over a window can have GROUP BY, HAVING or DISTINCT; this one can filter with WHERE";
            return Err(self.source.error_at(select, problem));
        }
        let mut scope = RelationScope {
            source: self.source,
            columns: &input.columns,
            aliases: Vec::new(),
        };
        let mut columns = Vec::new();
        for item in &select.projection {
            if let SelectItem::Wildcard(_) = item {
                columns.extend(input.columns.iter().filter(|column| !column.needs_qualifier).cloned());
                continue;
            }
            let item = Item::of(self.source, item)?;
            let typed = plan(&mut scope, item.parsed)?;
            scope.aliases.extend(item.alias.map(|alias| (alias, typed.clone())));
            let copied = input
                .columns
                .iter()
                .find(|column| column.typed.expression == typed.expression);
            columns.push(Column {
                key_place: copied.and_then(|column| column.key_place),
                ..Column::of(&item, typed)
            });
        }
        let mut conditions = vec![input.condition.clone()];
        if let Some(filter) = &select.selection {
            conditions.push(condition(&mut scope, filter, "WHERE")?);
            self.steps.push(format!("keep the rows where {filter}"));
        }
        let order = self.plan_order(clauses, &columns, &mut scope)?;
        Ok(Relation {
            condition: all_of(conditions),
            columns,
            order,
            ..input
        })
    }

    pub(super) fn only_grouped(&self, window: &impl Spanned) -> QueryError {
        self.source.error_at(window, ONLY_GROUPED)
    }

    /// Joins every row of one side with the single row of the other, such as the position of one vehicle.
    fn join_single_row(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        join: &Join,
    ) -> Result<Relation, QueryError> {
        let (JoinOperator::Join(by) | JoinOperator::Inner(by) | JoinOperator::CrossJoin(by)) = &join.join_operator
        else {
            return Err(self.source.error_at(join, SINGLE_ROW));
        };
        let mut columns = std::mem::take(&mut left.columns);
        columns.append(&mut right.columns);
        let mut conditions = vec![left.condition.clone(), right.condition.clone()];
        self.steps
            .push("join every group with the single row, anew whenever that changes".to_owned());
        match by {
            JoinConstraint::None => {}
            JoinConstraint::On(parsed) => {
                let mut scope = RelationScope {
                    source: self.source,
                    columns: &columns,
                    aliases: Vec::new(),
                };
                conditions.push(condition(&mut scope, parsed, "ON")?);
                self.steps.push(format!("keep the rows where {parsed}"));
            }
            _ => return Err(self.source.error_at(join, SINGLE_ROW)),
        }
        Ok(Relation {
            condition: all_of(conditions),
            columns,
            scans: left.scans.start..right.scans.end,
            ..if left.key.is_empty() { right } else { left }
        })
    }

    pub(super) fn join(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        join: &Join,
    ) -> Result<Relation, QueryError> {
        if left.key.is_empty() != right.key.is_empty() {
            return self.join_single_row(left, right, join);
        }
        if !left.is_grouped || !right.is_grouped {
            let problem = "a subquery needs GROUP BY, since joins are by the groups' keys. Only a single row is joined \
                with any other, as in (SELECT lon, lat FROM pings [LATEST BY vehicle] WHERE vehicle = 'v17')";
            return Err(self.source.error_at(join, problem));
        }
        let (constraint, keeps_left, keeps_right, kind) = match &join.join_operator {
            JoinOperator::Join(by) | JoinOperator::Inner(by) | JoinOperator::CrossJoin(by) => {
                (by, false, false, "inner")
            }
            JoinOperator::Left(by) | JoinOperator::LeftOuter(by) => (by, true, false, "left"),
            JoinOperator::Right(by) | JoinOperator::RightOuter(by) => (by, false, true, "right"),
            JoinOperator::FullOuter(by) => (by, true, true, "full"),
            _ => {
                return Err(self
                    .source
                    .error_at(join, "the joins are JOIN, LEFT JOIN, RIGHT JOIN and FULL JOIN"));
            }
        };
        let names: &[ObjectName] = match constraint {
            JoinConstraint::Using(names) => names,
            JoinConstraint::None => &[],
            _ => {
                let problem = "a join is by USING (key); give the key the same name on both sides with AS";
                return Err(self.source.error_at(join, problem));
            }
        };
        let mut columns = self.match_keys(&mut left, &mut right, names, join)?;
        let shared: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        self.steps
            .push(format!("{kind} join on {}, within each group", shared.join(", ")));

        // A side's columns are NULL where only the other side has a row.
        for (side, may_lack_row) in [(&mut left, keeps_right), (&mut right, keeps_left)] {
            for mut column in std::mem::take(&mut side.columns) {
                if may_lack_row {
                    let cases = vec![side.condition.clone(), column.typed.expression, Expression::NULL];
                    column.typed.expression = Expression::Call(Function::Case, cases);
                    column.key_place = None;
                }
                check_limits(&column.typed.expression).map_err(|problem| self.source.error_at(join, problem))?;
                columns.push(column);
            }
        }
        let condition = match (keeps_left, keeps_right) {
            (false, false) => all_of(vec![left.condition, right.condition]),
            (true, false) => left.condition,
            (false, true) => right.condition,
            (true, true) => Expression::Call(Function::Or, vec![left.condition, right.condition]),
        };
        Ok(Relation {
            condition,
            columns,
            scans: left.scans.start..right.scans.end,
            ..left
        })
    }

    /// Puts the right side's key in the order of the left side's. Returns the columns that the sides have in common.
    fn match_keys(
        &mut self,
        left: &mut Relation,
        right: &mut Relation,
        names: &[ObjectName],
        join: &Join,
    ) -> Result<Vec<Column>, QueryError> {
        let mut shared = Vec::new();
        // For each place in the left side's key, the place in the right side's.
        let mut pairs = vec![None; left.key.len()];
        for name in names {
            let [of_left, of_right] = [&mut *left, &mut *right].map(|side| take_key_column(side, name));
            let (Some((column, left_place)), Some((_, right_place))) = (of_left, of_right) else {
                let problem = format!("each side must select `{name}` and group by it");
                return Err(self.source.error_at(name, problem));
            };
            let Some(kind) = left.key[left_place].common(right.key[right_place]) else {
                let problem = format!(
                    "`{name}` is {} on the left and {} on the right; use CAST",
                    left.key[left_place], right.key[right_place]
                );
                return Err(self.source.error_at(name, problem));
            };
            self.widen_key(left, left_place, kind);
            self.widen_key(right, right_place, kind);
            pairs[left_place] = Some(right_place);
            let typed = Typed {
                expression: left.key_figures[left_place].clone(),
                kind,
            };
            shared.push(Column {
                qualifier: None,
                typed,
                ..column
            });
        }
        let order: Vec<usize> = pairs.into_iter().flatten().collect();
        let is_whole = order.len() == left.key.len() && (0..right.key.len()).all(|place| order.contains(&place));
        if !is_whole || left.key.len() != right.key.len() {
            return Err(self
                .source
                .error_at(join, "USING must name the whole GROUP BY of both sides"));
        }
        self.reorder_key(right, &order);
        Ok(shared)
    }

    fn keyed_scans(&mut self, side: &Relation) -> impl Iterator<Item = &mut Draft> {
        self.scans[side.scans.clone()]
            .iter_mut()
            .filter(|scan| !scan.key.is_empty())
    }

    fn widen_key(&mut self, side: &mut Relation, place: usize, kind: Type) {
        if kind == Type::Double && side.key[place] != Type::Double {
            for scan in self.keyed_scans(side) {
                scan.key[place] = Expression::Call(Function::Cast(Target::Double), vec![scan.key[place].clone()]);
            }
        }
        side.key[place] = kind;
    }

    /// `order` has the old place of each part of the new key.
    fn reorder_key(&mut self, side: &mut Relation, order: &[usize]) {
        let moved = |old: usize| {
            order
                .iter()
                .position(|place| *place == old)
                .expect("the whole key is in the order")
        };
        for scan in self.keyed_scans(side) {
            scan.key = order.iter().map(|old| scan.key[*old].clone()).collect();
            scan.described.key = order.iter().map(|old| scan.described.key[*old].clone()).collect();
        }
        for (figure, scan) in &mut self.figures {
            if let Figure::Key(place) = figure
                && side.scans.contains(scan)
            {
                *place = moved(*place);
            }
        }
        for column in &mut side.columns {
            column.key_place = column.key_place.map(moved);
        }
    }
}

/// A side's column of this name and its place in the key, if it has one there. The side's own column can from then on be
/// named only with its qualifier.
fn take_key_column(side: &mut Relation, name: &ObjectName) -> Option<(Column, usize)> {
    let name = &name.0.last()?.as_ident()?.value;
    let column = side
        .columns
        .iter_mut()
        .find(|column| !column.needs_qualifier && same_name(&column.name, name))?;
    let taken = (column.clone(), column.key_place?);
    column.needs_qualifier = true;
    Some(taken)
}
