//! Chooses which runs to merge.
//!
//! Runs fall into *tiers* by their size, and some runs of one tier make one of the next. So an entry is written once for each
//! tier, and there are only a few runs in each.

use crate::run::RunInfo;
use std::ops::Range;

/// This many runs of one tier are merged.
const FAN_IN: usize = 6;
/// All runs are merged once more than this share of their entries are removals, since each hides another entry.
const MAX_REMOVAL_SHARE: f64 = 0.25;

/// A run, as the choice sees it.
pub(crate) struct Candidate<'a> {
    pub info: &'a RunInfo,
    pub is_being_merged: bool,
}

fn tier_of(run: &Candidate, least_run_bytes: u64) -> u32 {
    (run.info.bytes / least_run_bytes).max(1).ilog(FAN_IN as u64)
}

/// The places of the runs to merge next, among runs that are listed newest first. Only neighbours can be merged, since a newer
/// entry must stay above an older one. Runs of up to `least_run_bytes` count as being of that size.
pub(crate) fn next_merge(runs: &[Candidate], least_run_bytes: u64) -> Option<Range<usize>> {
    if has_many_removals(runs) {
        // No other merge begins, so that those under way come to an end.
        let are_all_free = !runs.iter().any(|run| run.is_being_merged);
        return are_all_free.then_some(0..runs.len());
    }
    let top_tier = runs.iter().map(|run| tier_of(run, least_run_bytes)).max()?;
    for tier in 0..=top_tier {
        // Smaller runs that lie between those of the tier are merged with them.
        let stays_out = |run: &Candidate| run.is_being_merged || tier_of(run, least_run_bytes) > tier;
        let mut start = 0;
        for stretch in runs.split(stays_out) {
            let of_tier = stretch.iter().filter(|run| tier_of(run, least_run_bytes) == tier);
            if of_tier.count() >= FAN_IN {
                return Some(start..start + stretch.len());
            }
            start += stretch.len() + 1;
        }
    }
    None
}

fn has_many_removals(runs: &[Candidate]) -> bool {
    let entries: u64 = runs.iter().map(|run| run.info.entries).sum();
    let removals: u64 = runs.iter().map(|run| run.info.removals).sum();
    removals as f64 > entries as f64 * MAX_REMOVAL_SHARE
}
