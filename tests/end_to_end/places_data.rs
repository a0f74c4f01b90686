//! Regions against shapely, and tables as other programs write them.

use crate::sql::rows_of;
use crate::sql_data::python;
use crate::support::{Trips, assert_same, gridtide, text};
use gridtide_testkit::test_data;

/// Writes random polygons in each format, random points, and what shapely says of each pair. All lie on a lattice, so many
/// points are on edges and corners.
const BY_SHAPELY: &str = r#"
import csv, json, os, random, sys, pyarrow, pyarrow.parquet, shapely
os.chdir(sys.argv[1])
random.seed(1)
def spot(): return (random.randrange(-40, 41) / 8 + 175, random.randrange(-40, 41) / 8)
def hull(): return shapely.MultiPoint([spot() for _ in range(random.randrange(3, 9))]).convex_hull.buffer(0)
def disc(): return shapely.Point(spot()).buffer(random.uniform(0.1, 2), quad_segs=random.randrange(1, 60))
def region():
    shape = random.choice([hull, disc])()
    for _ in range(random.randrange(4)):
        shape = random.choice([shapely.union, shapely.difference, shapely.symmetric_difference])(shape, random.choice([hull, disc])())
    return shape.reverse() if random.random() < 0.5 else shape
regions = [shape for shape in (region() for _ in range(80)) if shape.is_valid and shape.area > 0 and shape.bounds[2] <= 180]
points = [spot() for _ in range(3000)]
features = [{"type": "Feature", "id": number, "geometry": shape.__geo_interface__} for number, shape in enumerate(regions)]
json.dump({"type": "FeatureCollection", "features": features}, open("regions.geojson", "w"))
with open("regions.csv", "w") as file:
    csv.writer(file).writerows([("id", "geom"), *enumerate(shape.wkb_hex for shape in regions)])
columns = {"id": range(len(regions)), "centre": shapely.to_wkb(shapely.centroid(regions)), "geom": shapely.to_wkb(regions)}
pyarrow.parquet.write_table(pyarrow.table(columns, metadata={"geo": json.dumps({"primary_column": "geom"})}), "regions.parquet")
with open("points.csv", "w") as file:
    csv.writer(file).writerows([("at", "n", "lon", "lat"), *(("2024-01-01T00:00:00Z", n, *point) for n, point in enumerate(points))])
for name in ("covers", "contains"):
    pairs = shapely.STRtree(shapely.points(points)).query(regions, predicate=name)
    open(name, "w").writelines(f"{point},{region}\n" for region, point in sorted(zip(*pairs)))
"#;

#[test]
#[ignore = "needs GRIDTIDE_TEST_PYTHON"]
fn random_polygons_have_the_points_that_shapely_finds() {
    let files = Trips::new(String::new());
    let path = |name: &str| text(&files.folder.path().join(name));
    python(BY_SHAPELY, &[&path("")]);
    let [covered, contained] = ["covers", "contains"].map(|name| std::fs::read_to_string(path(name)).unwrap());
    assert!(contained.lines().count() > 10_000 && covered.lines().count() > contained.lines().count() + 100);
    for format in ["geojson", "csv", "parquet"] {
        for (function, expected) in [("ST_Covers", &covered), ("ST_Contains", &contained)] {
            let query = format!(
                "SELECT n, r.id FROM points [RANGE 1m STEP 1m] JOIN r ON {function}(r.geometry, ST_Point(lon, lat)) ORDER BY 2"
            );
            let table = format!("--table=r={}", path(&format!("regions.{format}")));
            let rows = rows_of(&gridtide().ok(&["run", &path("points.csv"), &table, "--query", &query]));
            let pairs = rows.as_array().unwrap().iter();
            let found: String = pairs.map(|row| format!("{},{}\n", row["n"], row["id"])).collect();
            assert_same(&found, expected);
        }
    }
}

#[test]
#[ignore = "needs GRIDTIDE_TEST_PYTHON and GRIDTIDE_TEST_DATA"]
fn gdal_opens_the_areas_of_2025_as_named_zones() {
    let files = Trips::new(String::new());
    let table = format!("--table=zones={}", text(&test_data("events/taxi-zones.geojson")));
    let trips = text(&test_data("layouts/tlc-yellow-2025.parquet"));
    let flags = [
        "--zones=zones.LocationID",
        "--query=areas(by=profit)",
        "--final",
        "--format=geojson",
    ];
    let areas = gridtide().ok(&[&["run", &trips, &table], &flags[..]].concat());
    let script = r#"
import json, sys, pyogrio.raw, shapely
zones = {zone["properties"]["LocationID"]: zone for zone in json.load(open(sys.argv[2]))["features"]}
about, _, shapes, values = pyogrio.raw.read(sys.argv[1])
columns = dict(zip(about["fields"], values))
for shape, cell, name in zip(shapely.from_wkb(shapes), columns["cell"], columns["name"]):
    zone = zones[int(cell)]
    print(name == zone["properties"]["zone"] and shape.equals(shapely.geometry.shape(zone["geometry"])))
"#;
    let zones = text(&test_data("events/taxi-zones.geojson"));
    let verdicts = python(script, &[&files.file("areas.geojson", areas), &zones]);
    assert!(
        !verdicts.is_empty() && verdicts.lines().all(|line| line == "True"),
        "{verdicts}"
    );
}
