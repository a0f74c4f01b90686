//! Bindings, and the journal of their changes. A binding is one set of constants for a template.
//!
//! Workers compute results for bindings, and know nothing of the queries on them. So a binding *changes* only when its first
//! query starts, when its last one stops, or when it goes. The journal lists each query group's bindings in order of their
//! last change, and the leader reads on in it to tell workers what is new.

use super::keys::{Key, Parts, Table};
use super::{Membership, QueryGroup, Registry};
use bytes::Bytes;
use gridtide_cells::{Cell, CellQuery, Circle, Rectangle, Within};
use gridtide_model::{BarrierId, BindingId, GraphCursor, QueryId, TemplateId};
use gridtide_plans::Constants;
use gridtide_proto::internal::Cut;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A query group's journal is cleared once more bindings have gone than this, and than the group still has.
const MIN_KEPT_DEPARTURES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Binding {
    /// The id of the binding's template, within its query group.
    pub template: TemplateId,
    /// The constants, as [`Constants::pack`] joins them.
    pub constants: Bytes,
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
    /// Adds to a graph query's packed constants the barrier from which its first result has all its rows. Only queries that
    /// open there too then share its binding.
    pub fn with_opening(packed: Bytes, barrier: BarrierId) -> Bytes {
        Constants(packed).with_note(&barrier.0.to_le_bytes()).0
    }

    /// For a graph query: the barrier of [`Binding::with_opening`].
    pub fn opening(&self) -> Option<BarrierId> {
        let barrier = Constants::note(&self.constants)?;
        Some(BarrierId(u64::from_le_bytes(barrier.try_into().ok()?)))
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
        let constants: Vec<[u8; 4]> = numbers.into_iter().map(u32::to_le_bytes).collect();
        Constants::pack(&constants).0.into()
    }

    /// The k of a cell query's binding, and the part of the grid that it ranks. See [`Binding::of_cells`].
    pub fn cells(&self) -> (usize, Option<Within>) {
        let mut numbers = Constants::unpack(&self.constants)
            .into_iter()
            .flatten()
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
    pub count: usize,
    /// The command that last cleared the journal.
    pub cleared_at: BarrierId,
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

/// What tells a binding from all others.
#[derive(Clone, Copy)]
pub(crate) struct BindingTerms<'a> {
    pub group_id: QueryId,
    pub template_id: TemplateId,
    pub constants: &'a [u8],
}

impl BindingTerms<'_> {
    fn of(group_id: QueryId, binding: &Binding) -> BindingTerms<'_> {
        BindingTerms {
            group_id,
            template_id: binding.template,
            constants: &binding.constants,
        }
    }

    fn hash(self) -> u64 {
        let seed = (self.group_id.0 << 24) ^ u64::from(self.template_id.0);
        xxh3_64_with_seed(self.constants, seed)
    }
}

/// What is known of a binding that a query wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Novelty {
    /// The registry may have the binding, so it must be looked for.
    Unknown,
    /// No binding has the same hash. Only [`Registry::novelties`] may say so.
    New,
}

fn hash_key(hash: u64) -> Key {
    Key::of(Table::BindingHashes).number(hash)
}

fn binding_key(group_id: QueryId, binding_id: BindingId) -> Key {
    Key::of_group(Table::Bindings, group_id).binding(binding_id)
}

fn journal_key(group_id: QueryId, index: BarrierId, binding_id: BindingId) -> Key {
    Key::of_group(Table::Journal, group_id)
        .barrier(index)
        .binding(binding_id)
}

impl Registry {
    pub fn binding(&self, group_id: QueryId, binding_id: BindingId) -> Option<Binding> {
        let changed_at = self.records.0.get(&binding_key(group_id, binding_id))?;
        Some(self.journaled_binding(group_id, binding_id, &changed_at))
    }

    pub fn has_binding(&self, group_id: QueryId, binding_id: BindingId) -> bool {
        self.records.0.get(&binding_key(group_id, binding_id)).is_some()
    }

    /// The binding whose record in [`Table::Bindings`] has this value.
    fn journaled_binding(&self, group_id: QueryId, binding_id: BindingId, changed_at: &[u8]) -> Binding {
        let changed_at = Parts(changed_at).barrier();
        let record = self.records.0.get(&journal_key(group_id, changed_at, binding_id));
        Binding::from_record(record.expect("the journal has every binding"), changed_at)
    }

    /// A query group's bindings, in order of id.
    pub fn bindings(&self, group_id: QueryId) -> impl Iterator<Item = (BindingId, Binding)> {
        let group = Key::of_group(Table::Bindings, group_id);
        self.records.scan(&group, &group, &group, move |mut parts, changed_at| {
            let binding_id = parts.binding();
            (binding_id, self.journaled_binding(group_id, binding_id, &changed_at))
        })
    }

    /// The ids of a query group's bindings, from `first` on.
    pub fn binding_ids_from(&self, group_id: QueryId, first: BindingId) -> impl Iterator<Item = BindingId> {
        let group = Key::of_group(Table::Bindings, group_id);
        let first = binding_key(group_id, first);
        self.records
            .scan(&group, &group, &first, |mut parts, _| parts.binding())
    }

    /// The places in a query group's journal that come after this one, each with its binding unless that has gone.
    pub fn changes(
        &self,
        group_id: QueryId,
        after: JournalPlace,
    ) -> impl Iterator<Item = (JournalPlace, Option<Binding>)> {
        self.journal_from(group_id, after)
            .filter(move |(place, _)| *place != after)
    }

    fn journal_from(
        &self,
        group_id: QueryId,
        first: JournalPlace,
    ) -> impl Iterator<Item = (JournalPlace, Option<Binding>)> {
        let group = Key::of_group(Table::Journal, group_id);
        let first = journal_key(group_id, first.index, first.binding);
        self.records.scan(&group, &group, &first, |mut parts, record| {
            let index = parts.barrier();
            let place = JournalPlace {
                index,
                binding: parts.binding(),
            };
            // A binding has a template, so its record is never empty.
            let has_gone = record.is_empty();
            (place, (!has_gone).then(|| Binding::from_record(record, index)))
        })
    }

    /// The ids that [`Table::BindingHashes`] has under a key. Hashes can collide, even between query groups.
    fn bindings_with_hash(&self, hash: &Key) -> Vec<BindingId> {
        let record = self.records.0.get(hash).unwrap_or_default();
        let ids = record.chunks_exact(size_of::<BindingId>());
        ids.map(|id| Parts(id).binding()).collect()
    }

    fn set_bindings_with_hash(&mut self, hash: &Key, ids: &[BindingId]) {
        if ids.is_empty() {
            self.records.0.remove(hash);
            return;
        }
        let record: Vec<u8> = ids.iter().flat_map(|id| id.0.to_be_bytes()).collect();
        self.records.0.insert(hash, record);
    }

    /// The novelty of each of some bindings. It holds for as long as no other binding is made.
    ///
    /// The hashes are looked up in their order, since neighbours then find the same indexes in the processor's cache.
    pub(crate) fn novelties(&self, wanted: &[BindingTerms]) -> Vec<Novelty> {
        let mut by_hash: Vec<(u64, usize)> = wanted.iter().map(|terms| terms.hash()).zip(0..).collect();
        by_hash.sort_unstable();
        let mut novelties = vec![Novelty::Unknown; wanted.len()];
        for alike in by_hash.chunk_by(|one, other| one.0 == other.0) {
            if let [(hash, number)] = *alike
                && self.records.0.get(&hash_key(hash)).is_none()
            {
                novelties[number] = Novelty::New;
            }
        }
        novelties
    }

    /// The binding with these terms. If there is none it is made, and stands in the journal at `changed_at`.
    pub(crate) fn binding_for(&mut self, terms: BindingTerms, novelty: Novelty, changed_at: BarrierId) -> BindingId {
        let BindingTerms {
            group_id,
            template_id,
            constants,
        } = terms;
        let hash = hash_key(terms.hash());
        let mut with_hash = match novelty {
            Novelty::Unknown => self.bindings_with_hash(&hash),
            Novelty::New => Vec::new(),
        };
        for &binding_id in &with_hash {
            let binding = self.binding(group_id, binding_id);
            if binding.is_some_and(|binding| binding.template == template_id && binding.constants == constants) {
                return binding_id;
            }
        }
        let binding_id = self.new_binding_id(group_id);
        let binding = Binding {
            template: template_id,
            constants: Bytes::copy_from_slice(constants),
            changed_at,
            ..Binding::default()
        };
        with_hash.push(binding_id);
        self.set_bindings_with_hash(&hash, &with_hash);
        self.store_new_binding(group_id, binding_id, &binding);
        binding_id
    }

    /// Gives out a query group's next binding id. Ids wrap around, and then pass over the bindings that are still there.
    fn new_binding_id(&mut self, group_id: QueryId) -> BindingId {
        let group = &self.query_groups[&group_id];
        let mut binding_id = group.last_binding.next();
        while binding_id <= group.greatest_binding && self.has_binding(group_id, binding_id) {
            binding_id = binding_id.next();
        }
        self.query_group_mut(group_id).last_binding = binding_id;
        binding_id
    }

    /// Adds a binding that has an id already.
    pub(super) fn insert_binding(&mut self, group_id: QueryId, binding_id: BindingId, binding: &Binding) {
        let hash = hash_key(BindingTerms::of(group_id, binding).hash());
        let mut with_hash = self.bindings_with_hash(&hash);
        with_hash.push(binding_id);
        self.set_bindings_with_hash(&hash, &with_hash);
        self.store_new_binding(group_id, binding_id, binding);
    }

    /// Counts and writes a binding. Its hash is the caller's job.
    fn store_new_binding(&mut self, group_id: QueryId, binding_id: BindingId, binding: &Binding) {
        self.query_group_mut(group_id)
            .count_new_binding(binding_id, binding.template);
        self.counts.bindings += 1;
        self.counts.binding_bytes += binding.constants.len() as u64;
        self.write_binding(group_id, binding_id, binding, None);
    }

    /// Stores a binding, which the journal has had at the barrier `before` unless it is new.
    fn write_binding(&mut self, group_id: QueryId, id: BindingId, binding: &Binding, before: Option<BarrierId>) {
        let records = &mut self.records.0;
        if before != Some(binding.changed_at) {
            if let Some(before) = before {
                records.remove(&journal_key(group_id, before, id));
            }
            records.insert(&binding_key(group_id, id), binding.changed_at.0.to_be_bytes());
        }
        records.insert(&journal_key(group_id, binding.changed_at, id), binding.to_record());
    }

    /// Removes a binding, and its template if that has no other. The journal records that the binding went at `index`.
    pub(super) fn drop_binding(&mut self, group_id: QueryId, binding_id: BindingId, index: BarrierId) {
        let Some(binding) = self.binding(group_id, binding_id) else {
            return;
        };
        let hash = hash_key(BindingTerms::of(group_id, &binding).hash());
        let mut with_hash = self.bindings_with_hash(&hash);
        // Another group's binding may have the same hash and the same id.
        if let Some(place) = with_hash.iter().position(|other| *other == binding_id) {
            with_hash.remove(place);
        }
        self.set_bindings_with_hash(&hash, &with_hash);

        let records = &mut self.records.0;
        records.remove(&binding_key(group_id, binding_id));
        records.remove(&journal_key(group_id, binding.changed_at, binding_id));
        records.insert(&journal_key(group_id, index, binding_id), []);
        self.counts.bindings -= 1;
        self.counts.binding_bytes -= binding.constants.len() as u64;

        let group = self.query_group_mut(group_id);
        group.count_dropped_binding(binding.template);
        group.journal_changed_at = group.journal_changed_at.max(index);
        let template_bytes = group.drop_unused_templates();
        let clear_until = group.note_departure(index);
        self.template_bytes -= template_bytes;
        if let Some(until) = clear_until {
            self.clear_journal(group_id, until);
        }
    }

    /// Clears a query group's journal of the bindings that went at or before `until`.
    fn clear_journal(&mut self, group_id: QueryId, until: BarrierId) {
        let departed: Vec<JournalPlace> = self
            .journal_from(group_id, JournalPlace::default())
            .take_while(|(place, _)| place.index <= until)
            .filter_map(|(place, binding)| binding.is_none().then_some(place))
            .collect();
        for place in departed {
            self.records
                .0
                .remove(&journal_key(group_id, place.index, place.binding));
        }
    }

    /// Counts a membership that the command at `index` opens or closes, in its query group and its binding.
    pub(super) fn count_transition(&mut self, membership: &Membership, transition: Transition, index: BarrierId) {
        let step: i8 = match transition {
            Transition::Opens => 1,
            Transition::Closes => -1,
        };
        let group = self.query_group_mut(membership.query_group);
        group.open = group.open.saturating_add_signed(step.into());
        group.changed_at = group.changed_at.max(index);
        group.journal_changed_at = group.journal_changed_at.max(index);

        let mut binding = self.binding_of(membership);
        let before = binding.changed_at;
        binding.open = binding.open.saturating_add_signed(step.into());
        let binding_starts_or_stops = match transition {
            Transition::Opens => binding.open == 1,
            Transition::Closes => binding.open == 0,
        };
        if binding_starts_or_stops {
            binding.changed_at = index;
        }
        self.write_binding(membership.query_group, membership.binding, &binding, Some(before));
    }

    pub(crate) fn note_failure(&mut self, group_id: QueryId, binding_id: BindingId, cut: &Cut) {
        if let Some(mut binding) = self.binding(group_id, binding_id) {
            binding.failed_after = cut.last().map(Arc::new);
            self.write_binding(group_id, binding_id, &binding, Some(binding.changed_at));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    fn place(index: u64, binding: u32) -> JournalPlace {
        JournalPlace {
            index: BarrierId(index),
            binding: BindingId(binding),
        }
    }

    /// The terms of a binding of a group's first template.
    fn terms(group_id: QueryId, constants: &str) -> BindingTerms<'_> {
        BindingTerms {
            group_id,
            template_id: TemplateId(1),
            constants: constants.as_bytes(),
        }
    }

    fn find(registry: &mut Registry, group_id: QueryId, constants: &str) -> BindingId {
        registry.binding_for(terms(group_id, constants), Novelty::Unknown, BarrierId::START)
    }

    #[test]
    fn bindings_get_the_same_ids_whether_or_not_their_novelty_is_known() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let group_id = QueryId(7);
        let mut plain = Registry::default();
        plain.add_query_group(group_id, "group".to_owned(), "key");
        plain.add_template(group_id, "template", "example");
        let mut fast = plain.clone();
        let mut short_cuts = 0;
        for _ in 0..20 {
            let constants = Vec::from_iter((0..30).map(|_| rng.random_range(0..400).to_string()));
            let wanted = Vec::from_iter(constants.iter().map(|constants| terms(group_id, constants)));
            for (terms, novelty) in wanted.iter().zip(fast.novelties(&wanted)) {
                assert_eq!(
                    fast.binding_for(*terms, novelty, BarrierId::START),
                    plain.binding_for(*terms, Novelty::Unknown, BarrierId::START)
                );
                short_cuts += usize::from(novelty == Novelty::New);
            }
        }
        assert!(short_cuts > 200, "{short_cuts}");
    }

    #[test]
    fn bindings_with_one_hash_are_told_apart() {
        let mut registry = Registry::default();
        for group_id in [QueryId(7), QueryId(7 + (1 << 40))] {
            registry.add_query_group(group_id, format!("group {group_id}"), "key");
            registry.add_template(group_id, "template", "example");
        }
        // The seed of the hash has only the low 40 bits of a group's id.
        let (one, other) = (QueryId(7), QueryId(7 + (1 << 40)));
        assert_eq!(terms(one, "a").hash(), terms(other, "a").hash());
        assert_eq!(find(&mut registry, one, "a"), BindingId(1));
        assert_eq!(find(&mut registry, other, "b"), BindingId(1));
        assert_eq!(find(&mut registry, other, "a"), BindingId(2));
        assert_eq!(find(&mut registry, one, "b"), BindingId(2));

        registry.drop_binding(one, BindingId(1), BarrierId(30));
        assert_eq!(find(&mut registry, other, "a"), BindingId(2));
        assert_eq!(find(&mut registry, one, "a"), BindingId(3));
    }

    #[test]
    fn ids_that_wrap_around_pass_over_the_bindings_that_are_left() {
        let group_id = QueryId(7);
        let mut registry = Registry::default();
        registry.add_query_group(group_id, "group".to_owned(), "key");
        registry.add_template(group_id, "template", "example");
        assert_eq!(find(&mut registry, group_id, "a"), BindingId(1));
        registry.query_group_mut(group_id).last_binding = BindingId(u32::MAX - 1);
        assert_eq!(find(&mut registry, group_id, "b"), BindingId::MAX);
        assert_eq!(find(&mut registry, group_id, "c"), BindingId::MIN);

        let mut reloaded = Registry::load(&registry.save(), registry.disk_map().clone()).unwrap();
        assert_eq!(find(&mut reloaded, group_id, "d"), BindingId(2));
    }

    #[test]
    fn a_template_goes_with_its_last_binding_and_the_journal_tells_of_it() {
        let group_id = QueryId(7);
        let mut registry = Registry::default();
        registry.add_query_group(group_id, "group".to_owned(), "key");
        let first_template = registry.add_template(group_id, "first", "example");
        let second_template = registry.add_template(group_id, "second", "example");

        for (template, id) in [(first_template, 1), (second_template, 2), (first_template, 1)] {
            let terms = BindingTerms {
                template_id: template,
                ..terms(group_id, "a")
            };
            let found = registry.binding_for(terms, Novelty::Unknown, BarrierId::START);
            assert_eq!(found, BindingId(id));
        }

        registry.drop_binding(group_id, BindingId(1), BarrierId(30));
        assert!(registry.find_template("key", "first").is_none());
        let changes = registry.changes(group_id, JournalPlace::default());
        assert_eq!(
            Vec::from_iter(changes.map(|(place, binding)| (place, binding.is_some()))),
            [(place(0, 2), true), (place(30, 1), false)]
        );

        registry.drop_binding(group_id, BindingId(2), BarrierId(31));
        assert!(registry.drop_query_group_if_empty(group_id));
        assert_eq!(registry.disk_map().scan(&[], &[], |_, _| ()).count(), 0);
        assert_eq!(registry.memory_after(&Default::default()), 0);
    }
}
