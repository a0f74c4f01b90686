//! `/kb` and `/updatekb`: the static graphs.

use super::answer::{Answer, bad_request, json, typed};
use super::call::Call;
use crate::text::undeclared;
use gridtide_output::{GraphSubject, table_of};
use gridtide_proto::v1::{QueryGraphsResponse, RdfDocument};
use tonic::Status;

pub(super) const FIELDS: &[&str] = &["action", "iri", "serialization", "queryBody"];

pub(super) async fn ask(call: Call) -> Answer {
    let answer = call.client().query_graphs(call.fields()?.required("query")?).await?;
    let write = move || {
        let QueryGraphsResponse { variables, solutions, boolean, is_triples } = answer;
        let (table, mut body) = (table_of(&variables, &solutions, boolean), Vec::new());
        let subject = GraphSubject { name: String::new(), variables, is_ask: boolean.is_some(), is_triples };
        subject.write_standard(&mut body, &table).map(|content_type| typed(content_type, body))
    };
    Ok(call.gateway().aside(write).await?.map_err(Status::from)?)
}

pub(super) async fn change(call: Call) -> Answer {
    let fields = call.fields()?;
    match fields.required("action")? {
        "put" => {
            let (iri, text) = (fields.required("iri")?, undeclared(fields.required("serialization")?).to_owned());
            let graph = call.client().put_graph(iri, RdfDocument { text, ..RdfDocument::default() }).await?;
            json(format!("graph {iri} has {} triples", graph.triples))
        }
        "delete" => {
            let iri = fields.required("iri")?;
            call.client().remove_graph(iri).await?;
            json(format!("graph {iri} is removed"))
        }
        "update" => apply(&call, fields.required("queryBody")?).await,
        _ => Err(bad_request("action is one of: put, delete, update")),
    }
}

pub(super) async fn update(call: Call) -> Answer {
    apply(&call, &call.text_or_field("update")?).await
}

async fn apply(call: &Call, update: &str) -> Answer {
    let changes = call.client().update_graphs(update).await?;
    json(format!("{} triples were inserted and {} deleted", changes.inserted, changes.deleted))
}
