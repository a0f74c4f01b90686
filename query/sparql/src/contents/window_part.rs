//! What one window puts into the tables.

use super::reasoner::{Change, Reasoner, layer_of};
use super::standing::Standing;
use super::whole_rows::WholeRows;
use crate::dataflow::Dataflow;
use crate::event_graphs::Layer;
use crate::store::Triple;
use crate::triples::{Item, Triples};
use gridtide_instants::Kept;
use gridtide_model::Millis;
use std::ops::Range;

pub(super) struct WindowPart {
    /// The window's number, and those of its stream and of the graph that its triples go into.
    pub index: usize,
    pub source: usize,
    pub graph: usize,
    pub holds_all: bool,
    /// None until the stream has a removal, unless the window holds all events.
    pub standing: Option<Standing>,
    /// None unless the plan has stars.
    pub rows: Option<WholeRows>,
}

impl WindowPart {
    #[inline]
    pub fn change(&self, triple: Triple, is_inserted: bool, time: Option<Millis>, flow: &Dataflow) -> Change {
        let layer = layer_of(triple[0], flow);
        Change {
            graph: layer.of_graph(self.graph, flow.plan.graph_names.len()),
            triple,
            is_inserted,
            timing: match time {
                Some(time) if layer == Layer::Merged => Some((self.index, time)),
                _ => None,
            },
        }
    }

    /// The item with this number, of which the window gains `copies`, and its time. None for a value of a row that is matched
    /// whole, which needs nothing more.
    #[inline(always)]
    fn take(
        &mut self,
        number: u64,
        copies: i64,
        items: &Triples,
        flow: &mut Dataflow,
    ) -> Option<(Item, Option<Millis>)> {
        if let Some(rows) = &mut self.rows
            && let Some(value) = items.value_at(number)
        {
            return Some((Item::Adds(rows.take(value, copies, items, flow)?), None));
        }
        Some(items.at(number))
    }

    pub fn has_whole_rows(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| !rows.is_split())
    }

    /// Turns rows among the `applied` items into about `most` triples.
    pub fn split_rows(
        &mut self,
        applied: &Range<u64>,
        most: u64,
        items: &Triples,
        reasoner: &mut Reasoner,
        flow: &mut Dataflow,
    ) -> Kept {
        let Some(rows) = &mut self.rows else { return Ok(()) };
        for triple in rows.split(applied, most, items, flow) {
            reasoner.change(self.change(triple, true, None, flow), flow)?;
            flow.meter.step(0)?;
        }
        Ok(())
    }

    /// Begins to follow removals. None is among the `applied` items.
    pub fn follow_removals(&mut self, applied: Range<u64>, items: &Triples, flow: &mut Dataflow) -> Kept {
        let mut standing = Standing::new(false);
        for number in applied {
            let (item, _) = self
                .take(number, 0, items, flow)
                .expect("rows are split before a removal");
            standing.enter(item, None, &mut |_, _| Ok(()))?;
            if number % flow.meter.piece() == 0 {
                flow.relieve(standing.bytes(), &mut |spill| standing.spill(spill))?;
            }
        }
        self.standing = Some(standing);
        Ok(())
    }

    pub fn enter(
        &mut self,
        numbers: Range<u64>,
        items: &Triples,
        reasoner: &mut Reasoner,
        flow: &mut Dataflow,
    ) -> Kept {
        let mut standing = self.standing.take();
        for number in numbers {
            flow.meter.step(0)?;
            let Some((item, time)) = self.take(number, 1, items, flow) else {
                continue;
            };
            match (&mut standing, item) {
                (Some(standing), item) => standing.enter(item, time, &mut |triple, copies| {
                    let change = self.change(triple, copies > 0, time, flow);
                    (0..copies.abs()).try_for_each(|_| reasoner.change(change, flow))
                })?,
                (None, Item::Adds(triple)) => reasoner.change(self.change(triple, true, time, flow), flow)?,
                (None, _) => unreachable!("removals are followed before the first one enters"),
            }
        }
        self.standing = standing;
        Ok(())
    }

    pub fn leave(
        &mut self,
        numbers: Range<u64>,
        items: &Triples,
        reasoner: &mut Reasoner,
        flow: &mut Dataflow,
    ) -> Kept {
        for number in numbers {
            if let Some((Item::Adds(triple), time)) = self.take(number, -1, items, flow)
                && self.standing.as_mut().is_none_or(|standing| standing.leave(triple))
            {
                reasoner.change(self.change(triple, false, time, flow), flow)?;
            }
            flow.meter.step(0)?;
        }
        Ok(())
    }
}
