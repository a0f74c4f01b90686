//! The pieces that every format is made of.

use gridtide_cells::{Candidate, Cell};
use gridtide_language::format_decimal;
use gridtide_model::{Point, write_digits};
use std::io::{self, Write};

/// Text is gathered up to this size before it is written out.
pub(crate) const BUFFER_BYTES: usize = 128 << 10;

pub(crate) fn write_if_full(buffer: &mut Vec<u8>, file: &mut dyn Write) -> io::Result<()> {
    if buffer.len() >= BUFFER_BYTES {
        file.write_all(buffer)?;
        buffer.clear();
    }
    Ok(())
}

/// Each method appends to a buffer and returns it, so that calls can be chained.
pub(crate) trait Text {
    fn put(&mut self, text: &str) -> &mut Self;
    fn count(&mut self, count: impl Into<u64>) -> &mut Self;
    /// As it stands. A named zone is a user's text, which each format must escape.
    fn cell(&mut self, cell: Cell) -> &mut Self;
    fn cents(&mut self, cents: u64) -> &mut Self;
    /// To six decimals, which is about 10 cm.
    fn degrees(&mut self, billionths: i64) -> &mut Self;
    /// As GeoJSON has it: `[longitude,latitude]`.
    fn point(&mut self, point: Point) -> &mut Self;
    /// In the fewest digits that read back as the same number.
    fn float(&mut self, value: f64) -> &mut Self;
}

impl Text for Vec<u8> {
    #[inline]
    fn put(&mut self, text: &str) -> &mut Self {
        self.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn count(&mut self, count: impl Into<u64>) -> &mut Self {
        write_digits(self, count.into());
        self
    }

    fn cell(&mut self, cell: Cell) -> &mut Self {
        match cell.zone() {
            Some(zone) => self.count(zone),
            None if cell.is_named() => self.put(&cell.to_string()),
            None => self.count(cell.x()).put(".").count(cell.y()),
        }
    }

    fn cents(&mut self, cents: u64) -> &mut Self {
        self.count(cents / 100)
            .extend_from_slice(&[b'.', b'0' + (cents / 10 % 10) as u8, b'0' + (cents % 10) as u8]);
        self
    }

    fn degrees(&mut self, billionths: i64) -> &mut Self {
        format_decimal(self, (billionths + 500).div_euclid(1000), 6, 1);
        self
    }

    fn point(&mut self, point: Point) -> &mut Self {
        self.put("[")
            .degrees(point.longitude)
            .put(",")
            .degrees(point.latitude)
            .put("]")
    }

    fn float(&mut self, value: f64) -> &mut Self {
        serde_json::to_writer(&mut *self, &value).expect("writing to memory cannot fail");
        self
    }
}

/// An area's figures in cents, rounded half up.
#[derive(PartialEq, Eq)]
pub(crate) struct RoundedCents {
    pub median_profit: u64,
    pub profitability: u64,
}

pub(crate) fn rounded_cents(area: &Candidate) -> RoundedCents {
    // The amount is twice the median, so that the median of an even number of trips is whole.
    let empty_taxis = u64::from(area.divisor);
    RoundedCents {
        median_profit: area.amount.div_ceil(2),
        profitability: (area.amount + empty_taxis) / (2 * empty_taxis),
    }
}
