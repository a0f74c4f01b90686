//! A broker's messages as batches for a stream.

use super::message::{Reading, key_of, read};
use super::place::Place;
use crate::events::{Read, Unreadable};
use gridtide_model::EventBatch;
use lapin::message::Delivery;
use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

const PARCEL_BYTES: usize = 2 << 20;
/// A small message can stand for many bytes of events, so only this many full parcels are made at once.
const PARCELS_AT_ONCE: usize = 4;

/// What became of one message.
pub(super) struct Receipt {
    pub tag: u64,
    /// Set if the message is from a stream queue.
    pub place: Option<Place>,
    /// The message's rows in the parcel, or why it has none.
    pub events: Result<Range<usize>, String>,
    /// The rows that were left out of a message whose other rows were read.
    pub unreadable: Unreadable,
}

#[derive(Default)]
pub(super) struct Parcel {
    pub events: EventBatch,
    /// One key for each event, by which the stream recognises a repeat. It is 0 if the event's message has no id.
    pub keys: Vec<u64>,
    pub receipts: Vec<Receipt>,
    bytes: usize,
}

impl Parcel {
    fn has_room_for(&self, size: Size) -> bool {
        let fits_bytes = self.bytes == 0 || self.bytes + size.bytes <= PARCEL_BYTES;
        fits_bytes && self.events.len() + size.events <= EventBatch::MAX_PUBLISHED
    }

    /// Adds a message, with its events or the reason why it has none.
    fn add(&mut self, message: &Delivery, read: Result<Read, String>, size: Size, reading: &Reading) {
        let key = key_of(message, reading.time);
        let keys = (0..size.events as u64).map(|index| key.map_or(0, |key| key.wrapping_add(index)));
        self.keys.extend(keys);
        let (rows, unreadable) = match read {
            Ok(Read { events, unreadable }) => {
                let first = self.events.len();
                self.events.extend_from(&events, 0..size.events);
                (Ok(first..first + size.events), unreadable)
            }
            Err(problem) => (Err(problem), Unreadable::default()),
        };
        self.receipts.push(Receipt {
            tag: message.delivery_tag,
            place: if reading.has_places { Place::of(message) } else { None },
            events: rows,
            unreadable,
        });
        self.bytes += size.bytes;
    }
}

/// The room that one message takes in a parcel. An unreadable message takes none.
#[derive(Clone, Copy, Default)]
struct Size {
    events: usize,
    bytes: usize,
}

/// A message that meets a bug is rejected alone. Otherwise its neighbours would come back with it for ever.
fn read_alone(message: &Delivery, reading: &Reading, origin: &[u8]) -> Result<Read, String> {
    catch_unwind(AssertUnwindSafe(|| read(message, reading, origin)))
        .unwrap_or_else(|_| Err("it ran into a bug in gridtide".to_owned()))
}

/// The events of the first message that has any.
pub(super) fn first_events(messages: &VecDeque<Delivery>, reading: &Reading) -> Option<EventBatch> {
    let readable = messages
        .iter()
        .filter_map(|message| read_alone(message, reading, &[]).ok());
    readable.map(|read| read.events).find(|events| !events.is_empty())
}

/// Takes one or more of `messages`, from the front.
pub(super) fn pack(messages: &mut VecDeque<Delivery>, reading: &Reading) -> Vec<Parcel> {
    let mut full = Vec::new();
    let mut parcel = Parcel::default();
    let origin = rand::random::<u128>();
    while full.len() < PARCELS_AT_ONCE
        && let Some(message) = messages.pop_front()
    {
        let origin = (origin ^ u128::from(message.delivery_tag)).to_le_bytes();
        let events = read_alone(&message, reading, &origin);
        let size = match &events {
            Ok(Read { events, .. }) => Size {
                events: events.len(),
                bytes: events.extra_bytes(0..events.len()).max(message.data.len()),
            },
            Err(_) => Size::default(),
        };
        if !parcel.has_room_for(size) {
            full.push(std::mem::take(&mut parcel));
        }
        parcel.add(&message, events, size, reading);
    }
    full.push(parcel);
    full
}
