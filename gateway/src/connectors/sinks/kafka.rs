//! Writes results to a Kafka topic. A record's key is its query's name, so each query's results are in one partition.

use super::{Outgoing, Sink, SinkLimits};
use crate::connectors::context::Context;
use crate::connectors::shared_subscription::Topic;
use crate::kafka::cluster_at;
use gridtide_kafka::{BrokerAddress, Cluster, Connection, Missing, NewRecord, partition_of};
use gridtide_model::wall_micros;
use gridtide_proto::v1::KafkaAddress;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use tonic::Status;

/// After this long the topic is described again, on new connections. So new partitions are used, and no connection is used
/// that its broker has closed for being idle.
const LINK_LIFETIME: Duration = Duration::from_secs(60);

/// What the sink knows of its topic, with its connections to the leaders that it has written to.
struct Link {
    topic: gridtide_kafka::Topic,
    connections: BTreeMap<BrokerAddress, Connection>,
    made_at: Instant,
}

pub(super) struct KafkaSink<'a> {
    cluster: Cluster,
    topic: &'a str,
    /// The link is kept only if the broker took the latest batch.
    link: Option<Link>,
}

impl<'a> KafkaSink<'a> {
    pub fn new(context: &Context, address: &'a KafkaAddress) -> Result<KafkaSink<'a>, Status> {
        Ok(KafkaSink {
            cluster: cluster_at(address, &context.gateway.destinations)?,
            topic: &address.topic,
            link: None,
        })
    }

    async fn take_or_make_link(&mut self) -> Result<Link, Status> {
        if let Some(link) = self.link.take()
            && link.made_at.elapsed() < LINK_LIFETIME
        {
            return Ok(link);
        }
        let mut connection = self.cluster.connect_to_any().await?;
        Ok(Link {
            topic: connection.describe(self.topic, Missing::Create).await?,
            connections: BTreeMap::new(),
            made_at: Instant::now(),
        })
    }
}

fn record_of(outgoing: &Outgoing, topic: &Topic) -> NewRecord {
    let mut headers = outgoing.headers(topic);
    headers.push(("content-type", outgoing.result.content_type.to_owned()));
    NewRecord {
        key: topic.query.clone().into(),
        value: outgoing.text.to_vec().into(),
        headers,
    }
}

#[tonic::async_trait]
impl Sink for KafkaSink<'_> {
    fn limits(&self) -> SinkLimits {
        SinkLimits {
            // A broker closes the connection without a word at a request of 100 MB.
            message_bytes: 64 << 20,
            // By default a topic takes batches of up to 1 MB, headers included.
            batch_bytes: 256 << 10,
            has_atomic_batches: true,
            needs_whole_text: true,
        }
    }

    async fn connect(&mut self) -> Result<(), Status> {
        self.link = Some(self.take_or_make_link().await?);
        Ok(())
    }

    async fn send(&mut self, topic: &Topic, batch: &[Outgoing<'_>]) -> Result<(), Status> {
        let mut link = self.take_or_make_link().await?;
        let partition = partition_of(topic.query.as_bytes(), link.topic.leaders.len());
        let leader = link.topic.leader(self.topic, partition)?.clone();
        let mut connection = match link.connections.remove(&leader) {
            Some(connection) => connection,
            None => self.cluster.connect(&leader).await?,
        };
        let records = batch.iter().map(|outgoing| record_of(outgoing, topic)).collect();
        // Retention goes by this time, and would take a result of old events at once if it were the result's own.
        let timestamp = wall_micros() / 1000;
        connection
            .produce(self.topic, partition as i32, records, timestamp)
            .await?;
        link.connections.insert(leader, connection);
        self.link = Some(link);
        Ok(())
    }
}
