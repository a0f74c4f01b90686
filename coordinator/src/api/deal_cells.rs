//! Ranks the rectangles of those of a family's cell queries that have a prefix.

use super::convert;
use crate::registry::Name;
use crate::results::Page;
use gridtide_engine::{Candidate, CellQuery, QueryResult, Rankings};
use gridtide_language::canonical_text;
use gridtide_proto::format_cursor;
use gridtide_proto::v1::{Baseline, StreamSettings, SubscribeAllRequest, SubscribeResponse};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Keep one message within the 4 MiB that gRPC clients accept by default.
const MAX_PACKED_ROWS: usize = 150_000;
const MAX_PLAIN_ROWS: usize = 30_000;

/// One seat of one query.
struct Watcher {
    name: Name,
    key: (u64, u64),
    query: CellQuery,
    /// Those of the events whose results it has.
    positions: RangeInclusive<u64>,
    /// Its top k before its first result, until that has been sent.
    baseline: Option<QueryResult>,
    results: Vec<QueryResult>,
}

pub(super) struct CellDealer<'a> {
    request: &'a SubscribeAllRequest,
    family: Option<(Arc<CellQuery>, StreamSettings)>,
    rankings: Rankings,
    watchers: Vec<Watcher>,
    /// The family's last change that those follow, and the last marker that was placed then.
    version: Option<(u64, u64)>,
}

impl<'a> CellDealer<'a> {
    pub fn new(request: &'a SubscribeAllRequest) -> CellDealer<'a> {
        CellDealer { request, family: None, rankings: Rankings::default(), watchers: Vec::new(), version: None }
    }

    /// Brings its table and its watchers up to the start of a page.
    pub fn begin(&mut self, page: &Page) {
        self.family =
            page.baseline.as_ref().map(|(query, settings, _)| (query.clone(), settings.clone())).or(self.family.take());
        let (Some(shared), Some((registry, stream)), Some((family, _))) = (&page.shared, &page.members, &self.family)
        else {
            return;
        };
        let id = page.source.0;
        let changed_at = registry.kin(id).map_or(0, |kin| kin.changed_at);
        let version = Some((changed_at, registry.stamped(*stream).min(changed_at)));
        if shared.table.is_none() && std::mem::replace(&mut self.version, version) == version {
            return;
        }
        let table = shared
            .table
            .as_ref()
            .map_or_else(|| self.rankings.candidates().copied().collect(), |table| table.rows.clone());
        let known = self.watchers.drain(..).filter(|_| page.baseline.is_none());
        let introduced: HashMap<_, _> = known.map(|watcher| (watcher.key, watcher.baseline.is_none())).collect();
        (self.rankings, self.version) = (Rankings::new(&table), version);
        let position = |marker: u64| {
            registry.stamp(*stream, marker).map_or(u64::MAX, |stamp| stamp.latest.unwrap_or_default().position)
        };
        for (name, listing) in registry.members(id, &self.request.prefix) {
            for seat in listing.seats.iter().filter(|seat| seat.family == id && seat.from < seat.until) {
                let ((k, within), key) = (registry.shape_of(seat).2.cells(), (listing.id, seat.from));
                let rows = self.rankings.watch(self.watchers.len() as u64, within, k).to_vec();
                self.watchers.push(Watcher {
                    name: name.clone(),
                    key,
                    query: CellQuery { k, within, ..CellQuery::clone(family) },
                    positions: position(seat.from).saturating_add(1)..=position(seat.until),
                    baseline: (introduced.get(&key) != Some(&true))
                        .then(|| QueryResult { rows, ..QueryResult::default() }),
                    results: Vec::new(),
                });
            }
        }
    }

    /// Takes as many of `rest` as fill one message, and returns the position of the last.
    pub fn deal(&mut self, page: &Page, rest: &mut &[Arc<QueryResult>]) -> (Vec<SubscribeResponse>, u64) {
        let (mut touched, mut rows, mut position) = (Vec::new(), 0, 0);
        let most = if self.request.packed { MAX_PACKED_ROWS } else { MAX_PLAIN_ROWS };
        while rows < most
            && let Some(result) = rest.split_off_first()
        {
            let QueryResult { cause, read_at_micros, .. } = **result;
            position = cause.position.0;
            let keep = |id: u64, top: &[Candidate]| {
                let watcher = &mut self.watchers[id as usize];
                if watcher.positions.contains(&position) {
                    touched.extend(watcher.results.is_empty().then_some(id as usize));
                    rows += top.len() + 2;
                    watcher.results.push(QueryResult { cause, read_at_micros, rows: top.to_vec() });
                } else if let Some(baseline) = &mut watcher.baseline {
                    top.clone_into(&mut baseline.rows);
                }
            };
            page.shared.iter().zip([keep]).for_each(|(shared, keep)| shared.feed(&mut self.rankings, result, keep));
        }
        // A query's seats are in order, and so then are its results.
        touched.sort_unstable();
        (touched.into_iter().map(|index| self.respond(index, position)).collect(), position)
    }

    fn respond(&mut self, index: usize, position: u64) -> SubscribeResponse {
        let Watcher { name, query, baseline, results, positions, .. } = &mut self.watchers[index];
        let (results, cursor) = (std::mem::take(results), format_cursor(position.min(*positions.end())));
        let baseline = baseline.take().map(|before| Baseline {
            text: canonical_text(query),
            stream_settings: self.family.as_ref().map(|(_, settings)| settings.clone()),
            result: Some(convert::result(query, &before)),
            ..Baseline::default()
        });
        let mut response =
            SubscribeResponse { query: name.to_string(), baseline, cursor, ..SubscribeResponse::default() };
        if self.request.packed {
            response.packed_results = QueryResult::pack(&results.iter().collect::<Vec<_>>()).into();
        } else {
            response.results = results.iter().map(|result| convert::result(query, result)).collect();
        }
        response
    }
}
