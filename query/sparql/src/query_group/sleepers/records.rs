//! Members as packed records: 12 bytes each, and their constants in one buffer.
//!
//! A term's namespace is held once for all members, and a constant that a member repeats is held once for that member.
//! Members mostly come in the order of their ids. For as long as they do, a binary search finds them and no index is kept.

use super::make_room;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::hash::BuildHasher;

/// Namespaces are never freed, so they are limited in number and in length. A term without one is held whole.
const MAX_NAMESPACES: usize = 4096;
const MAX_NAMESPACE_BYTES: usize = 256;
/// A constant is compared with this many of its member's first, to find a repeat.
const MAX_COMPARED: usize = 8;
/// The records of members that have gone are not worth clearing out until there are this many.
const LEAST_CLEARED: usize = 16;

/// The number of a record. It holds until [`Records::clear_out`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RecordId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Dormant,
    /// The member is in a subgroup.
    Awake,
    Gone,
}

#[derive(Clone, Copy)]
pub(super) struct Record {
    pub member: u32,
    /// Where the member's constants begin in the buffer. They end where those of the next record begin.
    start: u32,
    template: u16,
    pub state: State,
}

impl Record {
    pub fn template(self) -> usize {
        self.template.into()
    }
}

/// One constant in the buffer.
#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    Whole(&'a str),
    InNamespace {
        namespace: u16,
        rest: &'a str,
    },
    /// A constant that equals the member's earlier one at this position.
    Repeat(u8),
}

#[derive(Default)]
struct Namespaces {
    texts: Vec<Box<str>>,
    numbers: foldhash::HashMap<Box<str>, u16>,
    bytes: usize,
}

impl Namespaces {
    /// The namespace is all up to the last separator of an IRI, or the type of a typed literal.
    fn shorten<'a>(&mut self, term: &'a str) -> Stored<'a> {
        if term.starts_with('"') {
            return Stored::Whole(term);
        }
        let Some(separator) = term.bytes().rposition(|byte| matches!(byte, b'/' | b'#' | b':' | b' ')) else {
            return Stored::Whole(term);
        };
        let (text, rest) = term.split_at(separator + 1);
        match self.number_of(text) {
            Some(namespace) => Stored::InNamespace { namespace, rest },
            None => Stored::Whole(term),
        }
    }

    fn number_of(&mut self, text: &str) -> Option<u16> {
        if let Some(number) = self.numbers.get(text) {
            return Some(*number);
        }
        if self.texts.len() >= MAX_NAMESPACES || text.len() > MAX_NAMESPACE_BYTES {
            return None;
        }
        let number = self.texts.len() as u16;
        self.texts.push(text.into());
        self.numbers.insert(text.into(), number);
        self.bytes += 2 * (text.len() + size_of::<Box<str>>());
        Some(number)
    }
}

#[derive(Default)]
pub(super) struct Records {
    records: Vec<Record>,
    /// How many records, from the first, are in ascending order of their members.
    ordered: usize,
    /// How many records are of members that have gone.
    gone: usize,
    /// The records after the ordered ones, but for those of members that have gone.
    by_member: HashTable<RecordId>,
    hasher: RandomState,
    constants: Vec<u8>,
    namespaces: Namespaces,
}

impl Records {
    /// How many members have not gone.
    pub fn len(&self) -> usize {
        self.records.len() - self.gone
    }

    pub fn bytes(&self) -> usize {
        let records = self.records.capacity() * size_of::<Record>();
        records + self.by_member.allocation_size() + self.constants.capacity() + self.namespaces.bytes
    }

    pub fn get(&self, id: RecordId) -> Record {
        self.records[id.0 as usize]
    }

    pub fn set_state(&mut self, id: RecordId, state: State) {
        self.records[id.0 as usize].state = state;
    }

    pub fn find(&self, member: u32) -> Option<RecordId> {
        self.find_ordered(member).or_else(|| self.find_indexed(member))
    }

    fn find_ordered(&self, member: u32) -> Option<RecordId> {
        let ordered = &self.records[..self.ordered];
        // A newcomer is mostly above all, and so needs no search.
        if ordered.last()?.member < member {
            return None;
        }
        let place = ordered.binary_search_by_key(&member, |record| record.member).ok()?;
        (ordered[place].state != State::Gone).then_some(RecordId(place as u32))
    }

    fn find_indexed(&self, member: u32) -> Option<RecordId> {
        let is_own = |id: &RecordId| self.get(*id).member == member;
        self.by_member.find(self.hasher.hash_one(member), is_own).copied()
    }

    /// The records of the members that have not gone.
    pub fn iter(&self) -> impl Iterator<Item = Record> {
        self.records.iter().copied().filter(|own| own.state != State::Gone)
    }

    /// Adds a member that has no record. None if a record's numbers cannot say where it is or what its template is.
    pub fn add(&mut self, member: u32, template: usize, constants: &[&str], state: State) -> Option<RecordId> {
        if self.records.len() >= u32::MAX as usize {
            return None;
        }
        let record = Record {
            member,
            start: self.constants.len().try_into().ok()?,
            template: template.try_into().ok()?,
            state,
        };
        let id = self.push(record);
        for (position, constant) in constants.iter().enumerate() {
            let earlier = &constants[..position.min(MAX_COMPARED)];
            let stored = match earlier.iter().position(|other| other == constant) {
                Some(original) => Stored::Repeat(original as u8),
                None => self.namespaces.shorten(constant),
            };
            make_room(&mut self.constants, size_of::<Stored>() + constant.len());
            postcard::to_io(&stored, &mut self.constants).expect("a vector takes any bytes");
        }
        Some(id)
    }

    fn push(&mut self, record: Record) -> RecordId {
        let id = RecordId(self.records.len() as u32);
        let follows_last = self.records.last().is_none_or(|last| last.member < record.member);
        let is_ordered = follows_last && self.ordered == self.records.len();
        make_room(&mut self.records, 1);
        self.records.push(record);
        if is_ordered {
            self.ordered += 1;
        } else {
            let hash = |id: &RecordId| self.hasher.hash_one(self.records[id.0 as usize].member);
            self.by_member.insert_unique(hash(&id), id, hash);
        }
        id
    }

    /// Marks a member as gone, and returns its record as it was.
    pub fn remove(&mut self, member: u32) -> Option<Record> {
        let id = self.find(member)?;
        if let Ok(entry) = self
            .by_member
            .find_entry(self.hasher.hash_one(member), |own| *own == id)
        {
            entry.remove();
        }
        self.gone += 1;
        let record = self.get(id);
        self.set_state(id, State::Gone);
        Some(record)
    }

    fn stored_constants(&self, id: RecordId) -> &[u8] {
        let next = self.records.get(id.0 as usize + 1);
        let end = next.map_or(self.constants.len(), |next| next.start as usize);
        &self.constants[self.get(id).start as usize..end]
    }

    /// The constants as [`Records::add`] was given them.
    pub fn constants(&self, id: RecordId) -> SmallVec<[String; 4]> {
        let mut constants: SmallVec<[String; 4]> = SmallVec::new();
        let mut unread = self.stored_constants(id);
        while !unread.is_empty() {
            let (stored, after) = postcard::take_from_bytes(unread).expect("the buffer has what `add` wrote");
            let constant = match stored {
                Stored::Whole(term) => term.to_owned(),
                Stored::InNamespace { namespace, rest } => [&self.namespaces.texts[namespace as usize], rest].concat(),
                Stored::Repeat(original) => constants[original as usize].clone(),
            };
            constants.push(constant);
            unread = after;
        }
        constants
    }

    /// Whether over a third of the records are of members that have gone.
    pub fn is_littered(&self) -> bool {
        self.gone >= LEAST_CLEARED && self.gone > self.len() / 2
    }

    /// Drops the records of the members that have gone. Returns a function from each record's old number to its new one.
    pub fn clear_out(&mut self) -> impl Fn(RecordId) -> Option<RecordId> + use<> {
        let mut kept = Records {
            records: Vec::with_capacity(self.len()),
            namespaces: std::mem::take(&mut self.namespaces),
            ..Records::default()
        };
        let mut new_ids = Vec::with_capacity(self.records.len());
        for (record, old_id) in self.records.iter().zip((0..).map(RecordId)) {
            if record.state == State::Gone {
                new_ids.push(None);
                continue;
            }
            let start = kept.constants.len() as u32;
            let id = kept.push(Record { start, ..*record });
            kept.constants.extend_from_slice(self.stored_constants(old_id));
            new_ids.push(Some(id));
        }
        kept.constants.shrink_to_fit();
        *self = kept;
        move |old_id| new_ids[old_id.0 as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;
    use std::collections::BTreeMap;

    fn term(rng: &mut Pcg64) -> String {
        let number = rng.random_range(0..3);
        match rng.random_range(0..6) {
            0 => String::new(),
            1 => format!("\"é: {number}"),
            2 => format!("#integer {number}"),
            3 => format!("<http://e/{}/é", rng.random::<u32>()),
            4 => format!("<http://e/{}/{number}", "long".repeat(MAX_NAMESPACE_BYTES)),
            _ => format!("<urn:e:{number}"),
        }
    }

    #[test]
    fn records_agree_with_a_map_as_members_come_and_go() {
        let rng = &mut Pcg64::seed_from_u64(1);
        let mut records = Records::default();
        let mut plain: BTreeMap<u32, (usize, Vec<String>)> = BTreeMap::new();
        let mut clearings = 0;
        for turn in 0..20_000 {
            let member = if turn < 150 { turn } else { rng.random_range(0..200) };
            if let Some((template, constants)) = plain.remove(&member) {
                let id = records.find(member).unwrap();
                assert_eq!(records.constants(id)[..], constants);
                assert_eq!(records.remove(member).unwrap().template(), template);
            } else {
                assert_eq!(records.find(member), None);
                let template = rng.random_range(0..300);
                let constants: Vec<String> = (0..rng.random_range(0..12)).map(|_| term(rng)).collect();
                let texts: Vec<&str> = constants.iter().map(String::as_str).collect();
                records.add(member, template, &texts, State::Dormant).unwrap();
                plain.insert(member, (template, constants));
            }
            if records.is_littered() {
                drop(records.clear_out());
                clearings += 1;
            }
            assert_eq!(records.len(), plain.len());
        }
        assert!(clearings > 10, "{clearings}");
        assert_eq!(records.namespaces.texts.len(), MAX_NAMESPACES);
    }
}
