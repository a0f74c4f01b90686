//! Writing records to a partition.

use crate::Connection;
use crate::connection::topic_name;
use crate::errors::{check, of_partition, unanswered};
use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::records::{
    Compression, NO_PARTITION_LEADER_EPOCH, NO_PRODUCER_EPOCH, NO_PRODUCER_ID, NO_SEQUENCE, Record, RecordBatchEncoder,
    RecordEncodeOptions, TimestampType,
};
use std::ops::RangeInclusive;
use tonic::Status;

/// 3 is the first with headers, and the oldest that Kafka 4 takes.
const PRODUCE_VERSIONS: RangeInclusive<i16> = 3..=8;
/// The leader answers once all replicas that are in sync have the records.
const ALL_REPLICAS: i16 = -1;
const REPLICATION_TIMEOUT_MILLIS: i32 = 20_000;

/// A record that is to be written.
pub struct NewRecord {
    /// See [`partition_of`].
    pub key: Bytes,
    /// The message.
    pub value: Bytes,
    /// Names with their values.
    pub headers: Vec<(&'static str, String)>,
}

impl NewRecord {
    /// `place` is the record's in its batch. The broker gives the offsets.
    pub(crate) fn into_record(self, place: i64, timestamp: i64) -> Record {
        let headers = self.headers.into_iter();
        Record {
            transactional: false,
            control: false,
            delete_horizon: false,
            partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
            producer_id: NO_PRODUCER_ID,
            producer_epoch: NO_PRODUCER_EPOCH,
            timestamp_type: TimestampType::Creation,
            offset: place,
            // The encoder begins a new batch wherever sequences do not rise with offsets, and a request may have only one.
            sequence: NO_SEQUENCE + place as i32,
            timestamp,
            key: Some(self.key),
            value: Some(self.value),
            headers: headers.map(|(name, value)| (name.into(), Some(value.into()))).collect(),
        }
    }
}

pub(crate) fn encode(records: &[Record]) -> anyhow::Result<Bytes> {
    let options = RecordEncodeOptions {
        version: 2,
        compression: Compression::None,
    };
    let mut batch = BytesMut::new();
    RecordBatchEncoder::encode(&mut batch, records, &options)?;
    Ok(batch.freeze())
}

impl Connection {
    /// Appends all of `records` or none, to a partition that this broker leads. `timestamp` is theirs, in milliseconds. Fails
    /// with OUT_OF_RANGE if they are too large together.
    pub async fn produce(
        &mut self,
        topic: &str,
        partition: i32,
        records: Vec<NewRecord>,
        timestamp: i64,
    ) -> Result<(), Status> {
        let records = records.into_iter().zip(0..);
        let records = Vec::from_iter(records.map(|(record, place)| record.into_record(place, timestamp)));
        let batch =
            encode(&records).map_err(|error| Status::internal(format!("a record cannot be written: {error}")))?;
        let data = PartitionProduceData::default()
            .with_index(partition)
            .with_records(Some(batch));
        let data = TopicProduceData::default()
            .with_name(topic_name(topic))
            .with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_acks(ALL_REPLICAS)
            .with_timeout_ms(REPLICATION_TIMEOUT_MILLIS)
            .with_topic_data(vec![data]);
        let answer = self.call(&request, PRODUCE_VERSIONS).await?;
        let subject = || of_partition(topic, partition);
        let outcome = answer
            .responses
            .first()
            .and_then(|topic| topic.partition_responses.first());
        check(outcome.ok_or_else(|| unanswered(&subject()))?.error_code, subject)
    }
}

/// The partition to which Kafka's Java producer sends a key, of a topic that has `partitions`.
pub fn partition_of(key: &[u8], partitions: usize) -> usize {
    (murmur2(key) & 0x7fff_ffff) as usize % partitions
}

/// The 32-bit MurmurHash2, with Kafka's seed.
fn murmur2(bytes: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let mut hash = SEED ^ bytes.len() as u32;
    let (words, tail) = bytes.as_chunks::<4>();
    for word in words {
        let mut mixed = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        mixed ^= mixed >> 24;
        hash = hash.wrapping_mul(FACTOR) ^ mixed.wrapping_mul(FACTOR);
    }
    if !tail.is_empty() {
        let mut last_word = [0; 4];
        last_word[..tail.len()].copy_from_slice(tail);
        hash = (hash ^ u32::from_le_bytes(last_word)).wrapping_mul(FACTOR);
    }
    hash ^= hash >> 13;
    hash = hash.wrapping_mul(FACTOR);
    hash ^ (hash >> 15)
}
