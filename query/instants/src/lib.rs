//! The instants of a query, whether it is in SPARQL or in SQL. Nothing here does I/O or reads a clock.
//!
//! A [`Schedule`] merges the query's streams by time and moves its windows. It reads a stream only when it has the next
//! event of every other, so what it does depends on the streams alone and not on when their batches arrive. A [`Runner`]
//! goes through the instants that follow, and has its language's [`Evaluator`] make a result of those that are wanted.

mod archive;
mod budget;
mod capture;
mod constants;
mod evaluator;
pub mod hashing;
mod inboxes;
mod member_change;
mod member_index;
mod membership;
mod numbered;
mod projection;
mod runner;
mod schedule;
mod source;
mod spill;
mod window;

pub use archive::{Archive, Collection, Kept, SNAPSHOT_FORMAT};
pub use budget::{Budget, Failure, MAX_RESULT_ROWS, check_result_bytes, guarded};
pub use capture::Capture;
pub use constants::Constants;
pub use evaluator::Evaluator;
pub use inboxes::{Inbox, take_instant};
pub use member_change::MemberChange;
pub use member_index::{MemberIndex, Offered, Wanted, combinations};
pub use membership::{Departures, MembershipUpdate, Openings};
pub use numbered::Numbered;
pub use projection::{Place, share_of};
pub use runner::{Pause, Rests, Runner, Saved, Start};
pub use schedule::{Instant, Occasion, Schedule};
pub use source::{Items, Source, Unread};
pub use spill::{MemoryStore, Spill, SpillFile, SpillStore, SpillWriter, Spillable, Spiller, Visit};
