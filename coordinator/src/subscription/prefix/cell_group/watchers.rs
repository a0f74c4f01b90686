//! The rankings of one group of cell queries, with a *watcher* for each membership of a query that has the prefix.
//!
//! When a query changes, its watchers are made anew from the registry that a page brings.

use crate::cell_results::{Gap, Members, Shared, cause_of};
use crate::registry::{Membership, Name, RegisteredQuery};
use crate::subscription::prefix::cursor::{Mark, Turn};
use crate::subscription::prefix::group::Options;
use crate::subscription::prefix::order::{Departure, Point, departures_before};
use gridtide_cells::{Candidate, Grid, QueryResult, Rankings, Within};
use gridtide_model::{BarrierId, Cause, Position, QueryId};
use slab::Slab;
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::ops::{Index, IndexMut};

/// Tells one membership from all others, across the times that the watchers are made.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct WatcherKey {
    query_id: QueryId,
    /// The barrier at which the membership begins.
    pub barrier: BarrierId,
}

/// Where a watcher's results go in one message.
#[derive(Clone, Copy)]
pub(super) struct PartPlace {
    /// The message's number among those that the group has filled.
    pub message: u64,
    pub index: usize,
}

/// One membership of one query.
pub(super) struct Watcher {
    pub name: Name,
    pub key: WatcherKey,
    pub k: usize,
    pub within: Option<Within>,
    /// The membership has the results after this event.
    pub start: Cause,
    /// The membership's last position, or [`Position::END`] while that is not known.
    pub end: Position,
    pub departures: Vec<Departure>,
    /// The top k before the watcher's first result, until that has been sent.
    pub baseline: Option<Vec<Candidate>>,
    /// The last part that the watcher has had.
    pub part: Option<PartPlace>,
}

impl Watcher {
    /// None if the membership has no position, or if its barrier is still to be placed. Placing it makes a new
    /// [`Version`], and the membership gets its watcher then.
    fn new(name: &Name, registered: &RegisteredQuery, membership: &Membership, members: &Members) -> Option<Watcher> {
        if membership.from >= membership.until {
            return None;
        }
        let start = event_at(members, membership.from)?;
        let binding = members.registry.binding_of(membership);
        let (k, within) = binding.cells();
        let end_of = |other: &Membership| Point::Position {
            position: last_position(members, other),
            barrier: other.until,
        };
        Some(Watcher {
            name: name.clone(),
            key: WatcherKey {
                query_id: registered.id,
                barrier: membership.from,
            },
            k,
            within,
            start,
            end: last_position(members, membership),
            departures: departures_before(registered, membership, end_of),
            baseline: None,
            part: None,
        })
    }

    /// The place of the membership's beginning among the query group's revisions.
    pub fn mark(&self) -> Mark {
        Mark::at(self.key.barrier, &self.name)
    }

    /// The watcher's key, if the subscriber has its baseline.
    fn key_if_introduced(&self) -> Option<WatcherKey> {
        self.baseline.is_none().then_some(self.key)
    }

    fn runs_at(&self, position: Position) -> bool {
        self.start.position < position && position <= self.end
    }
}

/// The last event before a barrier. None until the stream has placed the barrier.
fn event_at(members: &Members, barrier: BarrierId) -> Option<Cause> {
    let stamp = members.registry.stamp(members.stream, barrier)?;
    Some(cause_of(stamp.latest))
}

fn last_position(members: &Members, membership: &Membership) -> Position {
    event_at(members, membership.until).map_or(Position::END, |event| event.position)
}

fn wanted_members<'a>(members: &'a Members, options: &'a Options) -> impl Iterator<Item = (Name, RegisteredQuery)> {
    let all = members.registry.members(members.query_group, &options.prefix);
    let wanted = all.filter(|member| options.wants(&member.name, &members.registry));
    wanted.map(|member| (member.name.clone(), members.registry.indexed_query(&member.name)))
}

/// The wanted queries that lack results in a gap, although the failure did not stop them. They had been paused,
/// replaced or reset before it was found.
pub(super) fn queries_missing<'a>(gap: &Gap, members: &'a Members, options: &'a Options) -> impl Iterator<Item = Name> {
    let is_hit = move |membership: &Membership| {
        let start = event_at(members, membership.from).map_or(Position::END, |event| event.position);
        let end = last_position(members, membership).min(gap.end.unwrap_or(Position::END));
        membership.query_group == members.query_group && membership.cut.is_none() && start.max(gap.after) < end
    };
    wanted_members(members, options)
        .filter(move |(_, registered)| registered.memberships.iter().any(is_hit))
        .map(|(name, _)| name)
}

/// What the watchers were made from. They are right for as long as it stays the same.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Version {
    /// The index of the last command that changed a member of the query group.
    changed_at: BarrierId,
    /// The last of the query group's barriers that the stream has placed.
    placed: BarrierId,
    /// The version of the observers of prefixes, if those decide which queries are wanted.
    observers: Option<u64>,
}

impl Version {
    fn of(members: &Members, options: &Options) -> Version {
        let group = members.registry.query_group(members.query_group);
        let last_barrier = group.map_or(BarrierId::START, |group| group.changed_at);
        Version {
            changed_at: group.map_or(BarrierId::START, |group| group.recent_changes.latest()),
            placed: members.registry.stamped(members.stream).min(last_barrier),
            observers: options
                .only_observed
                .then_some(members.registry.connectors.prefixes_version),
        }
    }

    /// The queries whose watchers may differ in a later version. None if any may. A change counts until its barrier has been
    /// placed.
    fn changes_until(self, later: Version, members: &Members) -> Option<BTreeSet<Name>> {
        let group = members.registry.query_group(members.query_group)?;
        let names = group.recent_changes.since(self.placed)?;
        (self.observers == later.observers).then(|| names.cloned().collect())
    }
}

#[derive(Default)]
pub(super) struct Watchers {
    rankings: Rankings,
    /// A watcher's index is its id in the rankings.
    all: Slab<Watcher>,
    /// The indexes of the watchers by name and barrier.
    in_order: BTreeMap<(Name, BarrierId), usize>,
    /// The indexes of the watchers that are due a current result for their revision, in order of barrier and name.
    pub revisions: VecDeque<usize>,
    /// The indexes of the watchers that are still due the result of the latest event, in order of name.
    pub due: VecDeque<usize>,
    version: Option<Version>,
}

impl Index<usize> for Watchers {
    type Output = Watcher;

    fn index(&self, index: usize) -> &Watcher {
        &self.all[index]
    }
}

impl IndexMut<usize> for Watchers {
    fn index_mut(&mut self, index: usize) -> &mut Watcher {
        &mut self.all[index]
    }
}

impl Watchers {
    /// Brings the watchers up to a page. The subscriber has the current results of the revisions before `next_revision`.
    pub fn update(
        &mut self,
        shared: &Shared,
        grid: Option<Grid>,
        members: &Members,
        options: &Options,
        next_revision: &Mark,
    ) {
        let version = Version::of(members, options);
        let earlier = self.version.replace(version);
        if shared.table.is_none() && earlier == Some(version) {
            return;
        }
        let changed = match earlier {
            Some(earlier) if shared.table.is_none() => earlier.changes_until(version, members),
            _ => None,
        };
        let mut introduced = HashSet::new();
        if let Some(names) = changed {
            self.remove_queries(&names, &mut introduced);
            let registry = &members.registry;
            for name in names.into_iter().filter(|name| options.wants(name, registry)) {
                if let Some(registered) = registry.registered_query(&name) {
                    self.watch_query(&name, &registered, members, options, &introduced);
                }
            }
        } else {
            self.remove_all(shared, grid, &mut introduced);
            for (name, registered) in wanted_members(members, options) {
                self.watch_query(&name, &registered, members, options, &introduced);
            }
        }
        self.revisions.retain(|index| self.all[*index].mark() >= *next_revision);
        let revisions = self.revisions.make_contiguous();
        revisions.sort_by_cached_key(|index| self.all[*index].mark());
    }

    /// Removes all watchers, and ranks the page's table if it has one. Adds to `introduced` the memberships whose baselines
    /// the subscriber has.
    fn remove_all(&mut self, shared: &Shared, grid: Option<Grid>, introduced: &mut HashSet<WatcherKey>) {
        self.rankings = match &shared.table {
            Some(table) => Rankings::new(&table.rows, grid),
            None => Rankings::new(&Vec::from_iter(self.rankings.candidates().copied()), grid),
        };
        introduced.extend(self.all.drain().filter_map(|watcher| watcher.key_if_introduced()));
        self.in_order.clear();
        self.revisions.clear();
    }

    /// As [`Watchers::remove_all`], for the watchers of some queries.
    fn remove_queries(&mut self, names: &BTreeSet<Name>, introduced: &mut HashSet<WatcherKey>) {
        self.revisions.retain(|index| !names.contains(&self.all[*index].name));
        for name in names {
            let of_query = (name.clone(), BarrierId::START)..=(name.clone(), BarrierId::END);
            for (_, index) in self.in_order.extract_if(of_query, |_, _| true) {
                let watcher = self.all.remove(index);
                self.rankings.unwatch(index as u64, watcher.within, watcher.k);
                introduced.extend(watcher.key_if_introduced());
            }
        }
    }

    /// Adds a watcher for each of a query's memberships in the query group.
    fn watch_query(
        &mut self,
        name: &Name,
        registered: &RegisteredQuery,
        members: &Members,
        options: &Options,
        introduced: &HashSet<WatcherKey>,
    ) {
        for (number, membership) in registered.memberships.iter().enumerate() {
            if membership.query_group != members.query_group {
                continue;
            }
            let Some(mut watcher) = Watcher::new(name, registered, membership, members) else {
                continue;
            };
            let index = self.all.vacant_key();
            let top = self.rankings.watch(index as u64, watcher.within, watcher.k);
            if !introduced.contains(&watcher.key) {
                watcher.baseline = Some(top.to_vec());
            }
            let is_revision = number > 0 && watcher.start.position < watcher.end;
            if options.is_live && is_revision {
                self.revisions.push_back(index);
            }
            self.in_order.insert((name.clone(), membership.from), index);
            self.all.insert(watcher);
        }
    }

    /// The first watcher in order of name and barrier, from these on.
    pub fn first_from(&self, name: &Name, barrier: BarrierId) -> Option<usize> {
        let mut later = self.in_order.range((name.clone(), barrier)..);
        later.next().map(|(_, index)| *index)
    }

    /// A watcher's top k as it stands.
    pub fn top(&self, index: usize) -> &[Candidate] {
        let watcher = &self.all[index];
        self.rankings.top(watcher.within, watcher.k)
    }

    /// Applies one event's changes, and notes the watchers that are due a result. The queries before `first_due` have
    /// had theirs on an earlier call, and with None all have.
    pub fn rank(&mut self, shared: &Shared, result: &QueryResult, first_due: Option<Turn>) {
        let position = result.cause.position;
        shared.feed(&mut self.rankings, result, |id, top| {
            let watcher = &mut self.all[id as usize];
            let lacks_result = first_due.as_ref().is_some_and(|first| watcher.name >= first.name);
            if watcher.runs_at(position) && lacks_result {
                self.due.push_back(id as usize);
            } else if let Some(baseline) = &mut watcher.baseline {
                top.clone_into(baseline);
            }
        });
        // Only one membership of a query runs at a position.
        let due = self.due.make_contiguous();
        due.sort_unstable_by_key(|index| &self.all[*index].name);
    }
}
