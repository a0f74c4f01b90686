//! The members of a query group, evaluated together. An instant costs nothing for a member that it does not touch.
//!
//! The members begin in one [`Subgroup`], which has one budget. Those whose operators exceed it, or exceed their quotas,
//! are split in two new subgroups, which are built from the tables. So a member fails only when it is alone in its
//! subgroup or has spent its own quota, as it would have with no query group.

mod subgroup;
mod tail;

use crate::dataflow::Dataflow;
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::{Failure, QueryGroupPlan, variant};
use foldhash::HashSet;
use gridtide_instants::{Archive, Departures, Instant, Kept, MemberChange, MembershipUpdate, Openings, keep};
use gridtide_model::{BarrierId, GraphCursor, GraphResult, MemberResult, ResultKind};
use serde::{Deserialize, Serialize};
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

pub(crate) struct Members {
    query_group: Arc<QueryGroupPlan>,
    subgroups: Vec<Subgroup>,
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

    pub fn take_membership_update(&mut self, update: MembershipUpdate, dictionary: &mut Dictionary) {
        self.as_of = self.as_of.max(update.as_of);
        for change in update.entries {
            self.take_change(change, dictionary);
        }
        if update.as_of.is_some() {
            for id in std::mem::take(&mut self.unconfirmed) {
                self.remove(id);
            }
        }
    }

    fn take_change(&mut self, change: MemberChange, dictionary: &mut Dictionary) {
        let id = change.member;
        self.unconfirmed.remove(&id);
        self.departures.cancel(id);
        if change.template.is_none() {
            self.remove(id);
            return;
        }
        if let Some(barrier) = change.leaves_at {
            self.departures.schedule(id, barrier);
        }
        if self.subgroups.iter().any(|subgroup| subgroup.members.contains_key(&id)) {
            return;
        }
        if let Some(change) = self.openings.hold_back(change) {
            self.admit(change, dictionary);
        }
    }

    fn admit(&mut self, change: MemberChange, dictionary: &mut Dictionary) {
        let id = change.member;
        let template = change.template.unwrap_or(u32::MAX) as usize;
        let planned = self.query_group.templates.get(template);
        let Some(mut values) = planned.and_then(|planned| planned.values_of(&change.constants)) else {
            self.failures.push(Failure::misfit().of_member(id));
            return;
        };
        values.push(format!("{id} {}", self.joined));
        self.joined += 1;
        let variant = dictionary.intern(&variant::pack(&values));
        self.add(Member { id, template, variant });
    }

    /// Tells whether it is known which members take part in an instant after this barrier. If so, admits the openers
    /// among them, and removes the others.
    pub fn reach(&mut self, barrier: u64, dictionary: &mut Dictionary) -> bool {
        if self.as_of < Some(barrier) {
            return false;
        }
        while let Some(id) = self.departures.pop_due(barrier) {
            self.remove(id);
        }
        for change in self.openings.take_due(barrier) {
            self.openers.insert(change.member);
            self.admit(change, dictionary);
        }
        true
    }

    pub fn len(&self) -> usize {
        self.subgroups.iter().map(|subgroup| subgroup.members.len()).sum()
    }

    /// Adds a member to the largest subgroup that takes it and has yet to step, or else to a new one.
    fn add(&mut self, member: Member) {
        let unstepped = self.subgroups.iter_mut().skip(self.stepped);
        let fitting = unstepped.filter(|subgroup| subgroup.takes(member.template));
        match fitting.max_by_key(|subgroup| subgroup.members.len()) {
            Some(subgroup) => subgroup.add(member),
            None => self.subgroups.push(Subgroup::new(&self.query_group, vec![member])),
        }
    }

    fn remove(&mut self, id: u32) {
        self.openings.cancel(id);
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
        while let Some(subgroup) = self.subgroups.get_mut(self.stepped) {
            let moment = Moment {
                cursor,
                previous: self.stepped_at.unwrap_or(cursor),
                has_past: self.has_past,
                openers: &self.openers,
            };
            let has_one_member = subgroup.members.len() == 1;
            flow.meter.begin_instant();
            let all_expelled = subgroup.step(flow, moment);
            self.stepped += 1;
            if all_expelled.is_empty() {
                continue;
            }
            self.splits += 1;
            for expelled in all_expelled {
                self.split_or_fail(expelled, has_one_member);
            }
            return false;
        }
        flow.store.forget_changes();
        self.stepped_at = Some(cursor);
        self.stepped = 0;
        self.splits = 0;
        true
    }

    /// Puts expelled members in two new subgroups, unless one alone is to blame, or there is no time to find out.
    fn split_or_fail(&mut self, expelled: Expelled, was_alone: bool) {
        let mut members = expelled.members;
        let is_to_blame = members.len() == 1 && (was_alone || expelled.are_over_quota);
        if is_to_blame || self.splits > MAX_SPLITS_PER_INSTANT {
            self.failures
                .extend(members.iter().map(|member| expelled.failure.of_member(member.id)));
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
        for subgroup in &mut self.subgroups {
            subgroup.emit(is_wanted, &flow.dictionary, &mut result);
        }
        self.subgroups.retain(|subgroup| !subgroup.members.is_empty());
        result.members.sort_unstable_by_key(|own| own.member);
        self.has_past = true;
        self.openers.clear();
        Ok(result)
    }

    pub fn rows(&self) -> usize {
        self.subgroups.iter().map(Subgroup::rows).sum()
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.has_past, self.joined, self.stepped_at);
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
