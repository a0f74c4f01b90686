//! Finds the cells of a stream's trips once for each grid, however many feeds have that grid.

use super::Accepted;
use gridtide_cells::{Ends, Grid, locate_ends};
use gridtide_model::EntryIndex;
use std::collections::{HashMap, VecDeque};
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, Weak};

/// For each grid, the ends of this many trips and entries are kept, or of one entry if it has more. That is 1 MB.
const MAX_TRIPS: usize = 64 * 1024;
const MAX_ENTRIES: usize = 256;

/// The entries that were last located in one grid.
#[derive(Default)]
struct Recent {
    /// In the order in which they were located.
    entries: VecDeque<(EntryIndex, Arc<Vec<Ends>>)>,
    trips: usize,
}

impl Recent {
    fn find(&self, index: EntryIndex) -> Option<Arc<Vec<Ends>>> {
        let (_, ends) = self.entries.iter().rfind(|(own, _)| *own == index)?;
        Some(ends.clone())
    }

    fn add(&mut self, index: EntryIndex, ends: Arc<Vec<Ends>>) {
        self.trips += ends.len();
        while (self.trips > MAX_TRIPS || self.entries.len() >= MAX_ENTRIES)
            && let Some((_, oldest)) = self.entries.pop_front()
        {
            self.trips -= oldest.len();
        }
        self.entries.push_back((index, ends));
    }
}

/// Gives the feeds of one stream their locators.
#[derive(Default)]
pub(super) struct Locators {
    by_grid: HashMap<Option<Grid>, Weak<Mutex<Recent>>>,
}

impl Locators {
    pub fn of(&mut self, grid: Option<Grid>) -> Locator {
        if let Some(recent) = self.by_grid.get(&grid).and_then(Weak::upgrade) {
            return Locator { grid, recent };
        }
        self.by_grid.retain(|_, recent| recent.strong_count() > 0);
        let recent = Arc::default();
        self.by_grid.insert(grid, Arc::downgrade(&recent));
        Locator { grid, recent }
    }
}

/// One feed's way to the ends of trips. What it gives does not depend on what other feeds have done.
pub(super) struct Locator {
    grid: Option<Grid>,
    /// Shared by the feeds with this grid.
    recent: Arc<Mutex<Recent>>,
}

/// The ends of some trips, within a list that other feeds may have too.
pub(super) struct Located {
    ends: Arc<Vec<Ends>>,
    rows: Range<usize>,
}

impl Deref for Located {
    type Target = [Ends];

    fn deref(&self) -> &[Ends] {
        &self.ends[self.rows.clone()]
    }
}

impl Locator {
    /// The ends of the trips in `rows` of an entry.
    pub fn locate(&self, entry: &Accepted, rows: Range<usize>) -> Located {
        let locate = |rows: Range<usize>| Arc::new(locate_ends(self.grid.as_ref(), &entry.events, rows));
        let is_alone = Arc::strong_count(&self.recent) == 1;
        if is_alone {
            return Located {
                rows: 0..rows.len(),
                ends: locate(rows),
            };
        }
        let mut recent = self.recent.lock().expect("a panic in any feed stops the node");
        if let Some(ends) = recent.find(entry.index) {
            return Located { ends, rows };
        }
        let ends = locate(0..entry.events.len());
        recent.add(entry.index, ends.clone());
        Located { ends, rows }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_cells::Territory;
    use gridtide_model::{EventBatch, Number, Trip};

    /// An entry with that many trips, each from a place of its own.
    fn entry(index: u64, trips: i64) -> Accepted {
        let trip = |row: i64| {
            let mut trip = Trip::default();
            trip[Number::PickupLongitude] = -74_000_000_000 + 100_000 * row;
            trip[Number::PickupLatitude] = 40_700_000_000 + 1_000_000 * index as i64;
            trip[Number::DropoffLongitude] = -73_900_000_000;
            trip[Number::DropoffLatitude] = 40_750_000_000;
            trip
        };
        Accepted {
            index: EntryIndex(index),
            after: Default::default(),
            tally: Default::default(),
            events: Arc::new(EventBatch::of_trips((0..trips).map(trip))),
            ends: false,
            read_at_micros: 0,
            settings: Arc::default(),
        }
    }

    #[test]
    fn feeds_with_one_grid_share_the_work_within_limits_and_get_what_each_would_alone() {
        let mut locators = Locators::default();
        let grids = [250, 250, 500].map(|metres| Grid::new(Territory::NEW_YORK, metres));
        let feeds = grids.map(|grid| locators.of(grid));
        for index in 0..400 {
            let entry = entry(index, if index < 100 { 1000 } else { 20 });
            let rows = [0..20, 5..11, 3..20];
            let located = [0, 1, 2].map(|feed| feeds[feed].locate(&entry, rows[feed].clone()));
            for feed in 0..3 {
                let plain = locate_ends(grids[feed].as_ref(), &entry.events, rows[feed].clone());
                assert!(plain.iter().all(|ends| ends.are_inside()));
                assert_eq!(*located[feed], plain, "entry {index}");
            }
            assert!(Arc::ptr_eq(&located[0].ends, &located[1].ends));
            let recent = feeds[0].recent.lock().unwrap();
            assert!(recent.trips <= MAX_TRIPS && recent.entries.len() <= MAX_ENTRIES);
        }
    }
}
