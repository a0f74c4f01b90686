//! Cuts SPARQL into tokens, finely enough to tell a keyword from the same letters in a name, a string or a comment.

use crate::QueryError;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword, a number or a prefixed name.
    Word,
    Variable,
    Iri,
    String,
    Symbol,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn place(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    /// Whether it is this keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn names_an_iri(&self) -> bool {
        self.kind == Kind::Iri || self.kind == Kind::Word && self.text.contains(':') && !self.text.starts_with("_:")
    }

    /// 1 for a bracket that opens, and -1 for one that closes.
    pub fn nesting(&self) -> isize {
        isize::from(self.is_any(&["(", "{", "["])) - isize::from(self.is_any(&[")", "}", "]"]))
    }
}

pub(super) fn tokenise(text: &str) -> impl Iterator<Item = Token<'_>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(is_space);
            if !rest.starts_with('#') {
                break;
            }
            rest = &rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..];
        }
        let (kind, len) = measure(rest, rest.chars().next()?);
        let token = Token {
            kind,
            text: &rest[..len],
            start: text.len() - rest.len(),
        };
        rest = &rest[len..];
        Some(token)
    })
}

/// Where a query or an update first has `character`, other than in a comment.
pub fn find_outside_comments(text: &str, character: char) -> Option<usize> {
    tokenise(text).find_map(|token| Some(token.start + token.text.find(character)?))
}

/// More than SPARQL allows, since text that is copied from a page has spaces that do not break.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii() && !is_space(c)
}

fn measure(rest: &str, first: char) -> (Kind, usize) {
    let run = |belongs: fn(char) -> bool| 1 + rest[1..].find(|c| !belongs(c)).unwrap_or(rest.len() - 1);
    match first {
        '"' | '\'' => (Kind::String, string_len(rest)),
        '?' | '$' if rest[1..].starts_with(is_name_character) => (Kind::Variable, run(is_name_character)),
        '@' => (Kind::String, run(|c| c.is_ascii_alphanumeric() || c == '-')),
        '<' => match run(|c| c > ' ' && !"<>\"{}|^`".contains(c)) {
            len if rest[len..].starts_with('>') => (Kind::Iri, len + 1),
            _ => (Kind::Symbol, 1),
        },
        _ if is_name_character(first) || first == ':' => (Kind::Word, word_len(rest)),
        _ => (Kind::Symbol, first.len_utf8()),
    }
}

/// A string that is never closed ends with its line, and the parser complains of it.
fn string_len(rest: &str) -> usize {
    let quote = if rest.starts_with("\"\"\"") || rest.starts_with("'''") {
        &rest[..3]
    } else {
        &rest[..1]
    };
    let mut characters = rest.char_indices().skip(quote.len());
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\n' | '\r' if quote.len() == 1 => return at,
            _ if rest[at..].starts_with(quote) => return at + quote.len(),
            _ => {}
        }
    }
    rest.len()
}

fn word_len(rest: &str) -> usize {
    let prefix = rest
        .find(|c| !is_name_character(c) && c != '.' && c != '-')
        .unwrap_or(rest.len());
    let is_prefixed = rest[prefix..].starts_with(':') && !rest.starts_with(|c: char| c.is_ascii_digit());
    let mut characters = rest.char_indices().peekable();
    let mut len = 0;
    while let Some((at, character)) = characters.next() {
        let next = characters.peek().map(|(_, next)| *next);
        match character {
            '.' if is_prefixed || next.is_some_and(|next| next.is_ascii_digit()) => {}
            '\\' if is_prefixed => len = at + 1 + characters.next().map_or(0, |(_, escaped)| escaped.len_utf8()),
            ':' | '-' | '%' if is_prefixed => len = at + 1,
            _ if is_name_character(character) => len = at + character.len_utf8(),
            _ => break,
        }
    }
    len
}

/// Walks through a query's tokens.
pub(super) struct Reader<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token<'a>],
    pub next: usize,
}

impl<'a> Reader<'a> {
    pub fn peek(&self) -> Option<Token<'a>> {
        self.tokens.get(self.next).copied()
    }

    pub fn take_if(&mut self, is_wanted: impl Fn(&Token) -> bool) -> Option<Token<'a>> {
        self.peek().filter(is_wanted).inspect(|_| self.next += 1)
    }

    pub fn take(&mut self, text: &str) -> bool {
        self.take_if(|token| token.is(text)).is_some()
    }

    pub fn expect(&mut self, text: &str) -> Result<(), QueryError> {
        if self.take(text) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{text}`")))
        }
    }

    pub fn iri(&mut self, what: &str) -> Result<Token<'a>, QueryError> {
        self.take_if(|token| token.names_an_iri())
            .ok_or_else(|| self.expected(what))
    }

    /// From the start of token `first` to the end of the last that was taken.
    pub fn since(&self, first: usize) -> Range<usize> {
        self.tokens[first].start..self.tokens[self.next - 1].place().end
    }

    pub fn expected(&self, what: &str) -> QueryError {
        let end = self.text.trim_end().len();
        match self.peek() {
            Some(found) => QueryError::new(
                self.text,
                found.place(),
                format!("expected {what}, but found {}", quote(found.text)),
            ),
            None => QueryError::new(self.text, end..end, format!("expected {what}, but the query ends here")),
        }
    }
}

/// The start of a token, fit for a message.
pub(super) fn quote(token: &str) -> String {
    format!(
        "`{}`",
        token
            .chars()
            .take(40)
            .map(|c| if c.is_control() {
                c.escape_unicode().to_string()
            } else {
                c.to_string()
            })
            .collect::<String>()
    )
}
