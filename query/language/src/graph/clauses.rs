//! Reads the clauses that stand outside all brackets, and takes out those that SPARQL does not have.

use super::rewrite::Rewrite;
use super::tokens::{Kind, Reader, Token};
use super::window::{duration, extent};
use super::{Emission, Extent, StaticRole};
use crate::QueryError;
use gridtide_model::Millis;

const MAX_SOURCES: usize = 64;
const EMISSIONS: [(&str, Emission); 3] = [
    ("RSTREAM", Emission::Whole),
    ("ISTREAM", Emission::Added),
    ("DSTREAM", Emission::Removed),
];

/// With names as they were written.
#[derive(Default)]
pub(super) struct Clauses<'a> {
    /// Every BASE and PREFIX.
    pub prologue: String,
    pub name: Option<Token<'a>>,
    pub makes_stream: bool,
    pub into: Option<Token<'a>>,
    pub emission: Emission,
    pub every: Option<Millis>,
    /// The stream, the graph that the window is, and its extent.
    pub windows: Vec<(Token<'a>, Option<Token<'a>>, Extent)>,
    pub statics: Vec<(Token<'a>, StaticRole)>,
    /// What follows each WINDOW in the patterns, unless that is a variable.
    pub windows_read: Vec<Token<'a>>,
}

impl<'a> Clauses<'a> {
    pub fn read(text: &'a str, tokens: &'a [Token<'a>], rewrite: &mut Rewrite) -> Result<Clauses<'a>, QueryError> {
        let mut clauses = Clauses::default();
        let mut reader = Reader { text, tokens, next: 0 };
        let mut depth = 0;
        while let Some(token) = reader.take_if(|_| true) {
            let first = reader.next - 1;
            depth += token.nesting();
            if depth > 0 {
                if token.is("WINDOW") {
                    rewrite.replace(token.place(), "GRAPH");
                    clauses.windows_read.extend(reader.peek().filter(Token::names_an_iri));
                }
            } else if token.is_any(&["PREFIX", "BASE"]) {
                reader.take_if(|name| name.kind == Kind::Word);
                reader.take_if(|iri| iri.kind == Kind::Iri);
                clauses
                    .prologue
                    .extend(tokens[first..reader.next].iter().flat_map(|token| [token.text, " "]));
            } else if clauses.take_own(token, &mut reader)? {
                rewrite.replace(reader.since(first), " ");
            }
            if clauses.windows.len() + clauses.statics.len() > MAX_SOURCES {
                let problem = format!("a query reads at most {MAX_SOURCES} windows and graphs");
                return Err(QueryError::new(text, token.place(), problem));
            }
        }
        Ok(clauses)
    }

    /// Reads the rest of the clause that `keyword` begins, and tells whether it begins one.
    fn take_own(&mut self, keyword: Token, reader: &mut Reader<'a>) -> Result<bool, QueryError> {
        if keyword.is("REGISTER") && self.name.is_none() {
            self.registration(reader)?;
        } else if keyword.is("FROM") {
            self.source(reader)?;
        } else if keyword.is("INTO") {
            self.into = Some(reader.iri("the IRI of a stream")?);
        } else if let Some((_, emission)) = EMISSIONS.iter().find(|(name, _)| keyword.is(name)) {
            self.emission = *emission;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn registration(&mut self, reader: &mut Reader<'a>) -> Result<(), QueryError> {
        self.makes_stream = reader.take("STREAM");
        if !self.makes_stream && !reader.take("QUERY") {
            let emission = EMISSIONS.iter().find(|(name, _)| reader.take(name));
            self.emission = emission
                .ok_or_else(|| reader.expected("`QUERY`, `STREAM`, `RSTREAM`, `ISTREAM` or `DSTREAM`"))?
                .1;
        }
        let first = reader.next;
        let name = reader.take_if(|name| matches!(name.kind, Kind::Word | Kind::Iri) && !name.is("AS"));
        let name = name.ok_or_else(|| reader.expected("the query's name"))?;
        // A bare name may have hyphens and dots, at which words are cut.
        let mut end = name.place().end;
        while let Some(part) = reader.take_if(|part| name.kind == Kind::Word && part.start == end) {
            end = part.place().end;
        }
        self.name = Some(Token {
            text: &reader.text[reader.since(first)],
            ..name
        });
        if reader.take("COMPUTED") {
            reader.expect("EVERY")?;
            self.every = Some(duration(reader)?);
        }
        reader.expect("AS")
    }

    fn source(&mut self, reader: &mut Reader<'a>) -> Result<(), QueryError> {
        let is_named = reader.take("NAMED");
        if reader.take("STREAM") {
            let stream = reader.iri("the IRI of a stream, such as <likes>")?;
            self.windows.push((stream, is_named.then_some(stream), extent(reader)?));
        } else if reader.take("WINDOW") {
            let window = reader.iri("the IRI of a window, such as <w>")?;
            reader.expect("ON")?;
            reader.take("STREAM");
            self.windows.push((
                reader.iri("the IRI of a stream, such as <likes>")?,
                Some(window),
                extent(reader)?,
            ));
        } else if !is_named && reader.take("SCHEMA") {
            self.statics
                .push((reader.iri("the IRI of a static graph")?, StaticRole::Schema));
        } else {
            let graph = reader.iri("`STREAM`, `NAMED WINDOW` or the IRI of a static graph")?;
            if reader.peek().is_some_and(|next| next.is("[")) {
                return Err(QueryError::new(
                    reader.text,
                    graph.place(),
                    "only a stream has a window; write FROM STREAM",
                ));
            }
            self.statics.push((
                graph,
                if is_named {
                    StaticRole::Named
                } else {
                    StaticRole::Default
                },
            ));
        }
        Ok(())
    }
}
