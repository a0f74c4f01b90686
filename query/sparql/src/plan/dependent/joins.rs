//! Joins in a template. One is made either once for all members, whose conditions stay pending, or for each variant.

use super::scopes::{Scope, parameters_of};
use super::{Part, Planner, Selectivity};
use crate::expression::{Expression, Function};
use crate::plan::relation::{JoinKind, Operation, Relation, Variable, common};
use foldhash::HashSet;

/// A cross product plans its left side twice, so a chain of them would double at each link. A left side of more operations
/// than this is joined directly, although its rows may then be copied for every member.
const MAX_REPEATED_OPERATIONS: usize = 64;

impl Planner<'_> {
    /// Takes from `conditions`, which stand above the join, those that one side can decide.
    pub(super) fn join(
        &mut self,
        kind: JoinKind,
        condition: Option<&Expression>,
        inputs: Vec<Relation>,
        conditions: &mut Vec<Expression>,
    ) -> Part {
        let [left, right]: [Relation; 2] = inputs.try_into().expect("a join has two sides");
        let conjuncts = condition.iter().flat_map(|whole| whole.conjuncts()).cloned();
        let (mut own, plain): (Vec<_>, Vec<_>) = conjuncts.partition(|conjunct| !parameters_of(conjunct).is_empty());
        let is_inner = kind == JoinKind::Inner;
        if is_inner {
            conditions.extend(own.extract_if(.., |conjunct| {
                conjunct.reads_only(&left.certain) || conjunct.reads_only(&right.certain)
            }));
        }
        let mut left = self.input(left, conditions);
        let mut right = if is_inner {
            self.input(right, conditions)
        } else {
            self.relation(right, Vec::new())
        };

        let can_be_shared = right.pending.is_empty() || is_inner && self.are_better_joined_once(&left, &right);
        if own.is_empty() && can_be_shared {
            return self.shared_join(kind, left, right, plain);
        }
        if is_inner && right.selectivity > left.selectivity {
            std::mem::swap(&mut left, &mut right);
        }
        let conjuncts = [plain, own].concat();
        let may_repeat_left = left.rows.walk().count() <= MAX_REPEATED_OPERATIONS;
        if is_inner && may_repeat_left && self.may_copy_for_every_member(&left, &right) {
            return self.cross_product(left, right, conjuncts);
        }
        self.join_by_variant(kind, left, right, conjuncts)
    }

    /// Whether a join with no key might copy many rows on the left for members that have none on the right. A left side with
    /// a constant subject is exempt, since it has few rows.
    fn may_copy_for_every_member(&self, left: &Part, right: &Part) -> bool {
        let both_have_parameters = !left.pending.is_empty() && !right.pending.is_empty();
        both_have_parameters && !self.have_key(left, right) && left.selectivity < Selectivity::Subject
    }

    /// Finds the variants that have any row on the left, joins those with the right, and only then adds the left's rows.
    /// A row on the left is thus copied for each variant of that side's own parameters that wants it, and not for each member.
    fn cross_product(&mut self, left: Part, right: Part, conjuncts: Vec<Expression>) -> Part {
        let (left, variant) = self.matched(left, &Scope::new());
        let unordered = Relation {
            order: None,
            ..left.rows.clone()
        };
        let variants = unordered.project(variant.as_slice()).then(Operation::Distinct);
        let variants_with_rows = self.part_of(variants, &left.parameters(), left.selectivity);
        let wanted_right = self.join_by_variant(JoinKind::Inner, variants_with_rows, right, Vec::new());
        self.join_by_variant(JoinKind::Inner, wanted_right, left, conjuncts)
    }

    /// Joined once, the rows of every member on one side meet those of every member on the other that have the same
    /// key. That is too many if there is no key. It is also needless if one side's parameters decide the other's, as
    /// is likely where the example has the same constant on both.
    fn are_better_joined_once(&self, left: &Part, right: &Part) -> bool {
        if left.pending.is_empty() {
            return true;
        }
        let [left_parameters, right_parameters] = [left, right].map(Part::parameters);
        let terms_of = |parameters: &Scope| -> HashSet<&str> {
            let arguments = parameters.iter().filter_map(|number| self.example.get(*number));
            arguments.flat_map(|argument| argument.terms()).collect()
        };
        self.have_key(left, right)
            && left_parameters.is_disjoint(&right_parameters)
            && terms_of(&left_parameters).is_disjoint(&terms_of(&right_parameters))
    }

    fn shared_join(&mut self, kind: JoinKind, left: Part, right: Part, conjuncts: Vec<Expression>) -> Part {
        let left = self.gated(left);
        let right = self.gated(right);
        // Either may have been matched with whole members just now, and is then of the other's parameters too.
        if !left.parameters().is_disjoint(&right.parameters()) {
            return self.join_by_variant(kind, left, right, conjuncts);
        }
        let pending = [left.pending, right.pending].concat();
        Part {
            rows: left.rows.join(kind, right.rows, Expression::all_of(conjuncts)),
            gated: pending.len(),
            pending,
            selectivity: left.selectivity.max(right.selectivity),
        }
    }

    /// The rows on the left are matched first. Each then brings what its variant wants on the right as further keys.
    fn join_by_variant(
        &mut self,
        mut kind: JoinKind,
        left: Part,
        mut right: Part,
        mut conjuncts: Vec<Expression>,
    ) -> Part {
        let has_key = self.have_key(&left, &right);
        if let JoinKind::Minus { keys_overlap } = &mut kind {
            *keys_overlap = has_key;
        }
        let is_keyed = |condition: &Expression| self.wanted_key(condition, &left.rows).is_some();
        if !has_key && !right.pending.iter().any(is_keyed) {
            right = self.matched(right, &Scope::new()).0;
        }
        let mut wanted = right.parameters();
        wanted.extend(conjuncts.iter().flat_map(parameters_of));
        let (mut left, _) = self.matched(left, &wanted);
        let scope = left.parameters();

        // Where both sides have variants of the same scope, their column is a key already.
        let is_keyed_already = right.matched_scope().as_ref() == Some(&scope);
        if !is_keyed_already {
            for mut condition in right.pending {
                self.scopes.localise(&mut condition, &scope);
                match self.wanted_key(&condition, &left.rows) {
                    Some((column, wanted)) => left.rows = left.rows.with_key(column, wanted.clone()),
                    None => conjuncts.push(condition),
                }
            }
        }
        for conjunct in &mut conjuncts {
            self.scopes.localise(conjunct, &scope);
        }
        let mut rows = left.rows.join(kind, right.rows, Expression::all_of(conjuncts));
        self.scopes.drop_other_variants(&mut rows, &scope);
        self.part_of(rows, &scope, left.selectivity.max(right.selectivity))
    }

    /// Whether every row on both sides binds one of the query's own variables.
    fn have_key(&self, left: &Part, right: &Part) -> bool {
        let keys = common(&left.rows.certain, &right.rows.certain);
        keys.iter().any(|key| *key < self.first_hidden)
    }

    /// If `condition` wants a parameter in a hidden column that the `other` side lacks: that column, and what is wanted.
    fn wanted_key<'a>(&self, condition: &'a Expression, other: &Relation) -> Option<(Variable, &'a Expression)> {
        let Expression::Call(Function::SameTerm, sides) = condition else {
            return None;
        };
        match &sides[..] {
            [
                Expression::Variable(column),
                wanted @ Expression::Call(Function::Parameter(_) | Function::Variant(_), _),
            ] if *column >= self.first_hidden && !other.variables.contains(column) => Some((*column, wanted)),
            _ => None,
        }
    }
}
