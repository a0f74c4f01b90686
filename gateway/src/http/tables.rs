//! `/tables`: the static tables.

use super::answer::{Answer, Message, Refusal, bad_request, json, not_found, typed};
use super::call::Call;
use super::fields::Fields;
use gridtide_cells::regions::Rect;
use gridtide_display::described::table_json;
use gridtide_display::fetch_table;
use gridtide_formats::output::{Excerpt, table_as_geojson};
use gridtide_proto::MAX_RESPONSE_BYTES;
use gridtide_proto::v1::PutTableRequest;
use serde_json::Value;
use std::str::FromStr;

/// List the tables
#[utoipa::path(
    get,
    path = "/tables",
    responses((status = 200, description = "Each table's name, rows and columns", content_type = "application/json")),
)]
pub(super) async fn list(call: Call) -> Answer {
    json(call.client().tables().await?.iter().map(table_json).collect::<Value>())
}

/// Show a table's rows
#[utoipa::path(
    get,
    path = "/tables/{name}",
    params(
        ("bbox" = Option<String>, Query, description = "Only the rows near WEST,SOUTH,EAST,NORTH"),
        ("limit" = Option<String>, Query, description = "At most this many rows"),
        ("tolerance" = Option<String>, Query, description = "Outlines may be off by this many degrees"),
    ),
    responses((status = 200, description = "A feature for each row", content_type = "application/geo+json")),
)]
pub(super) async fn show(call: Call) -> Answer {
    let parameters = call.described_parameters()?;
    let excerpt = Excerpt {
        bounds: parameters.get("bbox").map(parse_bounds).transpose()?,
        max_rows: number(&parameters, "limit")?,
        tolerance: number(&parameters, "tolerance")?,
    };
    let name = call.segment(1);
    let Some((_, table)) = fetch_table(call.client(), &name, 0).await? else {
        return Err(not_found(format!("there is no table {name}")));
    };
    let body = call
        .gateway()
        .reading
        .run(move || table_as_geojson(table, excerpt))
        .await?;
    if body.len() > MAX_RESPONSE_BYTES {
        return Err(bad_request(format!(
            "the table takes more than {MAX_RESPONSE_BYTES} bytes; give a limit or a bbox"
        )));
    }
    Ok(typed("application/geo+json", body))
}

fn number<T: FromStr>(parameters: &Fields, name: &str) -> Result<Option<T>, Refusal> {
    let parse = |text: &str| {
        text.parse()
            .map_err(|_| bad_request(format!("{name} cannot be {text:?}")))
    };
    parameters.get(name).map(parse).transpose()
}

fn parse_bounds(text: &str) -> Result<Rect, Refusal> {
    let degrees = |part: &str| part.trim().parse().ok().filter(|degrees: &f64| degrees.is_finite());
    match text.split(',').map(degrees).collect::<Option<Vec<f64>>>().as_deref() {
        Some(&[west, south, east, north]) => Ok(Rect::new((west, south), (east, north))),
        _ => Err(bad_request("bbox is WEST,SOUTH,EAST,NORTH, in degrees")),
    }
}

/// Make a table, or replace its rows
#[utoipa::path(
    put,
    path = "/tables/{name}",
    request_body(content = String, description = "GeoJSON, CSV or Parquet"),
    responses((status = 200, description = "The table, with any warnings", content_type = "application/json")),
)]
pub(super) async fn put(call: Call) -> Answer {
    store(call, false).await
}

/// Add rows to a table, which is made if it is new
#[utoipa::path(
    post,
    path = "/tables/{name}",
    request_body(content = String, description = "GeoJSON, CSV or Parquet"),
    responses((status = 200, description = "The table, with any warnings", content_type = "application/json")),
)]
pub(super) async fn append(call: Call) -> Answer {
    store(call, true).await
}

async fn store(call: Call, append: bool) -> Answer {
    let request = PutTableRequest {
        name: call.segment(1),
        file: call.body.clone(),
        pieces: Vec::new(),
        append,
    };
    let response = call.client().put_table_with(request).await?;
    let mut described = table_json(&response.table.unwrap_or_default());
    described["warnings"] = response.warnings.into();
    json(described)
}

/// Remove a table that no query or stream reads
#[utoipa::path(delete, path = "/tables/{name}", responses(Message))]
pub(super) async fn delete(call: Call) -> Answer {
    let name = call.segment(1);
    call.client().remove_table(&name).await?;
    json(Message(format!("table {name} is removed")))
}
