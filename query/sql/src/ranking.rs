//! Keeps a board in line with the groups.
//!
//! Under a `LIMIT`, most groups never come near the top. So only those whose first sort key reaches a *floor* have a row,
//! and a change to any other costs one comparison. The floor rises when the board grows, and falls when the board has too
//! few rows. Finding the new floor looks at every group, but then lasts for a fixed share of that many changes.

use crate::board::Board;
use crate::groups::{Groups, Key, Slot};
use crate::row::{Copies, RowWriter, lead_of};
use gridtide_cells::expression::{Direction, Environment, Expression, Inputs, Value};
use gridtide_language::sql::SqlQuery;
use gridtide_model::Decimal;
use std::sync::Arc;

/// One group in this many is kept on the board.
const BOARD_SHARE: usize = 256;

pub(crate) struct Ranking {
    query: Arc<SqlQuery>,
    pub board: Board,
    /// The board has the rows whose lead sorts no later than this. With none, it has all.
    floor: Option<Key>,
    /// The floor as a number, for leads that are numbers. Most can then be turned away before they are encoded.
    number_floor: Option<Decimal>,
    /// The floor rises once the board has more rows than this. Ties can keep it from getting much smaller.
    crowded_at: usize,
    rows: RowWriter,
}

impl Ranking {
    pub fn new(query: &Arc<SqlQuery>, board: Board) -> Ranking {
        Ranking {
            query: query.clone(),
            board,
            floor: None,
            number_floor: None,
            crowded_at: 0,
            rows: RowWriter::default(),
        }
    }

    /// Renews the rows of at most `piece` groups that have changed, and tells whether none is left.
    #[inline]
    pub fn renew(&mut self, groups: &mut Groups, environment: &mut Environment, piece: u64) -> bool {
        for _ in 0..piece {
            let Some(slot) = groups.next_changed() else {
                self.move_floor(groups, environment);
                return true;
            };
            let new = if self.is_below_number_floor(slot, groups) {
                None
            } else {
                self.row_of(slot, groups, environment)
            };
            if new.is_some() || groups.row(slot).is_some() {
                self.replace_row(slot, new, groups);
            }
            groups.free_if_spent(slot);
        }
        false
    }

    fn replace_row(&mut self, slot: Slot, new: Option<Copies>, groups: &mut Groups) {
        // A row that fell below the floor when that rose is no longer on the board.
        let old = groups
            .replace_row(slot, new.clone())
            .filter(|old| self.reaches_floor(old.row.lead()));
        if old == new && old.as_ref().map(|old| old.count) == new.as_ref().map(|new| new.count) {
            return;
        }
        for change in old.map(Copies::negated).into_iter().chain(new) {
            self.board.change(change);
        }
    }

    #[inline]
    fn reaches_floor(&self, lead: &[u8]) -> bool {
        self.floor.as_ref().is_none_or(|floor| lead <= &floor[..])
    }

    /// The first value of a group's sort key. None if the group has no row.
    #[inline]
    fn lead_of(&self, slot: Slot, groups: &Groups, environment: &mut Environment) -> Option<Value> {
        let query = &*self.query;
        let figures = groups.figures(slot, &query.figures);
        if !query.condition.holds(&figures, environment) {
            return None;
        }
        Some(lead_of(query).0.evaluate(&figures, environment))
    }

    fn direction(&self) -> Direction {
        lead_of(&self.query).1
    }

    /// Begins a row with a lead, and tells whether it reaches the floor.
    fn write_lead(&mut self, lead: &Value) -> bool {
        self.rows.begin(lead, self.direction());
        self.reaches_floor(self.rows.lead())
    }

    /// Whether a group's lead is a figure that is plainly below the floor. Most changes to a top k end here.
    #[inline(always)]
    fn is_below_number_floor(&self, slot: Slot, groups: &Groups) -> bool {
        if let Some((floor, first)) = self.number_floor.zip(self.query.order.first())
            && let Expression::Input(figure) = first.expression
            && let Some(lead) = groups.figures(slot, &self.query.figures).number(figure)
        {
            return if first.direction.is_descending {
                lead < floor
            } else {
                lead > floor
            };
        }
        false
    }

    /// A group's row, if it has one that reaches the floor.
    #[inline(never)]
    fn row_of(&mut self, slot: Slot, groups: &Groups, environment: &mut Environment) -> Option<Copies> {
        let lead = self.lead_of(slot, groups, environment)?;
        self.write_lead(&lead)
            .then(|| self.complete_row(slot, groups, environment))
    }

    /// The row that has been begun.
    fn complete_row(&mut self, slot: Slot, groups: &Groups, environment: &mut Environment) -> Copies {
        let query = &*self.query;
        let figures = groups.figures(slot, &query.figures);
        Copies {
            row: self.rows.complete(query, &figures, environment),
            count: if query.has_copies {
                groups.events(slot) as i64
            } else {
                1
            },
        }
    }

    #[inline]
    fn move_floor(&mut self, groups: &mut Groups, environment: &mut Environment) {
        let Some(limit) = self.board.limit() else { return };
        let depth = (2 * limit + 1).max(groups.capacity() / BOARD_SHARE);
        if self.board.is_short() && self.floor.is_some() {
            self.lower_floor(depth, groups, environment);
        } else if self.board.len() > self.crowded_at.max(2 * depth) {
            self.raise_floor(depth);
        } else {
            self.crowded_at = self.crowded_at.min(2 * self.board.len());
            return;
        }
        self.crowded_at = 2 * self.board.len();
        let floor = self.floor.as_ref();
        self.number_floor = floor.and_then(|floor| Value::sorted_number(floor, self.direction()));
    }

    /// Keeps `depth` rows, and those that tie with the last of them.
    #[cold]
    fn raise_floor(&mut self, depth: usize) {
        self.floor = self
            .board
            .all()
            .nth(depth - 1)
            .map(|last| Key::from_slice(last.row.lead()));
        let below = self.board.all().filter(|copies| !self.reaches_floor(copies.row.lead()));
        let shed: Vec<Copies> = below.cloned().collect();
        for copies in shed {
            self.board.change(copies.negated());
        }
    }

    /// Admits `depth` more rows, and those that tie with the last of them.
    #[cold]
    fn lower_floor(&mut self, depth: usize, groups: &mut Groups, environment: &mut Environment) {
        let mut below = Vec::new();
        for slot in groups.slots() {
            if let Some(lead) = self.lead_of(slot, groups, environment)
                && !self.write_lead(&lead)
            {
                below.push((Key::from_slice(self.rows.lead()), slot));
            }
        }
        self.floor = None;
        if below.len() > depth {
            let (_, (last, _), _) = below.select_nth_unstable_by(depth - 1, |one, other| one.0.cmp(&other.0));
            self.floor = Some(last.clone());
        }
        for (lead, slot) in below {
            let row = if self.reaches_floor(&lead) {
                self.row_of(slot, groups, environment)
            } else {
                None
            };
            groups.replace_row(slot, row.clone());
            if let Some(row) = row {
                self.board.change(row);
            }
        }
    }
}
