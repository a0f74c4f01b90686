//! The files that a worker's queries spill to, for all its threads.
//!
//! A file is named by the hash of its bytes, and never changes. Running tasks and snapshots use files, and one that nothing
//! uses is removed. So a snapshot only names what has spilled, and a copy of one fetches only the files that are new.

use gridtide_plans::{Failure, SpillStore};
use gridtide_storage::{Disk, OpenFile};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use xxhash_rust::xxh3::xxh3_64;

const FOLDER: &str = "spill";
/// So many files are kept open.
const MAX_OPEN: usize = 400;

#[derive(Default)]
struct Held {
    bytes: u64,
    uses: usize,
}

pub(crate) struct SpillFiles {
    /// The node's folder. This one's is made in it when first needed.
    root: Arc<dyn Disk>,
    /// Files are made and removed under this lock.
    held: Mutex<BTreeMap<u64, Held>>,
    /// The size of the files in `held`. The thread of heartbeats reads it, and must not wait for a file to be written.
    total_bytes: AtomicU64,
    open: Mutex<HashMap<u64, Arc<dyn OpenFile>>>,
    /// The files that turned out to be damaged while something still uses them.
    damaged: Mutex<BTreeSet<u64>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn failure(error: impl ToString) -> Failure {
    Failure(error.to_string())
}

fn name(id: u64) -> String {
    format!("{id:016x}")
}

fn missing(id: u64) -> Failure {
    Failure(format!("the file {FOLDER}/{} is missing or damaged", name(id)))
}

impl SpillFiles {
    pub fn new(root: Arc<dyn Disk>) -> SpillFiles {
        SpillFiles {
            root,
            held: Mutex::default(),
            total_bytes: AtomicU64::new(0),
            open: Mutex::default(),
            damaged: Mutex::default(),
        }
    }

    fn disk(&self) -> Result<Arc<dyn Disk>, Failure> {
        self.root.subfolder(FOLDER).map_err(failure)
    }

    /// Takes note of the files on the disk. None has a use yet.
    pub fn take_stock(&self) -> Result<(), Failure> {
        if !self.root.list().map_err(failure)?.iter().any(|name| name == FOLDER) {
            return Ok(());
        }
        let disk = self.disk()?;
        for name in disk.list().map_err(failure)? {
            let Ok(id) = u64::from_str_radix(&name, 16) else {
                disk.remove(&name).map_err(failure)?;
                continue;
            };
            let bytes = disk.open(&name).map_err(failure)?.size();
            self.set_size(lock(&self.held).entry(id).or_default(), bytes);
        }
        Ok(())
    }

    /// Notes the size of a file that is new, or that replaces a damaged one.
    fn set_size(&self, file: &mut Held, bytes: u64) {
        self.total_bytes.fetch_sub(file.bytes, Ordering::Relaxed);
        self.total_bytes.fetch_add(bytes, Ordering::Relaxed);
        file.bytes = bytes;
    }

    /// Removes the files that were found on the disk, and that no snapshot uses.
    pub fn remove_unused(&self) {
        for (id, held) in lock(&self.held).extract_if(.., |_, held| held.uses == 0) {
            self.remove(id, held.bytes);
        }
    }

    fn remove(&self, id: u64, bytes: u64) {
        self.total_bytes.fetch_sub(bytes, Ordering::Relaxed);
        lock(&self.open).remove(&id);
        lock(&self.damaged).remove(&id);
        if let Err(failure) = self.disk().and_then(|disk| disk.remove(&name(id)).map_err(failure)) {
            tracing::warn!("cannot remove a file that a query had spilled to: {failure}");
        }
    }

    /// The size of all files.
    pub fn bytes(&self) -> u64 {
        self.total_bytes.load(Ordering::Relaxed)
    }

    pub fn size_of(&self, id: u64) -> Option<u64> {
        lock(&self.held).get(&id).map(|held| held.bytes)
    }

    /// Makes a file unless it is there, and begins a use of it. Some of the disk is always left to others.
    pub fn write(&self, bytes: &[u8]) -> Result<u64, Failure> {
        let id = xxh3_64(bytes);
        let mut held = lock(&self.held);
        if !held.contains_key(&id) || self.is_damaged(id) {
            let disk = self.disk()?;
            if disk.spare_bytes().map_err(failure)? < bytes.len() as u64 {
                return Err(Failure(format!("the disk of {} is nearly full", disk.path(""))));
            }
            disk.write(&name(id), bytes).map_err(failure)?;
            lock(&self.open).remove(&id);
            lock(&self.damaged).remove(&id);
            self.set_size(held.entry(id).or_default(), bytes.len() as u64);
        }
        held.entry(id).or_default().uses += 1;
        Ok(id)
    }

    pub fn read(&self, id: u64, range: Range<u64>) -> Result<Vec<u8>, Failure> {
        let known = lock(&self.open).get(&id).cloned();
        let file = match known {
            Some(file) => file,
            None => {
                let file = self.disk()?.open(&name(id)).map_err(failure)?;
                let mut open = lock(&self.open);
                if open.len() >= MAX_OPEN
                    && let Some(any) = open.keys().next().copied()
                {
                    open.remove(&any);
                }
                open.insert(id, file.clone());
                file
            }
        };
        file.read(range).map_err(failure)
    }

    /// Begins another use of a file. False if it is not here, or is damaged.
    pub fn retain(&self, id: u64) -> bool {
        let mut held = lock(&self.held);
        match held.get_mut(&id) {
            Some(own) if !self.is_damaged(id) => {
                own.uses += 1;
                true
            }
            _ => false,
        }
    }

    pub fn release(&self, id: u64) {
        let mut held = lock(&self.held);
        let Some(own) = held.get_mut(&id) else { return };
        own.uses -= 1;
        if own.uses == 0 {
            let bytes = own.bytes;
            held.remove(&id);
            self.remove(id, bytes);
        }
    }

    pub fn note_damage(&self, id: u64) {
        lock(&self.damaged).insert(id);
    }

    fn is_damaged(&self, id: u64) -> bool {
        lock(&self.damaged).contains(&id)
    }
}

/// Uses of some files, which end when this is dropped.
pub(crate) struct FileUses {
    files: Arc<SpillFiles>,
    pub ids: BTreeSet<u64>,
}

impl FileUses {
    pub fn new(files: &Arc<SpillFiles>) -> FileUses {
        FileUses {
            files: files.clone(),
            ids: BTreeSet::new(),
        }
    }

    /// False if the file is not here.
    pub fn add(&mut self, id: u64) -> bool {
        self.ids.contains(&id) || self.files.retain(id) && self.ids.insert(id)
    }
}

impl Drop for FileUses {
    fn drop(&mut self) {
        for id in &self.ids {
            self.files.release(*id);
        }
    }
}

/// One task's way to the files.
pub(crate) struct TaskFiles {
    files: Arc<SpillFiles>,
    /// The files that the snapshot which is being saved has named so far.
    included: Mutex<FileUses>,
    /// A file that could not be read, and why. That is no fault of the query, whose job must begin anew.
    loss: Mutex<Option<(u64, Failure)>>,
}

impl TaskFiles {
    pub fn new(files: &Arc<SpillFiles>) -> Arc<TaskFiles> {
        Arc::new(TaskFiles {
            files: files.clone(),
            included: Mutex::new(FileUses::new(files)),
            loss: Mutex::default(),
        })
    }

    pub fn take_included(&self) -> FileUses {
        std::mem::replace(&mut lock(&self.included), FileUses::new(&self.files))
    }

    pub fn loss(&self) -> Option<(u64, Failure)> {
        lock(&self.loss).clone()
    }

    fn lose(&self, id: u64, cause: Failure) -> Failure {
        self.files.note_damage(id);
        *lock(&self.loss) = Some((id, cause.clone()));
        cause
    }
}

impl SpillStore for TaskFiles {
    fn write(&self, bytes: &[u8]) -> Result<u64, Failure> {
        self.files.write(bytes).map_err(|cause| {
            Failure(format!(
                "it needs more than --query-memory, and its worker cannot keep the rest on disk: {cause}. \
                 Make room there or shorten its windows, and then `query resume` it"
            ))
        })
    }

    fn read(&self, id: u64, range: Range<u64>) -> Result<Vec<u8>, Failure> {
        self.files.read(id, range).map_err(|cause| self.lose(id, cause))
    }

    fn retain(&self, id: u64) -> Result<(), Failure> {
        if self.files.retain(id) {
            return Ok(());
        }
        Err(missing(id))
    }

    fn release(&self, id: u64) {
        self.files.release(id);
    }

    fn include(&self, id: u64) {
        if !lock(&self.included).add(id) {
            self.lose(id, missing(id));
        }
    }

    fn note_damage(&self, id: u64) -> Failure {
        self.lose(
            id,
            Failure(format!("a checksum in the file {FOLDER}/{} does not match", name(id))),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_storage::MemoryDisk;

    #[test]
    fn the_total_counts_each_file_once_and_is_known_while_a_file_is_written() {
        let disk: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
        let files = SpillFiles::new(disk.clone());
        let [first, _, second] = [&b"one"[..], b"one", b"other"].map(|bytes| files.write(bytes).unwrap());
        let writing = lock(&files.held);
        assert_eq!(files.bytes(), 8);
        drop(writing);

        files.release(first);
        files.release(second);
        assert_eq!(files.bytes(), 3);

        let restarted = SpillFiles::new(disk);
        restarted.take_stock().unwrap();
        assert_eq!(restarted.bytes(), 3);
        restarted.remove_unused();
        assert_eq!(restarted.bytes(), 0);
    }

    #[test]
    fn a_file_that_was_cut_short_has_its_whole_size_once_it_is_written_again() {
        let disk: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
        let id = SpillFiles::new(disk.clone()).write(b"whole").unwrap();
        let files = SpillFiles::new(disk);
        files.disk().unwrap().write(&name(id), b"wh").unwrap();
        files.take_stock().unwrap();
        files.note_damage(id);
        files.write(b"whole").unwrap();
        assert_eq!((files.size_of(id), files.bytes()), (Some(5), 5));
    }
}
