//! A static table as a collection of GeoJSON features.

use super::atlas::add_points;
use super::geojson::{Geometry, begin_feature};
use super::json::json_string;
use super::text::Text;
use geo::{Intersects, LineString, MapCoords, Translate};
use gridtide_cells::expression::Value;
use gridtide_cells::regions::{Coord, Rect};
use gridtide_cells::table::StaticTable;

/// A ring that would be left with fewer points than this keeps them all.
const FEWEST_POINTS: usize = 4;

/// Which rows are written, and how finely.
#[derive(Clone, Copy, Default)]
pub struct Excerpt {
    /// Only the rows whose shapes' boxes meet this.
    pub bounds: Option<Rect>,
    pub max_rows: Option<usize>,
    /// Outlines may be off by this many degrees, which saves most of their points.
    pub tolerance: Option<f64>,
}

/// The collection has the table's `bbox`, and says by `numberMatched` how many rows there were before `max_rows`.
pub fn table_as_geojson(mut table: StaticTable, excerpt: Excerpt) -> Vec<u8> {
    add_points(&mut table);
    let shapes = table.shapes.as_ref();
    let is_in_bounds = |row: &usize| {
        let own = || shapes?.bounds_of_row(*row);
        excerpt
            .bounds
            .is_none_or(|bounds| own().is_some_and(|own| meet(own, bounds)))
    };
    let rows: Vec<usize> = (0..table.rows).filter(is_in_bounds).collect();
    let mut out = Vec::new();
    out.put("{\"type\":\"FeatureCollection\",");
    if let Some(bounds) = shapes.and_then(|shapes| shapes.bounds()) {
        out.put("\"bbox\":[")
            .float(bounds.min().x)
            .put(",")
            .float(bounds.min().y);
        out.put(",")
            .float(bounds.max().x)
            .put(",")
            .float(bounds.max().y)
            .put("],");
    }
    out.put("\"numberMatched\":")
        .count(rows.len() as u64)
        .put(",\"features\":[");
    for (index, row) in rows
        .into_iter()
        .take(excerpt.max_rows.unwrap_or(usize::MAX))
        .enumerate()
    {
        out.put(if index == 0 { "\n" } else { ",\n" });
        let shape = shapes.and_then(|shapes| shapes.geometry([row]));
        let shape = shape.map(|shape| match excerpt.tolerance {
            Some(tolerance) => coarsened(shape, tolerance),
            None => shape,
        });
        begin_feature(&mut out, shape.map(Geometry::Shape));
        for (index, column) in table.columns.iter().enumerate() {
            json_string(out.put(if index == 0 { "" } else { "," }), &column.heading.name).put(":");
            write_value(&mut out, &column.values[row]);
        }
        out.put("}}");
    }
    out.put("\n]}\n");
    out
}

/// Either box may reach past the antimeridian.
fn meet(one: Rect, other: Rect) -> bool {
    let turns = [0.0, 360.0, -360.0];
    turns
        .into_iter()
        .any(|east| one.translate(east, 0.0).intersects(&other))
}

fn write_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Boolean(_) | Value::Number(_) | Value::Double(_) => value.write(out),
        Value::Timestamp(_) | Value::Text(_) | Value::Cell(_) | Value::Hexagon(_) => {
            json_string(out, &value.to_string());
        }
    }
}

/// Drops each point that lies within the tolerance of the last that was kept, and the digits past six decimals.
fn coarsened(mut shape: geo::Geometry, tolerance: f64) -> geo::Geometry {
    let polygons = match &mut shape {
        geo::Geometry::Polygon(polygon) => std::slice::from_mut(polygon),
        geo::Geometry::MultiPolygon(polygons) => &mut polygons.0[..],
        _ => &mut [],
    };
    let is_close =
        |next: &mut Coord, kept: &mut Coord| (next.x - kept.x).abs().max((next.y - kept.y).abs()) < tolerance;
    let thin = |ring: &mut LineString| {
        let mut points = ring.0.clone();
        points.dedup_by(is_close);
        if points.len() >= FEWEST_POINTS {
            ring.0 = points;
        }
    };
    for polygon in polygons {
        polygon.exterior_mut(thin);
        polygon.interiors_mut(|holes| holes.iter_mut().for_each(thin));
    }
    let rounded = |degrees: f64| (degrees * 1e6).round() / 1e6;
    shape.map_coords(|Coord { x, y }| (rounded(x), rounded(y)).into())
}
