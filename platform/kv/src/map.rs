//! The map itself: changes in memory, over the changes that are being written, over the runs.

use crate::Result;
use crate::filter::KeyHash;
use crate::key::Key;
use crate::run::{Run, look_up};
use crate::scan::Scan;
use bytes::{Bytes, BytesMut};
use std::sync::{Arc, Mutex, PoisonError};

/// What a change takes in memory besides its key and its value.
const CHANGE_BYTES: usize = 112;
/// Values are copied into chunks of this size, which spares an allocation for each.
const CHUNK_BYTES: usize = 4 << 10;

/// None is a removal.
pub(crate) type Changes = imbl::OrdMap<Key, Option<Bytes>>;

/// Gives the length of a key's *stem* from its first byte, or None if it has none. Filters know stems besides keys, so a scan
/// within one stem reads only the runs that have it. Filters are stored, so this must always give the same.
pub type StemLength = fn(u8) -> Option<usize>;

/// The stem of all keys that begin with `prefix`, if they have the same.
pub(crate) fn stem_of(prefix: &[u8], stem_length: StemLength) -> Option<&[u8]> {
    prefix.get(..stem_length(*prefix.first()?)?)
}

/// An ordered map. A copy costs nothing, and later changes to either do not show in the other.
///
/// Reading returns no errors, since no caller could do anything with part of a state. If a run cannot be read, the reader's
/// thread unwinds without a message, so that nothing comes of what it has read. The error is kept for
/// [`DiskMap::check`], by which the map's owner stops its node.
#[derive(Clone)]
pub struct DiskMap {
    pub(crate) stem_length: StemLength,
    /// The changes since the last flush began.
    pub(crate) changes: Changes,
    /// About how much memory `changes` takes. A value that has been overwritten still counts, since its chunk may remain.
    pub(crate) change_bytes: usize,
    /// The unused rest of the last chunk.
    chunk: BytesMut,
    /// The changes that a flush is writing.
    pub(crate) flushing: Changes,
    /// Newest first.
    pub(crate) runs: Arc<[Arc<Run>]>,
    /// The first error that any copy has met.
    pub(crate) fault: Arc<Mutex<Option<gridtide_storage::StorageError>>>,
}

impl DiskMap {
    /// An empty map.
    pub fn new(stem_length: StemLength) -> DiskMap {
        DiskMap {
            stem_length,
            changes: Changes::new(),
            change_bytes: 0,
            chunk: BytesMut::new(),
            flushing: Changes::new(),
            runs: Arc::default(),
            fault: Arc::default(),
        }
    }

    pub fn insert(&mut self, key: &[u8], value: impl AsRef<[u8]>) {
        let value = self.keep(value.as_ref());
        self.change(Key::new(key), Some(value));
    }

    /// Copies a value into a chunk.
    fn keep(&mut self, value: &[u8]) -> Bytes {
        if value.is_empty() {
            return Bytes::new();
        }
        if self.chunk.capacity() < value.len() {
            self.chunk = BytesMut::with_capacity(CHUNK_BYTES.max(value.len()));
        }
        self.change_bytes += value.len();
        self.chunk.extend_from_slice(value);
        self.chunk.split().freeze()
    }

    /// A removal is recorded only if there is something for it to hide, so keys that come and go leave nothing behind.
    pub fn remove(&mut self, key: &[u8]) {
        let key = Key::new(key);
        if self.get_flushed(&key).is_some() {
            self.change(key, None);
        } else if self.changes.remove(&key).is_some() {
            self.change_bytes -= CHANGE_BYTES + key.len();
        }
    }

    fn change(&mut self, key: Key, value: Option<Bytes>) {
        let bytes = CHANGE_BYTES + key.len();
        if self.changes.insert(key, value).is_none() {
            self.change_bytes += bytes;
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<Bytes> {
        let key = Key::new(key);
        match self.changes.get(&key) {
            Some(value) => value.clone(),
            None => self.get_flushed(&key),
        }
    }

    /// The value that a key had when the last flush began.
    fn get_flushed(&self, key: &Key) -> Option<Bytes> {
        match self.flushing.get(key) {
            Some(value) => value.clone(),
            None => self.or_unwind(look_up(&self.runs, key)),
        }
    }

    /// What `read` makes of each entry whose key begins with `prefix`, in order, from the key `first` on.
    pub fn scan<'a, T, F>(&'a self, prefix: &[u8], first: &[u8], mut read: F) -> impl Iterator<Item = T> + use<'a, T, F>
    where
        F: FnMut(&[u8], Bytes) -> T,
    {
        let mut scan = self.or_unwind(self.begin_scan(prefix, first.max(prefix)));
        let mut has_given_current = false;
        std::iter::from_fn(move || {
            loop {
                // The scan moves on only when the next entry is asked for, since that may take another block.
                if has_given_current && scan.current().is_some() {
                    self.or_unwind(scan.advance());
                }
                has_given_current = true;
                let entry = scan.current()?;
                if let Some(value) = entry.shared_value() {
                    return Some(read(entry.key(), value));
                }
            }
        })
    }

    fn begin_scan<'a>(&'a self, prefix: &[u8], first: &[u8]) -> Result<Scan<'a>> {
        let stem = stem_of(prefix, self.stem_length).map(KeyHash::of);
        let mut scan = Scan::new(prefix);
        scan.add_changes(&self.changes, first);
        scan.add_changes(&self.flushing, first);
        scan.add_runs(&self.runs, first, stem)?;
        Ok(scan)
    }

    /// About how much memory the changes since the last flush take.
    pub fn unflushed_bytes(&self) -> usize {
        self.change_bytes
    }

    /// The size of the runs' files.
    pub fn disk_bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.info.bytes).sum()
    }

    /// Fails if any copy of the map has failed to read a run.
    pub fn check(&self) -> Result<()> {
        let fault = self.fault.lock().unwrap_or_else(PoisonError::into_inner).take();
        fault.map_or(Ok(()), Err)
    }

    /// Reads all runs, and fails if any is damaged.
    pub fn verify(&self) -> Result<()> {
        self.runs.iter().try_for_each(|run| run.verify())
    }

    fn or_unwind<T>(&self, read: Result<T>) -> T {
        read.unwrap_or_else(|error| {
            let message = error.to_string();
            self.fault
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get_or_insert(error);
            std::panic::resume_unwind(Box::new(gridtide_storage::Unreadable(message)))
        })
    }
}
