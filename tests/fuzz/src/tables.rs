//! Files of static tables.

use gridtide_cells::regions::Cover;
use gridtide_cells::table::StaticTable;
use gridtide_formats::input::read_table_bytes;

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        r#"{"type": "FeatureCollection", "features": [
            {"type": "Feature", "id": 1, "properties": {"name": "a", "n": 1.5}, "geometry": {"type": "Polygon",
             "coordinates": [[[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]], [[1, 1], [2, 1], [2, 2], [1, 1]]]}},
            {"type": "Feature", "properties": {"name": "b", "ok": true}, "geometry": null}]}"#,
        r#"{"type": "MultiPolygon", "coordinates": [[[[179, -17], [181, -17], [181, -16], [179, -17]]]]}"#,
        "name;wkt\r\na;POLYGON((0 0, 1 0, 1 1, 0 0))\r\nb;LINESTRING(0 0, 5 5)\r\nc;POINT(1 2)\r\n",
        "depot,lon,lat,opened\nnorth,-73.9,40.8,2020-01-01\n",
    ];
    seeds.map(Vec::from).into()
}

/// Whatever is read can be stored, read back and searched.
pub fn check(data: &[u8]) -> bool {
    let Ok(file) = read_table_bytes(data, &[]) else {
        return false;
    };
    let table = StaticTable::of_pieces(file.table.pieces()).expect("a packed table can be read");
    assert_eq!(table, file.table);
    if let Some(shapes) = table.shapes
        && let Some(bounds) = shapes.bounds()
    {
        let cover = Cover::new(shapes);
        for point in [bounds.min(), bounds.center(), bounds.max()] {
            let mut hits = Vec::new();
            cover.find(point, &mut hits);
            assert!(hits.iter().all(|hit| (hit.row as usize) < table.rows));
        }
    }
    true
}
