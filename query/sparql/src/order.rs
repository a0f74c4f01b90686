//! One total order of terms, as bytes that compare in that order. It agrees with SPARQL's wherever that has one.

use crate::expression::Number;
use gridtide_rdf::Term;
use oxsdatatypes::{Boolean, Date, DateTime, DayTimeDuration, Time};

/// Appends a key under which terms of equal value, such as `1` and `1.0`, tie. No key is the start of another.
pub(crate) fn write_value_key(out: &mut Vec<u8>, stored: Option<&str>) {
    let Some(term) = stored.map(Term::of) else {
        out.push(0);
        return;
    };
    let (class, first, second) = match term {
        Term::Blank(label) => (1, label, ""),
        Term::Iri(iri) => (2, iri, ""),
        Term::Xsd { name, value } => {
            if let Some(number) = Number::of(term) {
                write_number(out, number);
                return;
            }
            if let Some((class, size)) = measure(name, value) {
                out.push(class);
                out.extend(signed(size));
                return;
            }
            (10, name, value)
        }
        Term::Plain(value) => (9, value, ""),
        Term::Tagged { language, value } => (9, value, language),
        Term::Typed { datatype, value } => (11, datatype, value),
    };
    out.push(class);
    write_text(out, first);
    write_text(out, second);
}

/// Appends a key that only this term has.
pub(crate) fn write_key(out: &mut Vec<u8>, stored: Option<&str>) {
    write_value_key(out, stored);
    if let Some(literal) = stored.filter(|stored| stored.starts_with('#')) {
        write_text(out, literal);
    }
}

pub(crate) fn key(stored: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(stored.len() + 4);
    write_key(&mut key, Some(stored));
    key
}

fn write_number(out: &mut Vec<u8>, number: Number) {
    // Adding zero turns -0 into 0, so that the two tie.
    let approximate = number.to_f64() + 0.0;
    let bits = if approximate.is_nan() { f64::NAN } else { approximate }.to_bits();
    let ordered = if bits >> 63 == 0 { bits | 1 << 63 } else { !bits };
    out.push(3);
    out.extend(ordered.to_be_bytes());
    // Whole numbers past 2^53 differ only here.
    out.extend(signed(number.to_i128().unwrap_or(0)));
}

/// The class and the size of a value that is no number, but is not ordered by its text.
pub(crate) fn measure(datatype: &str, value: &str) -> Option<(u8, i128)> {
    let seconds = |bytes: &[u8]| bytes.first_chunk().copied().map(i128::from_be_bytes);
    Some(match datatype {
        "dateTime" | "dateTimeStamp" => (4, seconds(&value.parse::<DateTime>().ok()?.to_be_bytes())?),
        "date" => (5, seconds(&value.parse::<Date>().ok()?.to_be_bytes())?),
        "time" => (6, seconds(&value.parse::<Time>().ok()?.to_be_bytes())?),
        "dayTimeDuration" => (7, seconds(&value.parse::<DayTimeDuration>().ok()?.to_be_bytes())?),
        "boolean" => (8, bool::from(value.parse::<Boolean>().ok()?).into()),
        _ => return None,
    })
}

/// Bytes that compare as the signed numbers do.
fn signed(value: i128) -> [u8; 16] {
    (value ^ i128::MIN).to_be_bytes()
}

/// UTF-8 has no byte 255, so each byte can be raised by one. That frees 0 for the end, which sorts before any
/// character.
fn write_text(out: &mut Vec<u8>, text: &str) {
    out.extend(text.bytes().map(|byte| byte + 1));
    out.push(0);
}

#[cfg(test)]
mod tests {
    #[test]
    fn terms_are_ordered_by_kind_and_then_by_value() {
        let ascending = [
            "_b",
            "<a:b",
            "<a:b/c",
            "#double -INF",
            "#integer -3",
            "#decimal 0.5",
            "#decimal 1.0",
            "#integer 1",
            "#float 2e0",
            "#integer 10",
            "#long 9007199254740992",
            "#long 9007199254740993",
            "#dateTime 2020-01-01T03:00:00+05:00",
            "#dateTime 2020-01-01T00:00:00Z",
            "#boolean false",
            "#boolean 1",
            "\"",
            "\"a",
            "@en a",
            "\"a\0",
            "\"b",
            "#integer x",
            "^a:t a",
        ];
        for pair in ascending.windows(2) {
            assert!(super::key(pair[0]) < super::key(pair[1]), "{pair:?}");
        }
    }
}
