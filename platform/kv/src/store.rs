//! Writes a map's changes to new runs, and merges its runs.
//!
//! Long work is done on other threads, and the map takes its results at [`RunStore::tidy`]. Short work is done at once, so a
//! small map behaves the same every time.

use crate::map::Changes;
use crate::run::{BlockCache, ByMemory, Run, look_up};
use crate::run_writer::RunWriter;
use crate::scan::Scan;
use crate::tiers::{Candidate, next_merge};
use crate::{DiskMap, Result, RunInfo, StemLength};
use gridtide_storage::Disk;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

const MAX_MERGES: usize = 3;

#[derive(Clone, Copy)]
pub struct Sizes {
    /// A block ends once it has this many bytes, before compression.
    pub block_bytes: usize,
    pub section_blocks: usize,
    /// The memory for blocks that have been read.
    pub cache_bytes: u64,
    /// Runs of up to this size are in the lowest tier.
    pub least_run_bytes: u64,
    /// Merging more than this many bytes is work for another thread.
    pub quick_merge_bytes: u64,
}

impl Default for Sizes {
    fn default() -> Sizes {
        Sizes {
            block_bytes: 4 << 10,
            section_blocks: 256,
            cache_bytes: 64 << 20,
            least_run_bytes: 64 << 10,
            quick_merge_bytes: 1 << 20,
        }
    }
}

/// All that it takes to write and open runs.
#[derive(Clone)]
struct Workshop {
    disk: Arc<dyn Disk>,
    sizes: Sizes,
    stem_length: StemLength,
    cache: Arc<BlockCache>,
}

impl Workshop {
    fn open(&self, info: RunInfo) -> Result<Arc<Run>> {
        Run::open(self.disk.as_ref(), info, self.cache.clone()).map(Arc::new)
    }

    /// Writes all that `scan` has to a new run, but for the removals that hide nothing in the `older` runs. None if that
    /// leaves no entry, or if the work is cancelled.
    fn write(
        &self,
        name: String,
        mut scan: Scan,
        older: &[Arc<Run>],
        cancelled: &AtomicBool,
    ) -> Result<Option<Arc<Run>>> {
        let mut writer = RunWriter::new(self.disk.as_ref(), name, self.sizes, self.stem_length);
        while let Some(entry) = scan.current() {
            if cancelled.load(Ordering::Relaxed) {
                return Ok(None);
            }
            if let Some(block) = scan.whole_block()
                && writer.may_copy(block.entries)
            {
                writer.copy_block(block.entries, &block.run.frame(block.number)?)?;
                scan.skip_block()?;
                continue;
            }
            if entry.value().is_some() || look_up(older, entry.key())?.is_some() {
                writer.push(entry.key(), entry.value())?;
            }
            scan.advance()?;
        }
        writer.finish()?.map(|info| self.open(info)).transpose()
    }
}

/// Where a flush leaves its run, or None if it had nothing to write.
type Flushed = Arc<OnceLock<Option<Arc<Run>>>>;

/// The writing of a map's changes, which any thread may do.
pub struct Flush {
    workshop: Workshop,
    name: String,
    changes: Changes,
    older_runs: Arc<[Arc<Run>]>,
    flushed: Flushed,
}

impl Flush {
    /// Returns the runs that hold the whole map as it was when the flush began. All of them are durable.
    pub fn write(self) -> Result<Vec<RunInfo>> {
        let mut scan = Scan::new(&[]);
        scan.add_changes(&self.changes, &[]);
        let run = self
            .workshop
            .write(self.name, scan, &self.older_runs, &AtomicBool::new(false))?;
        let all = run.iter().chain(self.older_runs.iter());
        let infos = all.map(|run| run.info.clone()).collect();
        self.flushed.get_or_init(|| run);
        Ok(infos)
    }
}

/// A merge on another thread. Dropping it cancels it.
struct Merge {
    name: String,
    inputs: Vec<Arc<Run>>,
    cancelled: Arc<AtomicBool>,
    /// None once the result has been taken.
    thread: Option<JoinHandle<Result<Option<Arc<Run>>>>>,
}

impl Drop for Merge {
    fn drop(&mut self) {
        self.cancelled.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            // Nothing reads the file that the thread was writing, so its outcome does not matter.
            let _ = thread.join();
        }
    }
}

/// The files of one [`DiskMap`].
pub struct RunStore {
    workshop: Workshop,
    /// What the names of new runs begin with.
    name_prefix: String,
    named: u64,
    /// The name and the outcome of the flush whose run the map has yet to take.
    flush: Option<(String, Flushed)>,
    merges: Vec<Merge>,
    /// Set while the map's runs have changed since a merge was last looked for.
    has_new_runs: bool,
}

impl RunStore {
    /// No run that `disk` has or may be sent may have a name that begins with `name_prefix`.
    pub fn new(disk: Arc<dyn Disk>, name_prefix: String, sizes: Sizes, stem_length: StemLength) -> RunStore {
        let blocks = sizes.cache_bytes as usize / sizes.block_bytes;
        let workshop = Workshop {
            disk,
            sizes,
            stem_length,
            cache: Arc::new(BlockCache::with_weighter(blocks, sizes.cache_bytes, ByMemory)),
        };
        RunStore {
            workshop,
            name_prefix,
            named: 0,
            flush: None,
            merges: Vec::new(),
            has_new_runs: false,
        }
    }

    /// The map with these runs, as [`Flush::write`] gave them. It takes the place of the store's earlier map.
    pub fn open(&mut self, runs: Vec<RunInfo>) -> Result<DiskMap> {
        self.flush = None;
        self.merges.clear();
        self.has_new_runs = true;
        let runs = runs.into_iter().map(|info| self.workshop.open(info));
        let mut map = DiskMap::new(self.workshop.stem_length);
        map.runs = runs.collect::<Result<_>>()?;
        Ok(map)
    }

    /// Reads the whole of a run's file, and fails if any of it is damaged.
    pub fn verify(&self, name: &str, bytes: u64) -> Result<()> {
        let info = RunInfo {
            name: name.to_owned(),
            bytes,
            ..RunInfo::default()
        };
        self.workshop.open(info)?.verify()
    }

    pub fn is_flushing(&self) -> bool {
        self.flush.as_ref().is_some_and(|(_, flushed)| flushed.get().is_none())
    }

    /// Sets the map's changes aside to be written. The last flush must have been written.
    pub fn begin_flush(&mut self, map: &mut DiskMap) -> Flush {
        self.take_flushed_run(map);
        assert!(self.flush.is_none(), "a flush begins only after the last has ended");
        map.flushing = std::mem::take(&mut map.changes);
        map.change_bytes = 0;
        let name = self.new_name();
        let flushed = Flushed::default();
        self.flush = Some((name.clone(), flushed.clone()));
        Flush {
            workshop: self.workshop.clone(),
            name,
            changes: map.flushing.clone(),
            older_runs: map.runs.clone(),
            flushed,
        }
    }

    /// Gives the map the runs that have been written, and begins the merges that are due.
    pub fn tidy(&mut self, map: &mut DiskMap) -> Result<()> {
        self.take_flushed_run(map);
        self.take_merged_runs(map)?;
        while self.has_new_runs && self.merges.len() < MAX_MERGES {
            self.has_new_runs = self.begin_merge(map)?;
        }
        Ok(())
    }

    /// The names of the map's runs, and of those that are being written.
    pub fn files_in_use(&self, map: &DiskMap) -> Vec<String> {
        let mut names: Vec<String> = map.runs.iter().map(|run| run.info.name.clone()).collect();
        names.extend(self.flush.iter().map(|(name, _)| name.clone()));
        names.extend(self.merges.iter().map(|merge| merge.name.clone()));
        names
    }

    fn new_name(&mut self) -> String {
        self.named += 1;
        format!("{}{}", self.name_prefix, self.named)
    }

    fn take_flushed_run(&mut self, map: &mut DiskMap) {
        let Some(run) = self.flush.as_ref().and_then(|(_, flushed)| flushed.get().cloned()) else {
            return;
        };
        self.flush = None;
        map.flushing = Changes::new();
        map.runs = run.into_iter().chain(map.runs.iter().cloned()).collect();
        self.has_new_runs = true;
    }

    fn take_merged_runs(&mut self, map: &mut DiskMap) -> Result<()> {
        for merge in &mut self.merges {
            if let Some(thread) = merge.thread.take_if(|thread| thread.is_finished()) {
                let merged = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                replace_runs(map, &merge.inputs, merged);
                self.has_new_runs = true;
            }
        }
        self.merges.retain(|merge| merge.thread.is_some());
        Ok(())
    }

    /// Begins a merge, and tells whether one was due.
    fn begin_merge(&mut self, map: &mut DiskMap) -> Result<bool> {
        let candidate = |run| Candidate {
            is_being_merged: self.merges.iter().any(|merge| is_among(run, &merge.inputs)),
            info: &run.info,
        };
        let candidates: Vec<Candidate> = map.runs.iter().map(candidate).collect();
        let Some(places) = next_merge(&candidates, self.workshop.sizes.least_run_bytes) else {
            return Ok(false);
        };
        let older = map.runs[places.end..].to_vec();
        let inputs = map.runs[places].to_vec();
        let name = self.new_name();
        let cancelled = Arc::new(AtomicBool::new(false));
        let merge = {
            let (workshop, name, inputs) = (self.workshop.clone(), name.clone(), inputs.clone());
            let cancelled = cancelled.clone();
            move || workshop.write(name, scan_of(&inputs)?, &older, &cancelled)
        };

        let bytes: u64 = inputs.iter().map(|run| run.info.bytes).sum();
        if bytes <= self.workshop.sizes.quick_merge_bytes {
            replace_runs(map, &inputs, merge()?);
            return Ok(true);
        }
        let thread = std::thread::Builder::new().name("merge".to_owned()).spawn(|| {
            lower_own_priority();
            merge()
        });
        self.merges.push(Merge {
            name,
            inputs,
            cancelled,
            thread: Some(thread.expect("the system lets a node start its threads")),
        });
        Ok(true)
    }
}

/// No request waits for a merge, so its thread gives way to those that serve. A busy core still leaves it a tenth of its time.
/// Only on Linux has a thread a priority of its own.
fn lower_own_priority() {
    const NICENESS: i32 = 10;
    if cfg!(target_os = "linux") {
        // A thread that may not do this merges all the same.
        let _ = rustix::process::nice(NICENESS);
    }
}

fn scan_of(runs: &[Arc<Run>]) -> Result<Scan<'_>> {
    let mut scan = Scan::new(&[]);
    scan.add_runs(runs, &[], None)?;
    Ok(scan)
}

fn is_among(run: &Arc<Run>, runs: &[Arc<Run>]) -> bool {
    runs.iter().any(|other| Arc::ptr_eq(run, other))
}

/// Puts the run that a merge has made, if any, in the place of its inputs.
fn replace_runs(map: &mut DiskMap, inputs: &[Arc<Run>], merged: Option<Arc<Run>>) {
    let mut runs = map.runs.to_vec();
    let first = runs.iter().position(|run| is_among(run, inputs));
    let first = first.expect("a run stays in its map until it has been merged");
    runs.splice(first..first + inputs.len(), merged);
    map.runs = runs.into();
}
