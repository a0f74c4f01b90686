//! A subscription at an MQTT broker as a source.
//!
//! The broker keeps a session for the binding, with the messages that come while it is away. A message is acknowledged once the
//! stream's log has it. One that comes again after a failure has the same id, topic and body, and the stream knows it by those.

use super::{Arrival, Handle, Job, Message, PublishRules, Settled, Source};
use crate::connectors::binding::transfer;
use crate::connectors::context::Context;
use crate::connectors::progress::Progress;
use crate::headers::MILLIS_HEADER;
use crate::mqtt::{Connection, Incoming, Inlet, Outlet, Session};
use bytes::Bytes;
use gridtide_model::Millis;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::{Binding, Connector, MqttAddress};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, Packet, PingReq, PubAck, Publish, RetainForwardRule, SubAck, Subscribe, SubscribeReasonCode,
};
use std::convert::Infallible;
use std::time::Duration;
use tokio::sync::Mutex;
use tonic::Status;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The id of the one request to subscribe.
const SUBSCRIBE_ID: u16 = 1;
/// A body of up to this size may be a bare value.
const MAX_VALUE_BYTES: usize = 40;

struct Subscription<'a> {
    receiving: Mutex<Receiving>,
    outlet: Mutex<Outlet>,
    progress: &'a Progress,
}

struct Receiving {
    inlet: Inlet,
    /// How many messages have come on this connection.
    received: u64,
    /// The highest id of those since the ids last began anew.
    highest_id: u16,
}

pub(super) async fn run(job: &Job<'_>, address: &MqttAddress) -> Result<Infallible, Status> {
    job.target.wait_until_it_takes_events().await?;
    let stream = job.target.describe().await?;
    let client_id = job.context.client_id_of(job.connector);
    let destinations = &job.context.gateway.destinations;
    let mut connection = Connection::open(address, &client_id, Session::Lasting, destinations).await?;
    if !connection.has_resumed && job.progress.status().messages > 0 {
        job.progress
            .warn("the broker has lost the binding's session, and any messages that it held for it");
    }
    // A session may be there without its subscription, if the first connection broke in between.
    let mut filter = Filter::new(&address.topic, QoS::AtLeastOnce);
    filter.retain_forward_rule = RetainForwardRule::OnNewSubscribe;
    let mut request = Subscribe::new(filter, None);
    request.pkid = SUBSCRIBE_ID;
    connection.outlet.send([Packet::Subscribe(request)]).await?;

    let receiving = Receiving {
        inlet: connection.inlet,
        received: 0,
        highest_id: 0,
    };
    let subscription = Subscription {
        receiving: Mutex::new(receiving),
        outlet: Mutex::new(connection.outlet),
        progress: job.progress,
    };
    tokio::select! {
        outcome = transfer(&subscription, None, &stream, job) => outcome?,
        outcome = subscription.ping_every(connection.keep_alive / 3) => return outcome,
    }
    Err(Status::unavailable("the broker has ended the subscription"))
}

/// Deletes the session of a connector, if it is an MQTT binding. The broker would otherwise gather messages for ever.
pub(in crate::connectors) async fn delete_session(context: &Context, connector: &Connector) -> Result<(), Status> {
    let Some(Kind::Binding(Binding {
        mqtt: Some(address), ..
    })) = &connector.kind
    else {
        return Ok(());
    };
    let client_id = context.client_id_of(connector);
    Connection::open(address, &client_id, Session::None, &context.gateway.destinations).await?;
    Ok(())
}

impl Subscription<'_> {
    /// Pings go on while the stream takes no events, so the broker keeps the connection.
    async fn ping_every(&self, interval: Duration) -> Result<Infallible, Status> {
        loop {
            tokio::time::sleep(interval).await;
            self.outlet.lock().await.send([Packet::PingReq(PingReq)]).await?;
        }
    }

    fn take_answer(&self, answer: &SubAck) -> Result<(), Status> {
        match answer.return_codes.first() {
            Some(SubscribeReasonCode::Success(QoS::AtMostOnce)) => {
                self.progress
                    .warn("the broker grants only QoS 0, so a failure may lose messages");
            }
            Some(SubscribeReasonCode::Success(_)) => {}
            Some(code) => {
                return Err(Status::failed_precondition(format!(
                    "the broker refuses the subscription: {code:?}"
                )));
            }
            None => {
                return Err(Status::unavailable(
                    "the broker's answer says nothing of the subscription",
                ));
            }
        }
        self.progress.ready();
        Ok(())
    }
}

impl Receiving {
    /// The tag has the message's id in its lowest bits.
    fn next_handle(&mut self, id: u16) -> Handle {
        self.received += 1;
        Handle {
            tag: self.received << u16::BITS | u64::from(id),
            place: None,
        }
    }

    /// None for a new message whose id may have been used lately, as some brokers do as soon as it is free. That message is no
    /// repeat, even if it has the same body. None too for QoS 0, which has no ids and no repeats.
    fn key_of(&mut self, publish: &Publish) -> Option<u64> {
        let is_fresh = publish.pkid > self.highest_id;
        if is_fresh {
            self.highest_id = publish.pkid % u16::MAX;
        }
        let of_topic = xxh3_64_with_seed(&publish.topic, publish.pkid.into());
        (is_fresh || publish.dup).then(|| xxh3_64_with_seed(&publish.payload, of_topic))
    }

    fn message_of(&mut self, publish: Publish) -> Message {
        let key = self.key_of(&publish);
        let properties = publish.properties.unwrap_or_default();
        let stamp = properties
            .user_properties
            .iter()
            .find(|(name, _)| name == MILLIS_HEADER);
        let timestamp = stamp.and_then(|(_, millis)| millis.parse().ok()).map(Millis);
        Message {
            body: Ok(as_row(publish.payload)),
            content_type: properties.content_type,
            timestamp: timestamp.filter(|time| time.is_event_time()),
            key,
            topic: Some(String::from_utf8_lossy(&publish.topic).into_owned()),
            handle: self.next_handle(publish.pkid),
        }
    }

    fn too_large(&mut self, id: u16, bytes: usize) -> Message {
        Message {
            body: Err(format!("it has {bytes} bytes, which is too many")),
            content_type: None,
            timestamp: None,
            key: None,
            topic: None,
            handle: self.next_handle(id),
        }
    }
}

/// Many devices send a bare number or word, which becomes a row with the column `value`. Any other body stays as it is.
fn as_row(body: Bytes) -> Bytes {
    let value = body.trim_ascii();
    if value.is_empty() || value.len() > MAX_VALUE_BYTES {
        return body;
    }
    let is_json = matches!(value, b"true" | b"false") || serde_json::from_slice::<serde_json::Number>(value).is_ok();
    if is_json {
        [b"{\"value\":", value, b"}"].concat().into()
    } else if value.iter().all(u8::is_ascii_alphabetic) {
        [b"{\"value\":\"", value, b"\"}"].concat().into()
    } else {
        body
    }
}

#[tonic::async_trait]
impl Source for Subscription<'_> {
    fn rules(&self) -> PublishRules {
        PublishRules {
            keys_need_times: true,
            ..PublishRules::default()
        }
    }

    async fn receive(&self) -> Result<Arrival, Status> {
        let mut receiving = self.receiving.lock().await;
        let mut messages = Vec::new();
        let mut next = Some(receiving.inlet.next().await?);
        while let Some(incoming) = next {
            match incoming {
                Incoming::TooLarge { id, bytes } => messages.push(receiving.too_large(id, bytes)),
                Incoming::Packet(packet) => match *packet {
                    Packet::Publish(publish) => messages.push(receiving.message_of(publish)),
                    Packet::SubAck(answer) => self.take_answer(&answer)?,
                    Packet::PingResp(_) => {}
                    _ => {
                        return Err(Status::unavailable(
                            "the broker has sent a packet that has no place here",
                        ));
                    }
                },
            }
            next = receiving.inlet.next_arrived()?;
        }
        Ok(Arrival::Messages(messages))
    }

    /// A rejected message is acknowledged too, since MQTT has nowhere else for it to go.
    async fn settle(&self, messages: &[Settled]) -> Result<(), Status> {
        let ids = messages.iter().map(|message| message.handle.tag as u16);
        let answers = Vec::from_iter(
            ids.filter(|id| *id != 0)
                .map(|id| Packet::PubAck(PubAck::new(id, None))),
        );
        self.outlet.lock().await.send(answers).await
    }
}
