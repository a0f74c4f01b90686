//! Lets `=` be found by hash, although it compares values and not terms.

use super::Number;
use crate::order;
use gridtide_rdf::Term;
use std::borrow::Cow;

/// From here on, an integer may round to one float directly and to another by way of a double.
const LEAST_INEXACT: f64 = (1u64 << 53) as f64;

/// A term that is the same for any two terms that are equal. Some that are not equal have the same key too.
pub(crate) fn equality_key(stored: &str) -> Cow<'_, str> {
    let term @ Term::Xsd { name, value } = Term::of(stored) else {
        return stored.into();
    };
    if let Some(number) = Number::of(term).map(Number::to_f64) {
        if number.abs() >= LEAST_INEXACT {
            return "#key large".into();
        }
        // To be compared with a float, a number is rounded to one. Adding zero turns -0 into 0.
        return format!("#key {:x}", (number as f32 + 0.0).to_bits()).into();
    }
    // Durations of different types may be equal, and so may parts of dates in different zones.
    if name.ends_with("uration") || name.starts_with('g') {
        return "#key calendar".into();
    }
    match order::measure(name, value) {
        Some((_, size)) => format!("#key {size}").into(),
        None => stored.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::equality_key;

    #[test]
    fn equal_values_have_one_key_and_most_others_do_not() {
        let classes = [
            &["#integer 1", "#int +01", "#decimal 1.0", "#double 1e0", "#float 1"][..],
            &["#decimal 0.1", "#float 0.1"],
            &["#integer 0", "#double -0"],
            &[
                "#dateTime 2020-01-01T05:00:00+05:00",
                "#dateTimeStamp 2020-01-01T00:00:00Z",
            ],
            &["#duration P1D", "#dayTimeDuration PT24H"],
            &["#boolean 1", "#boolean true"],
            &["\"1"],
            &["<1"],
        ];
        for (number, class) in classes.iter().enumerate() {
            for term in *class {
                let fitting = classes
                    .iter()
                    .position(|other| equality_key(other[0]) == equality_key(term));
                assert_eq!(fitting, Some(number), "{term}");
            }
        }
    }
}
