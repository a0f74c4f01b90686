//! The keys of the registry's records on disk. They are stored, so they must stay as they are.
//!
//! A key is a byte for its [`Table`], some numbers, and perhaps a name. Numbers are big-endian, so that keys sort as their
//! parts do.

use super::Name;
use gridtide_model::{BarrierId, BindingId, QueryId};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub(super) enum Table {
    /// Name → the query.
    Queries = 1,
    /// Group, binding → the barrier under which the journal has that binding.
    Bindings = 2,
    /// Group, barrier, binding → the binding that last changed there, or nothing if it went there. Workers are sent a group's
    /// bindings in this order, so a restart reads them in one sweep.
    Journal = 3,
    /// The hash of a group, a template and constants → the ids of the bindings with that hash, which is nearly always one.
    BindingHashes = 4,
    /// Group, binding, name: the query has a membership on that binding, open or closed.
    BindingMembers = 5,
    /// Group, name → what a query is to a group in which it has a membership, open or closed.
    GroupMembers = 6,
    /// Group, barrier, name: the query runs in that group, and was last replaced or resumed at that barrier.
    Revisions = 7,
    /// Group, barrier, name: a failure cut a membership short, and that barrier closed it.
    Cuts = 8,
    /// Base, the hash of a predicate → that predicate, which a static graph has or had.
    Predicates = 9,
    /// Base, the key of a piece's last triple → the piece's table.
    Pieces = 10,
    /// Base, a triple's key, a hash of its terms → the triple, if it has been added to the pieces or removed from them.
    Overlay = 11,
    /// Base, index → the change that was made there.
    GraphJournal = 12,
    /// Base, the index at which it was added or 0, the size of the pieces before it → a piece of a table.
    RowPieces = 13,
}

/// The stem of a key is the part within which its table is mostly scanned: the table's byte and one or two numbers.
pub(crate) fn stem_length(table: u8) -> Option<usize> {
    const WITH_GROUP: usize = 1 + size_of::<u64>();
    if table == Table::Queries as u8 || table == Table::BindingHashes as u8 {
        None
    } else if table == Table::BindingMembers as u8 {
        Some(WITH_GROUP + size_of::<BindingId>())
    } else {
        Some(WITH_GROUP)
    }
}

/// A key, or the beginning of some.
#[derive(Clone, PartialEq)]
pub(super) struct Key(SmallVec<[u8; 64]>);

impl Key {
    pub fn of(table: Table) -> Key {
        Key(SmallVec::from_slice(&[table as u8]))
    }

    pub fn of_group(table: Table, group_id: QueryId) -> Key {
        Key::of(table).number(group_id.0)
    }

    #[inline]
    pub fn then(mut self, bytes: &[u8]) -> Key {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn number(self, number: u64) -> Key {
        self.then(&number.to_be_bytes())
    }

    pub fn barrier(self, barrier: BarrierId) -> Key {
        self.number(barrier.0)
    }

    pub fn binding(self, binding_id: BindingId) -> Key {
        self.then(&binding_id.0.to_be_bytes())
    }

    pub fn name(self, name: &str) -> Key {
        self.then(name.as_bytes())
    }
}

impl std::ops::Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// The parts of a key that follow some that are known, or those of a value that is written like a key.
pub(super) struct Parts<'a>(pub &'a [u8]);

impl Parts<'_> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (taken, rest) = self.0.split_first_chunk().expect("a key has the parts of its table");
        self.0 = rest;
        *taken
    }

    pub fn barrier(&mut self) -> BarrierId {
        BarrierId(u64::from_be_bytes(self.take()))
    }

    pub fn binding(&mut self) -> BindingId {
        BindingId(u32::from_be_bytes(self.take()))
    }

    pub fn name(self) -> Name {
        Name::from(str::from_utf8(self.0).expect("a name is text"))
    }
}
