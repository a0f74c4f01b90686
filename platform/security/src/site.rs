//! Keeps web pages on other sites from driving the server through their visitors' browsers.

use crate::origins::{AllowedOrigin, PageTrust, trust_of};
use http::request::Parts;
use url::{Host, Url};

pub(crate) struct Site<'a> {
    pub is_encrypted: bool,
    pub public_url: Option<&'a Url>,
    pub allowed_origins: &'a [AllowedOrigin],
    /// Whether to refuse names that are not the server's own. A stranger's name can be made to point at any address.
    pub checks_host: bool,
    pub is_certified: &'a (dyn Fn(&str) -> bool + Sync),
}

/// A request that is not from a foreign site.
#[derive(Debug)]
pub(crate) struct Visit {
    /// The URL that the request was sent to.
    pub base_url: String,
    pub trust: PageTrust,
}

impl Site<'_> {
    /// Refuses a request from a site that is not allowed. Any site may link to what `is_harmless`.
    pub fn check(&self, request: &Parts, is_harmless: bool) -> Result<Visit, String> {
        let header = |name: &str| {
            request
                .headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let host = header("host")
            .or(request.uri.authority().map(|authority| authority.as_str()))
            .unwrap_or("localhost");
        let is_bare = |url: &Url| {
            url.path() == "/" && url.username().is_empty() && url.query().is_none() && url.fragment().is_none()
        };
        let scheme = if self.is_encrypted { "https" } else { "http" };
        let called = Url::parse(&format!("{scheme}://{host}"))
            .ok()
            .filter(is_bare)
            .ok_or("the Host header names no host")?;
        let is_public = self.public_url.is_some_and(|public| public.host() == called.host());
        let is_foreign =
            matches!(called.host(), Some(Host::Domain(name)) if name != "localhost" && !(self.is_certified)(name));
        if self.checks_host && is_foreign && !is_public {
            return Err(format!(
                "this server is not known as {host:?}; start it with --public-url to call it so"
            ));
        }
        let is_own = |origin: Url| {
            [Some(&called), self.public_url]
                .into_iter()
                .flatten()
                .any(|own| own.origin() == origin.origin())
        };
        let is_from_elsewhere = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
        let trust = match header("origin") {
            Some(origin) if !Url::parse(origin).is_ok_and(is_own) => trust_of(origin, self.allowed_origins),
            // An image or a frame is fetched with no Origin.
            _ if is_from_elsewhere && !is_harmless => None,
            _ => Some(PageTrust::Full),
        };
        let trust =
            trust.ok_or("requests from web pages on other sites are refused, unless --allow-origin names them")?;
        let base_url = self.public_url.unwrap_or(&called).as_str().trim_end_matches('/');
        Ok(Visit {
            base_url: base_url.to_owned(),
            trust,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(host: &str, more: &[(&str, &str)]) -> Parts {
        let builder = http::Request::builder().header("host", host);
        more.iter()
            .fold(builder, |builder, (name, value)| builder.header(*name, *value))
            .body(())
            .unwrap()
            .into_parts()
            .0
    }

    #[test]
    fn a_foreign_host_or_origin_is_refused() {
        let public: Url = "https://streams.example.org/base/".parse().unwrap();
        let plain = Site {
            is_encrypted: false,
            public_url: None,
            allowed_origins: &[],
            checks_host: true,
            is_certified: &|host| host == "c1",
        };
        let own = request("localhost:1", &[("origin", "http://localhost:1")]);
        assert_eq!(plain.check(&own, false).unwrap().base_url, "http://localhost:1");
        let secure = Site {
            is_encrypted: true,
            ..plain
        };
        assert!(secure.check(&own, false).is_err());
        assert_eq!(
            secure
                .check(&request("c1:1", &[("origin", "https://c1:1")]), false)
                .unwrap()
                .base_url,
            "https://c1:1"
        );
        assert_eq!(
            Site {
                checks_host: false,
                ..plain
            }
            .check(&request("node:1", &[]), false)
            .unwrap()
            .base_url,
            "http://node:1"
        );

        let proxied = Site {
            public_url: Some(&public),
            ..plain
        };
        let through_proxy = request("streams.example.org", &[("origin", "https://streams.example.org")]);
        assert_eq!(
            proxied.check(&through_proxy, false).unwrap().base_url,
            "https://streams.example.org/base"
        );
        let link = request("localhost", &[("sec-fetch-site", "cross-site")]);
        assert!(proxied.check(&link, true).is_ok());
        for foreign in [
            link,
            request("other.example:1", &[]),
            request("localhost:1", &[("origin", "http://localhost:2")]),
            request("localhost", &[("origin", "null")]),
            request("localhost/x", &[]),
        ] {
            assert!(proxied.check(&foreign, false).is_err(), "{foreign:?}");
        }
    }

    #[test]
    fn only_an_origin_that_is_named_is_trusted_fully() {
        let named: AllowedOrigin = "https://app.example".parse().unwrap();
        let trust = |allowed_origins: &[AllowedOrigin], origin: &[(&str, &str)]| {
            let site = Site {
                is_encrypted: false,
                public_url: None,
                allowed_origins,
                checks_host: true,
                is_certified: &|_| false,
            };
            let headers = [origin, &[("sec-fetch-site", "cross-site")]].concat();
            site.check(&request("localhost", &headers), false)
                .ok()
                .map(|visit| visit.trust)
        };
        let both = [AllowedOrigin::Any, named];
        assert_eq!(
            trust(&both, &[("origin", "https://app.example")]),
            Some(PageTrust::Full)
        );
        assert_eq!(
            trust(&both, &[("origin", "https://app.example.evil")]),
            Some(PageTrust::OwnTokenOnly)
        );
        assert_eq!(trust(&both[1..], &[("origin", "http://app.example")]), None);
        assert_eq!(trust(&both, &[]), None);
    }
}
