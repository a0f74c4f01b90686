//! Cursors. A cell query's is the position in its stream, so a recomputed result has the same one.
//! A graph query's is made of what it had read and its instant, for the same reason.

use crate::{Millis, Position};
use std::fmt;

/// The cursor of a cell query that has given its results up to `position`.
pub fn format_cursor(position: Position) -> String {
    format!("{:016x}", position.0)
}

/// The position in a cell query's cursor.
pub fn parse_cursor(cursor: &str) -> Option<Position> {
    match parse_revision_cursor(cursor) {
        Some(revision) => Some(revision.position),
        None => parse_digits(cursor).map(Position),
    }
}

fn parse_digits(digits: &str) -> Option<u64> {
    let well_formed = digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !well_formed {
        return None;
    }
    u64::from_str_radix(digits, 16).ok()
}

/// The point at which a cell query was replaced or resumed, or its stream reset. A revision takes no position of its
/// own, so a live subscriber's cursor at its position has its number too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    /// The position after which the revision's results begin.
    pub position: Position,
    /// Tells the revision from others at the same position.
    pub number: u64,
}

/// The cursor of a live subscriber that has had the ranking with which `revision` begins. As text it sorts between the
/// cursor of the revision's position and the next.
pub fn format_revision_cursor(revision: Revision) -> String {
    format!("{:016x}.{:016x}", revision.position.0, revision.number)
}

/// Reads what [`format_revision_cursor`] wrote.
pub fn parse_revision_cursor(cursor: &str) -> Option<Revision> {
    let (position, number) = cursor.split_once('.')?;
    Some(Revision {
        position: Position(parse_digits(position)?),
        number: parse_digits(number)?,
    })
}

/// Added to times, so that those before 1970 are written in order too.
const TIME_BIAS: i64 = 1 << 52;

/// A place in a graph query's results. Cursors are ordered by their fields, and their texts sort the same way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct GraphCursor {
    /// Counts the query's versions, from 0.
    pub epoch: u32,
    /// The sum of the positions that the query has read in its streams.
    pub events: u64,
    /// The time of the instant.
    pub time: Millis,
    /// Tells apart the instants within one event.
    pub serial: u32,
}

impl GraphCursor {
    /// The greatest `serial`, which comes after every instant within an event.
    pub const LAST_SERIAL: u32 = 0xff_ffff;

    /// Before all results of a query version.
    pub fn start_of(epoch: u32) -> GraphCursor {
        GraphCursor {
            epoch,
            events: 0,
            time: Millis(-TIME_BIAS),
            serial: 0,
        }
    }

    /// The place of a cell query that has read its stream up to `position`. Snapshots and failures of both kinds of query are
    /// recorded by such a cursor.
    pub fn at_position(position: Position) -> GraphCursor {
        GraphCursor {
            events: position.0,
            ..GraphCursor::start_of(0)
        }
    }

    /// The position in a cursor that [`GraphCursor::at_position`] made.
    pub fn position(self) -> Position {
        Position(self.events)
    }

    /// Whether this cursor is before all results of its query version.
    pub fn is_start(self) -> bool {
        self == GraphCursor::start_of(self.epoch)
    }

    /// The same place in the streams, as another query version has it.
    pub fn in_epoch(self, epoch: u32) -> GraphCursor {
        GraphCursor { epoch, ..self }
    }

    /// Reads a cursor as it is displayed.
    pub fn parse(cursor: &str) -> Option<GraphCursor> {
        if cursor.len() != 42 || !cursor.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }
        let part = |digits: std::ops::Range<usize>| u64::from_str_radix(&cursor[digits], 16).ok();
        Some(GraphCursor {
            epoch: part(0..8)? as u32,
            events: part(8..22)?,
            time: Millis(part(22..36)? as i64 - TIME_BIAS),
            serial: part(36..42)? as u32,
        })
    }
}

impl fmt::Display for GraphCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time.0.saturating_add(TIME_BIAS).max(0);
        write!(
            f,
            "{:08x}{:014x}{time:014x}{:06x}",
            self.epoch, self.events, self.serial
        )
    }
}
