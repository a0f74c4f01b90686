//! Distances and circles on the Earth, taken as a sphere.

use geo::{Coord, Rect};

/// The mean radius of the Earth, in metres.
const EARTH_RADIUS: f64 = 6_371_008.8;
/// A box around a circle is this many degrees wider than it need be, which is far more than any rounding.
const MARGIN: f64 = 1e-7;

/// The distance along a great circle, by the haversine formula. The trigonometry is `libm`'s, since the system's may
/// differ in its last digit from one worker to another.
pub fn metres_between(from: Coord, to: Coord) -> f64 {
    let [lon, lat, other_lon, other_lat] = [from.x, from.y, to.x, to.y].map(f64::to_radians);
    let haversine = |angle: f64| libm::sin(angle / 2.0).powi(2);
    let of_arc = haversine(other_lat - lat) + libm::cos(lat) * libm::cos(other_lat) * haversine(other_lon - lon);
    2.0 * EARTH_RADIUS * libm::asin(of_arc.clamp(0.0, 1.0).sqrt())
}

/// The same place with its latitude within 90° and its longitude within 180°. `distance` takes any angles.
pub fn on_earth(Coord { mut x, mut y }: Coord) -> Coord {
    let wrapped = |degrees: f64| (degrees + 180.0).rem_euclid(360.0) - 180.0;
    if y.abs() > 90.0 {
        y = wrapped(y);
    }
    if y.abs() > 90.0 {
        y = 180.0f64.copysign(y) - y;
        x += 180.0;
    }
    if x.abs() > 180.0 {
        x = wrapped(x);
    }
    Coord { x, y }
}

/// A box that has all points within `metres` of `centre`. It may reach past 180°.
pub fn box_around(centre: Coord, metres: f64) -> Rect {
    let Coord { x, y } = on_earth(centre);
    let radius = (metres / EARTH_RADIUS).to_degrees() + MARGIN;
    let has_pole = y.abs() + radius >= 90.0;
    let half_width = if has_pole {
        180.0
    } else {
        let sine = libm::sin(radius.to_radians()) / libm::cos(y.to_radians());
        libm::asin(sine.min(1.0)).to_degrees() + MARGIN
    };
    Rect::new(
        (x - half_width, (y - radius).max(-90.0)),
        (x + half_width, (y + radius).min(90.0)),
    )
}
