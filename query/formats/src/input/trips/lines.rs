//! Reads the lines of a chunk as trips: most a column at a time, and the others by their format's plain reader.

use super::field::{Draft, Field, Role};
use super::layout::Layout;
use super::rows::Rows;
use crate::encoding::utf8_or_windows_1252;
use crate::input::bulk::{Fields, IsoTimes, NumberColumn, Processor, Run, Shape, Tile, Tiles};
use crate::input::chunk::{Chunk, Place};
use crate::input::notation::{Flaw, Notation};
use crate::input::wanted::WantedColumns;
use gridtide_cells::Cell;
use gridtide_model::{Decimal, Label, LabelWriter, MISSING, Number, Text, TripColumns};
use std::ops::Range;

/// A little less than the usual line, to size the columns.
const SHORT_LINE_BYTES: usize = 128;

/// The fields that each column of a shape holds.
pub(crate) type Roles = Vec<Vec<Role>>;

/// One format's way with the lines of one chunk.
pub(crate) trait TripLines {
    fn layout(&self) -> &Layout;
    /// Whether any line could have the field with this name.
    fn may_have(&self, field: &str) -> bool;
    /// The shape that other lines are expected to have, going by this one.
    fn shape_of(&mut self, line: &[u8]) -> Option<(Shape, Roles)>;
    /// Decides what a line without its newline means. None if it is no row.
    fn read(&mut self, line: &[u8], notation: &mut Notation) -> Result<Option<Draft>, Flaw>;
}

/// How the lines of a chunk are to be read.
#[derive(Clone, Default)]
pub(crate) struct Reading {
    pub notation: Notation,
    pub wanted: WantedColumns,
    pub processor: Processor,
}

/// Fills in a chunk from its text, which has rows from `start` on. An error is about the whole input.
pub(crate) fn read_lines(
    format: &mut dyn TripLines,
    chunk: &mut Chunk,
    start: usize,
    reading: Reading,
) -> Result<(), String> {
    let Reading {
        mut notation,
        wanted,
        processor,
    } = reading;
    let text = &chunk.text[..];
    let is_kept = |name: &str| wanted.keeps(name, format.may_have(name));
    let mut rows = Rows::new(text.len() / SHORT_LINE_BYTES, is_kept);
    let mut columns = Columns::default();
    let mut tiles = Tiles::new(processor, start, chunk.lines as usize);
    while tiles.advance(text, |line| format.shape_of(line)) {
        let Tiles {
            tile,
            shape,
            lines_before,
            ..
        } = &mut tiles;
        if let Some((shape, roles)) = shape
            && tile.has_fit_lines()
        {
            let source = Source {
                text,
                shape,
                roles,
                layout: format.layout(),
            };
            columns.convert(tile, source, &rows.trips, &mut notation);
        }
        let place = |line: usize| Place::within_chunk((*lines_before + line) as u64);
        for run in tile.runs() {
            match run {
                Run::Fit(lines) => {
                    rows.places.extend(lines.clone().map(place));
                    columns.add_to(&mut rows.trips, text, lines, processor);
                }
                Run::Unfit(line) => {
                    let own = tile.line(text, line);
                    rows.add_line(format.read(own, &mut notation), place(line), own)?;
                }
            }
        }
    }
    chunk.lines = tiles.lines_before as u64;
    rows.fill(chunk);
    Ok(())
}

/// What a tile was cut of.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub text: &'a [u8],
    pub shape: &'a Shape,
    pub roles: &'a [Vec<Role>],
    pub layout: &'a Layout,
}

/// The trips of one tile. A field that its lines lack has no values.
#[derive(Default)]
pub(crate) struct Columns {
    numbers: [Vec<i64>; Number::COUNT],
    texts: [Option<Fields>; Text::COUNT],
    /// Buffers for the column that is being converted.
    fields: Fields,
    converted: NumberColumn,
    times: IsoTimes,
    draft: Draft,
}

impl Columns {
    /// Converts the columns that are `kept`, and checks the others. A line that has anything amiss becomes unfit.
    pub fn convert(&mut self, tile: &mut Tile, source: Source, kept: &TripColumns, notation: &mut Notation) {
        for values in &mut self.numbers {
            values.clear();
        }
        let mut has_text = [false; Text::COUNT];
        for (column, roles) in source.roles.iter().enumerate().filter(|(_, roles)| !roles.is_empty()) {
            tile.column(source.text, source.shape, column, &mut self.fields);
            for role in roles {
                match role.field {
                    Field::Number(number) => {
                        let is_kept = kept.keeps(number) || source.layout.derives_dropoff();
                        self.convert_numbers(tile, source.text, (*role, number), is_kept, notation);
                    }
                    Field::Text(text) => {
                        tile.limit_texts(&self.fields, Label::MAX_LEN);
                        self.fields.copy_to(self.texts[text as usize].get_or_insert_default());
                        has_text[text as usize] = true;
                    }
                }
            }
        }
        for (fields, _) in self.texts.iter_mut().zip(has_text).filter(|(_, has_text)| !has_text) {
            *fields = None;
        }
        self.complete_times(tile, source.layout);
    }

    fn convert_numbers(
        &mut self,
        tile: &mut Tile,
        text: &[u8],
        (role, number): (Role, Number),
        is_kept: bool,
        notation: &mut Notation,
    ) {
        let unread = if number.is_time() {
            self.times
                .read_column(tile.processor, text, &self.fields, notation, &mut self.converted.values)
        } else {
            self.read_numbers(tile.processor, text, (role, number), is_kept, notation)
        };
        for line in unread {
            let field = self.fields.get(text, line);
            self.draft.trip[number] = MISSING;
            if tile.are_fit[line] && !field.is_empty() {
                let is_read = notation.read(&[role], field, &mut self.draft).is_ok();
                let zone_texts = std::mem::take(&mut self.draft.zone_texts);
                tile.are_fit[line] = is_read && zone_texts == [None, None];
            }
            self.converted.values[line] = self.draft.trip[number];
        }
        std::mem::swap(&mut self.numbers[number as usize], &mut self.converted.values);
    }

    /// Returns the lines that are not plainly written.
    fn read_numbers(
        &mut self,
        processor: Processor,
        text: &[u8],
        (role, number): (Role, Number),
        is_kept: bool,
        notation: &Notation,
    ) -> Vec<usize> {
        let column = &mut self.converted;
        let mark = notation.decimal_mark();
        if role.has_free_zones() {
            // A number with a fraction is the name of a zone, and so are those that a trip's field cannot hold.
            column.convert(processor, text, &self.fields, mark, Decimal::PLACES);
            let is_zone = |value: i64| value % Decimal::UNIT == 0 && Cell::of_zone(value / Decimal::UNIT).is_some();
            let unread = (0..column.values.len())
                .filter(|line| !is_zone(column.values[*line]))
                .collect();
            for value in &mut column.values {
                *value /= Decimal::UNIT;
            }
            return unread;
        }
        // Only a coordinate can be out of range with so few digits.
        if number.is_coordinate() {
            column.convert(processor, text, &self.fields, mark, number.decimals());
            column.limit_to(processor, number.range());
        } else if is_kept {
            column.convert(processor, text, &self.fields, mark, number.decimals());
        } else {
            column.check(processor, text, &self.fields, mark);
        }
        column.unread().collect()
    }

    /// A line with no time may be blank, or the header again, so it becomes unfit.
    fn complete_times(&mut self, tile: &mut Tile, layout: &Layout) {
        let mut dropoffs = std::mem::take(&mut self.numbers[Number::DropoffTime as usize]);
        dropoffs.resize(tile.lines(), MISSING);
        if layout.derives_dropoff() {
            let [pickups, seconds] = [Number::PickupTime, Number::Seconds].map(|column| &self.numbers[column as usize]);
            for ((dropoff, pickup), seconds) in dropoffs.iter_mut().zip(pickups).zip(seconds) {
                *dropoff = Layout::dropoff_after(*pickup, *seconds).unwrap_or(*dropoff);
            }
        }
        for (is_fit, dropoff) in tile.are_fit.iter_mut().zip(&dropoffs) {
            *is_fit &= *dropoff != MISSING;
        }
        self.numbers[Number::DropoffTime as usize] = dropoffs;
    }

    /// Adds the trips of some lines that are fit.
    pub fn add_to(&self, trips: &mut TripColumns, text: &[u8], lines: Range<usize>, processor: Processor) {
        let numbers = |column: Number| self.numbers[column as usize].get(lines.clone()).unwrap_or_default();
        trips.extend(lines.len(), numbers, |column, mut labels| {
            let Some(fields) = &self.texts[column as usize] else {
                return;
            };
            processor.vectorise(
                #[inline(always)]
                || {
                    for field in fields.iter(text, lines.clone()) {
                        add_label(&mut labels, field);
                    }
                },
            );
        });
    }
}

#[inline(always)]
fn add_label(labels: &mut LabelWriter, field: &[u8]) {
    if let Ok(digits) = field.try_into()
        && let Some(hash) = Label::pack_hash(digits)
    {
        labels.push(&hash);
    } else if field.iter().all(u8::is_ascii_graphic) {
        labels.push(field);
    } else {
        let label = Label::new(&utf8_or_windows_1252(field.trim_ascii()));
        labels.push(label.expect("its length was checked").stored());
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::input::bulk::mangling::{mangled, notation};
    use gridtide_model::Trips;

    /// Counts the lines that a format reads plainly, and gives it all of them unless it `has_shapes`.
    struct Watched<'a> {
        format: &'a mut dyn TripLines,
        has_shapes: bool,
        plain_lines: usize,
    }

    impl TripLines for Watched<'_> {
        fn layout(&self) -> &Layout {
            self.format.layout()
        }

        fn may_have(&self, field: &str) -> bool {
            self.format.may_have(field)
        }

        fn shape_of(&mut self, line: &[u8]) -> Option<(Shape, Roles)> {
            if !self.has_shapes {
                return None;
            }
            self.format.shape_of(line)
        }

        fn read(&mut self, line: &[u8], notation: &mut Notation) -> Result<Option<Draft>, Flaw> {
            self.plain_lines += 1;
            self.format.read(line, notation)
        }
    }

    fn read(format: &mut dyn TripLines, has_shapes: bool, text: &[u8], reading: Reading) -> (Chunk, usize) {
        let mut chunk = Chunk {
            text: text.to_vec(),
            ..Chunk::default()
        };
        let mut watched = Watched {
            format,
            has_shapes,
            plain_lines: 0,
        };
        read_lines(&mut watched, &mut chunk, 0, reading).unwrap();
        (chunk, watched.plain_lines)
    }

    /// Checks that these lines need no plain reader, and that with slips they read on every processor as it reads them.
    pub fn check_against_plain(format: &mut dyn TripLines, lines: &[impl AsRef<str>]) {
        let lines = Vec::from_iter(lines.iter().map(|line| line.as_ref().as_bytes()));
        let clean = [lines.join(&b'\n'), b"\n".to_vec()].concat();
        let (chunk, plain_lines) = read(format, true, &clean, Reading::default());
        assert_eq!((chunk.events.len(), plain_lines), (lines.len(), 0));
        for seed in 0..15 {
            let text = mangled(seed, &lines);
            let mut reading = Reading {
                notation: notation(seed),
                ..Reading::default()
            };
            if seed % 2 == 1 {
                reading.wanted.narrow_to(vec!["TIP_AMOUNT".to_owned()]);
            }
            let (expected, _) = read(format, false, &text, reading.clone());
            assert!(!expected.unreadable.is_empty());
            for processor in Processor::available() {
                reading.processor = processor;
                let (found, _) = read(format, true, &text, reading.clone());
                let trips =
                    |chunk: &Chunk| Vec::from_iter(chunk.places.iter().copied().zip(Trips::of(&chunk.events).iter()));
                let difference = trips(&found)
                    .into_iter()
                    .zip(trips(&expected))
                    .find(|(one, other)| one != other);
                assert_eq!(difference, None, "seed {seed}, {processor:?}");
                assert_eq!(found.unreadable, expected.unreadable, "seed {seed}, {processor:?}");
                assert!(
                    found.events == expected.events && found.lines == expected.lines,
                    "seed {seed}, {processor:?}"
                );
            }
        }
    }
}
