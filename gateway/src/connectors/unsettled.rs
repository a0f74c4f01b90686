//! Tells the broker what became of a binding's messages.

use super::parcel::Receipt;
use super::progress::Progress;
use crate::broker::{Line, answered};
use crate::events::explain;
use gridtide_proto::v1::{PublishResponse, Rejection};
use lapin::options::BasicRejectOptions;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use tonic::Status;

/// Messages that are in the log, and that the stream may yet reject because it waits for others to vouch for their
/// times.
pub(super) struct Unsettled {
    /// The rows in these receipts are offsets of the producer, not rows of a parcel.
    receipts: VecDeque<Receipt>,
    /// The producer's offset after the last receipt.
    rows: usize,
    /// Keyed by the producer's offset of the rejected event.
    rejections: BTreeMap<usize, Rejection>,
}

impl Unsettled {
    pub fn from_row(rows: usize) -> Unsettled {
        Unsettled {
            receipts: VecDeque::new(),
            rows,
            rejections: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.receipts.is_empty()
    }

    /// Goes on with a new producer. The old producer's messages count as taken, since only the stream will hear
    /// otherwise.
    pub fn forget_producer(&mut self) {
        for receipt in &mut self.receipts {
            if let Ok(rows) = &mut receipt.events {
                *rows = 0..0;
            }
        }
        self.rows = 0;
        self.rejections.clear();
    }

    /// Takes the stream's answer to a batch, and settles every message that the stream has judged. A message of which
    /// the stream has nothing is rejected to the queue's dead-letter route, and the other messages are acknowledged.
    pub async fn take(
        &mut self,
        answer: PublishResponse,
        receipts: Vec<Receipt>,
        line: &Line,
        progress: &Progress,
    ) -> Result<(), Status> {
        self.add(receipts, answer.rejections);
        let judged = answer.first_unjudged.map_or(self.rows, |offset| offset as usize);
        let is_judged = |receipt: &mut Receipt| match &receipt.events {
            Ok(rows) => rows.end <= judged,
            Err(_) => true,
        };

        let mut last_to_acknowledge = None;
        let mut last_place = None;
        let mut taken = 0;
        while let Some(Receipt {
            tag,
            place,
            events,
            unreadable,
        }) = self.receipts.pop_front_if(is_judged)
        {
            last_place = place;
            if unreadable.count > 0 {
                progress.note(&format!(
                    "{} of a message's rows were rejected, first {}",
                    unreadable.count, unreadable.first
                ));
            }
            let verdict = match events {
                Ok(rows) => self.verdict(rows, progress),
                Err(problem) => Err(problem),
            };
            let Err(problem) = verdict else {
                last_to_acknowledge = Some(tag);
                taken += 1;
                continue;
            };
            progress.status().rejected += 1;
            if let Some(place) = place {
                // A stream queue has no dead-letter route, and keeps the message anyway.
                progress.note(&format!(
                    "the message at offset {} was rejected: {problem}",
                    place.offset
                ));
                last_to_acknowledge = Some(tag);
            } else {
                progress.note(&format!("a message was rejected: {problem}"));
                answered(line.channel.basic_reject(tag, BasicRejectOptions { requeue: false })).await?;
            }
        }
        if let Some(place) = last_place {
            progress.status().cursor = place.to_string();
        }
        progress.count(taken);
        progress.status().repeated += answer.repeated_events;
        match last_to_acknowledge {
            Some(tag) => line.acknowledge(tag).await,
            None => Ok(()),
        }
    }

    /// Adds a batch's receipts, whose rows become offsets of the producer, and the rejections in its answer.
    fn add(&mut self, receipts: Vec<Receipt>, rejections: Vec<Rejection>) {
        let first = self.rows;
        for mut receipt in receipts {
            if let Ok(rows) = &mut receipt.events {
                *rows = first + rows.start..first + rows.end;
                self.rows = rows.end;
            }
            self.receipts.push_back(receipt);
        }
        for rejection in rejections {
            self.rejections.insert(rejection.offset as usize, rejection);
        }
    }

    /// Fails, with the reason, if the stream has rejected all of a message's rows.
    fn verdict(&mut self, rows: Range<usize>, progress: &Progress) -> Result<(), String> {
        let up_to_its_end = self.rejections.extract_if(..rows.end, |_, _| true);
        let rejected: Vec<_> = up_to_its_end.filter(|(row, _)| rows.contains(row)).collect();
        let Some((_, first)) = rejected.first() else {
            return Ok(());
        };
        let problem = explain(first);
        if rejected.len() == rows.len() {
            return Err(problem.to_owned());
        }
        progress.note(&format!(
            "{} of a message's {} events were rejected: {problem}",
            rejected.len(),
            rows.len()
        ));
        Ok(())
    }
}
