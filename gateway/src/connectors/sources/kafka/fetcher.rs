//! Fetches the partitions that one broker leads.

use super::TopicReader;
use futures_util::future::select_all;
use gridtide_kafka::{Connection, End, FetchLimits, Fetched, Position, RecordBatch};
use gridtide_model::SILENCE;
use std::convert::Infallible;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tonic::Status;

/// How long a broker may wait for records.
const LONG_WAIT: Duration = Duration::from_millis(250);
/// The same while a partition is left out that is likely to have room soon, and must not wait for the quiet ones then.
const SHORT_WAIT: Duration = Duration::from_millis(5);

/// What a fetcher hands to a partition.
pub(super) enum Haul {
    Batches(Vec<RecordBatch>),
    /// The partition has ended before this offset for [`SILENCE`].
    Lull(i64),
}

/// One partition, as its fetcher knows it.
struct Lane {
    position: Position,
    outbox: mpsc::Sender<Haul>,
    /// When it last gave records.
    active_at: Instant,
    /// Its lull has been told, and it has given no records since.
    is_in_lull: bool,
}

pub(super) struct Fetcher<'a> {
    reader: &'a TopicReader<'a>,
    connection: Connection,
    lanes: Vec<Lane>,
}

impl Lane {
    fn has_room(&self) -> bool {
        self.outbox.capacity() > 0
    }

    fn hand_over(&self, haul: Haul) -> Result<(), Status> {
        let sent = self.outbox.try_send(haul);
        sent.map_err(|_| Status::internal("a partition that had room takes no records"))
    }
}

impl<'a> Fetcher<'a> {
    pub fn new(reader: &'a TopicReader<'a>, connection: Connection) -> Fetcher<'a> {
        Fetcher {
            reader,
            connection,
            lanes: Vec::new(),
        }
    }

    /// Takes on a partition, and returns where its records from `offset` on will come.
    pub fn add(&mut self, partition: usize, offset: i64) -> mpsc::Receiver<Haul> {
        let (outbox, inbox) = mpsc::channel(1);
        let partition = partition as i32;
        self.lanes.push(Lane {
            position: Position { partition, offset },
            outbox,
            active_at: Instant::now(),
            is_in_lull: false,
        });
        inbox
    }

    pub async fn run(mut self) -> Result<Infallible, Status> {
        loop {
            self.wait_for_room().await;
            self.fetch().await?;
            // Only the first partition of a fetch is sure to give a batch of any size, so each has its turn there.
            self.lanes.rotate_left(1);
        }
    }

    async fn wait_for_room(&self) {
        if !self.lanes.iter().any(Lane::has_room) {
            let rooms = self.lanes.iter().map(|lane| Box::pin(lane.outbox.reserve()));
            // The room is given back at once. A partition that has stopped is found out when it is handed records.
            drop(select_all(rooms).await);
        }
    }

    async fn fetch(&mut self) -> Result<(), Status> {
        let (wanted, full): (Vec<usize>, Vec<usize>) =
            (0..self.lanes.len()).partition(|lane| self.lanes[*lane].has_room());
        let may_soon_have_room = |lane: &usize| self.lanes[*lane].active_at.elapsed() < SILENCE;
        let limits = FetchLimits {
            wait: if full.iter().any(may_soon_have_room) {
                SHORT_WAIT
            } else {
                LONG_WAIT
            },
            bytes_of_partition: self.reader.bytes_of_partition() as i32,
        };
        let positions = Vec::from_iter(wanted.iter().map(|lane| self.lanes[*lane].position));
        let answers = self.connection.fetch(self.reader.name, &positions, limits).await?;
        for (lane, fetched) in wanted.into_iter().zip(answers) {
            let Fetched::Records {
                batches,
                next_offset,
                is_at_end,
            } = fetched
            else {
                self.lanes[lane].position.offset = self.offset_within_range(self.lanes[lane].position).await?;
                continue;
            };
            let lane = &mut self.lanes[lane];
            lane.position.offset = next_offset;
            if !batches.is_empty() {
                lane.active_at = Instant::now();
                lane.is_in_lull = false;
                lane.hand_over(Haul::Batches(batches))?;
            } else if is_at_end && !lane.is_in_lull && lane.active_at.elapsed() >= SILENCE {
                lane.is_in_lull = true;
                lane.hand_over(Haul::Lull(next_offset))?;
            }
        }
        Ok(())
    }

    /// Where to go on in a partition that does not have the wanted offset. The loss is reported.
    async fn offset_within_range(&mut self, Position { partition, offset }: Position) -> Result<i64, Status> {
        let name = self.reader.name;
        let earliest = self.connection.offset_at(End::Earliest, name, partition).await?;
        let latest = self.connection.offset_at(End::Latest, name, partition).await?;
        let (next, problem) = if offset < earliest {
            let last_lost = earliest - 1;
            (
                earliest,
                format!("retention has taken offsets {offset} to {last_lost} before they were read"),
            )
        } else if offset <= latest {
            return Err(Status::unavailable(format!(
                "partition {partition} does not give its offset {offset} now"
            )));
        } else if self.reader.fingerprint() == 0 {
            (
                earliest,
                format!(
                    "offset {offset} is past the end. The topic must have been made again, and is read from its start"
                ),
            )
        } else {
            (
                latest,
                format!(
                    "offset {offset} is past the end, so the brokers have lost records. Reading goes on at {latest}"
                ),
            )
        };
        self.reader
            .job
            .progress
            .warn(&format!("in partition {partition}, {problem}"));
        Ok(next)
    }
}
