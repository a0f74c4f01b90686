//! Puts one result of one query of a group into a message, after the query's baseline unless the subscriber has that.

use crate::registry::{Membership, Name, RegisteredQuery, Registry};
use crate::subscription::follower::Stop;
use crate::subscription::graph_rules::too_large;
use crate::subscription::prefix::filling::Filling;
use crate::subscription::prefix::order::{Point, departures_before};
use crate::subscription::{Need, Plans, convert};
use gridtide_model::{BarrierId, GraphResult, QueryId};
use gridtide_plans::Plan;
use gridtide_proto::v1::{Baseline, SubscribeResponse};
use prost::Message as _;
use std::collections::HashMap;
use std::sync::Arc;
use tonic::Status;

/// Past this many queries, it is forgotten which have had their baselines, and they get them again.
const MAX_INTRODUCED: usize = 1 << 22;

/// One membership of one query.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub name: &'a Name,
    pub registered: &'a RegisteredQuery,
    pub membership: &'a Membership,
    /// The registry that the other fields are from, which has the membership's text.
    pub registry: &'a Registry,
}

impl<'a> Member<'a> {
    /// The membership with a query's present text.
    pub fn current(name: &'a Name, registered: &'a RegisteredQuery, registry: &'a Registry) -> Member<'a> {
        Member {
            name,
            registered,
            membership: registered.current(),
            registry,
        }
    }
}

/// A membership whose baseline the subscriber has.
struct Introduced {
    /// The barrier at which the membership begins.
    barrier: BarrierId,
    plan: Arc<Plan>,
    /// False while the baseline has gone ahead alone, because the result did not fit beside it.
    has_had_result: bool,
}

/// What it takes to give a member a result.
struct Heading {
    plan: Arc<Plan>,
    /// None if the subscriber has the baseline.
    baseline: Option<Baseline>,
}

/// The queries of one group that have had results on this call.
pub(super) struct Recipients {
    plans: Plans,
    /// By the query's id, its latest membership to have had a result.
    introduced: HashMap<QueryId, Introduced>,
}

impl Recipients {
    pub fn new(plans: Plans) -> Recipients {
        Recipients {
            plans,
            introduced: HashMap::new(),
        }
    }

    /// Whether a member has had a result on this call.
    pub fn has_had_result(&self, member: Member) -> bool {
        self.known(member).is_some_and(|known| known.has_had_result)
    }

    pub fn plan_of(&self, member: Member) -> Result<Arc<Plan>, Status> {
        Ok(self.heading(member)?.plan)
    }

    fn known(&self, member: Member) -> Option<&Introduced> {
        let introduced = self.introduced.get(&member.registered.id)?;
        (introduced.barrier == member.membership.from).then_some(introduced)
    }

    fn heading(&self, member: Member) -> Result<Heading, Status> {
        if let Some(known) = self.known(member) {
            return Ok(Heading {
                plan: known.plan.clone(),
                baseline: None,
            });
        }
        let text = member.registry.text(member.membership);
        let plan = self.plans.like(&text)?;
        let baseline = Some(convert::graph_baseline(&plan, text));
        Ok(Heading { plan, baseline })
    }

    fn note_introduced(&mut self, member: Member, plan: &Arc<Plan>, has_had_result: bool) {
        if self.introduced.len() >= MAX_INTRODUCED {
            self.introduced.clear();
        }
        let introduced = Introduced {
            barrier: member.membership.from,
            plan: plan.clone(),
            has_had_result,
        };
        self.introduced.insert(member.registered.id, introduced);
    }

    /// Gives a member one of its own results, in a part of its own. After a stop the member is still due the result.
    pub fn give(&mut self, member: Member, result: GraphResult, filling: &mut Filling) -> Result<(), Stop> {
        filling.check_order(&departures_before(member.registered, member.membership, end_of))?;
        let Heading { plan, baseline } = self.heading(member)?;
        let Some(cost) = filling.message.cost_of(&plan, &result.table)? else {
            return filling.give_gap(member.name, too_large(member.name, result.cursor));
        };
        let message = &mut *filling.message;
        let baseline_bytes = baseline.as_ref().map_or(0, Baseline::encoded_len);
        if !message.is_empty() && !message.has_room_for(baseline_bytes + cost) {
            return Err(Stop::For(Need::Room));
        }

        let must_follow = message.must_follow(baseline_bytes, &plan, &result, cost)?;
        if !self.has_had_result(member) {
            self.note_introduced(member, &plan, !must_follow);
        }
        let mut response = SubscribeResponse {
            query: member.name.to_string(),
            baseline,
            ..SubscribeResponse::default()
        };
        if must_follow {
            message.begin_part(response);
            return Err(Stop::For(Need::Room));
        }
        response.cursor = result.cursor.to_string();
        let part = message.begin_part(response);
        message.add_graph_result(part, &plan, result, cost);
        Ok(())
    }
}

/// The point in its query group at which a membership ends.
fn end_of(membership: &Membership) -> Point {
    Point::Barrier {
        epoch: membership.epochs.end.saturating_sub(1),
        barrier: membership.until,
    }
}
