//! The `Streams` service: creating, configuring, showing and removing streams, and publishing to them.
//!
//! `publish` has the steps by which a batch reaches its stream.

use super::publish::Ready;
use super::{Api, convert};
use futures_util::stream::BoxStream;
use gridtide_language::{DEFAULT_STREAM, check_name, parse_stream_name};
use gridtide_proto::internal::StreamChange;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::v1::streams_server::Streams;
use gridtide_proto::v1::*;
use gridtide_security::{Caller, Clearance};
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Response, Status, Streaming};

/// The name of the stream that a request means. An empty name means the default stream.
pub(super) fn stream_name(given: &str) -> Result<String, Status> {
    parse_stream_name(if given.is_empty() { DEFAULT_STREAM } else { given })
        .map_err(|problem| Status::invalid_argument(format!("stream: {problem}")))
}

impl Api {
    /// As [`stream_name`], for a stream that the caller must be granted.
    async fn readable_stream(&self, given: &str, metadata: &MetadataMap) -> Result<String, Status> {
        let name = stream_name(given)?;
        self.access(metadata)
            .await?
            .check_sources(std::slice::from_ref(&name), &[])?;
        Ok(name)
    }

    async fn describe_stream(&self, name: String) -> Result<Stream, Status> {
        self.look(move |overview| overview.stream(&name)).await
    }

    /// Describes a stream. None if there is no such stream.
    pub(super) async fn stream_if_any(&self, name: String) -> Result<Option<Stream>, Status> {
        match self.describe_stream(name).await {
            Ok(stream) => Ok(Some(stream)),
            Err(status) if status.code() == Code::NotFound => Ok(None),
            Err(status) => Err(status),
        }
    }

    /// Checks the settings, creates or updates the stream as `command` says, and describes it.
    async fn configure(
        &self,
        name: &str,
        mut settings: Option<StreamSettings>,
        command: fn(StreamChange) -> Kind,
    ) -> Result<Response<Stream>, Status> {
        let name = stream_name(name)?;
        if let Some(settings) = &mut settings {
            convert::check_settings(settings)?;
            if let Some(grid) = &settings.grid {
                self.check_grid_may_become(&name, grid).await?;
            }
            if settings.has_own_columns() || settings.time_column.is_some() {
                self.check_may_have_own_columns(&name).await?;
            }
        }
        let change = StreamChange {
            name: name.clone(),
            settings,
        };
        self.change(command(change)).await?;
        self.describe_stream(name).await.map(Response::new)
    }

    /// A stream's grid cannot change once it has events. A stream that has no leader may have some.
    async fn check_grid_may_become(&self, name: &str, grid: &str) -> Result<(), Status> {
        let Some(stream) = self.stream_if_any(name.to_owned()).await? else {
            return Ok(());
        };
        let may_have_events = stream.position + stream.held > 0 || stream.leader.is_empty();
        match stream.settings.and_then(|settings| settings.grid) {
            Some(own) if own != grid && may_have_events => Err(Status::failed_precondition(format!(
                "the grid of stream {name} is {own}, and cannot become {grid} once it has events; use another stream"
            ))),
            _ => Ok(()),
        }
    }

    /// Queries name a trip's columns or a stream's own, so a stream cannot turn from the one to the other.
    pub(super) async fn check_may_have_own_columns(&self, name: &str) -> Result<(), Status> {
        let Some(stream) = self.stream_if_any(name.to_owned()).await? else {
            return Ok(());
        };
        if stream.takes_own_columns() {
            return Ok(());
        }
        Err(Status::failed_precondition(format!(
            "stream {name} has trips or graphs, and so takes no rows of other columns; use another stream"
        )))
    }

    /// A publisher may fit a stream to its input, but not change one that an admin created or that has events. It may
    /// always add columns, as its rows would.
    async fn check_only_sets_up(&self, name: &str, wanted: StreamSettings) -> Result<(), Status> {
        let Some(stream) = self.stream_if_any(stream_name(name)?).await? else {
            return Ok(());
        };
        let current = stream.settings.unwrap_or_default();
        let may_choose_time = current.time_column.is_none();
        let other_settings = StreamSettings {
            columns: Vec::new(),
            has_own_columns: None,
            time_column: if may_choose_time { None } else { wanted.time_column },
            ..wanted
        };
        if other_settings.applied_to(current.clone()) == Ok(current) {
            return Ok(());
        }
        if !stream.is_created && self.fence(&stream.name, "").await?.arrived == 0 {
            return Ok(());
        }
        Err(Status::permission_denied(format!(
            "this token has the role publish, and changing the settings of stream {} needs admin",
            stream.name
        )))
    }
}

#[tonic::async_trait]
impl Streams for Api {
    async fn publish(&self, request: Request<PublishRequest>) -> Result<Response<PublishResponse>, Status> {
        let answer = self.begin_publish(request.into_inner(), &mut Ready::default()).await?;
        answer.await.map(Response::new)
    }

    type PublishManyStream = BoxStream<'static, Result<PublishResponse, Status>>;

    async fn publish_many(
        &self,
        request: Request<Streaming<PublishRequest>>,
    ) -> Result<Response<Self::PublishManyStream>, Status> {
        Ok(Response::new(self.publish_in_order(request.into_inner())))
    }

    async fn get_producer(&self, request: Request<GetProducerRequest>) -> Result<Response<Producer>, Status> {
        let GetProducerRequest { stream, producer } = request.into_inner();
        check_name(&producer).map_err(|problem| Status::invalid_argument(format!("producer: {problem}")))?;
        let answer = self.fence(&stream_name(&stream)?, &producer).await?;
        let known = answer.published.and_then(|published| published.producer);
        Ok(Response::new(known.unwrap_or_default()))
    }

    async fn create_stream(&self, request: Request<CreateStreamRequest>) -> Result<Response<Stream>, Status> {
        let CreateStreamRequest { name, settings } = request.into_inner();
        self.configure(&name, settings, Kind::CreateStream).await
    }

    async fn update_stream(&self, request: Request<UpdateStreamRequest>) -> Result<Response<Stream>, Status> {
        let is_publisher = Caller::of(request.metadata()) == Caller::Role(Clearance::Publish);
        let UpdateStreamRequest { name, mut settings } = request.into_inner();
        if is_publisher {
            if let Some(settings) = &mut settings {
                convert::check_settings(settings)?;
            }
            self.check_only_sets_up(&name, settings.clone().unwrap_or_default())
                .await?;
        }
        self.configure(&name, settings, Kind::UpdateStream).await
    }

    async fn get_stream(&self, request: Request<GetStreamRequest>) -> Result<Response<Stream>, Status> {
        let name = self
            .readable_stream(&request.get_ref().name, request.metadata())
            .await?;
        self.describe_stream(name).await.map(Response::new)
    }

    async fn list_streams(
        &self,
        request: Request<ListStreamsRequest>,
    ) -> Result<Response<ListStreamsResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let mut streams = self.look(|overview| Ok(overview.streams())).await?;
        streams.retain(|stream| access.may_read_stream(&stream.name));
        Ok(Response::new(ListStreamsResponse { streams }))
    }

    async fn get_activity(&self, request: Request<GetActivityRequest>) -> Result<Response<Activity>, Status> {
        let name = self
            .readable_stream(&request.get_ref().stream, request.metadata())
            .await?;
        let answer = self
            .core
            .ask(move |core, reply, now| core.activity(&name, reply, now))
            .await?;
        Ok(answer.activity.unwrap_or_default().into())
    }

    async fn reset_stream(&self, request: Request<ResetStreamRequest>) -> Result<Response<Stream>, Status> {
        let name = stream_name(&request.get_ref().name)?;
        self.change(Kind::ResetStream(name.clone())).await?;
        self.describe_stream(name).await.map(Response::new)
    }

    async fn remove_stream(
        &self,
        request: Request<RemoveStreamRequest>,
    ) -> Result<Response<RemoveStreamResponse>, Status> {
        let name = stream_name(&request.get_ref().name)?;
        let command = if request.get_ref().when_unused {
            Kind::ReleaseStream(name)
        } else {
            Kind::RemoveStream(name)
        };
        self.change(command).await?;
        Ok(Response::new(RemoveStreamResponse {}))
    }
}
