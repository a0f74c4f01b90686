//! The cells in which trips start and end. They depend only on the grid, so all queries with that grid can share them.

use crate::{Cell, Grid};
use gridtide_model::{EventBatch, Number, Point, Trips};
use std::ops::Range;

/// The cells of a trip's pickup and dropoff. None if either is outside the grid.
pub type Ends = Option<(Cell, Cell)>;

/// The ends of each trip in `rows` of `events`. With no grid, the zone is the cell.
pub fn locate_ends(grid: Option<&Grid>, events: &EventBatch, rows: Range<usize>) -> Vec<Ends> {
    use Number::*;
    let trips = Trips::of(events);
    let pairs = |first: Number, second: Number| {
        trips.numbers(first)[rows.clone()]
            .iter()
            .zip(&trips.numbers(second)[rows.clone()])
    };
    let Some(grid) = grid else {
        return pairs(PickupZone, DropoffZone)
            .map(|(from, to)| Cell::of_zone(*from).zip(Cell::of_zone(*to)))
            .collect();
    };
    let cell = |(&longitude, &latitude): (&i64, &i64)| grid.locate(Point { longitude, latitude });
    pairs(PickupLongitude, PickupLatitude)
        .zip(pairs(DropoffLongitude, DropoffLatitude))
        .map(|(from, to)| cell(from).zip(cell(to)))
        .collect()
}
