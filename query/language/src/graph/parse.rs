//! From text to a [`GraphQuery`].

use super::clauses::Clauses;
use super::rewrite::Rewrite;
use super::sources::{Resolver, Sources, name_undeclared};
use super::tokens::{Token, tokenise};
use super::{Dataset, GraphQuery, MEDIAN, StaticClause, Update};
use super::{dataset, expansion, liberties, limits, percentile, with_deep_stack};
use crate::names::STREAM_PREFIX;
use crate::syntax::MAX_QUERY_LEN;
use crate::{QueryError, parse_stream_name};
use spargebra::term::NamedNode;
use spargebra::{Query, SparqlParser};
use std::ops::Range;

/// An update may carry data.
const MAX_UPDATE_LEN: usize = 8 << 20;
/// How large a query and an update may be once their prefixes and repeated terms are spelt out.
const MAX_SPELT_QUERY_BYTES: usize = 16 << 20;
const MAX_SPELT_UPDATE_BYTES: usize = 256 << 20;

const ONE_FORM: &str = "a query has one of SELECT, CONSTRUCT, ASK and DESCRIBE";

/// Whether `text` begins as a graph query does, and not as a cell query.
pub fn is_graph_query(text: &str) -> bool {
    let keywords = ["PREFIX", "BASE", "REGISTER", "SELECT", "CONSTRUCT", "ASK", "DESCRIBE"];
    tokenise(text).next().is_some_and(|first| first.is_any(&keywords)) && !crate::sql::is_sql(text)
}

/// Whether a text, read as SPARQL, has a window's clause and then a brace.
pub(crate) fn has_sparql_window(text: &str) -> bool {
    let mut tokens = tokenise(text);
    let mut follows_from = false;
    let has_clause = tokens.any(|token| {
        let begins_clause = follows_from && token.is_any(&["STREAM", "NAMED"]);
        follows_from = token.is("FROM");
        begins_clause
    });
    has_clause && tokens.any(|token| token.is("{"))
}

/// Reads a standing query in C-SPARQL or RSP-QL.
pub fn parse_graph_query(text: &str) -> Result<GraphQuery, QueryError> {
    let query = with_deep_stack(|| parse(text))?;
    if query.windows.is_empty() {
        return Err(query.error_at(
            None,
            "a standing query needs a window, as in FROM STREAM <likes> [RANGE 10s STEP 1s]",
        ));
    }
    Ok(query)
}

/// Reads plain SPARQL, to be answered once over static graphs.
pub fn parse_static_query(text: &str) -> Result<GraphQuery, QueryError> {
    let query = with_deep_stack(|| parse(text))?;
    if !query.windows.is_empty() {
        return Err(query.error_at(None, "it reads a stream, so it must be registered as a standing query"));
    }
    Ok(query)
}

pub fn parse_update(text: &str) -> Result<Update, QueryError> {
    parse_update_over(text, &Dataset::default())
}

/// Reads an update whose request names the graphs that its patterns match.
pub fn parse_update_over(text: &str, graphs: &Dataset) -> Result<Update, QueryError> {
    let tokens = checked_tokens(text, MAX_UPDATE_LEN, MAX_SPELT_UPDATE_BYTES)?;
    let mut rewrite = Rewrite::new(text);
    liberties::mend_spelling(text, &tokens, &mut rewrite);
    let aggregates = percentile::rewrite_calls(text, &tokens, &mut rewrite)?;
    if !graphs.is_empty() {
        dataset::mark_where_clauses(text, &tokens, &mut rewrite)?;
    }
    let mut sparql = with_deep_stack(|| rewrite.parse(|text| parser(&aggregates).parse_update(text)))?;
    if graphs.is_empty() {
        return Ok(Update {
            sparql,
            default_graphs: None,
        });
    }
    graphs.apply_to_operations(&mut sparql.operations);
    Ok(Update {
        sparql,
        default_graphs: Some(graphs.default_graphs()),
    })
}

/// `aggregates` are those that the text has besides `gt:median`.
fn parser(aggregates: &[NamedNode]) -> SparqlParser {
    let mut parser = SparqlParser::new().with_custom_aggregate_function(NamedNode::new_unchecked(MEDIAN));
    for aggregate in aggregates {
        parser = parser.with_custom_aggregate_function(aggregate.clone());
    }
    parser
        .with_base_iri(STREAM_PREFIX)
        .expect("the prefix of streams is an IRI")
}

fn checked_tokens(text: &str, max_len: usize, max_spelt_bytes: usize) -> Result<Vec<Token<'_>>, QueryError> {
    if text.len() > max_len {
        return Err(QueryError::new(
            text,
            0..0,
            format!("it may have at most {max_len} bytes"),
        ));
    }
    let tokens: Vec<Token> = tokenise(text).collect();
    limits::check(text, &tokens)?;
    expansion::check(text, &tokens, max_spelt_bytes)?;
    Ok(tokens)
}

fn parse(text: &str) -> Result<GraphQuery, QueryError> {
    let tokens = checked_tokens(text, MAX_QUERY_LEN, MAX_SPELT_QUERY_BYTES)?;
    let mut rewrite = Rewrite::new(text);
    liberties::mend_spelling(text, &tokens, &mut rewrite);
    liberties::reuse_aliases(&tokens, &mut rewrite);
    liberties::bracket_bare_aliases(&tokens, &mut rewrite);
    let clauses = Clauses::read(text, &tokens, &mut rewrite)?;
    let names = Names {
        text,
        prologue: &clauses.prologue,
    };
    let undeclared = name_undeclared(&clauses, &names, &mut rewrite);
    let Sources { streams, windows } = Resolver {
        clauses: &clauses,
        names: &names,
        undeclared,
    }
    .sources()?;
    let mut sparql = parse_sparql(text, &tokens, rewrite)?;
    let (Query::Select { pattern, .. }
    | Query::Construct { pattern, .. }
    | Query::Ask { pattern, .. }
    | Query::Describe { pattern, .. }) = &mut sparql;
    liberties::raise_having(pattern);

    let resolve = |(name, role): &(Token, _)| {
        Ok(StaticClause {
            iri: names.iri(name)?,
            role: *role,
            place: name.place(),
        })
    };
    let makes_triples = matches!(sparql, Query::Construct { .. } | Query::Describe { .. });
    if !makes_triples && let Some(into) = clauses.into {
        return Err(QueryError::new(
            text,
            into.place(),
            "only the results of CONSTRUCT and DESCRIBE can make a stream",
        ));
    }
    let into_name = match clauses.into {
        None if clauses.makes_stream && makes_triples => clauses.name,
        named => named,
    };
    let into = into_name.map(|name| names.stream(&name)).transpose()?;
    if let Some((name, _)) = into_name.zip(into.as_ref()).filter(|(_, into)| streams.contains(into)) {
        return Err(QueryError::new(
            text,
            name.place(),
            "a query cannot make a stream that it reads",
        ));
    }
    Ok(GraphQuery {
        text: text.to_owned(),
        name: clauses.name.map(|name| names.stream(&name)).transpose()?,
        emission: clauses.emission,
        into,
        every: clauses.every,
        streams,
        windows,
        statics: clauses.statics.iter().map(resolve).collect::<Result<_, QueryError>>()?,
        sparql,
    })
}

fn parse_sparql(text: &str, tokens: &[Token], mut rewrite: Rewrite) -> Result<Query, QueryError> {
    let aggregates = percentile::rewrite_calls(text, tokens, &mut rewrite)?;
    let parse = |rewrite: &Rewrite| rewrite.parse(|text| parser(&aggregates).parse_query(text));
    if let Some(keyword) = liberties::grouped_ask(tokens) {
        rewrite.replace(keyword, "SELECT (1 AS ?__ask)");
        return match parse(&rewrite)? {
            Query::Select { pattern, base_iri, .. } => Ok(Query::Ask {
                dataset: None,
                pattern,
                base_iri,
            }),
            _ => Err(QueryError::new(text, 0..0, ONE_FORM)),
        };
    }
    let Some(template) = liberties::grouped_template(tokens) else {
        return parse(&rewrite);
    };
    let mut alone = rewrite.clone();
    alone.replace(template.end..text.len(), " WHERE {}");
    rewrite.replace(template, "SELECT (1 AS ?__construct)");
    match (parse(&alone)?, parse(&rewrite)?) {
        (Query::Construct { template, .. }, Query::Select { pattern, base_iri, .. }) => Ok(Query::Construct {
            template,
            dataset: None,
            pattern: liberties::without_projection(pattern),
            base_iri,
        }),
        _ => Err(QueryError::new(text, 0..0, ONE_FORM)),
    }
}

/// Resolves prefixed names and relative IRIs.
pub(super) struct Names<'a> {
    pub text: &'a str,
    pub prologue: &'a str,
}

impl Names<'_> {
    pub fn iri(&self, name: &Token) -> Result<String, QueryError> {
        let query = parser(&[])
            .parse_query(&format!("{}ASK FROM {} {{}}", self.prologue, name.text))
            .ok();
        let iri = query.and_then(|query| Some(query.dataset()?.default.first()?.as_str().to_owned()));
        iri.ok_or_else(|| {
            QueryError::new(
                self.text,
                name.place(),
                "this is no valid IRI, or its prefix is not declared",
            )
        })
    }

    pub fn stream(&self, name: &Token) -> Result<String, QueryError> {
        let full = if name.names_an_iri() {
            self.iri(name)?
        } else {
            name.text.to_owned()
        };
        parse_stream_name(&full).map_err(|problem| QueryError::new(self.text, name.place(), problem))
    }
}

/// The place of the first name that stands for `iri`.
pub(super) fn find_iri(text: &str, iri: &str) -> Option<Range<usize>> {
    let tokens: Vec<Token> = tokenise(text).collect();
    let prologue = Clauses::read(text, &tokens, &mut Rewrite::new(text)).ok()?.prologue;
    let names = Names {
        text,
        prologue: &prologue,
    };
    let may_match = |name: &&Token| {
        name.names_an_iri()
            && name
                .text
                .trim_end_matches('>')
                .rsplit([':', '<'])
                .next()
                .is_some_and(|end| !end.is_empty() && iri.ends_with(end))
    };
    tokens
        .iter()
        .filter(may_match)
        .take(16)
        .find(|name| names.iri(name).is_ok_and(|found| found == iri))
        .map(Token::place)
}
