//! Many shapes in a few flat arrays. A million small polygons would take several allocations each otherwise.

use geo::{
    Coord, Geometry, GeometryCollection, LineString, MultiLineString, MultiPoint, MultiPolygon, Point, Polygon, Rect,
};
use std::borrow::Borrow;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PartKind {
    Point,
    Line,
    Polygon,
}

/// One point, line or polygon of a shape.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Part {
    pub kind: PartKind,
    /// A polygon's outline and then its holes. A point or a line has one ring.
    pub rings: Range<u32>,
}

/// A shape for each row of a table. A row with no shape has no parts.
///
/// A *ring* is a run of points with an edge from each to the next. A polygon's rings end where they begin, and so does the
/// ring of a point, whose one edge has no length.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shapes {
    pub(super) points: Vec<Coord>,
    /// Where each ring ends in `points`.
    ring_ends: Vec<u32>,
    parts: Vec<Part>,
    /// Where each row ends in `parts`.
    row_ends: Vec<u32>,
}

/// The stretch that ends at `ends[index]`.
fn stretch(ends: &[u32], index: usize) -> Range<usize> {
    let start = if index == 0 { 0 } else { ends[index - 1] };
    start as usize..ends[index] as usize
}

impl Shapes {
    /// The most points of one file of a table, which take 512 MiB.
    pub const MAX_POINTS: usize = 32 << 20;

    pub fn rows(&self) -> usize {
        self.row_ends.len()
    }

    pub fn point_count(&self) -> usize {
        self.points.len()
    }

    /// Adds a row.
    pub fn push(&mut self, geometry: Option<&Geometry>) {
        if let Some(geometry) = geometry {
            self.add_parts(geometry);
        }
        self.end_row();
    }

    /// Adds these rows of `other`.
    pub fn push_rows(&mut self, other: &Shapes, rows: Range<usize>) {
        for row in rows {
            for part in other.parts_of(row) {
                self.add_part(part.kind, other.rings_of(part));
            }
            self.end_row();
        }
    }

    /// Adds rows with no shape until there are this many.
    pub fn pad_to(&mut self, rows: usize) {
        while self.rows() < rows {
            self.end_row();
        }
    }

    /// These rows by themselves.
    pub fn slice(&self, rows: Range<usize>) -> Shapes {
        let mut slice = Shapes::default();
        slice.push_rows(self, rows);
        slice
    }

    pub(crate) fn points_of_row(&self, row: usize) -> usize {
        let rings = self.parts_of(row).iter().flat_map(|part| self.rings_of(part));
        rings.map(<[Coord]>::len).sum()
    }

    fn add_parts(&mut self, geometry: &Geometry) {
        match geometry {
            Geometry::Point(point) => self.add_point(point),
            Geometry::Line(line) => self.add_part(PartKind::Line, [&[line.start, line.end][..]]),
            Geometry::LineString(line) => self.add_part(PartKind::Line, [&line.0[..]]),
            Geometry::Polygon(polygon) => self.add_polygon(polygon),
            Geometry::Rect(rectangle) => self.add_polygon(&rectangle.to_polygon()),
            Geometry::Triangle(triangle) => self.add_polygon(&triangle.to_polygon()),
            Geometry::MultiPoint(points) => {
                for point in points {
                    self.add_point(point);
                }
            }
            Geometry::MultiLineString(lines) => {
                for line in lines {
                    self.add_part(PartKind::Line, [&line.0[..]]);
                }
            }
            Geometry::MultiPolygon(polygons) => {
                for polygon in polygons {
                    self.add_polygon(polygon);
                }
            }
            Geometry::GeometryCollection(members) => {
                for member in members {
                    self.add_parts(member);
                }
            }
        }
    }

    fn add_point(&mut self, point: &Point) {
        self.add_part(PartKind::Point, [&[point.0, point.0][..]]);
    }

    fn add_polygon(&mut self, polygon: &Polygon) {
        let rings = [polygon.exterior()].into_iter().chain(polygon.interiors());
        self.add_part(PartKind::Polygon, rings.map(|ring| &ring.0[..]));
    }

    /// Leaves out the rings that have no edge, and the part if it then has none.
    pub(super) fn add_part<'a>(&mut self, kind: PartKind, rings: impl IntoIterator<Item = &'a [Coord]>) {
        let first = self.ring_ends.len() as u32;
        for ring in rings.into_iter().filter(|ring| ring.len() >= 2) {
            self.points.extend_from_slice(ring);
            self.ring_ends.push(self.points.len() as u32);
        }
        let rings = first..self.ring_ends.len() as u32;
        if !rings.is_empty() {
            self.parts.push(Part { kind, rings });
        }
    }

    pub(super) fn end_row(&mut self) {
        self.row_ends.push(self.parts.len() as u32);
    }

    pub(super) fn parts_of(&self, row: usize) -> &[Part] {
        &self.parts[stretch(&self.row_ends, row)]
    }

    pub fn has_shape(&self, row: usize) -> bool {
        row < self.rows() && !self.parts_of(row).is_empty()
    }

    /// None unless the row's shape is one point.
    pub fn point_of_row(&self, row: usize) -> Option<Coord> {
        match self.parts_of(row) {
            [part] if part.kind == PartKind::Point => Some(self.rings_of(part).next()?[0]),
            _ => None,
        }
    }

    pub(super) fn rings_of(&self, part: &Part) -> impl Iterator<Item = &[Coord]> {
        let places = part.rings.clone().map(|ring| stretch(&self.ring_ends, ring as usize));
        places.map(|place| &self.points[place])
    }

    /// Each edge, as the index in `points` of its start.
    pub(super) fn edges_of(&self, part: &Part) -> impl Iterator<Item = u32> {
        let places = part.rings.clone().map(|ring| stretch(&self.ring_ends, ring as usize));
        places.flat_map(|place| place.start as u32..place.end as u32 - 1)
    }

    #[inline]
    pub(super) fn edge(&self, start: u32) -> (Coord, Coord) {
        (self.points[start as usize], self.points[start as usize + 1])
    }

    /// The box around all shapes. None if there are none.
    pub fn bounds(&self) -> Option<Rect> {
        bounds_of(&self.points)
    }

    /// The box around one row's shape. None if it has none.
    pub fn bounds_of_row(&self, row: usize) -> Option<Rect> {
        let rings = self.parts_of(row).iter().flat_map(|part| self.rings_of(part));
        bounds_of(rings.flatten())
    }

    /// The shapes of these rows as one geometry. None if they have none.
    pub fn geometry(&self, rows: impl IntoIterator<Item = usize>) -> Option<Geometry> {
        let mut points = Vec::new();
        let mut lines = Vec::new();
        let mut polygons = Vec::new();
        for part in rows.into_iter().flat_map(|row| self.parts_of(row)) {
            let mut rings = self.rings_of(part).map(|ring| LineString(ring.to_vec()));
            let first = rings.next()?;
            match part.kind {
                PartKind::Point => points.push(Point(first[0])),
                PartKind::Line => lines.push(first),
                PartKind::Polygon => polygons.push(Polygon::new(first, rings.collect())),
            }
        }
        let members = [
            one_or_several(polygons, MultiPolygon),
            one_or_several(lines, MultiLineString),
            one_or_several(points, MultiPoint),
        ];
        let collect = |members| Geometry::GeometryCollection(GeometryCollection(members));
        one_or_several(members.into_iter().flatten().collect(), collect)
    }

    /// About the memory that the shapes take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.points[..]) + size_of_val(&self.parts[..]) + 4 * (self.ring_ends.len() + self.rows())
    }
}

fn one_or_several<One, Several>(mut members: Vec<One>, combine: impl Fn(Vec<One>) -> Several) -> Option<Geometry>
where
    One: Into<Geometry>,
    Several: Into<Geometry>,
{
    if members.len() > 1 {
        return Some(combine(members).into());
    }
    members.pop().map(Into::into)
}

pub(super) fn bounds_of(points: impl IntoIterator<Item: Borrow<Coord>>) -> Option<Rect> {
    let mut points = points.into_iter().map(|point| *point.borrow());
    let mut least = points.next()?;
    let mut greatest = least;
    for point in points {
        least.x = least.x.min(point.x);
        least.y = least.y.min(point.y);
        greatest.x = greatest.x.max(point.x);
        greatest.y = greatest.y.max(point.y);
    }
    Some(Rect::new(least, greatest))
}
