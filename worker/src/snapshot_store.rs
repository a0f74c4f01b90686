//! The parts of snapshots on a worker's disk, for all its threads.
//!
//! A part is two files: `state-ID`, and `about-ID`, which is written last. Each file is the format's name and
//! version, and then chunks, each after its length and its CRC-32. The state is not synced, since the log can stand in
//! for a state that is torn. What a query has spilled is not in its state. A second chunk in `about-ID` lists those files.

use crate::spill_files::{FileUses, SpillFiles, failure, lock};
use gridtide_model::PartId;
use gridtide_node::Setup;
use gridtide_plans::Failure;
use gridtide_proto::internal::{SnapshotPart, SnapshotSource};
use gridtide_storage::Disk;
use prost::Message;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

const FOLDER: &str = "snapshots";
const HEADER: &[u8] = b"gridtide snapshot 1\n";
/// The formats of chunks that this build reads.
const FORMATS: [u64; 2] = [gridtide_cells::SNAPSHOT_FORMAT, gridtide_plans::SNAPSHOT_FORMAT];
/// The most snapshots that are kept of one query version, should the coordinator discard none.
const MAX_OF_QUERY_VERSION: usize = 3;

pub(crate) struct SnapshotStore {
    /// The node's folder. The snapshots' folder is made in it when first needed, under this lock, as are their files.
    root: Mutex<Arc<dyn Disk>>,
    /// The parts that are complete, by id.
    held: Mutex<BTreeMap<PartId, SnapshotPart>>,
    wanted: Mutex<BTreeMap<PartId, SnapshotSource>>,
    pub spill_files: Arc<SpillFiles>,
    /// The spilled files that each part needs. A part keeps them when the worker stops, so these uses end only by `discard`.
    needs: Mutex<BTreeMap<PartId, Vec<u64>>>,
}

fn name(kind: &str, id: PartId) -> String {
    format!("{kind}-{:016x}", id.0)
}

fn framed(chunk: &[u8]) -> Vec<u8> {
    let length = (chunk.len() as u64).to_le_bytes();
    let checksum = crc32fast::hash(chunk).to_le_bytes();
    [&length[..], &checksum, chunk].concat()
}

/// Reads the chunk at the start of `rest`, which then begins after it.
fn next_chunk(disk: &dyn Disk, name: &str, rest: &mut Range<u64>) -> Result<Vec<u8>, Failure> {
    let damaged = || {
        Failure(format!(
            "{} is cut short, or its checksum does not match",
            disk.path(name)
        ))
    };
    let mut take = |length: u64| {
        let end = rest
            .start
            .checked_add(length)
            .filter(|end| *end <= rest.end)
            .ok_or_else(damaged)?;
        let range = rest.start..end;
        rest.start = end;
        disk.read_range(name, range).map_err(failure)
    };
    let length = take(8)?.try_into().map(u64::from_le_bytes).map_err(|_| damaged())?;
    let checksum = take(4)?;
    let chunk = take(length)?;
    if checksum == crc32fast::hash(&chunk).to_le_bytes() {
        Ok(chunk)
    } else {
        Err(damaged())
    }
}

/// A part, and the spilled files that it needs.
fn read_about(disk: &dyn Disk, name: &str) -> Option<(SnapshotPart, Vec<u64>)> {
    let bytes = disk.read(name).ok().filter(|bytes| bytes.starts_with(HEADER))?;
    let mut rest = HEADER.len() as u64..bytes.len() as u64;
    let chunk = next_chunk(disk, name, &mut rest).ok()?;
    let part = SnapshotPart::decode(&chunk[..])
        .ok()
        .filter(|part| FORMATS.contains(&part.format))?;
    let ids = if rest.is_empty() {
        Vec::new()
    } else {
        next_chunk(disk, name, &mut rest).ok()?
    };
    Some((
        part,
        ids.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
    ))
}

impl SnapshotStore {
    /// Finds the snapshots on the disk, and removes the files that are unfinished, or of another format.
    pub fn open(setup: &Setup) -> Arc<SnapshotStore> {
        let snapshot_store = SnapshotStore {
            root: Mutex::new(setup.disk.clone()),
            held: Mutex::default(),
            wanted: Mutex::default(),
            spill_files: Arc::new(SpillFiles::new(setup.disk.clone())),
            needs: Mutex::default(),
        };
        if let Err(failure) = snapshot_store.take_stock(setup.disk.as_ref()) {
            tracing::warn!("cannot go through the snapshots, so long windows may be read from the log: {failure}");
        }
        snapshot_store.spill_files.remove_unused();
        Arc::new(snapshot_store)
    }

    fn take_stock(&self, root: &dyn Disk) -> Result<(), Failure> {
        self.spill_files.take_stock()?;
        if !root.list().map_err(failure)?.iter().any(|name| name == FOLDER) {
            return Ok(());
        }
        let disk = self.disk()?;
        let names = disk.list().map_err(failure)?;
        let mut held = lock(&self.held);
        for about in names.iter().filter(|name| name.starts_with("about-")) {
            if let Some((part, needs)) = read_about(disk.as_ref(), about)
                && needs.iter().all(|id| self.spill_files.size_of(*id).is_some())
            {
                self.keep_files(part.id(), needs)?;
                held.insert(part.id(), part);
            }
        }
        let is_held = |file: &String| {
            held.keys()
                .any(|id| [name("about", *id), name("state", *id)].contains(file))
        };
        for file in names.iter().filter(|file| !is_held(file)) {
            tracing::info!(
                "removes {}, which is unfinished, damaged or of another format",
                disk.path(file)
            );
            disk.remove(file).map_err(failure)?;
        }
        Ok(())
    }

    /// Has a part use the files that it needs.
    fn keep_files(&self, id: PartId, needs: Vec<u64>) -> Result<(), Failure> {
        let mut uses = FileUses::new(&self.spill_files);
        if !needs.into_iter().all(|file| uses.add(file)) {
            return Err(failure("a file that it has spilled to is missing or damaged"));
        }
        self.release_files(id);
        lock(&self.needs).insert(id, std::mem::take(&mut uses.ids).into_iter().collect());
        Ok(())
    }

    fn release_files(&self, id: PartId) {
        let needs = lock(&self.needs).remove(&id);
        for file in needs.unwrap_or_default() {
            self.spill_files.release(file);
        }
    }

    /// The spilled files that a part needs.
    pub fn needs_of(&self, id: PartId) -> Vec<u64> {
        lock(&self.needs).get(&id).cloned().unwrap_or_default()
    }

    /// Discards the parts that need a spilled file.
    pub fn discard_those_with(&self, file: u64) {
        for part in self.list() {
            if self.needs_of(part.id()).contains(&file) {
                self.discard(part.id());
            }
        }
    }

    fn disk(&self) -> Result<Arc<dyn Disk>, Failure> {
        lock(&self.root).subfolder(FOLDER).map_err(failure)
    }

    fn create(&self, name: &str, bytes: &[u8]) -> Result<(), Failure> {
        let root = lock(&self.root);
        root.subfolder(FOLDER)
            .and_then(|disk| disk.write(name, bytes))
            .map_err(failure)
    }

    pub fn list(&self) -> Vec<SnapshotPart> {
        lock(&self.held).values().cloned().collect()
    }

    pub fn get(&self, id: PartId) -> Option<SnapshotPart> {
        lock(&self.held).get(&id).cloned()
    }

    /// Has a part fetched from `source`, unless it is here already or is of another format.
    pub fn want(&self, source: &SnapshotSource) {
        let mut wanted = lock(&self.wanted);
        if let Some(part) = &source.part
            && FORMATS.contains(&part.format)
            && self.get(part.id()).is_none()
        {
            wanted.insert(part.id(), source.clone());
        }
    }

    /// The parts that are being fetched, by id. A part that arrives is added to the store before it leaves this
    /// map.
    pub fn wanted(&self) -> MutexGuard<'_, BTreeMap<PartId, SnapshotSource>> {
        lock(&self.wanted)
    }

    /// Whether a part is being fetched.
    pub fn is_on_its_way(&self, id: PartId) -> bool {
        self.wanted().contains_key(&id)
    }

    pub fn discard(&self, id: PartId) {
        lock(&self.held).remove(&id);
        if let Err(failure) = self.remove_files(id) {
            tracing::warn!("cannot remove a snapshot: {failure}");
        }
        self.release_files(id);
    }

    fn remove_files(&self, id: PartId) -> Result<(), Failure> {
        // Under this lock, two threads do not both remove a file.
        let root = lock(&self.root);
        let disk = root.subfolder(FOLDER).map_err(failure)?;
        let names = disk.list().map_err(failure)?;
        for file in [name("about", id), name("state", id)] {
            if names.contains(&file) {
                disk.remove(&file).map_err(failure)?;
            }
        }
        Ok(())
    }

    pub fn read(&self, id: PartId, range: Range<u64>) -> Result<Vec<u8>, Failure> {
        self.disk()?.read_range(&name("state", id), range).map_err(failure)
    }

    /// Appends to a part's state, which must be written in order. Offset 0 begins the file anew.
    pub fn write(&self, id: PartId, offset: u64, bytes: &[u8]) -> Result<(), Failure> {
        if offset == 0 {
            self.create(&name("state", id), &[])?;
        }
        self.disk()?.append(&name("state", id), bytes).map_err(failure)
    }

    /// Completes a part whose state is all written, and discards the oldest snapshots of its query version that are too many.
    /// `needs` are the spilled files that its state names.
    pub fn add(&self, part: SnapshotPart, needs: Vec<u64>) -> Result<(), Failure> {
        let ids = Vec::from_iter(needs.iter().flat_map(|id| id.to_le_bytes()));
        let about = [HEADER, &framed(&part.encode_to_vec()), &framed(&ids)].concat();
        self.keep_files(part.id(), needs)?;
        self.create(&name("about", part.id()), &about)?;
        let mut others = self.list();
        others.retain(|other| {
            other.query == part.query && other.version == part.version && other.snapshot != part.snapshot
        });
        others.sort_by_key(|other| (other.cursor(), other.snapshot));
        lock(&self.held).insert(part.id(), part);
        let newest_first = others.chunk_by(|one, next| one.snapshot == next.snapshot).rev();
        for old in newest_first.skip(MAX_OF_QUERY_VERSION - 1).flatten() {
            self.discard(old.id());
        }
        Ok(())
    }

    /// Prepares to save a part, and touches no file yet. `part` lacks only its size. `needs` are the spilled files that its
    /// state names.
    pub fn begin_part(self: &Arc<Self>, part: SnapshotPart, needs: FileUses) -> PartWriter {
        PartWriter {
            store: self.clone(),
            part,
            needs,
            is_complete: false,
        }
    }

    /// Opens a part to read its chunks.
    pub fn open_part(self: &Arc<Self>, id: PartId) -> Result<Chunks, Failure> {
        let part = self.get(id).ok_or_else(|| failure("it could not be fetched"))?;
        Ok(Chunks {
            store: self.clone(),
            id,
            rest: HEADER.len() as u64..part.bytes,
        })
    }
}

/// A part that is being saved. It leaves no files unless it is finished.
pub(crate) struct PartWriter {
    store: Arc<SnapshotStore>,
    /// The part's `bytes` are those written so far.
    part: SnapshotPart,
    /// The task may let go of these files before the part is complete.
    needs: FileUses,
    is_complete: bool,
}

impl PartWriter {
    pub fn put(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        self.begin_file()?;
        self.append(&framed(chunk))
    }

    fn begin_file(&mut self) -> Result<(), Failure> {
        if self.part.bytes == 0 {
            self.append(HEADER)?;
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let offset = self.part.bytes;
        self.part.bytes += bytes.len() as u64;
        self.store.write(self.part.id(), offset, bytes)
    }

    /// Adds the part to the store. One with no chunk, as of shards with no trips, has a file too, since it may be copied.
    pub fn finish(mut self) -> Result<(), Failure> {
        self.begin_file()?;
        self.store
            .add(self.part.clone(), self.needs.ids.iter().copied().collect())?;
        self.is_complete = true;
        Ok(())
    }
}

impl Drop for PartWriter {
    fn drop(&mut self) {
        if !self.is_complete && self.part.bytes > 0 {
            self.store.discard(self.part.id());
        }
    }
}

/// The chunks of a part that are still to be read.
pub(crate) struct Chunks {
    store: Arc<SnapshotStore>,
    id: PartId,
    rest: Range<u64>,
}

impl Chunks {
    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next chunk. A part that cannot be read is discarded.
    pub fn read(&mut self) -> Result<Vec<u8>, Failure> {
        let disk = self.store.disk()?;
        let chunk = next_chunk(disk.as_ref(), &name("state", self.id), &mut self.rest);
        if chunk.is_err() {
            self.discard();
        }
        chunk
    }

    /// Removes the part from the store, so that no job tries it again.
    pub fn discard(&self) {
        self.store.discard(self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_node::NodeId;
    use gridtide_proto::v1::Role;

    #[test]
    fn a_part_with_no_chunk_can_be_read_for_a_copy() {
        let store = SnapshotStore::open(&Setup::in_memory(NodeId(1), Role::Worker));
        let part = SnapshotPart::default();
        let id = part.id();
        store
            .begin_part(part, FileUses::new(&store.spill_files))
            .finish()
            .unwrap();
        assert_eq!(store.read(id, 0..store.get(id).unwrap().bytes).unwrap(), HEADER);
        assert!(store.open_part(id).unwrap().is_at_end());
    }
}
