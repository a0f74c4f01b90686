//! From the changes to a query's rows to what it emits.

use crate::board::Board;
use crate::row::Copies;
use bytes::Bytes;
use foldhash::HashMap;
use gridtide_instants::{Failure, MAX_RESULT_ROWS, check_result_bytes};
use gridtide_language::graph::Emission;
use gridtide_language::sql::SqlQuery;
use gridtide_model::{GraphResult, ResultKind};
use gridtide_rdf::Table;

/// A table begins with room for a top ten.
const USUAL_ROWS: usize = 10;

pub(crate) struct Emitter {
    emission: Emission,
    width: usize,
    /// Whether an instant has a result only if the rows have changed.
    follows_events: bool,
    /// For RSTREAM: the present rows, encoded.
    table: Bytes,
}

impl Emitter {
    pub fn new(query: &SqlQuery) -> Emitter {
        Emitter {
            emission: query.emission,
            width: query.columns.len(),
            follows_events: crate::follows_events(query),
            table: Bytes::new(),
        }
    }

    /// A board that has what [`Emitter::emit`] needs.
    pub fn board_for(query: &SqlQuery) -> Board {
        Board::new(query.limit, query.emission == Emission::Whole)
    }

    /// Settles the board, and gives the result of an instant. One that is not wanted gives a baseline.
    #[inline]
    pub fn emit(&mut self, board: &mut Board, is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        let changes = board.settle();
        if changes.is_empty() && is_wanted && self.follows_events {
            return Ok(None);
        }
        self.result_of(&changes, board.rows(), is_wanted)
    }

    /// As [`Emitter::emit`], where nothing but the changes is known. That does for ISTREAM and DSTREAM, and for no rows.
    pub fn emit_changes(&mut self, changes: &[Copies], is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        self.result_of(changes, std::iter::empty(), is_wanted)
    }

    /// Under RSTREAM: the rows of the last result.
    pub fn rows(&self) -> Bytes {
        self.table.clone()
    }

    fn result_of<'a>(
        &mut self,
        changes: &[Copies],
        rows: impl Iterator<Item = &'a Copies>,
        is_wanted: bool,
    ) -> Result<Option<GraphResult>, Failure> {
        let before = self.table.clone();
        let table = match self.emission {
            Emission::Whole if changes.is_empty() => before.clone(),
            Emission::Whole => {
                self.table = self.encode(rows)?;
                self.table.clone()
            }
            _ if !is_wanted => Bytes::new(),
            Emission::Added => self.encode(net(changes, 1).iter())?,
            Emission::Removed => self.encode(net(changes, -1).iter())?,
        };
        let kind = if !is_wanted {
            ResultKind::Baseline
        } else if self.follows_events && table == before {
            return Ok(None);
        } else if table.is_empty() && before.is_empty() {
            ResultKind::Quiet
        } else {
            ResultKind::Shown
        };
        Ok(Some(GraphResult {
            kind,
            table,
            ..GraphResult::default()
        }))
    }

    /// Rows that look the same give the same bytes, whatever they were sorted by.
    fn encode<'a>(&self, rows: impl Iterator<Item = &'a Copies>) -> Result<Bytes, Failure> {
        let mut table = Table {
            width: self.width,
            terms: Vec::with_capacity(USUAL_ROWS * self.width),
            cells: Vec::with_capacity(USUAL_ROWS * self.width),
            counts: Vec::with_capacity(USUAL_ROWS),
        };
        let mut previous = None;
        let mut total = 0;
        let mut bytes = 0;
        for Copies { row, count } in rows {
            total += count;
            if previous.replace(row.shown()) == Some(row.shown())
                && let Some(last) = table.counts.last_mut()
            {
                *last += count;
                continue;
            }
            bytes += row.shown().len();
            check_result_bytes(bytes)?;
            table.counts.push(*count);
            for term in row.terms() {
                if term.is_empty() {
                    table.cells.push(0);
                } else {
                    table.terms.push(term);
                    table.cells.push(table.terms.len() as u32);
                }
            }
        }
        if total > MAX_RESULT_ROWS {
            return Err(Failure(format!(
                "a result has {total} rows, and the limit is {MAX_RESULT_ROWS}; add a LIMIT, or write SELECT ISTREAM"
            )));
        }
        Ok(table.encode().into())
    }

    pub fn bytes(&self) -> usize {
        self.table.len()
    }
}

/// The rows that came, or for a negative sign the rows that went. A row that only moved in the order did neither.
fn net(changes: &[Copies], sign: i64) -> Vec<Copies> {
    let mut left: HashMap<&[u8], i64> = HashMap::default();
    for change in changes {
        *left.entry(change.row.shown()).or_default() += sign * change.count;
    }
    let mut rows = Vec::new();
    for change in changes.iter().filter(|change| sign * change.count > 0) {
        if let Some(count) = left.remove(change.row.shown()).filter(|count| *count > 0) {
            let row = change.row.clone();
            rows.push(Copies { row, count });
        }
    }
    rows
}
