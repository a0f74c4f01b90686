//! Tells from an input's lines how it writes its dates and its numbers.

use super::advice::Channel;
use super::blocks::{Block, Blocks};
use super::error::InputError;
use super::file::Input;
use super::item_lines::with_item_lines;
use super::lines::lines;
use super::notation::{Notation, shown};
use super::number::{NumberStyle, decimal_mark};
use super::own::inference::{Clue, StandIn};
use super::own::raw::Raw;
use super::own::records::RowFormat;
use super::quoted_breaks::RowShape;
use super::time::{DateFormat, DateOrder, OrderClue, WrittenTime, order_of, parse_time};
use super::trips::field::{Field, style_of};
use super::trips::line_format::LineFormat;
use super::wrapping::{Content, unwrap};
use gridtide_model::ValueType;
use std::sync::Arc;

/// How many rows are looked at first.
const SAMPLE_LINES: usize = 200;

/// What a value is, as far as its notation goes.
pub(super) enum Written {
    Time,
    Number(NumberStyle),
    /// A value of a column whose type does not show.
    Other,
}

type Lines<'a, 'b> = &'a mut dyn Iterator<Item = &'b [u8]>;

/// A format whose times and numbers can be looked at.
pub(super) trait Surveyed {
    fn survey(&self, lines: Lines, visit: &mut dyn FnMut(Written, &[u8]));
}

impl Surveyed for Arc<dyn LineFormat> {
    fn survey(&self, lines: Lines, visit: &mut dyn FnMut(Written, &[u8])) {
        LineFormat::survey(self.as_ref(), lines, &mut |field, text| match field {
            Field::Number(column) if column.is_time() => visit(Written::Time, text),
            Field::Number(column) => visit(Written::Number(style_of(column)), text),
            Field::Text(_) => {}
        });
    }
}

impl Surveyed for Box<dyn RowFormat> {
    fn survey(&self, lines: Lines, visit: &mut dyn FnMut(Written, &[u8])) {
        let mut format = self.renew();
        for line in lines {
            // A line that is no row is reported when it is read.
            let _ = format.read(line, &mut |_, raw| {
                match (raw, Clue::of(raw)) {
                    (Raw::Field(text) | Raw::Text(text), Clue::Of(ValueType::Timestamp)) => visit(Written::Time, text),
                    (Raw::Field(text), Clue::Of(ValueType::Number)) => visit(Written::Number(NumberStyle::ANY), text),
                    (Raw::Field(text) | Raw::Text(text) | Raw::Digits(text), _) => visit(Written::Other, text),
                    _ => {}
                }
                Ok(())
            });
        }
    }
}

/// The first lines of an input.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub head: &'a [u8],
    /// How many of the lines come before the rows.
    pub preamble: usize,
    pub format: &'a dyn Surveyed,
    /// None unless the format is CSV.
    pub shape: Option<RowShape>,
}

impl<'a> Sample<'a> {
    fn rows(self) -> impl Iterator<Item = &'a [u8]> {
        lines(self.head).skip(self.preamble)
    }
}

/// Completes the notation that the user has `given`. If that took a guess, also returns a warning.
pub(super) fn notation_of(
    input: &Input,
    sample: Sample,
    given: Notation,
) -> Result<(Notation, Option<String>), InputError> {
    let mut notation = given;
    if !notation.dates.is_given() {
        notation.dates = DateFormat::of_order(find_date_order(input, sample, notation.channel)?);
    }
    let mut marks = DecimalMarks::of(sample.format, &mut sample.rows().take(SAMPLE_LINES));
    if marks.open_question().is_some() {
        marks = DecimalMarks::of(sample.format, &mut sample.rows());
    }
    let Some(undecided) = marks.open_question() else {
        notation.decimal_comma = marks.commas > marks.points;
        return Ok((notation, None));
    };
    // Spreadsheets separate fields by semicolons in those countries where the comma is the decimal mark.
    notation.decimal_comma = sample.shape.is_some_and(|shape| shape.separator == b';');
    let meaning = if notation.decimal_comma {
        "as the decimal mark"
    } else {
        "as a mark between thousands"
    };
    let warning = format!(
        "the comma in numbers such as {undecided:?} is read {meaning}. \
         If that is wrong, give one of the first numbers one or two decimals, which settles it"
    );
    Ok((notation, Some(warning)))
}

/// Whether one of the first times has no offset.
pub(super) fn has_local_times(sample: Sample, dates: &DateFormat) -> bool {
    let mut has_local = false;
    sample
        .format
        .survey(&mut sample.rows().take(SAMPLE_LINES), &mut |written, text| {
            has_local = has_local || is_local_time(matches!(written, Written::Time), text, dates);
        });
    has_local
}

/// `is_time` tells whether the text stands where a time is expected.
pub(super) fn is_local_time(is_time: bool, text: &[u8], dates: &DateFormat) -> bool {
    let text = text.trim_ascii();
    let may_be_time = is_time || StandIn::of(Raw::Field(text), dates).is_some();
    may_be_time && matches!(parse_time(text, dates), Ok(WrittenTime::Local(_)))
}

/// What some numbers show of the decimal mark.
#[derive(Default)]
struct DecimalMarks {
    /// How many numbers show each.
    commas: usize,
    points: usize,
    /// The first number with a comma that could be either kind of mark, such as `1,234`.
    undecided: Option<String>,
}

impl DecimalMarks {
    fn of(format: &dyn Surveyed, lines: Lines) -> DecimalMarks {
        let mut marks = DecimalMarks::default();
        format.survey(lines, &mut |written, text| {
            let Written::Number(style) = written else { return };
            match decimal_mark(text, style) {
                Some(b',') => marks.commas += 1,
                Some(_) => marks.points += 1,
                None if marks.undecided.is_none() && text.contains(&b',') => marks.undecided = Some(shown(text)),
                None => {}
            }
        });
        marks
    }

    /// A number whose value depends on the decimal mark, if the others do not show that.
    fn open_question(&self) -> Option<&str> {
        self.undecided.as_deref().filter(|_| self.commas == self.points)
    }
}

/// Which kinds of date have been seen.
#[derive(Default)]
struct Evidence {
    has_day_first: bool,
    has_month_first: bool,
    has_undecided: bool,
}

impl Evidence {
    fn gather(&mut self, format: &dyn Surveyed, lines: Lines) {
        format.survey(lines, &mut |written, text| {
            if let Written::Time = written {
                match order_of(text) {
                    Some(OrderClue::DayFirst) => self.has_day_first = true,
                    Some(OrderClue::MonthFirst) => self.has_month_first = true,
                    Some(OrderClue::Undecided) => self.has_undecided = true,
                    None => {}
                }
            }
        });
    }

    /// Whether some date needs an order, and none has shown one.
    fn is_wanting(&self) -> bool {
        self.has_undecided && !self.has_day_first && !self.has_month_first
    }

    /// Reads a file from its start, until a date shows its order.
    fn search_file(&mut self, input: &Input, format: &dyn Surveyed) -> Result<(), InputError> {
        let Content::Text(stream) = unwrap(input)? else {
            return Ok(());
        };
        let text = with_item_lines(stream.reader).map_err(|cause| input.io_error(cause))?;
        let mut blocks = Blocks::new(text);
        while self.is_wanting() {
            match blocks.next().map_err(|cause| input.io_error(cause))? {
                Some(Block::Lines(text)) => self.gather(format, &mut lines(&text)),
                Some(Block::TooLong(_)) => {}
                None => break,
            }
        }
        Ok(())
    }
}

/// Looks for a day past the 12th, through the whole of a file if need be. A pipe can only be judged by its start.
fn find_date_order(input: &Input, sample: Sample, channel: Channel) -> Result<Option<DateOrder>, InputError> {
    let format = sample.format;
    let mut evidence = Evidence::default();
    evidence.gather(format, &mut sample.rows().take(SAMPLE_LINES));
    if evidence.has_undecided {
        evidence.gather(format, &mut sample.rows());
    }
    if evidence.is_wanting() && input.is_reopenable()? {
        evidence.search_file(input, format)?;
    }
    match (evidence.has_day_first, evidence.has_month_first) {
        (false, false) => Ok(None),
        (true, false) => Ok(Some(DateOrder::DayFirst)),
        (false, true) => Ok(Some(DateOrder::MonthFirst)),
        (true, true) => Err(input.format_error(format!(
            "some of its dates are day-first and some month-first; {}",
            channel.name_date_order()
        ))),
    }
}
