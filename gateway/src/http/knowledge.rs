//! `/kb` and `/updatekb`: the static graphs.

use super::answer::{Answer, Message, Refusal, bad_request, json, typed};
use super::call::Call;
use super::fields::Fields;
use crate::text::undeclared;
use axum::http::StatusCode;
use gridtide_display::table_of;
use gridtide_formats::output::{AnswerFormat, GraphSubject};
use gridtide_proto::v1::{QueryGraphsRequest, QueryGraphsResponse, RdfDocument, UpdateGraphsRequest};
use std::io;
use utoipa::ToSchema;

/// The SPARQL 1.1 Protocol's names for the default and the named graphs of a query, and for those of an update.
const QUERY_DATASET: [&str; 2] = ["default-graph-uri", "named-graph-uri"];
const UPDATE_DATASET: [&str; 2] = ["using-graph-uri", "using-named-graph-uri"];

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
#[expect(dead_code, reason = "the values are read through `Fields`")]
struct ChangeForm {
    /// `put`, `delete` or `update`.
    action: Option<String>,
    /// The graph to put or delete.
    iri: Option<String>,
    /// The RDF to put.
    serialization: Option<String>,
    /// The SPARQL Update to run.
    query_body: Option<String>,
    /// A graph that the update reads as its default graph.
    #[schema(rename = "using-graph-uri")]
    using_graph_uri: Option<String>,
    /// A graph that the update may read by its name.
    #[schema(rename = "using-named-graph-uri")]
    using_named_graph_uri: Option<String>,
}

/// The graphs that a request gives under each of `names`. A request that uses `others` is refused, since it would work
/// on more graphs than its sender meant.
fn dataset(fields: &Fields, names: [&str; 2], others: [&str; 2]) -> Result<[Vec<String>; 2], Refusal> {
    // A form in a browser sends its blank fields too.
    let given = |name: &str| -> Vec<String> {
        fields
            .all(name)
            .map(str::trim)
            .filter(|iri| !iri.is_empty())
            .map(str::to_owned)
            .collect()
    };
    // A script whose variable is unset must not have its update run over every graph.
    for name in UPDATE_DATASET {
        if fields.all(name).any(|iri| iri.trim().is_empty()) {
            return Err(bad_request(format!(
                "{name} is empty; give a graph's IRI, or leave it out to update all graphs"
            )));
        }
    }
    for (other, name) in others.into_iter().zip(names) {
        if !given(other).is_empty() {
            return Err(bad_request(format!("this request takes {name}, and not {other}")));
        }
    }
    Ok(names.map(given))
}

/// Query the static graphs
#[utoipa::path(
    get,
    path = "/kb",
    params(
        ("query" = Option<String>, Query, description = "A SPARQL query"),
        ("default-graph-uri" = Option<String>, Query, description = "A graph to read as the default graph"),
        ("named-graph-uri" = Option<String>, Query, description = "A graph that may be read by its name"),
    ),
    responses((
        status = 200,
        description = "SPARQL results, or RDF/JSON for CONSTRUCT and DESCRIBE",
        content(("application/sparql-results+json"), ("application/rdf+json")),
    )),
)]
pub(super) async fn ask(call: Call) -> Answer {
    let fields = call.fields()?;
    let answer = evaluate(&call, fields.required("query")?.to_owned(), &fields).await?;
    let media_type = subject_of(&answer).standard_type();
    Ok(typed(media_type, written(&call, answer, AnswerFormat::Json).await?))
}

/// Evaluates a query over the dataset that `fields` give.
pub(super) async fn evaluate(call: &Call, query: String, fields: &Fields) -> Result<QueryGraphsResponse, Refusal> {
    let [default_graph_uris, named_graph_uris] = dataset(fields, QUERY_DATASET, UPDATE_DATASET)?;
    let request = QueryGraphsRequest {
        query,
        default_graph_uris,
        named_graph_uris,
    };
    Ok(call.client().query_graphs_with(request).await?)
}

fn subject_of(answer: &QueryGraphsResponse) -> GraphSubject {
    GraphSubject {
        variables: answer.variables.clone(),
        is_ask: answer.boolean.is_some(),
        is_triples: answer.is_triples,
        ..GraphSubject::default()
    }
}

/// A query's answer in a format that is for its kind.
pub(super) async fn written(
    call: &Call,
    answer: QueryGraphsResponse,
    format: AnswerFormat,
) -> Result<Vec<u8>, Refusal> {
    let write = move || {
        let table = table_of(&answer.variables, &answer.solutions, answer.boolean);
        subject_of(&answer).answer_in(format, &table)
    };
    call.gateway().reading.run(write).await?.map_err(|error| {
        let status = match error.kind() {
            io::ErrorKind::InvalidInput => StatusCode::NOT_ACCEPTABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refusal::new(status, error.to_string())
    })
}

/// Put, delete or update static graphs
#[utoipa::path(
    post,
    path = "/kb",
    request_body(content(
        (inline(ChangeForm) = "application/x-www-form-urlencoded"),
        (inline(ChangeForm) = "application/json"),
    )),
    responses(Message),
)]
pub(super) async fn change(call: Call) -> Answer {
    let fields = call.fields()?;
    match fields.required("action")? {
        "put" => {
            let iri = fields.required("iri")?;
            let document = RdfDocument {
                text: undeclared(fields.required("serialization")?).to_owned(),
                ..RdfDocument::default()
            };
            let graph = call.client().put_graph(iri, document).await?;
            json(Message(format!("graph {iri} has {} triples", graph.triples)))
        }
        "delete" => {
            let iri = fields.required("iri")?;
            call.client().remove_graph(iri).await?;
            json(Message(format!("graph {iri} is removed")))
        }
        "update" => apply(&call, fields.required("queryBody")?.to_owned(), &fields).await,
        _ => Err(bad_request("action is one of: put, delete, update")),
    }
}

/// Update the static graphs
#[utoipa::path(
    post,
    path = "/updatekb",
    params(
        ("using-graph-uri" = Option<String>, Query, description = "A graph to read as the default graph"),
        ("using-named-graph-uri" = Option<String>, Query, description = "A graph that may be read by its name"),
    ),
    request_body(content = String, description = "SPARQL Update"),
    responses(Message),
)]
pub(super) async fn update(call: Call) -> Answer {
    let (update, fields) = call.text_and_fields("update")?;
    apply(&call, update, &fields).await
}

/// Applies an update to the dataset that `fields` give.
pub(super) async fn apply(call: &Call, update: String, fields: &Fields) -> Answer {
    let [using_graph_uris, using_named_graph_uris] = dataset(fields, UPDATE_DATASET, QUERY_DATASET)?;
    let request = UpdateGraphsRequest {
        update,
        using_graph_uris,
        using_named_graph_uris,
    };
    let changes = call.client().update_graphs_with(request).await?;
    json(Message(format!(
        "{} triples were inserted and {} deleted",
        changes.inserted, changes.deleted
    )))
}
