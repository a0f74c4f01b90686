//! The floor: a score below which workers need not report their candidates, because the global top k lies above it.
//!
//! The merger suggests a floor, and it reaches all workers with the same round. It is a guess, since the top k may sink
//! below it in any round. The merger notices that, because it is then left with fewer than k candidates. It then needs
//! that round *whole*, so a worker keeps each [`RoundRecord`] until its round has been merged.

use crate::{Candidate, Change};
use gridtide_model::Cause;

/// A score, in whole units of [`Candidate::amount`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Floor(pub u64);

impl Floor {
    /// Admits every candidate.
    pub const NONE: Floor = Floor(0);

    #[inline]
    pub fn admits(self, candidate: &Candidate) -> bool {
        u128::from(candidate.amount) >= u128::from(self.0) * u128::from(candidate.divisor)
    }

    /// The floor to follow this one, after a round in which the last of the top k was `lowest` at worst.
    ///
    /// A quarter below that leaves room for the rounds that are under way. A floor that is near enough stays, since
    /// workers have to restate their candidates under each new one.
    pub(crate) fn following(self, lowest: &Candidate) -> Floor {
        let eighths = |count: u128| {
            let score = u128::from(lowest.amount) * count / (8 * u128::from(lowest.divisor));
            Floor(score as u64)
        };
        if (eighths(5)..=eighths(7)).contains(&self) && self != Floor::NONE {
            self
        } else {
            eighths(6)
        }
    }
}

/// All that happened to a worker's shortlist in one round.
pub struct RoundRecord {
    /// The shortlist before the round, in any order.
    pub opening: Vec<Candidate>,
    pub changes: Vec<Change>,
}

impl RoundRecord {
    /// What the worker reports of a round under `floor`, if the round before it was under `previous`.
    pub fn report(&self, floor: Floor, previous: Floor) -> Vec<Change> {
        let mut report = if floor == previous {
            Vec::new()
        } else {
            self.restate(floor)
        };
        report.extend(self.changes.iter().filter(|change| floor.admits(&change.candidate)));
        report
    }

    /// The round with nothing left out, for [`crate::Merger::merge_whole`].
    pub fn whole(&self) -> Vec<Change> {
        let mut report = self.restate(Floor::NONE);
        report.extend(&self.changes);
        report
    }

    /// The opening candidates that `floor` admits, as changes at position 0.
    fn restate(&self, floor: Floor) -> Vec<Change> {
        let enter = |candidate: &Candidate| Change {
            cause: Cause::default(),
            enters: true,
            candidate: *candidate,
        };
        let admitted = self.opening.iter().filter(|candidate| floor.admits(candidate));
        let mut changes: Vec<Change> = admitted.map(enter).collect();
        changes.sort_unstable_by_key(|change| change.candidate.latest);
        changes
    }
}
