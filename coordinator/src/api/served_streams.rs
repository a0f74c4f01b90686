//! Lets a query read the stream of `REGISTER STREAM x` as `HOST/streams/x`, which is what the C-SPARQL server calls it.
//!
//! Any IRI may also name a stream that is fed. So the choice is made once, at registration, and written into the
//! query's text. Every node then reads the same stream, whatever is created or removed later.

use super::Api;
use crate::Overview;
use crate::catalogue::{connectors, find_query, made_stream};
use crate::reconciler::members;
use gridtide_language::graph::{is_graph_query, rename_streams, served_stream};
use gridtide_model::Position;
use gridtide_plans::Recogniser;
use gridtide_proto::internal::Member;
use gridtide_proto::v1::{QueryDefinition, Role};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::PoisonError;
use tonic::Status;
use tonic::transport::Uri;

/// The C-SPARQL server's port, and the host that it calls itself unless it is told otherwise.
const SERVER_PORT: u16 = 8175;
const SERVER_HOST: &str = "streamreasoning.org";

/// What the queries of one call have to do with names of the form `HOST/streams/x`.
#[derive(Default)]
struct Mentions {
    /// The names of that form that each query reads, by the query's index in the call.
    readers: BTreeMap<usize, Vec<String>>,
    /// The streams that the call's queries make.
    made: BTreeSet<String>,
    /// Each `HOST/streams/x` from which one of the call's queries makes x.
    sources: BTreeSet<String>,
}

impl Mentions {
    /// A text that cannot be read mentions nothing. Enrolment refuses it.
    fn of(queries: &[QueryDefinition], recogniser: &mut Recogniser) -> Mentions {
        let mut mentions = Mentions::default();
        for (index, QueryDefinition { text, .. }) in queries.iter().enumerate() {
            if !is_graph_query(text) {
                continue;
            }
            let Ok((example, _)) = recogniser.recognise(text) else {
                continue;
            };
            let query = &example.plan;
            mentions.made.extend(query.into.clone());
            for stream in &query.streams {
                let Some(served) = served_stream(stream) else { continue };
                if query.into.as_deref() == Some(served.name) {
                    mentions.sources.insert(stream.clone());
                } else {
                    mentions.readers.entry(index).or_default().push(stream.clone());
                }
            }
        }
        mentions
    }

    /// Whether `iri` stands for a made stream: its host is this server, some query makes the x in it, and no stream has
    /// a better claim to the whole IRI.
    fn is_made(&self, iri: &str, base_url: &str, overview: &Overview) -> bool {
        let Some(served) = served_stream(iri) else { return false };
        (served.base_url == base_url || is_this_server(served.base_url, overview))
            && (self.made.contains(served.name) || maker_of(served.name, overview).is_some())
            && !self.made.contains(iri)
            && !self.sources.contains(iri)
            && !is_fed(iri, overview)
    }
}

/// Whether a URL could be meant for this cluster, or for the C-SPARQL server that it stands in for.
fn is_this_server(url: &str, overview: &Overview) -> bool {
    let Ok(url) = url.parse::<Uri>() else { return false };
    let Some(host) = url.host() else { return false };
    let ip_address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let is_on_host = |member: &Member| member.address.rsplit_once(':').is_some_and(|(own, _)| own == host);
    url.port_u16() == Some(SERVER_PORT)
        || [SERVER_HOST, "localhost"].contains(&host)
        || ip_address.is_ok_and(|address| address.is_loopback())
        || members(overview.catalogue, Role::Coordinator).any(is_on_host)
}

/// The name of the query that makes a stream.
fn maker_of<'a>(stream: &str, overview: &'a Overview) -> Option<&'a String> {
    let mut queries = overview.catalogue.queries.iter();
    queries
        .find(|(_, query)| made_stream(query).is_some_and(|made| made == stream))
        .map(|(name, _)| name)
}

/// Whether a stream has events of its own or is meant to get some, and was not merely named by a query.
fn is_fed(iri: &str, overview: &Overview) -> bool {
    let Some(entry) = overview.catalogue.streams.get(iri) else {
        return false;
    };
    // A stream that has not reported may have anything.
    let has_events = overview
        .cluster_status
        .streams
        .get(&entry.id())
        .is_none_or(|status| status.position() > Position::START || status.report.held > 0);
    let is_source = || {
        let maker = served_stream(iri).and_then(|served| maker_of(served.name, overview));
        maker.is_some_and(|maker| overview.catalogue.queries[maker].streams.iter().any(|read| read == iri))
    };
    entry.declared
        || has_events
        || connectors(overview.catalogue).any(|(_, connector)| connector.stream() == Some(iri))
        || maker_of(iri, overview).is_some()
        || is_source()
}

/// A warning for the readers of a stream that nothing feeds, if its name is like that of a made one.
pub(super) fn unfed_warning(overview: &Overview, iri: &str) -> Option<String> {
    let name = served_stream(iri)?.name;
    let maker = maker_of(name, overview)?;
    if is_fed(iri, overview) {
        return None;
    }
    Some(format!(
        "nothing has fed the stream <{iri}>. To read the stream that query {maker} makes, remove this query and add it \
         again with <{name}>"
    ))
}

impl Api {
    /// Writes the made streams' own names into the queries that read them as `HOST/streams/x`. `base_url` is what the
    /// caller knows the REST API by, if anything.
    pub(super) async fn name_made_streams(
        &self,
        queries: Vec<QueryDefinition>,
        base_url: String,
    ) -> Result<Vec<QueryDefinition>, Status> {
        if !queries.iter().any(|query| query.text.contains("streams/")) {
            return Ok(queries);
        }
        let recogniser = self.recogniser.clone();
        let read = move || {
            let mentions = Mentions::of(&queries, &mut recogniser.lock().unwrap_or_else(PoisonError::into_inner));
            (queries, mentions)
        };
        let (queries, mentions) = self.turns.registering.run(read).await?;
        let choose = move |overview: Overview| {
            let renamings = renamings(&queries, &mentions, &base_url, &overview);
            Ok((queries, renamings))
        };
        let (mut queries, renamings) = self.look(choose).await?;
        let rename = move || {
            for (index, iris) in renamings {
                let QueryDefinition { name, text } = &mut queries[index];
                *text = rename_streams(text, &iris)
                    .map_err(|error| Status::invalid_argument(format!("query {name}, {error}")))?;
            }
            Ok(queries)
        };
        self.turns.registering.run(rename).await?
    }
}

/// For each query by its index, the IRIs in it that stand for made streams.
fn renamings(
    queries: &[QueryDefinition],
    mentions: &Mentions,
    base_url: &str,
    overview: &Overview,
) -> BTreeMap<usize, Vec<String>> {
    let mut verdicts: BTreeMap<&String, bool> = BTreeMap::new();
    let mut renamings: BTreeMap<usize, Vec<String>> = BTreeMap::new();
    for (index, iris) in &mentions.readers {
        for iri in iris {
            let is_made = *verdicts
                .entry(iri)
                .or_insert_with(|| mentions.is_made(iri, base_url, overview));
            if !is_made {
                continue;
            }
            // A query that is registered again or replaced keeps its streams.
            let known = find_query(overview.catalogue, overview.registry, &queries[*index].name);
            if !known.is_ok_and(|known| known.entry().streams.contains(iri)) {
                renamings.entry(*index).or_default().push(iri.clone());
            }
        }
    }
    renamings
}
