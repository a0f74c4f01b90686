//! One subscription for many observers.
//!
//! A shared subscription holds a query's latest results, and reads on when any of its readers wants more. A reader that
//! it has left behind moves to another subscription or opens one. The reader joins the foremost subscription again when
//! that has its cursor.

use crate::gateway::Gateway;
use gridtide_display::{Follower, deliver};
use gridtide_formats::output::{Message, Messages, Style};
use gridtide_proto::v1::{Start, SubscribeRequest, SubscribeResponse};
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::Poll;
use tonic::Status;

const RECENT_BYTES: usize = 4 << 20;
const OVERHEAD_BYTES: usize = 200;
/// The most results that a reader is given at once.
const PAGE_RESULTS: usize = 256;

/// Observers with the same topic get the same bytes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Topic {
    pub query: String,
    pub style: Style,
    pub include_empty: bool,
}

pub(super) struct Page {
    pub results: Vec<Arc<Message>>,
    /// The cursor up to which `results` is complete.
    pub through: String,
    /// Why some results are missing.
    pub gap: Option<String>,
}

/// Results that the cluster could not give.
struct Gap {
    /// The cursor that follows the missing results.
    end: String,
    reason: String,
}

/// Every result after `from`, up to and including `through`. Cursors order as text, and an empty one is the oldest.
#[derive(Default)]
struct Recent {
    from: String,
    through: String,
    results: VecDeque<Arc<Message>>,
    bytes: usize,
    latest_gap: Option<Gap>,
    failure: Option<Status>,
}

impl Recent {
    fn covers(&self, cursor: &str) -> bool {
        (self.from.as_str()..=self.through.as_str()).contains(&cursor)
    }

    /// None if `cursor` is not covered, or nothing is known beyond it.
    fn after(&self, cursor: &str) -> Option<Page> {
        if !self.covers(cursor) {
            return None;
        }
        let first = self.results.partition_point(|result| result.cursor.as_str() <= cursor);
        let results: Vec<_> = self.results.range(first..).take(PAGE_RESULTS).cloned().collect();
        let through = match results.get(PAGE_RESULTS - 1) {
            Some(last_of_full_page) => last_of_full_page.cursor.clone(),
            None => self.through.clone(),
        };
        if through.as_str() <= cursor {
            return None;
        }
        let is_on_page = |gap: &&Gap| cursor < gap.end.as_str() && gap.end <= through;
        let gap = self
            .latest_gap
            .as_ref()
            .filter(is_on_page)
            .map(|gap| gap.reason.clone());
        Some(Page { results, through, gap })
    }

    fn extend(&mut self, messages: Vec<Message>, through: String) {
        while self.bytes > RECENT_BYTES
            && let Some(oldest) = self.results.pop_front()
        {
            self.bytes -= oldest.body.held_bytes() + OVERHEAD_BYTES;
            self.from.clone_from(&oldest.cursor);
        }
        for message in messages {
            self.bytes += message.body.held_bytes() + OVERHEAD_BYTES;
            self.results.push_back(Arc::new(message));
        }
        self.through = through;
    }
}

/// A subscription to the cluster, with the decoder of its responses.
struct Upstream {
    subscription: Follower,
    messages: Messages,
}

impl Upstream {
    /// Waits for the next response, and decodes its results into `messages`.
    async fn read(&mut self) -> Result<SubscribeResponse, Status> {
        let Some(response) = self.subscription.next().await? else {
            return Err(Status::unavailable("the subscription has ended"));
        };
        deliver(&response, 0, self.subscription.atlas(), &mut self.messages)?;
        Ok(response)
    }
}

pub(super) struct SharedSubscription {
    /// The reader that holds this lock reads on for all readers.
    upstream: tokio::sync::Mutex<Upstream>,
    recent: Mutex<Recent>,
}

impl SharedSubscription {
    fn open(topic: &Topic, cursor: &str, gateway: &Gateway) -> Result<SharedSubscription, Status> {
        let subscription = gateway.separate_client()?.subscribe(SubscribeRequest {
            query: topic.query.clone(),
            start: Start::Oldest.into(),
            after: cursor.to_owned(),
            packed: true,
            include_empty: topic.include_empty,
            ..SubscribeRequest::default()
        });
        let messages = Messages::new(topic.style);
        let upstream = Upstream {
            subscription: Follower::new(subscription, &gateway.client, &messages),
            messages,
        };
        let recent = Recent {
            from: cursor.to_owned(),
            through: cursor.to_owned(),
            ..Recent::default()
        };
        Ok(SharedSubscription {
            upstream: upstream.into(),
            recent: recent.into(),
        })
    }

    fn recent(&self) -> MutexGuard<'_, Recent> {
        self.recent.lock().expect("no holder of the lock panics")
    }

    fn can_serve(&self, cursor: &str) -> bool {
        let recent = self.recent();
        recent.covers(cursor) && recent.failure.is_none()
    }

    /// Waits for the results that follow `cursor`. None if the subscription has gone too far past the cursor.
    pub async fn after(&self, cursor: &str) -> Result<Option<Page>, Status> {
        if let Poll::Ready(outcome) = self.try_after(cursor) {
            return outcome;
        }
        let mut upstream = self.upstream.lock().await;
        loop {
            if let Poll::Ready(outcome) = self.try_after(cursor) {
                return outcome;
            }
            let response = upstream.read().await;
            let mut recent = self.recent();
            match response {
                Ok(response) => {
                    if !response.gap.is_empty() {
                        recent.latest_gap = Some(Gap {
                            end: response.cursor.clone(),
                            reason: response.gap,
                        });
                    }
                    recent.extend(upstream.messages.take(), response.cursor);
                }
                Err(failure) => recent.failure = Some(failure),
            }
        }
    }

    /// The outcome of [`Self::after`], or `Pending` if the subscription must read on first.
    fn try_after(&self, cursor: &str) -> Poll<Result<Option<Page>, Status>> {
        let recent = self.recent();
        if !recent.covers(cursor) {
            return Poll::Ready(Ok(None));
        }
        if let Some(page) = recent.after(cursor) {
            return Poll::Ready(Ok(Some(page)));
        }
        match &recent.failure {
            Some(failure) => Poll::Ready(Err(failure.clone())),
            None => Poll::Pending,
        }
    }
}

/// Each topic's subscriptions, oldest first. A subscription lasts while a reader holds it.
#[derive(Default)]
pub(super) struct SharedSubscriptions(Mutex<HashMap<Topic, Vec<Weak<SharedSubscription>>>>);

impl SharedSubscriptions {
    /// The foremost subscription that has `cursor`, and among equals the oldest, so that readers gather on one. Opens a
    /// subscription if none has the cursor.
    pub fn find(&self, topic: &Topic, cursor: &str, gateway: &Gateway) -> Result<Arc<SharedSubscription>, Status> {
        let mut all = self.0.lock().expect("no holder of the lock panics");
        // Among equals, `max_by_key` gives the last.
        let newest_first = all.get(topic).into_iter().flatten().rev();
        let candidates = newest_first
            .filter_map(Weak::upgrade)
            .filter(|shared| shared.can_serve(cursor));
        if let Some(foremost) = candidates.max_by_key(|shared| shared.recent().through.clone()) {
            return Ok(foremost);
        }
        let opened = Arc::new(SharedSubscription::open(topic, cursor, gateway)?);
        // The topics that have ended are swept out only when the map would grow, so that each opening costs the same.
        if all.len() == all.capacity() {
            all.retain(|_, of_topic| of_topic.iter().any(|shared| shared.strong_count() > 0));
        }
        let of_topic = all.entry(topic.clone()).or_default();
        of_topic.retain(|shared| shared.strong_count() > 0);
        of_topic.push(Arc::downgrade(&opened));
        Ok(opened)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_model::Millis;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn a_page_has_every_result_between_its_cursors_or_is_not_given() {
        let mut rng = rand::rngs::StdRng::seed_from_u64(1);
        let cursor = |number: u32| format!("{number:08}");
        let mut recent = Recent::default();
        let mut all = Vec::new();
        let mut through = 0;
        // How many pages were withheld, and how many were given.
        let mut pages = [0, 0];
        for _ in 0..200 {
            let new: Vec<u32> = (through + 1..through + rng.random_range(1..400))
                .filter(|_| rng.random_bool(0.5))
                .collect();
            through = new.last().unwrap_or(&through) + rng.random_range(0..3);
            let message = |number: &u32| Message {
                cursor: cursor(*number),
                time: Millis(0),
                content_type: "",
                body: vec![0; 4000].into(),
            };
            recent.extend(new.iter().map(message).collect(), cursor(through));
            all.extend(new.into_iter().map(cursor));
            let after = cursor(through.saturating_sub(rng.random_range(0..4000)));
            let page = recent.after(&after);
            pages[usize::from(page.is_some())] += 1;
            if let Some(page) = page {
                let expected = all.iter().filter(|own| after < **own && **own <= page.through);
                assert!(page.results.iter().map(|result| &result.cursor).eq(expected));
            }
        }
        assert!(
            pages.iter().all(|count| *count > 40) && recent.bytes < 2 * RECENT_BYTES,
            "{pages:?}"
        );
    }
}
