//! Lays one part of a shape over square cells, to find those that its edges touch.

use super::shapes::{Part, Shapes, bounds_of};
use geo::Coord;
use std::ops::RangeInclusive;

/// Rounding may misplace the point where an edge leaves a row of cells, but by far less than this many degrees.
const MARGIN: f64 = 1e-11;
/// Cells are large enough that a part's average edge passes at most this many.
const CELLS_PER_EDGE: f64 = 8.0;
/// A tile is this many cells wide and high, so that a word has a bit for each.
pub(super) const TILE_SIDE: i32 = 8;

/// A grid over the whole Earth. A cell's side is a power of two degrees, so a point's cell is found without rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level(u8);

impl Level {
    /// The cells of level 0 are 2^9 degrees wide, and those of the finest about 10 cm.
    const COARSEST_EXPONENT: i32 = 9;
    const FINEST: u8 = 29;

    /// The finest level whose cells are at least this many degrees wide.
    fn of_width(degrees: f64) -> Level {
        let finest = (0..=Level::FINEST).rfind(|level| degrees * Level(*level).cells_per_degree() <= 1.0);
        Level(finest.unwrap_or(0))
    }

    #[inline]
    fn cells_per_degree(self) -> f64 {
        f64::from(1u32 << self.0) / f64::from(1u32 << Level::COARSEST_EXPONENT)
    }

    /// The column of a longitude, or the row of a latitude.
    #[inline]
    pub fn index(self, degrees: f64) -> i32 {
        // Without SSE 4.1, `floor` is a call.
        let scaled = degrees * self.cells_per_degree();
        let truncated = scaled as i32;
        truncated - i32::from(f64::from(truncated) > scaled)
    }

    /// The longitude or latitude at which a column or a row begins.
    fn start(self, index: i32) -> f64 {
        f64::from(index) / self.cells_per_degree()
    }

    pub fn centre(self, column: i32, row: i32) -> Coord {
        Coord {
            x: self.start(column).midpoint(self.start(column + 1)),
            y: self.start(row).midpoint(self.start(row + 1)),
        }
    }

    /// Tells a cell's tile from all others of any level. Within 360°, a column takes under 30 bits; within 90°, a row under 28.
    #[inline]
    pub fn tile_id(self, column: i32, row: i32) -> u64 {
        let low_bits = |index: i32, count: u32| index.div_euclid(TILE_SIDE) as u64 & ((1 << count) - 1);
        u64::from(self.0) << 58 | low_bits(row, 28) << 30 | low_bits(column, 30)
    }
}

/// The cells of the box around one part. It is filled anew for each part, to save allocations.
pub(super) struct Raster {
    pub level: Level,
    pub columns: RangeInclusive<i32>,
    pub rows: RangeInclusive<i32>,
    /// For each cell, row by row: whether an edge may touch it.
    touched: Vec<bool>,
    /// Each row with an edge that reaches it, in order.
    pub edges_by_row: Vec<(i32, u32)>,
}

impl Raster {
    pub fn new() -> Raster {
        Raster {
            level: Level(0),
            columns: 0..=0,
            rows: 0..=0,
            touched: Vec::new(),
            edges_by_row: Vec::new(),
        }
    }

    pub fn fill(&mut self, shapes: &Shapes, part: &Part) {
        let bounds = bounds_of(shapes.rings_of(part).flatten()).expect("a part has points");
        let level = level_for(shapes, part, bounds.width().max(bounds.height()));
        self.level = level;
        self.columns = level.index(bounds.min().x)..=level.index(bounds.max().x);
        self.rows = level.index(bounds.min().y)..=level.index(bounds.max().y);
        self.touched.clear();
        self.touched
            .resize(self.place(*self.columns.end(), *self.rows.end()) + 1, false);
        self.edges_by_row.clear();
        for edge in shapes.edges_of(part) {
            self.draw(edge, shapes.edge(edge));
        }
        self.edges_by_row.sort_unstable();
    }

    fn draw(&mut self, edge: u32, (from, to): (Coord, Coord)) {
        let level = self.level;
        let (south, north) = if from.y <= to.y { (from, to) } else { (to, from) };
        let longitude_at = |latitude: f64| south.x + (latitude - south.y) / (north.y - south.y) * (north.x - south.x);
        let first_row = level.index(south.y);
        let last_row = level.index(north.y);
        let mut entry = south.x;
        for row in first_row..=last_row {
            let exit = if row == last_row {
                north.x
            } else {
                longitude_at(level.start(row + 1))
            };
            let west = level.index(entry.min(exit) - MARGIN).max(*self.columns.start());
            let east = level.index(entry.max(exit) + MARGIN).min(*self.columns.end());
            let cells = self.place(west, row)..=self.place(east, row);
            self.touched[cells].fill(true);
            self.edges_by_row.push((row, edge));
            entry = exit;
        }
    }

    fn place(&self, column: i32, row: i32) -> usize {
        let width = self.columns.end() - self.columns.start() + 1;
        (row - self.rows.start()) as usize * width as usize + (column - self.columns.start()) as usize
    }

    pub fn is_touched(&self, column: i32, row: i32) -> bool {
        self.touched[self.place(column, row)]
    }
}

/// A part with more edges is dearer to test, and so gets more cells: up to 8 across for a square, and 22 for 30 edges.
/// A part's cells then take memory in proportion to its edges.
fn level_for(shapes: &Shapes, part: &Part, extent: f64) -> Level {
    let mut edges = 0.0f64;
    let mut length = 0.0;
    for (from, to) in shapes.edges_of(part).map(|edge| shapes.edge(edge)) {
        edges += 1.0;
        length += (to.x - from.x).abs() + (to.y - from.y).abs();
    }
    let cells_across = 4.0 * edges.sqrt().max(1.0);
    Level::of_width(f64::max(extent / cells_across, length / edges / CELLS_PER_EDGE))
}
