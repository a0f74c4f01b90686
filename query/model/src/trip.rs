//! The taxi trip: its schema, and a single trip by the names of its columns.

use crate::{Column, ColumnType, Event, Label, MISSING, Millis, Schema};
use std::ops::{Index, IndexMut, RangeInclusive};
use std::sync::LazyLock;

/// The numeric columns of a trip. Each is an integer of [`Number::decimals`] decimal places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// Milliseconds since 1970, in UTC.
    PickupTime,
    /// Milliseconds since 1970, in UTC. This is the event's time.
    DropoffTime,
    /// How long the trip took.
    Seconds,
    /// Thousandths of a mile.
    Distance,
    /// Billionths of a degree.
    PickupLongitude,
    /// Billionths of a degree.
    PickupLatitude,
    /// Billionths of a degree.
    DropoffLongitude,
    /// Billionths of a degree.
    DropoffLatitude,
    /// The metered fare, in cents.
    Fare,
    /// Cents.
    Surcharge,
    /// Cents.
    Tax,
    /// Cents.
    Tip,
    /// Cents.
    Tolls,
    /// All that was paid, in cents.
    Total,
    /// The number of a taxi zone, where the input has zones in place of coordinates.
    PickupZone,
    /// The number of a taxi zone, where the input has zones in place of coordinates.
    DropoffZone,
}

impl Number {
    /// How many numeric columns there are.
    pub const COUNT: usize = 16;
    /// Every numeric column, in the order in which batches store them.
    pub const ALL: [Number; Number::COUNT] = {
        use Number::*;
        [
            PickupTime,
            DropoffTime,
            Seconds,
            Distance,
            PickupLongitude,
            PickupLatitude,
            DropoffLongitude,
            DropoffLatitude,
            Fare,
            Surcharge,
            Tax,
            Tip,
            Tolls,
            Total,
            PickupZone,
            DropoffZone,
        ]
    };

    /// The numeric columns of the trip's schema. The dropoff time is the event's time, and so is not among them.
    pub(crate) const BESIDES_TIME: [Number; Number::COUNT - 1] = {
        let mut columns = [Number::PickupTime; Number::COUNT - 1];
        let mut index = 0;
        while index < Number::COUNT {
            if let Some(number) = Number::ALL[index].number_in_schema() {
                columns[number] = Number::ALL[index];
            }
            index += 1;
        }
        columns
    };

    /// The column's number among [`Schema::integer_columns`] of the trip's schema. None for the dropoff time.
    pub(crate) const fn number_in_schema(self) -> Option<usize> {
        match self {
            Number::PickupTime => Some(0),
            Number::DropoffTime => None,
            later => Some(later as usize - 1),
        }
    }

    /// The column's name, as in the challenge's files.
    pub const fn name(self) -> &'static str {
        match self {
            Number::PickupTime => "pickup_datetime",
            Number::DropoffTime => "dropoff_datetime",
            Number::Seconds => "trip_time_in_secs",
            Number::Distance => "trip_distance",
            Number::PickupLongitude => "pickup_longitude",
            Number::PickupLatitude => "pickup_latitude",
            Number::DropoffLongitude => "dropoff_longitude",
            Number::DropoffLatitude => "dropoff_latitude",
            Number::Fare => "fare_amount",
            Number::Surcharge => "surcharge",
            Number::Tax => "mta_tax",
            Number::Tip => "tip_amount",
            Number::Tolls => "tolls_amount",
            Number::Total => "total_amount",
            Number::PickupZone => "pickup_zone",
            Number::DropoffZone => "dropoff_zone",
        }
    }

    /// Whether the column holds a time.
    pub const fn is_time(self) -> bool {
        matches!(self, Number::PickupTime | Number::DropoffTime)
    }

    /// Whether the column holds a longitude or a latitude.
    pub const fn is_coordinate(self) -> bool {
        use Number::*;
        matches!(
            self,
            PickupLongitude | PickupLatitude | DropoffLongitude | DropoffLatitude
        )
    }

    /// How many decimal places the column's integers stand for.
    pub const fn decimals(self) -> u32 {
        match self {
            Number::Seconds | Number::PickupZone | Number::DropoffZone => 0,
            Number::PickupTime | Number::DropoffTime | Number::Distance => 3,
            _ if self.is_coordinate() => 9,
            _ => 2,
        }
    }

    const fn kind(self) -> ColumnType {
        if self.is_time() {
            ColumnType::Timestamp
        } else {
            ColumnType::Fixed {
                decimals: self.decimals() as u8,
            }
        }
    }

    /// The values that the column may have.
    pub const fn range(self) -> RangeInclusive<i64> {
        self.kind().range()
    }

    /// `value` in this column's units, rounded to the nearest, if it is in range.
    pub fn from_f64(self, value: f64) -> Option<i64> {
        let scaled = (value * 10f64.powi(self.decimals() as i32)).round_ties_even();
        (scaled.is_finite() && self.range().contains(&(scaled as i64))).then_some(scaled as i64)
    }
}

/// The text columns of a trip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    /// The taxi's id.
    Medallion,
    /// The driver's id.
    Licence,
    /// How the trip was paid, such as `CSH` or `CRD`.
    PaymentType,
}

impl Text {
    /// How many text columns there are.
    pub const COUNT: usize = 3;
    /// Every text column, in the order in which batches store them.
    pub const ALL: [Text; Text::COUNT] = [Text::Medallion, Text::Licence, Text::PaymentType];

    /// The column's name in the challenge's files.
    pub const fn name(self) -> &'static str {
        match self {
            Text::Medallion => "medallion",
            Text::Licence => "hack_license",
            Text::PaymentType => "payment_type",
        }
    }
}

/// A single trip, indexed by [`Number`] and [`Text`]. [`crate::Trips`] reads a whole batch so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trip {
    /// In the order of [`Number::ALL`], with [`MISSING`] for empty fields.
    pub numbers: [i64; Number::COUNT],
    /// In the order of [`Text::ALL`].
    pub texts: [Label; Text::COUNT],
}

impl Default for Trip {
    fn default() -> Trip {
        Trip {
            numbers: [MISSING; Number::COUNT],
            texts: Default::default(),
        }
    }
}

impl Trip {
    /// The columns of a trip besides its dropoff time.
    pub fn schema() -> &'static Schema {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
            let column = |name: &str, kind: ColumnType| Column {
                name: name.to_owned(),
                kind,
            };
            let numbers = Number::BESIDES_TIME.map(|number| column(number.name(), number.kind()));
            let texts = Text::ALL.map(|text| column(text.name(), ColumnType::Label));
            Schema::new(numbers.into_iter().chain(texts))
        });
        &SCHEMA
    }

    /// A trip that begins and ends at `time`, and has no other value.
    pub fn at(time: Millis) -> Trip {
        let mut trip = Trip::default();
        trip.set_time(time);
        trip
    }

    /// The pickup time that queries see: the event's own `time` stands in for one that is missing.
    #[inline]
    pub fn pickup_or(pickup: i64, time: Millis) -> Millis {
        if pickup == MISSING { time } else { Millis(pickup) }
    }

    /// A trip's time is its dropoff.
    pub fn time(&self) -> Millis {
        Millis(self[Number::DropoffTime])
    }

    /// Sets the dropoff time, and the pickup time too if there is none.
    pub fn set_time(&mut self, time: Millis) {
        self[Number::DropoffTime] = time.0;
        if self[Number::PickupTime] == MISSING {
            self[Number::PickupTime] = time.0;
        }
    }
}

impl From<&Trip> for Event {
    fn from(trip: &Trip) -> Event {
        Event {
            time: trip.time(),
            schema: Trip::schema().clone(),
            integers: Number::BESIDES_TIME.map(|column| trip[column]).into(),
            texts: trip.texts.clone().into(),
            numbers: Vec::new(),
            content: Vec::new(),
        }
    }
}

impl Index<Number> for Trip {
    type Output = i64;

    fn index(&self, column: Number) -> &i64 {
        &self.numbers[column as usize]
    }
}

impl IndexMut<Number> for Trip {
    fn index_mut(&mut self, column: Number) -> &mut i64 {
        &mut self.numbers[column as usize]
    }
}

impl Index<Text> for Trip {
    type Output = Label;

    fn index(&self, column: Text) -> &Label {
        &self.texts[column as usize]
    }
}

impl IndexMut<Text> for Trip {
    fn index_mut(&mut self, column: Text) -> &mut Label {
        &mut self.texts[column as usize]
    }
}
