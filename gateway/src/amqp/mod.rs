//! Connections to RabbitMQ. Publishers to one broker share one, with a channel each. Each consumer has its own.

mod frames;
mod headers;
mod line;
mod wire;

pub(crate) use headers::{DEATHS_HEADER, OFFSET_HEADER, header};
pub(crate) use line::{Line, answered, broker_error, short};
pub(crate) use wire::ReadAhead;

use crate::callbacks::parse_with_scheme;
use crate::destinations::Destinations;
use gridtide_proto::v1::AmqpAddress;
use lapin::options::ConfirmSelectOptions;
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{Connection, ConnectionProperties, ExchangeKind};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tonic::{Code, Status};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, so that a broker soon gives up a consumer whose coordinator has frozen.
const HEARTBEAT_SECONDS: u16 = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    Publishing,
    /// Managing has its own connection, since a broker that is short of memory stops reading from publishers.
    Managing,
}

pub(crate) fn parse_broker(text: &str) -> Result<AMQPUri, Status> {
    let invalid = |problem: &str| Status::invalid_argument(format!("broker: {problem}"));
    let url = parse_with_scheme(text, ["amqp", "amqps"]).map_err(|problem| invalid(&problem))?;
    // Part of a password would be taken for the host, and be shown.
    if url[url::Position::BeforePath..].contains('@') {
        return Err(invalid(
            "percent-encode any / ? # or @ in its password and virtual host",
        ));
    }
    let mut uri: AMQPUri = url
        .as_str()
        .parse()
        .map_err(|_| invalid("its virtual host or parameters are unreadable"))?;
    if uri.vhost.is_empty() {
        uri.vhost = "/".to_owned();
    }
    uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
    uri.query
        .connection_timeout
        .get_or_insert(CONNECT_TIMEOUT.as_millis() as u64);
    Ok(uri)
}

/// A shared connection, which lasts while a line uses it. The lock is held while connecting.
type Slot = Arc<tokio::sync::Mutex<Weak<Connection>>>;

#[derive(PartialEq, Eq, Hash)]
struct SlotKey {
    broker: String,
    purpose: Purpose,
}

pub(crate) struct Brokers {
    configured: Option<AMQPUri>,
    destinations: Destinations,
    slots: Mutex<HashMap<SlotKey, Slot>>,
}

impl Brokers {
    pub fn new(configured: Option<String>, destinations: Destinations) -> Result<Brokers, Status> {
        let configured = configured.as_deref().map(parse_broker).transpose()?;
        Ok(Brokers {
            configured,
            destinations,
            slots: Mutex::default(),
        })
    }

    /// Where to connect for a broker's URL. An empty URL stands for the configured broker, which is always allowed.
    pub async fn locate(&self, broker: &str) -> Result<Vec<AMQPUri>, Status> {
        if broker.is_empty() {
            let none =
                || Status::failed_precondition("no broker is set; start the coordinators with --broker amqp://…");
            return Ok(vec![self.configured.clone().ok_or_else(none)?]);
        }
        let uri = parse_broker(broker)?;
        let addresses = self
            .destinations
            .resolve(uri.authority.host.trim_matches(['[', ']']))
            .await?;
        // TLS needs the host's name, and its certificate check binds the connection to that name.
        if uri.scheme == AMQPScheme::AMQPS {
            return Ok(vec![uri]);
        }
        let at = |address: std::net::SocketAddr| {
            let mut uri = uri.clone();
            uri.authority.host = address.ip().to_string();
            uri
        };
        Ok(addresses.into_iter().map(at).collect())
    }

    /// Opens a new connection and a line on it. `read_ahead` is given for a consumer's connection.
    async fn connect(&self, broker: &str, read_ahead: Option<&ReadAhead>) -> Result<Line, Status> {
        let mut failure = Status::unavailable("the broker's host has no address");
        for uri in self.locate(broker).await? {
            let properties = ConnectionProperties::default().with_connection_name("gridtide".into());
            let attempt = match read_ahead {
                Some(read_ahead) => wire::connect(uri, properties, read_ahead).await,
                None => Connection::connect_uri(uri, properties).await,
            };
            match attempt {
                Ok(connection) => return Line::on(Arc::new(connection)).await,
                Err(error) => failure = broker_error(error),
            }
        }
        Err(failure)
    }

    pub async fn open_consuming(&self, broker: &str, read_ahead: &ReadAhead) -> Result<Line, Status> {
        in_time(self.connect(broker, Some(read_ahead))).await
    }

    /// The slot for a broker and a purpose. Slots that no caller and no line uses are dropped on the way.
    fn slot(&self, broker: &str, purpose: Purpose) -> Slot {
        let mut slots = self.slots.lock().expect("no holder of the lock panics");
        slots
            .retain(|_, slot| Arc::strong_count(slot) > 1 || slot.try_lock().is_ok_and(|held| held.strong_count() > 0));
        let key = SlotKey {
            broker: broker.to_owned(),
            purpose,
        };
        slots.entry(key).or_default().clone()
    }

    /// Opens a line on the connection that is shared for `purpose`.
    pub async fn open(&self, broker: &str, purpose: Purpose) -> Result<Line, Status> {
        let slot = self.slot(broker, purpose);
        let open = async {
            let mut shared = slot.lock().await;
            // A connection that is broken, or has no channel left, gives way to a new one.
            if let Some(connection) = shared.upgrade()
                && let Ok(line) = Line::on(connection).await
            {
                return Ok(line);
            }
            let line = self.connect(broker, None).await?;
            *shared = Arc::downgrade(&line.connection);
            Ok(line)
        };
        let line = in_time(open).await?;
        if purpose == Purpose::Publishing {
            answered(line.channel.confirm_select(ConfirmSelectOptions::default())).await?;
        }
        Ok(line)
    }

    /// The managing line in `kept`, which is opened anew if it is missing or has closed.
    pub async fn keep_managing<'a>(&self, broker: &str, kept: &'a mut Option<Line>) -> Result<&'a Line, Status> {
        let line = match kept.take() {
            Some(line) if line.is_open() => line,
            // The closed line keeps the shared connection alive until the new line is open.
            _closed => self.open(broker, Purpose::Managing).await?,
        };
        Ok(kept.insert(line))
    }

    /// Makes a durable queue, or an exchange of that kind, unless one has the name. Tells whether it did.
    pub async fn ensure(&self, address: &AmqpAddress, kind: ExchangeKind) -> Result<bool, Status> {
        match self.open(&address.broker, Purpose::Managing).await?.find(address).await {
            Err(status) if status.code() == Code::NotFound => {}
            found => return found.map(|()| false),
        }
        // The refusal has closed the first line's channel.
        let line = self.open(&address.broker, Purpose::Managing).await?;
        line.declare(address, kind).await?;
        Ok(true)
    }
}

async fn in_time(opening: impl Future<Output = Result<Line, Status>>) -> Result<Line, Status> {
    let silent = |_| Status::unavailable("the broker does not answer");
    tokio::time::timeout(CONNECT_TIMEOUT, opening).await.map_err(silent)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_not_quoted_in_an_error() {
        for url in [
            "amqp://ann:s3cret/x@host",
            "amqp://ann:1/s3cret@host",
            "ann:s3cret@host",
            "amqp://ann:s3cret@host?heartbeat=x",
        ] {
            assert!(!parse_broker(url).unwrap_err().message().contains("s3cret"), "{url}");
        }
        let uri = parse_broker("amqp://ann:s3%2Fcret@host/").unwrap();
        assert_eq!(
            (uri.authority.userinfo.password.as_str(), uri.vhost.as_str()),
            ("s3/cret", "/")
        );
    }
}
