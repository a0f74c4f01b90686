//! Pairs up the results that the runners of a query's shares report for the same instant.

use gridtide_model::{GraphCursor, GraphResult};
use std::collections::VecDeque;

/// The results of one share that wait for those of the others.
pub trait Inbox {
    fn results(&mut self) -> &mut VecDeque<GraphResult>;

    /// The cursor up to which the share has reported all its results.
    fn through(&self) -> Option<GraphCursor>;
}

/// Takes the results of the earliest instant, if every share has come to it. Unless `may_skip`, each share reports every
/// instant. Otherwise one leaves out those at which its rows stay the same.
pub fn take_instant(inboxes: &mut [impl Inbox], may_skip: bool) -> Option<Vec<GraphResult>> {
    let fronts = inboxes.iter_mut().filter_map(|inbox| inbox.results().front());
    let earliest = fronts.map(|result| result.cursor).min()?;
    for inbox in inboxes.iter_mut() {
        let has_skipped = may_skip && inbox.through() >= Some(earliest);
        if inbox.results().is_empty() && !has_skipped {
            return None;
        }
    }
    let is_part = |result: &mut GraphResult| !may_skip || result.cursor == earliest;
    let parts = inboxes
        .iter_mut()
        .filter_map(|inbox| inbox.results().pop_front_if(is_part));
    Some(parts.collect())
}
