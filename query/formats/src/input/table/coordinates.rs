//! A table's columns of longitude and latitude.

use gridtide_cells::expression::{Value, point_of};
use gridtide_cells::regions::{Geometry, Shapes, check_degrees};
use gridtide_cells::table::{StaticTable, TableColumn};
use gridtide_model::{Decimal, StreamColumn, ValueType};

/// The columns that a table of points gets. A bare `lon` would be ambiguous beside a stream's.
const OF_POINTS: [&str; 2] = ["geometry.lon", "geometry.lat"];

/// Gives the shapes that are points columns of their coordinates, which `distance` can read.
pub(super) fn add_to(table: &mut StaticTable) {
    let Some(shapes) = &table.shapes else { return };
    let points = || (0..table.rows).map(|row| shapes.point_of_row(row));
    if points().all(|point| point.is_none()) {
        return;
    }
    for (axis, name) in OF_POINTS.into_iter().enumerate() {
        let degrees = points().map(|point| Decimal::from_f64([point?.x, point?.y][axis]));
        let heading = StreamColumn {
            name: name.to_owned(),
            kind: Some(ValueType::Number),
        };
        table.columns.retain(|column| column.heading.name != name);
        table.columns.push(TableColumn {
            heading,
            values: degrees
                .map(|degrees| degrees.map_or(Value::Null, Value::Number))
                .collect(),
        });
    }
}

/// A warning if a table's columns of longitude and latitude have no degrees, or have them swapped. They may never be used.
pub(super) fn check(table: &StaticTable) -> Option<String> {
    let [longitudes, latitudes] = table.coordinate_columns()?.map(|index| &table.columns[index]);
    let mut points = Shapes::default();
    for (longitude, latitude) in longitudes.values.iter().zip(&latitudes.values) {
        points.push(
            point_of(longitude, latitude)
                .map(|point| Geometry::Point(point.into()))
                .as_ref(),
        );
    }
    let problem = match check_degrees(&points) {
        Err(problem) => format!("the point {problem}"),
        Ok(()) => format!("the table {}", points.warnings().pop()?.problem),
    };
    Some(format!(
        "by {} and {}, {problem}",
        longitudes.heading.name, latitudes.heading.name
    ))
}
