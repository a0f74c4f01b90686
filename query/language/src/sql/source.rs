//! A query's text on its way through `sqlparser`, and the places in it that errors point to.

use super::outline::Outline;
use crate::QueryError;
use crate::syntax::MAX_QUERY_LEN;
use sqlparser::ast::{Expr, Query, Spanned};
use sqlparser::dialect::DuckDbDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};
use std::ops::Range;

/// Each word or operator can make the parsed query one level deeper. Literals in a list do not count.
const MAX_LINKS: usize = 2000;
const MAX_NESTING: usize = 32;
const DIALECT: DuckDbDialect = DuckDbDialect {};

pub(super) struct Source<'a> {
    pub text: &'a str,
    pub outline: Outline,
    /// Without the spaces.
    tokens: Vec<TokenWithSpan>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Result<Source<'a>, QueryError> {
        if text.len() > MAX_QUERY_LEN {
            return Err(QueryError::new(
                text,
                0..0,
                format!("a query may have at most {MAX_QUERY_LEN} bytes"),
            ));
        }
        let mut source = Source::without_tokens(text);
        match Tokenizer::new(&DIALECT, &source.outline.plain).tokenize_with_location() {
            Ok(tokens) => source.tokens = tokens,
            Err(error) => {
                let start = source.offset(error.location);
                return Err(source.error(start..start, error.message.to_lowercase()));
            }
        }
        source
            .tokens
            .retain(|token| !matches!(token.token, Token::Whitespace(_)));
        source.check_limits()?;
        Ok(source)
    }

    /// A source that serves only to place errors.
    pub fn without_tokens(text: &'a str) -> Source<'a> {
        Source {
            text,
            outline: Outline::of(text),
            tokens: Vec::new(),
        }
    }

    fn check_limits(&self) -> Result<(), QueryError> {
        let mut links = 0;
        let mut nesting = 0usize;
        for token in &self.tokens {
            match token.token {
                Token::Number(..) | Token::SingleQuotedString(_) | Token::Comma => {}
                Token::LParen => nesting += 1,
                Token::RParen => nesting = nesting.saturating_sub(1),
                _ => links += 1,
            }
            if links > MAX_LINKS || nesting > MAX_NESTING {
                let problem =
                    format!("a query has at most {MAX_LINKS} words and operators, in {MAX_NESTING} levels of brackets");
                return Err(self.error(self.place(token.span), problem));
            }
        }
        Ok(())
    }

    pub fn parse_query(&self) -> Result<Box<Query>, QueryError> {
        self.parse(Parser::parse_query)
    }

    pub fn parse_expression(&self) -> Result<Expr, QueryError> {
        self.parse(Parser::parse_expr)
    }

    fn parse<T>(&self, read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T, QueryError> {
        let mut parser = Parser::new(&DIALECT)
            .with_recursion_limit(4 * MAX_NESTING)
            .with_tokens_with_locations(self.tokens.clone());
        let parsed = read(&mut parser).map_err(|error| self.syntax_error(error))?;
        while parser.consume_token(&Token::SemiColon) {}
        let next = parser.peek_token();
        if next.token != Token::EOF {
            let problem = format!("expected the end of the query, but found `{}`", next.token);
            return Err(self.error(self.place(next.span), problem));
        }
        Ok(parsed)
    }

    /// `sqlparser` gives the place only in its message, as in `Expected: ), found: x at Line: 1, Column: 9`.
    fn syntax_error(&self, error: ParserError) -> QueryError {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return self.error(0..0, "the query is nested too deeply");
        };
        let located = message.rsplit_once(" at Line: ").and_then(|(problem, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((
                problem,
                self.offset(Location::new(line.parse().ok()?, column.parse().ok()?)),
            ))
        });
        let (problem, start) = located.unwrap_or((&message, self.outline.plain.trim_end().len()));
        let problem = match problem
            .strip_prefix("Expected: ")
            .and_then(|rest| rest.split_once(", found: "))
        {
            Some((expected, "EOF")) => format!("expected {expected}, but the query ends here"),
            Some((expected, found)) => format!("expected {expected}, but found `{found}`"),
            None => problem.to_owned(),
        };
        self.error(start..start, problem)
    }

    /// The offset of a line and a column of the plain text, which count characters from 1.
    fn offset(&self, location: Location) -> usize {
        let plain = &self.outline.plain;
        let before = plain
            .split_inclusive('\n')
            .take(location.line.saturating_sub(1) as usize);
        let line_start: usize = before.map(str::len).sum();
        let mut offsets = plain[line_start..]
            .char_indices()
            .map(|(offset, _)| line_start + offset);
        let offset = offsets.nth(location.column.saturating_sub(1) as usize);
        self.text.floor_char_boundary(offset.unwrap_or(plain.len()))
    }

    pub fn place(&self, span: Span) -> Range<usize> {
        let start = self.offset(span.start);
        start..self.offset(span.end).max(start)
    }

    pub fn error(&self, place: Range<usize>, problem: impl Into<String>) -> QueryError {
        QueryError::new(self.text, place, problem)
    }

    pub fn error_at(&self, part: &impl Spanned, problem: impl Into<String>) -> QueryError {
        self.error(self.place(part.span()), problem)
    }

    /// An error at the first use of a keyword, for the clauses of which `sqlparser` keeps no place.
    pub fn error_at_word(&self, word: &str, problem: impl Into<String>) -> QueryError {
        let is_word = |token: &&TokenWithSpan| match &token.token {
            Token::Word(found) => found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word),
            _ => false,
        };
        let found = self.tokens.iter().find(is_word);
        self.error(found.map_or(0..0, |token| self.place(token.span)), problem)
    }
}

/// The words of an expression, in lower case.
#[derive(Default)]
pub(super) struct Words {
    /// The words that a `(` follows.
    pub called: Vec<String>,
    /// The others, without the parts of dotted names.
    pub named: Vec<String>,
}

impl Words {
    pub fn of(expression: &Expr) -> Words {
        let mut words = Words::default();
        let tokens = Tokenizer::new(&DIALECT, &expression.to_string())
            .tokenize()
            .unwrap_or_default();
        for (index, token) in tokens.iter().enumerate() {
            let Token::Word(word) = token else { continue };
            let follows_dot = index > 0 && tokens[index - 1] == Token::Period;
            match tokens.get(index + 1) {
                Some(Token::LParen) => words.called.push(word.value.to_lowercase()),
                Some(Token::Period) => {}
                _ if follows_dot => {}
                _ => words.named.push(word.value.to_lowercase()),
            }
        }
        words
    }
}
