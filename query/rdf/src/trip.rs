//! Trips as graphs, and graphs as trips.

use crate::ColumnGraphs;
use crate::graph::event_triples;
use crate::removal;
use crate::row::{RowKind, RowSubjects};
use crate::term::{GENERATED_AT_TIME, TYPE, Term, XSD};
use gridtide_cells::{Cell, Grid};
use gridtide_language::{DEFAULT_STREAM, Geography, TimeWriter, Zone, format_decimal, local_midnight, parse_decimal};
use gridtide_model::{
    Content, EventBatch, Label, MISSING, Millis, Number, Point, Position, Text, Trip, Trips, ZONE_TEXT_COLUMNS,
    write_digits,
};
use std::fmt::Write;
use std::ops::Range;
use std::sync::LazyLock;

/// The start of the predicates of a trip, and the class of trips, both stored.
pub(crate) const NAMESPACE: &str = "<urn:gridtide:taxi#";
pub(crate) const TRIP: &str = "<urn:gridtide:taxi#Trip";
const CELL_METRES: u32 = 500;

/// What a trip's triple says.
#[derive(Clone, Copy)]
enum Column {
    Type,
    Text(Text),
    Number(Number),
    /// The cell of the pickup, which is end 0, or of the dropoff.
    Cell(usize),
}

/// One of the triples that a trip may have.
struct TripTriple {
    /// The place among a trip's triples, from 1.
    place: u32,
    /// The predicate, stored.
    predicate: String,
    column: Column,
}

/// Every triple that a trip may have, in order.
fn trip_triples() -> Vec<TripTriple> {
    let mut all = Vec::new();
    let mut add = |predicate: String, column: Column| {
        let place = Content::TRIPLES_OF_A_TRIP.min(all.len() as u32 + 1);
        all.push(TripTriple {
            place,
            predicate,
            column,
        });
    };
    let predicate = |name: &str| [NAMESPACE, name].concat();
    add(TYPE.to_owned(), Column::Type);
    for text in Text::ALL {
        add(predicate(text.name()), Column::Text(text));
    }
    for number in Number::ALL {
        add(predicate(number.name()), Column::Number(number));
    }
    add(predicate("pickup_cell"), Column::Cell(0));
    add(predicate("dropoff_cell"), Column::Cell(1));
    all
}

/// Gives the triples of any event, but only those with the predicates that are wanted.
pub struct TripGraphs {
    wanted: Vec<TripTriple>,
    subjects: RowSubjects,
    objects: Objects,
}

/// Makes the objects of trips' triples.
struct Objects {
    /// None unless cells are wanted, and there are any.
    grid: Option<Grid>,
    times: TimeWriter,
    buffer: Vec<u8>,
}

impl TripGraphs {
    /// The predicates that a trip may have, in their stored form.
    pub fn predicates() -> &'static [String] {
        static PREDICATES: LazyLock<Vec<String>> =
            LazyLock::new(|| trip_triples().into_iter().map(|triple| triple.predicate).collect());
        &PREDICATES
    }

    /// The columns that the triples with the wanted predicates are made of, besides the places of their cells.
    pub fn columns(is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let wanted = trip_triples().into_iter().filter(|triple| is_wanted(&triple.predicate));
        let name = |triple: TripTriple| match triple.column {
            Column::Text(text) => Some(text.name().to_owned()),
            Column::Number(number) => Some(number.name().to_owned()),
            Column::Type | Column::Cell(..) => None,
        };
        wanted.filter_map(name).collect()
    }

    /// Without a geography, no cells are added.
    pub fn new(stream: &str, geography: Option<Geography>, is_wanted: impl Fn(&str) -> bool) -> TripGraphs {
        let mut wanted = trip_triples();
        wanted.retain(|triple| is_wanted(&triple.predicate));
        let wants_cells = wanted.iter().any(|triple| matches!(triple.column, Column::Cell(_)));
        let grid = match geography {
            Some(Geography::Grid(territory)) if wants_cells => Grid::new(territory, CELL_METRES),
            _ => None,
        };
        TripGraphs {
            wanted,
            subjects: RowSubjects::new(stream),
            objects: Objects {
                grid,
                times: TimeWriter::default(),
                buffer: Vec::new(),
            },
        }
    }

    /// In their stored form.
    pub fn wanted_predicates(&self) -> impl Iterator<Item = &str> {
        self.wanted.iter().map(|triple| triple.predicate.as_str())
    }

    /// Passes on the objects of a plain trip's wanted triples, each with its index among the wanted predicates.
    #[inline]
    pub fn values(&mut self, trips: &Trips, row: usize, mut take: impl FnMut(usize, &[u8])) {
        let cells = self.objects.cells(trips, row);
        for (index, triple) in self.wanted.iter().enumerate() {
            if let Some(object) = self.objects.of(triple.column, trips, row, cells) {
                take(index, object);
            }
        }
    }

    /// Passes on the wanted triples that an event's columns stand for: all of them for a plain trip, and only its cells
    /// for one that came as a graph. Each comes with its place in the event, from 1.
    pub fn of_columns(&mut self, trips: &Trips, row: usize, position: Position, mut take: impl FnMut(u32, [&[u8]; 3])) {
        if self.wanted.is_empty() {
            return;
        }
        let cells = self.objects.cells(trips, row);
        let (subject, graph_size) = match trips.events().content(row) {
            Content::Columns if trips.events().is_own_event(row) => return,
            Content::Columns => (self.subjects.of(RowKind::Trip, position), None),
            Content::Graph { triples, encoded, .. } if cells.is_some() => {
                (trip_subject(encoded).unwrap_or_default(), Some(triples))
            }
            _ => return,
        };
        for triple in &self.wanted {
            if (graph_size.is_none() || matches!(triple.column, Column::Cell(_)))
                && let Some(object) = self.objects.of(triple.column, trips, row, cells)
            {
                take(
                    graph_size.unwrap_or(triple.place),
                    [subject, triple.predicate.as_bytes(), object],
                );
            }
        }
    }
}

impl Objects {
    /// None unless both of a trip's ends are in the grid.
    #[inline]
    fn cells(&self, trips: &Trips, row: usize) -> Option<[Cell; 2]> {
        let cell = |longitude: Number, latitude: Number| {
            self.grid.as_ref()?.locate(Point {
                longitude: trips.numbers(longitude)[row],
                latitude: trips.numbers(latitude)[row],
            })
        };
        Some([
            cell(Number::PickupLongitude, Number::PickupLatitude)?,
            cell(Number::DropoffLongitude, Number::DropoffLatitude)?,
        ])
    }

    /// None if the trip has no such triple.
    #[inline]
    fn of(&mut self, column: Column, trips: &Trips, row: usize, cells: Option<[Cell; 2]>) -> Option<&[u8]> {
        let object = &mut self.buffer;
        object.clear();
        match column {
            Column::Cell(end) => write_cell(object, cells?[end]),
            Column::Type => object.extend_from_slice(TRIP.as_bytes()),
            Column::Text(text) => match trips.text(text, row) {
                [] => return None,
                stored => write_label(object, stored),
            },
            Column::Number(Number::PickupTime) => match trips.pickup(row) {
                Millis::NEVER => return None,
                pickup => write_number(object, Number::PickupTime, pickup.0, &mut self.times),
            },
            Column::Number(number) => match trips.numbers(number)[row] {
                MISSING => object.extend([b"\"", zone_text(trips, number, row)?.as_bytes()].concat()),
                value => write_number(object, number, value, &mut self.times),
            },
        }
        Some(object)
    }
}

/// The name that a trip has in place of a number, if `column` is one of its zones.
#[inline]
fn zone_text<'a>(trips: &Trips<'a>, column: Number, row: usize) -> Option<&'a str> {
    let end = [Number::PickupZone, Number::DropoffZone]
        .iter()
        .position(|zone| *zone == column)?;
    trips.other_texts(ZONE_TEXT_COLUMNS[end])?(row)
}

// Each of these appends the stored form of a literal.

#[inline]
fn write_cell(out: &mut Vec<u8>, cell: Cell) {
    out.push(b'"');
    write_digits(out, cell.x().into());
    out.push(b'.');
    write_digits(out, cell.y().into());
}

#[inline]
fn write_label(out: &mut Vec<u8>, stored: &[u8]) {
    out.push(b'"');
    out.extend_from_slice(Label::from_stored(stored).text(&mut [0; 32]));
}

fn write_number(out: &mut Vec<u8>, column: Number, value: i64, times: &mut TimeWriter) {
    if column.is_time() {
        out.extend_from_slice(b"#dateTime ");
        times.write_rfc3339(out, Millis(value));
    } else if column.decimals() == 0 {
        out.extend_from_slice(b"#integer ");
        out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    } else {
        out.extend_from_slice(b"#decimal ");
        format_decimal(out, value, column.decimals(), 1);
    }
}

/// Appends `rows` of `events` as N-Quads, each with its time after it. Row 0 has the position after `after`.
/// An event that has removals is written in RDF Patch.
pub fn write_trip_quads(out: &mut String, events: &EventBatch, rows: Range<usize>, after: Position) {
    let mut graphs = TripGraphs::new(DEFAULT_STREAM, None, |_| true);
    let mut own = ColumnGraphs::new(DEFAULT_STREAM);
    let trips = Trips::of(events);
    for row in rows {
        let position = after.after(row + 1);
        let name = format!("<urn:gridtide:event/{}>", position.0);
        if let Content::Graph { encoded, .. } = events.content(row) {
            if event_triples(encoded).any(|[subject, ..]| removal::unmarked(subject).is_some()) {
                write_transaction(out, encoded, events.time(row));
                continue;
            }
            for triple in event_triples(encoded) {
                write_quad(out, triple, &name);
            }
        } else {
            own.of_event(events, row, position, |_, triple| write_quad(out, triple, &name));
            graphs.of_columns(&trips, row, position, |_, triple| write_quad(out, triple, &name));
        }
        let time = events.times()[row];
        if time != MISSING {
            let value = gridtide_language::format_rfc3339(Millis(time));
            let time = Term::Xsd {
                name: "dateTime",
                value: &value,
            };
            writeln!(out, "{name} {} {time} .", Term::of(GENERATED_AT_TIME)).expect("a string takes any text");
        }
    }
}

fn write_transaction(out: &mut String, encoded: &[u8], time: Millis) {
    if time != Millis::NEVER {
        let value = gridtide_language::format_rfc3339(time);
        writeln!(out, "H time \"{value}\"^^<{XSD}dateTime> .").expect("a string takes any text");
    }
    out.push_str("TX .\n");
    for [subject, predicate, object] in event_triples(encoded) {
        let removed = removal::unmarked(subject);
        out.push_str(if removed.is_some() { "D " } else { "A " });
        write_quad(out, [removed.unwrap_or(subject), predicate, object], "");
    }
    out.push_str("TC .\n");
}

/// `graph_name` is spelled as in N-Quads already, or is empty.
fn write_quad(out: &mut String, triple: [&[u8]; 3], graph_name: &str) {
    for term in triple {
        write!(out, "{} ", Term::of(&String::from_utf8_lossy(term))).expect("a string takes any text");
    }
    out.push_str(graph_name);
    out.push_str(if graph_name.is_empty() { ".\n" } else { " .\n" });
}

/// The subject that is `a taxi:Trip`, if there is exactly one.
fn trip_subject(encoded: &[u8]) -> Option<&[u8]> {
    let mut found = None;
    for [subject, predicate, object] in event_triples(encoded) {
        if object != TRIP.as_bytes() || predicate != TYPE.as_bytes() || removal::unmarked(subject).is_some() {
            continue;
        }
        if found.is_some_and(|earlier| earlier != subject) {
            return None;
        }
        found = Some(subject);
    }
    found
}

/// The trip that a graph describes, if it describes exactly one. A value that cannot be read is left out.
pub(crate) fn read_trip(encoded: &[u8], zone: &mut Zone) -> Option<Trip> {
    let own = trip_subject(encoded)?;
    let mut trip = Trip::default();
    for [subject, predicate, object] in event_triples(encoded) {
        let Some(name) = predicate.strip_prefix(NAMESPACE.as_bytes()) else {
            continue;
        };
        if subject != own {
            continue;
        }
        let value = Term::of(str::from_utf8(object).unwrap_or_default()).value();
        if let Some(column) = Number::ALL.into_iter().find(|column| column.name().as_bytes() == name) {
            let number = if column.is_time() {
                parse_time(value, zone).map(|time| time.0)
            } else {
                parse_decimal(value.as_bytes(), column.decimals())
            };
            trip[column] = number
                .filter(|number| column.range().contains(number))
                .unwrap_or(MISSING);
        } else if let Some(column) = Text::ALL.into_iter().find(|column| column.name().as_bytes() == name) {
            trip[column] = Label::new(value).unwrap_or_default();
        }
    }
    Some(trip)
}

/// An `xsd:dateTime` in the years that an event may have. One with no offset is in `zone`.
pub fn parse_time(text: &str, zone: &mut Zone) -> Option<Millis> {
    let time: oxsdatatypes::DateTime = text.trim().parse().ok()?;
    let midnight = local_midnight(time.year().try_into().ok()?, time.month().into(), time.day().into())?;
    // The seconds are a decimal with 18 places.
    let millis = i128::from_be_bytes(time.second().to_be_bytes()) / 10i128.pow(15);
    let local =
        midnight + Millis::minutes(i64::from(time.hour()) * 60 + i64::from(time.minute())) + Millis(millis as i64);
    let instant = match time.timezone_offset() {
        Some(offset) => local - Millis::minutes(i16::from_be_bytes(offset.to_be_bytes()).into()),
        None => zone.instant(local),
    };
    instant.is_event_time().then_some(instant)
}
