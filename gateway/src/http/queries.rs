//! `/queries`.

use super::answer::{Answer, Message, Url, bad_request, conflict, found, json, json_with_warnings};
use super::call::Call;
use super::observers;
use gridtide_language::graph::{is_graph_query, parse_graph_query};
use gridtide_language::{QueryError, Zone};
use gridtide_proto::timestamp;
use gridtide_proto::v1::{Query, QueryDefinition, QueryState, RegisterRequest, ResumeRequest, Start};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Query)]
struct QueryAnswer {
    /// The query's name.
    id: String,
    #[serde(rename = "type")]
    #[schema(inline)]
    kind: QueryKind,
    /// The streams that the query reads.
    streams: Vec<String>,
    /// The query's text.
    body: String,
    #[schema(inline)]
    status: QueryStatus,
    /// Why the query has failed. A failed query is `PAUSED`.
    #[serde(skip_serializing_if = "String::is_empty")]
    failure: String,
}

/// `stream` for a query whose results make a stream.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum QueryKind {
    Query,
    Stream,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum QueryStatus {
    Running,
    Paused,
}

fn is_running(query: &Query) -> bool {
    !matches!(query.state(), QueryState::Paused | QueryState::Failed)
}

fn describe(query: &Query) -> QueryAnswer {
    let kind = if query.into.is_empty() {
        QueryKind::Query
    } else {
        QueryKind::Stream
    };
    let status = if is_running(query) {
        QueryStatus::Running
    } else {
        QueryStatus::Paused
    };
    QueryAnswer {
        id: query.name.clone(),
        kind,
        streams: query.streams.clone(),
        body: query.text.clone(),
        status,
        failure: query.failure.clone(),
    }
}

/// List the queries
#[utoipa::path(get, path = "/queries", responses((status = 200, description = "The queries", body = [QueryAnswer])))]
pub(super) async fn list(call: Call) -> Answer {
    let queries = call.client().queries("").await?;
    json(queries.iter().map(describe).collect::<Vec<_>>())
}

/// Show a query
#[utoipa::path(get, path = "/queries/{name}", responses((status = 200, description = "The query", body = QueryAnswer)))]
pub(super) async fn show(call: Call) -> Answer {
    let query = call.client().query(&call.segment(1)).await?;
    json_with_warnings(describe(&query), &query.warnings)
}

/// The name in a graph query's REGISTER clause, if it has one.
fn registered_name(text: &str) -> Result<Option<String>, QueryError> {
    if !is_graph_query(text) {
        return Ok(None);
    }
    Ok(parse_graph_query(text)?.name)
}

/// Whether a REGISTER clause agrees with the name in the URL. RSP-QL registers an IRI, whose last part will do.
fn is_same_name(registered: &str, name: &str) -> bool {
    registered == name || registered.rsplit(['/', '#', ':']).next() == Some(name)
}

/// Register a query
#[utoipa::path(
    put,
    path = "/queries/{name}",
    params(
        ("from" = Option<String>, Query, description = "`start` or a time, for results of the retained events too"),
        ("includeExisting" = Option<String>, Query, description = "Under ISTREAM, begins with the matches that are in the windows already"),
    ),
    request_body(content = String, description = "SQL, C-SPARQL, RSP-QL or a cell query, or a form with query="),
    responses((status = 200, description = "Its URL", body = inline(Url))),
)]
pub(super) async fn put(call: Call) -> Answer {
    let name = call.segment(1);
    let text = call.text_or_field("query")?;
    let (start, from_time) = match call.all_parameters()?.get("from") {
        None | Some("now") => (Start::Unspecified, None),
        Some("start") => (Start::Oldest, None),
        Some(other) => {
            let time = Zone::default().parse(other);
            let time =
                time.ok_or_else(|| bad_request("from: give `now`, `start`, or a time such as 2024-01-31T08:00:00Z"))?;
            (Start::Oldest, Some(timestamp(time.0)))
        }
    };
    let own_text = text.clone();
    let parsed = call
        .gateway()
        .registering
        .run(move || registered_name(&own_text))
        .await?;
    let registered = parsed.map_err(|error| bad_request(format!("query {name}, {error}")))?;
    if let Some(registered) = registered
        && !is_same_name(&registered, &name)
    {
        return Err(bad_request(format!(
            "the URL names the query {name}, and its REGISTER names it {registered}"
        )));
    }
    if found(call.client().query(&name).await)?.is_some() {
        return Err(conflict(format!("query {name} is registered already")));
    }
    let url = call.url(&["queries", &name]);
    let request = RegisterRequest {
        queries: vec![QueryDefinition { name, text }],
        base_url: call.base_url.clone(),
        start: start.into(),
        from_time,
        include_existing: call.all_parameters()?.flag("includeExisting")?,
    };
    let response = call.client().register_with(request).await?;
    json_with_warnings(Url(url), &response.warnings)
}

/// Unregister a query, with its observers
#[utoipa::path(delete, path = "/queries/{name}", responses(Message))]
pub(super) async fn delete(call: Call) -> Answer {
    let name = call.segment(1);
    call.client().remove(&[&name]).await?;
    json(Message(format!("query {name} is unregistered")))
}

#[derive(Clone, Copy)]
enum Action {
    Pause,
    Restart,
}

/// Pause or restart a query, or add an observer and get its URL
#[utoipa::path(
    post,
    path = "/queries/{name}",
    request_body(
        content = String,
        description = "action=pause, action=restart, a callback's URL, or an observer's form",
    ),
    responses(Message),
)]
pub(super) async fn post(call: Call) -> Answer {
    let action = if observers::bare_callback(&call)?.is_some() {
        None
    } else {
        let actions = [("pause", Action::Pause), ("restart", Action::Restart)];
        call.fields()?.choice("action", &actions)?
    };
    match action {
        Some(Action::Pause) => pause(&call).await,
        Some(Action::Restart) => restart(&call).await,
        None => observers::add(call).await,
    }
}

async fn pause(call: &Call) -> Answer {
    let name = call.segment(1);
    if !is_running(&call.client().query(&name).await?) {
        return Err(conflict(format!("query {name} is paused already")));
    }
    call.client().pause(&[&name]).await?;
    json(Message(format!("query {name} is paused")))
}

async fn restart(call: &Call) -> Answer {
    let name = call.segment(1);
    if is_running(&call.client().query(&name).await?) {
        return Err(conflict(format!("query {name} is running already")));
    }
    let message = format!("query {name} is running");
    let response = call.client().resume_with(ResumeRequest { names: vec![name] }).await?;
    json_with_warnings(Message(message), &response.warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failed_query_has_the_field_failure() {
        let mut query = Query {
            name: "best".to_owned(),
            streams: vec!["trips".to_owned()],
            text: "areas".to_owned(),
            ..Query::default()
        };
        assert_eq!(
            serde_json::to_string(&describe(&query)).unwrap(),
            r#"{"id":"best","type":"query","streams":["trips"],"body":"areas","status":"RUNNING"}"#
        );
        query.into = "made".to_owned();
        query.failure = "why".to_owned();
        query.set_state(QueryState::Failed);
        assert_eq!(
            serde_json::to_string(&describe(&query)).unwrap(),
            r#"{"id":"best","type":"stream","streams":["trips"],"body":"areas","status":"PAUSED","failure":"why"}"#
        );
    }
}
