//! RDF/JSON: `{subject: {predicate: [{"type", "value", "lang" or "datatype"}]}}`.

use crate::SyntaxError;
use crate::guard::Guard;
use oxrdf::{BlankNode, GraphName, Literal, NamedNode, NamedOrBlankNode, Quad, Term};
use serde_json::Value;
use std::io::Read;

pub(crate) fn read(mut document: Guard<impl Read>) -> Result<Vec<Quad>, SyntaxError> {
    let root: Value = serde_json::from_reader(std::io::BufReader::new(&mut document)).map_err(|error| {
        let problem = error.to_string();
        SyntaxError {
            line: error.line().max(1) as u64,
            column: Some(error.column() as u64).filter(|column| *column > 0),
            problem: problem.split(" at line ").next().unwrap_or_default().to_owned(),
        }
    })?;
    // Of a key that is repeated, `root` has only the last value.
    if count_keys(&root) != document.keys() {
        return Err(SyntaxError::at_line(1, "a key is repeated; give each subject, and each of its predicates, once"));
    }
    let mut quads = Vec::new();
    let subjects = root.as_object().ok_or_else(|| SyntaxError::at_line(1, "RDF/JSON is an object of subjects"))?;
    for (subject, predicates) in subjects {
        let mut read = || {
            for (predicate, objects) in predicates.as_object().ok_or("its value is no object of predicates")? {
                for value in objects.as_array().ok_or("the objects of a predicate are an array")? {
                    quads.push(Quad::new(resource(subject)?, iri(predicate)?, object(value)?, GraphName::DefaultGraph));
                }
            }
            Ok::<(), String>(())
        };
        read().map_err(|problem| SyntaxError::at_line(1, format!("subject {subject:?}: {problem}")))?;
    }
    Ok(quads)
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Object(members) => members.len() + members.values().map(count_keys).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_keys).sum(),
        _ => 0,
    }
}

fn iri(text: &str) -> Result<NamedNode, String> {
    NamedNode::new(text).map_err(|error| format!("{text:?} is no IRI: {error}"))
}

/// Jena writes labels that N-Triples could not, such as `-3a:15b:-7ff`.
fn blank(text: &str) -> BlankNode {
    let label = text.strip_prefix("_:").unwrap_or(text);
    BlankNode::new(label)
        .unwrap_or_else(|_| BlankNode::new_unchecked(format!("h{}", crate::events::scope(label.as_bytes()))))
}

fn resource(text: &str) -> Result<NamedOrBlankNode, String> {
    if text.starts_with("_:") { Ok(blank(text).into()) } else { iri(text).map(Into::into) }
}

fn object(object: &Value) -> Result<Term, String> {
    let value = match &object["value"] {
        Value::String(text) => text.clone(),
        scalar @ (Value::Number(_) | Value::Bool(_)) => scalar.to_string(),
        _ => return Err("an object has no \"value\"".to_owned()),
    };
    Ok(
        match (
            object["type"].as_str(),
            object["lang"].as_str().filter(|language| !language.is_empty()),
            object["datatype"].as_str(),
        ) {
            (Some("uri"), ..) => iri(&value)?.into(),
            (Some("bnode"), ..) => blank(&value).into(),
            (Some("literal" | "typed-literal"), Some(language), _) => {
                Literal::new_language_tagged_literal(value, language)
                    .map_err(|error| format!("{language:?} is no language: {error}"))?
                    .into()
            }
            (Some("literal" | "typed-literal"), None, Some(datatype)) => {
                Literal::new_typed_literal(value, iri(datatype)?).into()
            }
            (Some("literal"), None, None) => Literal::new_simple_literal(value).into(),
            _ => return Err("an object's \"type\" is \"uri\", \"bnode\" or \"literal\"".to_owned()),
        },
    )
}
