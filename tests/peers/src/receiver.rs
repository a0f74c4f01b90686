//! A callback that keeps what it is sent.

use crate::RUNTIME;
use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use gridtide_testkit::wait_for;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;
use tokio::task::JoinHandle;

#[derive(Clone, Debug)]
pub struct Received {
    pub at: Instant,
    pub parameters: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: String,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().expect("it is text"))
    }
}

/// All by path.
#[derive(Default)]
struct State {
    statuses: BTreeMap<String, u16>,
    taken: BTreeMap<String, Vec<Received>>,
    verifications: BTreeMap<String, Vec<Received>>,
}

/// The receiver takes every POST and echoes `hub.challenge` to every GET, except under `/hang`, where it never answers, and
/// `/wrong`, where it echoes nothing.
pub struct Receiver {
    address: String,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

impl Receiver {
    pub fn start() -> Receiver {
        Receiver::start_at("127.0.0.1:0")
    }

    pub fn start_at(address: &str) -> Receiver {
        let state = Arc::<Mutex<State>>::default();
        let socket = tokio::net::TcpSocket::new_v4().expect("there is a socket");
        socket.set_reuseaddr(true).expect("it is a socket");
        // A receiver that was just dropped may still hold the address.
        wait_for("the address to be free", || {
            socket.bind(address.parse().expect("it is an address")).ok()
        });
        let address = socket.local_addr().expect("it is bound").to_string();
        let shared = state.clone();
        let answer = async move |head: Parts, body: Bytes| {
            let path = head.uri.path().to_owned();
            if path.starts_with("/hang") {
                std::future::pending::<()>().await;
            }
            let parameters: BTreeMap<_, _> =
                url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
                    .into_owned()
                    .collect();
            let echo = parameters
                .get("hub.challenge")
                .filter(|_| path != "/wrong")
                .cloned()
                .unwrap_or_default();
            let state = &mut *shared.lock().expect("no holder panics");
            let status =
                StatusCode::from_u16(state.statuses.get(&path).copied().unwrap_or(200)).expect("it is a status");
            let kept = if head.method == Method::GET {
                &mut state.verifications
            } else {
                &mut state.taken
            };
            let body = String::from_utf8_lossy(&body).into_owned();
            let received = Received {
                at: Instant::now(),
                parameters,
                headers: head.headers,
                body,
            };
            kept.entry(path)
                .or_default()
                .extend(status.is_success().then_some(received));
            (status, [(header::LOCATION, "/elsewhere")], echo)
        };
        let listener = RUNTIME.block_on(async { socket.listen(4096) }).expect("it is bound");
        let server = RUNTIME.spawn(async {
            axum::serve(
                listener,
                Router::new().fallback(answer).layer(DefaultBodyLimit::disable()),
            )
            .await
            .expect("it serves")
        });
        Receiver { address, state, server }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// From now on it answers so. A redirect points to `/elsewhere`.
    pub fn answer(&self, path: &str, status: u16) {
        self.state().statuses.insert(path.to_owned(), status);
    }

    /// The POSTs that it has acknowledged.
    pub fn taken(&self, path: &str) -> Vec<Received> {
        self.state().taken.get(path).cloned().unwrap_or_default()
    }

    pub fn total(&self) -> usize {
        self.state().taken.values().map(Vec::len).sum()
    }

    /// When the last of them came.
    pub fn latest(&self) -> Instant {
        self.state()
            .taken
            .values()
            .filter_map(|posts| Some(posts.last()?.at))
            .max()
            .expect("there has been a POST")
    }

    pub fn verifications(&self, path: &str) -> Vec<Received> {
        self.state().verifications.get(path).cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for(&self, path: &str, count: usize) -> Vec<Received> {
        wait_for(&format!("{count} requests to {path}"), || {
            Some(self.taken(path)).filter(|taken| taken.len() >= count)
        })
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.abort();
    }
}
