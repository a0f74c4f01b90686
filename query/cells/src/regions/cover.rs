//! Finds the shapes that have a point, through a cover of cells.
//!
//! Each part of a shape is covered once, with cells of a size that suits it. A cell that no edge touches is wholly inside
//! or wholly outside, so most points need a look-up for each size in use, and no geometry. A point in any other cell is
//! tested against the edges in that cell's row.

use super::location::{Location, locate};
use super::raster::{Level, Raster};
use super::shapes::{Part, PartKind, Shapes};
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

/// What one part of a shape is to one cell.
#[derive(Clone, Copy)]
struct Entry {
    row: u32,
    /// The band to test a point against, or [`WHOLLY_INSIDE`].
    band: u32,
}

const WHOLLY_INSIDE: u32 = u32::MAX;

/// The edges of one part that reach one row of cells.
struct Band {
    edges: Range<u32>,
    has_inside: bool,
}

pub struct Cover {
    shapes: Shapes,
    bounds: Option<Rect>,
    /// The sizes of cell that any part is covered with.
    levels: Vec<Level>,
    /// For each cell's id, its stretch of `entries`.
    cells: HashMap<u64, Range<u32>>,
    entries: Vec<Entry>,
    bands: Vec<Band>,
    /// The edges of all bands, end to end.
    edges: Vec<u32>,
}

impl Cover {
    /// The shapes must have passed [`check_degrees`](super::check_degrees).
    pub fn new(shapes: Shapes) -> Cover {
        let mut cover = Cover {
            bounds: shapes.bounds(),
            shapes: Shapes::default(),
            levels: Vec::new(),
            cells: HashMap::new(),
            entries: Vec::new(),
            bands: Vec::new(),
            edges: Vec::new(),
        };
        let mut raster = Raster::new();
        let mut placed = Vec::new();
        for row in 0..shapes.rows() {
            for part in shapes.parts_of(row) {
                raster.fill(&shapes, part);
                cover.add_part(&shapes, part, &raster, &mut |cell, band| {
                    placed.push((cell, Entry { row: row as u32, band }))
                });
            }
        }
        placed.sort_unstable_by_key(|(cell, entry)| (*cell, entry.row));
        cover.entries.reserve_exact(placed.len());
        for of_cell in placed.chunk_by(|one, other| one.0 == other.0) {
            let start = cover.entries.len() as u32;
            cover.entries.extend(of_cell.iter().map(|(_, entry)| *entry));
            cover.cells.insert(of_cell[0].0, start..cover.entries.len() as u32);
        }
        cover.shapes = shapes;
        cover
    }

    /// Adds a part's bands, and gives `place` the id of each cell that the part has any of, with its band.
    fn add_part(&mut self, shapes: &Shapes, part: &Part, raster: &Raster, place: &mut impl FnMut(u64, u32)) {
        let level = raster.level;
        if !self.levels.contains(&level) {
            self.levels.push(level);
        }
        let has_few_edges = shapes.edges_of(part).nth(FEW_EDGES).is_none();
        let only_band = has_few_edges.then(|| self.add_band(part, shapes.edges_of(part)));
        for of_row in raster.edges_by_row.chunk_by(|one, other| one.0 == other.0) {
            let row = of_row[0].0;
            let band = only_band.unwrap_or_else(|| self.add_band(part, of_row.iter().map(|(_, edge)| *edge)));
            // Neighbours that no edge touches are on the same side, so one test serves a run of them.
            let mut side_of_run = None;
            for column in raster.columns.clone() {
                if raster.is_touched(column, row) {
                    place(level.cell_id(column, row), band);
                    side_of_run = None;
                    continue;
                }
                let side = side_of_run.get_or_insert_with(|| self.test(level.centre(column, row), shapes, band));
                if *side == Location::Inside {
                    place(level.cell_id(column, row), WHOLLY_INSIDE);
                }
            }
        }
    }

    fn add_band(&mut self, part: &Part, edges: impl Iterator<Item = u32>) -> u32 {
        let start = self.edges.len() as u32;
        self.edges.extend(edges);
        self.bands.push(Band {
            edges: start..self.edges.len() as u32,
            has_inside: part.kind == PartKind::Polygon,
        });
        self.bands.len() as u32 - 1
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
            let Some(entries) = self
                .cells
                .get(&level.cell_id(level.index(point.x), level.index(point.y)))
            else {
                continue;
            };
            for &Entry { row, band } in &self.entries[entries.start as usize..entries.end as usize] {
                let location = if band == WHOLLY_INSIDE {
                    Location::Inside
                } else {
                    self.test(point, &self.shapes, band)
                };
                if location != Location::Outside {
                    hits.push(Hit { row, location });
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
        self.shapes.bytes() + self.cells.allocation_size() + lists
    }
}
