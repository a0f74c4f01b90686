//! What reading knows about users' own columns, whatever their format.
//!
//! A format gives `records`: rows of named values, each as `raw` as the format has it. `inference` finds the types of the
//! columns that the stream does not know yet, and `reading` turns the rows of a chunk into events. A trip's other columns
//! are read in the same way, and then joined to it.

mod columns;
pub(super) mod inference;
pub(super) mod raw;
pub(super) mod reading;
pub(super) mod records;
pub(super) mod rows;
#[cfg(test)]
mod tests;
