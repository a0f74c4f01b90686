//! A subscription to many queries that outlives connections.

use crate::connection::Attempts;
use crate::{Client, Error};
use gridtide_proto::v1::queries_client::QueriesClient;
use gridtide_proto::v1::{Start, SubscribeAllRequest, SubscribeAllResponse, SubscribeResponse};
use tonic::{Status, Streaming};

/// The results of all queries whose names have a prefix, with no gap and no repeat.
pub struct PrefixSubscription {
    client: Client,
    /// What is still wanted.
    request: SubscribeAllRequest,
    call: Option<Streaming<SubscribeAllResponse>>,
    attempts: Attempts,
}

impl Client {
    /// The subscription begins with the first call of [`PrefixSubscription::next`].
    pub fn subscribe_all(&self, request: SubscribeAllRequest) -> PrefixSubscription {
        PrefixSubscription { client: self.clone(), request, call: None, attempts: Attempts::default() }
    }
}

impl PrefixSubscription {
    /// The next results, of which there may be none, or None once it has caught up as asked. It may be cancelled and
    /// called again.
    pub async fn next(&mut self) -> Result<Option<Vec<SubscribeResponse>>, Error> {
        loop {
            match self.next_response().await {
                Ok(None) => return Ok(None),
                Ok(Some(SubscribeAllResponse { responses, cursors })) => {
                    for (group, cursor) in cursors {
                        let _ = if cursor.is_empty() {
                            self.request.after.remove(&group)
                        } else {
                            self.request.after.insert(group, cursor)
                        };
                    }
                    // Whatever has no cursor by now is new.
                    (self.request.start, self.attempts) = (Start::Oldest.into(), Attempts::default());
                    return Ok(Some(responses));
                }
                Err(status) => {
                    self.call = None;
                    self.client.before_retry(&mut self.attempts, status).await?;
                }
            }
        }
    }

    async fn next_response(&mut self) -> Result<Option<SubscribeAllResponse>, Status> {
        let responses = match &mut self.call {
            Some(call) => call,
            None => {
                self.client.discover().await?;
                let mut queries = QueriesClient::new(self.client.channel())
                    .max_decoding_message_size(gridtide_proto::MAX_RESPONSE_BYTES);
                self.call.insert(queries.subscribe_all(self.request.clone()).await?.into_inner())
            }
        };
        match responses.message().await? {
            None if !self.request.until_caught_up => Err(Status::unavailable("the server ended the call")),
            response => Ok(response),
        }
    }
}
