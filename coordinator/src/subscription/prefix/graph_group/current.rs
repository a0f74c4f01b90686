//! Gives the queries of a group their results as they stand: when the subscription opens, and after a revision.
//!
//! Both come from the query group's last *evaluation* at the cursor. The core may need a replay to find it, so the
//! follower asks for it only when some query is due a current result.

use super::GraphGroupFollower;
use super::recipients::Member;
use crate::graph_results::evaluated_part;
use crate::registry::{Membership, Name, Registry};
use crate::subscription::Need;
use crate::subscription::follower::Stop;
use crate::subscription::graph_rules::{NOT_RETAINED, clears_old_rows, is_worth_opening_with, missing_current};
use crate::subscription::prefix::cursor::Mark;
use crate::subscription::prefix::filling::Filling;
use crate::subscription::prefix::order::Point;
use gridtide_model::{BindingId, GraphCursor, GraphResult};
use std::sync::Arc;
use tonic::Status;

/// A replay of a whole query group is dear. Up to this many revisions each get a replay of their own binding instead.
const MAX_LONE_REVISIONS: usize = 16;

/// The core's answer to a request for the query group's last evaluation.
pub(super) struct Evaluation {
    /// The one binding that was asked for. None for all.
    pub binding: Option<BindingId>,
    /// None if there has been no instant, and an error if the evaluation cannot be recomputed.
    pub result: Result<Option<Arc<GraphResult>>, Status>,
}

impl GraphGroupFollower {
    /// The evaluation in hand. None if there has been no instant, or if it was not asked for.
    fn evaluated(&self) -> Result<Option<Arc<GraphResult>>, Status> {
        match &self.evaluation {
            Some(evaluation) => evaluation.result.clone(),
            None => Ok(None),
        }
    }

    /// Whether the core has answered a request for an evaluation that covers this binding.
    fn has_evaluation_of(&self, binding: BindingId) -> bool {
        let covers_binding = |evaluation: &Evaluation| evaluation.binding.is_none_or(|asked| asked == binding);
        self.evaluation.as_ref().is_some_and(covers_binding)
    }

    /// Gives the current results with which the subscription begins.
    pub(super) fn give_opening(&mut self, registry: &Registry, filling: &mut Filling) -> Result<(), Stop> {
        let Some(opening) = self.cursor.opening.clone() else {
            return Ok(());
        };
        // The cursor is past all results from before the opening's barrier, so no other query group need wait for them.
        self.point = Point::Barrier {
            epoch: self.cursor.after.unwrap_or_default().epoch,
            barrier: opening.barrier,
        };
        if let Some(evaluation) = self.evaluated()? {
            let prefix = self.options.prefix.clone();
            let members = registry.members_from(self.id, &prefix, &opening.name);
            for running in members.filter(|member| member.running_binding.is_some()) {
                let registered = registry.indexed_query(&running.name);
                let member = Member::current(&running.name, &registered, registry);
                if member.membership.from <= opening.barrier {
                    self.cursor.opening = Some(Mark::at(opening.barrier, member.name));
                    self.open_with(member, &evaluation, filling)?;
                }
            }
        }
        self.cursor.opening = None;
        Ok(())
    }

    /// Gives a member its part of the evaluation with which the subscription begins.
    fn open_with(&mut self, member: Member, evaluation: &GraphResult, filling: &mut Filling) -> Result<(), Stop> {
        let plan = self.recipients.plan_of(member)?;
        match evaluated_part(evaluation, self.id, member.membership.binding, member.registry) {
            Some(part) if is_worth_opening_with(&plan, &part.table) => {
                let current = member.membership.own_result(evaluation, part);
                self.recipients.give(member, current, filling)
            }
            None if plan.emits_whole() => filling.give_gap(member.name, missing_current(member.name, NOT_RETAINED)),
            _ => Ok(()),
        }
    }

    /// Gives the current results of the revisions that have begun by `through`, and have had no result since.
    pub(super) fn give_revisions(
        &mut self,
        through: GraphCursor,
        registry: &Registry,
        filling: &mut Filling,
    ) -> Result<(), Stop> {
        if !self.options.is_live {
            return Ok(());
        }
        let passed = self.passed;
        let first = self.cursor.next_revision.clone().unwrap_or_default();
        let has_begun = |membership: &Membership| membership.from <= passed && membership.epochs.start <= through.epoch;
        let mut revisions = registry
            .revisions_from(self.id, first.into_key())
            .take_while(|(_, registered)| has_begun(registered.current()));
        while let Some((name, registered)) = revisions.next() {
            let member = Member::current(&name, &registered, registry);
            let membership = member.membership;
            self.cursor.next_revision = Some(Mark::at(membership.from, member.name));
            if self.is_owed_current(member)? {
                if !self.has_evaluation_of(membership.binding) {
                    self.ask_for_evaluation(membership.binding, revisions.map(|(name, _)| name));
                    return Err(Stop::For(Need::Page));
                }
                self.give_current(member, through, filling)?;
            }
            self.cursor.next_revision = Some(Mark::past(membership.from));
        }
        Ok(())
    }

    /// Whether a revision is due a current result. An ordinary result that it has had takes the place of that.
    fn is_owed_current(&self, member: Member) -> Result<bool, Status> {
        if !self.has_prefix(member.name) || self.recipients.has_had_result(member) {
            return Ok(false);
        }
        Ok(self.recipients.plan_of(member)?.emits_whole())
    }

    /// Makes the next request one for the evaluation: of `binding` alone, unless many `later` revisions need theirs too.
    fn ask_for_evaluation(&mut self, binding: BindingId, later: impl Iterator<Item = Name>) {
        let wanted = later.filter(|name| self.has_prefix(name));
        let are_few = wanted.take(MAX_LONE_REVISIONS).count() < MAX_LONE_REVISIONS;
        self.read.ask_for_current();
        self.read.current_binding = are_few.then_some(binding);
    }

    /// Gives a revision its part of the evaluation at `through`.
    fn give_current(&mut self, member: Member, through: GraphCursor, filling: &mut Filling) -> Result<(), Stop> {
        let Member { name, membership, .. } = member;
        let evaluation = match self.evaluated() {
            Ok(Some(evaluation)) => evaluation,
            Ok(None) => return self.give_no_rows(member, through, filling),
            Err(status) => return filling.give_gap(name, missing_current(name, status.message())),
        };
        let Some(part) = evaluated_part(&evaluation, self.id, membership.binding, member.registry) else {
            return filling.give_gap(name, missing_current(name, NOT_RETAINED));
        };
        if membership.has(&evaluation) && self.is_news(part) {
            // The subscriber had this as an ordinary result, before it reconnected.
            return Ok(());
        }
        let current = membership.own_result(&evaluation, part);
        self.recipients.give(member, current, filling)
    }

    /// Gives the current result of a revision whose query group has had no instant by `through`.
    fn give_no_rows(&mut self, member: Member, through: GraphCursor, filling: &mut Filling) -> Result<(), Stop> {
        let plan = self.recipients.plan_of(member)?;
        if !clears_old_rows(&plan, through) {
            return Ok(());
        }
        let no_rows = GraphResult {
            cursor: member.membership.own(through),
            ..GraphResult::default()
        };
        self.recipients.give(member, no_rows, filling)
    }
}
