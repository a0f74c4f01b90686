//! Which column holds which field, going by their names.

use super::field::{DEBS_FIELDS, Field, ZONE_FIELDS};
use gridtide_model::{Number, Text};
use std::str::FromStr;

/// A message lists at most this many of an input's columns.
const LISTED_COLUMNS: usize = 40;
const COORDINATES: [Number; 4] = [
    Number::PickupLongitude,
    Number::PickupLatitude,
    Number::DropoffLongitude,
    Number::DropoffLatitude,
];

/// Other names of each field, best first, as [`normalise`] leaves them. They are those of New York's Taxi and Limousine
/// Commission since 2009, and of the City of Chicago.
fn aliases(field: Field) -> &'static [&'static str] {
    use Number::*;
    match field {
        Field::Text(Text::Medallion) => &["taxiid"],
        Field::Text(Text::Licence) => &["hacklicence"],
        Field::Text(Text::PaymentType) => &[],
        Field::Number(PickupTime) => &[
            "tpeppickupdatetime",
            "lpeppickupdatetime",
            "trippickupdatetime",
            "tripstarttimestamp",
        ],
        Field::Number(DropoffTime) => &[
            "tpepdropoffdatetime",
            "lpepdropoffdatetime",
            "tripdropoffdatetime",
            "tripendtimestamp",
        ],
        Field::Number(Seconds) => &["tripseconds"],
        Field::Number(Distance) => &["tripmiles"],
        Field::Number(PickupLongitude) => &["startlon", "pickupcentroidlongitude"],
        Field::Number(PickupLatitude) => &["startlat", "pickupcentroidlatitude"],
        Field::Number(DropoffLongitude) => &["endlon", "dropoffcentroidlongitude"],
        Field::Number(DropoffLatitude) => &["endlat", "dropoffcentroidlatitude"],
        Field::Number(Fare) => &["fareamt", "fare", "basepassengerfare"],
        Field::Number(Surcharge) => &["extra", "extras"],
        Field::Number(Tax) => &[],
        Field::Number(Tip) => &["tipamt", "tips", "tip"],
        Field::Number(Tolls) => &["tollsamt", "tolls"],
        Field::Number(Total) => &["totalamt", "triptotal"],
        Field::Number(PickupZone) => &["pulocationid", "pickuplocationid"],
        Field::Number(DropoffZone) => &["dolocationid", "dropofflocationid"],
    }
}

/// Case, spaces, punctuation and a unit in brackets make no difference.
fn normalise(name: &str) -> String {
    name.split(['(', '['])
        .next()
        .unwrap_or_default()
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn all_fields() -> impl Iterator<Item = Field> {
    DEBS_FIELDS.into_iter().chain(ZONE_FIELDS)
}

/// The field that a column's name stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Meaning {
    pub field: Field,
    /// How well the name fits: 0 for the field's own, and from 1 for its aliases in order.
    rank: usize,
}

pub(crate) fn recognise(name: &str) -> Option<Meaning> {
    let name = normalise(name);
    for field in all_fields() {
        if normalise(field.name()) == name {
            return Some(Meaning { field, rank: 0 });
        }
        if let Some(index) = aliases(field).iter().position(|alias| *alias == name) {
            return Some(Meaning { field, rank: index + 1 });
        }
    }
    None
}

pub(crate) fn has_fields_of_trips<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|name| recognise(name).is_some())
}

/// Whether columns of these names were most likely meant to be trips: one is a trip's time, or many are its fields.
pub(crate) fn resemble_trips<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    let fields: Vec<Field> = names.filter_map(recognise).map(|meaning| meaning.field).collect();
    let is_time = |field: &Field| matches!(field, Field::Number(column) if column.is_time());
    fields.iter().any(is_time) || fields.len() > DEBS_FIELDS.len() / 2
}

/// `FIELD=NAME`: a user's word on which column holds a field.
#[derive(Clone, Debug)]
pub struct ColumnChoice {
    field: Field,
    name: String,
}

impl FromStr for ColumnChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<ColumnChoice, String> {
        let (field, name) = text
            .split_once('=')
            .ok_or("give the field and its column as FIELD=NAME")?;
        let Some(meaning) = recognise(field) else {
            let fields: Vec<&str> = all_fields().map(Field::name).collect();
            return Err(format!(
                "`{field}` is not a field; the fields are {}",
                fields.join(", ")
            ));
        };
        Ok(ColumnChoice {
            field: meaning.field,
            name: name.to_owned(),
        })
    }
}

impl ColumnChoice {
    fn find(&self, names: &[String]) -> Option<usize> {
        let exactly = names.iter().position(|name| name.trim() == self.name);
        exactly.or_else(|| names.iter().position(|name| normalise(name) == normalise(&self.name)))
    }
}

/// What an input has, of the things that queries need.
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
}

/// A column whose name stands for a field that no column has been given yet.
struct Candidate {
    column: usize,
    meaning: Meaning,
}

/// The field in each column, if it holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout(pub Vec<Option<Field>>);

impl Layout {
    pub fn debs() -> Layout {
        Layout(DEBS_FIELDS.map(Some).to_vec())
    }

    /// How many of these names mean something.
    pub fn score(names: &[String], choices: &[ColumnChoice]) -> usize {
        names.iter().filter(|name| recognise(name).is_some()).count()
            + choices.iter().filter(|choice| choice.find(names).is_some()).count()
    }

    pub fn from_names(names: &[String], choices: &[ColumnChoice]) -> Result<Layout, String> {
        let mut layout = Layout(vec![None; names.len()]);
        for choice in choices {
            let Some(column) = choice.find(names) else {
                return Err(format!("it has no column {:?}. {}", choice.name, listed(names)));
            };
            layout.0[column] = Some(choice.field);
        }
        layout.assign_known_names(names)?;
        if layout.is_debs_misspelt() {
            return Ok(Layout::debs());
        }
        if let Some(missing) = layout.first_missing() {
            let field = missing.name();
            return Err(format!(
                "no column is known to hold {field}; name it with --column {field}=NAME. {}",
                listed(names)
            ));
        }
        Ok(layout)
    }

    /// Gives each field that has no column yet the free one whose name fits it best.
    fn assign_known_names(&mut self, names: &[String]) -> Result<(), String> {
        let mut candidates = Vec::new();
        for (column, name) in names.iter().enumerate() {
            if self.0[column].is_none()
                && let Some(meaning) = recognise(name)
                && !self.has(meaning.field)
            {
                candidates.push(Candidate { column, meaning });
            }
        }
        candidates.sort_by_key(|candidate| (candidate.meaning.rank, candidate.column));
        for &Candidate { column, meaning } in &candidates {
            if self.has(meaning.field) {
                continue;
            }
            let is_rival = |other: &Candidate| other.meaning == meaning && other.column != column;
            if candidates.iter().any(is_rival) {
                return Err(format!(
                    "two columns are called {:?}; rename one, or choose with --column {}=NAME",
                    names[column],
                    meaning.field.name()
                ));
            }
            self.0[column] = Some(meaning.field);
        }
        Ok(())
    }

    /// Where most names are known, and each stands in its place among the challenge's 17, the others are misspelt.
    fn is_debs_misspelt(&self) -> bool {
        let is_in_place = |(found, field): (&Option<Field>, Field)| found.is_none_or(|found| found == field);
        self.0.len() == DEBS_FIELDS.len()
            && self.0.iter().zip(DEBS_FIELDS).all(is_in_place)
            && self.0.iter().flatten().count() > DEBS_FIELDS.len() / 2
    }

    /// The first field that no column holds, of those that a trip needs: its time, and zones or else coordinates.
    fn first_missing(&self) -> Option<Number> {
        let mut needed = vec![Number::DropoffTime];
        if !self.contents().zones {
            needed.extend(COORDINATES);
        }
        needed.into_iter().find(|column| !self.has(Field::Number(*column)))
    }

    pub fn has(&self, field: Field) -> bool {
        self.0.contains(&Some(field))
    }

    pub fn contents(&self) -> Contents {
        use Number::*;
        let has_all = |columns: &[Number]| columns.iter().all(|column| self.has(Field::Number(*column)));
        Contents {
            coordinates: has_all(&COORDINATES),
            zones: has_all(&[PickupZone, DropoffZone]),
            fares: has_all(&[Fare]),
            taxi_ids: self.has(Field::Text(Text::Medallion)),
        }
    }

    /// Says so if a column is absent that changes results without being needed.
    pub fn notice(&self) -> Option<String> {
        let mut notices = Vec::new();
        if self.contents().fares && !self.has(Field::Number(Number::Tip)) {
            notices.push(absence(Number::Tip, "tips count as 0"));
        }
        if !self.has(Field::Number(Number::PickupTime)) {
            notices.push(absence(Number::PickupTime, "the dropoff time stands in for it"));
        }
        (!notices.is_empty()).then(|| notices.join("; "))
    }
}

fn absence(column: Number, effect: &str) -> String {
    let field = column.name();
    format!("no column is known to hold {field}, so {effect} (--column {field}=NAME names one)")
}

fn listed(names: &[String]) -> String {
    format!("Its columns are {:?}", &names[..names.len().min(LISTED_COLUMNS)])
}
