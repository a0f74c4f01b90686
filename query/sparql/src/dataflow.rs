//! A plan's operators with the terms and tables that they share.

use crate::circuit::Circuit;
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::expression::Number;
use crate::meter::Meter;
use crate::nested_triples::NestedTriples;
use crate::plan::Relation;
use crate::rows::Delta;
use crate::store::Store;
use crate::{Budget, Failure, Plan};
use gridtide_cells::Territory;
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept, Spiller, Visit};
use gridtide_model::{GraphCursor, Millis};
use std::sync::Arc;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// What a triple pattern gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scanning {
    /// What its table has gained and lost.
    Changes,
    /// All that its table held before those changes, for operators that are new.
    Before,
    Nothing,
}

/// What operators work with at one instant.
pub(crate) struct Context<'a> {
    pub plan: &'a Plan,
    pub dictionary: &'a mut Dictionary,
    pub store: &'a Store,
    pub meter: &'a Meter,
    pub time: Millis,
    /// The seed of this instant's random values.
    pub seed: u64,
    pub territory: Option<Territory>,
    /// Which share of a partitioned query's keys the operators have, from 0.
    pub share: u32,
    pub shares: u32,
    /// Rows from other operators: what runners reported to a gatherer, or a member's share of a core's rows.
    pub reported: Delta,
    pub scanning: Scanning,
    /// In a query group: by template, the variants of the members that join or leave in this step.
    pub members: HashMap<usize, Delta>,
    /// The changes to the rows that match each of the plan's stars.
    pub stars: &'a mut [Delta],
    /// The terms of the lowest counts, once this step has needed them.
    pub small_counts: [TermId; 32],
}

impl Context<'_> {
    /// Interns a term that an operator has made, and counts it against the budget.
    pub fn intern(&mut self, stored: &str) -> Result<TermId, Failure> {
        let before = self.dictionary.bytes();
        let term = self.dictionary.intern(stored);
        self.meter.grow(self.dictionary.bytes() - before)?;
        Ok(term)
    }

    #[inline]
    pub fn intern_count(&mut self, count: i64) -> Result<TermId, Failure> {
        let known = self.small_counts.get(count as usize).copied().unwrap_or_default();
        if known.is_bound() {
            return Ok(known);
        }
        let term = self.intern(&Number::whole(count).stored())?;
        if let Some(known) = self.small_counts.get_mut(count as usize) {
            *known = term;
        }
        Ok(term)
    }
}

pub(crate) struct Dataflow {
    pub plan: Arc<Plan>,
    pub dictionary: Dictionary,
    pub store: Store,
    /// For each of the plan's stars, the changes to its rows since the last step.
    pub stars: Vec<Delta>,
    pub meter: Meter,
    pub territory: Option<Territory>,
    /// Which share of a partitioned query's keys the operators have, from 0.
    pub share: u32,
    pub shares: u32,
    /// What the runner or gatherer that owns this dataflow holds besides, in rows.
    pub other_rows: usize,
    /// None if there is nowhere to spill to.
    pub spiller: Option<Spiller>,
    circuit: Circuit,
    seed: u64,
}

impl Dataflow {
    /// `root` is the plan's whole, or a part of its partition.
    pub fn new(plan: &Arc<Plan>, root: &Relation, budget: Budget) -> Dataflow {
        Dataflow {
            circuit: Circuit::new(root),
            ..Dataflow::without_operators(plan, budget)
        }
    }

    pub fn without_operators(plan: &Arc<Plan>, budget: Budget) -> Dataflow {
        let windows = plan.query.windows.len();
        let timed_windows = if plan.reads.has_times { windows } else { 0 };
        let mut store = Store::new(plan.graph_count(), timed_windows, budget.packs_from);
        if plan.is_nested {
            store.nested = Some(NestedTriples::new(windows, plan.reads.has_times));
        }
        Dataflow {
            plan: plan.clone(),
            dictionary: plan.constants.clone(),
            store,
            stars: Vec::new(),
            meter: Meter::new(budget, plan.width()),
            territory: Some(Territory::NEW_YORK),
            share: 0,
            shares: 1,
            other_rows: 0,
            spiller: None,
            circuit: Circuit::default(),
            seed: xxh3_64(plan.query.text.trim().as_bytes()),
        }
    }

    pub fn rows(&self) -> usize {
        self.other_rows + self.circuit.rows + self.store.rows()
    }

    pub fn check_memory(&self) -> Result<(), Failure> {
        self.meter.hold(self.rows(), self.dictionary.bytes())
    }

    /// Spills if the memory calls for it, and tells whether it may have. The owner holds `own_bytes` besides `other_rows`,
    /// and offers its own parts by `visit_own`.
    #[inline]
    pub fn relieve(&mut self, own_bytes: usize, visit_own: Visit) -> Result<bool, Failure> {
        let held = self.meter.bytes_of(self.rows()) + self.dictionary.bytes() + own_bytes;
        let Some(spiller) = self.spiller.as_mut().filter(|spiller| spiller.is_concerned(held)) else {
            return Ok(false);
        };
        spiller.relieve(held, &mut |spill| {
            self.dictionary.spill(spill)?;
            self.store.spill(spill)?;
            self.circuit.spill(spill)?;
            visit_own(spill)
        })?;
        Ok(true)
    }

    pub fn context(&mut self, cursor: GraphCursor) -> Context<'_> {
        let instant = [
            cursor.events.to_le_bytes(),
            cursor.time.0.to_le_bytes(),
            u64::from(cursor.serial).to_le_bytes(),
        ];
        Context {
            plan: &self.plan,
            dictionary: &mut self.dictionary,
            store: &self.store,
            meter: &self.meter,
            time: cursor.time,
            seed: xxh3_64_with_seed(instant.as_flattened(), self.seed),
            territory: self.territory,
            share: self.share,
            shares: self.shares,
            reported: Delta::new(),
            scanning: Scanning::Changes,
            members: HashMap::default(),
            stars: &mut self.stars,
            small_counts: Default::default(),
        }
    }

    /// Passes the store's changes, or what was reported, through the operators.
    pub fn step(&mut self, cursor: GraphCursor, reported: Delta) -> Result<Delta, Failure> {
        let mut circuit = std::mem::take(&mut self.circuit);
        let rows_besides = self.rows();
        let mut context = self.context(cursor);
        context.reported = reported;
        context.meter.begin_quota(1);
        let changes = circuit.step(&mut context, rows_besides);
        context.meter.end_quota();
        self.circuit = circuit;
        self.store.forget_changes();
        Ok(changes?.pop().unwrap_or_default())
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        let has_spilled = archive.exchange(self.spiller.as_ref().is_some_and(|spiller| spiller.has_spilled))?;
        if let Some(spiller) = &mut self.spiller {
            spiller.has_spilled = has_spilled;
        }
        self.dictionary.archive(archive)?;
        self.store.archive(archive)?;
        self.circuit.archive(archive)
    }

    /// Frees unused terms from time to time. `mark_own` marks the terms that the owner holds. `own_rows` is how many
    /// rows it walks besides `other_rows`.
    pub fn sweep(&mut self, own_rows: usize, mark_own: impl FnOnce(&mut Marks)) {
        let rows = own_rows + self.rows();
        let terms_read = self
            .dictionary
            .sweep_if_due(rows, self.meter.least_swept_bytes(), |marks| {
                self.store.mark(marks);
                self.circuit.mark(marks);
                mark_own(marks);
            });
        self.meter.note_chores(terms_read / 8);
    }
}
