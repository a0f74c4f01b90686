//! Publishes results to an MQTT broker with QoS 1. Each is acknowledged before the next goes.

use super::{Outgoing, Sink, SinkLimits};
use crate::connectors::context::{Context, MAX_BROKER_BYTES};
use crate::connectors::shared_subscription::Topic;
use crate::mqtt::{Connection, Session, topic_for};
use gridtide_proto::v1::{Connector, MqttAddress};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, Publish, PublishProperties};
use std::time::Instant;
use tonic::Status;

/// An id may be used again once it is acknowledged, and only one message is under way.
const MESSAGE_ID: u16 = 1;

pub(super) struct MqttSink<'a> {
    context: &'a Context,
    connector: &'a Connector,
    address: &'a MqttAddress,
    /// The connection, and when it was last used. It is kept only if the broker took the latest result.
    connection: Option<(Connection, Instant)>,
}

impl<'a> MqttSink<'a> {
    pub fn new(context: &'a Context, connector: &'a Connector, address: &'a MqttAddress) -> MqttSink<'a> {
        MqttSink {
            context,
            connector,
            address,
            connection: None,
        }
    }

    /// A quiet observer sends no pings, so it leaves a connection that the broker may have dropped.
    async fn take_or_open_connection(&mut self) -> Result<Connection, Status> {
        if let Some((connection, used_at)) = self.connection.take()
            && used_at.elapsed() < connection.keep_alive
        {
            return Ok(connection);
        }
        let client_id = self.context.client_id_of(self.connector);
        Connection::open(
            self.address,
            &client_id,
            Session::None,
            &self.context.gateway.destinations,
        )
        .await
    }
}

async fn publish(
    connection: &mut Connection,
    name: &str,
    outgoing: &Outgoing<'_>,
    topic: &Topic,
) -> Result<(), Status> {
    let headers = outgoing.headers(topic).into_iter();
    let properties = PublishProperties {
        content_type: Some(outgoing.result.content_type.to_owned()),
        user_properties: headers.map(|(name, value)| (name.to_owned(), value)).collect(),
        ..PublishProperties::default()
    };
    let mut message = Publish::new(name, QoS::AtLeastOnce, outgoing.text.to_vec(), Some(properties));
    message.pkid = MESSAGE_ID;
    connection.outlet.send([Packet::Publish(message)]).await?;
    let Some(Packet::PubAck(answer)) = connection.inlet.next().await?.into_packet() else {
        return Err(Status::unavailable(
            "the broker answers a message with something else than its acknowledgement",
        ));
    };
    match answer.reason {
        PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Ok(()),
        reason => Err(Status::unavailable(format!(
            "the broker refuses a message for {name}: {reason:?}"
        ))),
    }
}

#[tonic::async_trait]
impl Sink for MqttSink<'_> {
    fn limits(&self) -> SinkLimits {
        SinkLimits {
            message_bytes: MAX_BROKER_BYTES,
            batch_bytes: 0,
            has_atomic_batches: false,
            needs_whole_text: true,
        }
    }

    async fn connect(&mut self) -> Result<(), Status> {
        self.connection = Some((self.take_or_open_connection().await?, Instant::now()));
        Ok(())
    }

    async fn send(&mut self, topic: &Topic, batch: &[Outgoing<'_>]) -> Result<(), Status> {
        let mut connection = self.take_or_open_connection().await?;
        let name = topic_for(self.address, &topic.query);
        for outgoing in batch {
            publish(&mut connection, &name, outgoing, topic).await?;
        }
        self.connection = Some((connection, Instant::now()));
        Ok(())
    }
}
