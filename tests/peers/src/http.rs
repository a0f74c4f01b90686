//! A client that sends exactly the bytes it is given.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;
use url::form_urlencoded::{Serializer, byte_serialize};

/// As Java's `URLEncoder` has it.
pub fn encoded(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}

pub fn form(fields: &[(&str, &str)]) -> String {
    Serializer::new(String::new()).extend_pairs(fields).finish()
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    /// The reply's JSON, which must come with exactly 200.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).expect("it is JSON")
    }

    /// As [`Reply::json`], for a bare string.
    #[track_caller]
    pub fn message(&self) -> String {
        self.json().as_str().expect("it is a string").to_owned()
    }

    #[track_caller]
    pub fn is_refusal(&self, status: u16, cause: &str) {
        let message: String = serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("no JSON string: {self:?}"));
        assert!(
            self.status == status && message.contains(cause),
            "{} {message}",
            self.status
        );
    }
}

/// Calls the server with this URL.
#[derive(Clone)]
pub struct Http(pub String);

impl Http {
    /// `target` is a path, or a URL on this server. `headers` replace those that it would send.
    pub fn call(&self, method: &str, target: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
        let host = self.0.trim_start_matches("http://");
        exchange(
            connect(host),
            host,
            (method, target.trim_start_matches(&self.0)),
            headers,
            body.as_ref(),
        )
    }

    /// Begins a GET, and gives the answer's first bytes, with its head. The rest waits while the connection is kept.
    pub fn begin(&self, path: &str, bytes: u64) -> (String, TcpStream) {
        let host = self.0.trim_start_matches("http://");
        let mut connection = connect(host);
        let mut first = String::new();
        write!(connection, "GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n").expect("the server reads");
        (&connection)
            .take(bytes)
            .read_to_string(&mut first)
            .expect("it is text");
        (first, connection)
    }

    pub fn get(&self, target: &str) -> Reply {
        self.call("GET", target, &[], "")
    }

    pub fn put(&self, target: &str, body: impl AsRef<[u8]>) -> Reply {
        self.call("PUT", target, &[], body)
    }

    pub fn post(&self, target: &str, body: impl AsRef<[u8]>) -> Reply {
        self.call("POST", target, &[], body)
    }

    pub fn delete(&self, target: &str) -> Reply {
        self.call("DELETE", target, &[], "")
    }
}

/// Calls the server with this URL over TLS, trusting only the authority in that file.
pub struct Https(pub String, pub PathBuf);

impl Https {
    #[allow(deprecated, reason = "the product has no other provider")]
    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Reply {
        let (host, mut roots) = (self.0.trim_start_matches("https://"), RootCertStore::empty());
        roots
            .add(CertificateDer::from_pem_file(&self.1).expect("it is PEM"))
            .expect("it is an authority");
        let config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .expect("ring has them")
            .with_root_certificates(roots);
        let name = host
            .rsplit_once(':')
            .expect("it has a port")
            .0
            .to_owned()
            .try_into()
            .expect("it is a host");
        let session = ClientConnection::new(config.with_no_client_auth().into(), name).expect("TLS can begin");
        exchange(
            StreamOwned::new(session, connect(host)),
            host,
            (method, path),
            headers,
            body.as_ref(),
        )
    }
}

fn connect(host: &str) -> TcpStream {
    let connection = TcpStream::connect(host).expect("the server listens");
    connection
        .set_read_timeout(Some(Duration::from_secs(120)))
        .expect("it is a socket");
    connection
}

fn exchange(
    mut connection: impl Read + Write,
    host: &str,
    (method, path): (&str, &str),
    headers: &[(&str, &str)],
    body: &[u8],
) -> Reply {
    let length = body.len().to_string();
    let usual = [("Host", host), ("Content-Length", &length), ("Connection", "close")];
    let usual = usual
        .into_iter()
        .filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
    let lines: String = usual
        .chain(headers.iter().copied())
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    // A server may answer and close before it has read everything.
    let _ = connection.write_all(&[format!("{method} {path} HTTP/1.1\r\n{lines}\r\n").as_bytes(), body].concat());
    let mut answer = BufReader::new(connection);
    let mut head = String::new();
    while answer.read_line(&mut head).expect("there is an answer") > 2 {}
    let header = |name: &str| {
        Some(
            head.to_lowercase()
                .split_once(&format!("\n{name}:"))?
                .1
                .lines()
                .next()?
                .trim()
                .to_owned(),
        )
    };
    let mut body = String::new();
    if let Some(length) = header("content-length") {
        answer
            .take(length.parse().expect("it is a length"))
            .read_to_string(&mut body)
            .expect("it is text");
    } else if header("transfer-encoding").is_some() {
        body = unchunked(answer);
    }
    Reply {
        status: head[9..12].parse().expect("it has a status"),
        head,
        body,
    }
}

fn unchunked(mut answer: impl BufRead) -> String {
    let mut body = Vec::new();
    loop {
        let size = (&mut answer)
            .lines()
            .map(|line| line.expect("it goes on"))
            .find(|line| !line.is_empty());
        match u64::from_str_radix(&size.expect("it has an end"), 16).expect("it is a size") {
            0 => return String::from_utf8(body).expect("it is text"),
            size => (&mut answer).take(size).read_to_end(&mut body).expect("it goes on"),
        };
    }
}
