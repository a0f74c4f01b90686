//! What an input has, of the things that queries over trips need.

use gridtide_cells::locate_ends;
use gridtide_model::{EventBatch, MISSING, Number, Trips};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contents {
    pub coordinates: bool,
    pub zones: bool,
    pub fares: bool,
    pub taxi_ids: bool,
}

impl Contents {
    /// What an input counts as having if its start cannot tell, as with graphs.
    pub(crate) const ALL: Contents = Contents {
        coordinates: true,
        zones: true,
        fares: true,
        taxi_ids: true,
    };

    /// What both have, unless that is no way to place a trip.
    pub(crate) fn common(self, other: Contents) -> Option<Contents> {
        let common = Contents {
            coordinates: self.coordinates && other.coordinates,
            zones: self.zones && other.zones,
            fares: self.fares && other.fares,
            taxi_ids: self.taxi_ids && other.taxi_ids,
        };
        (common.coordinates || common.zones).then_some(common)
    }

    /// Columns of coordinates do not count where they are empty, beside zones that are filled.
    pub(crate) fn as_filled<E>(
        mut self,
        first_trips: impl FnOnce() -> Result<std::sync::Arc<EventBatch>, E>,
    ) -> Result<Contents, E> {
        if self.coordinates && self.zones {
            self.coordinates = !are_zoned(first_trips()?.as_ref());
        }
        Ok(self)
    }
}

/// Whether the events are trips that have zones in place of coordinates: over twice as many have zones.
pub fn are_zoned(events: &EventBatch) -> bool {
    let trips = Trips::of(events);
    let has_zones = |ends: &&gridtide_cells::Ends| ends.are_inside();
    let with_zones = locate_ends(None, events, 0..events.len())
        .iter()
        .filter(has_zones)
        .count();
    let longitudes = trips.numbers(Number::PickupLongitude);
    let with_coordinates = longitudes.iter().filter(|value| ![MISSING, 0].contains(value)).count();
    let has_unknown_zones = trips.numbers(Number::PickupZone).iter().any(|zone| *zone != MISSING);
    with_zones > 2 * with_coordinates || (with_coordinates == 0 && has_unknown_zones)
}
