//! One request, read whole and within limits.

use super::answer::{Refusal, bad_request};
use super::fields::Fields;
use super::route::Endpoint;
use super::server::Server;
use crate::gateway::Gateway;
use crate::text::{decode, unescape, unescape_form};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use bytes::Bytes;
use futures_util::StreamExt;
use gridtide_client::Client;
use gridtide_language::parse_stream_name;
use gridtide_proto::MAX_REQUEST_BYTES;
use gridtide_security::{Admitted, Caller, bearer};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Call {
    pub server: Arc<Server>,
    /// The prefix of the URLs in the answer.
    pub base_url: String,
    pub caller: Caller,
    /// Acts for `caller`.
    client: Client,
    pub body: Bytes,
    endpoint: Arc<Endpoint>,
    head: Parts,
    /// The body's share of [`Server::body_bytes`], held for as long as the call lasts.
    body_permit: Option<OwnedSemaphorePermit>,
}

impl Call {
    pub async fn read(server: Arc<Server>, request: Request, endpoint: Arc<Endpoint>) -> Result<Call, Refusal> {
        let (head, body) = request.into_parts();
        let who = endpoint.who;
        let Admitted { base_url, caller } = server
            .gateway
            .guard
            .admit_request(&head, who.need, who.alternative)
            .await?;
        let mut call = Call {
            client: server.gateway.client_for(&caller),
            server,
            base_url,
            caller,
            body: Bytes::new(),
            endpoint,
            head,
            body_permit: None,
        };
        // The body of a GET or HEAD is not read, so no memory is held for a caller that needs no token.
        if matches!(call.head.method, Method::GET | Method::HEAD) {
            return Ok(call);
        }
        if let Some(coding) = call.header("content-encoding")
            && coding != "identity"
        {
            let problem = format!("send the body without {coding:?} encoding");
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, problem));
        }
        let Ok(outcome) = tokio::time::timeout(BODY_TIMEOUT, call.read_body(body)).await else {
            let problem = format!("the body did not arrive within {BODY_TIMEOUT:?}");
            return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, problem));
        };
        outcome?;
        Ok(call)
    }

    async fn read_body(&mut self, body: axum::body::Body) -> Result<(), Refusal> {
        let too_large = || {
            let problem = format!("a body has at most {MAX_REQUEST_BYTES} bytes; send several");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, problem)
        };
        let stated_length: Option<usize> = self.header("content-length").and_then(|length| length.parse().ok());
        if stated_length.is_some_and(|length| length > MAX_REQUEST_BYTES) {
            return Err(too_large());
        }
        let mut chunks = body.into_data_stream();
        let mut whole = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| bad_request(format!("the body broke off: {error}")))?;
            if whole.len() + chunk.len() > MAX_REQUEST_BYTES {
                return Err(too_large());
            }
            self.reserve_body_bytes(chunk.len())?;
            whole.extend_from_slice(&chunk);
        }
        self.body = whole.into();
        Ok(())
    }

    fn reserve_body_bytes(&mut self, bytes: usize) -> Result<(), Refusal> {
        let Ok(more) = self.server.body_bytes.clone().try_acquire_many_owned(bytes as u32) else {
            let problem = "too many large requests are under way; send again";
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, problem.to_owned()));
        };
        match &mut self.body_permit {
            Some(permit) => permit.merge(more),
            None => self.body_permit = Some(more),
        }
        Ok(())
    }

    pub fn gateway(&self) -> &Gateway {
        &self.server.gateway
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// A header's value, even if it is not ASCII, so that such a header cannot pass for one that was left out.
    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        Some(String::from_utf8_lossy(self.head.headers.get(name)?.as_bytes()))
    }

    /// The list in the header `Accept`, which may be spread over several lines.
    pub fn accept(&self) -> String {
        let lines = self.head.headers.get_all("accept").iter();
        Vec::from_iter(lines.map(|line| String::from_utf8_lossy(line.as_bytes()))).join(",")
    }

    /// The token in the header `Authorization`.
    pub fn token(&self) -> Option<&str> {
        bearer(&self.head.headers)
    }

    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    fn raw_segment(&self, index: usize) -> &str {
        self.head.uri.path().split('/').nth(index + 1).unwrap_or_default()
    }

    /// A part of the path, counted from 0.
    pub fn segment(&self, index: usize) -> String {
        unescape(self.raw_segment(index))
    }

    /// The stream in `/streams/{iri}`, which is form-encoded.
    pub fn stream(&self) -> Result<String, Refusal> {
        parse_stream_name(&unescape_form(self.raw_segment(1)))
            .map_err(|problem| bad_request(format!("stream: {problem}")))
    }

    /// The URL with these parts in its path.
    pub fn url(&self, segments: &[&str]) -> String {
        const UNRESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
            .remove(b'-')
            .remove(b'.')
            .remove(b'_')
            .remove(b'~');
        let escaped = segments
            .iter()
            .map(|segment| format!("/{}", percent_encoding::utf8_percent_encode(segment, UNRESERVED)));
        [self.base_url.clone()].into_iter().chain(escaped).collect()
    }

    pub fn text(&self) -> Result<String, Refusal> {
        let content_type = self.header("content-type").unwrap_or_default();
        let text = decode(&self.body, &content_type, true).map_err(bad_request)?;
        Ok(text.into_owned())
    }

    /// The parameters after `?` in the URL. Refuses any that is not among `known`.
    pub fn parameters(&self, known: &[&str]) -> Result<Fields, Refusal> {
        self.all_parameters()?.only(known)
    }

    /// The parameters after `?` in the URL. Refuses any that the handler's `#[utoipa::path]` does not list.
    pub fn described_parameters(&self) -> Result<Fields, Refusal> {
        let known: Vec<&str> = self.endpoint.parameters.iter().map(String::as_str).collect();
        self.parameters(&known)
    }

    pub fn all_parameters(&self) -> Result<Fields, Refusal> {
        Fields::of_form(self.head.uri.query().unwrap_or_default())
    }

    /// The fields of the body and then of the URL. The body is a form or a JSON object, whatever its content type says.
    pub fn fields(&self) -> Result<Fields, Refusal> {
        let text = self.text()?;
        let mut fields = if text.trim_start().starts_with('{') {
            Fields::of_json(&text)?
        } else {
            Fields::of_form(text.trim())?
        };
        fields.append(self.all_parameters()?);
        Ok(fields)
    }

    /// The body, or the field `name` if the body is a form with that field.
    pub fn text_or_field(&self, name: &str) -> Result<String, Refusal> {
        self.text_and_fields(name).map(|(text, _)| text)
    }

    /// The text that [`Call::text_or_field`] gives, with the fields of the URL and of the body if that is a form.
    pub fn text_and_fields(&self, name: &str) -> Result<(String, Fields), Refusal> {
        let text = self.text()?;
        let mut fields = self.all_parameters()?;
        if !Fields::is_form_with(&text, name) {
            return Ok((text, fields));
        }
        let form = Fields::of_form(&text)?;
        let text = form.required(name)?.to_owned();
        fields.append(form);
        Ok((text, fields))
    }
}
