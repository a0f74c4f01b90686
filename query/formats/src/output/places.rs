//! Where a row of an SQL query is: in a cell, a hexagon, a zone or a region of a table, or at a longitude and a latitude.
//! Two places make a line. A graph query's variables have no types, so its places are known by their names or values.

use super::atlas::{Atlas, Gazetteer};
use super::geojson::{Detail, Geometry};
use super::json::write_name;
use super::zones::{KnownZones, Zones};
use geo::CoordsIter;
use gridtide_cells::Grid;
use gridtide_cells::expression::Value;
use gridtide_cells::regions::{Coord, parse_wkt};
use gridtide_cells::table::latitude_of;
use gridtide_language::sql::{Origin, ResultColumn, Type};
use gridtide_language::{Geography, parse_geography};
use gridtide_model::{Point, Settings, same_name};
use gridtide_rdf::Plain;
use h3o::{CellIndex, LatLng};
use std::sync::Arc;

/// The columns of a trip that have a zone's id.
const ZONE_COLUMNS: [&str; 2] = ["pickup_zone", "dropoff_zone"];
/// GeoSPARQL's name for longitude and latitude, which may stand before well-known text.
const DEFAULT_SYSTEM: &str = "<http://www.opengis.net/def/crs/OGC/1.3/CRS84>";

/// The columns of one place, by their indices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Cell(usize, Grid),
    Hexagon(usize),
    Point {
        longitude: usize,
        latitude: usize,
    },
    Zone(usize),
    /// The first value of a row that spells a hexagon, or a shape in well-known text or GeoJSON.
    Spelled,
    /// The rows of a table whose `table_columns` have the values of `columns`.
    Region {
        table: String,
        table_columns: Vec<String>,
        columns: Vec<usize>,
    },
}

impl Place {
    pub fn columns(&self) -> Vec<usize> {
        match self {
            Place::Cell(column, _) | Place::Hexagon(column) | Place::Zone(column) => vec![*column],
            Place::Point { longitude, latitude } => vec![*longitude, *latitude],
            Place::Spelled => Vec::new(),
            Place::Region { columns, .. } => columns.clone(),
        }
    }
}

/// The places among a query's columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places {
    /// In the order of their columns.
    all: Vec<Place>,
    zones: Option<Zones>,
    atlas: Atlas,
}

impl Places {
    /// `settings` are those of the query's first stream.
    pub fn of(columns: &[ResultColumn], settings: &Settings, atlas: &Atlas) -> Places {
        let geography = parse_geography(&settings.grid).unwrap_or_default();
        let zones = Zones::of(settings, atlas);
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let place_at = |index: usize| match (columns[index].kind, geography, &columns[index].origin) {
            (Type::Cell(metres), Geography::Grid(territory), _) => {
                Some(Place::Cell(index, Grid::new(territory, metres)?))
            }
            (Type::Hexagon, ..) => Some(Place::Hexagon(index)),
            (.., Some(Origin::Stream { column })) if ZONE_COLUMNS.iter().any(|known| same_name(known, column)) => {
                // A join with the table of zones gives the same place, and is taken instead.
                let is_joined = |zones: &Zones| {
                    columns
                        .iter()
                        .any(|other| table_of(other) == Some(&zones.setting.table))
                };
                zones
                    .as_ref()
                    .filter(|zones| !is_joined(zones))
                    .map(|_| Place::Zone(index))
            }
            _ => match latitude_of(names[index], &names) {
                Some(latitude) => Some(Place::Point {
                    longitude: index,
                    latitude,
                }),
                None => region_at(index, columns, &names),
            },
        };
        Places {
            all: (0..columns.len()).filter_map(place_at).collect(),
            zones,
            atlas: atlas.clone(),
        }
    }

    /// The places among a graph query's variables.
    pub fn of_variables(variables: &[String]) -> Places {
        let names: Vec<&str> = variables.iter().map(String::as_str).collect();
        let point_at = |longitude: usize| {
            let latitude = latitude_of(names[longitude], &names)?;
            Some(Place::Point { longitude, latitude })
        };
        let mut all: Vec<Place> = (0..names.len()).filter_map(point_at).collect();
        if all.is_empty() {
            all.push(Place::Spelled);
        }
        Places {
            all,
            ..Places::default()
        }
    }

    pub fn all(&self) -> &[Place] {
        &self.all
    }

    /// The names of the tables that have the shapes of the places among these columns.
    pub fn tables_of(columns: &[ResultColumn], settings: &Settings) -> Vec<String> {
        let table = |place: Place| match place {
            Place::Region { table, .. } => Some(table),
            Place::Zone(_) => Zones::table_of(settings),
            Place::Cell(..) | Place::Hexagon(_) | Place::Point { .. } | Place::Spelled => None,
        };
        let places = Places::of(columns, settings, &Atlas::default());
        places.all.into_iter().filter_map(table).collect()
    }

    /// The first two places that have a geometry, with their tables as they are now.
    pub(crate) fn now(&self) -> Vec<Located<'_>> {
        self.all.iter().filter_map(|place| self.locate(place)).take(2).collect()
    }

    fn locate<'a>(&self, place: &'a Place) -> Option<Located<'a>> {
        Some(match place {
            Place::Cell(column, grid) => Located::Cell(*column, grid),
            Place::Hexagon(column) => Located::Hexagon(*column),
            Place::Point { longitude, latitude } => Located::Point([*longitude, *latitude]),
            Place::Spelled => Located::Spelled,
            Place::Zone(column) => Located::Zone(*column, self.zones.as_ref()?.now()?),
            Place::Region {
                table,
                table_columns,
                columns,
            } => {
                let gazetteer = self.atlas.gazetteer(table, table_columns)?;
                gazetteer.table.shapes.as_ref()?;
                Located::Region(columns, gazetteer)
            }
        })
    }
}

fn table_of(column: &ResultColumn) -> Option<&String> {
    match &column.origin {
        Some(Origin::Table { table, .. }) => Some(table),
        _ => None,
    }
}

/// The region of all columns that come from the same join as the one at `index`, if that is the first of them.
fn region_at(index: usize, columns: &[ResultColumn], names: &[&str]) -> Option<Place> {
    let Some(Origin::Table { table, alias, .. }) = &columns[index].origin else {
        return None;
    };
    let of_join = |(place, column): (usize, &ResultColumn)| match &column.origin {
        Some(Origin::Table { alias: own, column, .. }) if own == alias => Some((place, column.clone())),
        _ => None,
    };
    let (places, table_columns): (Vec<usize>, Vec<String>) = columns.iter().enumerate().filter_map(of_join).unzip();
    // A row's own longitude and latitude are the same place again.
    let has_point = places.iter().any(|place| latitude_of(names[*place], names).is_some());
    (places[0] == index && !has_point).then(|| Place::Region {
        table: table.clone(),
        table_columns,
        columns: places,
    })
}

/// A place, with what is needed to find it.
pub(crate) enum Located<'a> {
    Cell(usize, &'a Grid),
    Hexagon(usize),
    Point([usize; 2]),
    Spelled,
    Zone(usize, KnownZones),
    Region(&'a [usize], Arc<Gazetteer>),
}

pub(crate) fn geometry(places: &[Located], row: &[Plain], detail: Detail) -> Option<Geometry> {
    match places {
        [only] => only.outline(row, detail),
        [from, to] => Some(Geometry::Line([from.centre(row)?, to.centre(row)?])),
        _ => None,
    }
}

/// Writes a further member for the name of each zone, called as its column with `_name` after that.
pub(crate) fn write_zone_names(out: &mut Vec<u8>, places: &[Located], names: &[String], row: &[Plain]) {
    for place in places {
        if let Located::Zone(column, zones) = place {
            write_name(
                out,
                &format!("{}_name", names[*column]),
                zones.name(spelling(row[*column])),
            );
        }
    }
}

impl Located<'_> {
    fn centre(&self, row: &[Plain]) -> Option<Point> {
        match self {
            Located::Cell(column, grid) => Some(grid.centre(cell(row[*column])?)),
            Located::Hexagon(column) => {
                let centre = LatLng::from(hexagon(row[*column])?);
                Some(Point::of_degrees(centre.lng(), centre.lat()))
            }
            Located::Point([longitude, latitude]) => {
                let longitude = row[*longitude].to_f64().filter(|degrees| degrees.abs() <= 180.0)?;
                let latitude = row[*latitude].to_f64().filter(|degrees| degrees.abs() <= 90.0)?;
                Some(Point::of_degrees(longitude, latitude))
            }
            // It is a query's only place, so no line ends at it.
            Located::Spelled => None,
            Located::Zone(column, zones) => zones.centre(spelling(row[*column])),
            Located::Region(columns, gazetteer) => gazetteer.centre(gazetteer.find(spellings(columns, row))?),
        }
    }

    fn outline(&self, row: &[Plain], detail: Detail) -> Option<Geometry> {
        match (self, detail) {
            (Located::Cell(column, grid), _) => Some(Geometry::Polygon(grid.corners(cell(row[*column])?).to_vec())),
            (Located::Hexagon(column), _) => hexagon(row[*column]).map(outline_of_hexagon),
            (Located::Spelled, _) => row.iter().copied().find_map(spelled_geometry),
            (Located::Point(_), _) | (_, Detail::Centres) => self.centre(row).map(Geometry::Point),
            (Located::Zone(column, zones), _) => zones.geometry(spelling(row[*column])).map(Geometry::Shape),
            (Located::Region(columns, gazetteer), _) => {
                let region = gazetteer.find(spellings(columns, row))?;
                gazetteer.geometry(region).map(Geometry::Shape)
            }
        }
    }
}

fn outline_of_hexagon(hexagon: CellIndex) -> Geometry {
    let centre = LatLng::from(hexagon).lng();
    // On the antimeridian, corners go past 180° and so stay beside each other.
    let corner = |at: &LatLng| Point::of_degrees(at.lng() + 360.0 * ((centre - at.lng()) / 360.0).round(), at.lat());
    Geometry::Polygon(hexagon.boundary().iter().map(corner).collect())
}

fn spelled_geometry(value: Plain) -> Option<Geometry> {
    if let Some(hexagon) = hexagon(value) {
        return Some(outline_of_hexagon(hexagon));
    }
    let Plain::Text(text) = value else { return None };
    let shape = if text.starts_with('{') {
        serde_json::from_str::<geojson::Geometry>(text).ok()?.try_into().ok()?
    } else {
        parse_wkt(text.strip_prefix(DEFAULT_SYSTEM).unwrap_or(text)).ok()?
    };
    let is_in_degrees = |Coord { x, y }: Coord| x.abs() <= 360.0 && y.abs() <= 90.0;
    let can_be_drawn = shape.coords_count() > 0 && shape.coords_iter().all(is_in_degrees);
    can_be_drawn.then_some(Geometry::Shape(shape))
}

fn spellings<'a>(columns: &'a [usize], row: &'a [Plain]) -> impl Iterator<Item = &'a str> {
    columns.iter().map(|column| spelling(row[*column]))
}

/// As `Value::write` has it.
fn spelling(value: Plain<'_>) -> &str {
    match value {
        Plain::Null => "",
        Plain::Boolean(true) => "true",
        Plain::Boolean(false) => "false",
        Plain::Exact(text) | Plain::Double(text) | Plain::Text(text) | Plain::Timestamp(text) => text,
    }
}

fn spelled_place(value: Plain) -> Option<Value> {
    let Plain::Text(text) = value else { return None };
    Value::place_spelled(text)
}

fn cell(value: Plain) -> Option<gridtide_cells::Cell> {
    let Value::Cell(cell) = spelled_place(value)? else {
        return None;
    };
    Some(cell)
}

fn hexagon(value: Plain) -> Option<CellIndex> {
    let Value::Hexagon(index) = spelled_place(value)? else {
        return None;
    };
    CellIndex::try_from(index).ok()
}
