//! Follows one graph query.
//!
//! A page brings the query's current result only when asked, since that may cost a replay. So a live subscriber is
//! first *owed* a revision's current result. The follower asks for it once the pages have passed the revision's
//! barrier, unless an ordinary result has come first and taken its place.

#[cfg(test)]
mod tests;

use super::bounds::{Bounds, begins_now, is_live, text_or_empty};
use super::follower::Stop;
use super::graph_rules::{
    NOT_RETAINED, can_do_without_current, clears_old_rows, is_shown, is_worth_opening_with, missing_current, too_large,
};
use super::{AnyPage, AnyRead, Follower, Message, Need, Plans, convert};
use crate::{GraphPage, GraphRead, ReaderId};
use bytes::Bytes;
use gridtide_model::{BarrierId, GraphCursor, GraphResult, Millis};
use gridtide_plans::Plan;
use gridtide_proto::timestamp_millis;
use gridtide_proto::v1::{Baseline, SubscribeRequest, SubscribeResponse};
use std::collections::VecDeque;
use std::sync::Arc;
use tonic::Status;

/// Whether the subscriber is due the result as it stands, apart from the results that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Current {
    NotDue,
    /// The subscription begins with the current result, which its first page brings.
    Opening,
    /// A revision has begun at this barrier. Its result can be asked for once the pages have come that far.
    Owed(BarrierId),
    /// The next page brings the revision's result.
    Asked,
}

/// What a result does that is too large to be spelled out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Oversized {
    EndsSubscription,
    /// Under a prefix, the subscription must go on for the other queries.
    LeavesGap,
}

/// The query as the subscriber's latest baseline has it.
struct KnownQuery {
    text: String,
    plan: Arc<Plan>,
}

/// What is still to be sent of the page in hand, in the order of the fields.
#[derive(Default)]
struct Unsent {
    baseline: Option<Baseline>,
    results: VecDeque<GraphResult>,
    /// Why results are missing after `results`, if they are.
    gap: Option<String>,
}

pub struct GraphFollower {
    /// The next request. It is already turned past the page in hand.
    read: GraphRead,
    plans: Plans,
    /// Whether the subscriber gets the current result of each revision.
    is_live: bool,
    oversized: Oversized,
    current: Current,
    /// The subscriber's cursor. While a current result is owed it stays at the revision's start, so that a subscriber
    /// that comes back is owed that result too.
    cursor: Option<GraphCursor>,
    query: Option<KnownQuery>,
    /// The table of the last result that the subscriber has had, if that is known and means the same under `query`.
    shown: Option<Bytes>,
    /// The cursor after which the page in hand was asked for.
    page_start: Option<GraphCursor>,
    unsent: Unsent,
}

impl GraphFollower {
    /// `now` is the query's cursor when the call began, if the request needs that.
    pub fn new(
        request: &SubscribeRequest,
        reader: ReaderId,
        now: Option<GraphCursor>,
        plans: Plans,
    ) -> Result<GraphFollower, Status> {
        let Bounds { after, until } = Bounds::of(request, now)?;
        let is_opening = begins_now(request);
        let read = GraphRead {
            query: request.query.clone(),
            reader,
            after,
            until,
            wants_current: is_opening,
            from_time: request.from_time.map(timestamp_millis).map(Millis),
            skips_quiet: !request.include_empty,
            ..GraphRead::default()
        };
        Ok(GraphFollower {
            read,
            plans,
            is_live: is_live(request),
            oversized: Oversized::EndsSubscription,
            current: if is_opening { Current::Opening } else { Current::NotDue },
            cursor: if is_opening { None } else { after },
            query: None,
            shown: is_opening.then(Bytes::new),
            page_start: None,
            unsent: Unsent::default(),
        })
    }

    /// For a query whose results are changes. It has no current result, and asking for one may cost a replay.
    pub fn without_current(mut self) -> GraphFollower {
        self.read.wants_current = false;
        self
    }

    /// For a query that shares its subscription with others. `is_live` is that subscription's.
    pub(super) fn under_prefix(self, is_live: bool) -> GraphFollower {
        GraphFollower {
            oversized: Oversized::LeavesGap,
            is_live,
            ..self
        }
    }

    /// The subscriber's cursor. None before the first message, unless the subscription continues after a cursor.
    pub(super) fn cursor(&self) -> Option<GraphCursor> {
        self.cursor
    }

    fn take_page(&mut self, mut page: GraphPage) -> Result<(), Status> {
        self.page_start = self.read.after;
        self.read.turn(&page);

        let include_empty = !self.read.skips_quiet;
        page.results.retain(|result| is_shown(result.kind, include_empty));
        self.unsent.results = std::mem::take(&mut page.results).into();
        self.unsent.gap = page.gap.take();

        // The page with a revision's current result repeats the text that the subscriber has just had.
        if let Some(text) = &page.text
            && self.current != Current::Asked
        {
            self.introduce(text)?;
        }
        if matches!(self.current, Current::Opening | Current::Asked) {
            self.queue_current(&page);
            self.current = Current::NotDue;
        } else if let Some(barrier) = page.revision
            && self.wants_revisions()
        {
            self.current = Current::Owed(barrier);
        }
        self.pursue_owed_current(&page);
        Ok(())
    }

    /// Queues the baseline for a text.
    fn introduce(&mut self, text: &str) -> Result<(), Status> {
        let is_same_text = self.query.as_ref().is_some_and(|known| known.text == text);
        let shows_rows = self.shown.as_ref().is_some_and(|table| !table.is_empty());
        if shows_rows && !is_same_text {
            // An equal table may mean something else under another text.
            self.shown = None;
        }
        let plan = self.plans.like(text)?;
        self.unsent.baseline = Some(convert::graph_baseline(&plan, text.to_owned()));
        self.query = Some(KnownQuery {
            text: text.to_owned(),
            plan,
        });
        Ok(())
    }

    /// Whether a revision of the present text gives the subscriber a current result.
    fn wants_revisions(&self) -> bool {
        self.is_live && self.query.as_ref().is_some_and(|known| known.plan.emits_whole())
    }

    /// If a current result is owed, decides after each page whether to drop it, to ask for it, or to wait.
    fn pursue_owed_current(&mut self, page: &GraphPage) {
        self.read.passed = None;
        let Current::Owed(barrier) = self.current else {
            return;
        };
        let has_left_epoch = self.page_start.is_some_and(|start| start.epoch != page.through.epoch);
        let has_ended = self.need_after_page() == Need::Nothing;
        if !self.unsent.results.is_empty() || has_left_epoch || has_ended {
            self.current = Current::NotDue;
        } else if page.passed >= barrier {
            self.current = Current::Asked;
            self.read.ask_for_current();
        } else {
            self.read.passed = Some(page.passed);
        }
    }

    /// Puts the current result before the results of the page that has brought it.
    fn queue_current(&mut self, page: &GraphPage) {
        let is_paused = page.text.is_none();
        if is_paused {
            return;
        }
        let Some(KnownQuery { plan, .. }) = &self.query else {
            return;
        };
        if page.lacks_current {
            if self.unsent.gap.is_none() {
                self.unsent.gap = Some(missing_current(&self.read.query, NOT_RETAINED));
            }
            return;
        }
        let evaluation = page.current.as_deref().cloned();
        let current = if self.current == Current::Opening {
            evaluation.filter(|result| is_worth_opening_with(plan, &result.table))
        } else {
            self.current_of_revision(evaluation, plan)
        };
        if let Some(current) = current {
            self.unsent.results.push_front(current);
        }
    }

    /// The result with which a revision begins. None if the subscriber has it on show already.
    fn current_of_revision(&self, evaluation: Option<GraphResult>, plan: &Plan) -> Option<GraphResult> {
        let current = match (evaluation, self.page_start) {
            (Some(evaluation), _) => evaluation,
            (None, Some(cursor)) if clears_old_rows(plan, cursor) => GraphResult {
                cursor,
                ..GraphResult::default()
            },
            (None, _) => return None,
        };
        let is_on_show = self.shown.as_ref() == Some(&current.table);
        if is_on_show { None } else { Some(current) }
    }

    fn need_after_page(&self) -> Need {
        Need::after_page(self.read.after, self.read.until)
    }

    /// Moves the page's results into a part, for as long as they fit.
    fn give_results(&mut self, message: &mut Message, part: usize) -> Result<(), Stop> {
        while let Some(result) = self.unsent.results.front() {
            let query = self.query.as_ref();
            let plan = &query.expect("the first page with results has the query's text").plan;
            let cursor = result.cursor;
            let Some(cost) = message.cost_of(plan, &result.table)? else {
                return Err(self.stop_at_oversized(cursor, message, part));
            };
            let baseline_bytes = message.parts[part].baseline_bytes();
            if !message.has_room_for(cost) || message.must_follow(baseline_bytes, plan, result, cost)? {
                return Err(Stop::For(Need::Room));
            }
            self.shown = Some(result.table.clone());
            message.add_graph_result(part, plan, result.clone(), cost);
            self.pass_result(cursor);
        }
        Ok(())
    }

    /// Moves the subscriber past the first unsent result. A current result is older than its page, and must not take
    /// the cursor back.
    fn pass_result(&mut self, cursor: GraphCursor) {
        self.unsent.results.pop_front();
        self.cursor = self.page_start.max(Some(cursor));
    }

    /// Ends a message at a result that is too large to be spelled out.
    fn stop_at_oversized(&mut self, cursor: GraphCursor, message: &mut Message, part: usize) -> Stop {
        let problem = too_large(&self.read.query, cursor);
        let part = &mut message.parts[part];
        match self.oversized {
            Oversized::LeavesGap => {
                part.response.gap = problem;
                self.pass_result(cursor);
                Stop::For(Need::Room)
            }
            Oversized::EndsSubscription if part.has_no_results() => Stop::Failed(Status::failed_precondition(problem)),
            // The subscriber gets the results before it, and the next message fails.
            Oversized::EndsSubscription => Stop::For(Need::Room),
        }
    }

    /// Completes the response that has the last of a page's results.
    fn finish_page(&mut self, response: &mut SubscribeResponse) -> Need {
        response.gap = self.unsent.gap.take().unwrap_or_default();
        if self.current == Current::NotDue {
            self.cursor = self.read.after;
        }
        self.need_after_page()
    }
}

impl Follower for GraphFollower {
    fn request(&self) -> AnyRead {
        AnyRead::Graph(self.read.clone())
    }

    fn take(&mut self, answer: Result<AnyPage, Status>) -> Result<(), Status> {
        match answer {
            Ok(page) => self.take_page(page.into_graph()),
            Err(status) if self.current == Current::Asked && can_do_without_current(&status) => {
                self.unsent.gap = Some(missing_current(&self.read.query, status.message()));
                self.current = Current::NotDue;
                self.read.wants_current = false;
                Ok(())
            }
            Err(status) => Err(status),
        }
    }

    fn fill(&mut self, message: &mut Message) -> Result<Need, Status> {
        let baseline = self.unsent.baseline.take();
        let part = message.begin_part(SubscribeResponse {
            query: self.read.query.clone(),
            baseline,
            end: text_or_empty(self.read.until),
            ..SubscribeResponse::default()
        });
        let need = match self.give_results(message, part) {
            Ok(()) => self.finish_page(&mut message.parts[part].response),
            Err(stop) => stop.into_need()?,
        };
        message.parts[part].response.cursor = text_or_empty(self.cursor);
        Ok(need)
    }
}
