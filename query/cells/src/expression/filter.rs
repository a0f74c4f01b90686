//! The `where` of a preset.

use super::{Environment, EventInputs, Expression};
use crate::{Ends, Territory};
use gridtide_model::{EventBatch, Zone};
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

/// A condition on a stream's events. Two are the same if their texts and their zones are.
#[derive(Clone, Debug)]
pub struct Filter {
    /// In canonical form.
    pub text: String,
    /// The name of the stream's time zone.
    pub timezone: String,
    /// The names of the condition's inputs.
    pub columns: Vec<String>,
    pub condition: Expression,
}

impl PartialEq for Filter {
    fn eq(&self, other: &Filter) -> bool {
        self.text == other.text && self.timezone == other.timezone
    }
}

impl Eq for Filter {}

impl Hash for Filter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

/// A filter at work on one stream.
pub struct FilterState {
    filter: Arc<Filter>,
    environment: Environment,
}

impl FilterState {
    pub fn new(filter: &Arc<Filter>, territory: Option<Territory>) -> FilterState {
        let zone = Zone::named(&filter.timezone).expect("a filter's zone was checked when it was read");
        FilterState {
            filter: filter.clone(),
            environment: Environment::new(zone, territory),
        }
    }

    /// Puts each event in `rows` that fails the condition outside the grid. `all_ends` has one for each of those events.
    pub fn apply(&mut self, events: &EventBatch, rows: Range<usize>, all_ends: &mut [Ends]) {
        let mut inputs = EventInputs::new(events, &self.filter.columns);
        for (row, ends) in rows.zip(all_ends) {
            inputs.row = row;
            self.environment.begin_row();
            if ends.are_inside() && !self.filter.condition.holds(&inputs, &mut self.environment) {
                *ends = Ends::default();
            }
        }
    }
}
