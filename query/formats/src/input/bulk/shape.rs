//! What the usual line of one input looks like.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// Any further fields must be empty.
    Csv { separator: u8, columns: usize },
    /// Objects with the same members in the same order, and the same spaces.
    Json {
        /// The text before each value, from the end of the one before, and last the text that ends the line.
        gaps: Vec<Vec<u8>>,
    },
}

impl Shape {
    /// The bytes of JSON that count as separators outside its strings. One of them ends each value.
    pub(super) const JSON_SEPARATORS: [u8; 3] = *b",:}";
}

/// How many separators a gap of JSON has.
pub(super) fn separators_in(gap: &[u8]) -> usize {
    let outside_strings = gap.split(|byte| *byte == b'"').step_by(2).flatten();
    outside_strings
        .filter(|byte| Shape::JSON_SEPARATORS.contains(byte))
        .count()
}
