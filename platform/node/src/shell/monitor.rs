//! What every node shows of itself over HTTP: whether it lives, whether it is ready, and its metrics.

use super::{Handle, Links};
use crate::{Core, Identity, Lane, Now, Readings, TICK, VERSION, Watched};
use axum::Router;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use gridtide_security::{Alternative, Clearance, Guard, Need, Port, Reason};
use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tonic::Code;

pub const LIVENESS_PATH: &str = "/healthz";
pub const READINESS_PATH: &str = "/readyz";
const METRICS_PATH: &str = "/metrics";
/// The routes that every node has, with what each needs.
pub const MONITOR_ROUTES: [(&str, Clearance); 3] = [
    (LIVENESS_PATH, Clearance::Anyone),
    (READINESS_PATH, Clearance::Anyone),
    (METRICS_PATH, Clearance::Read),
];
/// A core that does not answer within this time is stuck.
const PATIENCE: Duration = Duration::from_secs(10);

type Look = Box<dyn FnOnce(&mut dyn Watched, Now) + Send>;

/// The way to a node's main core, whatever its role.
#[derive(Clone)]
pub struct Overseer(Arc<dyn Fn(Look) + Send + Sync>);

impl Overseer {
    pub(super) fn of<C: Core + Watched + 'static>(core: Handle<C>) -> Overseer {
        Overseer(Arc::new(move |look| {
            core.submit(Lane::Control, move |core, now| {
                look(core, now);
                Ok(())
            });
        }))
    }

    async fn ask<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut dyn Watched, Now) -> T + Send + 'static,
    ) -> Result<T, String> {
        let (reply, answer) = oneshot::channel();
        (self.0)(Box::new(move |core, now| {
            let seen = look(core, now);
            // The asker may have stopped waiting.
            let _ = reply.send(seen);
        }));
        let answer = tokio::time::timeout(PATIENCE, answer).await.ok().and_then(Result::ok);
        answer.ok_or_else(|| format!("its main thread has not answered within {PATIENCE:?}"))
    }

    /// Returns when others lead all that this node led and own all that it owned, as far as there are others.
    pub async fn step_down(&self) {
        while self.ask(|core, now| core.step_down(now)).await == Ok(false) {
            tokio::time::sleep(TICK).await;
        }
        // This node's vote for a successor is still on the way.
        tokio::time::sleep(4 * TICK).await;
    }
}

pub(super) struct Monitor {
    pub overseer: Overseer,
    pub guard: Arc<Guard>,
    pub links: Links,
    pub identity: Identity,
    pub protocol: u32,
    pub more_readings: Box<dyn Fn(&mut Readings) + Send + Sync>,
}

impl Monitor {
    pub fn add_to(self, mut router: Router) -> Router {
        let monitor = Arc::new(self);
        for (path, needed) in MONITOR_ROUTES {
            let monitor = monitor.clone();
            let handler = get(async move |request: Parts| monitor.answer(&request, needed).await);
            router = router.route(path, handler);
        }
        router
    }

    async fn answer(&self, request: &Parts, needed: Clearance) -> Response {
        if let Err(status) = self
            .guard
            .admit_request(request, Need::role(needed), Alternative::None)
            .await
        {
            let text = format!("{}\n", status.message());
            return match status.code() {
                Code::Unauthenticated => {
                    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], text).into_response()
                }
                Code::ResourceExhausted => (StatusCode::TOO_MANY_REQUESTS, text).into_response(),
                _ => (StatusCode::FORBIDDEN, text).into_response(),
            };
        }
        let outcome = match request.uri.path() {
            LIVENESS_PATH => self.overseer.ask(|_, _| "alive\n".into_response()).await,
            READINESS_PATH => {
                let readiness = self.overseer.ask(|core, now| core.readiness(now)).await.flatten();
                readiness.map(|()| "ready\n".into_response())
            }
            _ => self.metrics().await,
        };
        outcome.unwrap_or_else(|problem| (StatusCode::SERVICE_UNAVAILABLE, problem + "\n").into_response())
    }

    async fn metrics(&self) -> Result<Response, String> {
        let read = |core: &mut dyn Watched, now| {
            let mut readings = Readings::default();
            let is_ready = core.readiness(now).is_ok();
            readings.add("ready", "Whether this node is ready.", &[], is_ready.into());
            core.measure(&mut readings, now);
            readings
        };
        let mut readings = self.overseer.ask(read).await?;
        let id = self.identity.name();
        let protocol = self.protocol.to_string();
        let labels = [
            ("id", &*id),
            ("role", self.identity.role.name()),
            ("version", VERSION),
            ("protocol", &protocol),
        ];
        readings.add("node_info", "Which node this is. Always 1.", &labels, 1.0);
        measure_process(&mut readings);
        measure_guard(&self.guard, &mut readings);
        self.links.measure(&mut readings);
        (self.more_readings)(&mut readings);
        let headers = [(CONTENT_TYPE, HeaderValue::from_static(prometheus::TEXT_FORMAT))];
        Ok((headers, readings.into_text()).into_response())
    }
}

fn measure_process(readings: &mut Readings) {
    let used = clock_gettime(ClockId::ProcessCPUTime);
    let seconds = used.tv_sec as f64 + used.tv_nsec as f64 / 1e9;
    readings.add("process_cpu_seconds_total", "Processor time used.", &[], seconds);
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    if let Some(pages) = sizes.split(' ').nth(1).and_then(|pages| pages.parse::<f64>().ok()) {
        let bytes = pages * rustix::param::page_size() as f64;
        readings.add("process_resident_bytes", "Memory in use.", &[], bytes);
    }
}

fn measure_guard(guard: &Guard, readings: &mut Readings) {
    for (port, name) in [(Port::Grpc, "grpc"), (Port::Http, "http")] {
        let help = "Open connections that count towards the limit.";
        readings.add("connections", help, &[("port", name)], guard.connections(port) as f64);
    }
    for (reason, name) in [
        (Reason::Handshake, "handshake"),
        (Reason::Token, "token"),
        (Reason::Role, "role"),
        (Reason::Connections, "connections"),
    ] {
        readings.add(
            "refused_total",
            "Connections and calls turned away.",
            &[("reason", name)],
            guard.refusals(reason) as f64,
        );
    }
    if let Some(credentials) = guard.credentials() {
        let help = "When this node's certificate runs out.";
        readings.add(
            "certificate_expiry_timestamp_seconds",
            help,
            &[],
            credentials.expiry() as f64,
        );
    }
}
