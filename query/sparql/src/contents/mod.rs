//! Keeps a query's tables in line with its windows and static graphs.

mod reasoner;
mod standing;
mod static_part;
mod whole_rows;
mod window_part;

use crate::dataflow::Dataflow;
use crate::dictionary::Marks;
use crate::entailment::Entailment;
use crate::plan::Stars;
use crate::rows::as_rows;
use crate::store::Triple;
use crate::triples::Triples;
use crate::{Failure, Plan};
use gridtide_instants::{Archive, Kept, Schedule, Spill};
use gridtide_language::graph::{Extent, StaticRole};
use gridtide_rdf::statics::StaticGraph;
use reasoner::{Change, Reasoner};
use smallvec::SmallVec;
use standing::Standing;
use static_part::StaticPart;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use whole_rows::WholeRows;
use window_part::WindowPart;

pub(crate) struct Contents {
    windows: Vec<WindowPart>,
    /// For each window, the numbers of its items that are in the tables.
    pub applied: Vec<Range<u64>>,
    /// For each of the query's static clauses: the number of its graph, or None if it gives rules, and its triples.
    statics: Vec<(Option<usize>, StaticPart)>,
    reasoner: Reasoner,
    /// The rules that replace the reasoner's at the next step.
    next_rules: Option<Entailment>,
}

impl Contents {
    pub fn new(plan: &Plan, stars: Option<&Arc<Stars>>) -> Contents {
        let windows = plan.query.windows.iter().enumerate().map(|(index, window)| {
            let holds_all = matches!(window.extent, Extent::All { .. });
            let graph = plan.graph_of(window.graph.as_deref());
            WindowPart {
                index,
                source: window.source,
                graph,
                rows: stars.map(|stars| WholeRows::new(stars, graph, &plan.query.streams[window.source])),
                holds_all,
                standing: holds_all.then(|| Standing::new(true)),
            }
        });
        let statics = plan.query.statics.iter().map(|clause| {
            let name = (clause.role == StaticRole::Named).then_some(clause.iri.as_str());
            let graph = (!clause.role.is_of_rules()).then(|| plan.graph_of(name));
            (graph, StaticPart::new())
        });
        Contents {
            windows: windows.collect(),
            applied: vec![0..0; plan.query.windows.len()],
            statics: statics.collect(),
            reasoner: Reasoner::default(),
            next_rules: None,
        }
    }

    /// Reads versions of some of the static graphs. For each, they are changes to what was last loaded, unless one is whole.
    pub fn load(&mut self, graphs: &BTreeMap<String, StaticGraph>, flow: &mut Dataflow) -> Kept {
        let plan = flow.plan.clone();
        for (clause, (_, part)) in plan.query.statics.iter().zip(&mut self.statics) {
            if let Some(graph) = graphs.get(&clause.iri) {
                part.load(graph, flow)?;
            }
        }
        Ok(())
    }

    /// Makes what has been loaded the version that [`Contents::show`] puts into the tables.
    pub fn finish_loading(&mut self, flow: &mut Dataflow) -> Kept {
        let plan = flow.plan.clone();
        let mut has_new_rules = plan.has_schema() && self.reasoner.entailment.is_none() && self.next_rules.is_none();
        for (graph, part) in &mut self.statics {
            part.finish_loading(flow)?;
            if graph.is_none() {
                has_new_rules |= part.has_changes();
                part.take_changes(u64::MAX, |_, _| Ok(()))?;
            }
        }
        if has_new_rules {
            let schema = self.triples_of(&plan, StaticRole::is_of_rules).unwrap_or_default();
            let ontology = self.triples_of(&plan, |role| role == StaticRole::Ontology);
            flow.meter.begin_instant();
            self.next_rules = Some(Entailment::new(
                &schema,
                ontology.as_deref(),
                &mut flow.dictionary,
                &flow.meter,
            )?);
        }
        Ok(())
    }

    /// The triples of the static graphs that have certain roles. None if there is no such graph.
    fn triples_of(&self, plan: &Plan, is_wanted: impl Fn(StaticRole) -> bool) -> Option<Vec<Triple>> {
        let clauses = plan.query.statics.iter().zip(&self.statics);
        let mut wanted = clauses.filter(|(clause, _)| is_wanted(clause.role)).peekable();
        wanted.peek()?;
        Some(wanted.flat_map(|(_, (_, part))| part.triples()).collect())
    }

    /// What the windows hold on the way to `holds`, once no more than `most` items have left or entered each.
    pub fn towards(&self, holds: &[Range<u64>], most: u64) -> SmallVec<[Range<u64>; 2]> {
        // Items enter a window only once all that must leave it have left.
        let step = |(old, new): (&Range<u64>, &Range<u64>)| {
            let start = old.start.saturating_add(most);
            if start < old.end.min(new.start) {
                return start..old.end;
            }
            let first_entering = new.start.max(old.end);
            new.start..new.end.min(first_entering.saturating_add(most))
        };
        self.applied.iter().zip(holds).map(step).collect()
    }

    /// Whether the tables have the static graphs that were last loaded, and these items of each window.
    pub fn shows(&self, holds: &[Range<u64>]) -> bool {
        self.applied[..] == *holds && !self.statics.iter().any(|(_, part)| part.has_changes())
    }

    /// Makes the tables hold the items in `holds`, and takes in up to `most` changes to each static graph. While rows are being
    /// split it does only a piece of that, so the caller goes on until [`Contents::shows`].
    pub fn show(
        &mut self,
        holds: &[Range<u64>],
        schedule: Option<&Schedule<Triples>>,
        most: u64,
        flow: &mut Dataflow,
    ) -> Kept {
        if let Some(schedule) = schedule
            && self.must_split_rows(schedule)
        {
            return self.split_rows(schedule, most, flow);
        }
        if let Some(rules) = self.next_rules.take() {
            self.change_rules(rules, schedule, flow)?;
        }
        if self.needs_times_by_source(schedule, flow) {
            self.show_statics(u64::MAX, flow)?;
            self.change_all(false, schedule, flow)?;
            flow.store.keep_times_by_source();
            self.change_all(true, schedule, flow)?;
        }
        let mut may_undo = self.reasoner.entailment.is_some();
        may_undo |= self.show_statics(most, flow)?;
        if let Some(schedule) = schedule {
            for (window, (old, new)) in self.windows.iter_mut().zip(self.applied.iter().zip(holds)) {
                let items = &schedule.sources[window.source].items;
                if items.has_removals && window.standing.is_none() {
                    window.follow_removals(old.clone(), items, flow)?;
                    // That is done once, and is no fault of this instant.
                    flow.meter.begin_instant();
                }
                may_undo |= items.has_removals;
                window.enter(new.start.max(old.end)..new.end, items, &mut self.reasoner, flow)?;
            }
            for (window, (old, new)) in self.windows.iter_mut().zip(self.applied.iter().zip(holds)) {
                let items = &schedule.sources[window.source].items;
                window.leave(old.start..old.end.min(new.start), items, &mut self.reasoner, flow)?;
            }
        }
        self.applied.clone_from_slice(holds);
        self.reasoner.follow_chains(flow)?;
        if may_undo {
            flow.store.cancel_changes();
        }
        Ok(())
    }

    #[inline]
    fn must_split_rows(&self, schedule: &Schedule<Triples>) -> bool {
        let mut streams = schedule.sources.iter().map(|source| &source.items);
        self.windows.iter().any(WindowPart::has_whole_rows)
            && (streams.any(|items| items.has_removals || items.alters_rows)
                || self.statics.iter().any(|(_, part)| part.alters_rows))
    }

    /// The windows stand still until all their rows are split.
    fn split_rows(&mut self, schedule: &Schedule<Triples>, most: u64, flow: &mut Dataflow) -> Kept {
        for (window, applied) in self.windows.iter_mut().zip(&self.applied) {
            let items = &schedule.sources[window.source].items;
            window.split_rows(applied, most, items, &mut self.reasoner, flow)?;
        }
        Ok(())
    }

    /// Until there is a removal, the latest source of an entailed triple is the last to leave, so one time will do for all.
    #[inline]
    fn needs_times_by_source(&self, schedule: Option<&Schedule<Triples>>, flow: &Dataflow) -> bool {
        let has_removals =
            |schedule: &Schedule<Triples>| schedule.sources.iter().any(|source| source.items.has_removals);
        let has_entailed_times = flow.plan.reads.has_times && self.reasoner.entailment.is_some();
        has_entailed_times && flow.store.times_by_source.is_none() && schedule.is_some_and(has_removals)
    }

    /// Tells whether any triple was removed.
    fn show_statics(&mut self, most: u64, flow: &mut Dataflow) -> Result<bool, Failure> {
        let mut has_removed = false;
        for (graph, part) in &mut self.statics {
            let Some(graph) = *graph else { continue };
            part.take_changes(most, |triple, is_inserted| {
                has_removed |= !is_inserted;
                self.reasoner
                    .change(Change::untimed(graph, triple, is_inserted), flow)?;
                flow.meter.step(0)
            })?;
        }
        Ok(has_removed)
    }

    /// Under other rules every triple entails something else, so all leave the tables and come again.
    fn change_rules(&mut self, rules: Entailment, schedule: Option<&Schedule<Triples>>, flow: &mut Dataflow) -> Kept {
        if self.reasoner.entailment.is_none() {
            self.reasoner.entailment = Some(rules);
            return Ok(());
        }
        self.show_statics(u64::MAX, flow)?;
        self.change_all(false, schedule, flow)?;
        self.reasoner.follow_chains(flow)?;
        self.reasoner = Reasoner::default();
        self.reasoner.entailment = Some(rules);
        self.change_all(true, schedule, flow)
    }

    fn change_all(&mut self, is_inserted: bool, schedule: Option<&Schedule<Triples>>, flow: &mut Dataflow) -> Kept {
        let reasoner = &mut self.reasoner;
        for (graph, part) in &self.statics {
            let Some(graph) = *graph else { continue };
            for triple in part.triples() {
                reasoner.change(Change::untimed(graph, triple, is_inserted), flow)?;
            }
        }
        let Some(schedule) = schedule else { return Ok(()) };
        for (window, applied) in self.windows.iter_mut().zip(&self.applied) {
            let items = &schedule.sources[window.source].items;
            match &window.standing {
                Some(standing) if window.holds_all => {
                    for (triple, time) in standing.state(flow.plan.reads.has_times) {
                        let time = flow.plan.reads.has_times.then_some(time);
                        reasoner.change(window.change(triple, is_inserted, time, flow), flow)?;
                    }
                }
                _ if is_inserted => window.enter(applied.clone(), items, reasoner, flow)?,
                _ => window.leave(applied.clone(), items, reasoner, flow)?,
            }
        }
        Ok(())
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Kept {
        for standing in self.windows.iter_mut().flat_map(|window| &mut window.standing) {
            standing.spill(spill)?;
        }
        self.statics.iter_mut().try_for_each(|(_, part)| part.spill(spill))
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.applied)?;
        archive.keep(&mut self.next_rules)?;
        for window in &mut self.windows {
            if let Some(rows) = &mut window.rows {
                rows.archive(archive)?;
            }
            if archive.exchange(window.standing.is_some())? {
                window
                    .standing
                    .get_or_insert_with(|| Standing::new(false))
                    .archive(archive)?;
            }
        }
        for (_, part) in &mut self.statics {
            part.archive(archive)?;
        }
        self.reasoner.archive(archive)
    }

    fn standings(&self) -> impl Iterator<Item = &Standing> {
        self.windows.iter().flat_map(|window| &window.standing)
    }

    /// How many triples the windows hold whose items their streams no longer keep.
    pub fn kept(&self) -> u64 {
        self.standings().map(|standing| standing.kept() as u64).sum()
    }

    pub fn rows(&self) -> usize {
        let statics = self.statics.iter().map(|(_, part)| part.bytes());
        as_rows(statics.chain(self.standings().map(Standing::bytes)).sum()) + self.reasoner.rows()
    }

    pub fn mark(&self, marks: &mut Marks) {
        for (_, part) in &self.statics {
            part.mark(marks);
        }
        for standing in self.standings() {
            standing.mark(marks);
        }
        if let Some(rules) = &self.next_rules {
            rules.mark(marks);
        }
        self.reasoner.mark(marks);
    }
}
