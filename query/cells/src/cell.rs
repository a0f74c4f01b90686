//! Cells, by which events are grouped and sharded.

use std::fmt;

/// The id of a cell. What it stands for depends on the stream's grid.
///
/// A square of a grid is written `x.y`: `x` grows to the east and `y` to the south, both from 1. A taxi zone has its
/// number as `x`, and 0 as `y`. Both have `x` in bits 16 to 31 and `y` in bits 0 to 15, which stored queries and packed
/// results rely on. Ids of 2^32 and above are free for other kinds of cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Cell(pub u64);

impl Cell {
    /// The zones of the New York City Taxi and Limousine Commission. Its 264 and 265 mean unknown and outside.
    const ZONES: std::ops::RangeInclusive<i64> = 1..=263;

    /// The square in column `x` and row `y` of a grid.
    #[inline]
    pub const fn square(x: u16, y: u16) -> Cell {
        Cell((x as u64) << 16 | y as u64)
    }

    /// The zone with this number, if there is one.
    #[inline]
    pub fn of_zone(zone: i64) -> Option<Cell> {
        Cell::ZONES.contains(&zone).then_some(Cell::square(zone as u16, 0))
    }

    /// A square's column.
    #[inline]
    pub const fn x(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// A square's row.
    #[inline]
    pub const fn y(self) -> u16 {
        self.0 as u16
    }

    /// The cell's number, if it is a zone.
    #[inline]
    pub fn zone(self) -> Option<u16> {
        (self.y() == 0).then_some(self.x())
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.zone() {
            Some(zone) => zone.fmt(f),
            None => write!(f, "{}.{}", self.x(), self.y()),
        }
    }
}
