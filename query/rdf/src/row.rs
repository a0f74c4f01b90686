//! Rows, which are trips and events of users' own columns, for queries that match them whole.
//!
//! As a graph, a row is one subject with at most one value for each predicate. Such a query is sent only the values, each
//! with the number that the query has for its predicate.

use crate::term::{TYPE, scope};
use crate::{columns, trip, varint};
use gridtide_language::DEFAULT_STREAM;
use gridtide_model::Position;

const TRIP_SUBJECTS: &str = "<urn:gridtide:trip/";
const OWN_SUBJECTS: &str = "<urn:gridtide:row/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowKind {
    Trip,
    Own,
}

impl RowKind {
    /// What a row's values are sent as, in place of a triple. No triple has an empty predicate and such a subject.
    #[inline]
    pub fn item(self, values: &[u8]) -> [&[u8]; 3] {
        let subject = match self {
            RowKind::Trip => b"t",
            RowKind::Own => b"o",
        };
        [subject, &[], values]
    }

    /// None unless `item` is of [`RowKind::item`].
    #[inline]
    pub fn of_item(item: [&[u8]; 3]) -> Option<RowKind> {
        match item {
            [b"t", [], _] => Some(RowKind::Trip),
            [b"o", [], _] => Some(RowKind::Own),
            _ => None,
        }
    }
}

/// Makes the subjects of one stream's rows.
pub struct RowSubjects {
    /// What they begin with, before their positions.
    of_trips: String,
    of_own: String,
    buffer: String,
}

impl RowSubjects {
    pub fn new(stream: &str) -> RowSubjects {
        // Rows of different streams must not share a subject, and a stream's name may be any text.
        let scope = scope(stream.as_bytes());
        RowSubjects {
            of_trips: match stream {
                DEFAULT_STREAM => TRIP_SUBJECTS.to_owned(),
                _ => format!("{TRIP_SUBJECTS}{scope}/"),
            },
            of_own: format!("{OWN_SUBJECTS}{scope}/"),
            buffer: String::new(),
        }
    }

    /// In its stored form.
    #[inline]
    pub fn of(&mut self, kind: RowKind, position: Position) -> &[u8] {
        self.buffer.clone_from(match kind {
            RowKind::Trip => &self.of_trips,
            RowKind::Own => &self.of_own,
        });
        self.buffer.push_str(itoa::Buffer::new().format(position.0));
        self.buffer.as_bytes()
    }
}

/// Whether some row could have this stored subject.
#[inline]
pub fn may_be_subject(stored: &[u8]) -> bool {
    stored.starts_with(TRIP_SUBJECTS.as_bytes()) || stored.starts_with(OWN_SUBJECTS.as_bytes())
}

/// Whether some row could have a triple with these stored terms. None stands for any object.
pub fn may_have(predicate: &[u8], object: Option<&[u8]>) -> bool {
    if predicate == TYPE.as_bytes() {
        return object.is_none_or(|object| object == trip::TRIP.as_bytes());
    }
    predicate.starts_with(trip::NAMESPACE.as_bytes()) || predicate.starts_with(columns::NAMESPACE.as_bytes())
}

/// Whether a triple from elsewhere could give a row another value, or one of its own a second time.
#[inline]
pub fn may_be_altered_by([subject, predicate, _]: [&[u8]; 3]) -> bool {
    may_be_subject(subject) && may_have(predicate, None)
}

#[inline]
pub fn write_value(values: &mut Vec<u8>, predicate: u8, object: &[u8]) {
    values.push(predicate);
    varint::put(values, object.len() as u64);
    values.extend_from_slice(object);
}

/// What [`write_value`] wrote. In other bytes it stops where they make no sense.
#[inline]
pub fn read_values(mut values: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let predicate = *values.split_off_first()?;
        let len = varint::take_small(&mut values)?;
        Some((predicate, values.split_off(..len as usize)?))
    })
}
