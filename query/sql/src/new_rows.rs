//! Tells which of a window's events may match the rows that have been added to its tables, so that only those are joined
//! again.

use foldhash::HashSet;
use gridtide_cells::regions::{Coord, Cover, Hit};
use serde::{Deserialize, Serialize};

/// What one join of an event has looked for in its table.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Probe {
    Hash { join: u8, hash: u64 },
    Point { join: u8, point: [f64; 2] },
}

/// The rows that have been added to the table of one join.
#[derive(Default)]
pub(crate) struct NewRows {
    pub hashes: HashSet<u64>,
    pub cover: Cover,
}

impl Probe {
    /// Whether it would find any of the new rows, of which there is a set for each join.
    #[inline]
    pub fn finds(self, new_rows: &[NewRows], hits: &mut Vec<Hit>) -> bool {
        match self {
            Probe::Hash { join, hash } => new_rows[usize::from(join)].hashes.contains(&hash),
            Probe::Point { join, point } => {
                new_rows[usize::from(join)].cover.find(Coord::from(point), hits);
                !hits.is_empty()
            }
        }
    }
}
