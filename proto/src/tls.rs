//! Telling a refused handshake from a broken connection.

use std::error::Error;

/// What TLS objected to, if that is what `error` comes down to. Its type is lost on the way through HTTP/2.
pub fn tls_failure(error: &(dyn Error + 'static)) -> Option<String> {
    let causes = std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string);
    causes.fold(None, |found, cause| match cause {
        _ if cause.contains("corrupt message") => Some("it does not speak TLS".to_owned()),
        _ if cause.contains("peer certificate") || cause.contains("fatal alert") => Some(cause),
        _ => found,
    })
}
