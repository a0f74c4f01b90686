//! The log of a graph query on a coordinator that does not own it, and the owner's side of that. [`crate::jobs::Copies`] has
//! the protocol.

use super::computation::{Coverage, GraphComputation};
use super::epoch::Epoch;
use super::log::GraphLog;
use super::{GraphResults, LIVE_BYTES, VersionKey};
use crate::jobs::{Answer, Context, Purpose};
use gridtide_model::{BarrierId, GraphCursor, GraphResult, QueryId};
use gridtide_proto::internal::copy_piece::Contents;
use gridtide_proto::internal::{CopyKey, CopyPiece, CopyPlace, CopyRequest, GraphBaseline, GraphPiece};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

/// A piece has about this much of a log.
const PIECE_BYTES: usize = 1 << 20;

pub(super) struct LogCopy {
    log: GraphLog,
    /// Set for the copy of a stopgap's log.
    coverage: Option<Coverage>,
}

/// The results of one query version, as readers take them from a computation or from a copy.
#[derive(Clone, Copy)]
pub(super) struct Results<'a> {
    pub log: &'a GraphLog,
    /// No result is still to come that is from before this barrier.
    pub passed: BarrierId,
    /// The log has the query version's last result, or the last that is wanted.
    pub is_finished: bool,
    /// Results after this cursor must not be read yet.
    pub horizon: Option<GraphCursor>,
}

impl<'a> Results<'a> {
    pub fn of(computation: &'a GraphComputation) -> Results<'a> {
        Results {
            log: &computation.log,
            passed: computation.passed,
            is_finished: computation.is_finished,
            horizon: computation.horizon(),
        }
    }

    /// What a copy at this place lacks next. `coverage` is set for a stopgap.
    fn piece_after(self, place: Option<CopyPlace>, coverage: Option<Coverage>, has_stopgap: bool) -> Answer {
        let log = self.log;
        let coverage = coverage.map(|coverage| coverage.to_message());
        let start = CopyPlace {
            shape: coverage
                .as_ref()
                .map_or(0, |coverage| xxh3_64(&coverage.encode_to_vec())),
            is_filled: log.is_filled(),
            through: Some(log.from.into()),
            has_stopgap,
            ..CopyPlace::default()
        };
        let can_go_on = |place: &CopyPlace| {
            let has_baseline = place.is_filled || !start.is_filled;
            place.shape == start.shape && has_baseline && place.through() >= log.from
        };
        let Some(place) = place.filter(can_go_on) else {
            let piece = GraphPiece {
                baseline: Some(GraphBaseline {
                    coverage,
                    ..log.baseline()
                }),
                results: Vec::new(),
            };
            return Answer::Piece(Box::new(Contents::Graphs(piece)), start);
        };

        let mut next = CopyPlace { has_stopgap, ..place };
        let mut piece = GraphPiece::default();
        if log.is_filled() {
            let after = place.through();
            let (mut results, through) = log.page_after(after, PIECE_BYTES);
            let through = self.horizon.map_or(through, |horizon| through.min(horizon)).max(after);
            results.retain(|result| result.cursor <= through);
            let mut passed = results.last().map_or(BarrierId::START, |result| result.barrier);
            if through >= log.through {
                passed = passed.max(self.passed);
                next.is_finished |= self.is_finished;
            }
            next.through = Some(through.into());
            next.passed = passed.max(place.passed()).0;
            piece.results = results.iter().map(|result| GraphResult::clone(result).into()).collect();
        }
        if next == place {
            return Answer::NotYet;
        }
        Answer::Piece(Box::new(Contents::Graphs(piece)), next)
    }
}

impl VersionKey {
    pub(super) fn of_copy(self, is_stopgap: bool) -> CopyKey {
        CopyKey {
            query: self.query.0,
            version: self.epoch.into(),
            is_stopgap,
        }
    }
}

impl GraphResults {
    pub fn has_copy(&self, key: CopyKey) -> bool {
        self.copies.is_wanted(key)
    }

    /// The results in a copy, and its coverage if it is a stopgap's. None until the owner has answered.
    pub(super) fn copied(&self, key: CopyKey) -> Option<(Results<'_>, Option<Coverage>)> {
        let (copy, place) = self.copies.get(key)?;
        let results = Results {
            log: &copy.log,
            passed: place.passed(),
            is_finished: place.is_finished,
            horizon: None,
        };
        Some((results, copy.coverage.clone()))
    }

    /// Answers the other coordinators for whose copies there is something new.
    pub(super) fn serve_copies(&mut self, context: &mut Context) {
        let computations = &self.computations;
        let answer = |key: CopyKey, request: &CopyRequest, context: &Context| {
            let version = VersionKey {
                query: QueryId(key.query),
                epoch: key.version as u32,
            };
            let stopgap = computations.get(Purpose::Stopgap(version));
            if key.is_stopgap {
                return match stopgap.and_then(|stopgap| Some((stopgap, stopgap.coverage()?))) {
                    Some((stopgap, coverage)) => Results::of(stopgap).piece_after(request.place, Some(coverage), false),
                    None => Answer::Gone,
                };
            }
            if let Some(live) = computations.get(Purpose::Live(version)) {
                return Results::of(live).piece_after(request.place, None, stopgap.is_some());
            }
            let entry = context.catalogue.queries.get(&request.name);
            let epoch =
                entry.and_then(|entry| Epoch::find(entry, version.epoch, context.catalogue, context.cluster_status));
            if epoch.is_some_and(|epoch| epoch.is_checkpointed()) {
                Answer::Gone
            } else {
                Answer::NotYet
            }
        };
        self.requests.serve(context, answer);
    }

    /// Takes an owner's answer.
    pub fn take_piece(&mut self, piece: CopyPiece, context: &mut Context) {
        let max_bytes = self.copies.share_of(LIVE_BYTES);
        let group_id = QueryId(piece.key.unwrap_or_default().query);
        let registry = context.registry;
        let apply = |copy: Option<LogCopy>, contents: Contents, place: CopyPlace| {
            let Contents::Graphs(piece) = contents else { return None };
            let mut copy = match piece.baseline {
                Some(mut baseline) => LogCopy {
                    coverage: baseline
                        .coverage
                        .take()
                        .map(|coverage| Coverage::from_message(coverage, group_id)),
                    log: GraphLog::from_baseline(baseline, place.is_filled),
                },
                None => copy?,
            };
            let before = copy.log.through;
            for result in piece.results {
                copy.log.append(result.into());
            }
            copy.log.through = place.through();
            copy.log.shrink_to(max_bytes, before);
            let bindings = registry.query_group(group_id).map_or(0, |group| group.bindings);
            copy.log.forget_parts(bindings, |id| registry.has_binding(group_id, id));
            Some(copy)
        };
        if let Some(name) = self.copies.take(piece, context, apply) {
            self.readers.wake(&name);
        }
    }
}
