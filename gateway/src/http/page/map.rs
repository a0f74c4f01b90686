//! What the page's map can draw, and how. `page/types.d.ts` has the same shapes.

use crate::gateway::Gateway;
use crate::http::answer::{Answer, json};
use crate::http::call::Call;
use gridtide_cells::{Grid, Within};
use gridtide_display::described::table_json;
use gridtide_display::schema_of;
use gridtide_formats::output::{Atlas, Place, Places, free_name};
use gridtide_language::graph::{Emission, parse_graph_query};
use gridtide_language::sql::{is_sql, parse_sql};
use gridtide_language::{ZoneTable, column_of_names, is_preset, parse_query_for};
use gridtide_model::{Point, Settings};
use gridtide_proto::v1::{ListQueriesRequest, Query, QueryKind, Stream, Table};
use serde_json::{Value, json};

/// How many queries of each kind are offered.
const OFFERS: usize = 50;
/// Of queries that are alike, only this many are offered, so that the others have room.
const OFFERS_PER_GROUP: u32 = 10;
/// SQL is searched for places in this many pages of 1,000 queries. A cluster has at most 5,000 query groups.
const SEARCHED_PAGES: usize = 5;

pub(super) fn streets(gateway: &Gateway) -> Option<Value> {
    let tiles = gateway.map_tiles.as_ref()?;
    let attribution = gateway
        .map_attribution
        .clone()
        .unwrap_or_else(|| tiles.usual_attribution());
    Some(json!({"template": tiles.template, "attribution": attribution}))
}

pub(super) fn settings_of(name: &str, streams: &[Stream]) -> Settings {
    streams
        .iter()
        .find(|stream| stream.name == name)
        .and_then(|stream| stream.settings.as_ref())
        .map(Settings::from)
        .unwrap_or_default()
}

/// The tables, each with the columns that name and place its rows.
pub(super) async fn tables(call: Call) -> Answer {
    let describe = |table: &Table| {
        let schema = schema_of(table);
        let mut described = table_json(table);
        described["names"] = column_of_names(&schema).into();
        described["has_places"] = schema.has_places().into();
        described
    };
    json(call.client().tables().await?.iter().map(describe).collect::<Value>())
}

/// The names of some queries that the map can draw, by their kinds. Graph queries are offered only for a prefix, since
/// only their results show whether they have a place.
pub(super) async fn offers(call: Call) -> Answer {
    let parameters = call.parameters(&["stream", "prefix"])?;
    let request = |kind: QueryKind| ListQueriesRequest {
        prefix: parameters.or_empty("prefix"),
        stream: parameters.or_empty("stream"),
        kind: kind.into(),
        most_per_group: OFFERS_PER_GROUP,
        page_size: OFFERS as u32,
        ..ListQueriesRequest::default()
    };
    let first_names = async |kind: QueryKind| {
        let page = call.client().query_page(request(kind)).await;
        page.map(|page| Vec::from_iter(page.queries.into_iter().map(|query| query.name)))
    };
    let routes = first_names(QueryKind::Routes).await?;
    let areas = first_names(QueryKind::Areas).await?;
    let mut layers = Vec::new();
    let mut search = ListQueriesRequest {
        page_size: 0,
        ..request(QueryKind::Sql)
    };
    for _ in 0..SEARCHED_PAGES {
        let page = call.client().query_page(search.clone()).await?;
        let streams = call.client().streams().await?;
        let wanted = OFFERS - layers.len();
        let with_places = move || {
            let drawn = page
                .queries
                .into_iter()
                .filter(|query| drawing(query, &streams).is_some());
            Vec::from_iter(drawn.take(wanted).map(|query| query.name))
        };
        layers.extend(call.gateway().reading.run(with_places).await?);
        if layers.len() == OFFERS || page.next_page_token.is_empty() {
            break;
        }
        // Further members of a group that has been seen have the same columns.
        search.most_per_group = 1;
        search.page_token = page.next_page_token;
    }
    if !search.prefix.is_empty() {
        layers.extend(first_names(QueryKind::Graph).await?);
    }
    json(json!({"routes": routes, "areas": areas, "layers": layers}))
}

/// What the page needs in order to draw a query. None if it has no place, or does not parse.
pub(super) fn drawing(query: &Query, streams: &[Stream]) -> Option<Value> {
    let settings = settings_of(query.streams.first()?, streams);
    if is_preset(&query.text) {
        drawing_of_preset(&query.text, &settings)
    } else if is_sql(&query.text) {
        drawing_of_sql(&query.text, &settings)
    } else {
        let plan = parse_graph_query(&query.text).ok()?;
        Some(json!({"kind": "graph", "accumulates": plan.emission != Emission::Whole, "place_columns": []}))
    }
}

fn drawing_of_preset(text: &str, settings: &Settings) -> Option<Value> {
    let plan = parse_query_for(text, settings).ok()?;
    let bounds = plan
        .grid
        .zip(plan.within)
        .map(|(grid, within)| bounds_json(grid, within));
    let regions = match plan.grid {
        Some(_) => None,
        None => zones_json(settings, "cell"),
    };
    Some(json!({
        "kind": plan.kind(), "metres": plan.grid.map(|grid| grid.cell_metres()), "within": bounds, "regions": regions,
        "place_columns": [],
    }))
}

/// West, south, east and north, and whether the query is for the circle in that box.
fn bounds_json(grid: Grid, within: Within) -> Value {
    let mut corners = grid.corners(within.rectangle.north_west).to_vec();
    corners.extend(grid.corners(within.rectangle.south_east));
    let span = |part: fn(&Point) -> i64| {
        let billionths = corners.iter().map(part);
        [billionths.clone().min(), billionths.max()].map(|edge| edge.unwrap_or(0) as f64 / 1e9)
    };
    let [west, east] = span(|corner| corner.longitude);
    let [south, north] = span(|corner| corner.latitude);
    json!({"bounds": [west, south, east, north], "is_circle": within.circle.is_some()})
}

/// How a result's `column` finds its shape in the stream's table of zones.
fn zones_json(settings: &Settings, column: &str) -> Option<Value> {
    let zones = ZoneTable::parse(&settings.zones).ok()??;
    Some(json!({"table": zones.table, "table_columns": [zones.ids], "columns": [column]}))
}

fn drawing_of_sql(text: &str, settings: &Settings) -> Option<Value> {
    let plan = parse_sql(text).ok()?;
    let places = Places::of(&plan.columns, settings, &Atlas::default());
    let name = |column: &usize| free_name(&plan.columns[*column].name);
    let regions = match places.all() {
        [] => return None,
        [Place::Zone(column)] => zones_json(settings, &name(column)),
        [
            Place::Region {
                table,
                table_columns,
                columns,
            },
        ] => {
            let columns: Vec<String> = columns.iter().map(name).collect();
            Some(json!({"table": table, "table_columns": table_columns, "columns": columns}))
        }
        _ => None,
    };
    let place_columns: Vec<String> = places
        .all()
        .iter()
        .flat_map(Place::columns)
        .map(|column| name(&column))
        .collect();
    Some(json!({
        "kind": if plan.crossings.is_some() { "crossings" } else { "sql" },
        "accumulates": plan.emission != Emission::Whole, "regions": regions, "place_columns": place_columns,
    }))
}
