//! Edits to a query's text, and the way back from an error in the edited text to the place in the user's.

use super::liberties::UNSPACED;
use super::tokens::{Kind, Token, quote, tokenise};
use crate::QueryError;
use spargebra::SparqlSyntaxError;
use std::ops::Range;

/// The parser's findings that say more than a list of tokens does, and what to say of each. Some it makes at a token,
/// and some where a group or the query ends.
const AT_A_TOKEN: [(&str, &str); 3] = [
    ("Prefix not found", "this prefix is not declared"),
    ("IRI parsing failed", "this is no valid IRI"),
    (
        "Already used blank node id",
        "a blank node label may be used in only one group",
    ),
];
const AT_AN_END: [(&str, &str); 6] = [
    (
        "BIND is overriding",
        "a BIND in the group that ends here sets a variable that is already in use",
    ),
    (
        "SELECT overrides",
        "the SELECT that ends here gives an expression the name of a variable that is already in use",
    ),
    (
        "that is unbound",
        "the SELECT that ends here has a variable that is neither grouped by nor in an aggregate",
    ),
    (
        "SELECT * is not",
        "the SELECT that ends here has GROUP BY or an aggregate, and so cannot be SELECT *",
    ),
    (
        "Duplicated variable name",
        "the SELECT that ends here names a variable twice",
    ),
    (
        "Unexpected aggregate",
        "an aggregate may stand only in SELECT, HAVING and ORDER BY",
    ),
];
/// Longer than any keyword.
const PADDING: &str = "                ";

#[derive(Clone)]
pub(super) struct Rewrite<'a> {
    text: &'a str,
    /// In order, and none within another.
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Rewrite<'a> {
    pub fn new(text: &'a str) -> Rewrite<'a> {
        Rewrite {
            text,
            edits: Vec::new(),
        }
    }

    /// Earlier edits that overlap `place` are dropped.
    pub fn replace(&mut self, place: Range<usize>, with: impl Into<String>) {
        let first = self.edits.partition_point(|(edited, _)| edited.end <= place.start);
        let last = self
            .edits
            .partition_point(|(edited, _)| edited.start < place.end)
            .max(first);
        self.edits.splice(first..last, [(place, with.into())]);
    }

    pub fn edited(&self) -> String {
        let mut edited = String::new();
        let mut done = 0;
        for (place, replacement) in &self.edits {
            edited.extend([&self.text[done..place.start], replacement]);
            done = place.end;
        }
        edited.push_str(&self.text[done..]);
        edited
    }

    pub fn parse<T>(&self, parse: impl Fn(&str) -> Result<T, SparqlSyntaxError>) -> Result<T, QueryError> {
        let edited = self.edited();
        parse(&edited).map_err(|_| {
            self.explain(&edited, |text| {
                parse(text).err().map(|error| error.to_string()).unwrap_or_default()
            })
        })
    }

    fn explain(&self, edited: &str, error_in: impl Fn(&str) -> String) -> QueryError {
        let (tokens, end): (Vec<Token>, _) = (tokenise(edited).collect(), self.text.trim_end().len());
        let culprit = match culprit(&tokens, &error_in) {
            Ok(culprit) => culprit,
            Err(message) => return QueryError::new(self.text, 0..0, message),
        };
        // The parser names a finding only if it has read nothing beyond it.
        let finding = |findings: &[(&str, &'static str)], tokens: &[Token]| {
            let message = error_in(&edited[..tokens.last()?.place().end]);
            findings
                .iter()
                .find(|(theirs, _)| message.contains(theirs))
                .map(|(_, ours)| (*ours).to_owned())
        };
        let Some(token) = tokens.get(culprit) else {
            let problem = finding(&AT_A_TOKEN, &tokens).or_else(|| finding(&AT_AN_END, &tokens));
            return QueryError::new(
                self.text,
                end..end,
                problem.unwrap_or_else(|| "the query ends too early".to_owned()),
            );
        };
        let start = self.original(token.start);
        let own = tokenise(&self.text[start..])
            .next()
            .map_or(start..start, |own| start + own.start..start + own.place().end);
        let problem = if token.nesting() < 0 || token.kind == Kind::Symbol {
            finding(&AT_AN_END, &tokens[..culprit])
        } else {
            finding(&AT_A_TOKEN, &tokens[..=culprit])
        };
        QueryError::new(
            self.text,
            own.clone(),
            problem.unwrap_or_else(|| format!("{} is not expected here", quote(&self.text[own]))),
        )
    }

    fn original(&self, edited: usize) -> usize {
        let mut rest = edited;
        let mut done = 0;
        for (place, replacement) in &self.edits {
            let kept = place.start - done;
            if rest < kept + replacement.len() {
                return done + rest.min(kept);
            }
            rest = rest - kept - replacement.len();
            done = place.end;
        }
        done + rest
    }
}

/// The index of the token at which parsing fails, which is one past the last if the text ends too early. An error with
/// no place is returned as it is.
///
/// The parser reports the furthest that it looked, and it looks as far as the longest keyword that it tries. So it is
/// given the tokens again with more room than that between them.
fn culprit(tokens: &[Token], error_in: impl Fn(&str) -> String) -> Result<usize, String> {
    let mut padded = String::new();
    let mut starts = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        starts.push(padded.len());
        padded.push_str(token.text);
        let stands_apart = |token: &Token| token.nesting() != 0 || token.is_any(&[",", ";"]);
        if !token.is_any(&UNSPACED)
            && tokens
                .get(index + 1)
                .is_none_or(|next| next.start > token.place().end || stands_apart(token) || stands_apart(next))
        {
            padded.push_str(PADDING);
        }
    }
    // The parser gives the error's place only as text: `error at LINE:COLUMN: expected …`.
    let message = error_in(&padded);
    let mut parts = message.trim_start_matches("error at ").splitn(3, ':');
    let mut number = || parts.next()?.parse::<usize>().ok()?.checked_sub(1);
    let (line, column) = number().zip(number()).ok_or_else(|| message.clone())?;
    let line_start: usize = padded.split_inclusive('\n').take(line).map(str::len).sum();
    Ok(match padded[line_start..].char_indices().nth(column) {
        Some((offset, _)) => starts
            .partition_point(|start| *start <= line_start + offset)
            .saturating_sub(1),
        None => tokens.len(),
    })
}
