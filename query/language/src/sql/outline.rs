//! Finds the parts of a text that `sqlparser` is not to see: comments, windows, and the word after the first `SELECT`.

use crate::graph::{Emission, has_sparql_window};
use std::ops::Range;

/// A comment, a quoted text or name, a word, or any other character.
struct Piece<'a> {
    text: &'a str,
    start: usize,
}

impl Piece<'_> {
    fn place(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// `#` begins a comment too, as in the other kinds of query. Text from a web page has spaces that do not break.
    fn is_blank(&self) -> bool {
        let is_space = |character: char| character.is_whitespace() || character == '\u{feff}';
        self.text.starts_with(is_space) || ["--", "#", "/*"].iter().any(|opener| self.text.starts_with(opener))
    }
}

fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &text[start..];
        let len = piece_len(rest, rest.chars().next()?);
        let piece = Piece {
            text: &rest[..len],
            start,
        };
        start += len;
        Some(piece)
    })
}

/// What is never closed goes on to the end. A doubled quote reads as two pieces, which comes to the same.
fn piece_len(rest: &str, first: char) -> usize {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let end = match first {
        '\'' | '"' => rest[1..].find(first).map(|inside| inside + 2),
        _ if first == '#' || rest.starts_with("--") => rest.find(['\n', '\r']),
        _ if rest.starts_with("/*") => rest[2..].find("*/").map(|inside| inside + 4),
        _ if is_in_word(first) => rest.find(|character| !is_in_word(character)),
        _ => Some(first.len_utf8()),
    };
    end.unwrap_or(rest.len())
}

/// Whether a text is SQL: a `SELECT`, or a call of `crossings`, which has the same kind of columns, tables and results.
pub fn is_sql(text: &str) -> bool {
    is_select(text) || is_crossings(text)
}

pub(super) fn is_crossings(text: &str) -> bool {
    let first = pieces(text).find(|piece| !piece.is_blank());
    first.is_some_and(|first| first.text.eq_ignore_ascii_case("crossings"))
}

/// Whether a text is a `SELECT` with no `{` outside its strings and comments.
pub(crate) fn is_select(text: &str) -> bool {
    let mut pieces = pieces(text).filter(|piece| !piece.is_blank());
    let begins_query = |first: Piece| {
        ["SELECT", "WITH"]
            .iter()
            .any(|word| first.text.eq_ignore_ascii_case(word))
    };
    if !pieces.next().is_some_and(begins_query) || pieces.any(|piece| piece.text == "{") {
        return false;
    }
    // In SPARQL, a `#` or a `--` within an IRI hides no brace.
    !has_sparql_window(text)
}

pub(super) struct Outline {
    /// The text with spaces for all that is taken out. Every byte keeps its offset.
    pub plain: String,
    /// Each window with its brackets, in order.
    pub windows: Vec<Range<usize>>,
    pub emission: Emission,
}

impl Outline {
    pub fn of(text: &str) -> Outline {
        let mut outline = Outline {
            plain: String::with_capacity(text.len()),
            windows: Vec::new(),
            emission: Emission::Whole,
        };
        let mut window_start = None;
        let mut words = 0;
        for piece in pieces(text) {
            let mut is_taken_out = piece.is_blank() || window_start.is_some();
            words += usize::from(!piece.is_blank());
            if piece.text == "[" && window_start.is_none() {
                window_start = Some(piece.start);
                is_taken_out = true;
            } else if piece.text == "]" {
                outline
                    .windows
                    .extend(window_start.take().map(|start| start..piece.place().end));
            } else if words == 2
                && let Some(emission) = emission_of(piece.text)
            {
                outline.emission = emission;
                is_taken_out = true;
            }
            if is_taken_out {
                outline.plain.extend(std::iter::repeat_n(' ', piece.text.len()));
            } else {
                outline.plain.push_str(piece.text);
            }
        }
        // The reader of windows tells what is wrong with one that is never closed.
        outline.windows.extend(window_start.map(|start| start..text.len()));
        outline
    }
}

fn emission_of(word: &str) -> Option<Emission> {
    match word.to_ascii_uppercase().as_str() {
        "RSTREAM" => Some(Emission::Whole),
        "ISTREAM" => Some(Emission::Added),
        "DSTREAM" => Some(Emission::Removed),
        _ => None,
    }
}
