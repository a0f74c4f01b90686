//! Members that share operators and one budget. The core of each of their templates runs once, and each of a core's
//! rows goes to the tail of the member that it names.
//!
//! When a core or a tail fails, its members are *expelled*, and the others go on.
//!
//! A template that has [sleepers](super::sleepers) has one subgroup for its *host*. The host runs the template's core even
//! while it has no member of it, so that a sleeper can wake without a core being built from the tables.

use super::Member;
use super::tail::Tail;
use crate::circuit::{Circuit, Overrun};
use crate::dataflow::{Context, Dataflow, Scanning};
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::rows::{Delta, Row, consolidate};
use crate::{Failure, QueryGroupPlan};
use gridtide_instants::hashing::{HashMap, HashSet};
use gridtide_instants::{Archive, Kept, Spill, guarded, keep};
use gridtide_language::graph::Emission;
use gridtide_model::{GraphCursor, GraphResult};
use std::sync::Arc;

#[derive(Default)]
struct Tails {
    by_member: HashMap<u32, Tail>,
    /// The members whose tails emit at the next instant.
    due: HashSet<u32>,
    /// What the tails in `by_member` hold together.
    rows: usize,
}

impl Tails {
    fn remove(&mut self, id: u32) -> Option<Tail> {
        let tail = self.by_member.remove(&id)?;
        self.rows -= tail.rows();
        Some(tail)
    }

    /// Adds a tail that has just taken rows, and so emits at the next instant.
    fn insert_due(&mut self, id: u32, tail: Tail) {
        self.rows += tail.rows();
        self.due.insert(id);
        self.by_member.insert(id, tail);
    }
}

pub(super) struct Subgroup {
    query_group: Arc<QueryGroupPlan>,
    /// By id.
    pub members: HashMap<u32, Member>,
    /// By template, the variants of the members that have joined or left since the last step.
    turnover: HashMap<usize, Delta>,
    /// The templates that the subgroup runs, in the order of the circuit's roots.
    templates: Vec<usize>,
    /// The templates, among `templates`, that this subgroup hosts.
    hosted: Vec<usize>,
    /// How many members each template has.
    sizes: HashMap<usize, usize>,
    /// The operators of all the cores. None until the first step.
    circuit: Option<Circuit>,
    tails: Tails,
}

/// When a step takes place.
#[derive(Clone, Copy)]
pub(super) struct Moment<'a> {
    pub cursor: GraphCursor,
    /// The cursor of the step before, which is what the tables were of before their present changes.
    pub previous: GraphCursor,
    /// Whether there was an instant before this one.
    pub has_past: bool,
    /// The members whose first instant this is, and that asked for all their rows in it.
    pub openers: &'a HashSet<u32>,
    /// How many sleepers each template has.
    pub sleepers: &'a [usize],
}

impl Moment<'_> {
    /// Whether a member's rows from before this instant are no news.
    fn has_past_for(self, id: u32) -> bool {
        self.has_past && !self.openers.contains(&id)
    }
}

/// Members that a subgroup could not step.
pub(super) struct Expelled {
    pub members: Vec<Member>,
    pub failure: Failure,
    /// The members have used up their own quotas, so no other is to blame.
    pub are_over_quota: bool,
    /// The template whose core has failed, if the subgroup was its host.
    pub unhosted: Option<usize>,
}

impl Subgroup {
    pub fn new(query_group: &Arc<QueryGroupPlan>, members: Vec<Member>) -> Subgroup {
        let mut subgroup = Subgroup {
            query_group: query_group.clone(),
            members: HashMap::default(),
            turnover: HashMap::default(),
            templates: Vec::new(),
            hosted: Vec::new(),
            sizes: HashMap::default(),
            circuit: None,
            tails: Tails::default(),
        };
        for member in members {
            subgroup.add(member);
        }
        subgroup
    }

    /// Whether a member of this template may join. Once the circuit is wired, no core can be added.
    pub fn takes(&self, template: usize) -> bool {
        self.circuit.is_none() || self.templates.contains(&template)
    }

    fn run_template(&mut self, template: usize) {
        if !self.templates.contains(&template) {
            self.templates.push(template);
        }
    }

    /// Makes this subgroup the host of a template that it takes.
    pub fn host(&mut self, template: usize) {
        self.run_template(template);
        self.hosted.push(template);
    }

    pub fn hosted(&self) -> &[usize] {
        &self.hosted
    }

    /// Stops hosting the templates that have no sleepers, and tells whether the subgroup is still of use.
    pub fn release_templates(&mut self, sleepers: &[usize]) -> bool {
        self.hosted.retain(|template| sleepers[*template] > 0);
        !self.members.is_empty() || !self.hosted.is_empty()
    }

    /// Whether the next step does nothing but build one core, for no member.
    pub fn builds_bare_core(&self) -> bool {
        self.circuit.is_none() && self.members.is_empty() && self.templates.len() == 1
    }

    pub fn has_tail(&self, id: u32) -> bool {
        self.tails.by_member.contains_key(&id)
    }

    /// How many queries' quotas a template's core may use. A host works for the dormant members too.
    fn queries_of(&self, template: usize, moment: Moment) -> usize {
        let members = self.sizes.get(&template).copied().unwrap_or(0);
        if self.hosted.contains(&template) {
            members.max(moment.sleepers[template])
        } else {
            members
        }
    }

    pub fn add(&mut self, member: Member) {
        self.run_template(member.template);
        self.note_turnover(&member, 1);
        *self.sizes.entry(member.template).or_default() += 1;
        self.members.insert(member.id, member);
    }

    pub fn remove(&mut self, id: u32) -> Option<Member> {
        let member = self.members.remove(&id)?;
        self.note_turnover(&member, -1);
        *self.sizes.entry(member.template).or_default() -= 1;
        self.tails.due.remove(&id);
        self.tails.remove(id);
        Some(member)
    }

    fn note_turnover(&mut self, member: &Member, sign: i64) {
        let changes = self.turnover.entry(member.template).or_default();
        changes.push((Row::from_slice(&[member.variant]), sign));
    }

    /// Takes in the tables' changes. Newcomers first get the rows from before those changes.
    pub fn step(&mut self, flow: &mut Dataflow, moment: Moment) -> Vec<Expelled> {
        let mut expelled = Vec::new();
        if self.circuit.is_none() {
            expelled.extend(self.pass(flow, moment, Scanning::Before));
        }
        while !self.turnover.is_empty() {
            expelled.extend(self.pass(flow, moment, Scanning::Nothing));
        }
        expelled.extend(self.pass(flow, moment, Scanning::Changes));
        expelled
    }

    /// Steps the cores once, and gives their rows to the tails. Only [`Scanning::Changes`] moves time and the tables on.
    /// Any other pass lets members join and leave, and so has rows for newcomers alone.
    fn pass(&mut self, flow: &mut Dataflow, moment: Moment, scanning: Scanning) -> Vec<Expelled> {
        let rows_besides = flow.rows();
        let turnover = std::mem::take(&mut self.turnover).into_iter();
        let cursor = if scanning == Scanning::Changes {
            moment.cursor
        } else {
            moment.previous
        };
        let mut context = Context {
            members: turnover
                .map(|(template, changes)| (template, consolidate(changes)))
                .collect(),
            scanning,
            ..flow.context(cursor)
        };
        let sizes: Vec<usize> = self
            .templates
            .iter()
            .map(|template| self.queries_of(*template, moment))
            .collect();
        let circuit = self
            .circuit
            .get_or_insert_with(|| circuit_of(&self.templates, &self.query_group));
        let outcomes = circuit.step_each(&mut context, rows_besides + self.tails.rows, &sizes);
        let mut expelled = self.expel_failed_cores(&outcomes);

        let mut shares = Vec::new();
        for (variant, rows) in outcomes.into_iter().flatten().flat_map(by_variant) {
            let id = Member::id_in(context.dictionary.text(variant));
            // The rows of a member that has left are being taken back.
            if self.members.get(&id).is_some_and(|member| member.variant == variant) {
                shares.push((id, rows));
            }
        }
        if scanning == Scanning::Changes {
            // Even with no rows an opener may have a result, such as a count of 0.
            shares.extend(moment.openers.iter().map(|id| (*id, Delta::new())));
        }
        expelled.extend(self.feed_tails(shares, &mut context, moment, rows_besides));
        expelled
    }

    /// Expels the members of the templates whose cores have no output, and wires the other cores without those.
    fn expel_failed_cores(&mut self, outcomes: &[Result<Delta, Overrun>]) -> Vec<Expelled> {
        let mut expelled = Vec::new();
        if outcomes.iter().all(Result::is_ok) {
            return expelled;
        }
        let mut kept_roots = Vec::new();
        for (root, template) in std::mem::take(&mut self.templates).into_iter().enumerate() {
            let Err(overrun) = &outcomes[root] else {
                kept_roots.push(root);
                self.templates.push(template);
                continue;
            };
            let of_template = self.members.values().filter(|member| member.template == template);
            let ids: Vec<u32> = of_template.map(|member| member.id).collect();
            expelled.push(Expelled {
                members: ids.into_iter().filter_map(|id| self.remove(id)).collect(),
                failure: overrun.failure.clone(),
                are_over_quota: overrun.spent_by == Some(root),
                unhosted: self.hosted.contains(&template).then_some(template),
            });
            self.hosted.retain(|hosted| *hosted != template);
            self.turnover.remove(&template);
        }
        let mut circuit = circuit_of(&self.templates, &self.query_group);
        circuit.take_over(self.circuit.take().unwrap_or_default(), &kept_roots);
        self.circuit = Some(circuit);
        expelled
    }

    /// Gives members their shares of their cores' rows, and expels those whose tails fail.
    fn feed_tails(
        &mut self,
        shares: Vec<(u32, Delta)>,
        context: &mut Context,
        moment: Moment,
        rows_besides: usize,
    ) -> Vec<Expelled> {
        let mut expelled = Vec::new();
        // A limit that all members share may stop many tails at once. They are tried again together.
        let mut unlucky: Option<Expelled> = None;
        for (id, rows) in shares {
            context.meter.begin_quota(1);
            let Err(failure) = guarded(|| self.feed_tail(id, rows, context, moment, rows_besides)) else {
                continue;
            };
            let one = Expelled {
                members: Vec::from_iter(self.remove(id)),
                failure,
                are_over_quota: context.meter.is_over_quota(),
                unhosted: None,
            };
            context.meter.forgive();
            match &mut unlucky {
                _ if one.are_over_quota => expelled.push(one),
                Some(others) => others.members.extend(one.members),
                None => unlucky = Some(one),
            }
        }
        context.meter.end_quota();
        expelled.extend(unlucky);
        expelled
    }

    fn feed_tail(
        &mut self,
        id: u32,
        rows: Delta,
        context: &mut Context,
        moment: Moment,
        rows_besides: usize,
    ) -> Result<(), Failure> {
        let Some(member) = self.members.get(&id) else {
            return Ok(());
        };
        let has_past = moment.has_past_for(id);
        let mut tail = match self.tails.remove(id) {
            Some(tail) => tail,
            None => Tail::blank(&self.query_group.templates[member.template], has_past, context)?,
        };
        tail.take(rows, context, rows_besides + self.rows())?;
        if context.scanning != Scanning::Changes && has_past {
            tail.settle(context.dictionary)?;
        }
        self.tails.insert_due(id, tail);
        Ok(())
    }

    /// Adds to `result` each member's result that differs from the blank of its template.
    pub fn emit(&mut self, is_wanted: bool, dictionary: &Dictionary, result: &mut GraphResult) {
        for id in std::mem::take(&mut self.tails.due) {
            let template = self.members[&id].template;
            let Ok(place) = result
                .blanks
                .binary_search_by_key(&template, |blank| blank.member as usize)
            else {
                // The member's window skips this instant.
                self.tails.due.insert(id);
                continue;
            };
            let Some(tail) = self.tails.by_member.get_mut(&id) else {
                continue;
            };
            self.tails.rows -= tail.rows();
            let own = tail.emit(id, is_wanted, dictionary);
            self.tails.rows += tail.rows();
            let blank = &result.blanks[place];
            if !own.failure.is_empty() {
                self.remove(id);
            } else if tail.is_drained() {
                self.tails.remove(id);
            } else if self.query_group.templates[template].emission == Emission::Whole && own.table != blank.table {
                // RSTREAM repeats the result at every instant, even if nothing changes.
                self.tails.due.insert(id);
            }
            if own.kind != blank.kind || own.table != blank.table || own.failure != blank.failure {
                result.members.push(own);
            }
        }
    }

    pub fn rows(&self) -> usize {
        self.tails.rows + self.circuit.as_ref().map_or(0, |circuit| circuit.rows)
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        self.circuit.as_mut().map_or(Ok(()), |circuit| circuit.spill(spill))
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        keep!(archive, self.templates, self.turnover);
        archive.keep_each(&mut self.members)?;
        if archive.is_loading() {
            for member in self.members.values() {
                *self.sizes.entry(member.template).or_default() += 1;
            }
        }
        if archive.exchange(self.circuit.is_some())? {
            let circuit = self
                .circuit
                .get_or_insert_with(|| circuit_of(&self.templates, &self.query_group));
            circuit.archive(archive)?;
        }
        keep!(archive, self.tails.due, self.tails.rows);
        let ids: Vec<u32> = self.tails.by_member.keys().copied().collect();
        for id in archive.exchange(ids)? {
            let template = &self.query_group.templates[self.members[&id].template];
            let tail = self.tails.by_member.entry(id).or_insert_with(|| Tail::new(template));
            tail.archive(archive)?;
        }
        Ok(())
    }

    pub fn mark(&self, marks: &mut Marks) {
        if let Some(circuit) = &self.circuit {
            circuit.mark(marks);
        }
        marks.mark(self.members.values().map(|member| &member.variant));
        marks.mark(self.turnover.values().flatten().flat_map(|(row, _)| row));
        for tail in self.tails.by_member.values() {
            tail.mark(marks);
        }
    }
}

fn circuit_of(templates: &[usize], query_group: &QueryGroupPlan) -> Circuit {
    Circuit::shared(
        templates
            .iter()
            .map(|template| &query_group.templates[*template].pieces.core),
    )
}

/// The changes to a core's rows by their first column, which is a member's variant, and without that column.
fn by_variant(changes: Delta) -> HashMap<TermId, Delta> {
    let mut shares: HashMap<TermId, Delta> = HashMap::default();
    for (row, copies) in consolidate(changes) {
        shares.entry(row[0]).or_default().push((row[1..].into(), copies));
    }
    shares
}
