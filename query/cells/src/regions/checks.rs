//! What is commonly wrong with people's shapes.

use super::shapes::{Part, PartKind, Shapes};
use geo::line_intersection::line_intersection;
use geo::{Coord, Line, Rect};

/// The search for a crossing gives up after this many pairs for each edge. Real outlines need a dozen or so.
const PAIRS_PER_EDGE: usize = 1000;
/// Hardly anything is tracked south of this latitude, but the Americas are there if their coordinates are swapped.
const ANTARCTIC: f64 = -60.0;

/// Refuses coordinates that are no longitude and latitude. An error continues a sentence about them.
///
/// A longitude may go on to ±360°, for a shape that reaches over the antimeridian.
pub fn check_degrees(shapes: &Shapes) -> Result<(), String> {
    let is_on_earth = |point: &&Coord| point.x.abs() <= 360.0 && point.y.abs() <= 90.0;
    let Some(Coord { x, y }) = shapes.points.iter().find(|point| !is_on_earth(point)) else {
        return Ok(());
    };
    let would_fit_swapped = |point: &Coord| point.x.abs() <= 90.0 && point.y.abs() <= 180.0;
    Err(if !x.is_finite() || !y.is_finite() {
        format!("({x}, {y}) is not a place")
    } else if shapes.points.iter().all(would_fit_swapped) {
        format!("({x}, {y}) has latitude and longitude swapped; the longitude comes first")
    } else if x.abs() <= 360.0 && y.abs() <= 360.0 {
        format!("({x}, {y}) is not a longitude and a latitude, since a latitude is at most 90")
    } else {
        format!(
            "({x}, {y}) is in a projected system, such as metres or feet, and not in degrees; convert it to longitude \
             and latitude, as `ogr2ogr -t_srs EPSG:4326` does"
        )
    })
}

/// Something about shapes that is taken, but may not be what was meant.
#[derive(Clone, Debug, PartialEq)]
pub struct ShapeWarning {
    /// The first row that it is about, and how many there are. None if it is about all of them together.
    pub rows: Option<(usize, usize)>,
    /// What is wrong, as the rest of a sentence that begins by naming the shape.
    pub problem: String,
}

impl Shapes {
    pub fn warnings(&self) -> Vec<ShapeWarning> {
        let swapped = self.bounds().and_then(suspect_swap);
        let warnings = [
            swapped.map(|problem| ShapeWarning { rows: None, problem }),
            self.warn_of_polygons(Shapes::find_crossing),
            self.warn_of_polygons(Shapes::find_long_edge),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn warn_of_polygons(&self, find_problem: fn(&Shapes, &Part) -> Option<String>) -> Option<ShapeWarning> {
        let mut flawed = (0..self.rows()).filter_map(|row| {
            let mut polygons = self.parts_of(row).iter().filter(|part| part.kind == PartKind::Polygon);
            Some((row, polygons.find_map(|polygon| find_problem(self, polygon))?))
        });
        let (first, problem) = flawed.next()?;
        Some(ShapeWarning {
            rows: Some((first, 1 + flawed.count())),
            problem,
        })
    }

    /// Compares each edge with those that begin within its longitudes. `geo`'s own sweep recurses for each edge.
    fn find_crossing(&self, polygon: &Part) -> Option<String> {
        let west = |line: &Line| line.start.x.min(line.end.x);
        let mut lines: Vec<Line> = self.edges_of(polygon).map(|edge| self.line(edge)).collect();
        lines.sort_unstable_by(|one, other| west(one).total_cmp(&west(other)));
        let pairs = lines.iter().enumerate().flat_map(|(index, line)| {
            let east = line.start.x.max(line.end.x);
            let others = lines[index + 1..].iter().take_while(move |other| west(other) <= east);
            others.map(move |other| (*line, *other))
        });
        let (line, _) = pairs
            .take(PAIRS_PER_EDGE * lines.len())
            .find(|(line, other)| line_intersection(*line, *other).is_some_and(|meeting| meeting.is_proper()))?;
        Some(format!(
            "crosses itself near ({:.6}, {:.6}); what lies within an even number of its outlines counts as outside",
            line.start.x, line.start.y
        ))
    }

    /// An edge from −180° to 180° is meant as it is: it closes a shape that goes round the Earth.
    fn find_long_edge(&self, polygon: &Part) -> Option<String> {
        let mut lines = self.edges_of(polygon).map(|edge| self.line(edge));
        let line = lines.find(|line| line.dx().abs() > 180.0 && line.dx().abs() < 360.0)?;
        let west = line.start.x.min(line.end.x);
        Some(format!(
            "has an edge from longitude {} to {}, which goes the long way round the Earth; to cross the antimeridian, \
             cut the shape there, or write {} for {west}",
            line.start.x,
            line.end.x,
            west + 360.0
        ))
    }

    fn line(&self, edge: u32) -> Line {
        let (from, to) = self.edge(edge);
        Line::new(from, to)
    }
}

fn suspect_swap(bounds: Rect) -> Option<String> {
    let would_fit_swapped = bounds.min().x > ANTARCTIC && bounds.max().x <= 90.0;
    let Coord { x, y } = bounds.center();
    (bounds.max().y < ANTARCTIC && would_fit_swapped).then(|| {
        format!(
            "lies in the Antarctic, around longitude {x:.2} and latitude {y:.2}, so latitude and longitude seem to be \
             swapped; the longitude comes first"
        )
    })
}
