//! The latest results of one computation, in memory.

use super::Context;
use std::collections::VecDeque;
use std::sync::Arc;

/// A kind of result that a [`ResultLog`] can hold.
pub(crate) trait Logged {
    type Cursor: Copy + Ord;
    /// What is kept of the results that the log no longer holds, so that a reader can begin after them.
    type Past;

    fn cursor(&self) -> Self::Cursor;

    /// About what the result takes in memory. Each kind has its own unit.
    fn weight(&self) -> usize;

    /// When the event that caused the result was read, in microseconds since 1970.
    fn read_at_micros(&self) -> i64;

    /// Takes in the oldest result as the log forgets it.
    fn add_to_past(self: Arc<Self>, past: &mut Self::Past);
}

/// Every result after `from`, up to and including `through`.
#[derive(Clone)]
pub(crate) struct ResultLog<R: Logged> {
    pub from: R::Cursor,
    pub through: R::Cursor,
    pub past: R::Past,
    results: VecDeque<Arc<R>>,
    weight: usize,
}

impl<R: Logged> ResultLog<R> {
    pub fn new(from: R::Cursor, past: R::Past) -> ResultLog<R> {
        ResultLog {
            from,
            through: from,
            past,
            results: VecDeque::new(),
            weight: 0,
        }
    }

    /// The weight of the results that the log holds.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Adds a result that is later than all in the log. The caller moves `through`.
    pub fn append(&mut self, result: R) {
        self.weight += result.weight();
        self.results.push_back(Arc::new(result));
    }

    /// Forgets the results up to and including `cursor`.
    pub fn forget_through(&mut self, cursor: R::Cursor) {
        self.shrink_to(0, cursor);
    }

    /// Forgets the oldest results until the rest weigh at most `max_weight`, but none after `limit`.
    pub fn shrink_to(&mut self, max_weight: usize, limit: R::Cursor) {
        while self.weight > max_weight
            && let Some(oldest) = self.results.pop_front_if(|oldest| oldest.cursor() <= limit)
        {
            self.from = oldest.cursor();
            self.weight -= oldest.weight();
            oldest.add_to_past(&mut self.past);
        }
    }

    /// For a live computation whose job has added the results after `before`: measures their delay, and forgets older ones
    /// down to `max_weight`. The new ones stay, however many, or even a reader that keeps up would miss them.
    pub fn make_way_for_new(&mut self, before: R::Cursor, max_weight: usize, context: &mut Context) {
        if let Some(newest) = self.results.back().filter(|newest| newest.cursor() > before) {
            context
                .cluster_status
                .measure_delay(newest.read_at_micros(), context.now);
        }
        self.shrink_to(max_weight, before);
    }

    /// The results up to and including `cursor`, oldest first.
    pub fn up_to(&self, cursor: R::Cursor) -> impl DoubleEndedIterator<Item = &Arc<R>> {
        self.results.range(..self.count_through(cursor))
    }

    /// About `max_weight` of the results after `cursor`, and the cursor through which those are all that there are.
    pub fn page_after(&self, cursor: R::Cursor, max_weight: usize) -> (Vec<Arc<R>>, R::Cursor) {
        let mut page = Vec::new();
        let mut weight = 0;
        for result in self.results.range(self.count_through(cursor)..) {
            page.push(result.clone());
            weight += result.weight();
            if weight >= max_weight {
                return (page, result.cursor());
            }
        }
        (page, self.through.max(cursor))
    }

    fn count_through(&self, cursor: R::Cursor) -> usize {
        self.results.partition_point(|result| result.cursor() <= cursor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A result that is its own cursor. The past is the sum of those forgotten.
    impl Logged for u8 {
        type Cursor = u8;
        type Past = u8;

        fn cursor(&self) -> u8 {
            *self
        }

        fn weight(&self) -> usize {
            10
        }

        fn read_at_micros(&self) -> i64 {
            0
        }

        fn add_to_past(self: Arc<u8>, past: &mut u8) {
            *past += *self;
        }
    }

    fn log_through_nine() -> ResultLog<u8> {
        let mut log = ResultLog::new(0, 0);
        for result in [2, 4, 6, 8] {
            log.append(result);
        }
        log.through = 9;
        log
    }

    #[test]
    fn a_full_page_ends_at_its_last_result_and_any_other_where_the_log_does() {
        let log = log_through_nine();
        assert_eq!(log.page_after(2, 20), (vec![Arc::new(4), Arc::new(6)], 6));
        assert_eq!(log.page_after(6, 20), (vec![Arc::new(8)], 9));
        assert_eq!(log.page_after(12, 20), (Vec::new(), 12));
    }

    #[test]
    fn results_past_the_limit_stay_however_much_they_weigh() {
        let mut log = log_through_nine();
        log.shrink_to(30, 9);
        assert_eq!((log.from, log.past, log.weight()), (2, 2, 30));
        log.shrink_to(0, 5);
        assert_eq!((log.from, log.past, log.weight()), (4, 6, 20));
    }
}
