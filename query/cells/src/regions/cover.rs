//! Finds the shapes that have a point, through a cover of cells.
//!
//! Each part of a shape is covered once, with cells of a size that suits it. A cell that no edge touches is wholly inside
//! or wholly outside, so most points need a look-up for each size in use, and no geometry. A point in any other cell is
//! tested against the edges in that cell's row.
//!
//! Cells are looked up by their tile of 8 by 8, in which each is one bit. That keeps a city's cover in the processor's cache.

use super::location::{Location, locate};
use super::raster::{Level, Raster, TILE_SIDE};
use super::shapes::{Part, PartKind, Shapes, bounds_of};
use geo::{Coord, Rect};
use hashbrown::HashMap;
use std::ops::Range;

/// A part with at most this many edges has one band, for all its rows of cells.
const FEW_EDGES: usize = 8;

/// A shape that has a point, inside or on its boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    pub row: u32,
    pub location: Location,
}

/// What one part of a shape is to the cells of one tile.
#[derive(Clone, Copy)]
struct Entry {
    /// The shape's row in its table.
    row: u32,
    bands: Bands,
    /// The cells that are wholly inside, and those that an edge may touch.
    inside: u64,
    touched: u64,
}

/// Where a part's bands are.
#[derive(Clone, Copy)]
struct Bands {
    first: u32,
    /// The row of cells that the first is for. None if it is for all rows.
    first_row: Option<i32>,
}

impl Bands {
    #[inline]
    fn of_row(self, row: i32) -> u32 {
        self.first + self.first_row.map_or(0, |first_row| (row - first_row) as u32)
    }
}

/// A cell's bit among those of its tile.
#[inline]
fn bit_of(column: i32, row: i32) -> u64 {
    1 << (row.rem_euclid(TILE_SIDE) * TILE_SIDE + column.rem_euclid(TILE_SIDE))
}

/// The edges of one part that reach one row of cells.
struct Band {
    edges: Range<u32>,
    has_inside: bool,
}

#[derive(Default)]
pub struct Cover {
    shapes: Shapes,
    /// How many rows of `shapes` can be found.
    covered_rows: usize,
    bounds: Option<Rect>,
    /// The sizes of cell that any part is covered with.
    levels: Vec<Level>,
    /// For each tile's id, its stretch of `entries`.
    tiles: HashMap<u64, Range<u32>>,
    entries: Vec<Entry>,
    /// How many of the entries no tile has any more. A tile that gains some moves its stretch to the end.
    spent_entries: usize,
    bands: Vec<Band>,
    /// The edges of all bands, end to end.
    edges: Vec<u32>,
}

impl Cover {
    /// The shapes must have passed [`check_degrees`](super::check_degrees).
    pub fn new(shapes: Shapes) -> Cover {
        let mut cover = Cover {
            shapes,
            ..Cover::default()
        };
        cover.cover_new_rows();
        cover
    }

    /// Adds shapes as the rows from `first_row` on. They are found only after [`Cover::cover_new_rows`].
    pub fn add_rows(&mut self, first_row: usize, shapes: &Shapes) {
        self.shapes.pad_to(first_row);
        self.shapes.push_rows(shapes, 0..shapes.rows());
    }

    /// Covers the rows that have been added. That costs what they and the tiles that they touch have.
    pub fn cover_new_rows(&mut self) {
        let shapes = std::mem::take(&mut self.shapes);
        let mut raster = Raster::new();
        let mut placed = Vec::new();
        for row in self.covered_rows..shapes.rows() {
            for part in shapes.parts_of(row) {
                raster.fill(&shapes, part);
                self.add_part(&shapes, row as u32, part, &raster, &mut placed);
            }
            let boxes = self.bounds.into_iter().chain(shapes.bounds_of_row(row));
            self.bounds = bounds_of(boxes.flat_map(|bounds| [bounds.min(), bounds.max()]));
        }
        self.covered_rows = shapes.rows();
        self.shapes = shapes;
        self.file_entries(placed);
    }

    /// Puts new entries into the stretches of their tiles.
    fn file_entries(&mut self, mut placed: Vec<(u64, Entry)>) {
        placed.sort_unstable_by_key(|(tile, entry)| (*tile, entry.row));
        self.entries.reserve(placed.len());
        for of_tile in placed.chunk_by(|one, other| one.0 == other.0) {
            let stretch = self.tiles.entry(of_tile[0].0).or_default();
            let start = self.entries.len() as u32;
            self.spent_entries += stretch.len();
            self.entries
                .extend_from_within(stretch.start as usize..stretch.end as usize);
            self.entries.extend(of_tile.iter().map(|(_, entry)| *entry));
            *stretch = start..self.entries.len() as u32;
        }
        if self.spent_entries > self.entries.len() / 2 {
            self.drop_spent_entries();
        }
    }

    fn drop_spent_entries(&mut self) {
        let mut kept = Vec::with_capacity(self.entries.len() - self.spent_entries);
        for stretch in self.tiles.values_mut() {
            let start = kept.len() as u32;
            kept.extend_from_slice(&self.entries[stretch.start as usize..stretch.end as usize]);
            *stretch = start..kept.len() as u32;
        }
        self.entries = kept;
        self.spent_entries = 0;
    }

    /// Adds a part's bands, and to `placed` an entry for each tile that the part has any of, with that tile's id.
    fn add_part(&mut self, shapes: &Shapes, shape: u32, part: &Part, raster: &Raster, placed: &mut Vec<(u64, Entry)>) {
        let level = raster.level;
        if !self.levels.contains(&level) {
            self.levels.push(level);
        }
        let bands = self.add_bands(shapes, part, raster);
        let tile_of = |index: i32| index.div_euclid(TILE_SIDE);
        let first_tile = tile_of(*raster.columns.start());
        let blank = Entry {
            row: shape,
            bands,
            inside: 0,
            touched: 0,
        };
        // One row of tiles at a time.
        let mut tiles = vec![blank; (tile_of(*raster.columns.end()) - first_tile + 1) as usize];
        for row in raster.rows.clone() {
            // Neighbours that no edge touches are on the same side, so one test serves a run of them.
            let mut side_of_run = None;
            for column in raster.columns.clone() {
                let tile = &mut tiles[(tile_of(column) - first_tile) as usize];
                if raster.is_touched(column, row) {
                    tile.touched |= bit_of(column, row);
                    side_of_run = None;
                    continue;
                }
                let side =
                    side_of_run.get_or_insert_with(|| self.test(level.centre(column, row), shapes, bands.of_row(row)));
                if *side == Location::Inside {
                    tile.inside |= bit_of(column, row);
                }
            }
            if row == *raster.rows.end() || tile_of(row + 1) > tile_of(row) {
                let used = (first_tile..)
                    .zip(&tiles)
                    .filter(|(_, tile)| tile.inside | tile.touched != 0);
                placed.extend(used.map(|(number, tile)| (level.tile_id(number * TILE_SIDE, row), *tile)));
                tiles.fill(blank);
            }
        }
    }

    fn add_bands(&mut self, shapes: &Shapes, part: &Part, raster: &Raster) -> Bands {
        let first = self.bands.len() as u32;
        if shapes.edges_of(part).nth(FEW_EDGES).is_none() {
            self.add_band(part, shapes.edges_of(part));
            return Bands { first, first_row: None };
        }
        let mut rest = &raster.edges_by_row[..];
        for row in raster.rows.clone() {
            let (of_row, later) = rest.split_at(rest.partition_point(|(own, _)| *own == row));
            self.add_band(part, of_row.iter().map(|(_, edge)| *edge));
            rest = later;
        }
        Bands {
            first,
            first_row: Some(*raster.rows.start()),
        }
    }

    fn add_band(&mut self, part: &Part, edges: impl Iterator<Item = u32>) {
        let start = self.edges.len() as u32;
        self.edges.extend(edges);
        self.bands.push(Band {
            edges: start..self.edges.len() as u32,
            has_inside: part.kind == PartKind::Polygon,
        });
    }

    #[inline]
    fn test(&self, point: Coord, shapes: &Shapes, band: u32) -> Location {
        let Band { edges, has_inside } = &self.bands[band as usize];
        match locate(point, shapes, &self.edges[edges.start as usize..edges.end as usize]) {
            Location::Inside if !has_inside => Location::Outside,
            location => location,
        }
    }

    /// Replaces `hits` by the shapes that have `point`, in order of their rows.
    #[inline]
    pub fn find(&self, point: Coord, hits: &mut Vec<Hit>) {
        hits.clear();
        self.add_hits(point, hits);
        // A shape that reaches over the antimeridian has longitudes past 180°.
        if point.x.abs() <= 180.0 {
            let x = point.x - 360.0f64.copysign(point.x);
            self.add_hits(Coord { x, ..point }, hits);
        }
        if hits.len() > 1 {
            // Of a shape's several parts, one that has the point inside comes first and stays.
            hits.sort_unstable_by_key(|hit| (hit.row, hit.location != Location::Inside));
            hits.dedup_by_key(|hit| hit.row);
        }
    }

    #[inline(always)]
    fn add_hits(&self, point: Coord, hits: &mut Vec<Hit>) {
        let is_in_bounds = |bounds: Rect| {
            (bounds.min().x..=bounds.max().x).contains(&point.x) && (bounds.min().y..=bounds.max().y).contains(&point.y)
        };
        if !self.bounds.is_some_and(is_in_bounds) {
            return;
        }
        for level in &self.levels {
            let (column, row) = (level.index(point.x), level.index(point.y));
            let Some(entries) = self.tiles.get(&level.tile_id(column, row)) else {
                continue;
            };
            let bit = bit_of(column, row);
            for entry in &self.entries[entries.start as usize..entries.end as usize] {
                if (entry.inside | entry.touched) & bit == 0 {
                    continue;
                }
                let location = if entry.inside & bit != 0 {
                    Location::Inside
                } else {
                    self.test(point, &self.shapes, entry.bands.of_row(row))
                };
                if location != Location::Outside {
                    hits.push(Hit {
                        row: entry.row,
                        location,
                    });
                }
            }
        }
    }

    /// Where `point` is, relative to the shape of one row.
    pub fn locate(&self, point: Coord, row: u32) -> Location {
        let mut hits = Vec::new();
        self.find(point, &mut hits);
        let hit = hits.iter().find(|hit| hit.row == row);
        hit.map_or(Location::Outside, |hit| hit.location)
    }

    pub fn shapes(&self) -> &Shapes {
        &self.shapes
    }

    /// About the memory that the cover takes, with its shapes.
    pub fn bytes(&self) -> usize {
        let lists = size_of_val(&self.entries[..]) + size_of_val(&self.bands[..]) + size_of_val(&self.edges[..]);
        self.shapes.bytes() + self.tiles.allocation_size() + lists
    }
}
