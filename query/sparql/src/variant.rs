//! Variants: the values that some of a template's parameters have, as one term.
//!
//! Members that agree in those parameters have the same variant, so rows that depend on no others are made once for all
//! of them. A row names its variant in a hidden column, and expressions read their parameters from that term. The
//! value of a list parameter is packed in the same way.
//!
//! The text is the offset of each value, the offset of the end, and then the values.

/// An offset is this many digits of seven bits, so that the whole stays valid text.
const OFFSET_DIGITS: usize = 4;
const DIGIT_BITS: usize = 7;

/// The most that a member's constants may come to. With their offsets they are then well within what an offset can say.
pub(crate) const MAX_CONSTANT_BYTES: usize = 32 << 20;

pub(crate) fn pack(values: &[impl AsRef<str>]) -> String {
    let header_bytes = (values.len() + 1) * OFFSET_DIGITS;
    let value_bytes: usize = values.iter().map(|value| value.as_ref().len()).sum();
    let mut text = String::with_capacity(header_bytes + value_bytes);
    let mut offset = header_bytes;
    for value in values {
        write_offset(&mut text, offset);
        offset += value.as_ref().len();
    }
    write_offset(&mut text, offset);
    text.extend(values.iter().map(AsRef::as_ref));
    text
}

fn write_offset(text: &mut String, offset: usize) {
    for digit in (0..OFFSET_DIGITS).rev() {
        text.push(char::from((offset >> (digit * DIGIT_BITS)) as u8 & 0x7f));
    }
}

#[inline]
fn offset(packed: &str, position: usize) -> usize {
    let digits = &packed.as_bytes()[position * OFFSET_DIGITS..][..OFFSET_DIGITS];
    digits
        .iter()
        .fold(0, |offset, digit| offset << DIGIT_BITS | usize::from(*digit))
}

pub(crate) fn len(packed: &str) -> usize {
    offset(packed, 0) / OFFSET_DIGITS - 1
}

#[inline]
pub(crate) fn value(packed: &str, position: usize) -> &str {
    &packed[offset(packed, position)..offset(packed, position + 1)]
}

pub(crate) fn values(packed: &str) -> impl ExactSizeIterator<Item = &str> {
    (0..len(packed)).map(|position| value(packed, position))
}

/// The variant that has only the values at these positions.
pub(crate) fn narrowed(packed: &str, positions: &[usize]) -> String {
    let kept: Vec<&str> = positions.iter().map(|position| value(packed, *position)).collect();
    pack(&kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_as_they_were_packed() {
        let long = "é".repeat(20_000);
        let list = pack(&["<a", ""]);
        let packed = pack(&["\"\0", &long, &list]);
        assert_eq!(values(&packed).collect::<Vec<_>>(), ["\"\0", &long, &list]);
        assert_eq!(narrowed(&packed, &[2, 0]), pack(&[&list, "\"\0"]));
        assert_eq!(len(&pack(&[""; 0])), 0);
    }
}
