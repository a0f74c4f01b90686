//! Which triples of a stream a query reads.

use crate::Plan;
use crate::event_graphs::Layer;
use crate::plan::Operation;
use foldhash::HashMap;

/// What one triple pattern wants, besides its predicate. None stands for any term.
#[derive(Clone, Default)]
pub(super) struct Want {
    subject: Option<Box<[u8]>>,
    object: Option<Box<[u8]>>,
    /// Which of a triple's three terms decides its share.
    pub key: usize,
}

impl Want {
    #[inline]
    pub fn fits(&self, [subject, _, object]: [&[u8]; 3]) -> bool {
        let fits = |wanted: &Option<Box<[u8]>>, term: &[u8]| wanted.as_deref().is_none_or(|wanted| wanted == term);
        fits(&self.subject, subject) && fits(&self.object, object)
    }
}

/// All that a query wants of one stream, in one layer of its graphs.
#[derive(Default)]
pub(super) struct Wants {
    by_predicate: HashMap<Box<[u8]>, Vec<Want>>,
    of_any_predicate: Vec<Want>,
}

impl Wants {
    pub fn new(plan: &Plan, source: usize, shares: u32, layer: Layer) -> Wants {
        let root = match &plan.partition {
            Some(partition) if shares > 1 => &partition.local,
            _ => &plan.whole,
        };
        let is_fed = |graph: usize| {
            let of_source = plan.query.windows.iter().filter(|window| window.source == source);
            let mut graphs = of_source.map(|window| plan.graph_of(window.graph.as_deref()));
            graphs.any(|own| layer.of_graph(own, plan.graph_names.len()) == graph)
        };
        let text = |term| Box::<[u8]>::from(plan.constants.text(term).as_bytes());
        let mut wants = Wants::default();
        for relation in root.walk() {
            if let Operation::Scan { graph, pattern, key } = relation.operation
                && is_fed(graph)
            {
                let [subject, predicate, object] = pattern.map(|slot| slot.constant().map(text));
                let want = Want {
                    subject,
                    object,
                    key: key.unwrap_or(0),
                };
                match predicate {
                    Some(predicate) => wants.by_predicate.entry(predicate).or_default().push(want),
                    None => wants.of_any_predicate.push(want),
                }
            }
        }
        if plan.has_schema() {
            wants.of_any_predicate.push(Want::default());
        }
        // A partitioned plan reads windows only by its scans.
        if shares < 2 && layer == Layer::Merged {
            if plan.unscanned.is_everything {
                wants.of_any_predicate.push(Want::default());
            }
            for predicate in &plan.unscanned.predicates {
                wants.by_predicate.insert(text(*predicate), vec![Want::default()]);
            }
        }
        wants
    }

    pub fn has_predicate(&self, predicate: &str) -> bool {
        !self.of_any_predicate.is_empty() || self.by_predicate.contains_key(predicate.as_bytes())
    }

    pub fn includes(&self, triple: [&[u8]; 3]) -> bool {
        self.of_predicate(triple[1]).any(|want| want.fits(triple))
    }

    /// The wants that a triple with this predicate may fit.
    #[inline]
    pub fn of_predicate(&self, predicate: &[u8]) -> impl Iterator<Item = &Want> {
        self.by_predicate
            .get(predicate)
            .into_iter()
            .flatten()
            .chain(&self.of_any_predicate)
    }
}
