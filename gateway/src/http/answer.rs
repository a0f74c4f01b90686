//! Answers. As the C-SPARQL server's clients expect, success is exactly 200, and a message or an error is a bare JSON
//! string.

use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::Value;
use tonic::{Code, Status};
use utoipa::{IntoResponses, ToSchema};

pub(super) const JSON: &str = "application/json; charset=UTF-8";
pub(super) const WARNING_HEADER: &str = "gridtide-warning";
/// Proxies refuse an answer whose headers pass 4 KiB.
const MAX_WARNING_BYTES: usize = 3000;

pub(super) type Answer = Result<Response, Refusal>;

/// What was done.
#[derive(Serialize, IntoResponses)]
#[response(status = 200, content_type = "application/json")]
pub(super) struct Message(pub String);

/// The URL of what was added.
#[derive(Serialize, ToSchema)]
#[schema(format = "uri")]
pub(super) struct Url(pub String);

/// The answer to a request that has failed.
pub(super) struct Refusal {
    pub status: StatusCode,
    pub problem: String,
}

impl Refusal {
    pub fn new(status: StatusCode, problem: String) -> Refusal {
        Refusal { status, problem }
    }
}

pub(super) fn typed(content_type: &'static str, body: impl Into<axum::body::Body>) -> Response {
    let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, body.into()).into_response()
}

pub(super) fn json(value: impl Serialize) -> Answer {
    Ok(typed(JSON, serde_json::to_string(&value).map_err(unwritable)?))
}

pub(super) fn unwritable(error: serde_json::Error) -> Refusal {
    let problem = format!("the answer cannot be written as JSON: {error}");
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, problem)
}

/// A JSON answer with a header for each warning, as far as there is room. Text that is not ASCII is percent-encoded.
pub(super) fn json_with_warnings(value: impl Serialize, warnings: &[String]) -> Answer {
    let mut response = json(value)?;
    let mut bytes = 0;
    for (index, warning) in warnings.iter().enumerate() {
        let mut text = percent_encoding::utf8_percent_encode(warning, percent_encoding::CONTROLS).to_string();
        bytes += WARNING_HEADER.len() + text.len();
        let is_full = bytes > MAX_WARNING_BYTES;
        if is_full {
            text = format!(
                "{} more warnings do not fit here; `gridtide query show` gives them",
                warnings.len() - index
            );
        }
        let value = HeaderValue::try_from(text).expect("it is visible ASCII");
        response.headers_mut().append(WARNING_HEADER, value);
        if is_full {
            break;
        }
    }
    Ok(response)
}

pub(super) fn bad_request(problem: impl ToString) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, problem.to_string())
}

pub(super) fn not_found(problem: String) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, problem)
}

pub(super) fn conflict(problem: String) -> Refusal {
    Refusal::new(StatusCode::CONFLICT, problem)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let body = typed(JSON, Value::from(self.problem).to_string());
        (self.status, challenge, body).into_response()
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Refusal {
        let code = match status.code() {
            Code::InvalidArgument => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::FailedPrecondition | Code::Aborted => StatusCode::CONFLICT,
            Code::OutOfRange => StatusCode::PAYLOAD_TOO_LARGE,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable | Code::Cancelled | Code::Unknown => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Refusal::new(code, status.message().to_owned())
    }
}

impl From<gridtide_client::Error> for Refusal {
    fn from(error: gridtide_client::Error) -> Refusal {
        Status::from(error).into()
    }
}

/// Turns a NOT_FOUND error into None.
pub(super) fn found<T>(outcome: Result<T, gridtide_client::Error>) -> Result<Option<T>, Refusal> {
    match outcome {
        Err(error) if error.code() == Code::NotFound => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
