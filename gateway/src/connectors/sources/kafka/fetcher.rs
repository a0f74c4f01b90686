//! Fetches the partitions that one broker leads.

use super::TopicReader;
use crate::connectors::quiet::CaughtUp;
use futures_util::future::select_all;
use gridtide_kafka::{Connection, End, FetchLimits, Fetched, Position, RecordBatch};
use gridtide_model::SILENCE;
use std::convert::Infallible;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tonic::Status;

/// How long a broker may wait for records, and how often a quiet partition hears that it still has none.
const LONG_WAIT: Duration = Duration::from_millis(250);
/// How long a broker may wait while a busy partition is left out of the fetch, so that the quiet ones do not delay it.
const SHORT_WAIT: Duration = Duration::from_millis(5);

/// What a fetcher hands to a partition.
pub(super) struct Delivery {
    pub batches: Vec<RecordBatch>,
    /// Set if the partition has nothing after those.
    pub caught_up: Option<CaughtUp>,
}

/// One partition, as its fetcher knows it.
struct Feed {
    position: Position,
    outbox: mpsc::Sender<Delivery>,
    /// When it was last handed anything.
    handed_at: Instant,
}

pub(super) struct Fetcher<'a> {
    reader: &'a TopicReader<'a>,
    connection: Connection,
    feeds: Vec<Feed>,
}

impl Feed {
    fn has_room(&self) -> bool {
        self.outbox.capacity() > 0
    }

    fn hand_over(&mut self, delivery: Delivery) -> Result<(), Status> {
        self.handed_at = Instant::now();
        let sent = self.outbox.try_send(delivery);
        sent.map_err(|_| Status::internal("a partition that had room takes no records"))
    }
}

impl<'a> Fetcher<'a> {
    pub fn new(reader: &'a TopicReader<'a>, connection: Connection) -> Fetcher<'a> {
        Fetcher {
            reader,
            connection,
            feeds: Vec::new(),
        }
    }

    /// Takes on a partition, and returns where its records from `offset` on will come.
    pub fn add(&mut self, partition: usize, offset: i64) -> mpsc::Receiver<Delivery> {
        let (outbox, inbox) = mpsc::channel(1);
        let partition = partition as i32;
        self.feeds.push(Feed {
            position: Position { partition, offset },
            outbox,
            handed_at: Instant::now(),
        });
        inbox
    }

    pub async fn run(mut self) -> Result<Infallible, Status> {
        loop {
            self.wait_for_room().await;
            self.fetch().await?;
            // Only the first partition of a fetch is sure to give a batch of any size, so each has its turn there.
            self.feeds.rotate_left(1);
        }
    }

    async fn wait_for_room(&self) {
        if !self.feeds.iter().any(Feed::has_room) {
            let rooms = self.feeds.iter().map(|feed| Box::pin(feed.outbox.reserve()));
            // The room is given back at once. A partition that has stopped is found out when it is handed records.
            drop(select_all(rooms).await);
        }
    }

    async fn fetch(&mut self) -> Result<(), Status> {
        let (wanted, full): (Vec<usize>, Vec<usize>) =
            (0..self.feeds.len()).partition(|feed| self.feeds[*feed].has_room());
        let may_soon_have_room = |feed: &usize| self.feeds[*feed].handed_at.elapsed() < SILENCE;
        let limits = FetchLimits {
            wait: if full.iter().any(may_soon_have_room) {
                SHORT_WAIT
            } else {
                LONG_WAIT
            },
            bytes_of_partition: self.reader.bytes_of_partition() as i32,
        };
        let positions = Vec::from_iter(wanted.iter().map(|feed| self.feeds[*feed].position));
        let answers = self.connection.fetch(self.reader.name, &positions, limits).await?;
        for (feed, fetched) in wanted.into_iter().zip(answers) {
            let Fetched::Records {
                batches,
                next_offset,
                is_at_end,
            } = fetched
            else {
                self.feeds[feed].position.offset = self.offset_within_range(self.feeds[feed].position).await?;
                continue;
            };
            let feed = &mut self.feeds[feed];
            feed.position.offset = next_offset;
            let caught_up = is_at_end.then(|| self.reader.caught_up_to(next_offset));
            let is_due = is_at_end && feed.handed_at.elapsed() >= LONG_WAIT;
            if !batches.is_empty() || is_due {
                feed.hand_over(Delivery { batches, caught_up })?;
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
