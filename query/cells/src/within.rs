//! The part of a grid that a cell query ranks.

use crate::regions::metres_between;
use crate::{Cell, Grid};
use gridtide_model::Point;
use std::fmt;

/// The squares from one corner to the other, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rectangle {
    pub north_west: Cell,
    pub south_east: Cell,
}

impl Rectangle {
    pub fn contains(&self, cell: Cell) -> bool {
        (self.north_west.x()..=self.south_east.x()).contains(&cell.x())
            && (self.north_west.y()..=self.south_east.y()).contains(&cell.y())
    }
}

impl fmt::Display for Rectangle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.north_west, self.south_east)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Circle {
    pub centre: Point,
    /// The radius, along the Earth's surface.
    pub metres: u32,
}

/// The squares of a rectangle, or those of them whose centres lie in a circle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Within {
    pub rectangle: Rectangle,
    pub circle: Option<Circle>,
}

impl From<Rectangle> for Within {
    fn from(rectangle: Rectangle) -> Within {
        Within {
            rectangle,
            circle: None,
        }
    }
}

impl Within {
    /// `grid` is the query's. Only a circle needs it.
    #[inline]
    pub fn contains(&self, cell: Cell, grid: Option<&Grid>) -> bool {
        let is_in_circle = |(circle, grid): (Circle, &Grid)| {
            metres_between(circle.centre.degrees().into(), grid.centre(cell).degrees().into())
                <= f64::from(circle.metres)
        };
        self.rectangle.contains(cell) && self.circle.zip(grid).is_none_or(is_in_circle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Territory;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn the_rectangle_of_a_circle_leaves_none_of_it_out() {
        let rng = &mut rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..300 {
            let origin = Point::of_degrees(rng.random_range(-170.0..100.0), rng.random_range(-70.0..85.0));
            let grid = Grid::new(Territory::new(origin, 1_000_000).unwrap(), 25_000).unwrap();
            let circle = Circle {
                centre: grid.centre(Cell::square(rng.random_range(1..=40), rng.random_range(1..=40))),
                metres: rng.random_range(1..700_000),
            };
            let tight = grid.circle(circle).unwrap();
            let whole = Within {
                rectangle: grid.around(circle.centre, 2_000_000).unwrap(),
                ..tight
            };
            for cell in (1..=40).flat_map(|x| (1..=40).map(move |y| Cell::square(x, y))) {
                assert_eq!(
                    tight.contains(cell, Some(&grid)),
                    whole.contains(cell, Some(&grid)),
                    "{circle:?}"
                );
            }
        }
    }
}
