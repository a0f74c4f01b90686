//! The tables that give results their names and shapes.
//!
//! A result has only the values of some columns of a table. The rows with those values are its *region*.

use geo::Centroid;
use gridtide_cells::expression::point_of;
use gridtide_cells::regions::{Geometry, Shapes};
use gridtide_cells::table::{StaticTable, TablePiece, table_name};
use gridtide_model::{DecodeError, Point};
use gridtide_rdf::statics::StaticGraph;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// Stands between the values of a region's key. No text of UTF-8 has this byte.
const KEY_SEPARATOR: u8 = 0xff;

struct Entry {
    table: Arc<StaticTable>,
    /// By the columns that they look up.
    gazetteers: HashMap<Vec<String>, Arc<Gazetteer>>,
}

/// Tables by name. Clones share them, so a table that is put anew serves the next result of every query.
#[derive(Clone, Default)]
pub struct Atlas(Arc<Mutex<BTreeMap<String, Entry>>>);

/// Results are described alike whatever their tables hold.
impl PartialEq for Atlas {
    fn eq(&self, _: &Atlas) -> bool {
        true
    }
}

impl Eq for Atlas {}

impl fmt::Debug for Atlas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.tables().keys()).finish()
    }
}

impl Atlas {
    /// The latest version of each of the `wanted` tables among `statics`.
    pub fn of(statics: &BTreeMap<String, StaticGraph>, wanted: &[String]) -> Result<Atlas, DecodeError> {
        let atlas = Atlas::default();
        for (key, stored) in statics {
            if let Some(name) = table_name(key).filter(|name| wanted.iter().any(|wanted| wanted == name)) {
                atlas.put(
                    name,
                    StaticTable::of_pieces(TablePiece::of_versions(0, stored.table_parts()))?,
                );
            }
        }
        Ok(atlas)
    }

    fn tables(&self) -> MutexGuard<'_, BTreeMap<String, Entry>> {
        self.0.lock().expect("no holder of the lock panics")
    }

    pub fn put(&self, name: &str, mut table: StaticTable) {
        add_points(&mut table);
        let entry = Entry {
            table: Arc::new(table),
            gazetteers: HashMap::new(),
        };
        self.tables().insert(name.to_owned(), entry);
    }

    /// The regions of a table by the values of `columns`. None if there is no such table or column.
    pub(crate) fn gazetteer(&self, table: &str, columns: &[String]) -> Option<Arc<Gazetteer>> {
        let mut tables = self.tables();
        let entry = tables.get_mut(table)?;
        if !entry.gazetteers.contains_key(columns) {
            let gazetteer = Gazetteer::new(entry.table.clone(), columns)?;
            entry.gazetteers.insert(columns.to_vec(), Arc::new(gazetteer));
        }
        entry.gazetteers.get(columns).cloned()
    }
}

/// Gives a table that has no shapes the points of its longitudes and latitudes, if it has those.
pub(super) fn add_points(table: &mut StaticTable) {
    if table.shapes.is_some() {
        return;
    }
    let Some([longitudes, latitudes]) = table.coordinate_columns() else {
        return;
    };
    let mut shapes = Shapes::default();
    for (longitude, latitude) in table.columns[longitudes]
        .values
        .iter()
        .zip(&table.columns[latitudes].values)
    {
        let point = point_of(longitude, latitude).filter(|point| point.x.abs() <= 180.0 && point.y.abs() <= 90.0);
        shapes.push(point.map(|point| Geometry::Point(point.into())).as_ref());
    }
    table.shapes = Some(shapes);
}

#[derive(Default)]
pub(crate) struct Region {
    pub rows: Vec<usize>,
    centre: OnceLock<Option<Point>>,
}

pub(crate) struct Gazetteer {
    pub table: Arc<StaticTable>,
    /// By their values as results spell them, each with [`KEY_SEPARATOR`] after it.
    regions: HashMap<Vec<u8>, Region>,
}

impl Gazetteer {
    fn new(table: Arc<StaticTable>, columns: &[String]) -> Option<Gazetteer> {
        let indices: Vec<usize> = columns.iter().map(|name| table.position(name)).collect::<Option<_>>()?;
        let mut regions: HashMap<Vec<u8>, Region> = HashMap::new();
        for row in 0..table.rows {
            let mut key = Vec::new();
            for index in &indices {
                table.columns[*index].values[row].write(&mut key);
                key.push(KEY_SEPARATOR);
            }
            regions.entry(key).or_default().rows.push(row);
        }
        Some(Gazetteer { table, regions })
    }

    /// `values` has one for each column, with NULL as nothing. An outer join's row of NULLs has no region.
    pub fn find<'a>(&self, values: impl Iterator<Item = &'a str>) -> Option<&Region> {
        let mut key = Vec::new();
        let mut has_value = false;
        for value in values {
            has_value |= !value.is_empty();
            key.extend(value.bytes().chain([KEY_SEPARATOR]));
        }
        if has_value { self.regions.get(&key) } else { None }
    }

    pub fn geometry(&self, region: &Region) -> Option<Geometry> {
        self.table.shapes.as_ref()?.geometry(region.rows.iter().copied())
    }

    pub fn centre(&self, region: &Region) -> Option<Point> {
        let find = || self.geometry(region)?.centroid();
        *region
            .centre
            .get_or_init(|| find().map(|centre| Point::of_degrees(centre.x(), centre.y())))
    }
}
