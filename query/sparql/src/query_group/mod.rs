//! The members of a query group, evaluated together. An instant costs nothing for a member that it does not touch.
//!
//! The members begin in one [`Subgroup`], which has one budget. Those whose operators exceed it, or exceed their quotas,
//! are split in two new subgroups, which are built from the tables. So a member fails only when it is alone in its
//! subgroup or has spent its own quota, as it would have with no query group.
//!
//! In a large group, most members are in no subgroup most of the time. See [`sleepers`].

mod sleepers;
mod subgroup;
mod tail;

use crate::dataflow::Dataflow;
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::plan::Arguments;
use crate::{Failure, QueryGroupPlan, variant};
use gridtide_instants::hashing::HashSet;
use gridtide_instants::{Archive, Departures, Instant, Kept, MemberChange, MembershipUpdate, Openings, Spill, keep};
use gridtide_model::{BarrierId, GraphCursor, GraphResult, MemberResult, ResultKind};
use serde::{Deserialize, Serialize};
use sleepers::{Candidate, Sleepers};
use std::sync::Arc;
use subgroup::{Expelled, Moment, Subgroup};
use tail::Tail;

/// Each split may take a whole budget of time. Past this many splits in one instant, expelled members fail
/// together.
const MAX_SPLITS_PER_INSTANT: usize = 64;

/// One template with one set of constants. A member may stand for many equal queries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Member {
    pub id: u32,
    /// An index into the query group's examples.
    pub template: usize,
    /// The values of the template's parameters, and then the member's id with a serial number. So a member that leaves
    /// and joins again is a newcomer.
    pub variant: TermId,
}

impl Member {
    fn id_in(variant: &str) -> u32 {
        let last = variant::value(variant, variant::len(variant) - 1);
        let id = last.split_once(' ').and_then(|(id, _)| id.parse().ok());
        id.expect("a member's variant ends with its id")
    }
}

/// How a member comes to be admitted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    Newcomer,
    /// An opener may have a result of its own even with no rows, such as a count of 0, so it begins awake.
    Opener,
    /// The member is in a subgroup that was loaded from a snapshot.
    FromSnapshot,
}

pub(crate) struct Members {
    query_group: Arc<QueryGroupPlan>,
    subgroups: Vec<Subgroup>,
    sleepers: Sleepers,
    /// The index of the catalogue up to which the members are known.
    as_of: Option<u64>,
    departures: Departures,
    openings: Openings,
    /// The members that give all their rows at the instant that is under way.
    openers: HashSet<u32>,
    /// After a snapshot: the members that no membership update has named yet. They are removed if none does.
    unconfirmed: HashSet<u32>,
    /// How many subgroups, from the first, have taken in the present changes to the tables.
    stepped: usize,
    /// How many members have joined so far.
    joined: u64,
    /// The cursor of the last step that all subgroups have made.
    stepped_at: Option<GraphCursor>,
    /// Whether there was an instant before this one.
    has_past: bool,
    /// How often a subgroup has failed on the present changes to the tables.
    splits: usize,
    /// The members that have failed since the last instant.
    failures: Vec<MemberResult>,
    /// For each template, a tail that gets no rows. Its result is that of any member that no row has reached.
    blanks: Vec<Tail>,
}

impl Members {
    pub fn new(query_group: &Arc<QueryGroupPlan>) -> Members {
        let blanks = query_group.templates.iter().map(Tail::new).collect();
        Members {
            query_group: query_group.clone(),
            subgroups: Vec::new(),
            sleepers: Sleepers::new(query_group),
            as_of: None,
            departures: Departures::default(),
            openings: Openings::default(),
            openers: HashSet::default(),
            unconfirmed: HashSet::default(),
            stepped: 0,
            joined: 0,
            stepped_at: None,
            has_past: false,
            splits: 0,
            failures: Vec::new(),
            blanks,
        }
    }

    pub fn take_membership_update(&mut self, update: MembershipUpdate, flow: &mut Dataflow) {
        self.as_of = self.as_of.max(update.as_of);
        flow.meter.begin_instant();
        let query_group = self.query_group.clone();
        for change in update.entries {
            self.take_change(change, &query_group, flow);
        }
        if update.as_of.is_some() {
            for id in std::mem::take(&mut self.unconfirmed) {
                self.remove(id);
            }
        }
    }

    fn take_change(&mut self, change: MemberChange, query_group: &QueryGroupPlan, flow: &mut Dataflow) {
        let id = change.member;
        let is_from_snapshot = self.unconfirmed.remove(&id);
        self.departures.cancel(id);
        if change.template.is_none() {
            self.remove(id);
            return;
        }
        if let Some(barrier) = change.leaves_at {
            self.departures.schedule(id, barrier);
        }
        if self.subgroups.iter().any(|subgroup| subgroup.members.contains_key(&id)) {
            if is_from_snapshot {
                self.admit(&change, Arrival::FromSnapshot, query_group, flow);
            }
        } else if !self.sleepers.has(id)
            && let Some(change) = self.openings.hold_back(change)
        {
            self.admit(&change, Arrival::Newcomer, query_group, flow);
        }
    }

    /// Makes a member a sleeper if it can be one, and puts it in a subgroup unless it is dormant or already in one.
    fn admit(&mut self, change: &MemberChange, arrival: Arrival, query_group: &QueryGroupPlan, flow: &mut Dataflow) {
        let id = change.member;
        let template = change.template.unwrap_or(u32::MAX) as usize;
        let constants = change.constants.texts();
        let planned = query_group.templates.get(template).zip(constants.as_deref());
        let fitting = planned.and_then(|(planned, constants)| Some((constants, planned.arguments_of(constants)?)));
        let Some((constants, arguments)) = fitting else {
            self.remove(id);
            self.failures.push(Failure::misfit().of_member(id));
            return;
        };
        let candidate = Candidate {
            id,
            template,
            constants,
            arguments,
            stays_awake: arrival != Arrival::Newcomer,
        };
        let is_dormant = self.enrol(&candidate, flow);
        if !is_dormant && arrival != Arrival::FromSnapshot {
            self.join(id, template, &candidate.arguments, &mut flow.dictionary);
        }
    }

    /// Makes a member a sleeper if the query group is large enough for that to pay. Tells whether it is dormant.
    fn enrol(&mut self, candidate: &Candidate, flow: &mut Dataflow) -> bool {
        if self.awake() + self.dormant() < flow.meter.sleeps_from() {
            return false;
        }
        let template = candidate.template;
        let had_sleepers = self.sleepers.sizes()[template] > 0;
        let is_dormant = self.sleepers.enrol(candidate, flow);
        let is_first = !had_sleepers && self.sleepers.sizes()[template] > 0;
        if is_first && !self.subgroups.iter().any(|own| own.hosted().contains(&template)) {
            self.subgroup_for(template).host(template);
        }
        is_dormant
    }

    /// Gives a member its variant, and puts it in a subgroup.
    fn join(&mut self, id: u32, template: usize, arguments: &Arguments, dictionary: &mut Dictionary) {
        let mut values = Vec::from_iter(arguments.values());
        values.push(format!("{id} {}", self.joined).into());
        self.joined += 1;
        let variant = dictionary.intern(&variant::pack(&values));
        self.subgroup_for(template).add(Member { id, template, variant });
    }

    /// Puts in subgroups the dormant members that the tables' changes concern.
    fn wake(&mut self, flow: &mut Dataflow) {
        let query_group = self.query_group.clone();
        for woken in self.sleepers.wake(flow) {
            let constants = Vec::from_iter(woken.constants.iter().map(String::as_str));
            let arguments = query_group.templates[woken.template].arguments_of(&constants);
            let arguments = arguments.expect("a sleeper fits its template");
            self.join(woken.id, woken.template, &arguments, &mut flow.dictionary);
        }
    }

    /// Takes out of their subgroups the sleepers that have long had nothing to do.
    fn put_to_sleep(&mut self, spared: usize) {
        let has_tail = |id: u32| self.subgroups.iter().any(|subgroup| subgroup.has_tail(id));
        for id in self.sleepers.put_to_sleep(spared, has_tail) {
            self.leave_subgroup(id);
        }
    }

    /// Tells whether it is known which members take part in an instant after this barrier. If so, admits the openers
    /// among them, and removes the others.
    pub fn reach(&mut self, barrier: u64, flow: &mut Dataflow) -> bool {
        if self.as_of < Some(barrier) {
            return false;
        }
        while let Some(id) = self.departures.pop_due(barrier) {
            self.remove(id);
        }
        for change in self.openings.take_due(barrier) {
            self.openers.insert(change.member);
            self.admit(&change, Arrival::Opener, &self.query_group.clone(), flow);
        }
        true
    }

    /// How many members are in subgroups.
    pub fn awake(&self) -> usize {
        self.subgroups.iter().map(|subgroup| subgroup.members.len()).sum()
    }

    pub fn dormant(&self) -> usize {
        self.sleepers.dormant()
    }

    /// The memory that the sleepers' records and indexes take.
    pub fn record_bytes(&self) -> usize {
        self.sleepers.bytes()
    }

    /// The largest subgroup that takes a template and has yet to step, or else a new one.
    fn subgroup_for(&mut self, template: usize) -> &mut Subgroup {
        let unstepped = self.stepped..self.subgroups.len();
        let fitting = unstepped.filter(|place| self.subgroups[*place].takes(template));
        match fitting.max_by_key(|place| self.subgroups[*place].members.len()) {
            Some(place) => &mut self.subgroups[place],
            None => self.new_subgroup(),
        }
    }

    fn new_subgroup(&mut self) -> &mut Subgroup {
        let place = self.subgroups.len();
        self.subgroups.push(Subgroup::new(&self.query_group, Vec::new()));
        &mut self.subgroups[place]
    }

    fn remove(&mut self, id: u32) {
        self.openings.cancel(id);
        self.sleepers.remove(id);
        self.leave_subgroup(id);
    }

    fn leave_subgroup(&mut self, id: u32) {
        for subgroup in &mut self.subgroups {
            subgroup.remove(id);
        }
    }

    /// Whether [`Members::step`] has begun on the tables' present changes, and has not finished.
    pub fn is_stepping(&self) -> bool {
        self.stepped > 0
    }

    /// Passes the tables' changes through the subgroups, and tells whether all have had them. After a subgroup has
    /// expelled members it returns false, and the next call goes on.
    pub fn step(&mut self, flow: &mut Dataflow, cursor: GraphCursor) -> bool {
        if !self.is_stepping() {
            self.wake(flow);
        }
        while let Some(subgroup) = self.subgroups.get_mut(self.stepped) {
            let moment = Moment {
                cursor,
                previous: self.stepped_at.unwrap_or(cursor),
                has_past: self.has_past,
                openers: &self.openers,
                sleepers: self.sleepers.sizes(),
            };
            let has_one_member = subgroup.members.len() == 1 && subgroup.hosted().is_empty();
            let builds_bare_core = subgroup.builds_bare_core();
            flow.meter.begin_instant();
            let all_expelled = subgroup.step(flow, moment);
            self.stepped += 1;
            if all_expelled.is_empty() {
                continue;
            }
            self.splits += 1;
            for expelled in all_expelled {
                self.rehost_or_fail(&expelled, builds_bare_core);
                self.split_or_fail(expelled, has_one_member);
            }
            return false;
        }
        self.sleepers.note_removals(flow);
        flow.store.forget_changes();
        self.stepped_at = Some(cursor);
        self.stepped = 0;
        self.splits = 0;
        true
    }

    /// Gives a template whose core has failed in its host a new host of its own. A core that has failed even so, with no
    /// member, would fail for each member alone, so its dormant members fail.
    fn rehost_or_fail(&mut self, expelled: &Expelled, was_bare: bool) {
        let Some(template) = expelled.unhosted else { return };
        if !was_bare {
            self.new_subgroup().host(template);
            return;
        }
        for id in self.sleepers.remove_template(template) {
            self.failures.push(expelled.failure.of_member(id));
        }
    }

    /// Puts expelled members in two new subgroups, unless one alone is to blame, or there is no time to find out.
    fn split_or_fail(&mut self, expelled: Expelled, was_alone: bool) {
        let mut members = expelled.members;
        let is_to_blame = members.len() == 1 && (was_alone || expelled.are_over_quota);
        if is_to_blame || self.splits > MAX_SPLITS_PER_INSTANT {
            for member in members {
                self.sleepers.remove(member.id);
                self.failures.push(expelled.failure.of_member(member.id));
            }
            return;
        }
        members.sort_unstable_by_key(|member| (member.template, member.id));
        let upper_half = members.split_off(members.len() / 2);
        for half in [upper_half, members] {
            if !half.is_empty() {
                self.subgroups.push(Subgroup::new(&self.query_group, half));
            }
        }
    }

    /// The members' results for all that was stepped since the last instant. Among nested windows, the templates of those
    /// that skip the instant have no blank in it.
    pub fn emit(&mut self, flow: &mut Dataflow, instant: &Instant, is_wanted: bool) -> Result<GraphResult, Failure> {
        let kind = if is_wanted {
            ResultKind::Quiet
        } else {
            ResultKind::Baseline
        };
        let mut result = GraphResult {
            kind,
            members: std::mem::take(&mut self.failures),
            members_as_of: self.as_of.map_or(BarrierId::START, BarrierId),
            ..GraphResult::default()
        };
        flow.meter.begin_instant();
        let skipping = if flow.plan.is_nested {
            instant.idle_windows.into()
        } else {
            0
        };
        for (number, blank) in self.blanks.iter_mut().enumerate() {
            if self.query_group.templates[number].window >= skipping {
                blank.take(Vec::new(), &mut flow.context(instant.cursor), 0)?;
                result
                    .blanks
                    .push(blank.emit(number as u32, is_wanted, &flow.dictionary));
            }
        }
        let failed_earlier = result.members.len();
        for subgroup in &mut self.subgroups {
            subgroup.emit(is_wanted, &flow.dictionary, &mut result);
        }
        for own in &result.members[failed_earlier..] {
            if !own.failure.is_empty() {
                self.sleepers.remove(own.member);
            }
        }
        self.put_to_sleep(flow.meter.sleeps_from());
        self.subgroups
            .retain_mut(|subgroup| subgroup.release_templates(self.sleepers.sizes()));
        result.members.sort_unstable_by_key(|own| own.member);
        self.has_past = true;
        self.openers.clear();
        Ok(result)
    }

    pub fn rows(&self) -> usize {
        self.subgroups.iter().map(Subgroup::rows).sum()
    }

    /// Whether there was an instant before this one.
    pub fn has_past(&self) -> bool {
        self.has_past
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.sleepers.spill(spill)?;
        self.subgroups.iter_mut().try_for_each(|subgroup| subgroup.spill(spill))
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.has_past, self.joined, self.stepped_at);
        self.openings.archive(archive)?;
        self.sleepers.archive(archive)?;
        let count = archive.exchange(self.subgroups.len())?;
        self.subgroups
            .resize_with(count, || Subgroup::new(&self.query_group, Vec::new()));
        for subgroup in &mut self.subgroups {
            subgroup.archive(archive)?;
        }
        if archive.is_loading() {
            self.unconfirmed = self
                .subgroups
                .iter()
                .flat_map(|subgroup| subgroup.members.keys().copied())
                .collect();
        }
        for blank in &mut self.blanks {
            blank.archive(archive)?;
        }
        Ok(())
    }

    pub fn mark(&self, marks: &mut Marks) {
        for subgroup in &self.subgroups {
            subgroup.mark(marks);
        }
        for blank in &self.blanks {
            blank.mark(marks);
        }
    }
}
