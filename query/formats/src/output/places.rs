//! Where a row of an SQL query is: in a cell, in a hexagon, or at a longitude and a latitude. Two places make a line.

use super::geojson::Geometry;
use gridtide_cells::Grid;
use gridtide_cells::expression::Value;
use gridtide_language::Geography;
use gridtide_language::sql::{ResultColumn, Type};
use gridtide_model::Point;
use gridtide_rdf::Plain;
use h3o::{CellIndex, LatLng};

/// What the name of a longitude may end in, each with the ending of its latitude's.
const COORDINATE_NAMES: [(&str, &str); 4] = [
    ("lon", "lat"),
    ("lng", "lat"),
    ("long", "lat"),
    ("longitude", "latitude"),
];

/// The columns of one place, by their indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Cell(usize, Grid),
    Hexagon(usize),
    Point { longitude: usize, latitude: usize },
}

/// The first two places among a query's columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places(Vec<Place>);

impl Places {
    /// `geography` is that of the query's first stream.
    pub fn of(columns: &[ResultColumn], geography: Geography) -> Places {
        let place_at = |index: usize| match (columns[index].kind, geography) {
            (Type::Cell(metres), Geography::Grid(territory)) => Some(Place::Cell(index, Grid::new(territory, metres)?)),
            (Type::Hexagon, _) => Some(Place::Hexagon(index)),
            _ => Some(Place::Point {
                longitude: index,
                latitude: latitude_of(&columns[index].name, columns)?,
            }),
        };
        Places((0..columns.len()).filter_map(place_at).take(2).collect())
    }

    pub(crate) fn geometry(&self, row: &[Plain]) -> Geometry {
        let geometry = match self.0[..] {
            [point @ Place::Point { .. }] => point.centre(row).map(Geometry::Point),
            [area] => area.corners(row).map(Geometry::Polygon),
            [from, to] => from
                .centre(row)
                .zip(to.centre(row))
                .map(|ends| Geometry::Line(ends.into())),
            _ => None,
        };
        geometry.unwrap_or(Geometry::None)
    }
}

/// The column that goes with a longitude of this name, as `pickup.lat` does with `pickup.lon`.
fn latitude_of(longitude: &str, columns: &[ResultColumn]) -> Option<usize> {
    let longitude = longitude.to_lowercase();
    COORDINATE_NAMES.iter().find_map(|(ending, other_ending)| {
        let wanted = [longitude.strip_suffix(ending)?, other_ending].concat();
        columns.iter().position(|column| column.name.to_lowercase() == wanted)
    })
}

impl Place {
    fn centre(self, row: &[Plain]) -> Option<Point> {
        match self {
            Place::Cell(column, grid) => Some(grid.centre(cell(row[column])?)),
            Place::Hexagon(column) => {
                let centre = LatLng::from(hexagon(row[column])?);
                Some(point(centre.lng(), centre.lat()))
            }
            Place::Point { longitude, latitude } => {
                let longitude = row[longitude].to_f64().filter(|degrees| degrees.abs() <= 180.0)?;
                let latitude = row[latitude].to_f64().filter(|degrees| degrees.abs() <= 90.0)?;
                Some(point(longitude, latitude))
            }
        }
    }

    fn corners(self, row: &[Plain]) -> Option<Vec<Point>> {
        match self {
            Place::Cell(column, grid) => Some(grid.corners(cell(row[column])?).to_vec()),
            Place::Hexagon(column) => {
                let hexagon = hexagon(row[column])?;
                let centre = LatLng::from(hexagon).lng();
                // On the antimeridian, corners go past 180° and so stay beside each other.
                let corner = |at: &LatLng| point(at.lng() + 360.0 * ((centre - at.lng()) / 360.0).round(), at.lat());
                Some(hexagon.boundary().iter().map(corner).collect())
            }
            Place::Point { .. } => None,
        }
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

fn point(longitude: f64, latitude: f64) -> Point {
    Point {
        longitude: (longitude * 1e9).round() as i64,
        latitude: (latitude * 1e9).round() as i64,
    }
}
