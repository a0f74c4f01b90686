//! Follows a group of graph queries, and fans its results out to the queries that have the prefix.
//!
//! A page is given in four steps: the current results with which the subscription opens, the page's own results, the
//! failures, and the current results of revisions. The cursor records how far each step has come, so a message can end
//! within any of them. `current` has the first and the last step, and `recipients` puts each result into the message.

mod current;
mod left_behind;
mod recipients;
#[cfg(test)]
mod tests;

use super::cursor::GroupCursor;
use super::filling::Filling;
use super::group::{GroupFollower, Options};
use super::order::{Point, Progress};
use crate::graph_results::{Coverage, part_of};
use crate::registry::{Membership, Name, Registry};
use crate::subscription::follower::Stop;
use crate::subscription::graph_rules::{can_do_without_current, is_shown};
use crate::subscription::{AnyPage, AnyRead, Message, Need};
use crate::{GraphPage, GraphRead};
use current::Evaluation;
use gridtide_model::{BarrierId, BindingId, GraphCursor, GraphResult, MemberResult, QueryId};
use gridtide_proto::internal::Cut;
use left_behind::LeftBehind;
use recipients::{Member, Recipients};
use std::collections::VecDeque;
use std::sync::Arc;
use tonic::Status;

/// Up to this many responses take less time than stepping off the network's thread does.
const QUICK_PARTS: usize = 100;

pub(super) struct GraphGroupFollower {
    /// The query group.
    id: QueryId,
    /// The next request. It is already turned past the page in hand.
    read: GraphRead,
    options: Options,
    cursor: GroupCursor<GraphCursor>,
    point: Point,
    recipients: Recipients,
    /// Set if the last request was for the evaluation at the cursor.
    evaluation: Option<Evaluation>,
    /// The registry that came with the page in hand.
    registry: Registry,
    /// The results of the page in hand that some query may still be due.
    results: VecDeque<Arc<GraphResult>>,
    /// No result after the page in hand, in the same epoch, is from before this barrier.
    passed: BarrierId,
    /// What the job that the page in hand is from computes, if it is a stopgap's and may lack wanted queries.
    coverage: Option<Coverage>,
    left_behind: LeftBehind,
}

impl GraphGroupFollower {
    pub fn new(id: QueryId, read: GraphRead, cursor: GroupCursor<GraphCursor>, options: Options) -> GraphGroupFollower {
        GraphGroupFollower {
            id,
            read: GraphRead {
                after: cursor.after,
                wants_current: cursor.opening.is_some(),
                ..read
            },
            recipients: Recipients::new(options.plans.clone()),
            options,
            cursor,
            point: Point::Start,
            evaluation: None,
            registry: Registry::default(),
            results: VecDeque::new(),
            passed: BarrierId::START,
            coverage: None,
            left_behind: LeftBehind::default(),
        }
    }

    fn take_page(&mut self, page: GraphPage) {
        if self.read.wants_current {
            self.evaluation = Some(Evaluation {
                binding: self.read.current_binding,
                result: Ok(page.current.clone()),
            });
        } else {
            self.evaluation = None;
            self.passed = page.passed;
        }
        self.read.turn(&page);
        self.read.passed = Some(self.passed);
        self.registry = page.members.expect("a query group's page says who its members are");
        self.results = page.shared.into();
        self.coverage = page.coverage;
    }

    /// Gives all that the page in hand has. After a stop, the next call goes on from the same place.
    fn give_page(&mut self, filling: &mut Filling) -> Result<(), Stop> {
        // The steps change the follower while they walk the registry, and a copy costs nothing.
        let registry = self.registry.clone();
        self.give_opening(&registry, filling)?;
        while let Some(result) = self.results.front().cloned() {
            self.reach(result.cursor.epoch, result.barrier);
            self.fan_out(&result, &registry, filling)?;
            self.results.pop_front();
            self.cursor.move_to(result.cursor);
        }
        let through = self.read.after.expect("a follower fills messages only from a page");
        self.cursor.move_to(through);
        self.reach(through.epoch, self.passed);
        let has_reached = |cut: &Cut| cut.last() <= Some(through);
        filling.give_failures(
            &registry,
            self.id,
            &self.options,
            &mut self.cursor.next_failure,
            has_reached,
        )?;
        self.give_revisions(through, &registry, filling)
    }

    /// Records that all results from before this barrier in this epoch have been given.
    fn reach(&mut self, epoch: u32, barrier: BarrierId) {
        self.point = self.point.max(Point::Barrier { epoch, barrier });
    }

    fn has_prefix(&self, name: &str) -> bool {
        name.starts_with(&*self.options.prefix)
    }

    /// Whether the subscriber gets this part of a result.
    fn is_news(&self, part: &MemberResult) -> bool {
        is_shown(part.kind, self.options.include_empty) && part.failure.is_empty()
    }

    /// Whether a result may have news even for the bindings that it does not list, which get their template's blank.
    fn reaches_all_bindings(&self, result: &GraphResult) -> bool {
        result.blanks.iter().any(|blank| self.is_news(blank))
    }

    /// Gives their parts of a result to the queries that are still due it.
    fn fan_out(&mut self, result: &GraphResult, registry: &Registry, filling: &mut Filling) -> Result<(), Stop> {
        let Some(first) = self.cursor.first_due(result.cursor) else {
            return Ok(());
        };
        let bindings: Box<dyn Iterator<Item = BindingId>> = if self.reaches_all_bindings(result) {
            Box::new(registry.binding_ids_from(self.id, first.binding))
        } else {
            let given = result.members.partition_point(|part| part.binding() < first.binding);
            Box::new(result.members[given..].iter().map(MemberResult::binding))
        };
        let prefix = self.options.prefix.clone();
        for binding in bindings {
            let first_name = if binding == first.binding { &first.name } else { &prefix };
            self.give_binding(result, binding, first_name, registry, filling)?;
        }
        Ok(())
    }

    /// Gives one binding's part of a result to the queries on that binding, from `first_name` on.
    fn give_binding(
        &mut self,
        result: &GraphResult,
        binding: BindingId,
        first_name: &Name,
        registry: &Registry,
        filling: &mut Filling,
    ) -> Result<(), Stop> {
        let id = self.id;
        let Some(part) = part_of(result, id, binding, registry) else {
            return Ok(());
        };
        if !self.is_news(part) {
            return Ok(());
        }
        let has_result = |membership: &&Membership| {
            membership.query_group == id && membership.binding == binding && membership.has(result)
        };
        for name in registry.members_of_binding(id, binding, &self.options.prefix, first_name) {
            if !self.options.wants(&name, registry) {
                continue;
            }
            let registered = registry.indexed_query(&name);
            let Some(membership) = registered.memberships.iter().find(has_result) else {
                continue;
            };
            let member = Member {
                name: &name,
                registered: &registered,
                membership,
                registry,
            };
            let own = membership.own_result(result, part);
            if let Err(stop) = self.recipients.give(member, own, filling) {
                self.cursor.split_at(result.cursor, binding, &name);
                return Err(stop);
            }
        }
        Ok(())
    }

    /// About how many responses the page in hand makes for the bindings that its results list. Only the first results are
    /// counted, since that must itself be quick.
    fn estimated_parts(&self) -> usize {
        let group = self.registry.query_group(self.id);
        let queries_per_binding = group.map_or(1, |group| group.open / group.bindings.max(1) + 1);
        let counted = self.results.iter().take(QUICK_PARTS);
        counted.map(|result| result.members.len() * queries_per_binding).sum()
    }
}

impl GroupFollower for GraphGroupFollower {
    fn request(&self) -> AnyRead {
        AnyRead::Graph(self.read.clone())
    }

    fn take(&mut self, answer: Result<AnyPage, Status>) -> Result<(), Status> {
        let is_for_revision = self.read.wants_current && self.cursor.opening.is_none();
        match answer {
            Ok(page) => self.take_page(page.into_graph()),
            Err(status) if is_for_revision && can_do_without_current(&status) => {
                self.evaluation = Some(Evaluation {
                    binding: self.read.current_binding,
                    result: Err(status),
                });
                self.read.current_binding = None;
                self.read.wants_current = false;
            }
            Err(status) => return Err(status),
        }
        Ok(())
    }

    fn fill(&mut self, message: &mut Message, progress: &Progress) -> Result<Need, Status> {
        if let Some(coverage) = &self.coverage {
            message.left_behind = self.left_behind.find(coverage, &self.registry).to_vec();
        }
        match self.give_page(&mut Filling { message, progress }) {
            Ok(()) => Ok(Need::after_page(self.cursor.after, self.read.until)),
            Err(stop) => stop.into_need(),
        }
    }

    fn cursor(&self) -> String {
        self.cursor.to_string()
    }

    fn point(&self) -> Point {
        self.point
    }

    fn takes_long(&self) -> bool {
        self.evaluation.is_some()
            || self.coverage.is_some()
            || self.estimated_parts() > QUICK_PARTS
            || self.results.iter().any(|result| self.reaches_all_bindings(result))
    }
}
