//! The rankings of one group of cell queries, with a *watcher* for each membership of a query that has the prefix.
//!
//! The watchers are made anew whenever the query group's members change, from the registry that a page brings.

use crate::cell_results::{Gap, Members, Shared, cause_of};
use crate::registry::{Membership, Name, RegisteredQuery};
use crate::subscription::prefix::cursor::{Mark, Turn};
use crate::subscription::prefix::group::Options;
use crate::subscription::prefix::order::{Departure, Point, departures_before};
use gridtide_cells::{Candidate, Grid, QueryResult, Rankings, Within};
use gridtide_model::{BarrierId, Cause, Position, QueryId};
use std::collections::{HashSet, VecDeque};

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
    /// The barrier of the last change to the query group's members.
    changed_at: BarrierId,
    /// The last barrier, up to that one, that the stream has placed.
    placed: BarrierId,
    /// The version of the observers of prefixes, if those decide which queries are wanted.
    observers: Option<u64>,
}

impl Version {
    fn of(members: &Members, options: &Options) -> Version {
        let group = members.registry.query_group(members.query_group);
        let changed_at = group.map_or(BarrierId::START, |group| group.changed_at);
        Version {
            changed_at,
            placed: members.registry.stamped(members.stream).min(changed_at),
            observers: options
                .only_observed
                .then_some(members.registry.connectors.prefixes_version),
        }
    }
}

#[derive(Default)]
pub(super) struct Watchers {
    rankings: Rankings,
    /// In order of name. A watcher's index is its id in the rankings.
    pub all: Vec<Watcher>,
    /// The indexes of the watchers that are due a current result for their revision, in order of barrier.
    pub revisions: VecDeque<usize>,
    /// The indexes of the watchers that are still due the result of the latest event, in order.
    pub due: VecDeque<usize>,
    version: Option<Version>,
}

impl Watchers {
    /// Makes the watchers anew if a page brings new candidates, or if the members have changed. The subscriber has the
    /// current results of the revisions before `next_revision`.
    pub fn update(
        &mut self,
        shared: &Shared,
        grid: Option<Grid>,
        members: &Members,
        options: &Options,
        next_revision: &Mark,
    ) {
        let version = Some(Version::of(members, options));
        if let Some(table) = &shared.table {
            self.rankings = Rankings::new(&table.rows, grid);
        } else if version != self.version {
            let table: Vec<Candidate> = self.rankings.candidates().copied().collect();
            self.rankings = Rankings::new(&table, grid);
        } else {
            return;
        }
        self.version = version;
        self.watch_members(members, options, next_revision);
    }

    /// Replaces the watchers. The rankings must be new, with no watchers yet.
    fn watch_members(&mut self, members: &Members, options: &Options, next_revision: &Mark) {
        let introduced = self.introduced();
        self.all.clear();
        let mut revisions = Vec::new();
        for (name, registered) in wanted_members(members, options) {
            for (number, membership) in registered.memberships.iter().enumerate() {
                if membership.query_group != members.query_group {
                    continue;
                }
                let Some(mut watcher) = Watcher::new(&name, &registered, membership, members) else {
                    continue;
                };
                let index = self.all.len();
                let top = self.rankings.watch(index as u64, watcher.within, watcher.k);
                if !introduced.contains(&watcher.key) {
                    watcher.baseline = Some(top.to_vec());
                }
                let is_revision = number > 0 && watcher.start.position < watcher.end;
                if options.is_live && is_revision && watcher.mark() >= *next_revision {
                    revisions.push(index);
                }
                self.all.push(watcher);
            }
        }
        // The sort is stable, so the revisions at one barrier stay in order of name.
        revisions.sort_by_key(|index| self.all[*index].key.barrier);
        self.revisions = revisions.into();
    }

    /// The memberships whose baselines the subscriber has.
    fn introduced(&self) -> HashSet<WatcherKey> {
        let introduced = self.all.iter().filter(|watcher| watcher.baseline.is_none());
        introduced.map(|watcher| watcher.key).collect()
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
        self.due.make_contiguous().sort_unstable();
    }
}
