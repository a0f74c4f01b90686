//! Tells a source what became of a binding's messages.

use super::parcel::Receipt;
use super::progress::Progress;
use super::sources::{Settled, Source};
use crate::events::explain;
use gridtide_proto::v1::{PublishResponse, Rejection};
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

    /// Takes the stream's answer to a batch, and settles every message that need wait no longer. A message of which the
    /// stream has nothing counts as rejected.
    pub async fn take(
        &mut self,
        answer: PublishResponse,
        receipts: Vec<Receipt>,
        source: &dyn Source,
        progress: &Progress,
    ) -> Result<(), Status> {
        self.add(receipts, answer.rejections, progress);
        let judged = match answer.first_unjudged {
            Some(offset) if source.rules().waits_for_judgement => offset as usize,
            _ => self.rows,
        };
        let is_judged = |receipt: &mut Receipt| match &receipt.events {
            Ok(rows) => rows.end <= judged,
            Err(_) => true,
        };

        let mut settled = Vec::with_capacity(self.receipts.len());
        while let Some(Receipt {
            handle,
            events,
            unreadable,
        }) = self.receipts.pop_front_if(is_judged)
        {
            if unreadable.count > 0 {
                progress.note(&format!(
                    "{} of a message's rows were rejected, first {}",
                    unreadable.count, unreadable.first
                ));
            }
            let verdict = events.and_then(|rows| self.verdict(rows, progress));
            if let Err(problem) = &verdict {
                progress.note(&format!("{} was rejected: {problem}", source.name_message(handle)));
            }
            let is_rejected = verdict.is_err();
            settled.push(Settled { handle, is_rejected });
        }
        let rejected = settled.iter().filter(|message| message.is_rejected).count();
        progress.status().rejected += rejected as u64;
        progress.status().repeated += answer.repeated_events;
        progress.count(settled.len() - rejected);
        source.settle(&settled).await
    }

    /// Adds a batch's receipts, whose rows become offsets of the producer, and the rejections in its answer.
    fn add(&mut self, receipts: Vec<Receipt>, rejections: Vec<Rejection>, progress: &Progress) {
        let first = self.rows;
        let oldest = self.receipts.iter().find_map(|receipt| receipt.events.as_ref().ok());
        let first_unsettled = oldest.map_or(first, |rows| rows.start);
        for mut receipt in receipts {
            if let Ok(rows) = &mut receipt.events {
                *rows = first + rows.start..first + rows.end;
                self.rows = rows.end;
            }
            self.receipts.push_back(receipt);
        }
        for rejection in rejections {
            if rejection.offset as usize >= first_unsettled {
                self.rejections.insert(rejection.offset as usize, rejection);
                continue;
            }
            progress.status().rejected += 1;
            progress.note(&format!(
                "an event of an earlier message was rejected: {}",
                explain(&rejection)
            ));
        }
    }

    /// Fails, with the reason, if the stream has rejected all of a message's rows.
    fn verdict(&mut self, rows: Range<usize>, progress: &Progress) -> Result<(), String> {
        if self.rejections.is_empty() {
            return Ok(());
        }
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
