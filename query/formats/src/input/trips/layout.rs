//! Which columns of an input hold which fields of a trip.

use super::contents::Contents;
use super::field::{DEBS_FIELDS, Draft, Field, Role};
use super::naming::{LooseNames, Meaning, Naming, all_fields, is_everyday_coordinate, is_tlc_zone, recognise};
use crate::input::advice::{Channel, listed};
use gridtide_model::{MISSING, Millis, Number, Text};

const COORDINATES: [Number; 4] = [
    Number::PickupLongitude,
    Number::PickupLatitude,
    Number::DropoffLongitude,
    Number::DropoffLatitude,
];
const ZONES: [Number; 2] = [Number::PickupZone, Number::DropoffZone];

/// A column whose name stands for a field that no column has been given yet.
struct Candidate {
    column: usize,
    meaning: Meaning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The fields that each column holds. Most hold one or none.
    columns: Vec<Vec<Role>>,
    derives_dropoff: bool,
}

impl Layout {
    /// The challenge's columns, and empty ones up to `width`.
    pub fn debs(width: usize) -> Layout {
        let mut columns = DEBS_FIELDS.map(|field| vec![Role::of(field)]).to_vec();
        columns.resize(width.max(DEBS_FIELDS.len()), Vec::new());
        Layout {
            columns,
            derives_dropoff: false,
        }
    }

    pub fn from_names(names: &[String], naming: Naming) -> Result<Layout, String> {
        let mut layout = Layout {
            columns: vec![Vec::new(); names.len()],
            derives_dropoff: false,
        };
        layout.assign_choices(names, naming)?;
        layout.assign_known_names(names, naming.channel)?;
        if layout.is_debs_misspelt() {
            return Ok(Layout::debs(0));
        }
        let has_known_time = layout.has(Number::PickupTime) || layout.has(Number::DropoffTime);
        layout.assign_loose_names(names);
        layout.check_complete(names, naming.channel)?;
        let has_both_times = layout.has(Number::PickupTime) && layout.has(Number::DropoffTime);
        // With one time column of an everyday name, the rows are just as well events of their own columns.
        if !(has_known_time || has_both_times || naming.wants_trips) {
            return Err(format!("no column is known to hold a trip's times. {}", listed(names)));
        }
        Ok(layout)
    }

    /// A later choice for a field takes the place of an earlier one.
    fn assign_choices(&mut self, names: &[String], naming: Naming) -> Result<(), String> {
        let mut absent = Vec::new();
        for choice in naming.choices.iter().rev() {
            match choice.find(names) {
                Some(column) if !self.has_field(choice.field) => {
                    self.columns[column].push(role_in(&names[column], choice.field))
                }
                Some(_) => {}
                None => absent.insert(0, format!("{:?}", choice.name)),
            }
        }
        if absent.is_empty() {
            return Ok(());
        }
        absent.dedup();
        Err(format!("it has no column {}. {}", absent.join(" or "), listed(names)))
    }

    /// Gives each field that has no column yet the free one whose name fits it best.
    fn assign_known_names(&mut self, names: &[String], channel: Channel) -> Result<(), String> {
        let mut candidates = Vec::new();
        for (column, name) in names.iter().enumerate() {
            if self.columns[column].is_empty()
                && let Some(meaning) = recognise(name)
            {
                candidates.push(Candidate { column, meaning });
            }
        }
        candidates.sort_by_key(|candidate| (candidate.meaning.rank, candidate.column));
        for &Candidate { column, meaning } in &candidates {
            if self.has_field(meaning.field) {
                continue;
            }
            let is_rival = |other: &Candidate| other.meaning == meaning && other.column != column;
            if candidates.iter().any(is_rival) {
                return Err(format!(
                    "two columns are called {:?}; rename one, or choose with {}",
                    names[column],
                    channel.name_columns(&[meaning.field.name()])
                ));
            }
            self.columns[column].push(role_in(&names[column], meaning.field));
        }
        self.assign_names_of_chosen_columns(names);
        Ok(())
    }

    /// After `dropoff_datetime=pickup_datetime`, that column is still the pickup time, unless another is.
    fn assign_names_of_chosen_columns(&mut self, names: &[String]) {
        for (column, name) in names.iter().enumerate() {
            let Some(Meaning { field, .. }) = recognise(name) else {
                continue;
            };
            let is_of_same_kind = |role: &Role| role.field.is_of_same_kind_as(field);
            if !self.has_field(field) && self.columns[column].iter().any(is_of_same_kind) {
                self.columns[column].push(role_in(name, field));
            }
        }
    }

    fn assign_loose_names(&mut self, names: &[String]) {
        let needed = self.missing();
        let names = LooseNames::of(names);
        for field in all_fields() {
            let is_needed = matches!(field, Field::Number(number) if needed.contains(&number));
            self.assign_loosely(names.find(field), field, is_needed);
        }
        if self.has(Number::DropoffTime) || !self.has(Number::PickupTime) {
            return;
        }
        self.assign_loosely(names.find_bare_duration(), Field::Number(Number::Seconds), true);
        self.derives_dropoff = self.has(Number::Seconds);
        for role in self.columns.iter_mut().flatten() {
            if matches!(role.field, Field::Number(Number::PickupTime | Number::Seconds)) {
                role.is_optional = false;
            }
        }
    }

    fn assign_loosely(&mut self, column: Option<usize>, field: Field, is_needed: bool) {
        if let Some(column) = column
            && !self.has_field(field)
        {
            self.columns[column].push(Role {
                is_loose: true,
                is_optional: !is_needed,
                ..Role::of(field)
            });
        }
    }

    /// Where most names are known, and each stands in its place among the challenge's 17, the others are misspelt.
    fn is_debs_misspelt(&self) -> bool {
        let is_in_place = |(roles, field): (&Vec<Role>, Field)| roles.iter().all(|role| role.field == field);
        self.columns.len() == DEBS_FIELDS.len()
            && self.columns.iter().zip(DEBS_FIELDS).all(is_in_place)
            && self.columns.iter().flatten().count() > DEBS_FIELDS.len() / 2
    }

    /// The fields that no column holds, of those that a trip needs: its time, and zones or else coordinates.
    fn missing(&self) -> Vec<Number> {
        let lacking = |fields: &[Number]| Vec::from_iter(fields.iter().copied().filter(|field| !self.has(*field)));
        let mut missing = if self.derives_dropoff {
            Vec::new()
        } else {
            lacking(&[Number::DropoffTime])
        };
        let zones = lacking(&ZONES);
        let coordinates = lacking(&COORDINATES);
        let is_meant_as_zones = zones.len() < ZONES.len() && coordinates.len() == COORDINATES.len();
        missing.extend(if zones.is_empty() || is_meant_as_zones {
            zones
        } else {
            coordinates
        });
        missing
    }

    fn check_complete(&self, names: &[String], channel: Channel) -> Result<(), String> {
        let missing = self.missing();
        if missing.is_empty() {
            return Ok(());
        }
        let fields = Vec::from_iter(missing.iter().map(|field| field.name()));
        let pronoun = if fields.len() == 1 { "it" } else { "them" };
        let mut problem = format!(
            "no column is known to hold {}; name {pronoun} with {}",
            fields.join(", "),
            channel.name_columns(&fields)
        );
        if COORDINATES.iter().all(|field| missing.contains(field)) {
            problem += ". In place of coordinates, pickup_zone and dropoff_zone will do";
        }
        Err(format!("{problem}. {}", listed(names)))
    }

    /// How many columns a row has.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// The fields that each column holds.
    pub fn columns(&self) -> &[Vec<Role>] {
        &self.columns
    }

    /// Whether a column comes along with its trip, under its own name.
    pub fn is_other(&self, column: usize) -> bool {
        comes_along(&self.columns[column])
    }

    pub fn has_free_zones(&self) -> bool {
        self.columns.iter().flatten().any(|role| role.has_free_zones())
    }

    pub fn has_others(&self) -> bool {
        (0..self.width()).any(|column| self.is_other(column))
    }

    /// Whether a column holds the field with this name.
    pub fn has_name(&self, field: &str) -> bool {
        self.columns.iter().flatten().any(|role| role.field.name() == field)
    }

    fn has(&self, field: Number) -> bool {
        self.has_field(Field::Number(field))
    }

    fn has_field(&self, field: Field) -> bool {
        self.columns.iter().flatten().any(|role| role.field == field)
    }

    /// Fills in what follows from the fields that have been read.
    #[inline]
    pub fn complete(&self, draft: &mut Draft) {
        let trip = &mut draft.trip;
        if self.derives_dropoff
            && let Some(dropoff) = Layout::dropoff_after(trip[Number::PickupTime], trip[Number::Seconds])
        {
            trip[Number::DropoffTime] = dropoff;
        }
    }

    /// Whether there is no dropoff time, so that it is the pickup time plus the duration.
    pub fn derives_dropoff(&self) -> bool {
        self.derives_dropoff
    }

    /// None if either is missing, or the sum is no time of an event.
    #[inline]
    pub fn dropoff_after(pickup: i64, seconds: i64) -> Option<i64> {
        if pickup == MISSING || seconds == MISSING {
            return None;
        }
        let dropoff = pickup.checked_add(seconds.checked_mul(1000)?)?;
        Millis(dropoff).is_event_time().then_some(dropoff)
    }

    pub fn contents(&self) -> Contents {
        Contents {
            coordinates: COORDINATES.iter().all(|field| self.has(*field)),
            zones: ZONES.iter().all(|field| self.has(*field)),
            fares: self.has(Number::Fare),
            taxi_ids: self.has_field(Field::Text(Text::Medallion)),
        }
    }

    /// Says so if a column is absent that changes results without being needed.
    pub fn notice(&self, channel: Channel) -> Option<String> {
        let absence = |field: Number, effect: &str| {
            let field = field.name();
            format!(
                "no column is known to hold {field}, so {effect} ({} names one)",
                channel.name_columns(&[field])
            )
        };
        let mut notices = Vec::new();
        if self.has(Number::Fare) && !self.has(Number::Tip) {
            notices.push(absence(Number::Tip, "tips count as 0"));
        }
        if !self.has(Number::PickupTime) {
            notices.push(absence(Number::PickupTime, "the dropoff time stands in for it"));
        }
        if self.derives_dropoff {
            notices.push(absence(
                Number::DropoffTime,
                "it is the pickup time plus the duration in seconds",
            ));
        }
        (!notices.is_empty()).then(|| notices.join("; "))
    }
}

/// Whether a column with these roles comes along with its trip, under its own name.
pub(crate) fn comes_along(roles: &[Role]) -> bool {
    roles.iter().all(|role| role.is_loose)
}

/// The role of a column that is called `name` and holds `field`.
pub(crate) fn role_in(name: &str, field: Field) -> Role {
    Role {
        is_loose: is_everyday_coordinate(name),
        has_tlc_zones: is_tlc_zone(name),
        ..Role::of(field)
    }
}
