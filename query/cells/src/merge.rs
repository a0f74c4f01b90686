//! The global top k of one query.
//!
//! No two workers hold the same route or area, so the global top k lies within the union of their shortlists.

use crate::{Candidate, Change, Floor, QueryResult, RangeTree};
use gridtide_model::Position;

pub struct Merger {
    k: usize,
    /// The candidates on the workers' shortlists that `floor` admits.
    tree: RangeTree<Candidate>,
    /// The floor of the latest round.
    floor: Floor,
    suggested_floor: Floor,
    current: QueryResult,
}

impl Merger {
    pub fn new(k: usize) -> Merger {
        Merger {
            k,
            tree: RangeTree::default(),
            floor: Floor::NONE,
            suggested_floor: Floor::NONE,
            current: QueryResult::default(),
        }
    }

    /// Applies every worker's changes for the same stretch of the stream, with none left out. Emits a result for each
    /// event after which the top k shows something else.
    pub fn merge(&mut self, mut round: Vec<Change>, read_at_micros: i64, mut emit: impl FnMut(&QueryResult)) {
        // Each worker's changes are in order already, and the sort is stable and makes use of that.
        round.sort_by_key(|change| change.cause.position);
        for changes in round.chunk_by(|a, b| a.cause.position == b.cause.position) {
            let mut reaches_top = false;
            for change in changes {
                reaches_top |= self.last_of_top().is_none_or(|last| change.candidate >= *last);
                if change.enters {
                    self.tree.insert(change.candidate);
                } else {
                    self.tree.remove(&change.candidate);
                }
            }
            if !reaches_top {
                continue;
            }
            let is_news = !self.current.shows(self.tree.descending().take(self.k));
            // The rows may have become fresher even if they show the same.
            self.current.rows.clear();
            self.current.rows.extend(self.tree.descending().take(self.k));
            if is_news {
                self.current.cause = changes[0].cause;
                self.current.read_at_micros = read_at_micros;
                emit(&self.current);
            }
        }
    }

    /// Merges the workers' [reports](crate::RoundRecord::report) of a round under `floor`, and returns its results. None if
    /// the top k did not stay above the floor. [`Merger::merge_whole`] must then follow, for the same round.
    pub fn merge_above(&mut self, floor: Floor, round: Vec<Change>, read_at_micros: i64) -> Option<Vec<QueryResult>> {
        let mut opening_size = self.tree.len();
        if floor != self.floor {
            self.floor = floor;
            self.tree.clear();
            let is_restated = |change: &&Change| change.cause.position == Position::START;
            opening_size = round.iter().filter(is_restated).count();
        }
        if floor == Floor::NONE {
            return Some(self.merge_and_suggest(round, read_at_micros));
        }
        if opening_size < self.k {
            return None;
        }
        let before = self.current.clone();
        let results = self.merge_and_suggest(round, read_at_micros);
        if results.iter().any(|result| result.rows.len() < self.k) {
            self.current = before;
            return None;
        }
        Some(results)
    }

    /// Merges the workers' [whole](crate::RoundRecord::whole) records of the round that [`Merger::merge_above`] could not.
    pub fn merge_whole(&mut self, round: Vec<Change>, read_at_micros: i64) -> Vec<QueryResult> {
        self.tree.clear();
        let results = self.merge_and_suggest(round, read_at_micros);
        // The reports of the next round go on from what the floor admits.
        let admitted = self
            .tree
            .descending()
            .take_while(|candidate| self.floor.admits(candidate));
        let admitted: Vec<Candidate> = admitted.copied().collect();
        self.tree.clear();
        for candidate in admitted {
            self.tree.insert(candidate);
        }
        results
    }

    /// The floor that the workers had best get with the next rounds.
    pub fn suggested_floor(&self) -> Floor {
        self.suggested_floor
    }

    fn merge_and_suggest(&mut self, round: Vec<Change>, read_at_micros: i64) -> Vec<QueryResult> {
        let mut results = Vec::new();
        self.merge(round, read_at_micros, |result| results.push(result.clone()));
        let tops = results.iter().chain([&self.current]);
        // A top with fewer than k rows has no last one, which sorts lowest.
        self.suggested_floor = match tops.map(|top| top.rows.get(self.k - 1)).min().flatten() {
            Some(lowest) => self.suggested_floor.following(lowest),
            None => Floor::NONE,
        };
        results
    }

    #[inline]
    fn last_of_top(&self) -> Option<&Candidate> {
        self.current.rows.get(self.k - 1)
    }
}
