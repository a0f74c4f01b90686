//! The parser that decides what a row means.

use crate::input::field::DEBS_FIELDS;
use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};
use gridtide_engine::Trip;
use gridtide_language::Zone;

pub(super) struct PlainParser {
    zone: Zone,
    /// Building one takes a while, and most blocks need none.
    splitter: Option<csv_core::Reader>,
    unquoted: Vec<u8>,
    ends: Vec<usize>,
}

impl PlainParser {
    pub fn new(zone: Zone) -> PlainParser {
        PlainParser { zone, splitter: None, unquoted: Vec::new(), ends: Vec::new() }
    }

    /// Reads a line without its newline. A blank one is no row.
    pub fn parse(&mut self, line: &[u8]) -> Result<Option<Trip>, String> {
        let fields = self.split(line.trim_ascii_end())?;
        if self.unquoted.trim_ascii().is_empty() {
            return Ok(None);
        }
        if fields != DEBS_FIELDS.len() {
            return Err(format!("it has {fields} fields, not {}", DEBS_FIELDS.len()));
        }
        let (mut trip, mut start) = (Trip::default(), 0);
        for (field, end) in DEBS_FIELDS.iter().zip(&self.ends) {
            field.read(&self.unquoted[start..*end], &mut self.zone, &mut trip)?;
            start = *end;
        }
        Ok(Some(trip))
    }

    /// Fills `unquoted` and `ends`, and returns the number of fields.
    fn split(&mut self, line: &[u8]) -> Result<usize, String> {
        if memchr::memchr_iter(b'"', line).count() % 2 == 1 {
            return Err("a quote is never closed".to_owned());
        }
        let splitter =
            self.splitter.get_or_insert_with(|| ReaderBuilder::new().terminator(Terminator::Any(b'\n')).build());
        splitter.reset();
        self.unquoted.resize(line.len() + 1, 0);
        self.ends.resize(line.len() + 2, 0);
        let (_, _, written, fields) = splitter.read_record(line, &mut self.unquoted, &mut self.ends);
        let (last, ..) = splitter.read_record(&[], &mut self.unquoted[written..], &mut self.ends[fields..]);
        self.unquoted.truncate(written);
        Ok(fields + usize::from(last == ReadRecordResult::Record))
    }
}
