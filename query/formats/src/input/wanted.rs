//! Which columns of trips a reader keeps. It checks the others all the same, so a row is rejected whatever reads it.

use gridtide_model::{Number, StreamColumns, same_name};
use std::sync::{Arc, Mutex, PoisonError};

/// At first, all. Clones share them, so they can be narrowed after an input has been opened and before it is read.
#[derive(Clone, Debug, Default)]
pub struct WantedColumns(Arc<Mutex<Option<Vec<String>>>>);

impl WantedColumns {
    /// Every field of a trip, and no column that comes along with one.
    pub fn of_trips() -> WantedColumns {
        let wanted = WantedColumns::default();
        wanted.narrow_to(
            StreamColumns::default()
                .visible()
                .into_iter()
                .map(|column| column.name)
                .collect(),
        );
        wanted
    }

    /// Keeps only these columns, with a trip's times and places. Nothing is left out if one of them is no field of a trip.
    pub fn narrow_to(&self, names: Vec<String>) {
        let of_trips = StreamColumns::default().visible();
        if names
            .iter()
            .all(|name| of_trips.iter().any(|own| same_name(&own.name, name)))
        {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(names);
        }
    }

    /// Whether the columns that come along with trips are wanted.
    pub(super) fn has_others(&self) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).is_none()
    }

    /// Whether a batch has a field of a trip. Times and places are kept unasked, but only if the input has them.
    pub(super) fn keeps(&self, field: &str, is_in_input: bool) -> bool {
        let is_time_or_place = |column: &Number| {
            column.is_time() || column.is_coordinate() || matches!(column, Number::PickupZone | Number::DropoffZone)
        };
        let mut always = Number::ALL.into_iter().filter(is_time_or_place);
        match &*self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            None => true,
            Some(names) => {
                let is_read = names.iter().any(|name| same_name(name, field));
                is_read || (is_in_input && always.any(|column| column.name() == field))
            }
        }
    }
}
