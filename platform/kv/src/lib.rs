//! An ordered map of bytes that is mostly on disk: a log-structured merge tree for the state machine of a Raft log.
//!
//! A [`DiskMap`] has its latest changes in memory, over sorted *runs* in files that never change. So a copy costs nothing,
//! and can be read or changed on any thread. One copy is the real one, and its [`RunStore`] writes that one's changes to a new
//! run for each snapshot, and merges runs in the background.
//!
//! There is no log and no manifest here. The Raft log has the changes since the last snapshot, and the snapshot lists its
//! runs. Nor are files deleted here: the log does that, once no snapshot lists them.
//!
//! | Module | Holds |
//! |---|---|
//! | `map`, `scan`, `key` | Reading and changing a map |
//! | `store`, `tiers` | Writing and merging its runs, and choosing which to merge |
//! | `run`, `run_writer` | A run's file |
//! | `block`, `filter` | The two things that such a file is made of |

mod block;
mod filter;
mod key;
mod map;
mod run;
mod run_writer;
mod scan;
mod store;
#[cfg(test)]
mod tests;
mod tiers;

pub use map::{DiskMap, StemLength};
pub use run::RunInfo;
pub use store::{Flush, RunStore, Sizes};

type Result<T> = std::result::Result<T, gridtide_storage::StorageError>;
