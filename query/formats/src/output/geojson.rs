//! GeoJSON: a feature for each row, with its result's time.
//!
//! A result is either one feature collection, or a line for each feature. GDAL opens a series of the second kind, and
//! does not open one of the first.

use super::json::Heading;
use super::text::Text;
use geo::orient::{Direction, Orient};
use gridtide_model::Point;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Features {
    /// A feature collection for each result.
    Collected,
    /// Each feature on a line of its own, with its result's query and cursor.
    OnLines,
}

/// What stands for a region of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detail {
    Shapes,
    /// A point. That serves a reader who has the table, and needs its shapes only once.
    Centres,
}

pub(crate) enum Geometry {
    Point(Point),
    Line([Point; 2]),
    /// The corners, anticlockwise.
    Polygon(Vec<Point>),
    /// From a table, with every digit that it has there.
    Shape(geo::Geometry),
}

impl Geometry {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Geometry::Shape(shape) => {
                serde_json::to_writer(&mut *out, &geojson::Geometry::from(&wound_anticlockwise(shape)))
                    .expect("writing to memory cannot fail");
                out
            }
            Geometry::Point(point) => out.put("{\"type\":\"Point\",\"coordinates\":").point(*point).put("}"),
            Geometry::Line([from, to]) => {
                out.put("{\"type\":\"LineString\",\"coordinates\":[");
                out.point(*from).put(",").point(*to).put("]}")
            }
            Geometry::Polygon(corners) => {
                out.put("{\"type\":\"Polygon\",\"coordinates\":[[");
                for corner in corners {
                    out.point(*corner).put(",");
                }
                // A ring ends where it began.
                out.point(corners[0]).put("]]}")
            }
        };
    }
}

/// RFC 7946 has outlines go anticlockwise, and holes clockwise.
fn wound_anticlockwise(shape: &geo::Geometry) -> geo::Geometry {
    match shape {
        geo::Geometry::Polygon(polygon) => polygon.orient(Direction::Default).into(),
        geo::Geometry::MultiPolygon(polygons) => polygons.orient(Direction::Default).into(),
        other => other.clone(),
    }
}

/// Writes a feature up to the first member of its properties.
pub(crate) fn begin_feature(out: &mut Vec<u8>, geometry: Option<Geometry>) -> &mut Vec<u8> {
    out.put("{\"type\":\"Feature\",\"geometry\":");
    match geometry {
        Some(geometry) => geometry.write(out),
        None => out.extend_from_slice(b"null"),
    }
    out.put(",\"properties\":{")
}

/// Writes the features of one result.
pub(crate) struct FeatureWriter<'a> {
    features: Features,
    heading: Heading<'a>,
    rank: u64,
}

impl<'a> FeatureWriter<'a> {
    pub fn begin(out: &mut Vec<u8>, features: Features, heading: Heading<'a>) -> FeatureWriter<'a> {
        if features == Features::Collected {
            out.put("{\"type\":\"FeatureCollection\",");
            heading.write(out);
            out.put(",\"features\":[");
        }
        FeatureWriter {
            features,
            heading,
            rank: 0,
        }
    }

    /// `write_properties` writes the row's own members of a JSON object.
    pub fn add(&mut self, out: &mut Vec<u8>, geometry: Option<Geometry>, write_properties: impl FnOnce(&mut Vec<u8>)) {
        self.rank += 1;
        if self.features == Features::Collected && self.rank > 1 {
            out.put(",");
        }
        begin_feature(out, geometry).put("\"rank\":").count(self.rank).put(",");
        write_properties(out);
        out.put(",");
        match self.features {
            Features::Collected => self.heading.write_time(out).put("}}"),
            Features::OnLines => self.heading.write(out).put("}}\n"),
        };
    }

    pub fn end(self, out: &mut Vec<u8>) {
        if self.features == Features::Collected {
            out.put("]}\n");
        }
    }
}
