//! JSON lines: one object a line. `members` takes a line apart, `trips` reads it as a trip, and `rows` as named values.
//! `simple` takes the commonest lines apart more quickly.

mod members;
mod rows;
mod simple;
mod trips;

pub(super) use rows::JsonRows;
pub(super) use trips::detect;
