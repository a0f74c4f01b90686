//! Checks what publishers send (batches, trips, RDF events and stream settings), and turns it into the engine's values.

use gridtide_formats::rdf::read_events_within;
use gridtide_language::{Zone, ZoneTable, check_name, check_source_name, parse_geography};
use gridtide_model::{
    BINDING_PREFIX, EventBatch, Label, MAX_SOURCES, MISSING, Millis, Number, StreamColumns, Trip, wall_micros,
};
use gridtide_proto::internal::Batch;
use gridtide_proto::{duration_millis, timestamp_micros, timestamp_millis, v1};
use gridtide_rdf::Allowance;
use tonic::Status;

const MAX_BOOKMARK_BYTES: usize = 256;
/// How much is kept of a publisher's example of input that it could not read.
const MAX_EXAMPLE_CHARS: usize = 300;
const LONGEST_SETTING: Millis = Millis::days(36_500);

/// Checks all of a request but its events.
fn check_batch(request: &v1::PublishRequest) -> Result<(), Status> {
    let refuse = |problem: String| Err(Status::invalid_argument(problem));
    if let Err(problem) = check_name(&request.producer)
        && !request.producer.is_empty()
    {
        return refuse(format!("producer: {problem}"));
    }
    if request.bookmark.len() > MAX_BOOKMARK_BYTES {
        return refuse(format!("a bookmark has at most {MAX_BOOKMARK_BYTES} bytes"));
    }
    if request.trips.len() > EventBatch::MAX_PUBLISHED {
        return refuse(format!(
            "a batch has at most {} trips; send several",
            EventBatch::MAX_PUBLISHED
        ));
    }
    if request.offset > i64::MAX as u64
        || request.unreadable > u32::MAX.into()
        || v1::Boundary::try_from(request.boundary).is_err()
    {
        return refuse("offset, unreadable or boundary is out of range".to_owned());
    }
    Ok(())
}

/// The record for a stream's log. Any rows or RDF in the request must have been packed into `packed_trips` already.
pub(super) fn batch(request: v1::PublishRequest) -> Result<Batch, Status> {
    check_batch(&request)?;
    let events = if request.packed_trips.is_empty() {
        // The stream counts and reports an empty trip as unreadable, at its place in the batch.
        let trips = request.trips.iter().map(|given| trip(given).unwrap_or_default());
        EventBatch::of_trips(trips).pack().into()
    } else if request.trips.is_empty() && EventBatch::has_known_format(&request.packed_trips) {
        request.packed_trips
    } else {
        return Err(Status::invalid_argument(
            "packed_trips must come alone, from a gridtide no newer than the cluster",
        ));
    };
    let v1::PublishRequest {
        producer,
        offset,
        bookmark,
        boundary,
        unreadable,
        read_at,
        event_keys,
        unreadable_example,
        ..
    } = request;
    Ok(Batch {
        derived: false,
        unreadable_example: unreadable_example.chars().take(MAX_EXAMPLE_CHARS).collect(),
        event_keys,
        events,
        producer,
        offset,
        bookmark,
        boundary,
        unreadable,
        read_at_micros: read_at.map_or_else(wall_micros, timestamp_micros),
    })
}

/// None if one of the trip's values does not fit its column.
fn trip(given: &v1::Trip) -> Option<Trip> {
    let mut trip = Trip::default();
    let texts = [&given.medallion, &given.hack_license, &given.payment_type];
    for (label, text) in trip.texts.iter_mut().zip(texts) {
        *label = Label::new(text)?;
    }
    for (column, time) in [
        (Number::PickupTime, given.pickup_datetime),
        (Number::DropoffTime, given.dropoff_datetime),
    ] {
        trip[column] = match time.map(timestamp_millis) {
            Some(millis) if column.range().contains(&millis) => millis,
            Some(_) => return None,
            None => MISSING,
        };
    }
    for (column, value) in [
        (Number::Seconds, given.trip_time_in_secs.map(f64::from)),
        (Number::Distance, given.trip_distance),
        (Number::PickupLongitude, given.pickup_longitude),
        (Number::PickupLatitude, given.pickup_latitude),
        (Number::DropoffLongitude, given.dropoff_longitude),
        (Number::DropoffLatitude, given.dropoff_latitude),
        (Number::Fare, given.fare_amount),
        (Number::Surcharge, given.surcharge),
        (Number::Tax, given.mta_tax),
        (Number::Tip, given.tip_amount),
        (Number::Tolls, given.tolls_amount),
        (Number::Total, given.total_amount),
        (Number::PickupZone, given.pickup_zone.map(f64::from)),
        (Number::DropoffZone, given.dropoff_zone.map(f64::from)),
    ] {
        trip[column] = match value {
            Some(value) => column.from_f64(value)?,
            None => MISSING,
        };
    }
    Some(trip)
}

/// The events of a request's documents. Times that have no zone are in `zone`.
pub(super) fn rdf_events(documents: &[v1::RdfEvents], zone: &Zone) -> Result<EventBatch, Status> {
    let origin = rand::random::<u128>().to_le_bytes();
    let mut all = EventBatch::default();
    let allowance = Allowance::default();
    for (index, given) in documents.iter().enumerate() {
        let refuse = |problem: &dyn std::fmt::Display| Status::invalid_argument(format!("rdf[{index}], {problem}"));
        let time = given.time.map(timestamp_millis);
        if time.is_some_and(|time| !Millis(time).is_event_time()) {
            return Err(refuse(&"time: it is not in the years 1 to 9998"));
        }
        let document = given
            .document
            .as_ref()
            .ok_or_else(|| refuse(&"document: there is none"))?;
        let events = read_events_within(document.into(), zone, &origin, &allowance).map_err(|error| refuse(&error))?;
        for mut event in events.events() {
            // The time that comes with a document is for the events that have none of their own.
            if let Some(time) = time
                && event.time == Millis::NEVER
            {
                event.time = Millis(time);
            }
            all.push(&event);
        }
        if all.len() > EventBatch::MAX_PUBLISHED || all.content_bytes() > EventBatch::MAX_PUBLISHED_BYTES {
            return Err(Status::invalid_argument(format!(
                "a batch has at most {} events and {} bytes of terms; send several",
                EventBatch::MAX_PUBLISHED,
                EventBatch::MAX_PUBLISHED_BYTES
            )));
        }
    }
    Ok(all)
}

/// A request's `from_time`.
pub(super) fn first_time(given: Option<prost_types::Timestamp>) -> Result<Option<Millis>, Status> {
    let time = given.map(timestamp_millis).map(Millis);
    if time.is_some_and(|time| !time.is_event_time()) {
        return Err(Status::invalid_argument("from_time is not in the years 1 to 9998"));
    }
    Ok(time)
}

/// Passes over the names of partitions, so that a caller may send back the settings that it was given.
fn check_sources(names: &[String]) -> Result<(), String> {
    if names.len() > MAX_SOURCES {
        return Err(format!("a stream has at most {MAX_SOURCES}"));
    }
    for (place, name) in names.iter().enumerate() {
        if !name.starts_with(BINDING_PREFIX) {
            check_source_name(name)?;
        }
        if names[..place].contains(name) {
            return Err(format!("{name} is given twice"));
        }
    }
    Ok(())
}

/// Checks a stream's settings, and puts the grid in its canonical form so that equal grids compare equal.
pub(super) fn check_settings(settings: &mut v1::StreamSettings) -> Result<(), Status> {
    if settings.columns.len() > StreamColumns::MAX {
        return Err(Status::invalid_argument(format!(
            "a stream has at most {} columns",
            StreamColumns::MAX
        )));
    }
    check_sources(settings.source_names())
        .map_err(|problem| Status::invalid_argument(format!("sources: {problem}")))?;
    if let Some(grid) = &mut settings.grid {
        *grid = parse_geography(grid)
            .map_err(|problem| Status::invalid_argument(format!("grid: {problem}")))?
            .to_string();
    }
    ZoneTable::parse(settings.zones()).map_err(|problem| Status::invalid_argument(format!("zones: {problem}")))?;
    if let Some(name) = &settings.timezone {
        Zone::named(name).map_err(|problem| Status::invalid_argument(format!("timezone: {problem}")))?;
    }
    let columns = StreamColumns::default().merge(&settings.stream_columns());
    columns.map_err(|problem| Status::invalid_argument(format!("columns: {problem}")))?;
    for (name, length) in [
        ("lateness", settings.lateness),
        ("max_jump", settings.max_jump),
        ("idle_timeout", settings.idle_timeout),
        ("retain_for", settings.retain_for),
    ] {
        if length.is_some_and(|length| !(0..=LONGEST_SETTING.0).contains(&duration_millis(length))) {
            return Err(Status::invalid_argument(format!("{name} must be from 0 to 100 years")));
        }
    }
    Ok(())
}
