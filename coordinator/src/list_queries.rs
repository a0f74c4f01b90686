//! A page of the queries. Its cost depends on the number of query groups, and not on the number of queries.

use crate::Overview;
use crate::registry::Name;
use gridtide_language::sql::is_sql;
use gridtide_proto::internal::QueryEntry;
use gridtide_proto::v1::{ListQueriesRequest, ListQueriesResponse, QueryKind};
use prost::Message;
use std::collections::BTreeSet;

const MAX_PAGE_SIZE: usize = 1000;
/// Leaves a page of long queries within the 4 MiB that gRPC clients accept by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

fn kind_of(entry: &QueryEntry, text: &str) -> QueryKind {
    match &entry.graph {
        None if entry.canonical.starts_with("routes") => QueryKind::Routes,
        None => QueryKind::Areas,
        Some(_) if is_sql(text) => QueryKind::Sql,
        Some(_) => QueryKind::Graph,
    }
}

/// Whether a request asks for the queries that an entry runs. `text` is that of any of them.
fn is_wanted(request: &ListQueriesRequest, entry: &QueryEntry, text: &str) -> bool {
    let reads_stream = request.stream.is_empty() || entry.streams.contains(&request.stream);
    reads_stream && (request.kind() == QueryKind::Unspecified || request.kind() == kind_of(entry, text))
}

/// The first names in order, of all that are offered.
struct FirstNames {
    names: BTreeSet<Name>,
    wanted: usize,
}

impl FirstNames {
    /// `names` must be in order.
    fn offer(&mut self, names: impl Iterator<Item = Name>) {
        for name in names {
            self.names.insert(name.clone());
            if self.names.len() > self.wanted && self.names.pop_last() == Some(name) {
                return;
            }
        }
    }
}

impl Overview<'_> {
    /// One page of the queries, in order of name. A page's token is the name of its first query.
    pub fn queries(&self, request: &ListQueriesRequest) -> ListQueriesResponse {
        let page_size = match request.page_size as usize {
            0 => MAX_PAGE_SIZE,
            size => size.min(MAX_PAGE_SIZE),
        };
        let mut page = ListQueriesResponse::default();
        let mut bytes = 0;
        // The name after the page's last is the next page's token.
        for name in self.first_names(request, page_size + 1) {
            let Ok(query) = self.query(&name) else { continue };
            if page.queries.len() == page_size || bytes > MAX_PAGE_BYTES {
                page.next_page_token = query.name;
                break;
            }
            bytes += query.encoded_len();
            page.queries.push(query);
        }
        page
    }

    fn first_names(&self, request: &ListQueriesRequest, wanted: usize) -> BTreeSet<Name> {
        let first = request.page_token.as_str().max(&request.prefix);
        let has_prefix = |name: &Name| name.starts_with(&request.prefix);
        let mut found = FirstNames {
            names: BTreeSet::new(),
            wanted,
        };
        let own_entries = self
            .own_entries(first)
            .filter(|(_, entry)| is_wanted(request, entry, &entry.text));
        found.offer(own_entries.map(|(name, _)| name.as_str().into()).take_while(has_prefix));

        if request.kind() == QueryKind::Unspecified && request.stream.is_empty() && request.most_per_group == 0 {
            found.offer(self.registry.names(&request.prefix, first));
            return found.names;
        }
        let most_per_group = match request.most_per_group {
            0 => usize::MAX,
            most => most as usize,
        };
        for (id, query_group) in self.registry.query_groups() {
            let example = query_group.templates.first().map_or("", |template| &template.example);
            if !is_wanted(request, &self.catalogue.queries[&query_group.name], example) {
                continue;
            }
            let members = self.registry.members_from(id, &request.prefix, first);
            let current = members.filter(|member| member.is_current);
            found.offer(current.map(|member| member.name).take(most_per_group));
        }
        found.names
    }
}
