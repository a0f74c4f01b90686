//! One turn of a query group's follower at a message, and what is the same in that for both kinds of query.

use super::cursor::Mark;
use super::group::Options;
use super::order::{Departure, Progress, first_behind};
use crate::registry::Registry;
use crate::subscription::follower::Stop;
use crate::subscription::{Message, Need};
use gridtide_model::QueryId;
use gridtide_proto::internal::Cut;
use gridtide_proto::v1::SubscribeResponse;

pub(super) struct Filling<'a> {
    pub message: &'a mut Message,
    /// How far all query groups of the subscription have come.
    pub progress: &'a Progress,
}

impl Filling<'_> {
    /// Stops if a query with these departures still has results to come from a query group that it has left.
    pub fn check_order(&self, departures: &[Departure]) -> Result<(), Stop> {
        match first_behind(departures, self.progress) {
            Some(query_group) => Err(Stop::For(Need::QueryGroup(query_group))),
            None => Ok(()),
        }
    }

    /// Stops if the message is full.
    pub fn check_room(&self) -> Result<(), Stop> {
        if self.message.is_full() {
            return Err(Stop::For(Need::Room));
        }
        Ok(())
    }

    /// Tells the subscriber why results of a query are missing.
    pub fn give_gap(&mut self, query: &str, gap: String) -> Result<(), Stop> {
        self.check_room()?;
        self.message.begin_part(SubscribeResponse {
            query: query.to_owned(),
            gap,
            ..SubscribeResponse::default()
        });
        Ok(())
    }

    /// Tells of the failures of a group's wanted queries, from the mark `next` on, and moves that mark. It stops
    /// at a failure that the follower has not reached, since that query still has results to come.
    pub fn give_failures(
        &mut self,
        registry: &Registry,
        query_group: QueryId,
        options: &Options,
        next: &mut Option<Mark>,
        has_reached: impl Fn(&Cut) -> bool,
    ) -> Result<(), Stop> {
        let first = next.clone().unwrap_or_default();
        for (name, membership) in registry.failures_from(query_group, first.into_key()) {
            *next = Some(Mark::at(membership.until, &name));
            let Some(cut) = membership.cut.as_deref().filter(|cut| has_reached(cut)) else {
                break;
            };
            if options.wants(&name, registry) {
                self.give_gap(&name, format!("query {name} has failed: {}", cut.reason))?;
            }
            *next = Some(Mark::past(membership.until));
        }
        Ok(())
    }
}
