//! One graph query or one query group on one worker: its tables and operators, moved from instant to instant.

use crate::contents::Contents;
use crate::dataflow::Dataflow;
use crate::dictionary::Dictionary;
use crate::emitter::{Emitter, encode};
use crate::query_group::Members;
use crate::rows::{Bag, Delta, ROW_BYTES, as_rows, consolidate};
use crate::triples::Triples;
use crate::{MembershipUpdate, Plan, QueryGroupPlan};
use gridtide_instants::{
    Archive, Budget, Evaluator, Failure, Instant, Items, Kept, Occasion, Pause, Schedule, SpillStore, Spiller, Start,
    guarded,
};
use gridtide_language::{Geography, parse_geography};
use gridtide_model::{GraphResult, ResultKind, WindowSize};
use gridtide_rdf::statics::StaticGraph;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Windows fill in pieces of at most this many triples, and between those the thread's other jobs have their turns.
const FILLING_PIECE: u64 = 1024;

/// What becomes of the changes to the rows.
enum Output {
    Results(Emitter),
    /// A runner of a partitioned query reports its changes, for the [`Gatherer`](crate::Gatherer) to merge.
    Changes,
    Members(Box<Members>),
}

pub struct GraphEvaluator {
    contents: Contents,
    flow: Dataflow,
    output: Output,
    /// The most triples that go into the tables at once.
    piece: u64,
    /// What the pieces of an instant have changed: all but the latest, and the latest.
    pending: Bag,
    latest: Delta,
    /// The version of the static graphs when the query version began.
    first_statics: u64,
    /// The version of the static graphs that was last supplied.
    statics: Option<u64>,
    /// The grid setting from which `flow.territory` was parsed.
    grid: String,
}

impl GraphEvaluator {
    pub fn new(plan: &Arc<Plan>, start: &Start, budget: Budget) -> GraphEvaluator {
        let (root, output) = match &plan.partition {
            Some(partition) if start.shares > 1 => (&partition.local, Output::Changes),
            _ => (&plan.whole, Output::Results(Emitter::new(plan))),
        };
        let stars = plan.stars(start.shares);
        let mut flow = Dataflow::new(plan, stars.map_or(root, |stars| &stars.root), budget);
        flow.stars = vec![Delta::new(); stars.map_or(0, |stars| stars.all.len())];
        flow.share = start.share;
        flow.shares = start.shares.max(1);
        GraphEvaluator::with(flow, output, start)
    }

    /// An evaluator for a query group, which has no members yet.
    pub fn shared(query_group: &Arc<QueryGroupPlan>, start: &Start, budget: Budget) -> GraphEvaluator {
        let flow = Dataflow::without_operators(&query_group.plan, budget);
        let members = Box::new(Members::new(query_group));
        GraphEvaluator::with(flow, Output::Members(members), start)
    }

    fn with(flow: Dataflow, output: Output, start: &Start) -> GraphEvaluator {
        GraphEvaluator {
            contents: Contents::new(&flow.plan, flow.plan.stars(flow.shares)),
            piece: if flow.plan.is_incremental() {
                flow.meter.piece()
            } else {
                u64::MAX
            },
            pending: Bag::default(),
            latest: Delta::new(),
            flow,
            output,
            first_statics: start.statics,
            statics: None,
            grid: String::new(),
        }
    }

    /// A new member of the query group takes part from the next instant on, as if it had always been there.
    pub fn take_membership_update(&mut self, update: MembershipUpdate) -> Result<(), Failure> {
        match &mut self.output {
            Output::Members(members) => guarded(|| {
                members.take_membership_update(update, &mut self.flow);
                Ok(())
            }),
            _ => Err(Failure("only a query group has members".to_owned())),
        }
    }

    /// Completes a version of the static graphs, after any parts of it.
    pub fn finish_supply(&mut self, version: u64) -> Result<(), Failure> {
        self.statics = Some(version);
        guarded(|| self.contents.finish_loading(&mut self.flow))
    }

    /// For each graph that it has, its versions are changes to what came before, unless one is whole.
    pub fn supply_part(&mut self, graphs: &BTreeMap<String, StaticGraph>) -> Result<(), Failure> {
        self.flow.meter.begin_instant();
        guarded(|| self.contents.load(graphs, &mut self.flow))
    }

    /// The version of the static graphs that was last supplied.
    pub fn statics(&self) -> Option<u64> {
        self.statics
    }

    /// How many terms the evaluator holds.
    pub fn terms(&self) -> usize {
        self.flow.dictionary.len()
    }

    /// How many members of a query group are held only as packed records.
    pub fn dormant_members(&self) -> usize {
        match &self.output {
            Output::Members(members) => members.dormant(),
            Output::Results(_) | Output::Changes => 0,
        }
    }

    /// The memory that the packed records of a query group's members take.
    fn record_bytes(&self) -> usize {
        match &self.output {
            Output::Members(members) => members.record_bytes(),
            Output::Results(_) | Output::Changes => 0,
        }
    }

    /// What a query group's subgroups hold. Each has a budget of its own, so that is not among the dataflow's rows.
    fn subgroup_rows(&self) -> usize {
        match &self.output {
            Output::Members(members) => members.rows(),
            Output::Results(_) | Output::Changes => 0,
        }
    }

    /// Tells the dataflow what is held besides it.
    fn count_rows(&mut self, schedule: &Schedule<Triples>) {
        let result_rows = match &self.output {
            Output::Results(emitter) => emitter.rows(),
            Output::Changes | Output::Members(_) => 0,
        };
        let source_rows: usize = schedule.sources.iter().map(|source| as_rows(source.bytes())).sum();
        self.flow.other_rows =
            self.contents.rows() + result_rows + self.pending.len() + self.latest.len() + source_rows;
    }

    fn relieve(&mut self, schedule: &mut Schedule<Triples>) -> Kept {
        let own_bytes = self.flow.meter.bytes_of(self.subgroup_rows()) + self.record_bytes();
        let may_have_spilled = self.flow.relieve(own_bytes, &mut |spill| {
            for source in &mut schedule.sources {
                source.spill_events(spill)?;
                source.items.spill(spill)?;
            }
            self.contents.spill(spill)?;
            match &mut self.output {
                Output::Members(members) => members.spill(spill),
                Output::Results(_) | Output::Changes => Ok(()),
            }
        })?;
        if may_have_spilled {
            self.count_rows(schedule);
        }
        Ok(())
    }

    /// Moves the tables towards an instant, by at most `piece` triples of each window.
    fn move_tables(&mut self, schedule: &Schedule<Triples>, instant: &Instant, piece: u64) -> Result<(), Failure> {
        self.flow.meter.begin_instant();
        if let Some(nested) = &mut self.flow.store.nested {
            let holds = nested.towards(&instant.holds, piece);
            self.contents.applied.clone_from_slice(&holds);
            return nested.show(&holds, &schedule.sources[0].items, &self.flow.meter);
        }
        let holds = self.contents.towards(&instant.holds, piece);
        self.contents.show(&holds, Some(schedule), piece, &mut self.flow)
    }

    /// `gt:cell` uses the grid of the query's first stream.
    fn follow_grid(&mut self, schedule: &Schedule<Triples>) {
        let grid = &schedule.sources[0].grid;
        if *grid != self.grid {
            self.grid.clone_from(grid);
            self.flow.territory = if let Ok(Geography::Grid(territory)) = parse_geography(grid) {
                Some(territory)
            } else {
                None
            };
        }
    }
}

impl Evaluator for GraphEvaluator {
    type Items = Triples;

    fn new_items(&self) -> Triples {
        let stars = self.flow.plan.stars(self.flow.shares);
        Triples::new(self.flow.plan.reads.has_times, stars.is_some())
    }

    fn context(&mut self) -> &mut Dictionary {
        &mut self.flow.dictionary
    }

    fn makes_stream(&self) -> bool {
        self.flow.plan.query.into.is_some()
    }

    fn awaited_for(&mut self, instant: &Instant) -> Option<Pause> {
        if let Output::Members(members) = &mut self.output
            && !members.reach(instant.barrier, &mut self.flow)
        {
            return Some(Pause::MembershipUpdate(instant.barrier));
        }
        let version = instant.statics.max(self.first_statics);
        let reads_statics = instant.occasion == Occasion::Evaluation && !self.flow.plan.query.statics.is_empty();
        (reads_statics && self.statics != Some(version)).then_some(Pause::Statics(version))
    }

    fn step_towards(
        &mut self,
        schedule: &Schedule<Triples>,
        instant: &Instant,
        is_wanted: bool,
    ) -> Result<bool, Failure> {
        self.follow_grid(schedule);
        match &self.output {
            // Some subgroups have yet to take in the tables' present changes.
            Output::Members(members) if members.is_stepping() => {}
            // A subgroup that is built anew takes the tables before their changes to be the instant before. So the
            // changes of a wanted instant must come in one piece, unless it is the first.
            Output::Members(members) if is_wanted && members.has_past() => {
                self.move_tables(schedule, instant, u64::MAX)?
            }
            _ if is_wanted || self.piece == u64::MAX => self.move_tables(schedule, instant, self.piece)?,
            _ => self.move_tables(schedule, instant, self.piece.min(FILLING_PIECE))?,
        }
        let is_there = self.contents.shows(&instant.holds);
        if let Output::Members(members) = &mut self.output {
            let is_stepped = members.step(&mut self.flow, instant.cursor);
            return Ok(is_stepped && is_there);
        }
        let changes = self.flow.step(instant.cursor, Vec::new())?;
        self.pending.apply(std::mem::replace(&mut self.latest, changes));
        Ok(is_there)
    }

    fn emit(&mut self, instant: &Instant, is_wanted: bool) -> Result<Option<GraphResult>, Failure> {
        let mut changes = std::mem::take(&mut self.latest);
        if self.pending.len() > 0 {
            self.pending.apply(changes);
            changes = std::mem::take(&mut self.pending).to_delta();
        }
        let (kind, table) = match &mut self.output {
            Output::Results(emitter) => emitter.emit(changes, is_wanted, &self.flow.dictionary)?,
            Output::Members(members) => return members.emit(&mut self.flow, instant, is_wanted).map(Some),
            Output::Changes => {
                let changes = consolidate(changes);
                let counted = changes.iter().map(|(row, count)| (row, *count));
                let kind = if is_wanted {
                    ResultKind::Shown
                } else {
                    ResultKind::Baseline
                };
                (kind, encode(counted, 0, false, &self.flow.dictionary)?)
            }
        };
        Ok(Some(GraphResult {
            kind,
            table,
            ..GraphResult::default()
        }))
    }

    fn pinned(&self) -> Option<&[Range<u64>]> {
        Some(&self.contents.applied)
    }

    fn tidy(&mut self, schedule: &mut Schedule<Triples>) -> Kept {
        self.count_rows(schedule);
        let sources = &schedule.sources;
        let subgroup_rows = self.subgroup_rows();
        self.flow.sweep(subgroup_rows, |marks| {
            for source in sources {
                source.items.mark(marks);
            }
            self.pending.mark(marks);
            marks.mark(self.latest.iter().flat_map(|(row, _)| row));
            self.contents.mark(marks);
            match &self.output {
                Output::Results(emitter) => emitter.mark(marks),
                Output::Changes => {}
                Output::Members(members) => members.mark(marks),
            }
        });
        self.relieve(schedule)?;
        self.flow.check_memory()?;
        self.flow.meter.check_bytes(self.record_bytes())
    }

    fn spill_to(&mut self, store: Arc<dyn SpillStore>) {
        self.flow.spiller = Some(Spiller::new(store, self.flow.meter.budget()));
    }

    fn work(&self) -> u64 {
        self.flow.meter.work()
    }

    fn size(&self, schedule: &Schedule<Triples>) -> WindowSize {
        let numbers = || schedule.sources.iter().map(|source| source.items.numbers());
        let members = match &self.output {
            Output::Members(members) => members.rows() + members.awake() / 2,
            Output::Results(_) | Output::Changes => 0,
        };
        WindowSize {
            held: numbers().map(|numbers| numbers.end - numbers.start).sum::<u64>() + self.contents.kept(),
            taken: numbers().map(|numbers| numbers.end).sum(),
            bytes: (self.flow.rows() + members) * ROW_BYTES + self.flow.dictionary.bytes() + self.record_bytes(),
        }
    }

    fn archive(&mut self, schedule: &mut Schedule<Triples>, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.statics)?;
        self.flow.archive(archive)?;
        schedule.archive(archive)?;
        self.contents.archive(archive)?;
        match &mut self.output {
            Output::Results(emitter) => emitter.archive(archive),
            Output::Members(members) => members.archive(archive),
            Output::Changes => Err(Failure("a partitioned query has no snapshots".to_owned())),
        }
    }
}
