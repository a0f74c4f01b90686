//! Which of a window's triples still stand, in a stream that has removals.
//!
//! A removal takes out the copies of its triple that came before it. Those are older than the removal, and so leave the
//! window before it does. Thus the window's triples follow from its own items, and a removal that leaves changes nothing.

use crate::dictionary::Marks;
use crate::packed::{Held, Packed};
use crate::store::Triple;
use crate::triples::Item;
use gridtide_instants::{Archive, Kept, Spill};
use gridtide_model::Millis;
use itertools::{Either, Itertools};

/// Takes a triple with how many copies of it come or, if negative, go.
pub(super) type Take<'a> = &'a mut dyn FnMut(Triple, i64) -> Kept;

/// What is known of one triple in a window that events leave.
#[derive(Clone, Copy)]
struct Copies {
    in_window: i64,
    /// The copies that no removal has followed. They are the newest.
    standing: i64,
}

impl Copies {
    fn of(held: Held) -> Copies {
        Copies {
            in_window: held.copies,
            standing: held.matches,
        }
    }

    fn to_held(self) -> Held {
        Held {
            copies: self.in_window,
            matches: self.standing,
        }
    }
}

pub(super) struct Standing {
    /// The [`Copies`] of each triple. In a window of all events, only standing triples are here, each as one copy with its
    /// latest time in the place of its matches.
    rows: Packed,
    holds_all: bool,
}

impl Standing {
    pub fn new(holds_all: bool) -> Standing {
        Standing {
            rows: Packed::new(3, true),
            holds_all,
        }
    }

    pub fn enter(&mut self, item: Item, time: Option<Millis>, take: Take) -> Kept {
        match item {
            Item::Adds(triple) if self.holds_all => {
                let matches = time.unwrap_or_default().0;
                let before = self.rows.update(&triple, |_| Held { copies: 1, matches });
                if before.copies == 0 {
                    take(triple, 1)?;
                } else if before.matches != matches {
                    // The new copy brings the tables its time.
                    take(triple, 1)?;
                    take(triple, -1)?;
                }
            }
            Item::Adds(triple) => {
                self.change(triple, |copies| {
                    copies.in_window += 1;
                    copies.standing += 1;
                });
                take(triple, 1)?;
            }
            Item::Removes(triple) => self.remove(triple, take)?,
            Item::Clears(subject) => {
                let of_subject = self.rows.starting_with(&[subject]);
                let standing = of_subject.filter(|(_, held)| self.holds_all || Copies::of(*held).standing > 0);
                for triple in Vec::from_iter(standing.map(|(row, _)| [row[0], row[1], row[2]])) {
                    self.remove(triple, take)?;
                }
            }
        }
        Ok(())
    }

    fn remove(&mut self, triple: Triple, take: Take) -> Kept {
        let standing = if self.holds_all {
            self.rows.update(&triple, |_| Held::default()).copies
        } else {
            self.change(triple, |copies| copies.standing = 0).standing
        };
        take(triple, -standing)
    }

    /// The oldest copy of a triple leaves the window. Tells whether it stood.
    pub fn leave(&mut self, triple: Triple) -> bool {
        let before = self.change(triple, |copies| {
            copies.in_window -= 1;
            copies.standing = copies.standing.min(copies.in_window);
        });
        before.standing == before.in_window
    }

    /// Returns the copies as they were.
    fn change(&mut self, triple: Triple, change: impl Fn(&mut Copies)) -> Copies {
        Copies::of(self.rows.update(&triple, |held| {
            let mut copies = Copies::of(held);
            change(&mut copies);
            copies.to_held()
        }))
    }

    /// For a window of all events: its triples with their times. Only if they must be `by_time` are all in memory at once.
    pub fn state(&self, by_time: bool) -> impl Iterator<Item = (Triple, Millis)> {
        let rows = self.rows.starting_with(&[]);
        let state = rows.map(|(row, held)| ([row[0], row[1], row[2]], Millis(held.matches)));
        if by_time {
            Either::Left(state.sorted_unstable_by_key(|(_, time)| *time))
        } else {
            Either::Right(state)
        }
    }

    /// How many triples are held here and nowhere among the stream's items.
    pub fn kept(&self) -> usize {
        if self.holds_all { self.rows.copies() as usize } else { 0 }
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.rows.spill(spill)
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        self.rows.archive(archive)
    }

    pub fn mark(&self, marks: &mut Marks) {
        if self.holds_all {
            self.rows.mark(marks);
        }
    }
}
