//! Deals the results of a family of graph queries out to those with a prefix.

use super::convert::{graph_baseline, graph_result};
use crate::graph_results::GraphPage;
use crate::registry::{Name, Registry};
use gridtide_proto::internal::graph_result::Kind;
use gridtide_proto::internal::{GraphResult, MemberResult};
use gridtide_proto::v1::{SubscribeAllRequest, SubscribeResponse};
use gridtide_sparql::{Plan, Recogniser};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use tonic::Status;

/// Past this many it forgets whom it has sent a baseline, and sends it again.
const MAX_INTRODUCED: usize = 1 << 22;
const QUICK_PARTS: usize = 500;

pub(super) struct GraphDealer<'a> {
    request: &'a SubscribeAllRequest,
    prefix: Name,
    /// For a query with an entry of its own: its name and its plan.
    own: (String, Option<Arc<Plan>>),
    /// By query and seat: a plan with its columns.
    introduced: HashMap<(u64, u64), Arc<Plan>>,
}

pub(super) fn plan_like(text: &str, recogniser: &Mutex<Recogniser>) -> Result<Arc<Plan>, Status> {
    let found = recogniser.lock().unwrap_or_else(PoisonError::into_inner).recognise(text);
    found.map(|(example, _)| example.plan.clone()).map_err(|error| Status::internal(error.to_string()))
}

impl<'a> GraphDealer<'a> {
    pub fn new(request: &'a SubscribeAllRequest, group: &str) -> GraphDealer<'a> {
        GraphDealer {
            request,
            prefix: request.prefix.as_str().into(),
            own: (group.to_owned(), None),
            introduced: HashMap::new(),
        }
    }

    fn shows(&self, kind: Kind) -> bool {
        kind == Kind::Shown || kind == Kind::Quiet && self.request.include_empty
    }

    /// Whether to step off the network's thread first, which costs more than a few hundred results do.
    pub fn takes_long(&self, page: &GraphPage) -> bool {
        let Some((results, family, registry)) = &page.shared else {
            return page.baseline.is_some() || !page.results.is_empty();
        };
        let kin = registry.kin(*family);
        let twins = kin.map_or(1, |kin| kin.open / kin.rows.max(1) + 1);
        let parts = results.iter().map(|result| result.members.len() * twins).sum::<usize>();
        parts > QUICK_PARTS || results.iter().flat_map(|result| &result.blanks).any(|blank| self.shows(blank.kind()))
    }

    pub fn deal(&mut self, page: GraphPage, recogniser: &Mutex<Recogniser>) -> Result<Vec<SubscribeResponse>, Status> {
        let mut responses = Vec::new();
        if let Some((results, family, registry)) = &page.shared {
            for result in results {
                let is_news = |part: &&MemberResult| self.shows(part.kind()) || !part.failure.is_empty();
                let blanks: Vec<_> = result.blanks.iter().filter(is_news).collect();
                let is_untouched = |row: &u32| result.members.binary_search_by_key(row, |own| own.member).is_err();
                let rows = (!blanks.is_empty())
                    .then(|| registry.rows(*family))
                    .into_iter()
                    .flatten()
                    .filter(|(id, _)| is_untouched(id));
                let untouched =
                    rows.filter_map(|(id, row)| Some((id, *blanks.iter().find(|blank| blank.member == row.shape)?)));
                let parts: Vec<_> =
                    result.members.iter().filter(is_news).map(|own| (own.member, own)).chain(untouched).collect();
                for (row, part) in parts {
                    self.give((*family, row), result, part, registry, recogniser, &mut responses)?;
                }
            }
        }
        let mut own = SubscribeResponse {
            query: self.own.0.clone(),
            cursor: page.through.to_string(),
            gap: page.gap.unwrap_or_default(),
            ..Default::default()
        };
        if let Some((text, _)) = page.baseline.filter(|(text, _)| !text.is_empty()) {
            own.baseline = Some(graph_baseline(self.own.1.insert(plan_like(&text, recogniser)?), text));
        }
        if let Some(plan) = &self.own.1 {
            let shown = page.results.iter().filter(|result| self.shows(result.kind()));
            own.results =
                shown.map(|result| graph_result(plan, result, self.request.packed)).collect::<Result<_, _>>()?;
            responses.extend((own.baseline.is_some() || !own.results.is_empty() || !own.gap.is_empty()).then_some(own));
        }
        Ok(responses)
    }

    /// A response for each query on a row.
    fn give(
        &mut self,
        (family, row): (u64, u32),
        result: &GraphResult,
        part: &MemberResult,
        registry: &Registry,
        recogniser: &Mutex<Recogniser>,
        responses: &mut Vec<SubscribeResponse>,
    ) -> Result<(), Status> {
        for (name, listing) in registry.sitters(family, row, &self.prefix) {
            let mut response = SubscribeResponse { query: name.to_string(), ..SubscribeResponse::default() };
            if !part.failure.is_empty() {
                responses
                    .push(SubscribeResponse { gap: format!("query {name} has failed: {}", part.failure), ..response });
                continue;
            }
            let Some(seat) =
                listing.seats.iter().find(|seat| (seat.family, seat.row) == (family, row) && seat.has(result))
            else {
                continue;
            };
            if self.introduced.len() >= MAX_INTRODUCED {
                self.introduced.clear();
            }
            let plan = match self.introduced.entry((listing.id, seat.from)) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(place) => {
                    let text = registry.text(seat);
                    let plan = place.insert(plan_like(&text, recogniser)?);
                    response.baseline = Some(graph_baseline(plan, text));
                    plan
                }
            };
            let (cursor, read_at_micros) = (result.cursor.map(|cursor| seat.own(cursor)), result.read_at_micros);
            let own = graph_result(
                plan,
                &GraphResult { cursor, table: part.table.clone(), read_at_micros, ..GraphResult::default() },
                self.request.packed,
            )?;
            responses.push(SubscribeResponse { cursor: own.cursor.clone(), results: vec![own], ..response });
        }
        Ok(())
    }
}
