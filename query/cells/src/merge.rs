//! The global top k of one query.
//!
//! No two workers hold the same route or area, so the global top k lies within the union of theirs.

use crate::{Candidate, Change, QueryResult, RangeTree};

pub struct Merger {
    k: usize,
    tree: RangeTree<Candidate>,
    current: QueryResult,
}

impl Merger {
    pub fn new(k: usize) -> Merger {
        Merger {
            k,
            tree: RangeTree::default(),
            current: QueryResult::default(),
        }
    }

    /// Applies every worker's changes for the same stretch of the stream. Emits a result for each event after which
    /// the top k shows something else.
    pub fn merge(&mut self, mut round: Vec<Change>, read_at_micros: i64, mut emit: impl FnMut(&QueryResult)) {
        // Each worker's changes are in order already, and the sort is stable and makes use of that.
        round.sort_by_key(|change| change.cause.position);
        for changes in round.chunk_by(|a, b| a.cause.position == b.cause.position) {
            for change in changes {
                if change.enters {
                    self.tree.insert(change.candidate);
                } else {
                    self.tree.remove(&change.candidate);
                }
            }
            if !self.current.shows(self.tree.descending().take(self.k)) {
                self.current.cause = changes[0].cause;
                self.current.read_at_micros = read_at_micros;
                self.current.rows.clear();
                self.current.rows.extend(self.tree.descending().take(self.k));
                emit(&self.current);
            }
        }
    }
}
