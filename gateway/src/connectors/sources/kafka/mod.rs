//! A Kafka topic, whose partitions are each a source.
//!
//! Each partition is a producer of its own, and one of the sources that the stream merges by time. The offset of a batch's last
//! record is its bookmark, so the stream's log has both or neither, and Kafka keeps nothing for the binding.
//!
//! A `fetcher` for each broker reads the partitions that it leads, as far as they have room. A partition that is ahead of the
//! others is held back by the stream, and so is no longer fetched. After any failure, and when the topic changes, all begins
//! anew from the bookmarks.

mod fetcher;
mod partition;

use super::Job;
use crate::connectors::binding::transfer;
use crate::connectors::place::Place;
use crate::connectors::quiet::CaughtUp;
use crate::connectors::sender::NamedProducer;
use crate::connectors::service::merge_partitions;
use crate::kafka::cluster_at;
use fetcher::Fetcher;
use futures_util::future::try_join_all;
use gridtide_kafka::{BrokerAddress, Cluster, Connection, End, Missing, Topic};
use gridtide_model::{MAX_SOURCES, partition_source};
use gridtide_proto::v1::{Boundary, KafkaAddress, PublishRequest};
use partition::{Partition, ShownOffsets};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tonic::Status;

/// How often the topic is looked at for new partitions, and the stream for a new idle timeout.
const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// What all partitions together fetch at once, and the least and the most for one. Its batches are no larger.
const BYTES_OF_TOPIC: usize = 16 << 20;
const LEAST_BYTES_OF_PARTITION: usize = 16 << 10;
const MOST_BYTES_OF_PARTITION: usize = 1 << 20;

pub(super) async fn run(job: &Job<'_>, address: &KafkaAddress) -> Result<Infallible, Status> {
    let cluster = cluster_at(address, &job.context.gateway.destinations)?;
    loop {
        let mut connection = cluster.connect_to_any().await?;
        let topic = connection.describe(&address.topic, Missing::Refuse).await?;
        let reader = TopicReader {
            job,
            cluster: &cluster,
            name: &address.topic,
            topic: &topic,
            idle_millis: AtomicU64::new(0),
        };
        let outcome = tokio::select! {
            outcome = reader.read() => outcome.map(drop),
            outcome = reader.wait_for_change(&mut connection) => outcome,
            outcome = reader.follow_idle_timeout() => outcome.map(drop),
        };
        if let Err(failure) = outcome {
            job.progress.fail(failure.message());
            // Idle partitions would let the clock run on, past the records that are made during an outage.
            reader.announce(&reader.producers().await?).await?;
            return Err(failure);
        }
    }
}

/// Reads a topic for as long as it has the same partitions and leaders.
struct TopicReader<'a> {
    job: &'a Job<'a>,
    cluster: &'a Cluster,
    name: &'a str,
    topic: &'a Topic,
    /// The stream's idle timeout, as last seen.
    idle_millis: AtomicU64,
}

impl TopicReader<'_> {
    async fn wait_for_change(&self, connection: &mut Connection) -> Result<(), Status> {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            if connection.describe(self.name, Missing::Refuse).await? != *self.topic {
                return Ok(());
            }
        }
    }

    async fn follow_idle_timeout(&self) -> Result<Infallible, Status> {
        loop {
            let settings = self.job.target.describe().await?.settings.unwrap_or_default();
            let millis = settings.idle_timeout_millis() as u64;
            self.idle_millis.store(millis, Ordering::Relaxed);
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    /// Word that a partition ends before `next_offset` now.
    fn caught_up_to(&self, next_offset: i64) -> CaughtUp {
        CaughtUp {
            place: self.place_before(next_offset),
            at: Instant::now(),
            idle_timeout: Duration::from_millis(self.idle_millis.load(Ordering::Relaxed)),
        }
    }

    fn partitions(&self) -> usize {
        self.topic.leaders.len()
    }

    /// Tells the topic from an earlier one of the same name. 0 if the brokers give no id.
    fn fingerprint(&self) -> u64 {
        (self.topic.id >> u64::BITS) as u64 ^ self.topic.id as u64
    }

    /// The place of the record before the one at `offset`.
    fn place_before(&self, offset: i64) -> Place {
        Place {
            offset: offset - 1,
            fingerprint: self.fingerprint(),
        }
    }

    fn bytes_of_partition(&self) -> usize {
        (BYTES_OF_TOPIC / self.partitions()).clamp(LEAST_BYTES_OF_PARTITION, MOST_BYTES_OF_PARTITION)
    }

    async fn read(&self) -> Result<Infallible, Status> {
        if self.partitions() > MAX_SOURCES {
            let count = self.partitions();
            return Err(Status::failed_precondition(format!(
                "the topic has {count} partitions, and a stream merges at most {MAX_SOURCES} sources"
            )));
        }
        let mut connections = self.connect_to_leaders().await?;
        let producers = self.resume(&mut connections).await?;
        let stream = self.job.target.describe().await?;

        let offsets = Vec::from_iter(producers.iter().map(next_offset));
        let cursor = ShownOffsets::new(offsets.clone(), self.job.progress);
        let mut fetchers: BTreeMap<_, _> = connections
            .into_iter()
            .map(|(leader, connection)| (leader, Fetcher::new(self, connection)))
            .collect();
        let mut partitions = Vec::new();
        for (number, offset) in offsets.into_iter().enumerate() {
            let fetcher = fetchers.get_mut(self.topic.leader(self.name, number)?);
            let inbox = fetcher.expect("every leader is connected").add(number, offset);
            partitions.push(Partition::new(number, inbox, &cursor, self));
        }
        self.job.progress.ready();

        let fetching = try_join_all(fetchers.into_values().map(Fetcher::run));
        let sources = partitions.iter().zip(producers);
        let transfers =
            try_join_all(sources.map(|(source, producer)| transfer(source, Some(producer), &stream, self.job)));
        tokio::try_join!(fetching, transfers)?;
        Err(Status::internal("the reading of the topic has stopped"))
    }

    async fn connect_to_leaders(&self) -> Result<BTreeMap<&BrokerAddress, Connection>, Status> {
        let mut connections = BTreeMap::new();
        for number in 0..self.partitions() {
            let leader = self.topic.leader(self.name, number)?;
            if !connections.contains_key(leader) {
                connections.insert(leader, self.cluster.connect(leader).await?);
            }
        }
        Ok(connections)
    }

    /// Has the stream wait for every partition. Returns the partitions' producers, whose bookmarks are all places in this topic.
    async fn resume(
        &self,
        connections: &mut BTreeMap<&BrokerAddress, Connection>,
    ) -> Result<Vec<NamedProducer>, Status> {
        let Job { connector, target, .. } = self.job;
        let settings = target.describe().await?.settings.unwrap_or_default();
        // The partitions become sources only once all have their first offsets. So any without one after that is new.
        let has_begun = settings.source_names().contains(&partition_source(&connector.id, 0));
        let mut producers = self.producers().await?;
        for (number, producer) in producers.iter_mut().enumerate() {
            let start = match producer.last_read() {
                Some(place) if self.is_of_this_topic(place) => continue,
                Some(_) => {
                    let problem = format!("topic {} has been made again, and is read from its start", self.name);
                    self.job.progress.warn(&problem);
                    End::Earliest
                }
                None if self.job.binding.from_latest && !has_begun => End::Latest,
                None => End::Earliest,
            };
            let connection = connections.get_mut(self.topic.leader(self.name, number)?);
            let connection = connection.expect("every leader is connected");
            let offset = connection.offset_at(start, self.name, number as i32).await?;
            producer.bookmark = self.place_before(offset).to_string().into();
        }
        self.announce(&producers).await?;
        target
            .wait(merge_partitions(&connector.id, self.partitions(), &target.client))
            .await?;
        Ok(producers)
    }

    async fn producers(&self) -> Result<Vec<NamedProducer>, Status> {
        let numbers = 0..self.partitions().min(MAX_SOURCES);
        let names = numbers.map(|number| partition_source(&self.job.connector.id, number));
        try_join_all(names.map(|name| self.job.target.producer(name))).await
    }

    fn is_of_this_topic(&self, place: Place) -> bool {
        place.fingerprint == self.fingerprint() || place.fingerprint == 0 || self.fingerprint() == 0
    }

    /// Logs the partitions' bookmarks, and that each may have a backlog. One that was idle so counts again before any other's
    /// records come.
    async fn announce(&self, producers: &[NamedProducer]) -> Result<(), Status> {
        let begun = producers.iter().filter(|producer| producer.last_read().is_some());
        try_join_all(begun.map(|producer| self.announce_one(producer))).await?;
        Ok(())
    }

    async fn announce_one(&self, producer: &NamedProducer) -> Result<(), Status> {
        let target = &self.job.target;
        let mut publisher = target
            .client
            .named_publisher(target.stream, &producer.name, producer.offset);
        let request = PublishRequest {
            bookmark: producer.bookmark.clone(),
            boundary: Boundary::MidFile.into(),
            ..PublishRequest::default()
        };
        publisher.begin(request, 0);
        target.wait(publisher.acknowledgement()).await?;
        Ok(())
    }
}

fn next_offset(producer: &NamedProducer) -> i64 {
    producer.last_read().map_or(0, |place| place.offset + 1)
}
