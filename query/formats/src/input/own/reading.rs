//! Turns the rows of a chunk into events of a stream's columns.
//!
//! Chunks are parsed side by side, but a column's type must not depend on which thread met it first. So a chunk that
//! meets a new column is *deferred*: it is surveyed and parsed again when its turn comes, on the thread that takes it.

use super::inference::Survey;
use super::records::Records;
use super::rows::{Rows, Selection};
use crate::input::advice::{Channel, listed};
use crate::input::bulk::Processor;
use crate::input::chunk::{Chunk, Deferred};
use crate::input::notation::Notation;
use crate::input::time::DateFormat;
use crate::input::trips::naming::is_station;
use gridtide_model::{StreamColumns, ValueType, same_name};
use std::sync::{Arc, Mutex, MutexGuard};

/// A stream's columns, with those that its input has shown so far. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct KnownColumns(Arc<Mutex<StreamColumns>>);

impl KnownColumns {
    pub fn new(columns: StreamColumns) -> KnownColumns {
        KnownColumns(Arc::new(Mutex::new(columns)))
    }

    pub fn now(&self) -> StreamColumns {
        self.lock().clone()
    }

    /// A column that the stream cannot have is left out.
    pub(crate) fn add_texts(&self, names: &[&str]) {
        for name in names {
            let _ = self.lock().add(name, Some(ValueType::Text));
        }
    }

    fn lock(&self) -> MutexGuard<'_, StreamColumns> {
        self.0.lock().expect("no holder of the lock panics")
    }
}

/// What the rows are read as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Events of their own. A value that does not fit rejects its row.
    Events { needs_time: bool },
    /// The other columns of the trips that a chunk has already. They never cost a trip: a value that does not fit is NULL.
    BesideTrips,
}

/// Why an input's first rows do not make a stream of their own columns.
pub(crate) enum Unfit {
    /// Later rows may yet show a time.
    NoTime(String),
    Ever(String),
}

#[derive(Clone)]
pub(crate) struct ColumnReader {
    pub known: KnownColumns,
    pub purpose: Purpose,
    pub dates: DateFormat,
    pub channel: Channel,
}

impl ColumnReader {
    pub fn survey(&self, records: &mut dyn Records) -> Survey {
        Survey::of(records, &self.known.now(), &self.dates)
    }

    /// Adds the columns that a survey has found. One that the stream cannot have is left out, and its rows say why.
    pub fn learn(&self, survey: &Survey) {
        self.add_columns(survey, &mut self.known.lock());
    }

    fn add_columns(&self, survey: &Survey, columns: &mut StreamColumns) {
        let of_trips = StreamColumns::default().visible();
        for column in survey.new_columns() {
            let is_of_trips = || of_trips.iter().any(|own| same_name(&own.name, &column.name));
            let kind = match self.purpose {
                Purpose::BesideTrips if is_of_trips() => continue,
                // The ids of stations may look like numbers for long, and `5980.10` is not `5980.1`.
                Purpose::BesideTrips if is_station(&column.name) => Some(ValueType::Text),
                _ => column.kind,
            };
            let _ = columns.add(&column.name, kind);
        }
    }

    /// Makes the stream one of its own columns, going by the first rows of an input. After an error it is as it was.
    pub fn adopt(&self, survey: &Survey) -> Result<(), Unfit> {
        let mut known = self.known.lock();
        let mut columns = known.clone();
        let needs_time = self.purpose == Purpose::Events { needs_time: true };
        self.add_columns(survey, &mut columns);
        let timestamps = |columns: &StreamColumns| {
            let is_timestamp = |kind: Option<ValueType>| kind == Some(ValueType::Timestamp);
            columns.list.iter().filter(|column| is_timestamp(column.kind)).count()
        };
        if timestamps(&columns) == 0 {
            for name in survey.stand_ins_for_time() {
                if let Some(index) = columns.position(name) {
                    columns.list[index].kind = Some(ValueType::Timestamp);
                }
            }
        }
        let listed = || listed(survey.names());
        match (columns.choose_time(self.channel.name_time_column()), &columns.time) {
            _ if !needs_time => {}
            (Err(problem), _) if timestamps(&columns) > 1 => return Err(Unfit::Ever(problem)),
            (Err(_), _) if self.dates.has_pattern() => {
                let problem = format!("no column follows the date format that was given. {}", listed());
                return Err(Unfit::NoTime(problem));
            }
            (Err(problem), _) => return Err(Unfit::NoTime(format!("{problem}. {}", listed()))),
            (Ok(()), Some(time)) if !survey.names().any(|name| same_name(name, time)) => {
                let problem = format!("it has no column {time:?}, which is its stream's time. {}", listed());
                return Err(Unfit::NoTime(problem));
            }
            (Ok(()), _) => {}
        }
        columns.is_own = true;
        *known = columns;
        Ok(())
    }

    /// Fills in `chunk` from its records. An error is about the whole input.
    pub fn read(&self, chunk: Chunk, records: Box<dyn Records>, notation: Notation) -> Result<Chunk, String> {
        self.read_or_defer(chunk, records, notation, true)
    }

    fn read_or_defer(
        &self,
        mut chunk: Chunk,
        mut records: Box<dyn Records>,
        notation: Notation,
        may_defer: bool,
    ) -> Result<Chunk, String> {
        let mut columns = self.known.now();
        if self.purpose == Purpose::BesideTrips {
            // The trips have brought these themselves.
            columns
                .list
                .retain(|column| !gridtide_model::ZONE_TEXT_COLUMNS.contains(&column.name.as_str()));
        }
        let mut rows = Rows::new(columns, records.rows().len(), notation.clone(), may_defer);
        let selection = match self.purpose {
            Purpose::Events { needs_time } => Selection::Events { needs_time },
            Purpose::BesideTrips => Selection::Beside(&chunk.places),
        };
        rows.read(records.as_mut(), selection, Processor::default())?;
        if rows.has_met_news {
            let reader = self.clone();
            return Ok(Chunk::of_deferred(Deferred::new(move || {
                reader.learn(&reader.survey(records.as_mut()));
                reader.read_or_defer(chunk, records, notation, false)
            })));
        }
        chunk.text = records.take_text();
        if self.purpose == Purpose::BesideTrips {
            Arc::make_mut(&mut chunk.events).join_columns(rows.writer.into_batch());
        } else {
            chunk.lines = chunk.lines.max(records.rows().end as u64);
            chunk.places = rows.places;
            chunk.unreadable.extend(rows.unreadable);
            chunk.events = Arc::new(rows.writer.into_batch());
        }
        Ok(chunk)
    }
}
