//! A node's folder, and the frame around every file in it.
//!
//! All files go through a [`Disk`]. A node has a [`Folder`], and the simulation a [`MemoryDisk`] that can fill up and
//! lose what was not synced.

mod disk;
mod error;
pub mod file_format;
mod memory_disk;

pub use disk::{Disk, Folder, OpenFile};
pub use error::{StorageError, Unreadable};
pub use memory_disk::MemoryDisk;
