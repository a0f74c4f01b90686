//! Reading a topic's committed records from the leader of its partitions.

use crate::batches::committed_batches;
use crate::connection::topic_name;
use crate::errors::{check, of_partition, unanswered};
use crate::{Connection, RecordBatch};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{FetchRequest, ListOffsetsRequest};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;
use tonic::Status;

/// A broker gives no records in Zstandard before 10, and from 13 on a request names its topic by id.
const FETCH_VERSIONS: RangeInclusive<i16> = 10..=11;
/// 2 is the first that knows of transactions.
const LIST_OFFSETS_VERSIONS: RangeInclusive<i16> = 2..=3;
/// The broker gives no record of a transaction that is still open, and lists the transactions that were aborted.
const READ_COMMITTED: i8 = 1;
/// The id that a client gives in place of a broker's.
const NO_REPLICA: i32 = -1;
/// What one answer has at most, unless its first batch alone is larger.
const MAX_FETCH_BYTES: i32 = 16 << 20;
const MAX_THROTTLING: Duration = Duration::from_secs(30);

/// Where the reading of a partition goes on.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The partition's number.
    pub partition: i32,
    /// The offset of the next record.
    pub offset: i64,
}

/// How much a fetch asks for.
#[derive(Clone, Copy)]
pub struct FetchLimits {
    /// How long the broker may wait for a record, if none of the partitions has one.
    pub wait: Duration,
    /// The first partition that has records gives a whole batch even if that is larger. Later ones may then give nothing.
    pub bytes_of_partition: i32,
}

/// What a fetch has found in one partition.
pub enum Fetched {
    /// The offset is within the partition.
    Records {
        /// Perhaps none.
        batches: Vec<RecordBatch>,
        /// The offset for the next fetch.
        next_offset: i64,
        /// The partition has nothing from `next_offset` on, not even in an open transaction.
        is_at_end: bool,
    },
    /// The offset is before the partition's first record, or past its end.
    OutOfRange,
}

/// One end of a partition.
#[derive(Clone, Copy)]
pub enum End {
    /// The offset of its first record.
    Earliest,
    /// The offset after its last committed record.
    Latest,
}

impl Connection {
    /// Reads on in some partitions that this broker leads. The answers are in the order of `positions`.
    pub async fn fetch(
        &mut self,
        topic: &str,
        positions: &[Position],
        limits: FetchLimits,
    ) -> Result<Vec<Fetched>, Status> {
        let partitions = positions.iter().map(|position| {
            FetchPartition::default()
                .with_partition(position.partition)
                .with_fetch_offset(position.offset)
                .with_partition_max_bytes(limits.bytes_of_partition)
        });
        let wanted = FetchTopic::default()
            .with_topic(topic_name(topic))
            .with_partitions(partitions.collect());
        let request = FetchRequest::default()
            .with_max_wait_ms(limits.wait.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(MAX_FETCH_BYTES)
            .with_isolation_level(READ_COMMITTED)
            .with_topics(vec![wanted]);
        let answer = self.call(&request, FETCH_VERSIONS).await?;
        check(answer.error_code, || format!("topic {topic}"))?;
        // A broker that holds a client to its quota answers with no partitions, and says how long to wait.
        if answer.throttle_time_ms > 0 && answer.responses.is_empty() {
            tokio::time::sleep(Duration::from_millis(answer.throttle_time_ms as u64).min(MAX_THROTTLING)).await;
        }

        let found = answer.responses.into_iter().flat_map(|topic| topic.partitions);
        let mut found = BTreeMap::from_iter(found.map(|data| (data.partition_index, data)));
        let fetched = positions
            .iter()
            .map(|position| match found.remove(&position.partition) {
                Some(data) => read_partition(data, topic, *position),
                None => Ok(Fetched::Records {
                    batches: Vec::new(),
                    next_offset: position.offset,
                    is_at_end: false,
                }),
            });
        fetched.collect()
    }

    /// The offset at one end of a partition that this broker leads.
    pub async fn offset_at(&mut self, end: End, topic: &str, partition: i32) -> Result<i64, Status> {
        // The two ends are asked for as times that no record can have.
        let time = match end {
            End::Earliest => -2,
            End::Latest => -1,
        };
        let wanted = ListOffsetsPartition::default()
            .with_partition_index(partition)
            .with_timestamp(time);
        let wanted = ListOffsetsTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![wanted]);
        let request = ListOffsetsRequest::default()
            .with_replica_id(NO_REPLICA.into())
            .with_isolation_level(READ_COMMITTED)
            .with_topics(vec![wanted]);
        let answer = self.call(&request, LIST_OFFSETS_VERSIONS).await?;
        let subject = of_partition(topic, partition);
        let found = answer.topics.first().and_then(|topic| topic.partitions.first());
        let found = found.ok_or_else(|| unanswered(&subject))?;
        check(found.error_code, || subject.clone())?;
        if found.offset < 0 {
            return Err(unanswered(&format!("the offsets of {subject}")));
        }
        Ok(found.offset)
    }
}

fn read_partition(data: PartitionData, topic: &str, position: Position) -> Result<Fetched, Status> {
    if data.error_code == ResponseError::OffsetOutOfRange.code() {
        return Ok(Fetched::OutOfRange);
    }
    let subject = || of_partition(topic, position.partition);
    check(data.error_code, subject)?;
    let aborted = data.aborted_transactions.unwrap_or_default();
    let (batches, next_offset) = committed_batches(data.records.unwrap_or_default(), position.offset, aborted)
        .map_err(|problem| Status::failed_precondition(format!("in {}, {problem}", subject())))?;
    Ok(Fetched::Records {
        batches,
        next_offset,
        is_at_end: next_offset >= data.high_watermark,
    })
}
