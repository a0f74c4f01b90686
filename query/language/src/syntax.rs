//! The shape of a cell query or of `crossings`, `name(parameter=value, …)`, without its meaning. `#` starts a comment.

use crate::QueryError;
use std::ops::Range;

/// The longest query, in bytes.
pub(crate) const MAX_QUERY_LEN: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    pub place: Range<usize>,
}

pub(crate) struct Call<'a> {
    pub name: Word<'a>,
    pub arguments: Vec<(Word<'a>, Word<'a>)>,
}

struct Scanner<'a> {
    text: &'a str,
    offset: usize,
}

pub(crate) fn parse_call(text: &str) -> Result<Call<'_>, QueryError> {
    if text.len() > MAX_QUERY_LEN {
        return Err(QueryError::new(
            text,
            0..0,
            format!("a query may have at most {MAX_QUERY_LEN} bytes"),
        ));
    }
    let mut scanner = Scanner { text, offset: 0 };
    let mut call = Call {
        name: scanner.word("a query: `routes`, `areas`, `crossings`, SQL or SPARQL")?,
        arguments: Vec::new(),
    };
    let known = ["routes", "areas", "crossings"];
    if !known.iter().any(|name| call.name.text.eq_ignore_ascii_case(name)) {
        let problem = format!(
            "`{}` is not a query; {}",
            call.name.text,
            crate::error::suggest(call.name.text, &["routes", "areas", "crossings", "SELECT"])
        );
        return Err(QueryError::new(text, call.name.place, problem));
    }
    if scanner.take('(') {
        while !scanner.take(')') {
            let parameter = scanner.word("a parameter or `)`")?;
            if !scanner.take('=') {
                return Err(scanner.expected(&format!("`=` after `{}`", parameter.text)));
            }
            let value = if parameter.text.eq_ignore_ascii_case("where") {
                scanner.condition()?
            } else {
                scanner.word(&format!("a value for `{}`", parameter.text))?
            };
            call.arguments.push((parameter, value));
            if !scanner.take(',') && !scanner.rest().starts_with(')') {
                return Err(scanner.expected("`,` or `)`"));
            }
        }
    }
    scanner.take(';');
    if scanner.rest().is_empty() {
        Ok(call)
    } else {
        Err(scanner.expected("the end of the query"))
    }
}

impl<'a> Scanner<'a> {
    /// The text from the next token on.
    fn rest(&mut self) -> &'a str {
        loop {
            let rest = self.text[self.offset..].trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            self.offset = self.text.len() - rest.len();
            if !rest.starts_with('#') {
                return rest;
            }
            self.offset += rest.find(['\n', '\r']).unwrap_or(rest.len());
        }
    }

    fn take(&mut self, symbol: char) -> bool {
        let found = self.rest().starts_with(symbol);
        self.offset += usize::from(found);
        found
    }

    /// A bare word, or anything between quotes or angle brackets.
    fn word(&mut self, expected: &str) -> Result<Word<'a>, QueryError> {
        let rest = self.rest();
        let closer = [('"', '"'), ('\'', '\''), ('<', '>')]
            .into_iter()
            .find(|(opener, _)| rest.starts_with(*opener));
        let (text, len) = if let Some((opener, closer)) = closer {
            let unclosed = || {
                QueryError::new(
                    self.text,
                    self.offset..self.offset + 1,
                    format!("this {opener} is never closed"),
                )
            };
            let (inside, _) = rest[1..].split_once(closer).ok_or_else(unclosed)?;
            (inside, inside.len() + 2)
        } else {
            let len = rest
                .find(|c: char| c.is_whitespace() || "(),=#;".contains(c))
                .unwrap_or(rest.len());
            (&rest[..len], len)
        };
        if len == 0 {
            return Err(self.expected(expected));
        }
        self.offset += len;
        Ok(Word {
            text,
            place: self.offset - len..self.offset,
        })
    }

    /// A condition in SQL, up to the next `,` or `)` outside its own brackets and quotes. Quotes around the whole of it
    /// are not part of it.
    fn condition(&mut self) -> Result<Word<'a>, QueryError> {
        let rest = self.rest();
        let mut depth = 0;
        let mut quote = None;
        let is_end = |character: char| {
            match (quote, character) {
                (Some(open), _) if character == open => quote = None,
                (Some(_), _) => {}
                (None, '"' | '\'') => quote = Some(character),
                (None, ',' | ')') if depth == 0 => return true,
                (None, '(') => depth += 1,
                (None, ')') => depth -= 1,
                (None, _) => {}
            }
            false
        };
        let text = rest[..rest.find(is_end).unwrap_or(rest.len())].trim_end();
        let is_quoted =
            |quote: char| text.starts_with(quote) && text.ends_with(quote) && text.matches(quote).count() == 2;
        if text.is_empty() || is_quoted('"') || is_quoted('\'') {
            let word = self.word("a condition, such as \"fare_amount > 20\"")?;
            let place = word.place.start + 1..word.place.end - 1;
            return Ok(Word { place, ..word });
        }
        self.offset += text.len();
        Ok(Word {
            text,
            place: self.offset - text.len()..self.offset,
        })
    }

    fn expected(&mut self, what: &str) -> QueryError {
        let next = self.rest().chars().next();
        let found = next.map_or("the query ends here".to_owned(), |next| {
            format!("found `{}`", next.escape_debug())
        });
        let start = if next.is_some() {
            self.offset
        } else {
            self.text.trim_end().len()
        };
        QueryError::new(self.text, start..start, format!("expected {what}, but {found}"))
    }
}
