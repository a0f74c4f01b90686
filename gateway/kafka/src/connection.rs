//! One connection to one broker, with one request under way at a time.

use crate::errors::check;
use crate::{BrokerAddress, Socket};
use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Status;

const CLIENT_ID: &str = "gridtide";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// More than a broker takes in one request by default, and so more than any batch of records has.
const MAX_ANSWER_BYTES: usize = 128 << 20;
/// The bytes before each message that give its length.
const LENGTH_BYTES: usize = 4;

/// A connection that is ready for requests. It must be dropped after an error, or after a call that was cancelled.
pub struct Connection {
    socket: Box<dyn Socket>,
    address: BrokerAddress,
    /// The versions of each request that the broker knows.
    versions: Vec<ApiVersion>,
    last_request_id: i32,
}

pub(crate) fn topic_name(topic: &str) -> TopicName {
    TopicName(StrBytes::from_string(topic.to_owned()))
}

impl Connection {
    pub(crate) async fn open(socket: Box<dyn Socket>, address: &BrokerAddress) -> Result<Connection, Status> {
        let mut connection = Connection {
            socket,
            address: address.clone(),
            versions: Vec::new(),
            last_request_id: 0,
        };
        // Every broker answers version 0, and does so before a login.
        let answer = connection.exchange(&ApiVersionsRequest::default(), 0).await?;
        check(answer.error_code, || "its list of versions".to_owned())?;
        connection.versions = answer.api_keys;
        Ok(connection)
    }

    /// Sends a request in the latest of `versions` that the broker knows, and waits for the answer.
    pub(crate) async fn call<R: Request>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<R::Response, Status> {
        let known = self.versions.iter().find(|known| known.api_key == R::KEY);
        let is_known =
            |version: &i16| known.is_some_and(|known| (known.min_version..=known.max_version).contains(version));
        let Some(version) = versions.clone().rev().find(is_known) else {
            return Err(Status::failed_precondition(format!(
                "the broker at {} knows none of the versions {versions:?} of request {}; gridtide needs Kafka 2.1 or later",
                self.address,
                R::KEY
            )));
        };
        self.exchange(request, version).await
    }

    async fn exchange<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, Status> {
        self.last_request_id = self.last_request_id.wrapping_add(1);
        let frame = frame_of(request, version, self.last_request_id)
            .map_err(|error| Status::internal(format!("a request to Kafka cannot be written: {error}")))?;
        let Ok(answer) = tokio::time::timeout(ANSWER_TIMEOUT, self.send_and_receive(&frame)).await else {
            return Err(Status::unavailable(format!(
                "the broker at {} does not answer",
                self.address
            )));
        };
        let answer = answer.map_err(|error| self.broken(&error))?;
        read_answer::<R>(answer, version, self.last_request_id).map_err(|error| {
            Status::unavailable(format!(
                "the answer of the broker at {} is unreadable: {error}",
                self.address
            ))
        })
    }

    async fn send_and_receive(&mut self, frame: &[u8]) -> io::Result<Bytes> {
        self.socket.write_all(frame).await?;
        self.socket.flush().await?;
        let length = self.socket.read_u32().await? as usize;
        if length > MAX_ANSWER_BYTES {
            return Err(io::Error::other(format!("it announces {length} bytes")));
        }
        let mut answer = BytesMut::with_capacity(length).limit(length);
        while answer.has_remaining_mut() {
            if self.socket.read_buf(&mut answer).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(answer.into_inner().freeze())
    }

    /// A broker that wants TLS or a login does not say so. It closes the connection, at the first request or at the second.
    fn broken(&self, error: &io::Error) -> Status {
        let hint = match self.last_request_id {
            1 => "; is it Kafka, and does it want TLS?",
            2 => "; does it want a login?",
            _ => "",
        };
        Status::unavailable(format!(
            "the connection to the broker at {} broke: {error}{hint}",
            self.address
        ))
    }
}

fn frame_of<R: Request>(request: &R, version: i16, id: i32) -> anyhow::Result<BytesMut> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(id)
        .with_client_id(Some(CLIENT_ID.into()));
    let mut frame = BytesMut::zeroed(LENGTH_BYTES);
    header.encode(&mut frame, R::header_version(version))?;
    request.encode(&mut frame, version)?;
    let length = i32::try_from(frame.len() - LENGTH_BYTES)?;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

fn read_answer<R: Request>(mut answer: Bytes, version: i16, id: i32) -> anyhow::Result<R::Response> {
    let header = ResponseHeader::decode(&mut answer, R::Response::header_version(version))?;
    anyhow::ensure!(header.correlation_id == id, "it is for another request");
    R::Response::decode(&mut answer, version)
}
