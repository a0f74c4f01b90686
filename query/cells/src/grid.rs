//! The grid of square cells, in exact integer arithmetic: real trips start exactly on cell edges.

use crate::ends::COORDINATES;
use crate::regions::box_around;
use crate::{Cell, Circle, Rectangle, Within};
use gridtide_model::{Point, Trips};
use gridtide_vectors::Processor;

/// Billionths of a degree in 500 m.
const SOUTH_500: i64 = 4_491_556;

/// The square that a stream's grids cover, whatever their cell size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Territory {
    /// The centre of cell 1.1.
    origin: Point,
    metres: u32,
    east_500: i64,
}

impl Territory {
    /// As the challenge defines it.
    pub const NEW_YORK: Territory = Territory {
        origin: Point {
            longitude: -74_913_585_000,
            latitude: 41_474_937_000,
        },
        metres: 150_000,
        east_500: 5_986_000,
    };

    /// None unless the origin is within 85° of the equator and the extent is from 1 to 2000 km.
    pub fn new(origin: Point, metres: u32) -> Option<Territory> {
        let is_on_earth =
            origin.latitude.unsigned_abs() <= 85_000_000_000 && origin.longitude.unsigned_abs() <= 180_000_000_000;
        let east_500 = (SOUTH_500 as f64 / (origin.latitude as f64 / 1e9).to_radians().cos()).round() as i64;
        (is_on_earth && (1000..=2_000_000).contains(&metres)).then_some(Territory {
            origin,
            metres,
            east_500,
        })
    }

    pub fn origin(&self) -> Point {
        self.origin
    }

    pub fn metres(&self) -> u32 {
        self.metres
    }

    /// The cell sizes, in metres, for which a cell's numbers fit 16 bits.
    pub fn cell_sizes(&self) -> std::ops::RangeInclusive<u32> {
        self.metres.div_ceil(u16::MAX.into())..=self.metres
    }
}

/// A territory, cut into cells of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    territory: Territory,
    metres: u32,
    side: u16,
    east: Axis,
    south: Axis,
}

/// Finds a cell's number along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Axis {
    /// Half a cell, in trillionths of a degree.
    half_cell: i64,
    /// The bits of a double: one over a whole cell.
    reciprocal: u64,
}

impl Axis {
    /// No territory reaches this many billionths of a degree from its origin, not even with its last cell.
    const FAR: i64 = 1 << 39;
    /// The lowest bits of a double from this on are its whole number, which is how vectors best convert either way.
    const SHIFT: f64 = (1u64 << 52) as f64;

    fn new(metres: u32, per_500_metres: i64) -> Axis {
        let half_cell = i64::from(metres) * per_500_metres;
        Axis {
            half_cell,
            reciprocal: (0.5 / half_cell as f64).to_bits(),
        }
    }

    /// `1 + floor(1/2 + offset / cell width)`, or 0 for anything before the first cell.
    ///
    /// The dividend is below 2^50, so the product is off by less than a quarter of its unit. Half a unit is added to it, and
    /// so it never falls on the wrong side of an edge.
    #[inline(always)]
    fn index(&self, offset: i64) -> u64 {
        let scaled = (offset.clamp(-Axis::FAR, Axis::FAR) * 1000 + 3 * self.half_cell).max(0);
        let dividend = f64::from_bits(scaled as u64 | Axis::SHIFT.to_bits()) - (Axis::SHIFT - 0.5);
        let cells = dividend * f64::from_bits(self.reciprocal);
        // Adding rounds to the nearest whole number.
        (cells - 0.5 + (Axis::SHIFT + 2.0)).to_bits() - (Axis::SHIFT + 2.0).to_bits()
    }
}

impl Grid {
    /// A grid of cells `metres` wide, if that is one of [`Territory::cell_sizes`].
    pub fn new(territory: Territory, metres: u32) -> Option<Grid> {
        territory.cell_sizes().contains(&metres).then(|| Grid {
            territory,
            metres,
            side: territory.metres.div_ceil(metres) as u16,
            east: Axis::new(metres, territory.east_500),
            south: Axis::new(metres, SOUTH_500),
        })
    }

    pub fn territory(&self) -> Territory {
        self.territory
    }

    pub fn cell_metres(&self) -> u32 {
        self.metres
    }

    /// The number of cells along each edge.
    pub fn side(&self) -> u16 {
        self.side
    }

    /// The cell that holds `point`, unless it is outside the grid.
    #[inline]
    pub fn locate(&self, point: Point) -> Option<Cell> {
        Some(self.locate_or_none(point)).filter(|cell| *cell != Cell::NONE)
    }

    /// As [`Grid::locate`], with no branch.
    #[inline(always)]
    pub(crate) fn locate_or_none(&self, Point { longitude, latitude }: Point) -> Cell {
        // An offset that wraps round is far outside too.
        let x = self.east.index(longitude.wrapping_sub(self.territory.origin.longitude));
        let y = self.south.index(self.territory.origin.latitude.wrapping_sub(latitude));
        let is_inside = |index: u64| index.wrapping_sub(1) < u64::from(self.side);
        if is_inside(x) & is_inside(y) {
            Cell(x << 16 | y)
        } else {
            Cell::NONE
        }
    }

    /// The north-west and south-east corners of the grid: the first and the last point that [`Grid::locate`] finds.
    pub fn bounds(&self) -> (Point, Point) {
        let half_cell = |per_500_metres: i64| i64::from(self.metres) * per_500_metres;
        let before = |per_500_metres: i64| half_cell(per_500_metres) / 1000;
        let beyond = |per_500_metres: i64| ((2 * i64::from(self.side) - 1) * half_cell(per_500_metres) - 1) / 1000;
        (
            Point {
                longitude: self.territory.origin.longitude - before(self.territory.east_500),
                latitude: self.territory.origin.latitude + before(SOUTH_500),
            },
            Point {
                longitude: self.territory.origin.longitude + beyond(self.territory.east_500),
                latitude: self.territory.origin.latitude - beyond(SOUTH_500),
            },
        )
    }

    /// How many of `trips` have an end that is missing or outside the grid.
    pub fn count_outside(&self, trips: &Trips) -> u64 {
        let (first, last) = self.bounds();
        let [from_x, from_y, to_x, to_y] = COORDINATES.map(|column| trips.numbers(column));
        let is_outside =
            |x: i64, y: i64| (x < first.longitude) | (x > last.longitude) | (y > first.latitude) | (y < last.latitude);
        Processor::default().vectorise(
            #[inline(always)]
            || {
                let mut count = 0;
                for (((from_x, from_y), to_x), to_y) in from_x.iter().zip(from_y).zip(to_x).zip(to_y) {
                    count += u64::from(is_outside(*from_x, *from_y) | is_outside(*to_x, *to_y));
                }
                count
            },
        )
    }

    /// The cells that lie within `metres` of `centre` along both axes, unless the centre is outside the grid.
    pub fn around(&self, centre: Point, metres: u32) -> Option<Rectangle> {
        let reach = |per_500_metres: i64| i64::from(metres) * per_500_metres / 500;
        self.reaching(centre, reach(self.territory.east_500), reach(SOUTH_500))
    }

    /// The cells whose centres lie in a circle, unless its centre is outside the grid.
    pub fn circle(&self, circle: Circle) -> Option<Within> {
        let bounds = box_around(circle.centre.degrees().into(), circle.metres.into());
        let (_, latitude) = circle.centre.degrees();
        let reach = Point::of_degrees(
            bounds.width() / 2.0,
            f64::max(bounds.max().y - latitude, latitude - bounds.min().y),
        );
        Some(Within {
            rectangle: self.reaching(circle.centre, reach.longitude, reach.latitude)?,
            circle: Some(circle),
        })
    }

    /// The cells within so many billionths of a degree of `centre`, along each axis.
    fn reaching(&self, centre: Point, east: i64, south: i64) -> Option<Rectangle> {
        self.locate(centre)?;
        let corner = |sign: i64| {
            let index = |axis: &Axis, offset: i64| axis.index(offset).clamp(1, self.side.into()) as u16;
            let origin = self.territory.origin;
            let x = index(&self.east, centre.longitude - origin.longitude + sign * east);
            let y = index(&self.south, origin.latitude - centre.latitude + sign * south);
            Cell::square(x, y)
        };
        Some(Rectangle {
            north_west: corner(-1),
            south_east: corner(1),
        })
    }

    pub fn centre(&self, cell: Cell) -> Point {
        self.offset_from_centre(cell, 0, 0)
    }

    /// The corners of `cell`, anticlockwise from the south-west.
    pub fn corners(&self, cell: Cell) -> [Point; 4] {
        [(-1, 1), (1, 1), (1, -1), (-1, -1)].map(|(east, south)| self.offset_from_centre(cell, east, south))
    }

    fn offset_from_centre(&self, cell: Cell, half_cells_east: i64, half_cells_south: i64) -> Point {
        let distance = |index: u16, halves: i64, per_500_metres: i64| {
            (2 * (i64::from(index) - 1) + halves) * i64::from(self.metres) * per_500_metres / 1000
        };
        Point {
            longitude: self.territory.origin.longitude + distance(cell.x(), half_cells_east, self.territory.east_500),
            latitude: self.territory.origin.latitude - distance(cell.y(), half_cells_south, SOUTH_500),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORIGIN: Point = Territory::NEW_YORK.origin;
    const EAST_500: i64 = Territory::NEW_YORK.east_500;

    fn shifted(east: i64, south: i64) -> Point {
        Point {
            longitude: ORIGIN.longitude + east,
            latitude: ORIGIN.latitude - south,
        }
    }

    #[test]
    fn an_edge_belongs_to_the_cell_east_or_south_of_it() {
        let grid = Grid::new(Territory::NEW_YORK, 500).unwrap();
        assert_eq!(
            grid.locate(shifted(EAST_500 / 2 - 1, SOUTH_500 / 2 - 1)),
            Some(Cell::square(1, 1))
        );
        assert_eq!(
            grid.locate(shifted(EAST_500 / 2, SOUTH_500 / 2)),
            Some(Cell::square(2, 2))
        );
        assert_eq!(
            grid.locate(shifted(-EAST_500 / 2, -SOUTH_500 / 2)),
            Some(Cell::square(1, 1))
        );
        assert_eq!(grid.locate(shifted(-EAST_500 / 2 - 1, 0)), None);
        assert_eq!(
            grid.locate(shifted(299 * EAST_500 + EAST_500 / 2 - 1, 0)),
            Some(Cell::square(300, 1))
        );
        assert_eq!(grid.locate(shifted(299 * EAST_500 + EAST_500 / 2, 0)), None);
    }

    #[test]
    fn multiplying_agrees_with_dividing_on_both_sides_of_every_edge() {
        for axis in [1, 3, 7, 250, 333, 512, 150_000, 2_000_000]
            .into_iter()
            .flat_map(|metres| [SOUTH_500, 5_986_000, 51_534_825].map(|degrees| Axis::new(metres, degrees)))
        {
            for edge in (0..70_000)
                .map(|cell| (2 * cell + 1) * axis.half_cell / 1000)
                .take_while(|edge| *edge < Axis::FAR)
            {
                for offset in [edge - 1, edge, edge + 1] {
                    assert_eq!(
                        axis.index(offset) as i64,
                        1 + (offset * 1000 + axis.half_cell) / (2 * axis.half_cell)
                    );
                }
            }
        }
    }

    #[test]
    fn extreme_coordinates_are_outside() {
        for extreme in [i64::MIN, i64::MAX, 0] {
            for metres in [3, 150_000] {
                let grid = Grid::new(Territory::NEW_YORK, metres).unwrap();
                assert_eq!(
                    grid.locate(Point {
                        longitude: extreme,
                        ..ORIGIN
                    }),
                    None
                );
                assert_eq!(
                    grid.locate(Point {
                        latitude: extreme,
                        ..ORIGIN
                    }),
                    None
                );
            }
        }
    }

    #[test]
    fn the_bounds_are_the_last_points_inside() {
        for grid in [3, 250, 333, 500].map(|metres| Grid::new(Territory::NEW_YORK, metres).unwrap()) {
            for (corner, outwards) in [(grid.bounds().0, -1), (grid.bounds().1, 1)] {
                assert!(grid.locate(corner).is_some());
                assert_eq!(
                    grid.locate(Point {
                        longitude: corner.longitude + outwards,
                        ..corner
                    }),
                    None
                );
                assert_eq!(
                    grid.locate(Point {
                        latitude: corner.latitude - outwards,
                        ..corner
                    }),
                    None
                );
            }
        }
    }

    #[test]
    fn a_centre_lies_in_its_cell() {
        for metres in [3, 250, 333, 40_000] {
            let grid = Grid::new(Territory::NEW_YORK, metres).unwrap();
            for cell in [Cell::square(1, grid.side()), Cell::square(grid.side(), 2)] {
                assert_eq!(grid.locate(grid.centre(cell)), Some(cell));
            }
        }
    }

    #[test]
    fn the_rectangle_around_a_point_stops_at_the_grid() {
        let grid = Grid::new(Territory::NEW_YORK, 500).unwrap();
        let around = |x, y| grid.around(grid.centre(Cell::square(x, y)), 1000).unwrap().to_string();
        assert_eq!(around(100, 50), "98.48:102.52");
        assert_eq!(around(1, 300), "1.298:3.300");
    }
}
