//! The top k of many rectangles and circles, over one table of routes or areas.
//!
//! A change reaches only the rectangles near its cell, and costs one comparison in each whose best it does not enter.

use crate::{Candidate, Cell, Grid, Rectangle, Within};
use gridtide_model::Position;
use slab::Slab;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// The side of a tile of the spatial index, in cells.
const TILE: u16 = 8;
/// A rectangle on more tiles than this hears of every change.
const MAX_TILES: usize = 1024;
/// So that the table is seldom read again, a rectangle keeps twice its k and this many more.
const SLACK: usize = 8;

/// A candidate's cell and its destination. Cells sort by column, so the columns of a rectangle are one range of keys.
type Key = (Cell, Cell);

fn key(candidate: &Candidate) -> Key {
    (candidate.cell, candidate.destination)
}

/// The tiles of the spatial index that a region is on. None if they are too many, so that it hears of every change.
fn tiles_of(within: Option<Within>) -> Option<impl Iterator<Item = (u16, u16)>> {
    let Rectangle { north_west, south_east } = within?.rectangle;
    let columns = north_west.x() / TILE..=south_east.x() / TILE;
    let rows = north_west.y() / TILE..=south_east.y() / TILE;
    let are_few = columns.len() * rows.len() <= MAX_TILES;
    are_few.then(|| columns.flat_map(move |x| rows.clone().map(move |y| (x, y))))
}

#[derive(Default)]
struct Region {
    within: Option<Within>,
    /// Each one's k and id. The greatest k is first, and those with the same k are in order of id.
    watchers: Vec<(usize, u64)>,
    /// The region's best candidates, in order.
    best: Vec<Candidate>,
    /// Whether `best` has every candidate of the region.
    is_whole: bool,
    /// The region's top k after the last event.
    shown: Vec<Candidate>,
    is_touched: bool,
}

impl Region {
    fn k(&self) -> usize {
        self.watchers.first().map_or(0, |(k, _)| *k)
    }

    /// Where a watcher is in `watchers`, or would be.
    fn place_of(&self, id: u64, k: usize) -> Result<usize, usize> {
        self.watchers
            .binary_search_by_key(&(Reverse(k), id), |(k, id)| (Reverse(*k), *id))
    }

    /// Tells whether its best have changed.
    fn update(&mut self, old: Option<&Candidate>, new: Option<&Candidate>) -> bool {
        let is_kept =
            |best: &[Candidate], candidate: &Candidate| best.last().is_some_and(|last| candidate.is_at_least(last));
        let place = |best: &[Candidate], candidate: &Candidate| best.partition_point(|other| other > candidate);
        let left = old
            .filter(|old| is_kept(&self.best, old))
            .map(|old| self.best.remove(place(&self.best, old)));
        let entering = new.filter(|new| self.is_whole || is_kept(&self.best, new));
        if let Some(new) = entering {
            self.best.insert(place(&self.best, new), *new);
            self.trim();
        }
        left.is_some() || entering.is_some()
    }

    fn trim(&mut self) {
        let most = 2 * self.k() + SLACK;
        self.is_whole &= self.best.len() <= most;
        self.best.truncate(most);
    }

    fn refill(&mut self, table: &BTreeMap<Key, Candidate>, grid: Option<&Grid>) {
        if self.is_whole || self.best.len() >= self.k() {
            return;
        }
        self.best = match self.within {
            None => table.values().copied().collect(),
            Some(within @ Within { rectangle, .. }) => {
                let columns = table.range((rectangle.north_west, Cell(0))..=(rectangle.south_east, Cell(u64::MAX)));
                let inside = columns.filter(|(_, found)| within.contains(found.cell, grid));
                inside.map(|(_, found)| *found).collect()
            }
        };
        self.best.sort_unstable_by(|a, b| b.cmp(a));
        self.is_whole = true;
        self.trim();
        self.best.shrink_to(2 * self.k() + SLACK + 1);
    }

    /// Returns the first place at which it now shows something else.
    fn show(&mut self) -> Option<usize> {
        let top = &self.best[..self.best.len().min(self.k())];
        let same = top
            .iter()
            .zip(&self.shown)
            .take_while(|(new, old)| new.looks_like(old))
            .count();
        let differs = same < top.len().max(self.shown.len());
        if differs {
            top.clone_into(&mut self.shown);
        }
        differs.then_some(same)
    }
}

#[derive(Default)]
pub struct Rankings {
    grid: Option<Grid>,
    /// If set, the table has only the candidates in here.
    bounds: Option<Within>,
    table: BTreeMap<Key, Candidate>,
    regions: Slab<Region>,
    by_within: HashMap<Option<Within>, usize>,
    tiles: HashMap<(u16, u16), Vec<usize>>,
    wide: Vec<usize>,
    touched: Vec<usize>,
}

impl Rankings {
    pub fn new(table: &[Candidate], grid: Option<Grid>) -> Rankings {
        Rankings {
            grid,
            table: table.iter().map(|candidate| (key(candidate), *candidate)).collect(),
            ..Rankings::default()
        }
    }

    /// For watchers that all lie within `bounds`. Nothing outside is kept.
    pub fn within(bounds: Option<Within>, table: &[Candidate], grid: Option<Grid>) -> Rankings {
        let mut rankings = Rankings {
            bounds,
            ..Rankings::new(&[], grid)
        };
        rankings.apply(table, |_, _| {});
        rankings
    }

    /// The table as it stands.
    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.table.values()
    }

    /// From now on, tells `id` of changes to this top k. Returns it as it stands.
    pub fn watch(&mut self, id: u64, within: Option<Within>, k: usize) -> &[Candidate] {
        let index = match self.by_within.get(&within) {
            Some(index) => *index,
            None => self.add_region(within),
        };
        let region = &mut self.regions[index];
        let place = region.place_of(id, k).expect_err("an id is watched once");
        region.watchers.insert(place, (k, id));
        region.refill(&self.table, self.grid.as_ref());
        region.show();
        &region.shown[..region.shown.len().min(k)]
    }

    /// Undoes [`Rankings::watch`] with the same arguments.
    pub fn unwatch(&mut self, id: u64, within: Option<Within>, k: usize) {
        let region = &mut self.regions[self.by_within[&within]];
        let place = region.place_of(id, k).expect("the id is watched");
        region.watchers.remove(place);
        region.trim();
        region.show();
        if region.watchers.is_empty() {
            self.remove_region(within);
        }
    }

    fn add_region(&mut self, within: Option<Within>) -> usize {
        let index = self.regions.insert(Region {
            within,
            ..Region::default()
        });
        self.by_within.insert(within, index);
        match tiles_of(within) {
            None => self.wide.push(index),
            Some(tiles) => tiles.for_each(|tile| self.tiles.entry(tile).or_default().push(index)),
        }
        index
    }

    fn remove_region(&mut self, within: Option<Within>) {
        let index = self.by_within.remove(&within).expect("the region is watched");
        self.regions.remove(index);
        let Some(tiles) = tiles_of(within) else {
            return self.wide.retain(|other| *other != index);
        };
        for tile in tiles {
            let on_tile = self.tiles.entry(tile).or_default();
            on_tile.retain(|other| *other != index);
            if on_tile.is_empty() {
                self.tiles.remove(&tile);
            }
        }
    }

    /// A top k that is watched, as it stands.
    pub fn top(&self, within: Option<Within>, k: usize) -> &[Candidate] {
        let shown = &self.regions[self.by_within[&within]].shown;
        &shown[..shown.len().min(k)]
    }

    /// Takes the new figures of one event's candidates, of which those with no latest trip have left the table. Gives
    /// `emit` each watcher's top k that now shows something else.
    pub fn apply(&mut self, changes: &[Candidate], mut emit: impl FnMut(u64, &[Candidate])) {
        for change in changes {
            if self
                .bounds
                .is_some_and(|bounds| !bounds.contains(change.cell, self.grid.as_ref()))
            {
                continue;
            }
            let new = Some(change).filter(|change| change.latest != Position(0));
            let old = if new.is_some() {
                self.table.insert(key(change), *change)
            } else {
                self.table.remove(&key(change))
            };
            let x = change.cell.x();
            let y = change.cell.y();
            for index in self
                .tiles
                .get(&(x / TILE, y / TILE))
                .into_iter()
                .flatten()
                .chain(&self.wide)
            {
                let region = &mut self.regions[*index];
                if region
                    .within
                    .is_none_or(|within| within.contains(change.cell, self.grid.as_ref()))
                    && region.update(old.as_ref(), new)
                    && !std::mem::replace(&mut region.is_touched, true)
                {
                    self.touched.push(*index);
                }
            }
        }
        for index in self.touched.drain(..) {
            let region = &mut self.regions[index];
            region.is_touched = false;
            region.refill(&self.table, self.grid.as_ref());
            let Some(place) = region.show() else { continue };
            for (k, id) in region.watchers.iter().take_while(|(k, _)| *k > place) {
                emit(*id, &region.shown[..region.shown.len().min(*k)]);
            }
        }
    }

    /// As [`Rankings::apply`], for an event after which the whole table is `rows`.
    pub fn replace(&mut self, rows: &[Candidate], emit: impl FnMut(u64, &[Candidate])) {
        let gone = self.table.values().map(|old| Candidate {
            latest: Position(0),
            ..*old
        });
        self.apply(&gone.chain(rows.iter().copied()).collect::<Vec<_>>(), emit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Circle, Rectangle, Territory};
    use rand::{RngExt, SeedableRng};

    #[test]
    fn each_watcher_hears_what_sorting_its_rectangle_would_show() {
        for seed in 0..30 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            let grid = Grid::new(Territory::NEW_YORK, 500).unwrap();
            let mut rankings = Rankings::new(&[], Some(grid));
            let mut table = BTreeMap::new();
            let mut watchers: BTreeMap<u64, (Option<Within>, usize, Vec<Candidate>)> = BTreeMap::new();
            let top = |table: &BTreeMap<Key, Candidate>, within: Option<Within>, k: usize| {
                let mut all: Vec<_> = table
                    .values()
                    .filter(|found| within.is_none_or(|within| within.contains(found.cell, Some(&grid))))
                    .copied()
                    .collect();
                all.sort_by(|a, b| b.cmp(a));
                all.into_iter().take(k).collect::<Vec<_>>()
            };
            for event in 1..1500u64 {
                if event % 50 == 1 {
                    let x = rng.random_range(5..9);
                    let y = rng.random_range(5..9);
                    let side = [0, 3, 9, 400][rng.random_range(0..4)];
                    let rectangle = Rectangle {
                        north_west: Cell::square(x, y),
                        south_east: Cell::square(x + side, y + side),
                    };
                    let circle = Circle {
                        centre: grid.centre(rectangle.north_west),
                        metres: rng.random_range(1..3000),
                    };
                    let within = match rng.random_range(0..10) {
                        0 => None,
                        1..4 => grid.circle(circle),
                        _ => Some(rectangle.into()),
                    };
                    let k = rng.random_range(1..5);
                    watchers.insert(event, (within, k, rankings.watch(event, within, k).to_vec()));
                }
                let leaver = 1 + 50 * rng.random_range(0..1000);
                if let Some((within, k, _)) = watchers.remove(&leaver) {
                    rankings.unwatch(leaver, within, k);
                }
                let change = |number: u64| {
                    let cell = Cell::square(rng.random_range(4..14), rng.random_range(4..14));
                    let latest = if rng.random_range(0..1500) < event {
                        0
                    } else {
                        4 * event + number
                    };
                    Candidate::route(cell, Cell::default(), rng.random_range(1..6), Position(latest))
                };
                let changes: Vec<Candidate> = (0..3).map(change).collect();
                table.extend(changes.iter().map(|change| (key(change), *change)));
                table.retain(|_, candidate| candidate.latest != Position(0));
                let looks_same = |a: &[Candidate], b: &[Candidate]| {
                    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.looks_like(b))
                };
                rankings.apply(&changes, |id, rows| {
                    assert!(!looks_same(rows, &watchers[&id].2), "seed {seed}: a result repeats");
                    watchers.get_mut(&id).unwrap().2 = rows.to_vec();
                });
                assert!(
                    watchers
                        .values()
                        .all(|(within, k, shown)| looks_same(shown, &top(&table, *within, *k))),
                    "seed {seed}"
                );
            }
        }
    }
}
