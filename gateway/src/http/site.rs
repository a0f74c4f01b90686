//! Keeps web pages on other sites from driving the server through their visitors' browsers.

use url::{Host, Url};

/// The URL that a request was sent to, unless its `Host` or `Origin` is foreign.
pub(super) fn own_url(
    host: &str,
    origin: Option<&str>,
    public: Option<&Url>,
    is_on_loopback: bool,
) -> Result<String, String> {
    let is_bare =
        |url: &Url| url.path() == "/" && url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    let called = Url::parse(&format!("http://{host}")).ok().filter(is_bare).ok_or("the Host header names no host")?;
    let is_public = public.is_some_and(|public| public.host() == called.host());
    // A stranger's name can be made to point at loopback.
    if is_on_loopback && !is_public && matches!(called.host(), Some(Host::Domain(name)) if name != "localhost") {
        return Err(format!("this server is not known as {host:?}; start it with --public-url to call it so"));
    }
    let is_own = |origin: Url| [Some(&called), public].into_iter().flatten().any(|own| own.origin() == origin.origin());
    if origin.is_some_and(|origin| !Url::parse(origin).is_ok_and(is_own)) {
        return Err("requests from web pages on other sites are refused".to_owned());
    }
    Ok(public.unwrap_or(&called).as_str().trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_foreign_host_or_origin_is_refused() {
        let public: Url = "https://streams.example.org/base/".parse().unwrap();
        assert_eq!(own_url("localhost:1", Some("http://localhost:1"), None, true).unwrap(), "http://localhost:1");
        assert_eq!(own_url("node:1", None, None, false).unwrap(), "http://node:1");
        let behind_a_proxy = own_url("streams.example.org", Some("https://streams.example.org"), Some(&public), true);
        assert_eq!(behind_a_proxy.unwrap(), "https://streams.example.org/base");
        for (host, origin) in [
            ("other.example:1", None),
            ("localhost:1", Some("http://localhost:2")),
            ("localhost", Some("null")),
            ("localhost/x", None),
        ] {
            assert!(own_url(host, origin, Some(&public), true).is_err(), "{host} {origin:?}");
        }
    }
}
