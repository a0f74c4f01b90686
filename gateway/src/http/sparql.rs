//! `/sparql`: the SPARQL 1.1 Protocol, over the static graphs.

use super::accept::best_offer;
use super::answer::{Answer, Refusal, bad_request, typed};
use super::call::Call;
use super::fields::Fields;
use super::knowledge::{apply, evaluate, written};
use axum::http::header::VARY;
use axum::http::{HeaderValue, StatusCode};
use gridtide_formats::output::{AnswerFormat, CsvText};
use gridtide_security::Clearance;

const QUERY_TYPE: &str = "application/sparql-query";
const UPDATE_TYPE: &str = "application/sparql-update";

/// A format in which an answer can be had.
#[derive(Clone, Copy)]
struct Offer {
    media_type: &'static str,
    /// What `?format=` calls the format, besides its media type.
    names: &'static [&'static str],
    format: AnswerFormat,
}

const fn offer(media_type: &'static str, names: &'static [&'static str], format: AnswerFormat) -> Offer {
    Offer {
        media_type,
        names,
        format,
    }
}

/// For `SELECT` and `ASK`. The first is the default.
const FOR_SOLUTIONS: [Offer; 6] = [
    offer("application/sparql-results+json", &["json"], AnswerFormat::Json),
    offer("application/sparql-results+xml", &["xml"], AnswerFormat::Xml),
    offer("text/csv; charset=utf-8", &["csv"], AnswerFormat::Csv(CsvText::Guarded)),
    offer(
        "text/tab-separated-values; charset=utf-8",
        &["tsv"],
        AnswerFormat::Tsv(CsvText::Guarded),
    ),
    offer("application/json", &[], AnswerFormat::Json),
    offer("application/xml", &[], AnswerFormat::Xml),
];

/// For `CONSTRUCT` and `DESCRIBE`. The first is the default.
const FOR_TRIPLES: [Offer; 8] = [
    offer("text/turtle; charset=utf-8", &["turtle", "ttl"], AnswerFormat::Turtle),
    offer("application/n-triples", &["ntriples", "nt"], AnswerFormat::NTriples),
    offer("application/rdf+xml", &["xml", "rdf", "rdf+xml"], AnswerFormat::Xml),
    offer("application/ld+json", &["json-ld", "json"], AnswerFormat::JsonLd),
    offer("application/rdf+json", &["rdf+json"], AnswerFormat::Json),
    offer("text/n3; charset=utf-8", &["n3"], AnswerFormat::Turtle),
    offer("application/json", &[], AnswerFormat::JsonLd),
    offer("application/xml", &[], AnswerFormat::Xml),
];

impl Offer {
    fn is_called(&self, name: &str) -> bool {
        self.names.contains(&name) || self.media_type.split(';').next() == Some(name)
    }
}

/// Query the static graphs, by the SPARQL 1.1 Protocol
#[utoipa::path(
    get,
    path = "/sparql",
    params(
        ("query" = String, Query, description = "A SPARQL query"),
        ("default-graph-uri" = Option<String>, Query, description = "A graph to read as the default graph"),
        ("named-graph-uri" = Option<String>, Query, description = "A graph that may be read by its name"),
        ("format" = Option<String>, Query, description = "Such as `csv` or `turtle`; by default as Accept says"),
        ("csvRaw" = Option<bool>, Query, description = "Leave text that looks like a formula unguarded in CSV and TSV"),
    ),
    responses((
        status = 200,
        description = "SPARQL results, or RDF for CONSTRUCT and DESCRIBE",
        content(
            ("application/sparql-results+json"), ("application/sparql-results+xml"), ("text/csv"),
            ("text/tab-separated-values"), ("text/turtle"), ("application/n-triples"), ("application/rdf+xml"),
            ("application/ld+json"), ("application/rdf+json"),
        ),
    )),
)]
pub(super) async fn get(call: Call) -> Answer {
    let fields = call.all_parameters()?;
    if fields.get("update").is_some() {
        return Err(bad_request("an update is sent with POST"));
    }
    answer(&call, &fields).await
}

/// Query or update the static graphs, by the SPARQL 1.1 Protocol
///
/// The parameters are those of GET, and for an update `using-graph-uri` and `using-named-graph-uri`. They may be in the
/// URL or in the form. An update needs the role `admin`.
#[utoipa::path(
    post,
    path = "/sparql",
    request_body(
        description = "A query, an update, or a form with the field `query` or `update`",
        content(
            (String = "application/sparql-query"),
            (String = "application/sparql-update"),
            ("application/x-www-form-urlencoded"),
        ),
    ),
    responses((status = 200, description = "A query's answer as for GET, or what an update has changed")),
)]
pub(super) async fn post(call: Call) -> Answer {
    let fields = posted_fields(&call)?;
    if fields.get("update").is_none() {
        return answer(&call, &fields).await;
    }
    if fields.get("query").is_some() {
        return Err(bad_request("a request has either a query or an update"));
    }
    // The route lets readers in, and the gateway calls the coordinator with a node's rights.
    if call.caller.role() < Clearance::Admin {
        let problem = "an update needs the role admin".to_owned();
        return Err(Refusal::new(StatusCode::FORBIDDEN, problem));
    }
    apply(&call, only_one(&fields, "update")?, &fields).await
}

/// The fields of the URL and of the body. A body that is no form counts as the field `query` or `update`.
fn posted_fields(call: &Call) -> Result<Fields, Refusal> {
    let content_type = call.header("content-type").unwrap_or_default().to_ascii_lowercase();
    let text = call.text()?;
    let of_body = if content_type.starts_with(UPDATE_TYPE) {
        Fields::of_one("update", text)
    } else if content_type.starts_with(QUERY_TYPE) {
        Fields::of_one("query", text)
    } else if text.is_empty() || Fields::is_form_with(&text, "query") || Fields::is_form_with(&text, "update") {
        Fields::of_form(text.trim())?
    } else {
        Fields::of_one("query", text)
    };
    let mut fields = call.all_parameters()?;
    fields.append(of_body);
    Ok(fields)
}

fn only_one(fields: &Fields, name: &str) -> Result<String, Refusal> {
    if fields.all(name).count() > 1 {
        return Err(bad_request(format!("a request has only one {name}")));
    }
    Ok(fields.required(name)?.to_owned())
}

async fn answer(call: &Call, fields: &Fields) -> Answer {
    let asked_for = asked_format(fields)?;
    let is_csv_raw = fields.flag("csvRaw")?;
    let answer = evaluate(call, only_one(fields, "query")?, fields).await?;
    let offers: &[Offer] = if answer.is_triples {
        &FOR_TRIPLES
    } else {
        &FOR_SOLUTIONS
    };
    let chosen = choose(offers, asked_for, &call.accept())?;
    let format = match chosen.format {
        AnswerFormat::Csv(_) if is_csv_raw => AnswerFormat::Csv(CsvText::Raw),
        AnswerFormat::Tsv(_) if is_csv_raw => AnswerFormat::Tsv(CsvText::Raw),
        format => format,
    };
    let mut response = typed(chosen.media_type, written(call, answer, format).await?);
    response.headers_mut().append(VARY, HeaderValue::from_static("accept"));
    Ok(response)
}

/// The value of `?format=`, which must name a format for some kind of query.
fn asked_format(fields: &Fields) -> Result<Option<&str>, Refusal> {
    let Some(name) = fields.non_empty("format") else {
        return Ok(None);
    };
    let all_offers = || FOR_SOLUTIONS.iter().chain(&FOR_TRIPLES);
    if all_offers().any(|offer| offer.is_called(name)) {
        return Ok(Some(name));
    }
    let mut names: Vec<&str> = all_offers().flat_map(|offer| offer.names.first()).copied().collect();
    names.sort_unstable();
    names.dedup();
    Err(bad_request(format!("format is one of: {}", names.join(", "))))
}

/// Some clients send the same `format` with every query, so one that is for the other kind of answer leaves the choice to
/// the `Accept` header.
fn choose(offers: &[Offer], asked_for: Option<&str>, accept: &str) -> Result<Offer, Refusal> {
    let by_name = asked_for.and_then(|name| offers.iter().find(|offer| offer.is_called(name)));
    if let Some(offer) = by_name.or_else(|| best_offer(accept, offers, |offer| offer.media_type)) {
        return Ok(*offer);
    }
    let media_types: Vec<&str> = offers
        .iter()
        .flat_map(|offer| offer.media_type.split(';').next())
        .collect();
    let problem = format!("this query's answer can be had as: {}", media_types.join(", "));
    Err(Refusal::new(StatusCode::NOT_ACCEPTABLE, problem))
}
