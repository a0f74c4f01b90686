//! A batch's way from a publisher's request to its stream.
//!
//! The batch is checked and packed here, and its stream is made if need be. The core then passes it to the stream's
//! leader. Sending a batch and waiting for its answer are separate steps, so one call can have several under way.

use super::streams::stream_name;
use super::{Api, convert, rows};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use gridtide_language::Zone;
use gridtide_model::{EventBatch, Schema, Settings, StreamColumns};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{StreamChange, record};
use gridtide_proto::v1::{PublishRequest, PublishResponse, StreamSettings};
use gridtide_rdf::check_packed_graphs;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

/// How many batches of one call may be under way at once.
const BATCHES_IN_FLIGHT: usize = 16;

/// The stream of a call's last batch, which is known to exist and to have that batch's columns.
#[derive(Default)]
pub(super) struct Ready {
    stream: String,
    schema: Schema,
}

impl Api {
    /// Sends a batch on its way, and returns the wait for its answer. `ready` spares a call's later batches the checks
    /// that an earlier one has passed.
    pub(super) async fn begin_publish(
        &self,
        mut request: PublishRequest,
        ready: &mut Ready,
    ) -> Result<impl Future<Output = Result<PublishResponse, Status>> + use<>, Status> {
        let stream = stream_name(&request.stream)?;
        check_one_kind(&request)?;
        let mut row_problems = Vec::new();
        if !request.rows.is_empty() {
            row_problems = self.pack_rows(&stream, &mut request).await?;
        } else if !request.rdf.is_empty() {
            self.pack_rdf(&stream, &mut request).await?;
        } else if EventBatch::may_have_graphs(&request.packed_trips) {
            check_graphs(&request.packed_trips)?;
        }
        let batch = convert::batch(request)?;
        if stream != ready.stream {
            self.ensure_stream(&stream).await?;
            *ready = Ready {
                stream: stream.clone(),
                ..Ready::default()
            };
        }
        // A batch whose schema cannot be read is left to its stream, which refuses it.
        if let Ok(schema) = EventBatch::schema_of(&batch.events)
            && schema.has_user_columns()
            && schema != ready.schema
        {
            self.ensure_columns(&stream, &schema).await?;
            ready.schema = schema;
        }
        let answer = self.append(stream, record::Kind::Batch(batch));
        Ok(async {
            let published = answer.await?.published.unwrap_or_default();
            Ok(PublishResponse {
                row_problems,
                ..published
            })
        })
    }

    /// Sends a call's batches on their way as they arrive, and returns their answers in the same order.
    pub(super) fn publish_in_order(
        &self,
        mut requests: Streaming<PublishRequest>,
    ) -> BoxStream<'static, Result<PublishResponse, Status>> {
        let api = self.clone();
        let (under_way, waits) = mpsc::channel(BATCHES_IN_FLIGHT);
        tokio::spawn(async move {
            let mut ready = Ready::default();
            while let Some(request) = requests.next().await {
                // Once a refusal has ended the call, the producer numbers its later batches anew. A copy that followed
                // with its old offset could be taken in the place of another.
                let begun = tokio::select! {
                    biased;
                    () = under_way.closed() => break,
                    begun = async { api.begin_publish(request?, &mut ready).await } => begun,
                };
                let has_failed = begun.is_err();
                let has_caller_left = under_way.send(begun).await.is_err();
                if has_failed || has_caller_left {
                    break;
                }
            }
        });
        // Each wait is a future, which `and_then` awaits before it takes the next.
        let answers = ReceiverStream::new(waits).and_then(|wait| wait);
        let answers = answers.enumerate().map(|(number, answer)| match answer {
            // Between nodes, a batch can overtake the one before it. Only a gap before the first is the producer's.
            Err(gap) if gap.code() == Code::Aborted && number > 0 => {
                Err(Status::unavailable(format!("{}; send again", gap.message())))
            }
            answer => answer,
        });
        answers.boxed()
    }

    /// Makes the stream if this is the first that is heard of it.
    async fn ensure_stream(&self, name: &str) -> Result<(), Status> {
        // A stream that has neither a leader nor events may still be starting, and the command waits for it.
        if let Some(stream) = self.stream_if_any(name.to_owned()).await?
            && (!stream.leader.is_empty() || stream.position > 0)
        {
            return Ok(());
        }
        let change = StreamChange {
            name: name.to_owned(),
            settings: None,
        };
        self.change(Kind::UpdateStream(change)).await
    }

    /// Gives the stream those columns of a batch that it lacks.
    async fn ensure_columns(&self, name: &str, schema: &Schema) -> Result<(), Status> {
        let stream = self.stream_if_any(name.to_owned()).await?.unwrap_or_default();
        let known = stream.settings.unwrap_or_default().stream_columns();
        let mut wanted = known.clone();
        let merged = wanted.merge_schema(schema);
        merged.map_err(|problem| Status::invalid_argument(format!("stream {name}: {problem}")))?;
        wanted.is_own |= !schema.has_trips();
        self.change_columns(name, &known, wanted).await
    }

    async fn change_columns(&self, name: &str, known: &StreamColumns, wanted: StreamColumns) -> Result<(), Status> {
        if wanted == *known {
            return Ok(());
        }
        if wanted.is_own && !known.is_own {
            self.check_may_have_own_columns(name).await?;
        }
        let change = StreamChange {
            name: name.to_owned(),
            settings: Some(wanted.into()),
        };
        self.change(Kind::UpdateStream(change)).await
    }

    /// Turns a request's rows into packed events, and gives the stream their columns. Returns what is wrong with the
    /// rows that are unreadable.
    async fn pack_rows(&self, name: &str, request: &mut PublishRequest) -> Result<Vec<String>, Status> {
        let stream = self.stream_if_any(name.to_owned()).await?.unwrap_or_default();
        let settings = Settings::from(&stream.settings.unwrap_or_default());
        let known = settings.columns.clone();
        let given = std::mem::take(&mut request.rows);
        let read = self
            .turns
            .publishing
            .run(move || rows::read(&given, &settings))
            .await??;
        self.change_columns(name, &known, read.columns).await?;
        request.packed_trips = read.events.pack().into();
        Ok(read.problems)
    }

    /// Turns a request's RDF into packed events. A stream that begins with events that have no time is stamped on
    /// arrival, unless it was created on purpose.
    async fn pack_rdf(&self, name: &str, request: &mut PublishRequest) -> Result<(), Status> {
        let stream = self.stream_if_any(name.to_owned()).await?.unwrap_or_default();
        let settings = stream.settings.unwrap_or_else(StreamSettings::defaults);
        let zone = Zone::named(settings.timezone()).map_err(Status::internal)?;
        let documents = std::mem::take(&mut request.rdf);
        let read = move || convert::rdf_events(&documents, &zone);
        let events = self.turns.publishing.run(read).await??;

        if events.begins_untimed() && !settings.stamp_on_arrival() && !stream.is_created {
            self.stamp_on_arrival_if_empty(name).await?;
        }
        request.packed_trips = events.pack().into();
        Ok(())
    }

    /// Makes the stream if need be, and has it stamp events on arrival unless some have arrived already.
    async fn stamp_on_arrival_if_empty(&self, name: &str) -> Result<(), Status> {
        self.ensure_stream(name).await?;
        if self.fence(name, "").await?.arrived > 0 {
            return Ok(());
        }
        let settings = StreamSettings {
            stamp_on_arrival: Some(true),
            ..StreamSettings::default()
        };
        let change = StreamChange {
            name: name.to_owned(),
            settings: Some(settings),
        };
        self.change(Kind::UpdateStream(change)).await
    }
}

fn check_one_kind(request: &PublishRequest) -> Result<(), Status> {
    let has_trips = !request.trips.is_empty() || !request.packed_trips.is_empty();
    let kinds = [has_trips, !request.rdf.is_empty(), !request.rows.is_empty()];
    if kinds.into_iter().filter(|is_there| *is_there).count() > 1 {
        return Err(Status::invalid_argument(
            "a batch has one of trips, packed_trips, rdf and rows",
        ));
    }
    Ok(())
}

/// Checks the graphs in a packed batch. A batch that cannot be unpacked at all is left to its stream, which refuses it.
fn check_graphs(packed: &[u8]) -> Result<(), Status> {
    let Ok(events) = EventBatch::unpack(packed, EventBatch::MAX_PUBLISHED) else {
        return Ok(());
    };
    check_packed_graphs(&events).map_err(|problem| Status::invalid_argument(format!("packed_trips: {problem}")))
}
