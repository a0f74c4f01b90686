//! How far a connector has read a stream queue or a partition, which keep their messages and remember no reader.

use crate::amqp::{OFFSET_HEADER, header};
use lapin::message::Delivery;
use std::fmt;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A message of a stream queue or a partition. As text it is `OFFSET/FINGERPRINT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub offset: i64,
    /// Tells the message from one at the same offset of a queue or a topic that was deleted and made again.
    pub fingerprint: u64,
}

impl Place {
    /// A message's place in its stream queue, or None if the message has no offset.
    pub fn of(message: &Delivery) -> Option<Place> {
        let offset = header(&message.properties, OFFSET_HEADER)?.as_long_long_int()?;
        Some(Place {
            offset,
            fingerprint: fingerprint(message),
        })
    }

    /// None if the text is not a place, such as the empty cursor of a connector that has read no stream queue.
    pub fn parse(text: &str) -> Option<Place> {
        let (offset, fingerprint) = text.split_once('/')?;
        Some(Place {
            offset: offset.parse().ok()?,
            fingerprint: u64::from_str_radix(fingerprint, 16).ok()?,
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:016x}", self.offset, self.fingerprint)
    }
}

/// A hash of a message's body, id and timestamp, which is the same each time that it is delivered.
pub(super) fn fingerprint(message: &Delivery) -> u64 {
    let id = message.properties.message_id().as_ref().map_or("", |id| id.as_str());
    let timestamp = message.properties.timestamp().unwrap_or(0);
    xxh3_64_with_seed(&message.data, xxh3_64_with_seed(id.as_bytes(), timestamp))
}
