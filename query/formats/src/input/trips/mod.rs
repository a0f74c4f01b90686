//! What reading knows about trips, whatever their format.
//!
//! `field` reads one value into a trip, `columns` finds the column of each field, and `rows` gathers the trips of a
//! chunk. A format with a trip on each line implements `line_format`. `writer`, `ledger` and `coverage` tell the user
//! about the events that were not taken.

pub(super) mod columns;
pub(super) mod coverage;
pub(super) mod field;
pub(super) mod ledger;
pub(super) mod line_format;
pub(super) mod rows;
pub(super) mod writer;
