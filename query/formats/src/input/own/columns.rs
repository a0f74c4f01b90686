//! The lines of a tile as values of a stream's own columns, converted a column at a time.

use super::raw::Raw;
use super::records::ColumnNames;
use crate::encoding::utf8_or_windows_1252;
use crate::input::bulk::{Fields, IsoTimes, NumberColumn, Shape, Tile};
use crate::input::notation::Notation;
use gridtide_model::{ColumnType, Datum, Decimal, MISSING, RowWriter, StreamColumns, ValueType};
use std::borrow::Cow;
use std::ops::Range;

/// One column of a shape, with its values in the present tile.
struct Column {
    name: String,
    /// The column's index in the shape.
    source: usize,
    /// The column's index among the stream's, and its type. None if it has no type yet, and so only NULLs fit.
    target: Option<(usize, ValueType)>,
    fields: Fields,
    /// As `RowWriter` takes them, unless the column is of text.
    values: Vec<i64>,
    /// The numbers that are too large for `values`, each after its line.
    wide_numbers: Vec<(usize, Decimal)>,
    times: IsoTimes,
}

pub(super) struct Columns {
    columns: Vec<Column>,
    numbers: NumberColumn,
}

#[inline(always)]
fn raw_of<'a>(fields: &Fields, text: &'a [u8], line: usize) -> Raw<'a> {
    let field = fields.get(text, line);
    match fields.is_string(line) {
        None => Raw::of_field(field),
        Some(true) => Raw::Text(field),
        Some(false) => Raw::of_json(field),
    }
}

impl Columns {
    /// None if two names stand for one column, since the later value then counts only if it is not NULL.
    pub fn new(names: ColumnNames, stream: &StreamColumns) -> Option<Columns> {
        let mut columns = Vec::new();
        let mut is_taken = vec![false; stream.list.len()];
        for (source, name) in names.into_iter().enumerate() {
            let Some(name) = name else { continue };
            let index = stream.position(&name);
            if index.is_some_and(|index| std::mem::replace(&mut is_taken[index], true)) {
                return None;
            }
            columns.push(Column {
                target: index.and_then(|index| Some((index, stream.list[index].kind?))),
                name,
                source,
                fields: Fields::default(),
                values: Vec::new(),
                wide_numbers: Vec::new(),
                times: IsoTimes::default(),
            });
        }
        Some(Columns {
            columns,
            numbers: NumberColumn::default(),
        })
    }

    /// A line becomes unfit if one of its values does not fit its column.
    pub fn convert(&mut self, tile: &mut Tile, text: &[u8], shape: &Shape, notation: &mut Notation) {
        let lines = tile.lines();
        for column in &mut self.columns {
            tile.column(text, shape, column.source, &mut column.fields);
            let fields = &column.fields;
            let unread = match column.target {
                Some((_, ValueType::Text)) => {
                    tile.limit_texts(fields, ColumnType::MAX_TEXT_BYTES);
                    continue;
                }
                Some((_, ValueType::Number)) => {
                    self.numbers
                        .convert(tile.processor, text, fields, notation.decimal_mark(), Decimal::PLACES);
                    let unread = self.numbers.unread().collect();
                    std::mem::swap(&mut column.values, &mut self.numbers.values);
                    unread
                }
                Some((_, ValueType::Timestamp)) => {
                    column
                        .times
                        .read_column(tile.processor, text, fields, notation, &mut column.values)
                }
                Some((_, ValueType::Boolean)) | None => (0..lines).collect(),
            };
            column.values.resize(lines, MISSING);
            column.wide_numbers.clear();
            for line in unread {
                tile.are_fit[line] = tile.are_fit[line] && column.read_plainly(text, line, notation);
            }
        }
    }

    /// Makes the lines unfit that have no value in the stream's column with this index. Such a line may be blank, or the
    /// header again.
    pub fn require(&self, tile: &mut Tile, time_column: usize) {
        let is_it = |column: &&Column| column.target == Some((time_column, ValueType::Timestamp));
        let Some(column) = self.columns.iter().find(is_it) else {
            return tile.are_fit.fill(false);
        };
        for (is_fit, time) in tile.are_fit.iter_mut().zip(&column.values) {
            *is_fit &= *time != MISSING;
        }
    }

    /// Begins a row for each of some lines that are fit.
    pub fn add_to(&self, writer: &mut RowWriter, text: &[u8], lines: Range<usize>) {
        for column in &self.columns {
            match column.target {
                None => {}
                Some((index, ValueType::Text)) => {
                    writer.extend_texts(index, lines.clone().map(|line| column.text_of(text, line)));
                }
                Some((index, ValueType::Number)) => {
                    writer.extend_numbers(index, &column.values[lines.clone()]);
                    for (line, number) in column.wide_numbers.iter().filter(|(line, _)| lines.contains(line)) {
                        writer.replace_number(index, line - lines.start, *number);
                    }
                }
                Some((index, kind)) => writer.extend_integers(index, kind, &column.values[lines.clone()]),
            }
        }
    }
}

impl Column {
    /// Reads one value as the plain reader does, and tells whether it fits.
    fn read_plainly(&mut self, text: &[u8], line: usize, notation: &mut Notation) -> bool {
        let raw = raw_of(&self.fields, text, line);
        let Some((_, kind)) = self.target else {
            return matches!(raw, Raw::Null);
        };
        self.values[line] = match raw.read(&self.name, kind, notation) {
            Ok(None) => MISSING,
            Ok(Some(Datum::Timestamp(time))) => time.0,
            Ok(Some(Datum::Boolean(truth))) => truth.into(),
            Ok(Some(Datum::Number(number))) => {
                self.wide_numbers.push((line, number));
                MISSING
            }
            Ok(Some(Datum::Text(_))) | Err(_) => return false,
        };
        true
    }

    /// As UTF-8. None for NULL.
    #[inline(always)]
    fn text_of<'a>(&self, text: &'a [u8], line: usize) -> Option<Cow<'a, [u8]>> {
        let field = match raw_of(&self.fields, text, line) {
            Raw::Null => return None,
            Raw::Field(field) => field,
            _ => return Some(self.fields.get(text, line).into()),
        };
        if field.is_ascii() {
            return Some(field.into());
        }
        Some(utf8_or_windows_1252(field).into_owned().into_bytes().into())
    }
}

#[cfg(test)]
mod tests {
    use crate::input::bulk::Processor;
    use crate::input::bulk::mangling::{mangled, notation};
    use crate::input::chunk::Place;
    use crate::input::csv::find_header;
    use crate::input::json::JsonRows;
    use crate::input::notation::Flaw;
    use crate::input::own::records::{LineRecords, Records, RowFormat, Take};
    use crate::input::own::rows::{Rows, Selection};
    use gridtide_model::StreamColumns;

    /// Does not show that its rows are lines, so each is read by itself.
    struct Plain(LineRecords);

    impl Records for Plain {
        fn rows(&self) -> std::ops::Range<usize> {
            self.0.rows()
        }

        fn read(&mut self, row: usize, take: Take) -> Result<bool, Flaw> {
            self.0.read(row, take)
        }

        fn text_of(&self, row: usize) -> Vec<u8> {
            self.0.text_of(row)
        }
    }

    fn check_against_plain(format: &dyn RowFormat, lines: &[&str]) {
        let list = "at timestamp, id number, p.lon number, p.name text, ok boolean, other timestamp";
        let mut columns = StreamColumns {
            list: StreamColumns::parse_list(list).unwrap(),
            is_own: true,
            ..Default::default()
        };
        columns.time = Some("at".to_owned());
        let places = Vec::from_iter((0..1400).filter(|line| line % 500 != 7).map(Place::within_chunk));
        for seed in 0..30 {
            let records = || LineRecords::new(format, mangled(seed, lines), 1);
            let selection = if seed % 7 == 0 {
                Selection::Beside(&places)
            } else {
                Selection::Events { needs_time: true }
            };
            let read = |records: &mut dyn Records, processor| {
                let mut rows = Rows::new(columns.clone(), 0, notation(seed), false);
                rows.read(records, selection, processor).unwrap();
                let events = rows.writer.into_batch();
                (Vec::from_iter(events.events()), rows.unreadable, rows.places)
            };
            let expected = read(&mut Plain(records()), Processor::default());
            assert!(expected.0.len() > 500);
            for processor in Processor::available() {
                let found = read(&mut records(), processor);
                assert_eq!(found.1, expected.1, "seed {seed}, {processor:?}");
                let difference = found.0.iter().zip(&expected.0).find(|(one, other)| one != other);
                assert_eq!(difference, None, "seed {seed}, {processor:?}");
                assert!(found.0.len() == expected.0.len() && (found.2 == expected.2 || seed % 7 == 0));
            }
        }
    }

    #[test]
    fn csv_reads_in_bulk_as_it_does_plainly() {
        let header = "at,id,p.lon,p.name,ok,other,new";
        let lines = [
            "2024-03-10 02:30:00,7,-73.9938964845,Zoë,true,2024-01-01,",
            r#""2024-01-31T08:00:00.25Z",123456789012,"1,5","a, b",0,2024-01-31T08:00:00.123456,"""#,
            "2024-01-31T08:00:00Z,NA,.5, NULL ,,,,,",
        ];
        let (format, _) = find_header(format!("{header}\n{}\n", lines[0]).as_bytes(), &Default::default()).unwrap();
        check_against_plain(&format, &[&lines[..], &lines, &[header, ",,,,,,"]].concat());
    }

    #[test]
    fn json_reads_in_bulk_as_it_does_plainly() {
        let lines = [
            r#"{"at":"2024-01-31T08:00:00Z","id":0,"p":{"lon":-73.25,"name":"a,\u00e9"},"ok":true,"skip":{"x":1},"new":null}"#,
            r#"{"at":"2024-01-31 08:00:00","id":"12","p":{"lon":0.0000000015,"name":""},"ok":"no","skip":{"x":"}"},"new":null}"#,
            r#"{"at":1706688000000,"id":123456789012,"p":{"lon":null,"name":10.50},"ok":false,"skip":{"x":-1},"new":null}"#,
        ];
        let format = JsonRows::without(|name| name == "skip");
        check_against_plain(&format, &lines);
        let spaced = lines.map(|line| line.replace("\":", "\": ").replace(",\"", ", \""));
        check_against_plain(&format, &spaced.each_ref().map(String::as_str));
    }
}
