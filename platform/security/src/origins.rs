//! The origins whose web pages may call the server, besides its own.

use std::fmt;
use std::str::FromStr;
use url::Url;

/// One value of `--allow-origin`.
#[derive(Clone, Debug, PartialEq)]
pub enum AllowedOrigin {
    /// An origin as a browser writes it in the header `Origin`.
    Named(String),
    /// Every origin. Their pages have only the rights of the token that they send themselves.
    Any,
}

impl FromStr for AllowedOrigin {
    type Err = String;

    fn from_str(text: &str) -> Result<AllowedOrigin, String> {
        let text = text.trim();
        if text == "*" {
            return Ok(AllowedOrigin::Any);
        }
        let refusal =
            || "give an origin such as https://app.example.org or http://localhost:3000, with no path".to_owned();
        let url = Url::parse(text).map_err(|_| refusal())?;
        let host = url.host_str().ok_or_else(refusal)?;
        if host.contains('*') {
            return Err("a host has no wildcard; name each origin, or give * for all".to_owned());
        }
        let has_more = !matches!(url.path(), "" | "/")
            || !url.username().is_empty()
            || url.query().is_some()
            || url.fragment().is_some();
        if has_more {
            return Err(refusal());
        }
        let port = url.port().map_or(String::new(), |port| format!(":{port}"));
        Ok(AllowedOrigin::Named(format!("{}://{host}{port}", url.scheme())))
    }
}

impl fmt::Display for AllowedOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AllowedOrigin::Named(origin) => f.write_str(origin),
            AllowedOrigin::Any => f.write_str("*"),
        }
    }
}

/// How far the page is trusted that a request comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PageTrust {
    /// The request may rely on what its browser brings along: a cookie, or an address that is let in.
    Full,
    /// The request must show a token in its header.
    OwnTokenOnly,
}

/// How far `allowed` trust a page of another origin. None if they do not let it in.
pub(crate) fn trust_of(origin: &str, allowed: &[AllowedOrigin]) -> Option<PageTrust> {
    let is_named = |allowed: &AllowedOrigin| matches!(allowed, AllowedOrigin::Named(named) if named == origin);
    if allowed.iter().any(is_named) {
        return Some(PageTrust::Full);
    }
    allowed.contains(&AllowedOrigin::Any).then_some(PageTrust::OwnTokenOnly)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_kept_as_browsers_write_it() {
        for (typed, kept) in [
            (" HTTPS://App.Example.org:443/", "https://app.example.org"),
            ("http://localhost:3000", "http://localhost:3000"),
            ("http://[::1]:80", "http://[::1]"),
            ("capacitor://localhost", "capacitor://localhost"),
            ("*", "*"),
        ] {
            assert_eq!(typed.parse::<AllowedOrigin>().unwrap().to_string(), kept);
        }
        for wrong in [
            "",
            "null",
            "example.org",
            "localhost:3000",
            "https://*.example.org",
            "https://example.org/app",
        ] {
            assert!(wrong.parse::<AllowedOrigin>().is_err(), "{wrong}");
        }
    }
}
