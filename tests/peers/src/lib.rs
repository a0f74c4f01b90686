//! What the gateway talks to in tests and benchmarks, all on loopback. Everything here panics on failure.

mod amqp;
mod browser;
mod http;
mod kafka;
mod mosquitto;
mod rabbit;
mod receiver;
mod tiles;

pub use amqp::Amqp;
pub use browser::Browser;
pub use http::{Http, Https, Reply, encoded, form};
pub use kafka::Kafka;
pub use lapin::message::Delivery;
pub use lapin::{BasicProperties, ExchangeKind};
pub use mosquitto::Mosquitto;
pub use rabbit::{Rabbit, free_port};
pub use receiver::{Received, Receiver};
pub use tiles::TileServer;

use std::sync::LazyLock;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a thread can be started")
});
