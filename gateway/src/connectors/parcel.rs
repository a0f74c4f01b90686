//! A broker's messages as batches for a stream.

use crate::broker::MILLIS_HEADER;
use crate::{events, text};
use gridtide_engine::{Content, Millis, Number, Trip, TripBatch};
use gridtide_language::Zone;
use gridtide_proto::v1::TimeSource;
use gridtide_rdf::{GENERATED_AT_TIME, Term, event_triples, parse_time};
use lapin::BasicProperties;
use lapin::message::Delivery;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_MESSAGE_BYTES: usize = 8 << 20;
const PARCEL_BYTES: usize = 2 << 20;
/// As seconds this would be the year 5138, so its sender must have meant milliseconds.
const LEAST_MILLIS: u64 = 100_000_000_000;

/// What became of one message.
pub(super) struct Receipt {
    pub tag: u64,
    /// Its rows in the parcel, or why it has none.
    pub events: Result<Range<usize>, String>,
}

#[derive(Default)]
pub(super) struct Parcel {
    pub events: TripBatch,
    /// One for each event.
    pub keys: Vec<u64>,
    pub receipts: Vec<Receipt>,
    bytes: usize,
}

#[derive(Clone)]
pub(super) struct Reading {
    pub time: TimeSource,
    pub zone: Zone,
    /// Its stream is of zones, or may become so.
    pub takes_zones: bool,
}

pub(super) fn pack(messages: Vec<Delivery>, reading: &Reading) -> Vec<Parcel> {
    let (mut full, mut parcel, origin) = (Vec::new(), Parcel::default(), rand::random::<u128>());
    for message in messages {
        let read = read(&message, reading, &(origin ^ u128::from(message.delivery_tag)).to_le_bytes());
        let (len, bytes) =
            read.as_ref().map_or((0, 0), |events| (events.len(), events.content_bytes().max(message.data.len())));
        if parcel.bytes > 0 && parcel.bytes + bytes > PARCEL_BYTES
            || parcel.events.len() + len > TripBatch::MAX_PUBLISHED
        {
            full.push(std::mem::take(&mut parcel));
        }
        let key = key_of(&message, reading.time);
        parcel.keys.extend((0..len as u64).map(|index| key.map_or(0, |key| key.wrapping_add(index))));
        let first = parcel.events.len();
        let events = read.map(|events| parcel.events.extend_from(&events, 0..len)).map(|()| first..first + len);
        parcel.receipts.push(Receipt { tag: message.delivery_tag, events });
        parcel.bytes += bytes;
    }
    full.push(parcel);
    full
}

/// With the body and time in it, a publisher that reuses an id or corrects a message loses nothing. A dead letter that is
/// put back counts as new.
fn key_of(message: &Delivery, time: TimeSource) -> Option<u64> {
    let id = message.properties.message_id().as_ref().filter(|id| !id.as_str().is_empty())?;
    let deaths = message.properties.headers().as_ref().and_then(|headers| headers.inner().get("x-death"));
    let seed = deaths.map_or(0, |deaths| xxh3_64_with_seed(format!("{deaths:?}").as_bytes(), 0));
    let seed =
        seed ^ timestamp(&message.properties).filter(|_| time == TimeSource::Timestamp).map_or(0, |time| time.0 as u64);
    Some(xxh3_64_with_seed(&message.data, xxh3_64_with_seed(id.as_str().as_bytes(), seed)))
}

fn read(message: &Delivery, Reading { time, zone, takes_zones }: &Reading, origin: &[u8]) -> Result<TripBatch, String> {
    let too_large =
        || format!("a message has at most {MAX_MESSAGE_BYTES} bytes and {} events", TripBatch::MAX_PUBLISHED);
    if message.data.len() > MAX_MESSAGE_BYTES {
        return Err(too_large());
    } else if message.data.trim_ascii().is_empty() {
        return Ok(TripBatch::default());
    }
    let content_type = message.properties.content_type().as_ref().map_or("", |named| named.as_str());
    let events = events::read(&text::decode(&message.data, content_type, false)?, zone, origin)?;
    if events.len() > TripBatch::MAX_PUBLISHED || events.content_bytes() > MAX_MESSAGE_BYTES {
        return Err(too_large());
    } else if !takes_zones && events::are_zoned(&events) {
        return Err("its trips have zones, and the stream's have coordinates".to_owned());
    }
    let at = |mut event: Trip, time: Millis| {
        event.set_time(time);
        event
    };
    match time {
        TimeSource::Timestamp => {
            let time = timestamp(&message.properties).ok_or("it has no timestamp in the years 1970 to 9998")?;
            Ok(events.trips().map(|event| at(event, time)).collect())
        }
        TimeSource::Data if events::begins_untimed(&events) => {
            let timed = |event: Trip| {
                let time =
                    Some(event.time()).filter(|time| *time != Millis::NEVER).or_else(|| stated_time(&event, zone));
                time.map(|time| at(event, time))
                    .ok_or_else(|| "it has no prov:generatedAtTime that is an xsd:dateTime".to_owned())
            };
            events.trips().map(timed).collect()
        }
        _ => Ok(events),
    }
}

fn timestamp(properties: &BasicProperties) -> Option<Millis> {
    let exact =
        properties.headers().as_ref().and_then(|headers| headers.inner().get(MILLIS_HEADER)?.as_long_long_int());
    let coarse = || {
        properties.timestamp().and_then(|time| i64::try_from(if time < LEAST_MILLIS { time * 1000 } else { time }).ok())
    };
    exact.or_else(coarse).filter(|time| Number::DropoffTime.range().contains(time)).map(Millis)
}

/// The first `prov:generatedAtTime` among a graph's own triples.
fn stated_time(event: &Trip, zone: &Zone) -> Option<Millis> {
    let Content::Graph { encoded, .. } = Content::of(&event.content) else { return None };
    let [.., time] = event_triples(encoded).find(|[_, predicate, _]| *predicate == GENERATED_AT_TIME.as_bytes())?;
    parse_time(Term::of(str::from_utf8(time).ok()?).value(), &mut zone.clone())
}
