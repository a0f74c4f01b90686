//! Some hundred lines, cut into their fields.

use super::marks::{MAX_LINES, Marks, Search};
use super::shape::separators_in;
use super::{Fields, NumberColumn, Processor, Shape, window};
use std::ops::Range;

/// Lines of a tile that follow each other, by their indexes in it.
pub(crate) enum Run {
    Fit(Range<usize>),
    Unfit(usize),
}

#[derive(Default)]
pub(crate) struct Tile {
    pub processor: Processor,
    marks: Marks,
    /// Where each line begins, and where it ends before any return and its newline.
    line_starts: Vec<u32>,
    line_ends: Vec<u32>,
    /// For each line, the index of its first separator.
    first_separators: Vec<u32>,
    /// Whoever cannot take one of a line's values may make it unfit too.
    pub are_fit: Vec<bool>,
    /// The column that was last given, and the separator after each of its fields. The next column begins there.
    last_column: Option<usize>,
    last_separators: Vec<u32>,
    /// For JSON, each column. All are cut at once, since a flaw in any spoils its line.
    members: Vec<Fields>,
    numbers: NumberColumn,
}

impl Tile {
    pub fn new(processor: Processor) -> Tile {
        Tile {
            processor,
            ..Tile::default()
        }
    }

    /// Takes the lines from `start` on, and returns where the next begin. The text ends with a newline, and is under 4 GiB.
    /// With no shape, all are unfit.
    pub fn cut(&mut self, text: &[u8], start: usize, shape: Option<&Shape>) -> usize {
        // Under this shape the search finds newlines and no other separators.
        const NO_SHAPE: Shape = Shape::Csv {
            separator: b'\n',
            columns: 1,
        };
        self.processor.run(Search {
            marks: &mut self.marks,
            shape: shape.unwrap_or(&NO_SHAPE),
            text,
            start,
        });
        self.last_column = None;
        let end = self.find_lines(text, start);
        match shape {
            None => {}
            Some(Shape::Csv { columns, .. }) => self.fit_lines(text, *columns, true),
            Some(Shape::Json { gaps }) => self.cut_members(text, start..end, gaps),
        }
        end
    }

    fn find_lines(&mut self, text: &[u8], start: usize) -> usize {
        let newlines = self.marks.newlines.all();
        let newlines = &newlines[..newlines.len().min(MAX_LINES)];
        self.line_starts.clear();
        self.line_starts.push(start as u32);
        self.line_starts.extend(newlines.iter().map(|newline| newline + 1));
        let end = self.line_starts.pop().expect("it has the start");
        let has_return = |newline: u32| newline > start as u32 && text[newline as usize - 1] == b'\r';
        self.line_ends.clear();
        self.line_ends
            .extend(newlines.iter().map(|newline| newline - u32::from(has_return(*newline))));
        self.are_fit.clear();
        self.are_fit.resize(newlines.len(), false);
        end as usize
    }

    /// Counts those lines as fit that have this many separators with their newlines, and nothing odd. If they `may_trail`,
    /// any more may follow at the end.
    fn fit_lines(&mut self, text: &[u8], count: usize, may_trail: bool) {
        let separators = self.marks.separators.all();
        let newlines = self.marks.newlines.all();
        self.first_separators.clear();
        self.first_separators.resize(self.are_fit.len(), 0);
        let mut first = 0;
        for (line, (is_fit, own_first)) in self.are_fit.iter_mut().zip(&mut self.first_separators).enumerate() {
            *own_first = first as u32;
            let mut own = count;
            *is_fit = separators.get(first + count - 1) == Some(&newlines[line]);
            if !*is_fit {
                own = separators[first..].partition_point(|place| *place <= newlines[line]);
                let trails = || (self.line_ends[line] - separators[first + count - 1]) as usize == own - count;
                *is_fit = may_trail && own > count && trails();
            }
            // Files that were joined end to end have byte order marks between them.
            *is_fit &= text[self.line_starts[line] as usize] != 0xef;
            first += own;
        }
        let mut line = 0;
        for oddity in self.marks.oddities.all() {
            line += newlines[line..].iter().take_while(|newline| *newline < oddity).count();
            let Some(is_fit) = self.are_fit.get_mut(line) else {
                break;
            };
            *is_fit &= text[*oddity as usize] == b'\r' && *oddity == self.line_ends[line];
        }
    }

    /// Replaces `places` by each line's separator with this index.
    #[inline(always)]
    fn separators_at(&self, index: usize, places: &mut Vec<u32>) {
        let separators = self.marks.separators.all().get(index..).unwrap_or_default();
        let place = |first: &u32| separators.get(*first as usize).copied().unwrap_or(0);
        places.clear();
        places.extend(self.first_separators.iter().map(place));
    }

    fn cut_members(&mut self, text: &[u8], lines: Range<usize>, gaps: &[Vec<u8>]) {
        let mut members = std::mem::take(&mut self.members);
        members.resize_with(gaps.len() - 1, Fields::default);
        self.fit_lines(
            text,
            gaps.iter().map(|gap| separators_in(gap)).sum::<usize>() + 1,
            false,
        );
        if str::from_utf8(&text[lines]).is_err() {
            self.are_fit.fill(false);
        }
        let mut gap_starts = self.line_starts.clone();
        let mut separators_before = 0;
        for (gap, fields) in gaps.iter().zip(&mut members) {
            expect_gap(text, &gap_starts, gap, &mut self.are_fit);
            separators_before += separators_in(gap);
            fields.starts.clear();
            fields
                .starts
                .extend(gap_starts.iter().map(|start| start + gap.len() as u32));
            self.separators_at(separators_before, &mut fields.ends);
            gap_starts.clone_from(&fields.ends);
            self.check_values(text, fields);
        }
        let last_gap = &gaps[gaps.len() - 1];
        expect_gap(text, &gap_starts, last_gap, &mut self.are_fit);
        for ((is_fit, start), end) in self.are_fit.iter_mut().zip(gap_starts).zip(&self.line_ends) {
            *is_fit &= start + last_gap.len() as u32 == *end;
        }
        self.members = members;
    }

    /// Checks that each value is a string, a number with no exponent, or one of JSON's words.
    fn check_values(&mut self, text: &[u8], fields: &mut Fields) {
        let mut are_strings = std::mem::take(&mut fields.are_strings);
        are_strings.clear();
        fields.unquote(text, &mut self.are_fit, |is_string| are_strings.push(is_string));
        if are_strings.contains(&false) {
            self.numbers.check_json(self.processor, text, fields);
            for line in self.numbers.unread().filter(|line| !are_strings[*line]) {
                match fields.get(text, line) {
                    b"null" => fields.ends[line] = fields.starts[line],
                    b"true" | b"false" => {}
                    value => self.are_fit[line] &= is_json_number(value),
                }
            }
        }
        fields.are_strings = are_strings;
    }

    pub fn lines(&self) -> usize {
        self.are_fit.len()
    }

    /// Whether it is worth converting its columns.
    pub fn has_fit_lines(&self) -> bool {
        self.are_fit.contains(&true)
    }

    /// A line without its newline.
    pub fn line<'a>(&self, text: &'a [u8], line: usize) -> &'a [u8] {
        &text[self.line_starts[line] as usize..self.marks.newlines.all()[line] as usize]
    }

    /// Replaces `fields` by a column of the shape that the tile was cut by.
    pub fn column(&mut self, text: &[u8], shape: &Shape, column: usize, fields: &mut Fields) {
        if let Shape::Json { .. } = shape {
            return self.members[column].copy_to(fields);
        }
        let mut separators = std::mem::take(&mut self.last_separators);
        self.processor.vectorise(
            #[inline(always)]
            || {
                if column == 0 {
                    fields.starts.clone_from(&self.line_starts);
                } else {
                    if self.last_column != Some(column - 1) {
                        self.separators_at(column - 1, &mut separators);
                    }
                    fields.starts.clear();
                    fields.starts.extend(separators.iter().map(|place| place + 1));
                }
                self.separators_at(column, &mut separators);
                let ends = separators.iter().zip(&self.line_ends);
                fields.ends.clear();
                fields.ends.extend(ends.map(|(place, line_end)| *place.min(line_end)));
            },
        );
        self.last_column = Some(column);
        self.last_separators = separators;
        if self.marks.has_quotes {
            fields.unquote(text, &mut self.are_fit, |_| {});
        }
    }

    /// Makes each line unfit whose field might take over `max_bytes` as UTF-8. One byte of Windows-1252 can become three.
    #[inline]
    pub fn limit_texts(&mut self, fields: &Fields, max_bytes: usize) {
        let surely_short = (max_bytes / 3) as u32;
        for (is_fit, len) in self.are_fit.iter_mut().zip(fields.lengths()) {
            *is_fit &= len <= surely_short;
        }
    }

    /// All the tile's lines, in order.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let start = next;
            let rest = &self.are_fit[start..];
            if !*rest.first()? {
                next += 1;
                return Some(Run::Unfit(start));
            }
            next += rest.iter().position(|is_fit| !is_fit).unwrap_or(rest.len());
            Some(Run::Fit(start..next))
        })
    }
}

/// Makes each line unfit that does not have `gap` at its place in `starts`.
fn expect_gap(text: &[u8], starts: &[u32], gap: &[u8], are_fit: &mut [bool]) {
    for (number, part) in gap.chunks(16).enumerate() {
        let wanted = u128::from_le_bytes(window(part, 0));
        let mask = u128::MAX >> (8 * (16 - part.len()));
        for (start, is_fit) in starts.iter().zip(&mut *are_fit) {
            *is_fit &= u128::from_le_bytes(window(text, *start as usize + 16 * number)) & mask == wanted;
        }
    }
}

/// Whether `text` is a number of JSON that has no exponent.
fn is_json_number(text: &[u8]) -> bool {
    let is_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    let mut parts = text.strip_prefix(b"-").unwrap_or(text).splitn(2, |byte| *byte == b'.');
    let is_whole = |whole: &[u8]| is_digits(whole) && (whole[0] != b'0' || whole.len() == 1);
    parts.next().is_some_and(is_whole) && parts.all(is_digits)
}
