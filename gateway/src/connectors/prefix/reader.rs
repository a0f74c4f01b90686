//! One call of `Observe`, with its results turned into messages.

use super::place::Place;
use crate::gateway::Gateway;
use gridtide_display::{TableCache, deliver};
use gridtide_formats::output::{Message, Messages, Style};
use gridtide_proto::MAX_RESPONSE_BYTES;
use gridtide_proto::internal::connector_store_client::ConnectorStoreClient;
use gridtide_proto::internal::{Backlog, ObserveRequest, Observed};
use gridtide_proto::v1::SubscribeResponse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use tonic::{Status, Streaming};

/// A query's description is sent once in a call, and so must be remembered. Past this many, the call is made anew.
const MAX_DESCRIBED: usize = 1 << 20;
/// What an item takes in memory besides its results.
const OVERHEAD_BYTES: usize = 256;

/// What one message has for one query.
#[derive(Default)]
pub(super) struct Item {
    /// Empty if the item is for every observer.
    pub query: String,
    pub results: Vec<Arc<Message>>,
    /// Why results are missing. Empty if none is.
    pub gap: String,
}

impl Item {
    pub fn bytes(&self) -> usize {
        let results = self
            .results
            .iter()
            .map(|result| result.body.held_bytes() + OVERHEAD_BYTES);
        OVERHEAD_BYTES + results.sum::<usize>()
    }
}

/// One message. See [`Observed`].
#[derive(Default)]
pub(super) struct Delivery {
    pub items: Vec<Arc<Item>>,
    pub cursors: BTreeMap<String, String>,
    pub version: u64,
    pub left_behind: Vec<u64>,
}

pub(super) struct Reader {
    call: Streaming<Observed>,
    tables: TableCache,
    /// By the query's name, what turns its results into messages.
    described: HashMap<String, Messages>,
}

impl Reader {
    /// With no backlog, the reader follows every observed prefix.
    pub async fn open(after: &Place, backlog: Option<Backlog>, gateway: &Gateway) -> Result<Reader, Status> {
        let request = &ObserveRequest {
            after: Some(after.to_cursors()),
            backlog,
        };
        let observe = |channel| async move {
            let mut store = ConnectorStoreClient::new(channel).max_decoding_message_size(MAX_RESPONSE_BYTES);
            store.observe(request.clone()).await
        };
        Ok(Reader {
            call: gateway.separate_client()?.call(observe).await?,
            tables: TableCache::new(&gateway.client, &Messages::new(Style::Standard)),
            described: HashMap::new(),
        })
    }

    /// None at the end of a backlog. After an error, the caller opens another reader.
    pub async fn next(&mut self) -> Result<Option<Delivery>, Status> {
        if self.described.len() > MAX_DESCRIBED {
            return Err(Status::unavailable("the subscription begins anew, to free memory"));
        }
        let Some(observed) = self.call.message().await? else {
            return Ok(None);
        };
        let message = observed.results.unwrap_or_default();
        self.tables.prepare(&message.responses).await?;
        let items = message.responses.into_iter().map(|response| self.item_of(response));
        Ok(Some(Delivery {
            items: items
                .filter(|item| !item.results.is_empty() || !item.gap.is_empty())
                .map(Arc::new)
                .collect(),
            cursors: message.cursors,
            version: observed.version,
            left_behind: observed.left_behind,
        }))
    }

    /// A response that cannot be read becomes a gap, since it must not stop the other queries' results.
    fn item_of(&mut self, response: SubscribeResponse) -> Item {
        let messages = self.described.entry(response.query.clone());
        let messages = messages.or_insert_with(|| Messages::new(Style::Standard));
        let gap = match deliver(&response, 0, self.tables.atlas(), messages) {
            Ok(()) => response.gap,
            Err(error) => format!("results of query {} are left out: {error}", response.query),
        };
        Item {
            query: response.query,
            results: messages.take().into_iter().map(Arc::new).collect(),
            gap,
        }
    }
}
