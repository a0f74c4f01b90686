//! SQL queries that differ only in their constants, evaluated together.
//!
//! The windows and tables of their [`SqlTemplate`] are held once. Each event that enters or leaves is looked up in an index of
//! the members' constants, and goes only to those that want it. So an instant costs nothing for any other member.

mod lookup;
mod member;
mod members;
mod parameters;
mod template;

pub(crate) use parameters::Argument;
pub use template::{SqlTemplate, unshared_because};

use crate::items::WaitingItems;
use crate::row::{Copies, Row};
use crate::scans::{PIECE, Scans};
use crate::tables::Statics;
use foldhash::HashMap;
use gridtide_cells::expression::Environment;
use gridtide_instants::{
    Archive, Budget, Constants, Departures, Evaluator, Failure, Instant, Kept, MembershipUpdate, Openings, Pause,
    Schedule, Start,
};
use gridtide_model::{BarrierId, GraphResult, WindowSize};
use members::{Environments, FirstRows, Members};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct SqlGroupEvaluator {
    /// Each group is a distinct event. The count of its row is how many copies the members have been given.
    scans: Scans,
    /// What every such row has for content.
    no_row: Row,
    members: Members,
    by_zone: HashMap<String, Environment>,
    /// The updates that have come since the last instant began.
    updates: Vec<MembershipUpdate>,
    /// The index of the catalogue up to which the members are known.
    as_of: Option<u64>,
    /// The constants of the members that join at the next step.
    arrivals: BTreeMap<u32, Constants>,
    /// The same for those that give all their rows then.
    openers: BTreeMap<u32, Constants>,
    openings: Openings,
    departures: Departures,
    /// Set from an instant's first step until its result.
    is_stepping: bool,
    context: (),
}

impl SqlGroupEvaluator {
    /// An evaluator that has no members yet.
    pub fn new(template: &Arc<SqlTemplate>, start: &Start, budget: Budget) -> SqlGroupEvaluator {
        SqlGroupEvaluator {
            scans: Scans::new(&template.common, start, budget),
            no_row: Row::new(&[], 0, 0),
            members: Members::new(template, budget),
            by_zone: HashMap::default(),
            updates: Vec::new(),
            as_of: None,
            arrivals: BTreeMap::new(),
            openers: BTreeMap::new(),
            openings: Openings::default(),
            departures: Departures::default(),
            is_stepping: false,
            context: (),
        }
    }

    /// A new member takes part from the next instant on, as if it had always been there.
    pub fn take_membership_update(&mut self, update: MembershipUpdate) {
        self.updates.push(update);
    }

    /// Gives the evaluator some rows of a version of its tables.
    pub fn supply_part(&mut self, statics: &Statics) -> Kept {
        self.scans.supply_part(statics)
    }

    /// Completes a version of the tables, after any parts of it.
    pub fn finish_supply(&mut self, version: u64) -> Kept {
        self.scans.finish_supply(version)
    }

    /// The version of the tables that was last completed.
    pub fn statics(&self) -> Option<u64> {
        self.scans.table_version.supplied
    }

    fn apply_updates(&mut self) {
        for update in std::mem::take(&mut self.updates) {
            self.as_of = self.as_of.max(update.as_of);
            for change in update.entries {
                let id = change.member;
                self.departures.cancel(id);
                if change.template.is_none() {
                    self.remove(id);
                    continue;
                }
                if let Some(barrier) = change.leaves_at {
                    self.departures.schedule(id, barrier);
                }
                if !self.members.has(id)
                    && !self.openers.contains_key(&id)
                    && let Some(change) = self.openings.hold_back(change)
                {
                    self.arrivals.insert(id, change.constants);
                }
            }
        }
    }

    fn remove(&mut self, id: u32) {
        self.arrivals.remove(&id);
        self.openers.remove(&id);
        self.openings.cancel(id);
        self.members.remove(id, &mut self.scans.environment.environment);
    }

    fn admit(&mut self, arrivals: BTreeMap<u32, Constants>, first_rows: FirstRows) {
        if arrivals.is_empty() {
            return;
        }
        let groups = &self.scans.groups;
        let given = groups
            .slots()
            .into_iter()
            .filter_map(|slot| Some((groups.key(slot), groups.row(slot)?.count)));
        let mut environments = Environments {
            present: &mut self.scans.environment.environment,
            by_zone: &mut self.by_zone,
        };
        self.members.admit(arrivals, first_rows, given, &mut environments);
    }

    /// Gives the members a piece of the events that have entered and left, and tells whether none is left.
    fn give_changes(&mut self, is_wanted: bool) -> bool {
        let Scans {
            groups,
            environment,
            work,
            ..
        } = &mut self.scans;
        let mut environments = Environments {
            present: &mut environment.environment,
            by_zone: &mut self.by_zone,
        };
        let end_of_piece = *work + PIECE;
        while *work < end_of_piece {
            let Some(slot) = groups.next_changed() else { return true };
            let count = groups.events(slot) as i64;
            let row = (count > 0).then(|| Copies {
                row: self.no_row.clone(),
                count,
            });
            let given = groups.replace_row(slot, row).map_or(0, |row| row.count);
            *work += 1;
            if count != given {
                *work +=
                    self.members
                        .take(groups.key(slot), count - given, is_wanted, &mut environments) as u64;
            }
            groups.free_if_spent(slot);
        }
        false
    }
}

impl Evaluator for SqlGroupEvaluator {
    type Items = WaitingItems;

    fn new_items(&self) -> WaitingItems {
        WaitingItems::default()
    }

    fn context(&mut self) -> &mut () {
        &mut self.context
    }

    fn awaited_for(&mut self, instant: &Instant) -> Option<Pause> {
        if !self.is_stepping {
            self.apply_updates();
            if self.as_of < Some(instant.barrier) {
                return Some(Pause::MembershipUpdate(instant.barrier));
            }
            while let Some(id) = self.departures.pop_due(instant.barrier) {
                self.remove(id);
            }
            for change in self.openings.take_due(instant.barrier) {
                self.openers.insert(change.member, change.constants);
            }
        }
        self.scans.table_version.awaited_for(instant)
    }

    fn step_towards(
        &mut self,
        schedule: &Schedule<WaitingItems>,
        instant: &Instant,
        is_wanted: bool,
    ) -> Result<bool, Failure> {
        self.is_stepping = true;
        if self.scans.follow_settings(schedule) {
            self.by_zone.clear();
            self.members.follow_settings(&mut self.scans.environment.environment);
        }
        let arrivals = std::mem::take(&mut self.arrivals);
        self.admit(arrivals, FirstRows::AreOld);
        let openers = std::mem::take(&mut self.openers);
        self.admit(
            openers,
            if is_wanted {
                FirstRows::AreNews
            } else {
                FirstRows::AreOld
            },
        );
        Ok(self.scans.step_towards(schedule, instant)? && self.give_changes(is_wanted))
    }

    fn emit(&mut self, _: &Instant, is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        self.is_stepping = false;
        let result = self.members.emit(is_wanted, &mut self.scans.environment.environment)?;
        let members_as_of = self.as_of.map_or(BarrierId::START, BarrierId);
        Ok(result.map(|result| GraphResult {
            members_as_of,
            ..result
        }))
    }

    fn fill_towards(&mut self, schedule: &Schedule<WaitingItems>, instant: &Instant) -> Kept {
        self.scans.fill_towards(schedule, instant);
        Ok(())
    }

    /// Each member has a budget of its own.
    fn tidy(&mut self, schedule: &mut Schedule<WaitingItems>) -> Kept {
        self.scans.tidy(schedule, 0)
    }

    fn work(&self) -> u64 {
        self.scans.work
    }

    fn size(&self, schedule: &Schedule<WaitingItems>) -> WindowSize {
        self.scans.size(schedule, self.members.bytes())
    }

    /// The members are not kept. They are sent again, and take their events from the windows.
    fn archive(&mut self, schedule: &mut Schedule<WaitingItems>, archive: &mut Archive) -> Kept {
        self.scans.archive(schedule, archive)
    }
}
