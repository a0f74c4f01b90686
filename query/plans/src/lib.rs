//! A query with instants, as the roles plan and run it, whether it is in SPARQL or in SQL.
//!
//! On ingest, a [`Selector`] cuts what a [`Plan`] reads out of a stream. On a worker, a [`Runner`] turns that into results.
//! Where the plan is partitioned, a [`Gatherer`] merges what several runners report. Each of them only passes its work on
//! to `gridtide-sparql` or `gridtide-sql`, so no role need tell the two languages apart.

mod plan;
mod recogniser;
mod runner;
mod stages;

pub use gridtide_instants::hashing::seed_tables;
pub use gridtide_instants::{
    Budget, Constants, Failure, Inbox, MemberChange, MembershipUpdate, MemoryStore, Pause, Place, Rests,
    SNAPSHOT_FORMAT, Saved, SpillStore, Start, take_instant,
};
pub use gridtide_sparql::{
    Answer, Form, Likeness, Nestable, StreamFacts, Trimmed, Updated, add_derived_events, answer_once, apply_update,
    cell_warnings, may_be_axiom,
};
pub use plan::{Plan, no_longer_kept};
pub use recogniser::{Example, Recogniser};
pub use runner::Runner;
pub use stages::{Gatherer, Selector};
