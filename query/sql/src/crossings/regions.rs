//! The regions of a table. Rows with one name are one region, which has the number of the first of those rows.

use crate::index::hash_of;
use crate::tables::{LoadedTable, Statics};
use gridtide_cells::expression::Value;
use gridtide_cells::regions::{Coord, Hit};
use gridtide_instants::Kept;
use gridtide_language::sql::TableRead;
use hashbrown::HashTable;

/// The region of a row that has no name.
const NO_REGION: u32 = u32::MAX;
/// The numbers from here on are of regions that keys are still in, and that the table no longer had. No table has so many
/// rows.
const FIRST_LINGERING: u32 = 1 << 31;

pub(super) struct Regions {
    read: TableRead,
    /// The name of the column that has the regions' names.
    column: String,
    table: LoadedTable,
    /// The index of that column in `table`.
    position: Option<usize>,
    lingering: Vec<Value>,
    /// The number of each region, by its name.
    numbers: HashTable<u32>,
    region_of_row: Vec<u32>,
    hits: Vec<Hit>,
}

fn hash_of_name(name: &Value) -> u64 {
    hash_of([name.clone()].into_iter()).unwrap_or_default()
}

impl Regions {
    pub fn new(read: &TableRead, column: &str) -> Regions {
        Regions {
            read: read.clone(),
            column: column.to_owned(),
            table: LoadedTable::default(),
            position: None,
            lingering: Vec::new(),
            numbers: HashTable::new(),
            region_of_row: Vec::new(),
            hits: Vec::new(),
        }
    }

    /// Forgets the table and all numbers.
    pub fn clear(&mut self) {
        *self = Regions::new(&self.read, &self.column);
    }

    /// Takes rows that are added. If they replace the table's, [`Regions::clear`] must come first.
    pub fn take(&mut self, statics: &Statics) -> Kept {
        self.table.take(&self.read, statics)?;
        self.position = self.table.values.position(&self.column);
        for row in self.region_of_row.len() as u32..self.table.values.rows as u32 {
            let region = if self.name(row).is_null() {
                NO_REGION
            } else {
                self.first_with_name_of(row)
            };
            self.region_of_row.push(region);
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Kept {
        self.table.finish(&self.read)
    }

    /// The number of a region that a key is in, whether or not the table has it.
    pub fn number_of(&mut self, name: Value) -> u32 {
        let newcomer = FIRST_LINGERING + self.lingering.len() as u32;
        self.lingering.push(name);
        let number = self.first_with_name_of(newcomer);
        if number != newcomer {
            self.lingering.pop();
        }
        number
    }

    /// The region that has the name of `newcomer`, which becomes a region if there is none.
    fn first_with_name_of(&mut self, newcomer: u32) -> u32 {
        let mut numbers = std::mem::take(&mut self.numbers);
        let name = self.name(newcomer);
        let is_it = |number: &u32| self.name(*number) == name;
        let entry = numbers.entry(hash_of_name(name), is_it, |number| hash_of_name(self.name(*number)));
        let number = *entry.or_insert(newcomer).get();
        self.numbers = numbers;
        number
    }

    #[inline]
    pub fn name(&self, region: u32) -> &Value {
        match (region.checked_sub(FIRST_LINGERING), self.position) {
            (Some(place), _) => &self.lingering[place as usize],
            (None, Some(column)) => &self.table.values.columns[column].values[region as usize],
            (None, None) => &Value::Null,
        }
    }

    /// Replaces `here` by the regions that cover a point, in order of their numbers.
    #[inline]
    pub fn find(&mut self, point: Coord, here: &mut Vec<u32>) {
        here.clear();
        let Some(cover) = &self.table.cover else { return };
        cover.find(point, &mut self.hits);
        let regions = self.hits.iter().map(|hit| self.region_of_row[hit.row as usize]);
        here.extend(regions.filter(|region| *region != NO_REGION));
        if here.len() > 1 {
            here.sort_unstable();
            here.dedup();
        }
    }

    /// About the memory that they take.
    pub fn bytes(&self) -> usize {
        let lists = size_of_val(&self.region_of_row[..]) + size_of_val(&self.lingering[..]);
        self.table.bytes() + self.numbers.allocation_size() + lists
    }
}
