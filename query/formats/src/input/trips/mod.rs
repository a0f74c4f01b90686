//! What reading knows about trips, whatever their format.
//!
//! `naming` knows the names of columns, `layout` finds the column of each field, and `contents` tells what queries can
//! count on. `field` reads one value into a trip, and `rows` gathers the trips of a chunk. A format with a trip on each
//! line implements `line_format`. `writer`, `ledger` and `coverage` tell the user about the events that were not taken.

pub(super) mod contents;
pub(super) mod coverage;
pub(super) mod field;
pub(super) mod layout;
pub(super) mod ledger;
pub(super) mod line_format;
pub(super) mod lines;
pub(super) mod naming;
pub(super) mod rows;
pub(super) mod writer;
