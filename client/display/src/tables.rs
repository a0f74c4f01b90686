//! A cluster's tables, for checking a query and for showing its results.

use crate::received::tables_for;
use gridtide_cells::table::{StaticTable, TableSchema};
use gridtide_client::{Client, Code, Error, Subscription};
use gridtide_formats::output::{Atlas, Sink};
use gridtide_language::{QueryError, Surroundings, fit_to_columns};
use gridtide_proto::v1::{GetTableRequest, Stream, SubscribeResponse, Table};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// While results come, their tables are checked for changes this often.
const RECHECK_AFTER: Duration = Duration::from_secs(1);

pub fn schema_of(table: &Table) -> TableSchema {
    TableSchema {
        rows: table.rows as usize,
        columns: table.columns.iter().map(Into::into).collect(),
        has_shapes: table.has_shapes,
    }
}

/// [`fit_to_columns`], with a cluster's lists of its streams and tables.
pub fn fit_to_cluster(
    text: &str,
    streams: &[Stream],
    tables: &[Table],
    remedy: &dyn Fn(&str) -> String,
) -> Result<String, QueryError> {
    let surroundings = Surroundings {
        streams: &|name| {
            let stream = streams.iter().find(|stream| stream.name == name)?;
            Some((stream.settings.as_ref()?.into(), stream.has_events()))
        },
        tables: &|name| tables.iter().find(|table| table.name == name).map(schema_of),
        remedy,
    };
    fit_to_columns(text, surroundings)
}

#[derive(Default)]
struct Fetched {
    version: u64,
    checked_at: Option<Instant>,
}

/// Keeps an atlas filled with the tables that some results need.
pub struct TableCache {
    client: Client,
    draws_shapes: bool,
    atlas: Atlas,
    fetched: BTreeMap<String, Fetched>,
}

impl TableCache {
    pub fn new(client: &Client, sink: &dyn Sink) -> TableCache {
        TableCache {
            client: client.clone(),
            draws_shapes: sink.draws_shapes(),
            atlas: Atlas::default(),
            fetched: BTreeMap::new(),
        }
    }

    pub fn atlas(&self) -> &Atlas {
        &self.atlas
    }

    /// Fetches the tables that these responses need, and those that have changed since they were fetched.
    pub async fn prepare(&mut self, responses: &[SubscribeResponse]) -> Result<(), Error> {
        for baseline in responses.iter().filter_map(|response| response.baseline.as_ref()) {
            for name in tables_for(baseline, self.draws_shapes) {
                self.fetched.entry(name).or_default();
            }
        }
        let has_results =
            |response: &SubscribeResponse| !response.results.is_empty() || !response.packed_results.is_empty();
        if !responses.iter().any(has_results) {
            return Ok(());
        }
        for (name, fetched) in &mut self.fetched {
            if fetched.checked_at.is_some_and(|at| at.elapsed() < RECHECK_AFTER) {
                continue;
            }
            if let Some((version, table)) = fetch_table(&self.client, name, fetched.version).await? {
                self.atlas.put(name, table);
                fetched.version = version;
            }
            fetched.checked_at = Some(Instant::now());
        }
        Ok(())
    }
}

/// A table and its version. None if it still has `known_version`, or is gone.
pub async fn fetch_table(client: &Client, name: &str, known_version: u64) -> Result<Option<(u64, StaticTable)>, Error> {
    let request = GetTableRequest {
        name: name.to_owned(),
        known_version,
        packed: true,
    };
    let response = match client.table(request).await {
        Err(error) if error.code() == Code::NotFound => return Ok(None),
        outcome => outcome?,
    };
    let Some(described) = response.table.filter(|table| table.version != known_version) else {
        return Ok(None);
    };
    let pieces = response.pieces.into_iter().map(Into::into);
    let unpacked = tokio::task::spawn_blocking(move || StaticTable::of_pieces(pieces)).await;
    let table = unpacked
        .map_err(|error| error.to_string())
        .and_then(|table| table.map_err(|error| error.to_string()));
    let table = table
        .map_err(|problem| Error::Status(Box::new(tonic::Status::internal(format!("table {name}: {problem}")))))?;
    Ok(Some((described.version, table)))
}

/// A subscription that gives each response only once its atlas has the tables for it.
pub struct Follower {
    subscription: Subscription,
    tables: TableCache,
    /// A response whose tables are being fetched.
    waiting: Option<SubscribeResponse>,
}

impl Follower {
    pub fn new(subscription: Subscription, client: &Client, sink: &dyn Sink) -> Follower {
        Follower {
            subscription,
            tables: TableCache::new(client, sink),
            waiting: None,
        }
    }

    pub fn atlas(&self) -> &Atlas {
        self.tables.atlas()
    }

    /// As [`Subscription::next`]. If it is cancelled, no response is lost.
    pub async fn next(&mut self) -> Result<Option<SubscribeResponse>, Error> {
        if self.waiting.is_none() {
            self.waiting = self.subscription.next().await?;
        }
        self.tables.prepare(self.waiting.as_slice()).await?;
        Ok(self.waiting.take())
    }
}
