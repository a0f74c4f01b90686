//! What every result in JSON begins with, and a cell query's results as JSON lines and as GeoJSON.

use super::geojson::{FeatureWriter, Features, Geometry};
use super::subject::Subject;
use super::text::Text;
use gridtide_cells::{Candidate, Cell, CellQuery, Grid, Measure, QueryResult};
use gridtide_model::{Millis, TimeWriter, format_cursor};

/// The members that say which result an object is of.
#[derive(Clone, Copy)]
pub(crate) struct Heading<'a> {
    pub query: &'a str,
    pub cursor: &'a str,
    /// [`Millis::NEVER`] if the query has had no result yet.
    pub time: Millis,
}

impl Heading<'_> {
    pub fn write(self, out: &mut Vec<u8>) -> &mut Vec<u8> {
        self.write_with(out, &mut TimeWriter::default())
    }

    fn write_with<'a>(self, out: &'a mut Vec<u8>, times: &mut TimeWriter) -> &'a mut Vec<u8> {
        json_string(out.put("\"query\":"), self.query);
        out.put(",\"cursor\":\"").put(self.cursor).put("\",");
        self.write_time_with(out, times)
    }

    pub fn write_time(self, out: &mut Vec<u8>) -> &mut Vec<u8> {
        self.write_time_with(out, &mut TimeWriter::default())
    }

    fn write_time_with<'a>(self, out: &'a mut Vec<u8>, times: &mut TimeWriter) -> &'a mut Vec<u8> {
        if self.time == Millis::NEVER {
            return out.put("\"time\":null");
        }
        times.write_rfc3339(out.put("\"time\":\""), self.time);
        out.put("\"")
    }
}

pub(crate) fn json_string<'a>(out: &'a mut Vec<u8>, text: &str) -> &'a mut Vec<u8> {
    serde_json::to_writer(&mut *out, text).expect("writing to memory cannot fail");
    out
}

pub(crate) fn write_line(out: &mut Vec<u8>, subject: &Subject, times: &mut TimeWriter, result: &QueryResult) {
    let CellQuery { measure, grid, .. } = subject.query;
    let heading = Heading {
        query: &subject.name,
        cursor: &format_cursor(result.cause.position),
        time: result.cause.time,
    };
    heading.write_with(out.put("{"), times);
    out.put(",\"rows\":[");
    for (index, row) in result.rows.iter().enumerate() {
        out.put(if index == 0 { "{" } else { ",{" });
        write_figures(out, measure, row);
        if let Measure::Trips { .. } = measure {
            write_centre(out, "from_", grid, row.cell);
            write_centre(out, "to_", grid, row.destination);
        } else {
            write_centre(out, "", grid, row.cell);
        }
        out.put("}");
    }
    out.put("]}\n");
}

/// Routes are lines between centres, and areas are squares. Zones have no geometry.
pub(crate) fn write_geojson(out: &mut Vec<u8>, features: Features, subject: &Subject, result: &QueryResult) {
    let CellQuery { measure, grid, .. } = subject.query;
    let cursor = format_cursor(result.cause.position);
    let heading = Heading {
        query: &subject.name,
        cursor: &cursor,
        time: result.cause.time,
    };
    let mut writer = FeatureWriter::begin(out, features, heading);
    for row in &result.rows {
        let geometry = match (grid, measure) {
            (None, _) => Geometry::None,
            (Some(grid), Measure::Trips { .. }) => {
                Geometry::Line([grid.centre(row.cell), grid.centre(row.destination)])
            }
            (Some(grid), _) => Geometry::Polygon(grid.corners(row.cell).to_vec()),
        };
        writer.add(out, &geometry, |out| write_figures(out, measure, row));
    }
    writer.end(out);
}

fn write_figures(out: &mut Vec<u8>, measure: Measure, row: &Candidate) {
    match measure {
        Measure::Trips { .. } => {
            out.put("\"from\":\"").cell(row.cell);
            out.put("\",\"to\":\"").cell(row.destination);
            out.put("\",\"trips\":").count(row.amount);
        }
        Measure::Profit { .. } => {
            out.put("\"cell\":\"").cell(row.cell);
            out.put("\",\"median_profit\":").float(row.median_profit());
        }
        Measure::Profitability { .. } => {
            out.put("\"cell\":\"").cell(row.cell);
            out.put("\",\"empty_taxis\":").count(row.divisor);
            out.put(",\"median_profit\":").float(row.median_profit());
            out.put(",\"profitability\":").float(row.profitability());
        }
    }
}

/// A zone has no centre, so nothing is written for it.
fn write_centre(out: &mut Vec<u8>, prefix: &str, grid: Option<Grid>, cell: Cell) {
    let Some(grid) = grid else { return };
    let centre = grid.centre(cell);
    out.put(",\"").put(prefix).put("latitude\":").degrees(centre.latitude);
    out.put(",\"").put(prefix).put("longitude\":").degrees(centre.longitude);
}
