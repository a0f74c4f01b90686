//! What makes publishing exactly-once: how far each producer has come.

use gridtide_model::EntryIndex;
use gridtide_proto::duration_millis;
use gridtide_proto::internal::{Batch, ProducerState};
use gridtide_proto::v1::{Producer, RejectReason, Rejected, Rejection};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

const MAX_PRODUCERS: usize = 10_000;
/// More batches than producers have under way at once.
const REMEMBERED_ANSWERS: usize = 32;

#[derive(Default)]
pub(super) struct Producers {
    pub known: BTreeMap<String, ProducerState>,
    /// Recent answers that had rejections, oldest first, for when an answer is lost and its batch comes again.
    answers: VecDeque<RememberedAnswer>,
}

/// The rejections in the answer to a producer's batch at `offset`.
struct RememberedAnswer {
    producer: String,
    offset: u64,
    rejections: Vec<Rejection>,
}

impl Producers {
    pub fn new(known: BTreeMap<String, ProducerState>) -> Producers {
        Producers {
            known,
            answers: VecDeque::new(),
        }
    }

    pub fn progress(&self, producer: &str) -> Producer {
        self.known
            .get(producer)
            .and_then(|state| state.progress.clone())
            .unwrap_or_default()
    }

    /// Moves a named producer on by `batch`, which is entry `index` and has `trips` trips.
    /// Returns how many of those trips the stream already has, or None if it has had the whole batch.
    /// The producers named `sources` are never forgotten, since a partition's offset is nowhere else.
    pub fn advance(
        &mut self,
        batch: &Batch,
        trips: usize,
        index: EntryIndex,
        sources: &[String],
    ) -> Result<Option<usize>, String> {
        let expected = self
            .known
            .get(&batch.producer)
            .and_then(|state| state.progress.as_ref())
            .map_or(0, |known| known.offset);
        let Some(repeated) = expected.checked_sub(batch.offset) else {
            return Err(format!(
                "the next offset of producer {} is {expected}, not {}",
                batch.producer, batch.offset
            ));
        };
        if self.known.len() >= MAX_PRODUCERS && !self.known.contains_key(&batch.producer) {
            let sources: BTreeSet<&String> = sources.iter().collect();
            let others = self.known.iter().filter(|(name, _)| !sources.contains(name));
            let stalest = others.map(|(_, state)| state.last_seen).min();
            self.known.retain(|_, state| Some(state.last_seen) != stalest);
        }
        let state = self.known.entry(batch.producer.clone()).or_default();
        state.last_seen = index.0;
        let progress = state.progress.get_or_insert_default();
        // A batch with no trips can only be told from its repetition by its bookmark.
        let adds_trips = repeated < trips as u64;
        if !adds_trips && (repeated > 0 || progress.bookmark == batch.bookmark) {
            return Ok(None);
        }
        progress.offset = batch.offset + trips as u64;
        // The bookmark is copied, because holding on to a slice would keep the whole entry in memory.
        progress.bookmark = batch.bookmark.to_vec().into();
        let rejected = progress.rejected.get_or_insert_default();
        rejected.unreadable = rejected.unreadable.saturating_add(batch.unreadable);
        Ok(Some(repeated as usize))
    }

    /// Charges a rejection to its producer. `stream` has the stream's own counts.
    pub fn reject(&mut self, producer: &str, rejection: Rejection, stream: &Rejected) {
        let Some(state) = self.known.get_mut(producer) else {
            return;
        };
        let rejected = state.progress.get_or_insert_default().rejected.get_or_insert_default();
        rejected.count(rejection.reason());
        if rejection.reason() == RejectReason::Late {
            rejected.lateness_needed = stream.lateness_needed.filter(|needed| duration_millis(*needed) > 0);
        }
        state.unreported.push(rejection);
    }

    /// The rejections that go into the answer to `batch`.
    pub fn answer(&mut self, batch: &Batch, is_repeat: bool) -> Vec<Rejection> {
        let mut rejections = match self.known.get_mut(&batch.producer) {
            Some(state) => std::mem::take(&mut state.unreported),
            None => Vec::new(),
        };
        if is_repeat && let Some(earlier) = self.take_earlier_answer(batch) {
            rejections.splice(..0, earlier.rejections);
        }
        if !rejections.is_empty() {
            let excess = self.answers.len().saturating_sub(REMEMBERED_ANSWERS);
            self.answers.drain(..excess);
            self.answers.push_back(RememberedAnswer {
                producer: batch.producer.clone(),
                offset: batch.offset,
                rejections: rejections.clone(),
            });
        }
        rejections
    }

    fn take_earlier_answer(&mut self, batch: &Batch) -> Option<RememberedAnswer> {
        let place = self
            .answers
            .iter()
            .rposition(|answer| answer.producer == batch.producer && answer.offset == batch.offset)?;
        self.answers.remove(place)
    }
}
