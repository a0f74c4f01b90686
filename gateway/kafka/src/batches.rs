//! The batches of records in the answer to a fetch.
//!
//! Their headers alone tell where the next fetch begins and which batches were aborted. So a batch is decompressed and
//! decoded only when its reader has room for its records.

use crate::compression::decompress;
use bytes::{Buf, Bytes};
use kafka_protocol::messages::fetch_response::AbortedTransaction;
use kafka_protocol::records::RecordBatchDecoder;
use std::collections::BTreeSet;
use std::ops::Range;

/// The base offset and the length, which counts the bytes after these.
const PREFIX_BYTES: usize = 12;
const HEADER_BYTES: usize = 61;
/// Where the version of the format stands, in every version.
const FORMAT_PLACE: usize = 16;
const FORMAT: u8 = 2;
/// Bits of a batch's attributes.
const TIMED_BY_BROKER: i16 = 1 << 3;
const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;

/// What a binding reads of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The record's place in its partition.
    pub offset: i64,
    /// Milliseconds since 1970, or -1 for none.
    pub timestamp: i64,
    /// Empty for a tombstone.
    pub value: Bytes,
}

/// A batch of committed records that has not been decoded.
pub struct RecordBatch {
    bytes: Bytes,
    /// The offsets that are wanted of it. A fetch gives whole batches, and so may begin with records that have been read.
    pub offsets: Range<i64>,
    /// Set if the broker's time of appending the batch stands for those in its records.
    appended_at: Option<i64>,
}

struct Header {
    offsets: Range<i64>,
    attributes: i16,
    max_timestamp: i64,
    producer: i64,
}

impl Header {
    /// `batch` has at least [`HEADER_BYTES`].
    fn of(mut batch: &[u8]) -> Header {
        let base_offset = batch.get_i64();
        let _length = batch.get_i32();
        let _leader_epoch = batch.get_i32();
        let _format = batch.get_u8();
        let _checksum = batch.get_u32();
        let attributes = batch.get_i16();
        let last_offset_delta = batch.get_i32();
        let _base_timestamp = batch.get_i64();
        let max_timestamp = batch.get_i64();
        let producer = batch.get_i64();
        Header {
            // Compaction may have taken the last records, so these need not all be there.
            offsets: base_offset..base_offset.saturating_add(i64::from(last_offset_delta) + 1),
            attributes,
            max_timestamp,
            producer,
        }
    }

    fn is(&self, attribute: i16) -> bool {
        self.attributes & attribute != 0
    }
}

/// Takes the first batch off `bytes`. None if there is no whole one, since a broker may cut the last one short.
fn take_batch(bytes: &mut Bytes) -> Result<Option<Bytes>, String> {
    let Some(mut prefix) = bytes.get(..PREFIX_BYTES) else {
        return Ok(None);
    };
    let base_offset = prefix.get_i64();
    let length = PREFIX_BYTES + prefix.get_u32() as usize;
    if bytes.len() < length {
        return Ok(None);
    }
    let batch = bytes.split_to(length);
    if batch.get(FORMAT_PLACE) != Some(&FORMAT) || batch.len() < HEADER_BYTES {
        return Err(format!(
            "the records at offset {base_offset} are not in the format of Kafka 0.11 and later"
        ));
    }
    Ok(Some(batch))
}

/// The batches in `bytes` that have committed records from `offset` on, and the offset at which to go on.
pub(crate) fn committed_batches(
    mut bytes: Bytes,
    mut offset: i64,
    mut aborted: Vec<AbortedTransaction>,
) -> Result<(Vec<RecordBatch>, i64), String> {
    aborted.sort_by_key(|transaction| transaction.first_offset);
    let mut aborted = aborted.into_iter().peekable();
    // The producers whose present transactions will end in an abort.
    let mut aborting = BTreeSet::new();
    let mut batches = Vec::new();
    while let Some(batch) = take_batch(&mut bytes)? {
        let header = Header::of(&batch);
        while let Some(begun) = aborted.next_if(|transaction| transaction.first_offset < header.offsets.end) {
            aborting.insert(begun.producer_id.0);
        }
        let is_aborted = header.is(TRANSACTIONAL) && aborting.contains(&header.producer);
        if header.is(CONTROL) {
            aborting.remove(&header.producer);
        } else if !is_aborted && header.offsets.end > offset {
            batches.push(RecordBatch {
                bytes: batch,
                offsets: header.offsets.start.max(offset)..header.offsets.end,
                appended_at: header.is(TIMED_BY_BROKER).then_some(header.max_timestamp),
            });
        }
        offset = offset.max(header.offsets.end);
    }
    Ok((batches, offset))
}

impl RecordBatch {
    /// The wanted records, or why the batch is unreadable.
    pub fn decode(&self) -> Result<Vec<Record>, String> {
        let decompress = |compressed: &mut Bytes, compression| decompress(compressed, compression);
        let decoded = RecordBatchDecoder::decode_with_custom_compression(&mut self.bytes.clone(), Some(decompress));
        let records = decoded.map_err(|error| error.to_string())?.records.into_iter();
        let wanted = records.filter(|record| self.offsets.contains(&record.offset));
        let records = wanted.map(|record| Record {
            offset: record.offset,
            timestamp: self.appended_at.unwrap_or(record.timestamp),
            value: record.value.unwrap_or_default(),
        });
        Ok(records.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::produce::{NewRecord, encode};

    /// A batch whose values are its offsets, from a producer's transaction unless that is -1.
    fn batch(offsets: Range<i64>, producer: i64, is_marker: bool) -> Vec<u8> {
        let records = offsets.map(|offset| {
            let new = NewRecord {
                key: Bytes::new(),
                value: offset.to_string().into(),
                headers: Vec::new(),
            };
            let mut record = new.into_record(offset, 1000 + offset);
            record.producer_id = producer;
            record.transactional = producer >= 0;
            record.control = is_marker;
            record
        });
        encode(&Vec::from_iter(records)).unwrap().into()
    }

    fn read(bytes: &[u8], from: i64, aborted: &[(i64, i64)]) -> (Vec<i64>, i64) {
        let aborted = aborted.iter().map(|(producer, first)| {
            AbortedTransaction::default()
                .with_producer_id((*producer).into())
                .with_first_offset(*first)
        });
        let (batches, next) = committed_batches(bytes.to_vec().into(), from, aborted.collect()).unwrap();
        let records = Vec::from_iter(batches.iter().flat_map(|batch| batch.decode().unwrap()));
        assert!(records.iter().all(|record| record.value == record.offset.to_string()));
        (records.iter().map(|record| record.offset).collect(), next)
    }

    #[test]
    fn aborted_records_and_markers_are_left_out_and_a_producers_next_transaction_is_not() {
        let log = [
            batch(0..2, 7, false),
            batch(2..4, 8, false),
            batch(4..5, -1, false),
            batch(5..6, 7, false),
            batch(6..7, 7, true),
            batch(7..8, 8, true),
            batch(8..10, 7, false),
            batch(10..11, 7, true),
            batch(11..13, 8, false),
            batch(13..14, 8, true),
        ];
        let aborted = [(8, 11), (7, 0)];
        assert_eq!(read(&log.concat(), 0, &aborted), (vec![2, 3, 4, 8, 9], 14));
        assert_eq!(read(&log[1..].concat(), 3, &aborted), (vec![3, 4, 8, 9], 14));
    }

    #[test]
    fn a_batch_that_is_cut_short_waits_for_the_next_fetch() {
        let [first, second] = [0..3, 3..6].map(|offsets| batch(offsets, -1, false));
        for kept in 0..second.len() {
            assert_eq!(read(&[&first, &second[..kept]].concat(), 1, &[]), (vec![1, 2], 3));
        }
    }

    #[test]
    fn no_damage_to_a_batch_gives_a_wrong_value() {
        let whole = batch(0..3, -1, false);
        let mut refused = 0;
        for place in PREFIX_BYTES..whole.len() {
            let mut damaged = whole.clone();
            damaged[place] ^= 0x41;
            let Ok((batches, _)) = committed_batches(damaged.into(), 0, Vec::new()) else {
                refused += 1;
                continue;
            };
            for batch in batches {
                match batch.decode() {
                    Ok(records) => assert_eq!(records[2].value, "2"),
                    Err(_) => refused += 1,
                }
            }
        }
        assert!(refused > HEADER_BYTES);
    }
}
