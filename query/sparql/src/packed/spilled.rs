//! The rows of a packed table that are on disk, as a log-structured merge tree.
//!
//! Each run has changes, which add up to what is held. The order of the rows is cut into ranges that have runs of their
//! own, so that no merge is larger than one range. The ranges take turns to be given their rows from memory.

use super::Held;
use super::layout::{Entry, Words};
use super::pages::Pages;
use super::run::{KeyHash, Run};
use gridtide_instants::{Archive, Kept, SpillStore, keep};
use itertools::Itertools;
use std::sync::Arc;

/// The most rows that go to disk at once. A range that a merge leaves with more is cut in two.
const MAX_RUN_ROWS: usize = if cfg!(test) { 600 } else { 1 << 18 };

#[derive(Default)]
struct Range {
    /// No row of the range is below this. The first range has the empty row here.
    first: Words,
    /// Oldest first. Each is over twice as long as all after it.
    runs: Vec<Run>,
}

#[derive(Default)]
pub(super) struct Spilled {
    ranges: Vec<Range>,
    /// The range whose turn is next.
    turn: usize,
    /// Filters are of this many of a row's first words.
    key_width: usize,
    /// Set once the filters have been given up for lack of memory.
    is_unfiltered: bool,
    pub index_bytes: usize,
    pub filter_bytes: usize,
}

/// Adds up the entries of each row in sorted `sources`, and leaves out those of which nothing remains.
pub(super) fn summed(sources: impl IntoIterator<Item = impl Iterator<Item = Entry>>) -> impl Iterator<Item = Entry> {
    let merged = sources.into_iter().kmerge_by(|one, other| one.0 < other.0);
    let add = |one: Entry, other: Entry| {
        if one.0 == other.0 {
            Ok((one.0, one.1.plus(other.1)))
        } else {
            Err((one, other))
        }
    };
    merged.coalesce(add).filter(|(_, held)| *held != Held::default())
}

impl Spilled {
    pub fn new(key_width: usize) -> Spilled {
        Spilled {
            ranges: vec![Range::default()],
            key_width,
            ..Spilled::default()
        }
    }

    /// The last range that begins at or below `row`.
    fn range_of(&self, row: &[u32]) -> usize {
        self.ranges.partition_point(|range| range.first[..] <= *row) - 1
    }

    /// The runs of a range that may have rows which begin with `start`.
    fn runs_for<'a>(&self, range: &'a Range, start: &[u32]) -> impl Iterator<Item = &'a Run> + use<'a> {
        let key = match start.get(..self.key_width) {
            Some(key) if !self.is_unfiltered => Some(KeyHash::of(key)),
            _ => None,
        };
        range
            .runs
            .iter()
            .filter(move |run| key.is_none_or(|key| run.may_have(key)))
    }

    pub fn get(&self, row: &[u32]) -> Held {
        let runs = self.runs_for(&self.ranges[self.range_of(row)], row);
        let entries = runs.filter_map(|run| run.starting_with(row).next());
        entries.fold(Held::default(), |sum, (_, held)| sum.plus(held))
    }

    pub fn starting_with(&self, start: Words) -> impl Iterator<Item = Entry> {
        let first = self.range_of(&start);
        let later = self.ranges[first + 1..]
            .iter()
            .take_while(|range| range.first.starts_with(&start));
        let ranges = &self.ranges[first..=first + later.count()];
        ranges.iter().flat_map(move |range| {
            let runs = self.runs_for(range, &start);
            summed(Vec::from_iter(runs.map(|run| run.starting_with(&start))))
        })
    }

    /// For each run, a reader of its entries that outlives the table.
    pub fn readers(&self) -> impl Iterator<Item = impl Iterator<Item = Entry> + use<>> {
        self.runs().map(|run| run.starting_with(&[]))
    }

    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.ranges.iter().flat_map(|range| &range.runs)
    }

    /// Moves the rows of one range from `pages`, which are not empty, to disk.
    pub fn take_from(&mut self, pages: &mut Pages, store: &Arc<dyn SpillStore>) -> Kept {
        let layout = pages.layout;
        let turn = self
            .ranges
            .get(self.turn)
            .map_or(Words::new(), |range| range.first.clone());
        let next_row = pages.from(turn).chain(pages.from(Words::new())).next();
        let place = self.range_of(&next_row.expect("there are rows")[..layout.width]);
        let end = self.ranges.get(place + 1).map(|next| &next.first[..]);
        let rows = pages.from(self.ranges[place].first.clone());
        let within = rows.take_while(|row| end.is_none_or(|end| row[..layout.width] < *end));
        let fresh = Vec::from_iter(within.take(MAX_RUN_ROWS).map(|row| layout.entry(row)));
        let (first, last) = (fresh[0].0.clone(), fresh[fresh.len() - 1].0.clone());
        let is_cut_short = fresh.len() == MAX_RUN_ROWS;

        let runs = &self.ranges[place].runs;
        let kept = runs_to_keep(runs, fresh.len());
        let older = summed(runs[kept..].iter().map(|run| run.starting_with(&[])));
        let sources: [Box<dyn Iterator<Item = Entry>>; 2] = [Box::new(older), Box::new(fresh.into_iter())];
        let merged = Vec::from_iter(summed(sources));
        let pieces = if kept == 0 { merged.len() / MAX_RUN_ROWS + 1 } else { 1 };
        let mut written = Vec::new();
        for piece in merged.chunks(merged.len().div_ceil(pieces).max(1)) {
            written.push((piece[0].0.clone(), Run::write(piece, layout, self.key_width, store)?));
        }

        pages.remove_between(&first, &last);
        let new_ranges = self.replace_runs(place, kept, written);
        // Rows that were left behind are in the last of the new ranges, which then has the next turn.
        self.turn = place + new_ranges.saturating_sub(usize::from(is_cut_short));
        self.count_bytes();
        Ok(())
    }

    /// Puts runs, each with its first row, in the place of all but the `kept` oldest runs of a range. Each but the first
    /// begins a new range. Returns how many ranges there now are in its place.
    fn replace_runs(&mut self, place: usize, kept: usize, written: Vec<(Words, Run)>) -> usize {
        let mut written = written.into_iter();
        let runs = &mut self.ranges[place].runs;
        runs.truncate(kept);
        runs.extend(written.next().map(|(_, run)| run));
        if runs.is_empty() && place > 0 {
            self.ranges.remove(place);
            return 0;
        }
        let count = 1 + written.len();
        let new_ranges = written.map(|(first, run)| Range { first, runs: vec![run] });
        self.ranges.splice(place + 1..place + 1, new_ranges);
        count
    }

    pub fn drop_filters(&mut self) {
        self.is_unfiltered = true;
        for run in self.ranges.iter_mut().flat_map(|range| &mut range.runs) {
            run.drop_filter();
        }
        self.count_bytes();
    }

    fn count_bytes(&mut self) {
        self.index_bytes = self.runs().map(Run::index_bytes).sum();
        self.filter_bytes = if self.is_unfiltered {
            0
        } else {
            self.runs().map(Run::filter_bytes).sum()
        };
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.turn, self.key_width, self.is_unfiltered);
        archive.keep_parts(&mut self.ranges, |range, archive| {
            archive.keep(&mut range.first)?;
            archive.keep_parts(&mut range.runs, Run::archive)
        })?;
        self.count_bytes();
        Ok(())
    }
}

/// How many of the oldest runs stay as they are when so many fresh rows come. The others are merged with those.
fn runs_to_keep(runs: &[Run], fresh_rows: usize) -> usize {
    let mut newer_rows = fresh_rows;
    let mut kept = runs.len();
    for (place, run) in runs.iter().enumerate().rev() {
        if run.rows <= 2 * newer_rows {
            kept = place;
        }
        newer_rows += run.rows;
    }
    kept
}
