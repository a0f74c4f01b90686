//! JSON lines: one object a line. `members` takes a line apart, `trips` reads it as a trip, and `rows` as named values.

mod members;
mod rows;
mod trips;

pub(super) use rows::JsonRows;
pub(super) use trips::detect;
