//! Puts triples into a query's tables and takes them out, with all that they entail.
//!
//! What a triple entails on its own comes and goes with it. The chains of a transitive property need several triples, so
//! those go through a [`Closure`], whose pairs entail others in turn. None of those is the edge of a further chain,
//! since the edges that it follows from have entailed such edges themselves.

use crate::dataflow::Dataflow;
use crate::dictionary::{Marks, TermId};
use crate::entailment::Entailment;
use crate::event_graphs::{Layer, pair, split_pair};
use crate::operators::Operator;
use crate::operators::closure::Closure;
use crate::rows::{Delta, ROW_BYTES, Row};
use crate::store::Triple;
use gridtide_instants::hashing::HashMap;
use gridtide_instants::{Archive, Kept};
use gridtide_model::Millis;

/// One copy of a triple that comes or goes.
#[derive(Clone, Copy)]
pub(super) struct Change {
    /// The number of its graph among the tables.
    pub graph: usize,
    pub triple: Triple,
    pub is_inserted: bool,
    /// The window that the triple is in and its time, unless the triple is static or times are not kept.
    pub timing: Option<(usize, Millis)>,
}

impl Change {
    /// For a triple that has no time, as static ones and the ends of chains.
    pub fn untimed(graph: usize, triple: Triple, is_inserted: bool) -> Change {
        Change {
            graph,
            triple,
            is_inserted,
            timing: None,
        }
    }

    /// Makes this change to `triple`, which is its own or one that that entails.
    #[inline]
    fn apply_to(self, triple: Triple, flow: &mut Dataflow) {
        flow.store.change(self.graph, triple, self.is_inserted);
        if let Some((window, time)) = self.timing {
            flow.store
                .time(window, triple, self.triple, self.is_inserted.then_some(time));
        }
    }
}

/// The chains of one property in one graph.
struct Chains {
    closure: Closure,
    /// The edges that have come and gone since the closure last heard of them.
    edges: Delta,
}

impl Default for Chains {
    fn default() -> Chains {
        Chains {
            closure: Closure::of_pairs(),
            edges: Delta::new(),
        }
    }
}

#[derive(Default)]
pub(super) struct Reasoner {
    /// None if the query has no schema.
    pub entailment: Option<Entailment>,
    /// By graph and property.
    chains: HashMap<(usize, TermId), Chains>,
}

impl Reasoner {
    /// [`Reasoner::follow_chains`] completes the work.
    #[inline]
    pub fn change(&mut self, change: Change, flow: &mut Dataflow) -> Kept {
        if self.entailment.is_none() {
            change.apply_to(change.triple, flow);
            return Ok(());
        }
        self.change_entailed(change, true, flow)
    }

    /// Where the graph is that of single events, the subject is paired with an event, and so are those that follow.
    fn change_entailed(&mut self, change: Change, makes_edges: bool, flow: &mut Dataflow) -> Kept {
        let entailment = self.entailment.as_ref().expect("the query has a schema");
        let [mut subject, predicate, object] = change.triple;
        let mut event = None;
        match layer_of(subject, flow) {
            Layer::Merged => {}
            _ => {
                let Some((name, node)) = unpaired(subject, flow) else {
                    change.apply_to(change.triple, flow);
                    return Ok(());
                };
                event = Some(name);
                subject = node;
            }
        }
        let in_event = |node: TermId, flow: &mut Dataflow| match &event {
            Some(event) => flow.dictionary.intern(&pair(event, flow.dictionary.text(node))),
            None => node,
        };
        let rows_before = flow.store.rows();
        for [subject, predicate, object] in
            entailment.expand([subject, predicate, object], &flow.dictionary, &flow.meter)?
        {
            if makes_edges && entailment.is_transitive(predicate) {
                let edge = Row::from_slice(&[in_event(subject, flow), in_event(object, flow)]);
                let chains = self.chains.entry((change.graph, predicate)).or_default();
                chains.edges.push((edge, if change.is_inserted { 1 } else { -1 }));
            }
            if flow.plan.reads.includes(predicate) {
                let triple = [in_event(subject, flow), predicate, object];
                change.apply_to(triple, flow);
            }
        }
        // One triple may entail a million, so those count against the budget at once.
        flow.meter
            .grow(flow.store.rows().saturating_sub(rows_before) * ROW_BYTES)
    }

    /// Brings the chains in line with the changes so far.
    pub fn follow_chains(&mut self, flow: &mut Dataflow) -> Kept {
        let mut changes = Vec::new();
        for (&(graph, predicate), chains) in self.chains.iter_mut().filter(|(_, chains)| !chains.edges.is_empty()) {
            let edges = std::mem::take(&mut chains.edges);
            for (ends, copies) in chains.closure.change(&[edges], &flow.meter)? {
                let object = match layer_of(ends[0], flow) {
                    Layer::Merged => ends[1],
                    _ => unpaired(ends[1], flow).map_or(ends[1], |(_, node)| node),
                };
                changes.push(Change::untimed(graph, [ends[0], predicate, object], copies > 0));
            }
        }
        for change in changes {
            self.change_entailed(change, false, flow)?;
        }
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.chains.values().map(|chains| chains.closure.rows()).sum()
    }

    pub fn archive(&mut self, archive: &mut Archive) -> Kept {
        archive.keep(&mut self.entailment)?;
        for key in archive.exchange(Vec::from_iter(self.chains.keys().copied()))? {
            self.chains.entry(key).or_default().closure.archive(archive)?;
        }
        Ok(())
    }

    pub fn mark(&self, marks: &mut Marks) {
        if let Some(entailment) = &self.entailment {
            entailment.mark(marks);
        }
        for chains in self.chains.values() {
            chains.closure.mark(marks);
        }
    }
}

#[inline]
pub(super) fn layer_of(subject: TermId, flow: &Dataflow) -> Layer {
    if flow.plan.reads.has_events {
        Layer::of_subject(flow.dictionary.text(subject))
    } else {
        Layer::Merged
    }
}

/// The event's name and the node that a term pairs.
fn unpaired(term: TermId, flow: &mut Dataflow) -> Option<(String, TermId)> {
    let (event, node) = split_pair(flow.dictionary.text(term))?;
    let (event, node) = (event.to_owned(), node.to_owned());
    Some((event, flow.dictionary.intern(&node)))
}
