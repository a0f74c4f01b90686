//! CSV: a header, and a line for each row of each result.

use super::csv_field::CsvText;
use super::subject::Subject;
use super::text::Text;
use gridtide_cells::{Candidate, Cell, CellQuery, Grid, Measure, QueryResult};
use gridtide_language::TimeWriter;
use gridtide_model::format_cursor;

const ROUTE_COLUMNS: &str = ",from,to,trips,from_latitude,from_longitude,to_latitude,to_longitude";
const AREA_COLUMNS: &str = ",cell,empty_taxis,median_profit,profitability,latitude,longitude";

/// Which groups of columns a file has. It has both where routes and areas share it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Columns {
    routes: bool,
    areas: bool,
}

impl Columns {
    pub fn with(self, measure: Measure) -> Columns {
        match measure {
            Measure::Trips { .. } => Columns { routes: true, ..self },
            Measure::Profitability { .. } | Measure::Profit { .. } => Columns { areas: true, ..self },
        }
    }

    pub fn write_header(self, out: &mut Vec<u8>) {
        out.put("query,cursor,time,rank");
        if self.routes {
            out.put(ROUTE_COLUMNS);
        }
        if self.areas {
            out.put(AREA_COLUMNS);
        }
        out.put("\n");
    }
}

pub(crate) fn write(
    out: &mut Vec<u8>,
    columns: Columns,
    text: CsvText,
    subject: &Subject,
    times: &mut TimeWriter,
    result: &QueryResult,
) {
    let mut start = Vec::new();
    text.write(&mut start, &subject.name);
    start.put(",").put(&format_cursor(result.cause.position)).put(",");
    times.write_rfc3339(&mut start, result.cause.time);

    for (row, rank) in result.rows.iter().zip(1u64..) {
        out.extend_from_slice(&start);
        out.put(",").count(rank);
        match subject.query.measure {
            Measure::Trips { .. } => {
                write_route(out, subject.query.grid, row);
                if columns.areas {
                    write_blanks(out, AREA_COLUMNS);
                }
            }
            Measure::Profitability { .. } | Measure::Profit { .. } => {
                if columns.routes {
                    write_blanks(out, ROUTE_COLUMNS);
                }
                write_area(out, &subject.query, row);
            }
        }
        out.put("\n");
    }
}

// Each of these writes some fields, with a comma before each.

fn write_route(out: &mut Vec<u8>, grid: Option<Grid>, route: &Candidate) {
    out.put(",").cell(route.cell);
    out.put(",").cell(route.destination);
    out.put(",").count(route.amount);
    write_centre(out, grid, route.cell);
    write_centre(out, grid, route.destination);
}

fn write_area(out: &mut Vec<u8>, query: &CellQuery, area: &Candidate) {
    out.put(",").cell(area.cell);
    if let Measure::Profit { .. } = query.measure {
        // This measure has no empty taxis and no profitability.
        out.put(",,").float(area.median_profit()).put(",");
    } else {
        out.put(",").count(area.divisor);
        out.put(",").float(area.median_profit());
        out.put(",").float(area.profitability());
    }
    write_centre(out, query.grid, area.cell);
}

/// A zone has no centre, so its two fields are blank.
fn write_centre(out: &mut Vec<u8>, grid: Option<Grid>, cell: Cell) {
    let Some(grid) = grid else {
        out.put(",,");
        return;
    };
    let centre = grid.centre(cell);
    out.put(",").degrees(centre.latitude);
    out.put(",").degrees(centre.longitude);
}

/// A blank field for each column of `group`.
fn write_blanks(out: &mut Vec<u8>, group: &str) {
    out.extend(group.bytes().filter(|byte| *byte == b','));
}
