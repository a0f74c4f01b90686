//! A query over static graphs alone, answered once by the same operators.

use crate::contents::Contents;
use crate::dataflow::Dataflow;
use crate::emitter::encode;
use crate::rows::consolidate;
use crate::{Budget, Failure, Form, Plan};
use bytes::Bytes;
use gridtide_instants::guarded;
use gridtide_language::graph::{GraphQuery, StaticClause, StaticRole};
use gridtide_model::{GraphCursor, Millis};
use gridtide_rdf::statics::{Selectable, Wanted};
use std::collections::BTreeMap;

pub struct Answer {
    pub form: Form,
    pub variables: Vec<String>,
    /// See [`gridtide_rdf::Table`].
    pub table: Bytes,
}

/// If the query names no graphs, each of `graphs` is a named graph and part of the default one.
pub fn answer_once(
    mut query: GraphQuery,
    graphs: &BTreeMap<String, impl Selectable>,
    now: Millis,
    budget: Budget,
) -> Result<Answer, Failure> {
    let refused = |error: gridtide_language::QueryError| Failure(error.to_string());
    query
        .check_statics(
            |iri| graphs.contains_key(iri),
            |_| "`gridtide graph list` shows them".to_owned(),
        )
        .map_err(refused)?;
    if query.statics.iter().all(|clause| clause.role.is_of_rules()) {
        let both = |iri: &String| [StaticRole::Default, StaticRole::Named].map(|role| StaticClause::new(iri, role));
        query.statics.extend(graphs.keys().flat_map(both));
    }
    let plan = Plan::new(query).map_err(refused)?;
    let wanted = Wanted {
        has_predicate: &|predicate| plan.reads_predicate(predicate),
        subjects: plan.subjects(),
    };
    guarded(|| {
        let mut flow = Dataflow::new(&plan, &plan.whole, budget);
        let mut contents = Contents::new(&plan, None);
        for (iri, graph) in graphs
            .iter()
            .filter(|(iri, _)| plan.query.statics.iter().any(|clause| clause.iri == **iri))
        {
            let selected = graph.select(&wanted).map_err(|error| Failure(error.0))?;
            contents.load(&[(iri.clone(), selected)].into(), &mut flow)?;
        }
        contents.finish_loading(&mut flow)?;
        contents.show(&[], None, u64::MAX, &mut flow)?;
        let cursor = GraphCursor {
            time: now,
            ..GraphCursor::default()
        };
        let rows = consolidate(flow.step(cursor, Vec::new())?);
        let counted = rows.iter().map(|(row, count)| (row, *count));
        let hidden = usize::from(plan.whole.order.is_some());
        let table = encode(counted, hidden, true, &flow.dictionary)?;
        Ok(Answer {
            form: plan.form,
            variables: plan.variables.clone(),
            table,
        })
    })
}
