//! The cookie in which a browser keeps a token for its `EventSource`, which can send no header of its own. A token in a URL
//! would end up in the logs of proxies.

use http::header::COOKIE;
use http::{HeaderMap, HeaderValue};
use url::form_urlencoded;

/// With this prefix, a browser takes the cookie only over TLS and only from this very host.
const NAME: &str = "__Host-gridtide-token";
/// Browsers that block other sites' cookies still take a partitioned one, which is sent only from the site that asked for it.
const ATTRIBUTES: &str = "Path=/; Secure; HttpOnly; SameSite=None; Partitioned";

/// The `Set-Cookie` header that stores a token until the browser is closed.
pub fn storing(token: &str) -> HeaderValue {
    let value: String = form_urlencoded::byte_serialize(token.as_bytes()).collect();
    HeaderValue::try_from(format!("{NAME}={value}; {ATTRIBUTES}")).expect("the token is encoded as visible ASCII")
}

/// The `Set-Cookie` header that removes the token.
pub fn removing() -> HeaderValue {
    HeaderValue::try_from(format!("{NAME}=; {ATTRIBUTES}; Max-Age=0")).expect("the header is visible ASCII")
}

/// The token in a request's cookies.
pub(crate) fn token_in(headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(COOKIE).into_iter();
    let cookies = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut pairs = cookies.filter_map(|cookie| form_urlencoded::parse(cookie.trim_ascii()).next());
    let (_, token) = pairs.find(|(name, _)| name == NAME)?;
    Some(token.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_comes_back_from_among_other_cookies() {
        let stored = storing("a;b=c+d");
        let (own, _) = stored.to_str().unwrap().split_once("; ").unwrap();
        let line = HeaderValue::from_bytes(format!("theme=grå; {own}; x=y").as_bytes()).unwrap();
        assert_eq!(token_in(&HeaderMap::from_iter([(COOKIE, line)])).unwrap(), "a;b=c+d");
        assert_eq!(token_in(&HeaderMap::new()), None);
    }
}
