//! The regions of one version of a table, numbered in order of their names.

use crate::tables::{Statics, unpack};
use gridtide_cells::expression::Value;
use gridtide_cells::regions::{Coord, Cover, Hit, Shapes};
use gridtide_instants::Failure;
use gridtide_language::sql::TableRead;

/// The region of a row that has no name.
const NO_REGION: u32 = u32::MAX;

pub(super) struct Regions {
    cover: Cover,
    /// In order, and each once.
    pub names: Vec<Value>,
    /// For each row, an index into `names`.
    region_of_row: Vec<u32>,
    hits: Vec<Hit>,
    /// About the memory of all that.
    pub bytes: usize,
}

impl Regions {
    pub fn none() -> Regions {
        Regions::new(Shapes::default(), Vec::new(), Vec::new())
    }

    /// `lingering` names the regions that keys are still in. They keep a number even if the table no longer has them, so
    /// that those keys can leave.
    pub fn load(read: &TableRead, column: &str, statics: &Statics, lingering: Vec<Value>) -> Result<Regions, Failure> {
        let mut table = unpack(read, statics)?;
        let of_rows = table
            .position(column)
            .map(|index| table.columns.swap_remove(index).values);
        Ok(Regions::new(
            table.shapes.unwrap_or_default(),
            of_rows.unwrap_or_default(),
            lingering,
        ))
    }

    fn new(shapes: Shapes, of_rows: Vec<Value>, lingering: Vec<Value>) -> Regions {
        let rows = of_rows.len();
        let mut all = of_rows;
        all.extend(lingering);
        let mut order: Vec<usize> = (0..all.len()).filter(|index| !all[*index].is_null()).collect();
        order.sort_unstable_by(|one, other| all[*one].cmp(&all[*other]));
        let mut names: Vec<Value> = Vec::new();
        let mut region_of_row = vec![NO_REGION; rows];
        for index in order {
            let name = std::mem::take(&mut all[index]);
            if names.last() != Some(&name) {
                names.push(name);
            }
            if index < rows {
                region_of_row[index] = names.len() as u32 - 1;
            }
        }
        drop(all);
        let cover = Cover::new(shapes);
        let name_bytes: usize = names.iter().map(|name| size_of::<Value>() + name.heap_bytes()).sum();
        Regions {
            bytes: cover.bytes() + name_bytes + size_of_val(&region_of_row[..]),
            cover,
            names,
            region_of_row,
            hits: Vec::new(),
        }
    }

    /// Replaces `here` by the regions that cover a point, in order.
    #[inline]
    pub fn find(&mut self, point: Coord, here: &mut Vec<u32>) {
        self.cover.find(point, &mut self.hits);
        here.clear();
        let regions = self.hits.iter().map(|hit| self.region_of_row[hit.row as usize]);
        here.extend(regions.filter(|region| *region != NO_REGION));
        if here.len() > 1 {
            here.sort_unstable();
            here.dedup();
        }
    }
}
