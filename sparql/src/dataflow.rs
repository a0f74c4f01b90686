//! A plan's operators with the terms and tables that they share.

use crate::budget::Meter;
use crate::dictionary::{Dictionary, Marks, TermId};
use crate::operators::{Operator, build};
use crate::plan::Relation;
use crate::rows::Delta;
use crate::store::Store;
use crate::{Budget, Failure, Plan};
use gridtide_engine::{Millis, Territory};
use gridtide_proto::internal::GraphCursor;
use std::sync::Arc;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// What operators work with at one instant.
pub(crate) struct Context<'a> {
    pub plan: &'a Plan,
    pub dictionary: &'a mut Dictionary,
    pub store: &'a Store,
    pub meter: &'a Meter,
    pub time: Millis,
    /// For random values.
    pub seed: u64,
    pub territory: Option<Territory>,
    pub share: u32,
    pub shares: u32,
    pub reported: Delta,
}

impl Context<'_> {
    /// For a term that an operator has made.
    pub fn intern(&mut self, stored: &str) -> Result<TermId, Failure> {
        let before = self.dictionary.bytes();
        let term = self.dictionary.intern(stored);
        self.meter.grow(self.dictionary.bytes() - before).map(|()| term)
    }
}

pub(crate) struct Dataflow {
    pub plan: Arc<Plan>,
    pub dictionary: Dictionary,
    pub store: Store,
    pub meter: Meter,
    pub territory: Option<Territory>,
    /// Which share of the keys it has, and of how many.
    pub share: (u32, u32),
    /// What its owner holds, in rows.
    pub other_rows: usize,
    /// Each after its inputs, and with their number.
    operators: Vec<(Box<dyn Operator>, usize)>,
    operator_rows: usize,
    seed: u64,
}

impl Dataflow {
    /// `root` is the plan's whole, or a part of its partition.
    pub fn new(plan: &Arc<Plan>, root: &Relation, budget: Budget) -> Dataflow {
        let (mut operators, mut pending) = (Vec::new(), vec![root]);
        gridtide_language::graph::with_deep_stack(|| {
            while let Some(relation) = pending.pop() {
                operators.push((build(relation), relation.inputs.len()));
                pending.extend(&relation.inputs);
            }
        });
        operators.reverse();
        Dataflow {
            plan: plan.clone(),
            dictionary: plan.constants.clone(),
            store: Store::new(plan.graph_names.len(), if plan.reads.has_times { plan.query.windows.len() } else { 0 }),
            meter: Meter::new(budget, plan.width()),
            territory: Some(Territory::NEW_YORK),
            share: (0, 1),
            other_rows: 0,
            operators,
            operator_rows: 0,
            seed: xxh3_64(plan.query.text.trim().as_bytes()),
        }
    }

    fn rows(&self) -> usize {
        self.other_rows + self.operator_rows + self.store.len() / 4
    }

    pub fn check_memory(&self) -> Result<(), Failure> {
        self.meter.hold(self.rows(), self.dictionary.bytes())
    }

    /// Passes the store's changes, or what was reported, through the operators.
    pub fn step(&mut self, cursor: GraphCursor, reported: Delta) -> Result<Delta, Failure> {
        let (rows_besides, mut deltas) = (self.rows() - self.operator_rows, Vec::<Delta>::new());
        let instant = [cursor.events.to_le_bytes(), cursor.time.to_le_bytes(), u64::from(cursor.serial).to_le_bytes()];
        let mut context = Context {
            plan: &self.plan,
            dictionary: &mut self.dictionary,
            store: &self.store,
            meter: &self.meter,
            time: Millis(cursor.time),
            seed: xxh3_64_with_seed(instant.as_flattened(), self.seed),
            territory: self.territory,
            share: self.share.0,
            shares: self.share.1,
            reported,
        };
        for (operator, inputs) in &mut self.operators {
            let (first, rows_before, waiting) =
                (deltas.len() - *inputs, operator.rows(), deltas.iter().map(Vec::len).sum::<usize>());
            self.meter.hold(rows_besides + self.operator_rows + waiting, context.dictionary.bytes())?;
            let output = operator.apply(&mut deltas[first..], &mut context)?;
            self.meter.steps(output.len(), output.len())?;
            self.operator_rows = self.operator_rows + operator.rows() - rows_before;
            deltas.truncate(first);
            deltas.push(output);
        }
        self.store.forget_changes();
        Ok(deltas.pop().unwrap_or_default())
    }

    /// Frees terms from time to time. `mark_own` marks those that its owner holds.
    pub fn sweep(&mut self, mark_own: impl FnOnce(&mut Marks)) {
        self.dictionary.sweep_if_due(self.other_rows + self.operator_rows, |marks| {
            self.store.mark(marks);
            self.operators.iter().for_each(|(operator, _)| operator.mark(marks));
            mark_own(marks);
        });
    }
}
