//! The description of a cell query that comes before its results.

use super::geojson::{Detail, Geometry};
use super::zones::{KnownZones, Zones};
use gridtide_cells::{Cell, CellQuery, Grid};
use gridtide_language::Zone;
use gridtide_model::Point;

/// What a cell query's results are of.
#[derive(Clone, Debug)]
pub struct Subject {
    pub name: String,
    pub query: CellQuery,
    /// The time zone of the query's stream.
    pub zone: Zone,
    /// The table that names the stream's zones, if it has one.
    pub zones: Option<Zones>,
}

impl Subject {
    /// Whether each cell of a result comes with a name, which may be null.
    pub(crate) fn has_names(&self) -> bool {
        self.zones.is_some() && self.query.grid.is_none()
    }

    /// What is known of its cells, for one result.
    pub(crate) fn cells(&self) -> Cells {
        match self.query.grid {
            Some(grid) => Cells::Squares(grid),
            None => Cells::Zones(self.zones.as_ref().and_then(Zones::now)),
        }
    }
}

pub(crate) enum Cells {
    Squares(Grid),
    Zones(Option<KnownZones>),
}

impl Cells {
    #[inline]
    pub fn centre(&self, cell: Cell) -> Option<Point> {
        match self {
            Cells::Squares(grid) => Some(grid.centre(cell)),
            Cells::Zones(zones) => zones.as_ref()?.centre(&cell.to_string()),
        }
    }

    pub fn name(&self, cell: Cell) -> Option<String> {
        match self {
            Cells::Squares(_) => None,
            Cells::Zones(zones) => zones.as_ref()?.name(&cell.to_string()),
        }
    }

    pub fn outline(&self, cell: Cell, detail: Detail) -> Option<Geometry> {
        match (self, detail) {
            (Cells::Squares(grid), _) => Some(Geometry::Polygon(grid.corners(cell).to_vec())),
            (Cells::Zones(_), Detail::Centres) => self.centre(cell).map(Geometry::Point),
            (Cells::Zones(zones), Detail::Shapes) => zones.as_ref()?.geometry(&cell.to_string()).map(Geometry::Shape),
        }
    }
}
