//! A tile server whose streets are a plain grid.

use crate::RUNTIME;
use axum::Router;
use axum::extract::Path;
use axum::http::header;
use axum::routing::get;
use std::sync::{Arc, Mutex};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

const PICTURE: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256">
<rect width="256" height="256" fill="#ddd8d0"/>
<path d="M0 32H256M0 160H256M32 0V256M96 0V256M160 0V256M224 0V256" stroke="#fff" stroke-width="4"/></svg>"##;

pub struct TileServer {
    /// What `--map-tiles` takes.
    pub template: String,
    served: Arc<Mutex<Vec<[u32; 3]>>>,
    server: JoinHandle<()>,
}

impl TileServer {
    pub fn start() -> TileServer {
        let served = Arc::<Mutex<Vec<[u32; 3]>>>::default();
        let shared = served.clone();
        let answer = async move |Path(tile): Path<[u32; 3]>| {
            shared.lock().expect("no holder panics").push(tile);
            ([(header::CONTENT_TYPE, "image/svg+xml")], PICTURE)
        };
        let listener = RUNTIME
            .block_on(TcpListener::bind("127.0.0.1:0"))
            .expect("a port is free");
        let address = listener.local_addr().expect("it is bound");
        let routes = Router::new().route("/{z}/{x}/{y}", get(answer));
        TileServer {
            template: format!("http://{address}/{{z}}/{{x}}/{{y}}"),
            served,
            server: RUNTIME.spawn(async { axum::serve(listener, routes).await.expect("it serves") }),
        }
    }

    /// The zoom, column and row of each tile so far.
    pub fn served(&self) -> Vec<[u32; 3]> {
        self.served.lock().expect("no holder panics").clone()
    }
}

impl Drop for TileServer {
    fn drop(&mut self) {
        self.server.abort();
    }
}
