//! Tells the broker what became of a binding's messages.

use super::parcel::Receipt;
use super::progress::Progress;
use crate::broker::{Line, answered};
use crate::events::explain;
use gridtide_proto::v1::{PublishResponse, Rejection};
use lapin::options::{BasicAckOptions, BasicRejectOptions};
use std::collections::{BTreeMap, VecDeque};
use tonic::Status;

/// Messages that are in the log, and that the stream may yet reject because it waits for others to vouch for their times.
#[derive(Default)]
pub(super) struct Unsettled {
    /// Here their rows count from the first batch.
    receipts: VecDeque<Receipt>,
    rows: usize,
    rejections: BTreeMap<usize, Rejection>,
}

impl Unsettled {
    pub fn is_empty(&self) -> bool {
        self.receipts.is_empty()
    }

    /// Rejects to the queue's dead-letter route the messages that the stream has nothing of, and acknowledges the others.
    pub async fn take(
        &mut self,
        answer: PublishResponse,
        receipts: Vec<Receipt>,

        line: &Line,
        progress: &Progress,
    ) -> Result<(), Status> {
        let first = self.rows;
        for Receipt { tag, events } in receipts {
            let events = events.map(|rows| first + rows.start..first + rows.end);
            self.rows = events.as_ref().map_or(self.rows, |rows| rows.end);
            self.receipts.push_back(Receipt { tag, events });
        }
        self.rejections.extend(answer.rejections.into_iter().map(|rejection| (rejection.offset as usize, rejection)));
        let judged = answer.first_unjudged.map_or(self.rows, |offset| offset as usize);
        let (mut last_taken, mut taken) = (None, 0);
        while let Some(Receipt { tag, events }) =
            self.receipts.pop_front_if(|oldest| oldest.events.as_ref().ok().is_none_or(|rows| rows.end <= judged))
        {
            let problem = events.map_or_else(Some, |rows| {
                let rejected: Vec<_> =
                    self.rejections.extract_if(..rows.end, |_, _| true).filter(|(row, _)| rows.contains(row)).collect();
                let problem = explain(&rejected.first()?.1);
                if rejected.len() < rows.len() {
                    progress.note(&format!(
                        "{} of a message's {} events were rejected: {problem}",
                        rejected.len(),
                        rows.len()
                    ));
                }
                (rejected.len() == rows.len()).then(|| problem.to_owned())
            });
            let Some(problem) = problem else {
                (last_taken, taken) = (Some(tag), taken + 1);
                continue;
            };
            answered(line.channel.basic_reject(tag, BasicRejectOptions { requeue: false })).await?;
            progress.note(&format!("a message was rejected: {problem}"));
            progress.status().rejected += 1;
        }
        if let Some(tag) = last_taken {
            answered(line.channel.basic_ack(tag, BasicAckOptions { multiple: true })).await?;
        }
        progress.count(taken);
        progress.status().repeated += answer.repeated_events;
        Ok(())
    }
}
