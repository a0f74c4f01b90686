//! Finds the observers whose queries a stopgap does not compute. The others go on without them.

use crate::graph_results::Coverage;
use crate::registry::{Name, Registry};
use gridtide_model::BarrierId;
use std::collections::BTreeSet;

/// What the observers were found from.
#[derive(PartialEq)]
struct Basis {
    coverage: Coverage,
    members_changed_at: Option<BarrierId>,
    observers_version: u64,
}

/// Remembers the observers from page to page, since a new template may have many queries.
#[derive(Default)]
pub(super) struct LeftBehind {
    basis: Option<Basis>,
    observers: Vec<u64>,
}

impl LeftBehind {
    /// The ids of the observers of prefixes that have a query which `coverage` lacks.
    pub fn find(&mut self, coverage: &Coverage, registry: &Registry) -> &[u64] {
        let basis = Some(Basis {
            coverage: coverage.clone(),
            members_changed_at: registry.query_group(coverage.group_id).map(|group| group.changed_at),
            observers_version: registry.connectors.prefixes_version,
        });
        if basis != self.basis {
            let no_prefix = Name::default();
            let lacked = coverage.lacked_queries(&no_prefix, registry);
            let observers: BTreeSet<u64> = lacked
                .flat_map(|name| Vec::from_iter(registry.connectors.prefix_observers_of(&name)))
                .collect();
            self.observers = Vec::from_iter(observers);
            self.basis = basis;
        }
        &self.observers
    }
}
