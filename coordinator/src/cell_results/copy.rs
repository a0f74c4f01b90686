//! The log of a cell query on a coordinator that does not own it, and the owner's side of that. [`crate::jobs::Copies`] has
//! the protocol.

use super::computation::CellComputation;
use super::log::{CellLog, Standings};
use super::view::View;
use super::{CellResults, LIVE_ROWS, VersionKey};
use crate::jobs::{Answer, Context};
use crate::known_versions::is_finished;
use crate::registry::Binding;
use bytes::Bytes;
use gridtide_cells::{CellQuery, QueryResult};
use gridtide_language::{canonical_text, parse_query};
use gridtide_model::{GraphCursor, Position, QueryId, VersionId};
use gridtide_proto::internal::copy_piece::Contents;
use gridtide_proto::internal::{CellBaseline, CellPiece, Checkpoint, CopyKey, CopyPiece, CopyPlace, CopyRequest};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// A piece has about this many rows.
const PIECE_ROWS: usize = 32 * 1024;

/// The results of one query version, as readers take them from a computation or from a copy.
pub(crate) struct Results {
    pub(super) query_version: VersionId,
    /// The query group's query, without the view's `k` and rectangle.
    pub(super) query: Arc<CellQuery>,
    pub(super) view: View,
    pub(super) log: CellLog,
}

impl Results {
    /// The view as the constants of a binding. None for [`View::Changes`].
    fn top(&self) -> Option<Vec<u8>> {
        (self.view != View::Changes).then(|| Binding::of_cells(&self.view.apply(&self.query)))
    }

    fn place_at(&self, position: Position) -> CopyPlace {
        CopyPlace {
            shape: xxh3_64(&self.top().unwrap_or_default()),
            is_filled: self.log.is_filled(),
            through: Some(GraphCursor::at_position(position).into()),
            ..CopyPlace::default()
        }
    }

    /// What a copy at this place lacks next.
    fn piece_after(&self, place: Option<CopyPlace>) -> Answer {
        let log = &self.log;
        let start = self.place_at(log.from);
        let can_go_on = |place: &CopyPlace| {
            let has_baseline = place.is_filled || !start.is_filled;
            place.shape == start.shape && has_baseline && place.through().position() >= log.from
        };
        let Some(place) = place.filter(can_go_on) else {
            let baseline = Some(self.baseline());
            let results = packed([]);
            return Answer::Piece(Box::new(Contents::Cells(CellPiece { baseline, results })), start);
        };
        let after = place.through().position();
        if !log.is_filled() || log.through <= after {
            return Answer::NotYet;
        }
        let (results, through) = log.page_after(after, PIECE_ROWS);
        let piece = CellPiece {
            baseline: None,
            results: packed(results.iter().map(|result| &**result)),
        };
        Answer::Piece(Box::new(Contents::Cells(piece)), self.place_at(through))
    }

    fn baseline(&self) -> CellBaseline {
        let standings = self.log.at(self.log.from, |_| true);
        CellBaseline {
            query: canonical_text(&self.query),
            top: self.top().map(Into::into),
            from: Some(Checkpoint {
                through: self.log.from.0,
                cause: Some(standings.cause.into()),
                ..Checkpoint::default()
            }),
            standings: self.log.is_filled().then(|| packed([&*standings])),
        }
    }

    /// None if the baseline is unreadable.
    fn from_baseline(baseline: CellBaseline, query_version: VersionId) -> Option<Results> {
        let view = baseline.top.map_or(View::Changes, |constants| {
            View::of_binding(&Binding {
                constants,
                ..Binding::default()
            })
        });
        let mut log = CellLog::starting_at(baseline.from?);
        if let Some(rows) = baseline.standings {
            let mut standings = Standings::new(view == View::Changes);
            standings.follow(unpacked(&rows)?.first()?);
            log.fill(standings);
        }
        Some(Results {
            query_version,
            query: Arc::new(parse_query(&baseline.query).ok()?),
            view,
            log,
        })
    }
}

fn packed<'a>(results: impl IntoIterator<Item = &'a QueryResult>) -> Bytes {
    QueryResult::pack_in_full(&Vec::from_iter(results)).into()
}

/// None if they are damaged. The copy then begins anew.
fn unpacked(bytes: &[u8]) -> Option<Vec<QueryResult>> {
    let results = QueryResult::unpack_in_full(bytes);
    results
        .inspect_err(|error| tracing::warn!(%error, "copied results are unreadable"))
        .ok()
}

impl CellResults {
    /// Answers the other coordinators for whose copies there is something new.
    pub(super) fn serve_copies(&mut self, context: &mut Context) {
        let computations = &self.computations;
        let answer = |key: CopyKey, request: &CopyRequest, context: &Context| {
            let Some(group) = context.catalogue.queries.get(&request.name) else {
                return Answer::Gone;
            };
            let stream = &context.catalogue.streams[&group.streams[0]];
            let id = VersionId(key.version);
            if let Some(CellComputation { results, .. }) = computations.get(VersionKey::live(stream.id(), id)) {
                return results.piece_after(request.place);
            }
            let version = context
                .cluster_status
                .query_version(stream.id(), QueryId(key.query), id);
            if version.is_some_and(|version| is_finished(stream, version)) {
                Answer::Gone
            } else {
                Answer::NotYet
            }
        };
        self.requests.serve(context, answer);
    }

    /// Takes an owner's answer.
    pub fn take_piece(&mut self, piece: CopyPiece, context: &mut Context) {
        let max_rows = self.copies.share_of(LIVE_ROWS);
        let query_version = VersionId(piece.key.unwrap_or_default().version);
        let apply = |copy: Option<Results>, contents: Contents, place: CopyPlace| {
            let Contents::Cells(piece) = contents else { return None };
            let mut copy = match piece.baseline {
                Some(baseline) => Results::from_baseline(baseline, query_version)?,
                None => copy?,
            };
            let before = copy.log.through;
            for result in unpacked(&piece.results)? {
                copy.log.append(result);
            }
            copy.log.through = place.through().position();
            copy.log.shrink_to(copy.view.kept_rows(max_rows), before);
            Some(copy)
        };
        if let Some(name) = self.copies.take(piece, context, apply) {
            self.readers.wake(&name);
        }
    }
}
