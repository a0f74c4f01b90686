//! One connection to an MQTT broker, as a half that reads packets and a half that writes them.

use super::parse_broker;
use crate::destinations::Destinations;
use crate::dialer::Dialer;
use bytes::{Buf, BytesMut};
use gridtide_kafka::{Dial, Socket};
use gridtide_proto::v1::MqttAddress;
use rumqttc::v5::mqttbytes::Error;
use rumqttc::v5::mqttbytes::v5::{ConnAck, Connect, ConnectProperties, ConnectReturnCode, Packet};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tonic::Status;

/// A broker drops a client that is silent for one and a half times this long. It may set another time.
const KEEP_ALIVE_SECONDS: u16 = 30;
/// How long a broker may take to answer, or to take a packet.
const PATIENCE: Duration = Duration::from_secs(30);
/// How many messages a broker may send before the first is acknowledged.
const MAX_UNACKNOWLEDGED: u16 = 1024;
/// The largest message that a binding reads, with room for its topic and properties. A larger one is never held in memory.
const MAX_PACKET_BYTES: u32 = 9 << 20;
/// The most that comes before a message's id, with that id: the fixed header, and the topic after its length.
const MAX_PREAMBLE_BYTES: usize = 5 + 2 + u16::MAX as usize + 2;
const READ_BYTES: usize = 64 << 10;
/// As a session's time to expire, this means never.
const FOR_EVER: u32 = u32::MAX;

/// What the broker keeps of a client between its connections.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Session {
    /// The broker keeps the client's subscriptions, and the messages that the client has not acknowledged.
    Lasting,
    /// Nothing. Connecting so deletes an earlier session of the same client.
    None,
}

pub(crate) struct Connection {
    pub inlet: Inlet,
    pub outlet: Outlet,
    /// The broker had a session for this client.
    pub has_resumed: bool,
    pub keep_alive: Duration,
}

pub(crate) enum Incoming {
    Packet(Box<Packet>),
    /// A message that is passed over for its size. Its id is 0 if it needs no acknowledgement.
    TooLarge {
        id: u16,
        bytes: usize,
    },
}

pub(crate) struct Inlet {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
    /// How many bytes of a message that is too large are still to be dropped.
    to_skip: usize,
}

pub(crate) struct Outlet {
    socket: WriteHalf<Box<dyn Socket>>,
    /// The broker's own limit, if it has told one.
    max_packet_bytes: Option<u32>,
}

fn broken(cause: impl std::fmt::Display) -> Status {
    Status::unavailable(format!("the connection to the broker broke: {cause}"))
}

impl Connection {
    pub async fn open(
        address: &MqttAddress,
        client_id: &str,
        session: Session,
        destinations: &Destinations,
    ) -> Result<Connection, Status> {
        let broker = parse_broker(&address.broker)?;
        let dialer = Dialer::new(destinations, broker.has_tls, &address.ca_pem)?;
        let (reading, writing) = tokio::io::split(dialer.dial(&broker.host, broker.port).await?);
        let mut inlet = Inlet {
            socket: reading,
            buffer: BytesMut::new(),
            to_skip: 0,
        };
        let mut outlet = Outlet {
            socket: writing,
            max_packet_bytes: None,
        };
        let connect = Connect {
            keep_alive: KEEP_ALIVE_SECONDS,
            client_id: client_id.to_owned(),
            clean_start: session == Session::None,
            properties: Some(ConnectProperties {
                session_expiry_interval: (session == Session::Lasting).then_some(FOR_EVER),
                receive_maximum: Some(MAX_UNACKNOWLEDGED),
                ..ConnectProperties::default()
            }),
        };
        outlet.send([Packet::Connect(connect, None, broker.login)]).await?;
        let accepted = inlet.acceptance().await?;

        let properties = accepted.properties.as_ref();
        outlet.max_packet_bytes = properties.and_then(|properties| properties.max_packet_size);
        let keep_alive = properties.and_then(|properties| properties.server_keep_alive);
        let keep_alive = keep_alive.filter(|seconds| (1..KEEP_ALIVE_SECONDS).contains(seconds));
        Ok(Connection {
            inlet,
            outlet,
            has_resumed: accepted.session_present,
            keep_alive: Duration::from_secs(keep_alive.unwrap_or(KEEP_ALIVE_SECONDS).into()),
        })
    }
}

impl Inlet {
    async fn acceptance(&mut self) -> Result<ConnAck, Status> {
        let doubtful =
            |problem: &str| Status::unavailable(format!("{problem}; does it speak MQTT 5, and does it want TLS?"));
        let answer = self.next().await.map_err(|failure| doubtful(failure.message()))?;
        let Some(Packet::ConnAck(answer)) = answer.into_packet() else {
            return Err(doubtful("the broker's first answer is of another kind"));
        };
        match answer.code {
            ConnectReturnCode::Success => Ok(answer),
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => Err(Status::unauthenticated(
                "the broker refuses the user's name or password",
            )),
            code => Err(Status::unavailable(format!(
                "the broker refuses the connection: {code:?}"
            ))),
        }
    }

    /// Waits for the next packet. A broker that has been pinged in time is never silent for long.
    pub async fn next(&mut self) -> Result<Incoming, Status> {
        loop {
            if let Some(incoming) = self.next_arrived()? {
                return Ok(incoming);
            }
            self.buffer.reserve(READ_BYTES);
            match tokio::time::timeout(PATIENCE, self.socket.read_buf(&mut self.buffer)).await {
                Ok(Ok(0)) => return Err(broken("the broker has closed it")),
                Ok(Ok(_)) => {}
                Ok(Err(error)) => return Err(broken(error)),
                Err(_) => return Err(Status::unavailable("the broker does not answer")),
            }
        }
    }

    /// The next packet, if all of it has been read already.
    pub fn next_arrived(&mut self) -> Result<Option<Incoming>, Status> {
        let skipped = self.to_skip.min(self.buffer.len());
        self.buffer.advance(skipped);
        self.to_skip -= skipped;
        match Packet::read(&mut self.buffer, Some(MAX_PACKET_BYTES)) {
            Ok(Packet::Disconnect(notice)) => Err(broken(format!("the broker says {:?}", notice.reason_code))),
            Ok(packet) => Ok(Some(Incoming::Packet(Box::new(packet)))),
            Err(Error::InsufficientBytes(_)) => Ok(None),
            Err(Error::PayloadSizeLimitExceeded { pkt_size, .. }) => self.begin_to_skip(pkt_size),
            Err(error) => Err(broken(format!("a packet is unreadable: {error}"))),
        }
    }

    /// Passes over the packet at the start of the buffer, which has `bytes` after its fixed header.
    fn begin_to_skip(&mut self, bytes: usize) -> Result<Option<Incoming>, Status> {
        const PUBLISH: u8 = 3;
        const QOS_BITS: u8 = 0b110;
        // A length of this size always takes four bytes.
        const FIXED_HEADER_BYTES: usize = 5;
        let kind_and_flags = self.buffer[0];
        if kind_and_flags >> 4 != PUBLISH {
            return Err(broken(format!("a packet has {bytes} bytes")));
        }
        let Some(mut preamble) = self.buffer.get(FIXED_HEADER_BYTES..MAX_PREAMBLE_BYTES) else {
            return Ok(None);
        };
        let topic_bytes = preamble.get_u16();
        preamble.advance(topic_bytes.into());
        let id = if kind_and_flags & QOS_BITS == 0 {
            0
        } else {
            preamble.get_u16()
        };
        self.to_skip = FIXED_HEADER_BYTES + bytes;
        Ok(Some(Incoming::TooLarge { id, bytes }))
    }
}

impl Incoming {
    pub fn into_packet(self) -> Option<Packet> {
        match self {
            Incoming::Packet(packet) => Some(*packet),
            Incoming::TooLarge { .. } => None,
        }
    }
}

impl Outlet {
    /// Fails with OUT_OF_RANGE, and sends nothing, if a packet is larger than the broker takes.
    pub async fn send(&mut self, packets: impl IntoIterator<Item = Packet>) -> Result<(), Status> {
        let mut bytes = BytesMut::new();
        for packet in packets {
            match packet.write(&mut bytes, self.max_packet_bytes) {
                Ok(_) => {}
                Err(Error::OutgoingPacketTooLarge { pkt_size, max }) => {
                    return Err(Status::out_of_range(format!(
                        "it has {pkt_size} bytes, and the broker takes at most {max}"
                    )));
                }
                Err(error) => return Err(Status::internal(format!("a packet cannot be written: {error}"))),
            }
        }
        let write = async {
            self.socket.write_all(&bytes).await?;
            self.socket.flush().await
        };
        match tokio::time::timeout(PATIENCE, write).await {
            Ok(outcome) => outcome.map_err(broken),
            Err(_) => Err(Status::unavailable("the broker takes no more")),
        }
    }
}
