//! The exact test of a point against edges.

use super::shapes::Shapes;
use geo::kernels::RobustKernel;
use geo::{Coord, Kernel, Orientation};

/// Where a point is, relative to a shape. Only a polygon has an inside: a point on a line is on its boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    Outside,
    OnBoundary,
    Inside,
}

/// Whether a point on a shape's boundary counts as being in the shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Included,
    Excluded,
}

impl Boundary {
    #[inline]
    pub fn admits(self, location: Location) -> bool {
        match location {
            Location::Inside => true,
            Location::OnBoundary => self == Boundary::Included,
            Location::Outside => false,
        }
    }
}

/// Casts a ray to the east. `edges` must have all those of one polygon that reach the point's latitude.
#[inline]
pub(super) fn locate(point: Coord, shapes: &Shapes, edges: &[u32]) -> Location {
    let mut is_inside = false;
    for edge in edges {
        let (from, to) = shapes.edge(*edge);
        if point.y < from.y.min(to.y) || point.y > from.y.max(to.y) || point.x > from.x.max(to.x) {
            continue;
        }
        // An edge has its lower end and not its upper, so a ray through a corner counts once or not at all.
        let straddles = (from.y > point.y) != (to.y > point.y);
        if point.x < from.x.min(to.x) {
            is_inside ^= straddles;
            continue;
        }
        let is_west_of_edge = match RobustKernel::orient2d(from, to, point) {
            Orientation::Collinear => return Location::OnBoundary,
            Orientation::CounterClockwise => to.y > from.y,
            Orientation::Clockwise => to.y < from.y,
        };
        is_inside ^= straddles && is_west_of_edge;
    }
    if is_inside { Location::Inside } else { Location::Outside }
}
