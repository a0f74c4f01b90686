//! What every kind of query shares: events, their admission to a stream, time, cursors, ids and results.
//!
//! Nothing here does I/O or starts a thread, and only [`wall_micros`] reads a clock.

#![warn(missing_docs)]

mod admission;
mod batch;
#[cfg(test)]
mod batch_tests;
pub mod columns;
mod content;
mod cursor;
mod datum;
mod decimal;
mod digits;
mod event;
mod graph_result;
mod ids;
mod interleave;
mod label;
mod length;
mod merge;
mod number_column;
mod packing;
mod rejection;
mod row_writer;
mod schema;
mod settings;
mod short_bytes;
mod stream_columns;
mod text_column;
mod time;
mod timing;
mod trip;
mod trip_columns;
mod trips;
mod units;
mod wall_clock;

pub use admission::{Admission, AdmissionState, Admitted, Boundary, Origin, SILENCE};
pub use batch::{BatchTally, EventBatch};
pub use columns::DecodeError;
pub use content::Content;
pub use cursor::{GraphCursor, Revision, format_cursor, format_revision_cursor, parse_cursor, parse_revision_cursor};
pub use datum::{ColumnValues, Datum};
pub use decimal::{Decimal, format_decimal, parse_decimal};
pub use digits::write_digits;
pub use event::Event;
pub use graph_result::{GraphResult, MemberResult, ResultKind};
pub use ids::{BarrierId, BindingId, EntryIndex, FeedId, PartId, QueryId, SnapshotId, StreamId, TemplateId, VersionId};
pub use label::Label;
pub use length::{CalendarUnit, CalendarZone, Length};
pub use merge::{
    Activity, Awaited, BINDING_PREFIX, HeldBatchState, MAX_SOURCES, Merge, MergeState, SourceState, partition_source,
    source_of,
};
pub use rejection::{RejectReason, Rejected, Rejection};
pub use row_writer::RowWriter;
pub use schema::{Column, ColumnType, MISSING, Schema};
pub use settings::Settings;
pub use short_bytes::same_bytes;
pub use stream_columns::{StreamColumn, StreamColumns, ValueType, same_name};
pub use time::{TimeWriter, Zone, format_rfc3339, local_midnight};
pub use timing::{Lookback, Tally, Timing};
pub use trip::{Number, Text, Trip};
pub use trip_columns::{LabelWriter, TripColumns};
pub use trips::{Trips, ZONE_TEXT_COLUMNS};
pub use units::{Cause, Cents, Millis, Point, Position, Window, WindowSize};
pub use wall_clock::wall_micros;
