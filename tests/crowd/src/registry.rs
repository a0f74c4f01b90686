//! A company registry's users: queries of four shapes, over 13 pairs of streams.

use futures_util::future::join_all;
use gridtide_client::{Client, Publisher};
use gridtide_formats::generate::{RegistryGenerator, RegistryStream};
use gridtide_formats::rdf::read_events;
use gridtide_model::{Event, EventBatch};
use gridtide_proto::v1::QueryDefinition;
use gridtide_rdf::{RdfDocument, RdfFormat};
use std::ops::Range;

const PAIRS: usize = 13;
/// So many queries follow one organisation: one of each shape over each pair.
pub const PER_RANK: usize = 4 * PAIRS;
const SECONDS_PER_BATCH: usize = 50;
const PREFIXES: &str = "PREFIX org: <http://www.w3.org/ns/org#> PREFIX gr: <http://purl.org/goodrelations/v1#> \
    PREFIX ssn: <http://purl.oclc.org/NET/ssnx/ssn#> PREFIX schema: <http://schema.org/>";

/// The beginnings of categories, shortest first.
fn category(rank: usize) -> usize {
    (0..4)
        .flat_map(|digits| 10 * 10usize.pow(digits)..69 * 10usize.pow(digits))
        .nth(rank)
        .expect("there are so many")
}

/// No two of the first three million are equal. The lower its number, the busier is what it follows.
pub fn query(number: usize) -> QueryDefinition {
    definition(
        number,
        RegistryGenerator::code((number / PER_RANK) as u64),
        category(number / PER_RANK),
    )
}

fn definition(number: usize, code: u64, category: usize) -> QueryDefinition {
    let (pair, organisation) = (number % PAIRS, format!("<https://graph.ir.ee/organizations/ee-{code}>"));
    let memberships = format!("FROM STREAM <memberships-{pair}>");
    let organisations = format!("FROM STREAM <organisations-{pair}>");
    let text = match number / PAIRS % 4 {
        0 => format!(
            "SELECT ?event ?person ?lead {memberships} [RANGE 5s STEP 5s] \
             {{ ?event a ssn:Observation . {organisation} org:hasMember ?person . ?lead org:hasMember ?person }}"
        ),
        1 => format!(
            "SELECT ?event ?person ?org ?category {memberships} [RANGE 5s STEP 5s] {organisations} [RANGE 5s STEP 5s] \
             {{ ?event a ssn:Observation . {{ ?org org:hasMember ?person ; gr:category ?category FILTER REGEX(?category, '^{category}') }} }}"
        ),
        2 => format!(
            "SELECT ISTREAM ?staff {organisations} [RANGE 1m STEP 1s] \
             {{ {organisation} schema:numberOfEmployees ?staff FILTER(?staff > {}) }}",
            code % 150
        ),
        _ => format!(
            "SELECT ISTREAM ?role (COUNT(?person) AS ?members) {memberships} [RANGE 10m STEP 1s] \
             {{ {organisation} org:hasMember ?person . ?person schema:jobTitle ?role }} GROUP BY ?role"
        ),
    };
    QueryDefinition {
        name: format!("user-{}/{number}", number % 1000),
        text: format!("{PREFIXES} {text}"),
    }
}

/// One stream's events.
pub struct Stream {
    pub name: String,
    pub events: EventBatch,
    per_second: usize,
}

impl Stream {
    pub fn new(name: &str, events: EventBatch, per_second: usize) -> Stream {
        Stream {
            name: name.to_owned(),
            events,
            per_second,
        }
    }
}

pub fn events(kind: RegistryStream, seed: u64, per_second: f64) -> impl Iterator<Item = Event> {
    let mut generator = RegistryGenerator::new(kind, seed, per_second);
    std::iter::repeat_with(move || {
        let mut text = String::new();
        generator.write(&mut text);
        let document = RdfDocument {
            text: &text,
            format: Some(RdfFormat::NQuads),
            base_iri: None,
        };
        read_events(document, &Default::default(), &[])
            .expect("generated events are valid")
            .event(0)
    })
}

/// Each has 96 triples a second of memberships, or 114 of organisations.
pub fn streams(seconds: usize) -> Vec<Stream> {
    let kinds = [
        ("memberships", RegistryStream::Memberships, 1),
        ("organisations", RegistryStream::Organisations, 2),
    ];
    let stream = |pair: usize, (name, kind, per_second): (&str, _, usize)| Stream {
        name: format!("{name}-{pair}"),
        events: events(kind, pair as u64, per_second as f64)
            .take(seconds * per_second)
            .collect(),
        per_second,
    };
    (0..PAIRS)
        .flat_map(|pair| kinds.map(|kind| stream(pair, kind)))
        .collect()
}

/// Publishes to all streams at once.
pub struct Feeder<'a>(Vec<(&'a Stream, Publisher)>);

impl<'a> Feeder<'a> {
    pub fn new(client: &Client, streams: &'a [Stream]) -> Feeder<'a> {
        Feeder(
            streams
                .iter()
                .map(|stream| (stream, client.publisher(&stream.name)))
                .collect(),
        )
    }

    /// Returns when the events of these seconds are acknowledged.
    pub async fn feed(&mut self, seconds: Range<usize>) {
        let feed = async |(stream, publisher): &mut (&Stream, Publisher)| {
            for first in seconds.clone().step_by(SECONDS_PER_BATCH) {
                let rows = first * stream.per_second..seconds.end.min(first + SECONDS_PER_BATCH) * stream.per_second;
                crate::publish(publisher, rows.map(|row| stream.events.event(row)).collect()).await;
            }
        };
        join_all(self.0.iter_mut().map(feed)).await;
    }
}
