//! A subscription to many queries that outlives connections.

use crate::answers::Answers;
use crate::connection::Attempts;
use crate::{Client, Error};
use gridtide_proto::v1::queries_client::QueriesClient;
use gridtide_proto::v1::{Start, SubscribeAllRequest, SubscribeAllResponse, SubscribeResponse};
use std::collections::BTreeMap;
use tonic::Status;

/// The results of all queries whose names have a prefix, with no gap and no repeat.
pub struct PrefixSubscription {
    client: Client,
    /// What is still wanted.
    request: SubscribeAllRequest,
    call: Option<Answers<SubscribeAllResponse>>,
    attempts: Attempts,
}

impl Client {
    /// The subscription begins with the first call of [`PrefixSubscription::next`].
    pub fn subscribe_all(&self, request: SubscribeAllRequest) -> PrefixSubscription {
        PrefixSubscription {
            client: self.clone(),
            request,
            call: None,
            attempts: Attempts::default(),
        }
    }
}

impl PrefixSubscription {
    /// The cursors, by query group, after the results that have been returned. A later subscription whose request has
    /// them as `after` continues from here.
    pub fn cursors(&self) -> &BTreeMap<String, String> {
        &self.request.after
    }

    /// The next results, of which there may be none, or None once it has caught up as asked. It may be cancelled and
    /// called again.
    pub async fn next(&mut self) -> Result<Option<Vec<SubscribeResponse>>, Error> {
        loop {
            self.attempts.wait().await;
            match self.next_response().await {
                Ok(None) => return Ok(None),
                Ok(Some(SubscribeAllResponse { responses, cursors })) => {
                    for (group, cursor) in cursors {
                        if cursor.is_empty() {
                            self.request.after.remove(&group);
                        } else {
                            self.request.after.insert(group, cursor);
                        }
                    }
                    // Whatever has no cursor by now is new.
                    self.request.set_start(Start::Oldest);
                    self.attempts = Attempts::default();
                    return Ok(Some(responses));
                }
                Err(status) => {
                    self.call = None;
                    self.client.plan_retry(&mut self.attempts, status)?;
                }
            }
        }
    }

    async fn next_response(&mut self) -> Result<Option<SubscribeAllResponse>, Status> {
        let responses = self.call.get_or_insert_with(|| {
            let request = self.request.clone();
            Answers::new(&self.client, |channel| async move {
                let mut queries =
                    QueriesClient::new(channel).max_decoding_message_size(gridtide_proto::MAX_RESPONSE_BYTES);
                queries.subscribe_all(request).await
            })
        });
        if self.request.until_caught_up {
            responses.next().await
        } else {
            responses.expect_next().await.map(Some)
        }
    }
}
