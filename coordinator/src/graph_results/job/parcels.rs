//! Divides the results of a [nest](crate::graph_results::nests)'s job among its query groups.

use super::GraphJob;
use crate::graph_results::VersionKey;
use crate::graph_results::execution_mode::{ExecutionMode, NestedGroup, split_member};
use gridtide_model::{BindingId, GraphCursor, GraphResult};
use gridtide_proto::internal::GraphProgress;

/// A group's part of one of the job's results.
#[derive(Clone)]
pub(in crate::graph_results) struct Evaluation {
    /// The cursor of the group's evaluation before, if the job has made one.
    pub previous: Option<GraphCursor>,
    pub result: GraphResult,
}

/// What one report has for one group. But for `after`, its cursors are in the group's epoch.
#[derive(Clone)]
pub(in crate::graph_results) struct Parcel {
    pub nest: VersionKey,
    pub group: NestedGroup,
    /// The job gives the results after this cursor.
    pub after: GraphCursor,
    /// The evaluations of the instants that the group's window does not skip.
    pub evaluations: Vec<Evaluation>,
    /// The members that have failed, and that the job no longer computes. No evaluation has their failures.
    pub dropped: Vec<BindingId>,
    /// The cursor of the group's latest evaluation in the job.
    pub latest: Option<GraphCursor>,
    /// None while the windows fill, and after trouble.
    pub progress: Option<GraphProgress>,
}

/// A result for each of `groups`, in the form that a job of that group alone would give. One has no blanks if its
/// group's window skips the instant.
fn split(mut whole: GraphResult, groups: &[NestedGroup]) -> Vec<GraphResult> {
    let members = std::mem::take(&mut whole.members);
    let mut blanks = std::mem::take(&mut whole.blanks).into_iter().peekable();
    let mut first_template = 0;
    let mut parts = Vec::new();
    for group in groups {
        let mut part = whole.clone();
        part.cursor = whole.cursor.in_epoch(group.key.epoch);
        for (template, number) in group.templates.iter().zip(first_template..) {
            if let Some(mut blank) = blanks.next_if(|blank| blank.member == number) {
                blank.member = template.0;
                part.blanks.push(blank);
            }
        }
        first_template += group.templates.len() as u32;
        parts.push(part);
    }
    for mut member in members {
        let (place, binding) = split_member(member.member);
        member.member = binding.0;
        parts[place].members.push(member);
    }
    parts
}

impl GraphJob {
    /// Empty unless the job is a nest's.
    pub(in crate::graph_results) fn nested_groups(&self) -> &[NestedGroup] {
        match &self.script.mode {
            ExecutionMode::Nested(groups) => groups,
            _ => &[],
        }
    }

    /// One of the job's groups, with the cursor of its latest evaluation.
    pub(in crate::graph_results) fn nested_group(
        &self,
        key: VersionKey,
    ) -> Option<(&NestedGroup, Option<GraphCursor>)> {
        let group = self.nested_groups().iter().find(|group| group.key == key)?;
        Some((group, self.latest_evaluations.get(&key).copied()))
    }

    /// A parcel for each group, of the results of one report. `is_sound` is false if there was trouble after them.
    pub(in crate::graph_results) fn parcels(
        &mut self,
        nest: VersionKey,
        results: Vec<GraphResult>,
        is_sound: bool,
    ) -> Vec<Parcel> {
        let mut parcels = Vec::new();
        for group in self.nested_groups() {
            let mut progress = if is_sound { self.progress().cloned() } else { None };
            if let Some(through) = progress.as_mut().and_then(|progress| progress.through.as_mut()) {
                through.epoch = group.key.epoch;
            }
            parcels.push(Parcel {
                nest,
                group: group.clone(),
                after: self.after(),
                evaluations: Vec::new(),
                dropped: Vec::new(),
                latest: self.latest_evaluations.get(&group.key).copied(),
                progress,
            });
        }
        for whole in results {
            for (parcel, mut result) in parcels.iter_mut().zip(split(whole, self.nested_groups())) {
                let failed = result.members.extract_if(.., |part| !part.failure.is_empty());
                parcel.dropped.extend(failed.map(|part| part.binding()));
                let is_skipped = result.blanks.is_empty();
                if !is_skipped {
                    let previous = parcel.latest.replace(result.cursor);
                    self.latest_evaluations.insert(parcel.group.key, result.cursor);
                    parcel.evaluations.push(Evaluation { previous, result });
                }
            }
        }
        parcels
    }
}
