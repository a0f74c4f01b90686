//! One replica's folder: its vote, its snapshots and its segments.
//!
//! | File | Holds |
//! |---|---|
//! | `meta` | Term, vote, a commit index, the base and the generation |
//! | `snapshot-G-I` | The state and the group's members after entry I |
//! | `log-G-I` | The entries from I on |
//! | `attached.…` | The [attachments](crate::attachments) that snapshots name |
//!
//! The base is the oldest snapshot that counts; the log holds every entry after it. A snapshot from the leader starts
//! a new generation G. Writing `meta` is what makes either change happen, so a crash leaves only files to sweep up.

use crate::segment::Segment;
use crate::{LogFolder, SnapshotWork};
use bytes::Bytes;
use gridtide_storage::file_format::{Kind, read_whole, write_whole};
use gridtide_storage::{Disk, StorageError};
use protobuf::Message;
use raft::eraftpb::{ConfState, Entry, EntryType, HardState, Snapshot};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

type Result<T> = std::result::Result<T, StorageError>;

const META: &str = "meta";
const META_KIND: Kind = b"meta";
const SNAPSHOT_KIND: Kind = b"snap";
/// How many older segments keep their index in memory.
const LOADED_SEGMENTS: usize = 8;
/// How much of the log's end is kept in memory, where it is applied and replicated from.
const RECENT_BYTES: usize = 8 << 20;
const RECENT_ENTRIES: usize = 4096;
/// A segment is synced before the next begins.
const ALL_SYNCED: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
struct Meta {
    term: u64,
    vote: u64,
    commit: u64,
    base: u64,
    generation: u64,
}

/// The durable part of a replica.
pub struct LogStore {
    folder: LogFolder,
    /// See [`LogFolder`].
    watermark: Option<u64>,
    disk: Arc<dyn Disk>,
    segment_bytes: u64,
    meta: Meta,
    base_term: u64,
    /// Indexes of the snapshots, from the base up.
    snapshots: Vec<u64>,
    /// One that another thread is writing.
    unfinished: Option<(u64, JoinHandle<Result<()>>)>,
    /// First indexes of the segments before `open`.
    closed: Vec<u64>,
    open: Option<Segment>,
    unsynced: bool,
    loaded: Mutex<VecDeque<Segment>>,
    recent: VecDeque<Entry>,
    recent_bytes: usize,
}

impl LogStore {
    /// The closed segments that are in memory. Several threads may read a log at once.
    fn loaded(&self) -> MutexGuard<'_, VecDeque<Segment>> {
        self.loaded.lock().expect("a panic in any reader stops the node")
    }

    /// Opens a log without changing it. An empty folder is a log that has yet to get its first snapshot.
    pub fn read(folder: LogFolder, segment_bytes: u64) -> Result<LogStore> {
        // The watermark is read first, since the log may be growing.
        let watermark = folder.watermark()?;
        let disk = folder.disk()?;
        let names = disk.list()?;
        let meta = read_meta(disk.as_ref(), &names)?;
        let indexes = |kind: &str| -> Vec<u64> {
            let prefix = format!("{kind}-{}-", meta.generation);
            names
                .iter()
                .filter_map(|name| name.strip_prefix(&prefix)?.parse().ok())
                .collect()
        };
        let mut snapshots = indexes("snapshot");
        let mut closed = indexes("log");
        snapshots.retain(|index| *index >= meta.base);
        closed.drain(
            ..closed
                .partition_point(|first| *first <= meta.base + 1)
                .saturating_sub(1),
        );
        let last = closed.pop();
        let mut store = LogStore {
            folder,
            watermark,
            disk,
            segment_bytes,
            meta,
            base_term: 0,
            snapshots,
            closed,
            open: None,
            unsynced: false,
            unfinished: None,
            loaded: Mutex::default(),
            recent: VecDeque::new(),
            recent_bytes: 0,
        };
        if meta.base > 0 {
            store.base_term = store.snapshot(meta.base)?.get_metadata().term;
        }
        let synced = watermark.unwrap_or(0);
        store.open = last
            .map(|first| Segment::load(store.disk(), store.name("log", first), first, synced))
            .transpose()?;
        store.check_complete()?;
        Ok(store)
    }

    /// Opens the log for writing, and clears away what a crash left.
    pub(crate) fn open(folder: LogFolder, segment_bytes: u64) -> Result<LogStore> {
        let mut store = LogStore::read(folder, segment_bytes)?;
        if let Some(open) = &mut store.open {
            open.truncate(store.disk.as_ref(), open.next_index())?;
        }
        store.sweep()?;
        if !store.is_blank() {
            store.raise_watermark()?;
        }
        Ok(store)
    }

    /// Notes that the whole log is synced.
    fn raise_watermark(&mut self) -> Result<()> {
        let index = self.last_index();
        match self.watermark.replace(index) {
            None => self.folder.set_watermark(index),
            Some(former) if former < index => self.folder.raise_watermark(index),
            Some(_) => Ok(()),
        }
    }

    /// Must come before the entries after `index` are given up.
    fn lower_watermark(&mut self, index: u64) -> Result<()> {
        if self.watermark > Some(index) {
            self.folder.set_watermark(index)?;
            self.watermark = Some(index);
        }
        Ok(())
    }

    fn check_complete(&self) -> Result<()> {
        let first_held = self.closed.first().copied().or(self.open.as_ref().map(Segment::first));
        if first_held.is_some_and(|first| first > self.first_index()) {
            return Err(self.damaged(&format!("the segment with entry {} is missing", self.first_index())));
        }
        if let Some(synced) = self.watermark.filter(|synced| self.last_index() < *synced) {
            let left = if self.is_blank() {
                "is gone".to_owned()
            } else {
                format!("ends at {}", self.last_index())
            };
            return Err(self.damaged(&format!("its log {left}, but had been written up to entry {synced}")));
        }
        let known_committed = self.meta.commit.max(self.latest_snapshot());
        if self.last_index() < known_committed {
            return Err(self.damaged(&format!(
                "its log ends at {}, before committed entry {known_committed}",
                self.last_index()
            )));
        }
        // The entries after the latest snapshot are applied again on every start.
        let mut replayed = self.latest_snapshot() + 1;
        while replayed <= self.last_index() {
            replayed = self.with_segment(replayed, |segment| Ok(segment.next_index()))?;
        }
        Ok(())
    }

    pub(crate) fn disk(&self) -> &dyn Disk {
        self.disk.as_ref()
    }

    fn name(&self, kind: &str, index: u64) -> String {
        format!("{kind}-{}-{index:020}", self.meta.generation)
    }

    /// An error about this folder as a whole.
    pub fn damaged(&self, problem: &str) -> StorageError {
        self.disk.damaged("", problem)
    }

    /// Whether it has no snapshot yet, and so knows nothing of its group.
    pub fn is_blank(&self) -> bool {
        self.meta.base == 0
    }

    /// The entry after the oldest snapshot.
    pub fn first_index(&self) -> u64 {
        self.meta.base + 1
    }

    pub fn last_index(&self) -> u64 {
        self.open
            .as_ref()
            .map_or(0, |open| open.next_index() - 1)
            .max(self.meta.base)
    }

    pub(crate) fn latest_snapshot(&self) -> u64 {
        self.snapshots.last().copied().unwrap_or(0)
    }

    pub(crate) fn hard_state(&self) -> HardState {
        let commit = self.meta.commit.max(self.latest_snapshot());
        HardState {
            term: self.meta.term,
            vote: self.meta.vote,
            commit,
            ..HardState::default()
        }
    }

    /// The term of an entry from the base to the last.
    pub fn term(&self, index: u64) -> Result<u64> {
        if index == self.meta.base {
            Ok(self.base_term)
        } else {
            self.with_segment(index, |segment| Ok(segment.term(index)))
        }
    }

    /// Entries from `from` and before `until`: at least one, and perhaps fewer than would fit `max_bytes`.
    pub(crate) fn entries(&self, from: u64, until: u64, max_bytes: u64) -> Result<Vec<Entry>> {
        let Some(skip) = self.recent.front().and_then(|oldest| from.checked_sub(oldest.index)) else {
            return self.with_segment(from, |segment| segment.read(self.disk(), from, until, max_bytes));
        };
        let mut bytes = 0;
        let wanted = |entry: &&Entry| {
            bytes += entry.data.len() as u64;
            entry.index == from || (entry.index < until && bytes <= max_bytes)
        };
        Ok(self.recent.range(skip as usize..).take_while(wanted).cloned().collect())
    }

    /// As [`LogStore::entries`], but only each one's index and data. Raft's own entries have none.
    pub fn records(&self, from: u64, until: u64, max_bytes: u64) -> Result<Vec<(u64, Bytes)>> {
        let record = |entry: Entry| {
            (
                entry.index,
                if entry.entry_type == EntryType::EntryNormal {
                    entry.data
                } else {
                    Bytes::new()
                },
            )
        };
        Ok(self.entries(from, until, max_bytes)?.into_iter().map(record).collect())
    }

    fn with_segment<T>(&self, index: u64, read: impl FnOnce(&Segment) -> Result<T>) -> Result<T> {
        assert!(
            (self.first_index()..=self.last_index()).contains(&index),
            "only retained entries are read"
        );
        if let Some(open) = self.open.as_ref().filter(|open| open.first() <= index) {
            return read(open);
        }
        let first = self.closed[self.closed.partition_point(|first| *first <= index) - 1];
        let mut loaded = self.loaded();
        let segment = match loaded.iter().position(|segment| segment.first() == first) {
            Some(place) => loaded.remove(place).expect("it was just found"),
            None => Segment::load(self.disk(), self.name("log", first), first, ALL_SYNCED)?,
        };
        if index >= segment.next_index() {
            return Err(self.disk.damaged(
                &segment.name,
                &format!("entry {index} should follow it, and is missing"),
            ));
        }
        loaded.truncate(LOADED_SEGMENTS - 1);
        loaded.push_front(segment);
        read(&loaded[0])
    }

    /// The latest snapshot up to entry `index`: its own index, and the state machine's bytes.
    pub fn state_before(&self, index: u64) -> Result<(u64, Bytes)> {
        let index = self
            .snapshots
            .iter()
            .rfind(|snapshot| **snapshot <= index)
            .copied()
            .unwrap_or(index);
        Ok((index, self.snapshot(index)?.data))
    }

    pub(crate) fn snapshot(&self, index: u64) -> Result<Snapshot> {
        let name = self.name("snapshot", index);
        let bytes = read_whole(self.disk(), &name, SNAPSHOT_KIND)?;
        let snapshot = Snapshot::parse_from_bytes(&bytes)
            .ok()
            .filter(|snapshot| snapshot.get_metadata().index == index);
        snapshot.ok_or_else(|| self.disk.damaged(&name, "it is not the snapshot that its name says"))
    }

    /// Writes entries, in place of any with the same or a later index. They are durable after [`LogStore::sync`].
    pub(crate) fn append(&mut self, entries: &[Entry]) -> Result<()> {
        let Some(first) = entries.first().map(|entry| entry.index) else {
            return Ok(());
        };
        if first <= self.last_index() {
            self.truncate(first)?;
        }
        let mut unwritten = entries;
        while !unwritten.is_empty() {
            let written = self.fill_segment(unwritten)?;
            unwritten = &unwritten[written..];
        }
        self.recent.extend(entries.iter().cloned());
        self.recent_bytes += entries.iter().map(|entry| entry.data.len()).sum::<usize>();
        while self.recent_bytes > RECENT_BYTES || self.recent.len() > RECENT_ENTRIES {
            self.recent_bytes -= self.recent.pop_front().map_or(0, |entry| entry.data.len());
        }
        Ok(())
    }

    /// Writes entries until a segment is full, and returns how many. Retention deletes whole segments, so entries that come
    /// together must not make one much larger.
    fn fill_segment(&mut self, entries: &[Entry]) -> Result<usize> {
        let first = entries[0].index;
        let is_full = |open: &Segment| open.len() >= self.segment_bytes && open.first() < first;
        if self.open.as_ref().is_none_or(is_full) {
            self.begin_segment(first)?;
        }
        let open = self.open.as_mut().expect("one was just begun");
        let count = open.entries_to_reach(self.segment_bytes, entries);
        self.unsynced = true;
        open.append(self.disk.as_ref(), &entries[..count])?;
        Ok(count)
    }

    fn begin_segment(&mut self, first: u64) -> Result<()> {
        self.sync()?;
        let next = Segment::create(self.disk(), self.name("log", first), first)?;
        if let Some(full) = self.open.replace(next) {
            self.closed.push(full.first());
            self.loaded().truncate(LOADED_SEGMENTS - 1);
            self.loaded().push_front(full);
        }
        Ok(())
    }

    fn truncate(&mut self, index: u64) -> Result<()> {
        self.lower_watermark(index - 1)?;
        self.forget_cached();
        let mut open = self.open.take().expect("a log with entries has a segment");
        while open.first() > index {
            self.disk.remove(&open.name)?;
            let first = self.closed.pop().expect("entries after the base are in a segment");
            open = Segment::load(self.disk(), self.name("log", first), first, ALL_SYNCED)?;
        }
        self.open.insert(open).truncate(self.disk.as_ref(), index)
    }

    fn forget_cached(&mut self) {
        self.loaded().clear();
        self.recent.clear();
        self.recent_bytes = 0;
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.unsynced) {
            return Ok(());
        }
        let Some(open) = &self.open else {
            return Ok(());
        };
        self.disk.sync(&open.name)?;
        self.raise_watermark()
    }

    pub(crate) fn save_vote(&mut self, term: u64, vote: u64) -> Result<()> {
        if (term, vote) == (self.meta.term, self.meta.vote) {
            Ok(())
        } else {
            self.save_meta(Meta {
                term,
                vote,
                ..self.meta
            })
        }
    }

    /// The commit index is otherwise learnt again after a restart. A change of members must not be forgotten so.
    pub(crate) fn save_commit(&mut self, commit: u64) -> Result<()> {
        self.sync()?;
        self.save_meta(Meta {
            commit: commit.max(self.meta.commit),
            ..self.meta
        })
    }

    /// Stores the state after entry `index`. The snapshot counts once it is written, which slow work is on another thread.
    /// `begin` is called when the last snapshot has been written.
    pub(crate) fn save_snapshot(
        &mut self,
        index: u64,
        term: u64,
        members: ConfState,
        begin: impl FnOnce() -> SnapshotWork,
    ) -> Result<()> {
        self.sync()?;
        self.finish_snapshot(true)?;
        let SnapshotWork { finish, is_slow } = begin();
        let disk = self.disk.clone();
        let name = self.name("snapshot", index);
        let write = move || write_snapshot(disk.as_ref(), &name, &new_snapshot(index, term, members, finish()?));
        if is_slow {
            self.unfinished = Some((index, std::thread::spawn(write)));
            return Ok(());
        }
        write()?;
        self.snapshots.push(index);
        Ok(())
    }

    /// The indexes of the snapshots. None while another is being written.
    pub(crate) fn settled_snapshots(&self) -> Option<&[u64]> {
        self.unfinished.is_none().then_some(&self.snapshots)
    }

    fn finish_snapshot(&mut self, waits: bool) -> Result<()> {
        if let Some((index, writer)) = self.unfinished.take_if(|(_, writer)| waits || writer.is_finished()) {
            writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            self.snapshots.push(index);
        }
        Ok(())
    }

    /// Replaces the whole log by `snapshot`.
    pub(crate) fn install(&mut self, snapshot: &Snapshot) -> Result<()> {
        let index = snapshot.get_metadata().index;
        let term = snapshot.get_metadata().term;
        self.finish_snapshot(true)?;
        self.lower_watermark(index)?;
        self.meta.generation += 1;
        self.write_snapshot(snapshot)?;
        self.save_meta(Meta {
            base: index,
            commit: index,
            term: self.meta.term.max(term),
            ..self.meta
        })?;
        self.base_term = term;
        self.snapshots = vec![index];
        self.closed = Vec::new();
        self.open = None;
        self.forget_cached();
        self.raise_watermark()?;
        self.sweep()
    }

    /// Deletes what is not needed to read from `index` on.
    pub(crate) fn compact(&mut self, index: u64) -> Result<()> {
        self.finish_snapshot(false)?;
        let older = self
            .snapshots
            .partition_point(|snapshot| *snapshot <= index)
            .saturating_sub(1);
        if older == 0 {
            return Ok(());
        }
        let base = self.snapshots[older];
        self.base_term = self.snapshot(base)?.get_metadata().term;
        self.save_meta(Meta { base, ..self.meta })?;
        self.snapshots.drain(..older);
        let firsts = self
            .closed
            .iter()
            .copied()
            .chain(self.open.as_ref().map(Segment::first));
        let spent = firsts.filter(|first| *first <= base + 1).count().saturating_sub(1);
        self.closed.drain(..spent);
        self.sweep()
    }

    /// Deletes the snapshots and segments that no longer count.
    fn sweep(&self) -> Result<()> {
        let oldest_segment = self
            .closed
            .first()
            .copied()
            .or(self.open.as_ref().map(Segment::first))
            .unwrap_or(0);
        let generation = self.meta.generation.to_string();
        for name in self.disk.list()? {
            let stale = match name.split('-').collect::<Vec<_>>()[..] {
                ["log", of, _] => of != generation || name < self.name("log", oldest_segment),
                ["snapshot", of, _] => of != generation || name < self.name("snapshot", self.meta.base),
                _ => false,
            };
            if stale {
                self.disk.remove(&name)?;
            }
        }
        Ok(())
    }

    fn write_snapshot(&self, snapshot: &Snapshot) -> Result<()> {
        write_snapshot(
            self.disk(),
            &self.name("snapshot", snapshot.get_metadata().index),
            snapshot,
        )
    }

    fn save_meta(&mut self, meta: Meta) -> Result<()> {
        self.meta = meta;
        let fields = [meta.term, meta.vote, meta.commit, meta.base, meta.generation];
        write_whole(
            self.disk(),
            META,
            META_KIND,
            fields.map(u64::to_le_bytes).as_flattened(),
        )
    }
}

fn write_snapshot(disk: &dyn Disk, name: &str, snapshot: &Snapshot) -> Result<()> {
    write_whole(
        disk,
        name,
        SNAPSHOT_KIND,
        &snapshot.write_to_bytes().expect("a snapshot has no required fields"),
    )
}

pub(crate) fn new_snapshot(index: u64, term: u64, members: ConfState, state: Vec<u8>) -> Snapshot {
    let mut snapshot = Snapshot {
        data: state.into(),
        ..Snapshot::default()
    };
    let metadata = snapshot.mut_metadata();
    metadata.index = index;
    metadata.term = term;
    metadata.set_conf_state(members);
    snapshot
}

fn read_meta(disk: &dyn Disk, names: &[String]) -> Result<Meta> {
    if !names.iter().any(|name| name == META) {
        let has_entries = names.iter().any(|name| name.starts_with("log-"));
        return if has_entries {
            Err(disk.damaged(META, "it is missing"))
        } else {
            Ok(Meta::default())
        };
    }
    let bytes = read_whole(disk, META, META_KIND)?;
    match bytes
        .as_chunks()
        .0
        .iter()
        .map(|field| u64::from_le_bytes(*field))
        .collect::<Vec<_>>()[..]
    {
        [term, vote, commit, base, generation] => Ok(Meta {
            term,
            vote,
            commit,
            base,
            generation,
        }),
        _ => Err(disk.damaged(META, "it has the wrong length")),
    }
}

#[cfg(test)]
#[path = "store_tests.rs"]
mod tests;
