//! The stream that a binding publishes to, and how the binding waits for it.

use super::progress::Progress;
use super::sender::NamedProducer;
use crate::stream_settings::fit_stream;
use gridtide_client::Client;
use gridtide_model::{EventBatch, StreamColumns};
use gridtide_proto::v1::{Boundary, Stream};
use std::time::Duration;
use tonic::{Code, Status};

/// After waiting this long for its stream, a binding no longer shows as running.
const STALL: Duration = Duration::from_secs(5);
const LOOK_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Target<'a> {
    /// A client that never gives up on a cluster that is unavailable.
    pub client: Client,
    pub stream: &'a str,
    pub progress: &'a Progress,
}

impl<'a> Target<'a> {
    pub fn new(client: &Client, stream: &'a str, progress: &'a Progress) -> Target<'a> {
        Target {
            client: client.clone().retry_for(Duration::MAX),
            stream,
            progress,
        }
    }

    /// Waits for as long as `call` takes. A long wait shows in the binding's status, unless the stream's merge is its cause.
    pub async fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        let mut call = std::pin::pin!(call);
        loop {
            match tokio::time::timeout(STALL, &mut call).await {
                Ok(outcome) => return outcome,
                Err(_) if self.waits_for_a_source().await => {}
                Err(_) => self.progress.fail(&format!(
                    "stream {} takes no events now; `gridtide status` shows its lag and its nodes",
                    self.stream
                )),
            }
        }
    }

    async fn waits_for_a_source(&self) -> bool {
        let stream = tokio::time::timeout(LOOK_TIMEOUT, self.client.stream(self.stream)).await;
        matches!(stream, Ok(Ok(stream)) if !stream.waits_for.is_empty() && !stream.leader.is_empty())
    }

    pub async fn describe(&self) -> Result<Stream, Status> {
        Ok(self.wait(self.client.stream(self.stream)).await?)
    }

    /// How far a producer has come in the stream.
    pub async fn producer(&self, name: String) -> Result<NamedProducer, Status> {
        let known = self.wait(self.client.producer(self.stream, &name)).await?;
        Ok(NamedProducer {
            name,
            offset: known.offset,
            bookmark: known.bookmark,
        })
    }

    /// Publishes an empty batch, which waits its turn as any other batch does.
    pub async fn wait_until_it_takes_events(&self) -> Result<(), Status> {
        let mut publisher = self.client.publisher(self.stream);
        self.wait(publisher.publish(Vec::new(), Boundary::Unspecified)).await?;
        Ok(())
    }

    /// Fits the stream to its first events and their columns, however many attempts that takes, and describes it. None if
    /// the events have columns of their own, and the stream's queries need trips.
    pub async fn fit(&self, events: &EventBatch, columns: &StreamColumns) -> Option<Stream> {
        loop {
            match self.wait(self.try_to_fit(events, columns)).await {
                Ok(stream) => return Some(stream),
                Err(refusal) if columns.is_own && refusal.code() == Code::FailedPrecondition => return None,
                Err(failure) => self.progress.back_off(&failure).await,
            }
        }
    }

    async fn try_to_fit(&self, events: &EventBatch, columns: &StreamColumns) -> Result<Stream, Status> {
        let stream = self.client.stream(self.stream).await?;
        // Where another producer has been quicker with other types, its columns stand.
        let mut merged = stream.settings.clone().unwrap_or_default().stream_columns();
        let known = merged.clone();
        let columns = if merged.merge(columns).is_ok() { merged } else { known };
        fit_stream(&self.client, &stream, events, columns, true).await?;
        Ok(self.client.stream(self.stream).await?)
    }
}
