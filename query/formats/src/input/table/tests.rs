use super::*;
use gridtide_cells::regions::parse_wkt;

const TRIANGLE: &str = r#"{"type":"Polygon","coordinates":[[[0,0],[1,0],[1,0.30000000000000004],[0,0]]]}"#;
const WKT: &str = "POLYGON((0 0,1 0,1 0.30000000000000004,0 0))";
const WKB: &str = "0103000020E61000000100000004000000000000000000000000000000000000000000000000\
                   00F03F0000000000000000000000000000F03F343333333333D33F00000000000000000000000000000000";

fn read(text: &str) -> TableFile {
    read_table_bytes(text.as_bytes(), &[]).unwrap_or_else(|problem| panic!("{text}: {problem}"))
}

fn feature(properties: &str, geometry: &str) -> String {
    format!(r#"{{"type":"Feature","properties":{properties},"geometry":{geometry}}}"#)
}

/// Each column's name, type and values.
fn columns(table: &StaticTable) -> Vec<String> {
    let describe = |column: &gridtide_cells::table::TableColumn| {
        let values: Vec<String> = column.values.iter().map(ToString::to_string).collect();
        format!(
            "{} {} {}",
            column.heading.name,
            column.heading.kind.unwrap(),
            values.join("|")
        )
    };
    table.columns.iter().map(describe).collect()
}

#[test]
fn every_form_gives_the_same_table() {
    let features = [
        feature("{\r\n \"zip\": \"01\", \"size\": 1.5\n}", TRIANGLE),
        feature(r#"{"zip":"é","size":null}"#, "null"),
    ];
    for text in [
        format!(
            "\u{feff}{{\"features\":[{}],\"type\":\"FeatureCollection\"}}",
            features.join(",")
        ),
        format!("[{}]", features.join(",")),
        format!("\x1e{}\n", features.join("\n\x1e")),
        format!("zip,the_geom,size\r\n01,\"{WKT}\",1.5\r\né,,\r\n\r\n"),
        format!("zip;size;geom\n01;1,5;{WKB}\né;;"),
        format!("geometry,zip,size\n\"{}\",01,1.5\n,é,", TRIANGLE.replace('"', "\"\"")),
    ] {
        let TableFile { table, warnings, .. } = read(&text);
        assert_eq!(columns(&table), ["zip text 01|é", "size number 1.5|"], "{text}");
        let shapes = table.shapes.unwrap();
        assert_eq!(
            [shapes.geometry([0]), shapes.geometry([1])],
            [parse_wkt(WKT).ok(), None],
            "{text}"
        );
        assert_eq!(warnings, [""; 0]);
    }
}

#[test]
fn a_features_id_is_a_column_unless_a_property_has_that_name() {
    let with_id = |properties| format!(r#"{{"id":7,{}"#, &feature(properties, TRIANGLE)[1..]);
    assert_eq!(columns(&read(&with_id("null")).table), ["id number 7"]);
    assert_eq!(columns(&read(&with_id(r#"{"ID":"a"}"#)).table), ["ID text a"]);
    assert_eq!(read(TRIANGLE).table.rows, 1);
    assert_eq!(
        read(r#"{"type":"FeatureCollection","features":[]}"#).warnings,
        ["it has no rows"]
    );
}

#[test]
fn a_stray_value_makes_its_column_text() {
    let TableFile { table, warnings, .. } = read("name,id\nPoint Breeze,1\nb,2\nc,3\nd,4a\n");
    assert_eq!(columns(&table), ["name text Point Breeze|b|c|d", "id text 1|2|3|4a"]);
    assert!(
        warnings[0].starts_with("line 5: id \"4a\" is not a number"),
        "{warnings:?}"
    );
    assert!(read("name,lon,lat\na,40.7,-74\n").warnings[0].contains("swapped"));
}

#[test]
fn a_file_that_is_refused_is_told_where_and_why() {
    let point = |coordinates| feature("{}", &format!(r#"{{"type":"Point","coordinates":{coordinates}}}"#));
    let projected = format!(
        r#"{{"type":"FeatureCollection","crs":{{"properties":{{"name":"EPSG:2263"}}}},"features":[{}]}}"#,
        point("[987654.3,200000.1]")
    );
    let nested = format!("geometry\n{}\n", "010700000001000000".repeat(100_000));
    for (text, problem) in [
        (&projected[..], "projected system"),
        (&projected, "EPSG:2263"),
        (&point("[37.7,-122.4]"), "latitude and longitude swapped"),
        (&[point("[1,2]"), point("[1]")].concat(), "feature 2: its geometry"),
        ("{\"type\":\"Feature\",\n]", "line 2"),
        ("{\"a\":1}", "not GeoJSON"),
        (
            "name,geometry\na,POINT(1 2)\nb,POLYGON((1 2\n",
            "line 3: its geometry is not well-known text",
        ),
        ("name,id\na,1\nb,2,3\n", "line 3: it has 3 fields"),
        (&nested, "collections"),
        (&format!("// exported\n{TRIANGLE}"), "line 2: JSON begins here"),
        (
            "name,wkt\na,\"POLYGON Z((1 2 0,3\"\n",
            "line 2: its wkt is not well-known text",
        ),
        ("name,wkt\na,POINT(1 2) POINT(3 4)\n", "line 2: its wkt goes on after"),
        ("name,sizea,1b,2", "--data-binary"),
        ("<kml>", "ogr2ogr"),
        ("", "empty"),
    ] {
        let refusal = read_table_bytes(text.as_bytes(), &[]).err().unwrap();
        assert!(refusal.contains(problem), "{refusal}");
    }
}

#[test]
fn a_known_column_is_absent_only_if_the_file_does_not_name_it_in_any_case() {
    let known = StreamColumns::parse_list("wkt text, note text, zipp text").unwrap();
    let file = read_table_bytes(b"WKT,note,zip\nPOINT (1 2),,7\n", &known).unwrap();
    assert_eq!(file.absent, ["zipp"]);
    assert_eq!(file.table.position("wkt"), None);
}

#[test]
fn known_types_are_kept() {
    let known = StreamColumns::parse_list("name text, fee number").unwrap();
    let table = read_table_bytes(b"id,name\n1,1.10\n2,1.1\n", &known).unwrap().table;
    assert_eq!(columns(&table), ["fee number |", "id number 1|2", "name text 1.10|1.1"]);
}

#[test]
fn points_have_columns_of_their_coordinates_and_a_second_column_of_shapes_is_told_of() {
    let TableFile { table, warnings, .. } = read(&format!(
        "name,centre,outline\nPoint (east),POINT(1.5 2),\"{WKT}\"\nb,,\n"
    ));
    assert_eq!(
        columns(&table)[2..],
        ["geometry.lon number 1.5|", "geometry.lat number 2|"]
    );
    assert!(
        warnings[0].contains("from the column centre; to take those of outline"),
        "{warnings:?}"
    );
    let empty = read(r#"{"type":"Point","coordinates":[]}"#).table;
    assert!(!empty.shapes.unwrap().has_shape(0));
}

#[test]
fn a_column_whose_type_is_known_does_not_turn_into_text() {
    let known = StreamColumns::parse_list("size number").unwrap();
    let problem = read_table_bytes(b"name,size\na,1\nb,large\n", &known).err().unwrap();
    assert!(
        problem.starts_with("line 3: ") && problem.contains("large"),
        "{problem}"
    );
}

#[test]
fn a_comma_that_no_number_explains_follows_the_separator_with_a_warning() {
    let late_proof = format!("id\tsize\n{}2\t1,5\n", "1\t13,409\n".repeat(300));
    for (text, first_size, warning) in [
        ("id;size\n1;13,409\n", "13.409", Some("as the decimal mark")),
        ("id\tsize\n1\t13,409\n", "13409", Some("between thousands")),
        ("id,size\n1,\"13,409\"\n", "13409", Some("between thousands")),
        ("id;size\n1;13.409\n", "13.409", None),
        ("id;size\n1;13,409\n2;1.5\n", "13409", None),
        (&late_proof, "13.409", None),
    ] {
        let TableFile { table, warnings, .. } = read(text);
        assert_eq!(table.columns[1].values[0].to_string(), first_size, "{text}");
        assert_eq!(warnings.len(), usize::from(warning.is_some()), "{text}");
        assert!(warning.is_none_or(|part| warnings[0].contains(part)), "{warnings:?}");
    }
}
