//! `HOST/streams/x`, which is what the C-SPARQL server calls the stream that a query makes.

use super::clauses::{Clauses, WindowName, WrittenWindow};
use super::parse::Names;
use super::rewrite::Rewrite;
use super::tokens::{Token, tokenise};
use crate::{QueryError, STREAM_PREFIX};

pub struct ServedStream<'a> {
    /// What stands before `/streams/`.
    pub base_url: &'a str,
    /// The bare name that follows it.
    pub name: &'a str,
}

/// The parts of an IRI of that form.
pub fn served_stream(iri: &str) -> Option<ServedStream<'_>> {
    let (base_url, name) = iri.rsplit_once("/streams/")?;
    let is_web = base_url.starts_with("http://") || base_url.starts_with("https://");
    let is_bare = !name.is_empty() && !name.contains(':');
    (is_web && is_bare).then_some(ServedStream { base_url, name })
}

/// A query's text, reading the stream x in place of each `HOST/streams/x` among `iris`.
pub fn rename_streams(text: &str, iris: &[String]) -> Result<String, QueryError> {
    let tokens: Vec<Token> = tokenise(text).collect();
    let clauses = Clauses::read(text, &tokens, &mut Rewrite::new(text))?;
    let names = Names {
        text,
        prologue: &clauses.prologue,
    };
    let mut rewrite = Rewrite::new(text);
    for WrittenWindow { stream, name, .. } in &clauses.windows {
        let iri = names.stream(stream)?;
        if !iris.contains(&iri) {
            continue;
        }
        let Some(served) = served_stream(&iri) else {
            continue;
        };
        let renamed = format!("<{STREAM_PREFIX}{}>", served.name);
        if matches!(name, WindowName::OfStream { .. }) && !clauses.graphs_read.is_empty() {
            // Under FROM NAMED STREAM, the patterns know the window by the old name.
            let keyword = tokens[tokens.partition_point(|token| token.start < stream.start) - 1];
            rewrite.replace(
                keyword.start..stream.place().end,
                format!("WINDOW {} ON {renamed}", stream.text),
            );
        } else {
            rewrite.replace(stream.place(), renamed);
        }
    }
    Ok(rewrite.edited())
}
