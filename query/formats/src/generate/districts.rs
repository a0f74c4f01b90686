//! Districts with made-up borders, around the places where generated trips begin and end.

use super::city::{KM_PER_DEGREE, Spot, districts};
use serde_json::{Value, json};
use std::f64::consts::TAU;

/// No district reaches further from its centre.
const REACH_KM: f64 = 1.5;
const CORNERS: usize = 12;

/// A GeoJSON collection, with a `name` and a polygon for each district. A place belongs to the nearest centre.
pub fn districts_as_geojson() -> String {
    let rounded = |degrees: f64| (degrees * 1e6).round() / 1e6;
    let mut features = Vec::new();
    for (name, centre) in districts() {
        let mut corners = circle_around(centre);
        for (_, other) in districts().filter(|(other_name, _)| *other_name != name) {
            corners = nearer_part(&corners, centre, other);
        }
        corners.push(corners[0]);
        let ring: Value = corners
            .iter()
            .map(|corner| json!([rounded(corner.0), rounded(corner.1)]))
            .collect();
        let geometry = json!({"type": "Polygon", "coordinates": [ring]});
        features.push(json!({"type": "Feature", "properties": {"name": name}, "geometry": geometry}).to_string());
    }
    format!(
        "{{\"type\":\"FeatureCollection\",\"features\":[\n{}\n]}}\n",
        features.join(",\n")
    )
}

fn circle_around(centre: Spot) -> Vec<Spot> {
    let corner = |index: usize| {
        let (north, east) = (TAU * index as f64 / CORNERS as f64).sin_cos();
        Spot(
            centre.0 + REACH_KM * east / KM_PER_DEGREE.0,
            centre.1 + REACH_KM * north / KM_PER_DEGREE.1,
        )
    };
    (0..CORNERS).map(corner).collect()
}

/// The part of a convex polygon that is nearer to `own` than to `other`.
fn nearer_part(corners: &[Spot], own: Spot, other: Spot) -> Vec<Spot> {
    // This changes linearly along an edge, and is 0 on the border.
    let lead = |spot: Spot| spot.kilometres_to(other).powi(2) - spot.kilometres_to(own).powi(2);
    let mut kept = Vec::new();
    for (index, &from) in corners.iter().enumerate() {
        let to = corners[(index + 1) % corners.len()];
        if lead(from) >= 0.0 {
            kept.push(from);
        }
        if lead(from) * lead(to) < 0.0 {
            let share = lead(from) / (lead(from) - lead(to));
            kept.push(Spot(from.0 + (to.0 - from.0) * share, from.1 + (to.1 - from.1) * share));
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::read_table_bytes;
    use gridtide_cells::regions::Cover;

    #[test]
    fn each_centre_lies_in_its_own_district_alone() {
        let file = read_table_bytes(districts_as_geojson().as_bytes(), &[]).unwrap();
        assert_eq!(file.warnings, [""; 0]);
        let cover = Cover::new(file.table.shapes.unwrap());
        for (row, (name, centre)) in districts().enumerate() {
            let mut hits = Vec::new();
            cover.find((centre.0, centre.1).into(), &mut hits);
            assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.row as usize)), [row], "{name}");
        }
    }
}
