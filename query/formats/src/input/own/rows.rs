//! Writes rows into a batch of a stream's columns: most lines of text a column at a time, and any other row by its values.

use super::columns::Columns;
use super::raw::Raw;
use super::records::{LineRecords, Records, RowFormat};
use crate::input::bulk::{Processor, Run, Tiles};
use crate::input::chunk::{Place, Unreadable};
use crate::input::notation::{Flaw, Notation};
use gridtide_model::{EventBatch, RowWriter, StreamColumn, StreamColumns, same_bytes, same_name};
use std::collections::HashMap;
use std::sync::LazyLock;

/// Finds a column by its name. Rows mostly have their names in one order, which saves looking each up.
#[derive(Default)]
struct Names {
    /// The names of the last row in order, each with its column.
    last_row: Vec<(String, Option<usize>)>,
    by_spelling: HashMap<String, Option<usize>>,
}

impl Names {
    /// The column of a row's value that comes after `turn` others.
    #[inline]
    fn find(&mut self, turn: usize, name: &str, columns: &StreamColumns) -> Option<usize> {
        if let Some((last, column)) = self.last_row.get(turn)
            && same_bytes(last.as_bytes(), name.as_bytes())
        {
            return *column;
        }
        let column = match self.by_spelling.get(name) {
            Some(column) => *column,
            None => *self
                .by_spelling
                .entry(name.to_owned())
                .or_insert(columns.position(name)),
        };
        self.last_row
            .resize_with(self.last_row.len().max(turn + 1), Default::default);
        name.clone_into(&mut self.last_row[turn].0);
        self.last_row[turn].1 = column;
        column
    }
}

/// Which rows are read, and as what.
#[derive(Clone, Copy)]
pub(super) enum Selection<'a> {
    /// All, as events. A value that does not fit rejects its row.
    Events { needs_time: bool },
    /// The records that the trips at these places were read from. A value that does not fit is NULL.
    Beside(&'a [Place]),
}

impl Selection<'_> {
    fn has(self, row: usize) -> bool {
        match self {
            Selection::Events { .. } => true,
            Selection::Beside(trips) => trips.binary_search(&Place::within_chunk(row as u64)).is_ok(),
        }
    }

    fn has_all(self, rows: std::ops::Range<usize>) -> bool {
        let Selection::Beside(trips) = self else { return true };
        let trips_before = |row: usize| trips.partition_point(|place| place.line < row as u64);
        trips_before(rows.end) - trips_before(rows.start) == rows.len()
    }
}

/// What the rows of one chunk turn out to be.
pub(super) struct Rows {
    columns: StreamColumns,
    /// The index of the time column.
    time: Option<usize>,
    names: Names,
    notation: Notation,
    pub writer: RowWriter,
    pub places: Vec<Place>,
    pub unreadable: Vec<Unreadable>,
    may_defer: bool,
    /// Set at a value whose column has no type yet, if the chunk may be deferred. The rows are then of no use.
    pub has_met_news: bool,
}

impl Rows {
    pub fn new(columns: StreamColumns, rows: usize, notation: Notation, may_defer: bool) -> Rows {
        Rows {
            writer: RowWriter::new(&columns.list, rows.min(EventBatch::MAX_PUBLISHED)),
            time: columns.time_position(),
            columns,
            names: Names::default(),
            notation,
            places: Vec::new(),
            unreadable: Vec::new(),
            may_defer,
            has_met_news: false,
        }
    }

    #[inline]
    fn set(&mut self, turn: usize, name: &str, raw: Raw) -> Result<(), Flaw> {
        if let Raw::Null = raw {
            return Ok(());
        }
        let column = self.names.find(turn, name, &self.columns);
        let Some((column, Some(kind))) = column.map(|index| (index, self.columns.list[index].kind)) else {
            self.has_met_news = self.may_defer;
            return Err(self.no_room_for(name));
        };
        if let Some(datum) = raw.read(name, kind, &mut self.notation)? {
            self.writer.set(column, &datum);
        }
        Ok(())
    }

    #[cold]
    fn no_room_for(&self, name: &str) -> Flaw {
        let problem = self.columns.check_room_for(name).err();
        let too_many = || {
            format!(
                "it has more than the {} columns that a stream may have",
                StreamColumns::MAX
            )
        };
        Flaw::Unreadable(problem.unwrap_or_else(too_many))
    }

    /// Stops at a value whose column is news. An error is about the whole input.
    pub fn read(
        &mut self,
        records: &mut dyn Records,
        selection: Selection,
        processor: Processor,
    ) -> Result<(), String> {
        // Without a time, a line could not be told from a blank one or the header.
        let is_timed = self.time.is_some() || matches!(selection, Selection::Beside(_));
        if is_timed && let Some(lines) = records.as_lines() {
            return self.read_tiles(lines, selection, processor);
        }
        for row in records.rows() {
            self.read_row(records, row, selection)?;
        }
        Ok(())
    }

    fn read_tiles(
        &mut self,
        records: &mut LineRecords,
        selection: Selection,
        processor: Processor,
    ) -> Result<(), String> {
        let time = match selection {
            Selection::Events { .. } => self.time,
            Selection::Beside(_) => None,
        };
        let mut tiles = Tiles::new(processor, records.start(), records.rows().start);
        while !self.has_met_news {
            let shape_of = |line: &[u8]| {
                let (shape, names) = records.format.shape_of(line)?;
                Some((shape, Columns::new(names, &self.columns)?))
            };
            if !tiles.advance(&records.text, shape_of) {
                break;
            }
            let Tiles {
                tile,
                shape,
                lines_before,
                ..
            } = &mut tiles;
            let first = *lines_before;
            if !selection.has_all(first..first + tile.lines()) {
                for (is_fit, row) in tile.are_fit.iter_mut().zip(first..) {
                    *is_fit &= selection.has(row);
                }
            }
            if let Some((shape, columns)) = shape
                && tile.has_fit_lines()
            {
                columns.convert(tile, &records.text, shape, &mut self.notation);
                if let Some(time) = time {
                    columns.require(tile, time);
                }
            }
            for run in tile.runs() {
                match run {
                    Run::Unfit(line) => self.read_row(records, first + line, selection)?,
                    Run::Fit(lines) => {
                        let (_, columns) = shape.as_ref().expect("fit lines have a shape");
                        columns.add_to(&mut self.writer, &records.text, lines.clone());
                        self.writer.finish_rows(lines.len(), time);
                        self.places
                            .extend(lines.map(|line| Place::within_chunk((first + line) as u64)));
                    }
                }
            }
        }
        Ok(())
    }

    fn read_row(&mut self, records: &mut dyn Records, row: usize, selection: Selection) -> Result<(), String> {
        match selection {
            _ if self.has_met_news || !selection.has(row) => {}
            Selection::Events { needs_time } => self.read_event(records, row, needs_time)?,
            Selection::Beside(_) => self.read_beside(records, row),
        }
        if self.has_met_news {
            self.writer.abandon_row();
        }
        Ok(())
    }

    fn read_event(&mut self, records: &mut dyn Records, row: usize, needs_time: bool) -> Result<(), String> {
        let place = Place::within_chunk(row as u64);
        let mut turns = 0..;
        let outcome = records.read(row, &mut |name, raw| self.set(turns.next().unwrap_or(0), name, raw));
        let reason = match outcome {
            _ if self.has_met_news => return Ok(()),
            Ok(false) => return Ok(()),
            Ok(true) if needs_time && !self.writer.has_time(self.time) => {
                format!(
                    "its time, {}, is missing",
                    self.columns.time.as_deref().unwrap_or("a timestamp")
                )
            }
            Ok(true) => {
                self.writer.finish_row(self.time);
                self.places.push(place);
                return Ok(());
            }
            Err(Flaw::Unreadable(reason)) => reason,
            Err(Flaw::Ambiguous(problem)) => return Err(problem),
        };
        self.writer.abandon_row();
        let text = records.text_of(row);
        self.unreadable.push(Unreadable { place, reason, text });
        Ok(())
    }

    fn read_beside(&mut self, records: &mut dyn Records, row: usize) {
        static OF_TRIPS: LazyLock<Vec<StreamColumn>> = LazyLock::new(|| StreamColumns::default().visible());
        let is_of_trips = |name: &str| OF_TRIPS.iter().any(|own| same_name(&own.name, name));
        let mut turns = 0..;
        // The trip has been read from this row, so a flaw is only in a value, which then stays NULL.
        let _ = records.read(row, &mut |name, raw| {
            let had_met_news = self.has_met_news;
            if self.set(turns.next().unwrap_or(0), name, raw).is_err() && is_of_trips(name) {
                self.has_met_news = had_met_news;
            }
            Ok(())
        });
        self.writer.finish_row(None);
    }
}

/// Gathers rows that have only known columns and no flaw, one line at a time.
pub(crate) struct RowCollector {
    rows: Rows,
    needs_time: bool,
}

impl RowCollector {
    pub fn new(columns: StreamColumns, capacity: usize, notation: Notation, needs_time: bool) -> RowCollector {
        RowCollector {
            rows: Rows::new(columns, capacity, notation, false),
            needs_time,
        }
    }

    /// Adds the row on a line, and tells whether it could. A stream that has a time column takes no row without that here.
    #[inline]
    pub fn add(&mut self, format: &mut dyn RowFormat, line: &[u8]) -> bool {
        let rows = &mut self.rows;
        let mut turn = 0;
        let mut has_value = false;
        let outcome = format.read(line, &mut |name, raw| {
            has_value |= !matches!(raw, Raw::Null);
            turn += 1;
            rows.set(turn - 1, name, raw)
        });
        let is_timed_as_needed = rows.writer.has_time(rows.time) || rows.time.is_none() && !self.needs_time;
        let is_whole = matches!(outcome, Ok(true)) && has_value && is_timed_as_needed;
        if is_whole {
            rows.writer.finish_row(rows.time);
        } else {
            rows.writer.abandon_row();
        }
        is_whole
    }

    pub fn take_events(&mut self) -> EventBatch {
        let fresh = RowWriter::new(&self.rows.columns.list, 0);
        std::mem::replace(&mut self.rows.writer, fresh).into_batch()
    }
}
