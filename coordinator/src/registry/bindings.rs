//! Bindings, and the journal of their changes. A binding is one set of constants for a template.
//!
//! Workers compute results for bindings, and know nothing of the queries on them. So a binding *changes* only when its first
//! query starts, when its last one stops, or when it goes. The journal lists each query group's bindings in order of their
//! last change, and the leader reads on in it to tell workers what is new.

use super::{BindingHash, Membership, QueryGroup, Registry};
use gridtide_cells::{Cell, CellQuery, Circle, Rectangle, Within};
use gridtide_model::{BarrierId, BindingId, GraphCursor, QueryId, TemplateId};
use gridtide_proto::internal::Cut;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The memory that a binding takes besides its constants.
const BINDING_BYTES: usize = 160;
/// A query group's journal is cleared once more bindings have gone than this, and than the group still has.
const MIN_KEPT_DEPARTURES: usize = 1024;
/// A graph query's last constant is the barrier at which its binding opens, if it begins with this byte. No text does.
const OPENING_MARK: u8 = 0xff;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Binding {
    /// The id of the binding's template, within its query group.
    pub template: TemplateId,
    /// The constants, as [`Binding::pack`] joins them.
    pub constants: Arc<[u8]>,
    /// How many open memberships the binding has.
    pub open: u32,
    /// The index of the command by which `open` last became 0 or left 0.
    pub changed_at: BarrierId,
    /// The last cursor before the binding's latest failure.
    pub failed_after: Option<Arc<GraphCursor>>,
}

fn take_rectangle(numbers: &mut impl Iterator<Item = u32>) -> Option<Rectangle> {
    Some(Rectangle {
        north_west: Cell(numbers.next()?.into()),
        south_east: Cell(numbers.next()?.into()),
    })
}

fn take_circle(numbers: &mut impl Iterator<Item = u32>) -> Option<Circle> {
    let mut take_billionths = || Some(i64::from(numbers.next()?) | i64::from(numbers.next()?) << 32);
    let centre = gridtide_model::Point {
        longitude: take_billionths()?,
        latitude: take_billionths()?,
    };
    let metres = numbers.next()?;
    Some(Circle { centre, metres })
}

impl Binding {
    /// Joins constants into one string of bytes. Each follows its length, which takes four bytes.
    pub fn pack(constants: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let length = constants.iter().map(|constant| 4 + constant.as_ref().len()).sum();
        let mut packed = Vec::with_capacity(length);
        for constant in constants {
            let constant = constant.as_ref();
            packed.extend_from_slice(&(constant.len() as u32).to_le_bytes());
            packed.extend_from_slice(constant);
        }
        packed
    }

    /// The constants one by one, as they were given to [`Binding::pack`].
    pub fn constants(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.constants[..];
        std::iter::from_fn(move || {
            let length_bytes = rest.split_off(..4)?;
            let length = u32::from_le_bytes(length_bytes.try_into().ok()?);
            rest.split_off(..length as usize)
        })
    }

    /// Adds to a graph query's packed constants the barrier from which its first result has all its rows. Only queries that
    /// open there too then share its binding.
    pub fn add_opening(packed: &mut Vec<u8>, barrier: BarrierId) {
        let opening = [&[OPENING_MARK][..], &barrier.0.to_le_bytes()].concat();
        packed.extend(Binding::pack(&[opening]));
    }

    /// For a graph query: the barrier of [`Binding::add_opening`].
    pub fn opening(&self) -> Option<BarrierId> {
        let barrier = self.constants().last()?.strip_prefix(&[OPENING_MARK])?;
        Some(BarrierId(u64::from_le_bytes(barrier.try_into().ok()?)))
    }

    /// For a graph query: its own constants.
    pub fn texts(&self) -> Vec<String> {
        let own = self
            .constants()
            .filter(|constant| constant.first() != Some(&OPENING_MARK));
        own.map(|constant| String::from_utf8_lossy(constant).into_owned())
            .collect()
    }

    /// A cell query's packed constants: its k, and the two corners of its rectangle if it has one.
    pub fn of_cells(query: &CellQuery) -> Vec<u8> {
        let mut numbers = vec![query.k as u32];
        if let Some(Within { rectangle, circle }) = query.within {
            // The corners are squares, whose ids fit 32 bits.
            numbers.extend([rectangle.north_west.0 as u32, rectangle.south_east.0 as u32]);
            if let Some(Circle { centre, metres }) = circle {
                let halves = |billionths: i64| [billionths as u32, (billionths >> 32) as u32];
                numbers.extend([halves(centre.longitude), halves(centre.latitude)].concat());
                numbers.push(metres);
            }
        }
        Binding::pack(&numbers.into_iter().map(u32::to_le_bytes).collect::<Vec<_>>())
    }

    /// The k of a cell query's binding, and the part of the grid that it ranks. See [`Binding::of_cells`].
    pub fn cells(&self) -> (usize, Option<Within>) {
        let mut numbers = self
            .constants()
            .filter_map(|bytes| bytes.try_into().ok())
            .map(u32::from_le_bytes);
        let k = numbers.next().unwrap_or(1) as usize;
        let within = take_rectangle(&mut numbers).map(|rectangle| Within {
            rectangle,
            circle: take_circle(&mut numbers),
        });
        (k, within)
    }
}

/// Counts the bindings that a query group has lost. They stay in the journal for a while, so that its jobs hear of them.
#[derive(Clone, Default)]
pub(super) struct Departures {
    /// How many bindings have gone since the journal was last cleared.
    count: usize,
    /// The command that last cleared the journal.
    cleared_at: BarrierId,
}

impl QueryGroup {
    /// Counts a binding that the command at `index` has dropped. If the journal is due to be cleared, this returns the
    /// index up to which departed bindings may be forgotten.
    fn note_departure(&mut self, index: BarrierId) -> Option<BarrierId> {
        self.departures.count += 1;
        if self.bindings == 0 {
            return Some(BarrierId::END);
        }
        if self.departures.count <= self.bindings.max(MIN_KEPT_DEPARTURES) {
            return None;
        }
        // Jobs have long since heard of the bindings that had gone by the previous clearing.
        let previous_clearing = self.departures.cleared_at;
        self.departures = Departures {
            count: 0,
            cleared_at: index,
        };
        Some(previous_clearing)
    }
}

/// A place in a query group's journal: a command, and a binding that it changed. The default is before all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JournalPlace {
    pub index: BarrierId,
    pub binding: BindingId,
}

/// What happens to a membership.
#[derive(Clone, Copy)]
pub(super) enum Transition {
    Opens,
    Closes,
}

fn hash_binding(group_id: QueryId, template_id: TemplateId, constants: &[u8]) -> BindingHash {
    xxh3_64_with_seed(constants, (group_id.0 << 24) ^ u64::from(template_id.0))
}

impl Registry {
    pub fn binding(&self, group_id: QueryId, binding_id: BindingId) -> Option<&Binding> {
        self.bindings.get(&(group_id, binding_id))
    }

    /// A query group's bindings, in order of id.
    pub fn bindings(&self, group_id: QueryId) -> impl Iterator<Item = (BindingId, &Binding)> {
        self.bindings_from(group_id, BindingId::MIN)
    }

    /// A query group's bindings, from the id `first` on.
    pub fn bindings_from(&self, group_id: QueryId, first: BindingId) -> impl Iterator<Item = (BindingId, &Binding)> {
        self.bindings
            .range((group_id, first)..=(group_id, BindingId::MAX))
            .map(|((_, binding_id), binding)| (*binding_id, binding))
    }

    /// The places in a query group's journal that come after this one.
    pub fn changes(&self, group_id: QueryId, after: JournalPlace) -> impl Iterator<Item = JournalPlace> {
        self.journal
            .range((group_id, after.index, after.binding)..=(group_id, BarrierId::END, BindingId::MAX))
            .map(|&(_, index, binding)| JournalPlace { index, binding })
            .filter(move |place| *place != after)
    }

    pub(crate) fn find_binding(
        &self,
        group_id: QueryId,
        template_id: TemplateId,
        constants: &[u8],
    ) -> Option<BindingId> {
        let hash = hash_binding(group_id, template_id, constants);
        // Hashes can collide, even between query groups.
        let is_match = |binding_id: &BindingId| {
            let binding = self.binding(group_id, *binding_id);
            binding.is_some_and(|binding| binding.template == template_id && *binding.constants == *constants)
        };
        self.bindings_by_hash
            .range((hash, BindingId::MIN)..=(hash, BindingId::MAX))
            .map(|(_, binding_id)| *binding_id)
            .find(is_match)
    }

    /// The binding with these constants, which is made if there is none.
    pub(crate) fn binding_for(&mut self, group_id: QueryId, template_id: TemplateId, constants: &[u8]) -> BindingId {
        if let Some(binding_id) = self.find_binding(group_id, template_id, constants) {
            return binding_id;
        }
        let binding_id = self.new_binding_id(group_id);
        let binding = Binding {
            template: template_id,
            constants: constants.into(),
            ..Binding::default()
        };
        self.insert_binding(group_id, binding_id, binding);
        binding_id
    }

    /// Gives out a query group's next binding id. Ids wrap around, and then pass over the bindings that are still there.
    fn new_binding_id(&mut self, group_id: QueryId) -> BindingId {
        let mut binding_id = self.query_groups[&group_id].last_binding.next();
        while self.binding(group_id, binding_id).is_some() {
            binding_id = binding_id.next();
        }
        self.query_group_mut(group_id).last_binding = binding_id;
        binding_id
    }

    pub(super) fn insert_binding(&mut self, group_id: QueryId, binding_id: BindingId, binding: Binding) {
        self.query_group_mut(group_id).count_new_binding(binding.template);
        self.bytes += BINDING_BYTES + binding.constants.len();
        let hash = hash_binding(group_id, binding.template, &binding.constants);
        self.bindings_by_hash.insert((hash, binding_id));
        self.journal.insert((group_id, binding.changed_at, binding_id));
        self.bindings.insert((group_id, binding_id), binding);
    }

    /// Removes a binding, and its template if that has no other. The journal records that the binding went at `index`.
    pub(super) fn drop_binding(&mut self, group_id: QueryId, binding_id: BindingId, index: BarrierId) {
        let Some(binding) = self.bindings.remove(&(group_id, binding_id)) else {
            return;
        };
        let hash = hash_binding(group_id, binding.template, &binding.constants);
        self.bindings_by_hash.remove(&(hash, binding_id));
        self.journal.remove(&(group_id, binding.changed_at, binding_id));
        self.journal.insert((group_id, index, binding_id));

        let group = self.query_group_mut(group_id);
        group.count_dropped_binding(binding.template);
        let template_bytes = group.drop_unused_templates();
        let clear_until = group.note_departure(index);
        self.bytes -= BINDING_BYTES + binding.constants.len() + template_bytes;
        if let Some(until) = clear_until {
            self.clear_journal(group_id, until);
        }
    }

    /// Clears a query group's journal of the bindings that went at or before `until`.
    fn clear_journal(&mut self, group_id: QueryId, until: BarrierId) {
        let departed: Vec<_> = self
            .journal
            .range((group_id, BarrierId::START, BindingId::MIN)..=(group_id, until, BindingId::MAX))
            .filter(|(_, _, binding_id)| self.binding(group_id, *binding_id).is_none())
            .copied()
            .collect();
        for place in departed {
            self.journal.remove(&place);
        }
    }

    /// Counts a membership that the command at `index` opens or closes, in its query group and its binding.
    pub(super) fn count_transition(&mut self, membership: &Membership, transition: Transition, index: BarrierId) {
        let group_id = membership.query_group;
        let binding_id = membership.binding;
        let step: i8 = match transition {
            Transition::Opens => 1,
            Transition::Closes => -1,
        };

        let group = self.query_group_mut(group_id);
        group.open = group.open.saturating_add_signed(step.into());
        group.changed_at = group.changed_at.max(index);

        let binding = self
            .bindings
            .get_mut(&(group_id, binding_id))
            .expect("a membership has a binding");
        binding.open = binding.open.saturating_add_signed(step.into());
        let binding_starts_or_stops = match transition {
            Transition::Opens => binding.open == 1,
            Transition::Closes => binding.open == 0,
        };
        if binding_starts_or_stops {
            self.journal.remove(&(group_id, binding.changed_at, binding_id));
            self.journal.insert((group_id, index, binding_id));
            binding.changed_at = index;
        }
    }

    pub(crate) fn note_failure(&mut self, group_id: QueryId, binding_id: BindingId, cut: &Cut) {
        if let Some(binding) = self.bindings.get_mut(&(group_id, binding_id)) {
            binding.failed_after = cut.last().map(Arc::new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(index: u64, binding: u32) -> JournalPlace {
        JournalPlace {
            index: BarrierId(index),
            binding: BindingId(binding),
        }
    }

    #[test]
    fn constants_come_back_as_they_were_packed() {
        let binding = Binding {
            constants: Binding::pack(&["ab", "", "c"]).into(),
            ..Binding::default()
        };
        assert_eq!(*binding.constants, *b"\x02\0\0\0ab\0\0\0\0\x01\0\0\0c");
        assert_eq!(
            binding.constants().collect::<Vec<_>>(),
            ["ab", "", "c"].map(str::as_bytes)
        );
    }

    #[test]
    fn a_template_goes_with_its_last_binding_and_the_journal_tells_of_it() {
        let group_id = QueryId(7);
        let mut registry = Registry::default();
        registry.add_query_group(group_id, "group".to_owned(), "key");
        let first_template = registry.add_template(group_id, "first", "example");
        let second_template = registry.add_template(group_id, "second", "example");

        assert_eq!(registry.binding_for(group_id, first_template, b"a"), BindingId(1));
        assert_eq!(registry.binding_for(group_id, second_template, b"a"), BindingId(2));
        assert_eq!(registry.binding_for(group_id, first_template, b"a"), BindingId(1));

        registry.drop_binding(group_id, BindingId(1), BarrierId(30));
        assert!(registry.find_template("key", "first").is_none());
        assert_eq!(
            registry.changes(group_id, JournalPlace::default()).collect::<Vec<_>>(),
            [place(0, 2), place(30, 1)]
        );

        registry.drop_binding(group_id, BindingId(2), BarrierId(31));
        assert!(registry.drop_query_group_if_empty(group_id));
        assert_eq!(registry.changes(group_id, JournalPlace::default()).count(), 0);
        assert_eq!(registry.bytes, 0);
    }
}
