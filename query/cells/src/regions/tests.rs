use super::*;
use geo::coordinate_position::{CoordPos, CoordinatePosition};
use geo::{Intersects, LineString, MultiPolygon, Point, Polygon, Triangle};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

fn shapes(texts: &[&str]) -> Shapes {
    let mut shapes = Shapes::default();
    for text in texts {
        shapes.push(Some(&parse_wkt(text).unwrap()));
    }
    shapes
}

/// Points of a lattice often lie on edges and corners, and on the borders of cells.
fn random_point(centre: Coord, unit: f64, is_on_lattice: bool, rng: &mut Pcg64) -> Coord {
    let mut offset = || {
        let steps = rng.random_range(-8.0..8.0f64);
        unit * if is_on_lattice { steps.round() } else { steps }
    };
    centre + Coord::from((offset(), offset()))
}

/// The even-odd rule by other means: a ring is the sum of the triangles between its edges and one point far away.
fn plain_location(polygons: &MultiPolygon, point: Coord) -> Location {
    let far = Coord::from((1_234.567_891, 4_321.987_654_3));
    let locate = |polygon: &Polygon| {
        let rings = [polygon.exterior()].into_iter().chain(polygon.interiors());
        let edges: Vec<_> = rings.flat_map(LineString::lines).collect();
        if edges.iter().any(|edge| edge.intersects(&point)) {
            return Location::OnBoundary;
        }
        let triangles = edges
            .iter()
            .map(|edge| Triangle::new(edge.start, edge.end, far).to_polygon());
        let around = triangles.filter(|triangle| triangle.coordinate_position(&point) == CoordPos::Inside);
        [Location::Outside, Location::Inside][around.count() % 2]
    };
    polygons.iter().map(locate).max().unwrap_or(Location::Outside)
}

fn random_polygon(centre: Coord, unit: f64, rng: &mut Pcg64) -> Polygon {
    let is_on_lattice = rng.random_bool(0.6);
    let scale = unit * [0.125, 0.5, 1.0][rng.random_range(0..3)];
    let middle = random_point(centre, unit / 2.0, true, rng);
    let ring = |rng: &mut Pcg64| {
        let corners = [3, 4, 7, 12, 60][rng.random_range(0..5)];
        let mut points: Vec<Coord> = (0..corners)
            .map(|_| random_point(middle, scale, is_on_lattice, rng))
            .collect();
        // In order of their angles, the corners make a ring that seldom crosses itself.
        if rng.random_bool(0.7) {
            let angle = |point: &Coord| (point.y - middle.y).atan2(point.x - middle.x);
            points.sort_by(|one, other| angle(one).total_cmp(&angle(other)));
        }
        LineString(points)
    };
    let holes = (0..rng.random_range(0..3)).map(|_| ring(rng)).collect();
    Polygon::new(ring(rng), holes)
}

#[test]
fn the_cover_agrees_with_a_plain_test() {
    let mut counts = [0; 3];
    for seed in 0..150 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let centre = Coord::from([(0.0, 0.0), (-74.0, 40.75), (179.5, -17.0), (-180.0, 60.0)][seed as usize % 4]);
        let unit = [1.0, 0.1, 1.0 / 1024.0, 1e-5][rng.random_range(0..4)];
        let polygons = |rng: &mut Pcg64| {
            MultiPolygon::from_iter((0..rng.random_range(0..3)).map(|_| random_polygon(centre, unit, rng)))
        };
        let rows: Vec<MultiPolygon> = (0..5).map(|_| polygons(rng)).collect();
        let mut shapes = Shapes::default();
        for row in &rows {
            shapes.push(Some(&row.clone().into()));
        }
        assert_eq!(Shapes::unpack(&shapes.pack(), rows.len()).as_ref(), Some(&shapes));
        // The rows come at once, or are added a few at a time.
        let first_rows = seed as usize % 6;
        let mut cover = Cover::new(shapes.slice(0..first_rows));
        for row in first_rows..rows.len() {
            cover.add_rows(row, &shapes.slice(row..row + 1));
            if rng.random_bool(0.8) || row + 1 == rows.len() {
                cover.cover_new_rows();
            }
        }
        let mut hits = Vec::new();
        for _ in 0..200 {
            let mut point = random_point(
                centre,
                unit / [1.0, 2.0, 8.0][rng.random_range(0..3)],
                rng.random(),
                rng,
            );
            if point.x.abs() > 180.0 {
                point.x -= 360.0f64.copysign(point.x);
            }
            let turns = [0.0, 360.0, -360.0].map(|turn| point + Coord::from((turn, 0.0)));
            let mut expected = Vec::new();
            for (polygons, row) in rows.iter().zip(0..) {
                let location = turns
                    .iter()
                    .map(|point| plain_location(polygons, *point))
                    .max()
                    .unwrap();
                counts[location as usize] += 1;
                if location != Location::Outside {
                    expected.push(Hit { row, location });
                }
            }
            cover.find(point, &mut hits);
            assert_eq!(hits, expected, "seed {seed}, {point:?}");
        }
    }
    assert!(counts.iter().all(|count| *count > 1000), "{counts:?}");
}

#[test]
fn points_and_lines_have_only_a_boundary() {
    let texts = ["POINT(1 2)", "LINESTRING(0 0,4 0,4 4,0 4)"];
    let cover = Cover::new(shapes(&texts));
    assert_eq!(cover.locate((1.0, 2.0).into(), 0), Location::OnBoundary);
    assert_eq!(cover.locate((1.0, 2.0).into(), 1), Location::Outside);
    assert_eq!(cover.locate((4.0, 2.0).into(), 1), Location::OnBoundary);
    let unpacked = Shapes::unpack(&cover.shapes().pack(), 2).unwrap();
    assert_eq!(unpacked.geometry([0]), Some(Point::new(1.0, 2.0).into()));
    assert_eq!(unpacked.geometry([1]), parse_wkt(texts[1]).ok());
}

#[test]
fn the_antimeridian_is_one_line() {
    let cover = Cover::new(shapes(&[
        "POLYGON((177 -20,182 -20,182 -15,177 -15,177 -20))",
        "POLYGON((-180 -20,-178 -20,-178 -15,-180 -15,-180 -20))",
    ]));
    assert_eq!(cover.locate((-179.0, -17.0).into(), 0), Location::Inside);
    assert_eq!(cover.locate((-177.0, -17.0).into(), 0), Location::Outside);
    assert_eq!(cover.locate((180.0, -17.0).into(), 1), Location::OnBoundary);
}

#[test]
fn common_mistakes_are_named() {
    let refusal = |text| check_degrees(&shapes(&[text])).unwrap_err();
    assert!(refusal("POINT(987654.3 200000.1)").contains("projected"));
    assert!(refusal("POINT(37.77 -122.42)").contains("swapped"));
    for (text, problem) in [
        ("POLYGON((40.7 -74,40.8 -74,40.8 -73.9,40.7 -74))", "swapped"),
        ("POLYGON((0 0,2 2,2 0,0 2,0 0))", "crosses itself"),
        ("POLYGON((177 0,-178 0,-178 5,177 5,177 0))", "write 182 for -178"),
    ] {
        let warnings = shapes(&[text]).warnings();
        assert!(
            warnings.len() == 1 && warnings[0].problem.contains(problem),
            "{warnings:?}"
        );
    }
    let world = "POLYGON((-180 -90,180 -90,180 90,-180 90,-180 -90),(0 0,1 0,1 1,0 0))";
    assert_eq!(shapes(&[world]).warnings(), []);
    assert!(parse_wkt(&"GEOMETRYCOLLECTION(".repeat(100_000)).is_err());
}
