//! The events in one message from a broker, with their times and the key that tells a repeat.

use crate::broker::{DEATHS_HEADER, MILLIS_HEADER, header};
use crate::events::{self, Read};
use crate::text;
use gridtide_formats::input::ReadOptions;
use gridtide_language::{Geography, Zone};
use gridtide_model::{Content, Event, EventBatch, Millis, ValueType};
use gridtide_proto::v1::{Stream, TimeSource};
use gridtide_rdf::{GENERATED_AT_TIME, Term, event_triples, parse_time};
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::AMQPValue;
use tonic::Status;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// A timestamp from this value on is in milliseconds. As seconds it would be the year 5138, which no sender means.
const LEAST_MILLIS: u64 = 100_000_000_000;

/// How a binding reads its messages.
#[derive(Clone)]
pub(super) struct Reading {
    pub time: TimeSource,
    pub options: ReadOptions,
    /// The binding's stream is of zones, or may become so.
    pub takes_zones: bool,
    /// The messages are from a stream queue.
    pub has_places: bool,
}

impl Reading {
    pub fn new(stream: &Stream, time: TimeSource, has_places: bool) -> Result<Reading, Status> {
        let mut options = events::options_for(stream)?;
        // A stream that was given columns, and none for its time, is stamped on arrival by its first event.
        let columns = options.columns.now();
        let has_no_time = columns.is_own
            && !columns
                .list
                .iter()
                .any(|column| column.kind == Some(ValueType::Timestamp));
        let may_turn_to_arrival = time == TimeSource::Unspecified && !stream.has_events() && has_no_time;
        options.may_lack_time |= time == TimeSource::Timestamp || may_turn_to_arrival;
        let grid = stream.settings.as_ref().map(|settings| settings.grid());
        Ok(Reading {
            time,
            options,
            takes_zones: !stream.has_events() || grid == Some(&Geography::Zones.to_string()),
            has_places,
        })
    }
}

/// The key by which a stream recognises a repeated message, or None if the message has no id.
///
/// The key covers the body and the time, so a publisher that reuses an id or corrects a message loses nothing. A dead
/// letter that is put back counts as new.
pub(super) fn key_of(message: &Delivery, time: TimeSource) -> Option<u64> {
    let id = message.properties.message_id().as_ref()?.as_str();
    if id.is_empty() {
        return None;
    }
    let deaths = header(&message.properties, DEATHS_HEADER);
    let mut seed = deaths.map_or(0, |deaths| xxh3_64_with_seed(format!("{deaths:?}").as_bytes(), 0));
    if time == TimeSource::Timestamp
        && let Some(stamp) = timestamp(&message.properties)
    {
        seed ^= stamp.0 as u64;
    }
    let id_hash = xxh3_64_with_seed(id.as_bytes(), seed);
    Some(xxh3_64_with_seed(&message.data, id_hash))
}

/// A message's events, or why it is rejected. `origin` scopes blank nodes.
pub(super) fn read(message: &Delivery, reading: &Reading, origin: &[u8]) -> Result<Read, String> {
    let too_large = || {
        format!(
            "a message has at most {MAX_MESSAGE_BYTES} bytes and {} events",
            EventBatch::MAX_PUBLISHED
        )
    };
    if message.data.len() > MAX_MESSAGE_BYTES {
        return Err(too_large());
    }
    if message.data.trim_ascii().is_empty() {
        return Ok(Read::default());
    }
    let content_type = message
        .properties
        .content_type()
        .as_ref()
        .map_or("", |named| named.as_str());
    let Read { events, unreadable } = events::read(
        &text::decode(&message.data, content_type, false)?,
        &reading.options,
        origin,
    )?;
    let values = events.len() * events.schema().columns().len();
    if events.len() > EventBatch::MAX_PUBLISHED
        || values > EventBatch::MAX_PUBLISHED_VALUES
        || events.content_bytes() > MAX_MESSAGE_BYTES
    {
        return Err(too_large());
    }
    if !reading.takes_zones && events::are_zoned(&events) {
        return Err("its trips have zones, and the stream's have coordinates".to_owned());
    }
    let events = match reading.time {
        TimeSource::Timestamp => {
            let time = timestamp(&message.properties).ok_or("it has no timestamp in the years 1970 to 9998")?;
            events.events().map(|event| with_time(event, time)).collect()
        }
        TimeSource::Data if events.begins_untimed() => events
            .events()
            .map(|event| timed_by_data(event, &reading.options.zone))
            .collect::<Result<_, _>>()?,
        _ => events,
    };
    Ok(Read { events, unreadable })
}

fn with_time(mut event: Event, time: Millis) -> Event {
    event.time = time;
    event
}

/// Times an event by its own time, or else by the time that its triples state.
fn timed_by_data(event: Event, zone: &Zone) -> Result<Event, String> {
    let time = if event.time == Millis::NEVER {
        stated_time(&event, zone).ok_or("it has no prov:generatedAtTime that is an xsd:dateTime")?
    } else {
        event.time
    };
    Ok(with_time(event, time))
}

/// The time in a message's header of milliseconds, or else in its `timestamp` property. None if it is out of range.
fn timestamp(properties: &BasicProperties) -> Option<Millis> {
    let millis = match header(properties, MILLIS_HEADER).and_then(whole_number) {
        Some(exact) => exact,
        None => {
            let stamp = (*properties.timestamp())?;
            let millis = if stamp < LEAST_MILLIS { stamp * 1000 } else { stamp };
            i64::try_from(millis).ok()?
        }
    };
    Some(Millis(millis)).filter(|time| time.is_event_time())
}

/// Clients choose a header's type by its value or by their language, so a number may come as any of these.
fn whole_number(value: &AMQPValue) -> Option<i64> {
    match value {
        AMQPValue::ShortShortInt(number) => Some((*number).into()),
        AMQPValue::ShortShortUInt(number) => Some((*number).into()),
        AMQPValue::ShortInt(number) => Some((*number).into()),
        AMQPValue::ShortUInt(number) => Some((*number).into()),
        AMQPValue::LongInt(number) => Some((*number).into()),
        AMQPValue::LongUInt(number) => Some((*number).into()),
        AMQPValue::LongLongInt(number) => Some(*number),
        AMQPValue::Double(number) if number.is_finite() => Some(*number as i64),
        AMQPValue::LongString(digits) => str::from_utf8(digits.as_bytes()).ok()?.parse().ok(),
        _ => None,
    }
}

/// The first `prov:generatedAtTime` among a graph's own triples.
fn stated_time(event: &Event, zone: &Zone) -> Option<Millis> {
    let Content::Graph { encoded, .. } = event.content() else {
        return None;
    };
    let [.., time] = event_triples(encoded).find(|[_, predicate, _]| *predicate == GENERATED_AT_TIME.as_bytes())?;
    parse_time(Term::of(str::from_utf8(time).ok()?).value(), &mut zone.clone())
}
