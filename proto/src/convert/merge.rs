//! The stored state of a stream's merge.

use crate::internal::{self, SourceActivity};
use crate::v1;
use gridtide_model::{Activity, HeldBatchState, MergeState, Millis, SourceState};

impl From<MergeState> for internal::MergeState {
    fn from(state: MergeState) -> internal::MergeState {
        internal::MergeState {
            high_water: state.high_water.0,
            sources: state.sources.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<internal::MergeState> for MergeState {
    fn from(state: internal::MergeState) -> MergeState {
        MergeState {
            high_water: Millis(state.high_water),
            sources: state.sources.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<SourceState> for internal::SourceState {
    fn from(state: SourceState) -> internal::SourceState {
        let activity = match state.activity {
            Activity::Active => SourceActivity::Active,
            Activity::Idle => SourceActivity::Idle,
            Activity::Ended => SourceActivity::Ended,
        };
        let stored = |batch: HeldBatchState| internal::HeldBatch {
            origin: Some(batch.origin.into()),
            events: batch.events,
        };
        internal::SourceState {
            name: state.name,
            is_declared: state.is_declared,
            activity: activity.into(),
            boundary: v1::Boundary::from(state.boundary).into(),
            batches: state.batches.into_iter().map(stored).collect(),
        }
    }
}

impl From<internal::SourceState> for SourceState {
    fn from(state: internal::SourceState) -> SourceState {
        let activity = match state.activity() {
            SourceActivity::Active => Activity::Active,
            SourceActivity::Idle => Activity::Idle,
            SourceActivity::Ended => Activity::Ended,
        };
        let loaded = |batch: internal::HeldBatch| HeldBatchState {
            origin: batch.origin.unwrap_or_default().into(),
            events: batch.events,
        };
        SourceState {
            boundary: state.boundary().into(),
            name: state.name,
            is_declared: state.is_declared,
            activity,
            batches: state.batches.into_iter().map(loaded).collect(),
        }
    }
}
