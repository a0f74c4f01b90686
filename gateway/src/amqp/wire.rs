//! Carries a consumer's connection to its broker.
//!
//! A consumer's prefetch counts messages and cannot change, and `lapin` buffers whatever arrives. So a consuming
//! connection is carried by a task of ours, which reads no further while too many bytes wait to be taken, and which
//! mends the [frames](super::frames) that `lapin` could not decode.

use super::frames::{mend_content_header, mend_delivery};
use async_compat::CompatExt;
use lapin::tcp::{AMQPUriTcpExt, TLSConfig};
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::Semaphore;

/// The most bytes of bodies that may wait for one consumer. A larger message waits alone.
const READ_AHEAD_BYTES: u32 = 32 << 20;
const BUFFER_BYTES: usize = 64 << 10;
/// Far more than a broker sends in one frame.
const MAX_FRAME_BYTES: u32 = 64 << 20;
/// While the broker is not read, `lapin` gets a heartbeat this often, or it would take the broker for dead.
const PULSE: Duration = Duration::from_millis(500);

const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const HEARTBEAT: u8 = 8;
const FRAME_END: u8 = 0xCE;

/// The room for messages that have been read from a broker and not yet taken from their consumer.
pub(crate) struct ReadAhead(Arc<Semaphore>);

impl Default for ReadAhead {
    fn default() -> ReadAhead {
        ReadAhead(Arc::new(Semaphore::new(READ_AHEAD_BYTES as usize)))
    }
}

impl ReadAhead {
    /// Must be called for each message that is taken.
    pub fn release(&self, body: &[u8]) {
        self.0.add_permits(room_for(body.len() as u64) as usize);
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn room_for(body_len: u64) -> u32 {
    body_len.min(READ_AHEAD_BYTES.into()) as u32
}

pub(super) async fn connect(
    uri: AMQPUri,
    properties: ConnectionProperties,
    read_ahead: &ReadAhead,
) -> lapin::Result<Connection> {
    let runtime = lapin::runtime::default_runtime()?;
    let patience = uri.query.connection_timeout().unwrap_or(Duration::MAX);
    let connecting = uri.connect_with_config_async(TLSConfig::default(), &runtime);
    let broker = tokio::time::timeout(patience, connecting)
        .await
        .map_err(io::Error::from)??;

    let (ours, theirs) = UnixStream::pair()?;
    // `lapin` takes nothing but a `TcpStream`. It only reads, writes and shuts it down, as any socket can be.
    let theirs = TcpStream::from_std(OwnedFd::from(theirs.into_std()?).into())?;
    tokio::spawn(carry(broker.compat(), ours, read_ahead.0.clone()));

    let socket = Mutex::new(Some(theirs));
    let hand_over = async move |_, _| {
        let socket = socket.lock().expect("no holder of the lock panics").take();
        let socket = socket.ok_or_else(|| io::Error::from(io::ErrorKind::NotConnected))?;
        Ok(AsyncTcpStream::Plain(socket.compat()))
    };
    Connection::connector(uri, runtime, hand_over, properties).await
}

/// Carries bytes both ways between the broker and `lapin`. Ends when either side does, which the other then notices.
async fn carry(broker: impl AsyncRead + AsyncWrite, mut client: UnixStream, room: Arc<Semaphore>) {
    let (from_broker, mut to_broker) = tokio::io::split(broker);
    let (mut from_client, to_client) = client.split();
    let outcome = tokio::select! {
        outcome = tokio::io::copy(&mut from_client, &mut to_broker) => outcome.map(drop),
        outcome = pass_frames(from_broker, to_client, &room) => outcome,
    };
    if let Err(error) = outcome {
        tracing::debug!("a consumer's connection has ended: {error}");
    }
}

struct Frame {
    kind: u8,
    channel: u16,
    payload: Vec<u8>,
}

impl Frame {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Frame> {
        let not_amqp = || io::Error::new(io::ErrorKind::InvalidData, "the peer does not speak AMQP 0-9-1");
        let kind = from.read_u8().await?;
        let channel = from.read_u16().await?;
        let len = from.read_u32().await?;
        if len > MAX_FRAME_BYTES {
            return Err(not_amqp());
        }
        let mut payload = vec![0; len as usize];
        from.read_exact(&mut payload).await?;
        if from.read_u8().await? != FRAME_END {
            return Err(not_amqp());
        }
        Ok(Frame { kind, channel, payload })
    }

    async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        to.write_u8(self.kind).await?;
        to.write_u16(self.channel).await?;
        to.write_u32(self.payload.len() as u32).await?;
        to.write_all(&self.payload).await?;
        to.write_u8(FRAME_END).await
    }
}

async fn pass_frames(
    broker: impl AsyncRead + Unpin,
    client: impl AsyncWrite + Unpin,
    room: &Semaphore,
) -> io::Result<()> {
    let mut broker = BufReader::with_capacity(BUFFER_BYTES, broker);
    let mut client = BufWriter::with_capacity(BUFFER_BYTES, client);
    loop {
        let mut frame = Frame::read(&mut broker).await?;
        if frame.kind == METHOD
            && let Some(payload) = mend_delivery(&frame.payload)
        {
            frame.payload = payload;
        } else if frame.kind == CONTENT_HEADER
            && let Some(header) = mend_content_header(&frame.payload)
        {
            wait_for_room(room, room_for(header.body_len), &mut client).await?;
            frame.payload = header.payload;
        }
        frame.write(&mut client).await?;
        if broker.buffer().is_empty() {
            client.flush().await?;
        }
    }
}

async fn wait_for_room(room: &Semaphore, bytes: u32, client: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    if let Ok(taken) = room.try_acquire_many(bytes) {
        taken.forget();
        return Ok(());
    }
    loop {
        client.flush().await?;
        match tokio::time::timeout(PULSE, room.acquire_many(bytes)).await {
            Ok(Ok(taken)) => {
                taken.forget();
                return Ok(());
            }
            Ok(Err(_)) => return Err(io::Error::other("its consumer has gone")),
            Err(_) => {
                let heartbeat = Frame {
                    kind: HEARTBEAT,
                    channel: 0,
                    payload: Vec::new(),
                };
                heartbeat.write(client).await?;
            }
        }
    }
}
