//! Follows one cell query.
//!
//! A page has either the query's own results, or its query group's. From the query group's results the follower ranks
//! the query's rectangle itself, so such a page may turn out to have nothing for the subscriber.

use super::bounds::{Bounds, begins_now, is_live, text_or_empty};
use super::{AnyPage, AnyRead, Follower, Message, Need, convert};
use crate::ReaderId;
use crate::cell_results::{Page, PageBaseline, Read, Shared};
use gridtide_cells::{Candidate, CellQuery, QueryResult, Rankings};
use gridtide_model::{Position, Revision, format_cursor, format_revision_cursor, parse_revision_cursor};
use gridtide_proto::v1::{Baseline, SubscribeRequest, SubscribeResponse};
use std::collections::VecDeque;
use std::sync::Arc;
use tonic::Status;

/// The follower's id in its rankings, which have no other watcher.
const WATCHER_ID: u64 = 0;

/// What is still to be sent of the page in hand, in the order of the fields.
#[derive(Default)]
struct Unsent {
    baseline: Option<Baseline>,
    /// The top k from which the page goes on, if the subscriber gets it as a result.
    current: Option<QueryResult>,
    results: VecDeque<Arc<QueryResult>>,
    /// Set if `results` are the query group's.
    shared: Option<Shared>,
    /// The notice of a failure that the page goes past.
    gap: Option<String>,
}

pub struct CellFollower {
    /// The next request. It is already turned past the page in hand.
    read: Read,
    /// Whether the subscriber gets the current result of each revision.
    is_live: bool,
    /// Set until the first page, if the subscription begins with the current result.
    is_opening: bool,
    /// The latest revision that the subscriber has been shown.
    revision: Option<Revision>,
    /// The query of the latest baseline.
    query: Option<Arc<CellQuery>>,
    /// The last ranking that a live subscriber has had, if that is known.
    shown: Option<Vec<Candidate>>,
    /// Makes the query's results of its query group's, where those differ.
    rankings: Rankings,
    unsent: Unsent,
}

impl CellFollower {
    /// `now` is the stream's position when the call began.
    pub fn new(request: &SubscribeRequest, reader: ReaderId, now: Option<Position>) -> Result<CellFollower, Status> {
        let Bounds { after, until } = Bounds::of(request, now)?;
        let is_opening = begins_now(request);
        Ok(CellFollower {
            read: Read {
                query: request.query.clone(),
                reader,
                after,
                until,
                ..Read::default()
            },
            is_live: is_live(request),
            is_opening,
            revision: parse_revision_cursor(&request.after),
            query: None,
            shown: is_opening.then(Vec::new),
            rankings: Rankings::default(),
            unsent: Unsent::default(),
        })
    }

    fn take_page(&mut self, page: Page) {
        self.read.turn(&page);
        let own_top = self.restart_rankings(&page);
        if let Some(baseline) = page.baseline {
            self.take_baseline(*baseline, own_top, page.revision);
        }
        self.is_opening = false;
        self.unsent.results = page.results.into();
        // The rankings have what they need of the table.
        self.unsent.shared = page.shared.map(|shared| Shared { table: None, ..shared });
        self.unsent.gap = page.gap.map(|gap| gap.notice(&self.read.query));
    }

    /// If a page brings the query group's candidates, ranks them afresh and returns the query's top k among them.
    fn restart_rankings(&mut self, page: &Page) -> Option<Vec<Candidate>> {
        let table = page.shared.as_ref()?.table.as_ref()?;
        let query = match &page.baseline {
            Some(baseline) => &baseline.query,
            None => self.query.as_ref()?,
        };
        self.rankings = Rankings::within(query.within, &table.rows, query.grid);
        let top = self.rankings.watch(WATCHER_ID, query.within, query.k);
        Some(top.to_vec())
    }

    /// Queues a baseline. The top k before the page goes either into it, or after it as the current result.
    fn take_baseline(&mut self, baseline: PageBaseline, own_top: Option<Vec<Candidate>>, revision: Option<Revision>) {
        let mut top = QueryResult::clone(&baseline.before);
        if let Some(rows) = own_top {
            top.rows = rows;
        }
        let query = baseline.query;
        if self.gives_current(&query, &top, revision) {
            self.unsent.baseline = Some(convert::cell_baseline(&query, baseline.settings, None));
            self.unsent.current = Some(top);
        } else {
            self.unsent.baseline = Some(convert::cell_baseline(&query, baseline.settings, Some(&top)));
            self.unsent.current = None;
        }
        if revision.is_some() {
            self.revision = revision;
        }
        self.query = Some(query);
    }

    /// Whether `top`, from which a page goes on, is sent as a result.
    fn gives_current(&self, query: &Arc<CellQuery>, top: &QueryResult, revision: Option<Revision>) -> bool {
        if self.is_opening {
            return !top.rows.is_empty();
        }
        let is_new_revision = revision.is_some() && revision != self.revision;
        self.is_live && is_new_revision && !self.is_on_show(query, top)
    }

    /// Whether the subscriber is known to have `top` already. Equal rows of another query mean something else.
    fn is_on_show(&self, query: &Arc<CellQuery>, top: &QueryResult) -> bool {
        let Some(shown) = &self.shown else {
            return false;
        };
        let is_comparable = shown.is_empty() || self.query.as_ref() == Some(query);
        is_comparable && top.shows(shown.iter())
    }

    /// The query's own result for one of the page's. None if the query's top k has not changed.
    fn rank(&mut self, result: &QueryResult) -> Option<QueryResult> {
        let Some(shared) = &self.unsent.shared else {
            return Some(result.clone());
        };
        let mut own = None;
        shared.feed(&mut self.rankings, result, |_, rows| {
            own = Some(QueryResult {
                cause: result.cause,
                read_at_micros: result.read_at_micros,
                rows: rows.to_vec(),
            });
        });
        own
    }

    fn give(&mut self, result: QueryResult, message: &mut Message, part: usize) {
        if self.is_live {
            let shown = self.shown.get_or_insert_default();
            shown.clone_from(&result.rows);
        }
        let query = self.query.as_ref().expect("the first page with results has a baseline");
        message.add_cell_result(part, query, result);
    }

    /// The cursor of a subscriber that has everything up to `position`.
    fn cursor(&self, position: Position) -> String {
        match self.revision {
            Some(revision) if self.is_live && revision.position == position => format_revision_cursor(revision),
            _ => format_cursor(position),
        }
    }
}

impl Follower for CellFollower {
    fn request(&self) -> AnyRead {
        AnyRead::Cells(self.read.clone())
    }

    fn take(&mut self, answer: Result<AnyPage, Status>) -> Result<(), Status> {
        self.take_page(answer?.into_cells());
        Ok(())
    }

    fn fill(&mut self, message: &mut Message) -> Result<Need, Status> {
        let baseline = self.unsent.baseline.take();
        let part = message.begin_part(SubscribeResponse {
            query: self.read.query.clone(),
            baseline,
            gap: self.unsent.gap.take().unwrap_or_default(),
            end: text_or_empty(self.read.until),
            ..SubscribeResponse::default()
        });
        if let Some(current) = self.unsent.current.take() {
            self.give(current, message, part);
        }
        while let Some(result) = self.unsent.results.pop_front() {
            if let Some(own) = self.rank(&result) {
                self.give(own, message, part);
            }
            if message.is_full() && !self.unsent.results.is_empty() {
                message.parts[part].response.cursor = self.cursor(result.cause.position);
                return Ok(Need::Room);
            }
        }
        let through = self.read.after.expect("a follower fills messages only from a page");
        message.parts[part].response.cursor = self.cursor(through);
        Ok(Need::after_page(Some(through), self.read.until))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cell_results::View;
    use crate::subscription::fixtures::{cramped, first_cell_page, lines, ranking, request, roomy};
    use gridtide_proto::v1::Start;

    const TEXT: &str = "routes(k=2)";
    const REVISION: Revision = Revision {
        position: Position(5),
        number: 7,
    };

    fn follower(start: Start, after: &str) -> CellFollower {
        CellFollower::new(&request(start, after), ReaderId(1), Some(Position(5))).unwrap()
    }

    /// The one message that a page makes.
    fn read(follower: &mut CellFollower, page: Page) -> Message {
        follower.take(Ok(page.into())).unwrap();
        let mut message = roomy();
        assert_eq!(follower.fill(&mut message).unwrap(), Need::Page);
        message
    }

    /// The page with which `REVISION` begins.
    fn revision_page(text: &str) -> Page {
        Page {
            revision: Some(REVISION),
            ..first_cell_page(text, ranking(5, &[3]), 5)
        }
    }

    #[test]
    fn a_subscription_from_now_opens_with_the_ranking_unless_that_is_empty() {
        let page = first_cell_page(TEXT, ranking(4, &[3, 2]), 5);
        assert_eq!(
            lines(&read(&mut follower(Start::Now, ""), page)),
            ["q baseline 4=[3, 2]"]
        );

        let page = first_cell_page(TEXT, ranking(4, &[]), 5);
        assert_eq!(lines(&read(&mut follower(Start::Now, ""), page)), ["q baseline"]);
    }

    #[test]
    fn a_full_message_has_the_cursor_of_its_last_result() {
        let mut follower = follower(Start::Oldest, "");
        let page = Page {
            results: vec![ranking(2, &[1]), ranking(4, &[2])],
            ..first_cell_page(TEXT, ranking(0, &[]), 9)
        };
        follower.take(Ok(page.into())).unwrap();

        let mut first = cramped();
        assert_eq!(follower.fill(&mut first).unwrap(), Need::Room);
        assert_eq!(lines(&first), ["q baseline 2=[1]"]);
        assert_eq!(first.parts[0].response.cursor, format_cursor(Position(2)));

        let mut second = cramped();
        assert_eq!(follower.fill(&mut second).unwrap(), Need::Page);
        assert_eq!(lines(&second), ["q 4=[2]"]);
        assert_eq!(second.parts[0].response.cursor, format_cursor(Position(9)));
    }

    #[test]
    fn only_changes_to_its_own_top_k_are_taken_from_a_shared_page() {
        let page = Page {
            shared: Some(Shared {
                view: View::Changes,
                table: Some(ranking(0, &[6, 5])),
            }),
            results: vec![ranking(1, &[4]), ranking(2, &[7])],
            ..first_cell_page(TEXT, ranking(0, &[]), 2)
        };
        let message = read(&mut follower(Start::Oldest, ""), page);
        assert_eq!(lines(&message), ["q baseline 2=[7, 6]"]);
    }

    #[test]
    fn a_live_subscriber_gets_a_revision_once_even_if_it_reconnects() {
        let message = read(
            &mut follower(Start::Now, &format_cursor(Position(5))),
            revision_page(TEXT),
        );
        assert_eq!(lines(&message), ["q baseline 5=[3]"]);
        let cursor = &message.parts[0].response.cursor;
        assert_eq!(*cursor, format_revision_cursor(REVISION));

        let again = read(&mut follower(Start::Now, cursor), revision_page(TEXT));
        assert_eq!(lines(&again), ["q baseline"]);
    }

    #[test]
    fn the_history_has_no_result_and_no_cursor_for_a_revision() {
        let message = read(
            &mut follower(Start::Oldest, &format_cursor(Position(5))),
            revision_page(TEXT),
        );
        assert_eq!(lines(&message), ["q baseline"]);
        assert_eq!(message.parts[0].response.cursor, format_cursor(Position(5)));
    }

    #[test]
    fn a_ranking_on_show_is_repeated_only_for_another_text() {
        for (revised, expected) in [(TEXT, "q baseline"), ("routes(k=3)", "q baseline 5=[3]")] {
            let mut follower = follower(Start::Now, "");
            read(&mut follower, first_cell_page(TEXT, ranking(4, &[3]), 5));
            assert_eq!(lines(&read(&mut follower, revision_page(revised))), [expected]);
        }
    }
}
