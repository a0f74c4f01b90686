//! Members that share operators and one budget. The core of each of their templates runs once, and each of a core's
//! rows goes to the tails of the members whose constants it fits.

use super::tail::Tail;
use super::{Member, PredicateIndex};
use crate::circuit::Circuit;
use crate::dataflow::{Context, Dataflow, Scanning};
use crate::dictionary::{Dictionary, Marks};
use crate::operators::Side;
use crate::packed::Held;
use crate::plan::{Template, Test};
use crate::rows::{Delta, Row, consolidate};
use crate::{Failure, QueryGroupPlan};
use foldhash::{HashMap, HashSet};
use gridtide_instants::{Archive, Kept, keep};
use gridtide_language::graph::Emission;
use gridtide_model::{GraphCursor, GraphResult};
use std::sync::Arc;

/// The present rows of one template's core, kept for the members that join later.
struct Core {
    /// An index into the query group's templates.
    template: usize,
    /// Keyed by the terms that must be the same as a member's constants.
    held: Side,
}

impl Core {
    fn apply(&mut self, changes: &Delta, packs_from: usize) {
        for (row, copies) in changes {
            let key = self.held.key.pick(row);
            self.held.add(key, row.clone(), Held::copies(*copies), packs_from);
        }
    }

    /// The held rows that newcomers want, and perhaps some that they do not.
    fn rows_for_newcomers(
        &mut self,
        template: &Template,
        predicate_index: &PredicateIndex,
        context: &Context,
    ) -> Result<Delta, Failure> {
        // A member has no key if the dictionary lacks one of its constants, and then no row can fit it.
        let key_of = |id: &u32| -> Option<Row> {
            let constants = &predicate_index.get(*id).constants;
            let tested = template.lifted.tests.iter().zip(constants);
            let same = tested.filter(|(test, _)| matches!(test, Test::Same));
            same.map(|(_, constant)| context.dictionary.find(constant)).collect()
        };
        let newcomers = predicate_index.newcomers(self.template);
        let keys: HashSet<Row> = newcomers.iter().filter_map(key_of).collect();
        let mut rows = Delta::new();
        for key in keys {
            self.held.each(&key, |row, held| {
                rows.push((row.into(), held.copies));
                context.meter.step(rows.len())
            })?;
        }
        Ok(rows)
    }
}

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
    pub predicate_index: PredicateIndex,
    /// One for each template that the subgroup runs, in the order of the circuit's roots.
    cores: Vec<Core>,
    /// The operators of all the cores. None until the first step.
    circuit: Option<Circuit>,
    tails: Tails,
}

impl Subgroup {
    pub fn new(query_group: &Arc<QueryGroupPlan>, members: Vec<Member>) -> Subgroup {
        let mut subgroup = Subgroup {
            query_group: query_group.clone(),
            predicate_index: PredicateIndex::new(query_group),
            cores: Vec::new(),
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
        self.circuit.is_none() || self.has_core(template)
    }

    fn has_core(&self, template: usize) -> bool {
        self.cores.iter().any(|core| core.template == template)
    }

    pub fn add(&mut self, member: Member) {
        self.add_core(member.template);
        self.predicate_index.add(member);
    }

    fn add_core(&mut self, template: usize) {
        if self.has_core(template) {
            return;
        }
        let lifted = &self.query_group.templates[template].lifted;
        let tested = lifted.core.variables.iter().zip(&lifted.tests);
        let same = tested.filter(|(_, test)| matches!(test, Test::Same));
        let keys: Vec<_> = same.map(|(column, _)| *column).collect();
        let held = Side::new(&keys, &lifted.core.variables, false);
        self.cores.push(Core { template, held });
    }

    pub fn remove(&mut self, id: u32) {
        self.predicate_index.remove(id);
        self.tails.due.remove(&id);
        self.tails.remove(id);
    }

    /// Takes in the tables' changes. Newcomers first get the rows from before those changes.
    pub fn step(&mut self, flow: &mut Dataflow, cursor: GraphCursor, has_past: bool) -> Result<(), Failure> {
        let is_new = self.circuit.is_none();
        let has_newcomers = |core: &Core| self.predicate_index.has_newcomers(core.template);
        if is_new || self.cores.iter().any(has_newcomers) {
            let scanning = if is_new { Scanning::Before } else { Scanning::Nothing };
            self.pass(flow, cursor, scanning, has_past)?;
            self.predicate_index.forget_newcomers();
        }
        self.pass(flow, cursor, Scanning::Changes, has_past)
    }

    /// Steps the cores once, and gives their rows to the tails. [`Scanning::Changes`] serves every member with the
    /// cores' changes. Any other pass serves only the newcomers, with the rows that the cores hold.
    fn pass(
        &mut self,
        flow: &mut Dataflow,
        cursor: GraphCursor,
        scanning: Scanning,
        has_past: bool,
    ) -> Result<(), Failure> {
        let Subgroup {
            query_group,
            predicate_index,
            cores,
            circuit,
            tails,
        } = self;
        let circuit = circuit.get_or_insert_with(|| circuit_of(cores, query_group));
        let rows_besides = flow.rows() + held_rows(cores);
        let is_for_newcomers = scanning != Scanning::Changes;
        let mut context = Context {
            predicate_index: Some(predicate_index),
            scanning,
            ..flow.context(cursor)
        };
        let changes_by_core = circuit.step(&mut context, rows_besides + tails.rows)?;
        for (core, changes) in cores.iter_mut().zip(changes_by_core) {
            let template = &query_group.templates[core.template];
            let mut changes = consolidate(changes);
            core.apply(&changes, context.meter.packs_from());
            if is_for_newcomers {
                changes = core.rows_for_newcomers(template, predicate_index, &context)?;
            }
            let hidden = template.lifted.tests.len();
            let is_served = |id: u32| !is_for_newcomers || predicate_index.newcomers(core.template).contains(&id);
            let shares = fan_out(changes, hidden, predicate_index, core.template, is_served, &mut context)?;
            for (id, rows) in shares {
                let mut tail = match tails.remove(id) {
                    Some(tail) => tail,
                    None => Tail::blank(template, has_past, &mut context)?,
                };
                tail.take(rows, &mut context, rows_besides + circuit.rows + tails.rows)?;
                if is_for_newcomers && has_past {
                    tail.settle(context.dictionary)?;
                }
                tails.insert_due(id, tail);
            }
        }
        Ok(())
    }

    /// Adds to `result` each member's result that differs from the blank of its template.
    pub fn emit(&mut self, is_wanted: bool, dictionary: &Dictionary, result: &mut GraphResult) {
        for id in std::mem::take(&mut self.tails.due) {
            let template = self.predicate_index.get(id).template;
            let Some(tail) = self.tails.by_member.get_mut(&id) else {
                continue;
            };
            self.tails.rows -= tail.rows();
            let own = tail.emit(id, is_wanted, dictionary);
            self.tails.rows += tail.rows();
            let blank = &result.blanks[template];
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
        held_rows(&self.cores) + self.tails.rows + self.circuit.as_ref().map_or(0, |circuit| circuit.rows)
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        let templates: Vec<usize> = self.cores.iter().map(|core| core.template).collect();
        for template in archive.exchange(templates)? {
            self.add_core(template);
        }
        for core in &mut self.cores {
            core.held.archive(archive)?;
        }
        self.predicate_index.archive(archive)?;
        if archive.exchange(self.circuit.is_some())? {
            let circuit = self
                .circuit
                .get_or_insert_with(|| circuit_of(&self.cores, &self.query_group));
            circuit.archive(archive)?;
        }
        keep!(archive, self.tails.due, self.tails.rows);
        let ids: Vec<u32> = self.tails.by_member.keys().copied().collect();
        for id in archive.exchange(ids)? {
            let template = &self.query_group.templates[self.predicate_index.get(id).template];
            let tail = self.tails.by_member.entry(id).or_insert_with(|| Tail::new(template));
            tail.archive(archive)?;
        }
        Ok(())
    }

    pub fn mark(&self, marks: &mut Marks) {
        if let Some(circuit) = &self.circuit {
            circuit.mark(marks);
        }
        for core in &self.cores {
            core.held.mark(marks);
        }
        for tail in self.tails.by_member.values() {
            tail.mark(marks);
        }
    }
}

fn held_rows(cores: &[Core]) -> usize {
    cores.iter().map(|core| core.held.rows()).sum()
}

fn circuit_of(cores: &[Core], query_group: &QueryGroupPlan) -> Circuit {
    let templates = &query_group.templates;
    Circuit::shared(cores.iter().map(|core| &templates[core.template].lifted.core))
}

/// Each served member's share of `changes`, without the first `hidden` columns, which say whom a row is for.
fn fan_out(
    changes: Delta,
    hidden: usize,
    predicate_index: &PredicateIndex,
    template: usize,
    is_served: impl Fn(u32) -> bool,
    context: &mut Context,
) -> Result<HashMap<u32, Delta>, Failure> {
    let mut by_hidden_terms: HashMap<Row, Delta> = HashMap::default();
    for (row, copies) in changes {
        let rows = by_hidden_terms.entry(row[..hidden].into()).or_default();
        rows.push((row[hidden..].into(), copies));
    }
    let mut shares: HashMap<u32, Delta> = HashMap::default();
    let mut rows_given = 0;
    for (terms, rows) in by_hidden_terms {
        for id in predicate_index.wanting(template, &terms, context)? {
            if !is_served(id) {
                continue;
            }
            rows_given += rows.len();
            context.meter.steps(rows.len(), rows_given)?;
            shares.entry(id).or_default().extend_from_slice(&rows);
        }
    }
    Ok(shares)
}
