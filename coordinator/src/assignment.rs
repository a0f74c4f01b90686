//! How the leader divides the work among the coordinators: which owns each entry, and which run the connectors.
//!
//! An entry that is new, or whose owner is lost, goes to the idlest coordinator at once. An entry whose owner still works is
//! *handed over*: a successor runs jobs for it too, and owns it once those have caught up, so its results do not pause. That
//! is done to even out the measured load, to empty a coordinator that drains or stops, and to bring together the groups of a nest.

use crate::jobs::Context;
use crate::reconciler::members;
use crate::spread::{Cost, Loads, Movable, Overload, SPREADING_INTERVAL};
use gridtide_model::QueryId;
use gridtide_node::{NodeId, Timer};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{EntryStatus, NodeIds, Ownership, Ownerships};
use gridtide_proto::v1::Role;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Entries that are handed over together: one, or the groups that may be nested.
struct Unit {
    entries: Vec<QueryId>,
    /// The owner of the first entry.
    owner: NodeId,
    work: f64,
}

impl Unit {
    fn cost(&self) -> Cost {
        Cost::of_several(self.work, 0.0, self.entries.len() as u64)
    }
}

/// The coordinators, as one round of assigning sees them.
struct Coordinators {
    /// The coordinators that keep what they own for now.
    working: BTreeSet<NodeId>,
    /// The coordinators that may be given more entries, in order of id.
    available: Vec<NodeId>,
}

pub(crate) struct Assigner {
    /// When this leader's term began.
    since: Duration,
    spreading: Timer,
    overload: Overload,
}

impl Assigner {
    pub fn new(since: Duration) -> Assigner {
        Assigner {
            since,
            spreading: Timer::default(),
            overload: Overload::default(),
        }
    }

    /// The commands that are due now.
    pub fn commands(&mut self, context: &Context) -> Vec<Kind> {
        let coordinators = self.coordinators(context);
        if coordinators.available.is_empty() {
            return Vec::new();
        }
        let mut commands = Vec::from_iter(new_connector_hosts(&coordinators, context));
        let mut by_entry = self.wanted_ownerships(&coordinators, context);
        by_entry.retain(|entry, wanted| context.catalogue.ownerships.get(entry) != Some(wanted));
        if !by_entry.is_empty() {
            commands.push(Kind::Own(Ownerships { by_entry }));
        }
        commands
    }

    fn coordinators(&self, context: &Context) -> Coordinators {
        let status = &context.cluster_status;
        let mut serving: BTreeSet<NodeId> = context.other_owners().map(|(owner, _)| owner).collect();
        serving.insert(context.post.identity().id);
        // After a restart of the whole cluster, the others begin their sessions only when they have heard from this leader.
        let is_early = context.now.since(self.since) < status.failure_timeout;
        let mut coordinators = Coordinators {
            working: BTreeSet::new(),
            available: Vec::new(),
        };
        for member in members(context.catalogue, Role::Coordinator) {
            let is_serving = serving.contains(&member.id());
            if is_serving || is_early && status.is_alive(member.id(), context.now) {
                coordinators.working.insert(member.id());
            }
            if is_serving && !is_draining(member.id(), context) {
                coordinators.available.push(member.id());
            }
        }
        if coordinators.available.is_empty() {
            // One that drains is better than none.
            coordinators
                .available
                .extend(serving.intersection(&coordinators.working));
        }
        coordinators
    }

    /// The ownerships of all entries as they should be now, by the entries' ids.
    fn wanted_ownerships(&mut self, coordinators: &Coordinators, context: &Context) -> BTreeMap<u64, Ownership> {
        let mut wanted = BTreeMap::new();
        let mut ownerless = Vec::new();
        for entry in context.catalogue.queries.values() {
            let known = context.catalogue.ownerships.get(&entry.id);
            match known.and_then(|known| without_the_lost(*known, coordinators)) {
                Some(ownership) => {
                    wanted.insert(entry.id, ownership);
                }
                None => ownerless.push(entry.id()),
            }
        }
        let units = units_of(&wanted, context);
        let mut loads = Loads::new(
            &coordinators.available,
            units.iter().map(|unit| (unit.owner, unit.cost())),
        );
        place_ownerless(ownerless, &mut loads, &mut wanted, context);

        let mut targets = Vec::new();
        for unit in &units {
            let has_successor = |entry: &QueryId| wanted[&entry.0].successor().is_some();
            if unit.entries.iter().any(has_successor) {
                follow_handover(unit, &mut wanted, context);
            } else if !coordinators.available.contains(&unit.owner) && is_draining(unit.owner, context) {
                targets.push((unit, loads.place(unit.cost(), 1)[0]));
            } else {
                targets.push((unit, unit.owner));
            }
        }
        for (unit, target) in targets {
            hand_over(unit, target, &mut wanted);
        }

        let is_at_rest = wanted.values().all(|ownership| ownership.successor().is_none());
        if self.spreading.is_due(context.now, SPREADING_INTERVAL)
            && is_at_rest
            && self.overload.has_lasted(loads.overloaded(), 0)
        {
            let movable = units.iter().map(|unit| Movable {
                job: unit,
                node: unit.owner,
                cost: unit.cost(),
            });
            for (unit, target) in loads.moves(movable.collect()) {
                hand_over(unit, target, &mut wanted);
            }
        }
        wanted
    }
}

/// Whether a coordinator is to be emptied, by `node drain` or because it is about to stop.
fn is_draining(coordinator: NodeId, context: &Context) -> bool {
    let status = &context.cluster_status;
    let is_leaving = if coordinator == context.post.identity().id {
        status.is_leaving
    } else {
        let report = status.nodes.get(&coordinator).and_then(|heard| heard.owner.as_ref());
        report.is_some_and(|report| report.is_leaving)
    };
    let member = context.catalogue.member(coordinator);
    is_leaving || member.is_some_and(|member| member.draining)
}

/// Whether this coordinator owns an entry or runs connectors, while there is another that could take those over.
pub(crate) fn has_work_to_pass_on(context: &Context) -> bool {
    let me = context.post.identity().id;
    let mut ownerships = context.catalogue.ownerships.values();
    let mut hosts = context.catalogue.connector_hosts.iter();
    let has_work =
        ownerships.any(|ownership| ownership.owner() == me) || hosts.any(|hosts| hosts.since.contains_key(&me.0));
    has_work && context.other_owners().any(|(other, _)| !is_draining(other, context))
}

/// An ownership without the coordinators that no longer work. A successor takes the place of a lost owner. None if neither is
/// left.
fn without_the_lost(ownership: Ownership, coordinators: &Coordinators) -> Option<Ownership> {
    let successor = ownership
        .successor()
        .filter(|successor| coordinators.available.contains(successor));
    if coordinators.working.contains(&ownership.owner()) {
        return Some(Ownership {
            successor: successor.map_or(0, |successor| successor.0),
            ..ownership
        });
    }
    successor.map(owned_by)
}

fn owned_by(owner: NodeId) -> Ownership {
    Ownership {
        owner: owner.0,
        successor: 0,
    }
}

fn status_on<'a>(coordinator: NodeId, entry: QueryId, context: &'a Context) -> Option<&'a EntryStatus> {
    context.cluster_status.entry_status(coordinator, entry, context.now)
}

/// Sorts the entries that have owners into units.
fn units_of(ownerships: &BTreeMap<u64, Ownership>, context: &Context) -> Vec<Unit> {
    let statuses = ownerships.iter().map(|(entry, ownership)| {
        let entry = QueryId(*entry);
        (entry, ownership.owner(), status_on(ownership.owner(), entry, context))
    });
    let large = statuses
        .clone()
        .filter_map(|(.., status)| status.filter(|status| status.is_large));
    let nested_keys: BTreeSet<u64> = large.map(|status| status.nest_key).filter(|key| *key != 0).collect();

    let mut units: Vec<Unit> = Vec::new();
    let mut places_by_key = BTreeMap::new();
    for (entry, owner, status) in statuses {
        let key = status
            .map(|status| status.nest_key)
            .filter(|key| nested_keys.contains(key));
        let place = key.map_or(units.len(), |key| *places_by_key.entry(key).or_insert(units.len()));
        if place == units.len() {
            units.push(Unit {
                entries: Vec::new(),
                owner,
                work: 0.0,
            });
        }
        units[place].entries.push(entry);
        units[place].work += status.map_or(0.0, |status| status.work);
    }
    units
}

/// Gives each of these entries to the coordinator that is then the idlest. What a lost owner last reported says what an entry
/// costs, and keeps the groups of a nest together.
fn place_ownerless(entries: Vec<QueryId>, loads: &mut Loads, wanted: &mut BTreeMap<u64, Ownership>, context: &Context) {
    let mut owners_by_key = BTreeMap::new();
    for entry in entries {
        let former = context.catalogue.owner_of(entry);
        let status = former.and_then(|former| context.cluster_status.last_entry_status(former, entry));
        let cost = Cost {
            work: status.map_or(0.0, |status| status.work),
            bytes: 0.0,
        };
        let mut place = || loads.place(cost, 1)[0];
        let owner = match status.filter(|status| status.is_large && status.nest_key != 0) {
            Some(status) => *owners_by_key.entry(status.nest_key).or_insert_with(place),
            None => place(),
        };
        wanted.insert(entry.0, owned_by(owner));
    }
}

/// Begins to hand over those of a unit's entries that `target` does not own.
fn hand_over(unit: &Unit, target: NodeId, wanted: &mut BTreeMap<u64, Ownership>) {
    for entry in &unit.entries {
        if let Some(ownership) = wanted.get_mut(&entry.0).filter(|ownership| ownership.owner() != target) {
            ownership.successor = target.0;
        }
    }
}

/// Ends a unit's handover if its successors have all caught up, and calls it off if one of them has failed.
fn follow_handover(unit: &Unit, wanted: &mut BTreeMap<u64, Ownership>, context: &Context) {
    let successor_of = |entry: &QueryId| Some((*entry, wanted[&entry.0].successor()?));
    let moving: Vec<(QueryId, NodeId)> = unit.entries.iter().filter_map(successor_of).collect();
    let statuses = || {
        moving
            .iter()
            .map(|(entry, successor)| status_on(*successor, *entry, context))
    };
    let has_failed = statuses().flatten().any(|status| status.has_failed);
    let is_level = statuses().all(|status| status.is_some_and(|status| status.is_level));
    for (entry, successor) in &moving {
        if has_failed {
            wanted.insert(entry.0, owned_by(wanted[&entry.0].owner()));
        } else if is_level {
            wanted.insert(entry.0, owned_by(*successor));
        }
    }
}

/// The command that has the available coordinators run the connectors, unless they do.
fn new_connector_hosts(coordinators: &Coordinators, context: &Context) -> Option<Kind> {
    let present = context
        .catalogue
        .connector_hosts
        .iter()
        .flat_map(|hosts| hosts.since.keys());
    let present: BTreeSet<NodeId> = present.copied().map(NodeId).collect();
    let mut wanted = BTreeSet::from_iter(coordinators.available.iter().copied());
    let kept = present.intersection(&coordinators.working);
    wanted.extend(kept.filter(|host| !is_draining(**host, context)));
    if wanted == present {
        return None;
    }
    // The first gets the observers of prefixes if they need a new host, and the leader has other work.
    let mut ids: Vec<u64> = wanted.iter().map(|host| host.0).collect();
    ids.sort_by_key(|id| *id == context.post.identity().id.0);
    Some(Kind::HostConnectors(NodeIds { ids }))
}
