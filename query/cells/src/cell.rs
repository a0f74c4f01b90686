//! Cells, by which events are grouped and sharded.

use crate::zone_names;
use std::fmt;

/// The id of a cell. What it stands for depends on the stream's grid.
///
/// A square of a grid is written `x.y`: `x` grows to the east and `y` to the south, both from 1. A zone from 1 to 65535
/// has its number as `x`, and 0 as `y`. Both have `x` in bits 16 to 31 and `y` in bits 0 to 15, which stored queries and packed
/// results rely on. Any other zone has one of the top bits set: one with its number, another with the hash of its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Cell(pub u64);

impl Cell {
    /// What New York's Taxi and Limousine Commission writes for an unknown zone, and for one outside the city.
    const NO_ZONES: [i64; 2] = [264, 265];
    const NUMBERED: u64 = 1 << 61;
    const NAMED: u64 = 1 << 62;

    /// No grid and no zone has this cell.
    pub const NONE: Cell = Cell(0);

    /// The square in column `x` and row `y` of a grid.
    #[inline]
    pub const fn square(x: u16, y: u16) -> Cell {
        Cell((x as u64) << 16 | y as u64)
    }

    /// The zone that a trip's numeric field stands for, if any.
    #[inline]
    pub fn of_zone(zone: i64) -> Option<Cell> {
        let is_zone = (1..Cell::NUMBERED as i64).contains(&zone) && !Cell::NO_ZONES.contains(&zone);
        is_zone.then(|| Cell::numbered(zone as u64))
    }

    /// The zone that is spelled so. Any text is one, and a number is the same zone as in a numeric field.
    pub fn of_zone_text(text: &str) -> Cell {
        match text.parse::<u64>() {
            Ok(number) if number < Cell::NUMBERED => Cell::numbered(number),
            _ => {
                let cell = Cell(Cell::NAMED | xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 2);
                zone_names::remember(cell, text);
                cell
            }
        }
    }

    #[inline]
    fn numbered(number: u64) -> Cell {
        match u16::try_from(number) {
            Ok(small @ 1..) => Cell::square(small, 0),
            _ => Cell(Cell::NUMBERED | number),
        }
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

    /// The cell's number, if it is a zone that has one.
    #[inline]
    pub fn zone(self) -> Option<u64> {
        if self.0 <= u32::MAX.into() {
            return (self.y() == 0).then_some(self.x().into());
        }
        (!self.is_named()).then_some(self.0 & !Cell::NUMBERED)
    }

    /// Whether the cell is a zone that goes by a name, and so is spelled by a user's text.
    #[inline]
    pub fn is_named(self) -> bool {
        self.0 >> 62 == 1
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.zone() {
            Some(zone) => zone.fmt(f),
            None if self.is_named() => match zone_names::name_of(*self) {
                Some(name) => name.fmt(f),
                None => write!(f, "#{:x}", self.0),
            },
            None => write!(f, "{}.{}", self.x(), self.y()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_or_name_is_a_zone_that_is_spelled_as_it_was_given() {
        for text in [
            "0",
            "1",
            "264",
            "65535",
            "65536",
            "99999999999999",
            "-1",
            "5329.03",
            "W 21 St, \"east\"",
        ] {
            assert_eq!(Cell::of_zone_text(text).to_string(), text);
        }
        assert_eq!(Cell::of_zone(70_000), Some(Cell::of_zone_text("70000")));
        assert_eq!([0, 264, 265, i64::MIN].map(Cell::of_zone), [None; 4]);
    }
}
