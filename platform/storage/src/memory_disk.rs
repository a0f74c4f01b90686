//! A disk in memory that can lose power and fill up, for tests and simulation.

use crate::{Disk, OpenFile, StorageError};
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

type Result<T> = std::result::Result<T, StorageError>;

#[derive(Clone, Default)]
struct File {
    bytes: Vec<u8>,
    synced: usize,
    /// The bytes that were last durable, if they have been overwritten since.
    overwritten: Option<Vec<u8>>,
}

#[derive(Default)]
struct Volume {
    files: BTreeMap<String, File>,
    writes_left: Option<u32>,
}

/// The bytes that a file had when it was opened.
struct OpenedBytes {
    bytes: Vec<u8>,
    path: String,
}

impl OpenFile for OpenedBytes {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        read_within(&self.bytes, range, &self.path)
    }
}

fn read_within(bytes: &[u8], range: Range<u64>, path: &str) -> Result<Vec<u8>> {
    let part = bytes.get(range.start as usize..range.end as usize);
    part.map(<[u8]>::to_vec)
        .ok_or_else(|| error(path, ErrorKind::UnexpectedEof))
}

fn error(path: &str, kind: ErrorKind) -> StorageError {
    StorageError::Io {
        action: "use",
        path: path.to_owned(),
        cause: kind.into(),
    }
}

/// Clones share their files.
#[derive(Clone, Default)]
pub struct MemoryDisk {
    volume: Arc<Mutex<Volume>>,
    prefix: String,
}

impl MemoryDisk {
    /// Loses power. Of each file's unsynced bytes, `survivors` is given the number and says how many stay.
    pub fn crash(&self, mut survivors: impl FnMut(usize) -> usize) {
        let mut volume = self.volume();
        volume.writes_left = None;
        for file in volume.files.values_mut().filter(|file| file.synced < file.bytes.len()) {
            file.synced += survivors(file.bytes.len() - file.synced);
            file.bytes.truncate(file.synced);
        }
        for file in volume.files.values_mut() {
            if let Some(old) = file.overwritten.take()
                && survivors(1) == 0
            {
                file.bytes = old;
            }
        }
    }

    /// A disk of its own with the same files.
    pub fn copy(&self) -> MemoryDisk {
        let volume = Volume {
            files: self.volume().files.clone(),
            writes_left: None,
        };
        MemoryDisk {
            volume: Arc::new(Mutex::new(volume)),
            prefix: self.prefix.clone(),
        }
    }

    /// Makes every change after the next `writes` fail as on a full disk, until the next crash.
    pub fn fail_after(&self, writes: u32) {
        self.volume().writes_left = Some(writes);
    }

    fn volume(&self) -> MutexGuard<'_, Volume> {
        self.volume.lock().expect("no holder of the lock panics")
    }

    fn for_writing(&self, name: &str) -> Result<MutexGuard<'_, Volume>> {
        let mut volume = self.volume();
        if let Some(left) = &mut volume.writes_left {
            *left = left
                .checked_sub(1)
                .ok_or_else(|| error(&self.path(name), ErrorKind::StorageFull))?;
        }
        Ok(volume)
    }

    fn with_file<T>(&self, mut volume: MutexGuard<Volume>, name: &str, work: impl FnOnce(&mut File) -> T) -> Result<T> {
        volume
            .files
            .get_mut(&self.path(name))
            .map(work)
            .ok_or_else(|| error(&self.path(name), ErrorKind::NotFound))
    }
}

impl Disk for MemoryDisk {
    fn spare_bytes(&self) -> Result<u64> {
        Ok(if self.volume().writes_left == Some(0) {
            0
        } else {
            u64::MAX
        })
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn list(&self) -> Result<Vec<String>> {
        let volume = self.volume();
        let names = volume
            .files
            .keys()
            .filter_map(|path| path.strip_prefix(&self.prefix)?.split('/').next());
        Ok(names.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect())
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.with_file(self.volume(), name, |file| file.bytes.clone())
    }

    fn read_range(&self, name: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let path = self.path(name);
        self.with_file(self.volume(), name, |file| read_within(&file.bytes, range, &path))?
    }

    fn open(&self, name: &str) -> Result<Arc<dyn OpenFile>> {
        Ok(Arc::new(OpenedBytes {
            bytes: self.read(name)?,
            path: self.path(name),
        }))
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let file = File {
            bytes: bytes.to_vec(),
            synced: bytes.len(),
            overwritten: None,
        };
        self.for_writing(name)?.files.insert(self.path(name), file);
        Ok(())
    }

    fn append(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.with_file(self.for_writing(name)?, name, |file| {
            file.bytes.extend_from_slice(bytes)
        })
    }

    fn overwrite(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.with_file(self.for_writing(name)?, name, |file| {
            let old = std::mem::replace(&mut file.bytes, bytes.to_vec());
            file.overwritten.get_or_insert(old);
        })
    }

    fn sync(&self, name: &str) -> Result<()> {
        self.with_file(self.for_writing(name)?, name, |file| file.synced = file.bytes.len())
    }

    fn truncate(&self, name: &str, len: u64) -> Result<()> {
        self.with_file(self.for_writing(name)?, name, |file| {
            file.bytes.truncate(len as usize);
            file.synced = file.bytes.len();
        })
    }

    fn remove(&self, name: &str) -> Result<()> {
        let file = self.path(name);
        let folder = self.path(name) + "/";
        self.for_writing(name)?
            .files
            .retain(|path, _| *path != file && !path.starts_with(&folder));
        Ok(())
    }

    fn subfolder(&self, name: &str) -> Result<Arc<dyn Disk>> {
        Ok(Arc::new(MemoryDisk {
            volume: self.volume.clone(),
            prefix: self.path(name) + "/",
        }))
    }
}
