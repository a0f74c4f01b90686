//! All that a [`Merge`] must store in order to go on after a restart.

use super::Merge;
use super::source::{Activity, HeldBatch, Source};
use crate::{Boundary, DecodeError, EventBatch, Millis, Origin, Settings};
use bytes::Bytes;
use std::sync::Arc;

/// A stored [`Merge`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MergeState {
    /// The latest time that has been passed on.
    pub high_water: Millis,
    /// The queues, in their order.
    pub sources: Vec<SourceState>,
}

/// One stored queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceState {
    /// Empty for the producers that are no source.
    pub name: String,
    /// The stream's settings name the source.
    pub is_declared: bool,
    /// Whether the source is expected to send more.
    pub activity: Activity,
    /// What followed its last batch.
    pub boundary: Boundary,
    /// The held events, oldest first.
    pub batches: Vec<HeldBatchState>,
}

/// What is left of one batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldBatchState {
    /// Who sent the first of `events`.
    pub origin: Origin,
    /// A packed batch.
    pub events: Bytes,
}

fn save_source(source: &Source) -> SourceState {
    let save_batch = |batch: &HeldBatch| HeldBatchState {
        origin: batch.origin.after(batch.next_row),
        events: batch.events.slice(batch.next_row..batch.events.len()).pack().into(),
    };
    SourceState {
        name: source.name.clone(),
        is_declared: source.is_declared,
        activity: source.activity,
        boundary: source.boundary,
        batches: source.batches().map(save_batch).collect(),
    }
}

fn load_source(state: SourceState) -> Result<Source, DecodeError> {
    let mut source = Source::undeclared(&state.name);
    for batch in state.batches {
        let events = EventBatch::unpack(&batch.events, EventBatch::MAX_PUBLISHED)?;
        source.push(HeldBatch::new(Arc::new(events), batch.origin));
    }
    source.is_declared = state.is_declared;
    source.activity = state.activity;
    source.boundary = state.boundary;
    Ok(source)
}

impl Merge {
    /// The state to store. None for a stream that merges nothing.
    pub fn save(&self) -> Option<MergeState> {
        self.is_in_use().then(|| MergeState {
            high_water: self.high_water,
            sources: self.sources.iter().map(save_source).collect(),
        })
    }

    /// Goes on from a stored state.
    pub fn load(state: Option<MergeState>, settings: &Settings) -> Result<Merge, DecodeError> {
        let mut merge = Merge::new(settings);
        if let Some(state) = state {
            merge.high_water = state.high_water;
            merge.sources = state.sources.into_iter().map(load_source).collect::<Result<_, _>>()?;
            merge.index_declared_sources();
        }
        Ok(merge)
    }
}
