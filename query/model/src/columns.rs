//! The encoding of integer columns, for the log and the network.
//!
//! A column is stored as `base`, `step` and one code for each value, all of the least width (0, 1, 2, 4 or 8 bytes)
//! that holds them: value = base + code × step. The greatest code of a width stands for a missing value.

use crate::MISSING;
use gridtide_vectors::Processor;

/// Bytes that are not what an encoder wrote.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(pub String);

impl DecodeError {
    /// An error with this reason.
    pub fn new(reason: &str) -> DecodeError {
        DecodeError(reason.to_owned())
    }
}

/// A constant column takes no room, so the length of the input does not bound the number of rows.
pub const MAX_ROWS: usize = 1 << 22;

/// Writes a number of rows, for [`Reader::row_count`].
pub fn put_len(out: &mut Vec<u8>, rows: usize) {
    out.extend_from_slice(&(rows as u32).to_le_bytes());
}

/// Writes a column without its length, for [`Reader::column`]. Any value may be [`MISSING`].
pub fn put_column(out: &mut Vec<u8>, values: impl Iterator<Item = i64>) {
    put_slice(out, &Vec::from_iter(values));
}

/// As [`put_column`].
pub fn put_slice(out: &mut Vec<u8>, values: &[i64]) {
    Processor::default().vectorise(
        #[inline(always)]
        || put_values(out, values),
    );
}

#[inline(always)]
fn put_values(out: &mut Vec<u8>, values: &[i64]) {
    let mut least = i64::MAX;
    let mut greatest = MISSING;
    let mut any_least = i64::MAX;
    for value in values.iter().copied() {
        any_least = any_least.min(value);
        least = least.min(if value == MISSING { i64::MAX } else { value });
        greatest = greatest.max(value);
    }
    let has_missing = any_least == MISSING;
    let base = least.min(greatest);
    // Whole seconds and coordinates of six decimals are multiples of 1000.
    let is_thousands = |value: i64| (thousands_in(value.unsigned_abs()) <= u64::MAX / 1000) | (value == MISSING);
    let mut are_thousands = is_thousands(base);
    for some in values.chunks(256) {
        if !are_thousands || base == greatest {
            break;
        }
        for value in some {
            are_thousands &= is_thousands(*value);
        }
    }
    if are_thousands {
        put_codes::<1000>(out, values, base, greatest, has_missing);
    } else {
        put_codes::<1>(out, values, base, greatest, has_missing);
    }
}

/// A multiple of 1000, divided by that. Any other number gives more than any multiple does. Vectors cannot divide, so this
/// multiplies by the inverse of 125 modulo 2^64, and shifts.
#[inline(always)]
fn thousands_in(number: u64) -> u64 {
    number.wrapping_mul(0x1cac_0831_26e9_78d5).rotate_right(3)
}

#[inline(always)]
fn put_codes<const STEP: u16>(out: &mut Vec<u8>, values: &[i64], base: i64, greatest: i64, has_missing: bool) {
    let code = |value: i64| {
        let offset = value.wrapping_sub(base) as u64;
        let steps = if STEP == 1 { offset } else { thousands_in(offset) };
        if value == MISSING { u64::MAX } else { steps }
    };
    let width = match greatest.abs_diff(base) / u64::from(STEP) {
        0 if !has_missing || base == MISSING => 0,
        ..0xff => 1,
        0xff..0xffff => 2,
        0xffff..0xffff_ffff => 4,
        _ => 8,
    };
    out.push(width);
    out.extend_from_slice(&STEP.to_le_bytes());
    out.extend_from_slice(&base.to_le_bytes());
    match width {
        0 => {}
        1 => put_narrow::<1>(out, values, code),
        2 => put_narrow::<2>(out, values, code),
        4 => put_narrow::<4>(out, values, code),
        _ => put_narrow::<8>(out, values, code),
    }
}

#[inline(always)]
fn put_narrow<const WIDTH: usize>(out: &mut Vec<u8>, values: &[i64], code: impl Fn(i64) -> u64) {
    let start = out.len();
    out.resize(start + values.len() * WIDTH, 0);
    for (slot, value) in out[start..].as_chunks_mut::<WIDTH>().0.iter_mut().zip(values) {
        slot.copy_from_slice(&code(*value).to_le_bytes()[..WIDTH]);
    }
}

/// The encoded bytes that are still to be read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Takes the next `len` bytes.
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.0
            .split_off(..len)
            .ok_or_else(|| DecodeError::new("it ends too early"))
    }

    /// Takes the next `N` bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        Ok(self.bytes(N)?.try_into().expect("N bytes were taken"))
    }

    /// Reads a number of rows.
    pub fn row_count(&mut self) -> Result<usize, DecodeError> {
        let rows = u32::from_le_bytes(self.array()?) as usize;
        if rows > MAX_ROWS {
            Err(DecodeError(format!("it has {rows} rows; the limit is {MAX_ROWS}")))
        } else {
            Ok(rows)
        }
    }

    /// Reads a column of `rows` values.
    pub fn column(&mut self, rows: usize) -> Result<Vec<i64>, DecodeError> {
        let [width] = self.array()?;
        let step = i64::from(u16::from_le_bytes(self.array()?));
        let base = i64::from_le_bytes(self.array()?);
        let codes = self.bytes(rows * usize::from(width))?;
        Ok(match width {
            0 => vec![base; rows],
            1 => widen::<1>(codes, base, step),
            2 => widen::<2>(codes, base, step),
            4 => widen::<4>(codes, base, step),
            8 => widen::<8>(codes, base, step),
            _ => return Err(DecodeError::new("a column has an unknown width")),
        })
    }

    /// Reads `N` columns of `rows` values each.
    pub fn columns<const N: usize>(&mut self, rows: usize) -> Result<[Vec<i64>; N], DecodeError> {
        let mut columns = [const { Vec::new() }; N];
        for column in &mut columns {
            *column = self.column(rows)?;
        }
        Ok(columns)
    }

    /// A number of rows, and columns of that many.
    pub fn table<const N: usize>(&mut self) -> Result<(usize, [Vec<i64>; N]), DecodeError> {
        let rows = self.row_count()?;
        Ok((rows, self.columns(rows)?))
    }

    /// Reads a format version, and refuses any but `known`.
    pub fn version(&mut self, known: u8) -> Result<(), DecodeError> {
        match self.array()? {
            [version] if version == known => Ok(()),
            [version] => Err(DecodeError(format!(
                "it has format version {version}; this build reads {known}"
            ))),
        }
    }

    /// Checks that no byte is left.
    pub fn finish(self) -> Result<(), DecodeError> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(DecodeError::new("bytes follow its end"))
        }
    }
}

fn widen<const WIDTH: usize>(codes: &[u8], base: i64, step: i64) -> Vec<i64> {
    let mut values = vec![0; codes.len() / WIDTH];
    Processor::default().vectorise(
        #[inline(always)]
        || {
            for (value, code) in values.iter_mut().zip(codes.as_chunks::<WIDTH>().0) {
                let mut wide = [0; 8];
                wide[..WIDTH].copy_from_slice(code);
                let code = u64::from_le_bytes(wide);
                let is_missing = code == u64::MAX >> (64 - 8 * WIDTH);
                *value = if is_missing {
                    MISSING
                } else {
                    base.wrapping_add((code as i64).wrapping_mul(step))
                };
            }
        },
    );
    values
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn columns_come_back_whole_at_the_edge_of_every_width() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for _ in 0..5000 {
            let spread = [0, 1, 0xfe, 0xff, 0xfffe, 0xffff, 0xffff_fffe, 0xffff_ffff, 1 << 50][rng.random_range(0..9)];
            let base = rng.random_range(-5..5i64);
            let step = [1, 1000][rng.random_range(0..2)];
            let choices = [base * step, (base + spread) * step, MISSING, i64::MAX, MISSING + 1];
            let choices = &choices[rng.random_range(0..3)..rng.random_range(3..=5)];
            let values: Vec<i64> = (0..rng.random_range(0..6))
                .map(|_| choices[rng.random_range(0..choices.len())])
                .collect();
            let mut bytes = Vec::new();
            put_column(&mut bytes, values.iter().copied());
            let mut reader = Reader(&bytes);
            assert_eq!(reader.column(values.len()).unwrap(), values);
            reader.finish().unwrap();
        }
    }
}
