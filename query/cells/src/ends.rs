//! The cells in which trips start and end. They depend only on the grid, so all queries with that grid can share them.

use crate::{Cell, Grid};
use gridtide_model::{EventBatch, Number, Point, Trips, ZONE_TEXT_COLUMNS};
use gridtide_vectors::Processor;
use std::ops::Range;

pub(crate) const COORDINATES: [Number; 4] = [
    Number::PickupLongitude,
    Number::PickupLatitude,
    Number::DropoffLongitude,
    Number::DropoffLatitude,
];

/// The cells of a trip's pickup and dropoff. Both are [`Cell::NONE`] if either is outside the grid.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ends {
    pub from: Cell,
    pub to: Cell,
}

impl Ends {
    #[inline(always)]
    fn of(from: Cell, to: Cell) -> Ends {
        let kept = if (from == Cell::NONE) | (to == Cell::NONE) {
            0
        } else {
            u64::MAX
        };
        Ends {
            from: Cell(from.0 & kept),
            to: Cell(to.0 & kept),
        }
    }

    #[inline(always)]
    pub fn are_inside(&self) -> bool {
        self.from != Cell::NONE
    }
}

/// The ends of each trip in `rows` of `events`. With no grid, the zone is the cell.
pub fn locate_ends(grid: Option<&Grid>, events: &EventBatch, rows: Range<usize>) -> Vec<Ends> {
    let trips = Trips::of(events);
    let Some(&grid) = grid else {
        return locate_zones(&trips, rows);
    };
    let [from_x, from_y, to_x, to_y] = COORDINATES.map(|column| &trips.numbers(column)[rows.clone()]);
    let mut all = vec![Ends::default(); rows.len()];
    Processor::default().vectorise(
        #[inline(always)]
        || {
            let points = from_x.iter().zip(from_y).zip(to_x.iter().zip(to_y));
            for (ends, ((&from_x, &from_y), (&to_x, &to_y))) in all.iter_mut().zip(points) {
                let from = grid.locate_or_none(Point {
                    longitude: from_x,
                    latitude: from_y,
                });
                let to = grid.locate_or_none(Point {
                    longitude: to_x,
                    latitude: to_y,
                });
                *ends = Ends::of(from, to);
            }
        },
    );
    all
}

fn locate_zones(trips: &Trips, rows: Range<usize>) -> Vec<Ends> {
    let numbers = [Number::PickupZone, Number::DropoffZone].map(|column| trips.numbers(column));
    let texts = ZONE_TEXT_COLUMNS.map(|name| trips.other_texts(name));
    let zone = |end: usize, row: usize| {
        let text = texts[end].as_ref().and_then(|text_in| text_in(row));
        let cell = text
            .map(Cell::of_zone_text)
            .or_else(|| Cell::of_zone(numbers[end][row]));
        cell.unwrap_or(Cell::NONE)
    };
    rows.map(|row| Ends::of(zone(0, row), zone(1, row))).collect()
}
