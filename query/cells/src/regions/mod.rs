//! Shapes in longitude and latitude, and which of them have a point.
//!
//! Edges are straight in those coordinates. A point is inside a polygon if a ray from it crosses the polygon's rings an odd
//! number of times, so holes, either winding and rings that cross themselves need no rule each.

mod checks;
mod cover;
mod location;
mod packing;
mod raster;
mod shapes;
mod sphere;
#[cfg(test)]
mod tests;
mod text;

pub use checks::{ShapeWarning, check_degrees};
pub use cover::{Cover, Hit};
pub use geo::{Coord, Geometry, Rect};
pub use location::{Boundary, Location};
pub use shapes::Shapes;
pub use sphere::{box_around, metres_between, on_earth};
pub use text::{Region, check_nesting, parse_wkt};
