//! Requests to users' callbacks: to allowed addresses only, with no proxy and no redirect.

use crate::destinations::Destinations;
use bytes::Bytes;
use gridtide_formats::output::{Chunks, PackedText};
use http_body::{Frame, SizeHint};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder};
use std::convert::Infallible;
use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::sync::Semaphore;
use tonic::Status;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64;

const MAX_URL_BYTES: usize = 2048;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// Reading an answer's body stops once it has passed this size.
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// How many POSTs may be under way, each of which has a connection. Others wait for their turn.
const MAX_POSTS: usize = 4096;
/// A server gets this many POSTs at once, so that a burst to its many callbacks does not overflow its queue of connections.
const POSTS_PER_SERVER: usize = 16;
/// After this long a POST no longer counts for its server, so that callbacks which hang delay no other there.
const COUNTED_FOR: Duration = Duration::from_millis(50);
/// Servers are told apart by a hash, so that they take no memory.
const SERVER_SLOTS: usize = 1024;
/// A connection to a callback is closed when it has been idle for this long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// Parses a URL that has a host and one of `schemes`. Errors never repeat the text, since it may hold a password.
pub(crate) fn parse_with_scheme(text: &str, schemes: [&str; 2]) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("a URL has at most {MAX_URL_BYTES} bytes"));
    }
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| schemes.contains(&url.scheme()) && url.has_host());
    url.ok_or_else(|| format!("it is no URL that begins with {}:// or {}://", schemes[0], schemes[1]))
}

pub(crate) fn parse_url(text: &str) -> Result<Url, Status> {
    parse_with_scheme(text, ["http", "https"])
        .map_err(|problem| Status::invalid_argument(format!("callback: {problem}")))
}

/// A request's body, which is spelled out as the connection takes it.
struct SpelledBody {
    chunks: Chunks<Arc<PackedText>>,
    bytes_left: u64,
}

impl http_body::Body for SpelledBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(chunk) = self.chunks.next() else {
            return Poll::Ready(None);
        };
        self.bytes_left -= chunk.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(chunk.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes_left == 0
    }

    /// An exact hint becomes the request's `Content-Length`.
    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes_left)
    }
}

impl Resolve for Destinations {
    fn resolve(&self, name: Name) -> Resolving {
        let destinations = self.clone();
        Box::pin(async move {
            let resolved = Destinations::resolve(&destinations, name.as_str()).await;
            let addresses = resolved.map_err(|status| status.message().to_owned())?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

pub(crate) struct Callbacks {
    destinations: Destinations,
    /// The client is made when first needed, since making it reads the system's certificates.
    client: OnceLock<Result<Client, String>>,
    posts: Semaphore,
    posts_by_server: Vec<Semaphore>,
}

impl Callbacks {
    pub fn new(destinations: Destinations) -> Callbacks {
        Callbacks {
            destinations,
            client: OnceLock::new(),
            posts: Semaphore::new(MAX_POSTS),
            posts_by_server: (0..SERVER_SLOTS).map(|_| Semaphore::new(POSTS_PER_SERVER)).collect(),
        }
    }

    fn client(&self, url: &Url) -> Result<&Client, Status> {
        self.destinations.check_literal(url)?;
        let client = self.client.get_or_init(|| self.build_client());
        client.as_ref().map_err(Status::internal)
    }

    fn build_client(&self) -> Result<Client, String> {
        let builder = || {
            Client::builder()
                .dns_resolver(self.destinations.clone())
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(ANSWER_TIMEOUT)
                .pool_idle_timeout(IDLE_TIMEOUT)
                .user_agent(concat!("gridtide/", env!("CARGO_PKG_VERSION")))
        };
        // A system with no certificates can still make plain requests.
        builder()
            .build()
            .or_else(|_| builder().tls_certs_only([]).build())
            .map_err(|error| error.to_string())
    }

    /// Posts `body`, which any 2xx status acknowledges. What a header's value cannot hold as text is percent-encoded.
    pub async fn post(
        &self,
        url: &Url,
        content_type: &str,
        headers: &[(&'static str, &str)],
        body: Arc<PackedText>,
    ) -> Result<(), Status> {
        let value = |text: &str| {
            let encoded = percent_encoding::utf8_percent_encode(text, percent_encoding::CONTROLS).to_string();
            HeaderValue::try_from(encoded).expect("only visible characters and spaces are left")
        };
        let named = headers
            .iter()
            .map(|(name, text)| (HeaderName::from_static(name), value(text)));
        let headers: HeaderMap = named.chain([(CONTENT_TYPE, value(content_type))]).collect();
        let body = reqwest::Body::wrap(SpelledBody {
            bytes_left: body.spelled_len(),
            chunks: Chunks::new(body),
        });
        let request = self.client(url)?.post(url.clone()).headers(headers).body(body);
        self.answer_in_turn(url, request).await?;
        Ok(())
    }

    async fn answer_in_turn(&self, url: &Url, request: RequestBuilder) -> Result<Vec<u8>, Status> {
        let server = &url[Position::BeforeHost..Position::AfterPort];
        let slot = &self.posts_by_server[xxh3_64(server.as_bytes()) as usize % SERVER_SLOTS];
        let turn_at_server = slot.acquire().await;
        let _turn = self.posts.acquire().await;
        let mut answering = std::pin::pin!(answer(request));
        if let Ok(outcome) = tokio::time::timeout(COUNTED_FOR, &mut answering).await {
            return outcome;
        }
        drop(turn_at_server);
        answering.await
    }

    /// The body of a 2xx answer.
    pub async fn get(&self, url: Url) -> Result<Vec<u8>, Status> {
        answer(self.client(&url)?.get(url)).await
    }
}

async fn answer(request: RequestBuilder) -> Result<Vec<u8>, Status> {
    let unreachable = |error: reqwest::Error| {
        let error = error.without_url();
        let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        Status::unavailable(format!("the callback does not answer: {}", cause.unwrap_or(&error)))
    };
    let mut response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    if !status.is_success() {
        let remark = if status.is_redirection() {
            ", and redirects are not followed"
        } else {
            ""
        };
        return Err(Status::unavailable(format!("the callback answered {status}{remark}")));
    }
    // A body that breaks off is no error here. The status has acknowledged a POST, and a verification fails anyway
    // when part of its challenge is missing.
    let mut body = Vec::new();
    while body.len() <= MAX_ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
