//! All the clients of one run.

use crate::oracle::{self, History};
use crate::producer::Producer;
use crate::subscribers::{PrefixSubscriber, Subscriber};
use crate::transcript::{Shown, Transcript};
use crate::world::World;

#[derive(Clone)]
pub struct Clients {
    pub producers: Vec<Producer>,
    pub subscribers: Vec<Subscriber>,
    /// None if retention may take results, since a prefix cannot go on from the oldest that are left.
    pub prefix: Option<PrefixSubscriber>,
}

impl Clients {
    pub fn step(&mut self, world: &mut World) {
        for producer in &mut self.producers {
            producer.step(world);
        }
        for subscriber in &mut self.subscribers {
            subscriber.step(world);
        }
        if let Some(prefix) = &mut self.prefix {
            prefix.step(world);
        }
    }

    /// Whether any subscriber has been told of a query's failure.
    pub fn have_heard_of_failure(&self) -> bool {
        let single = |subscriber: &Subscriber| subscriber.state.was_refused || subscriber.state.transcript.has_gap();
        let all =
            |prefix: &PrefixSubscriber| prefix.was_refused || prefix.transcripts.values().any(Transcript::has_gap);
        self.subscribers.iter().any(single) || self.prefix.as_ref().is_some_and(all)
    }

    /// The first subscriber to a query that is not live.
    pub fn history_of(&self, name: &str) -> &Transcript {
        let found = self
            .subscribers
            .iter()
            .find(|subscriber| subscriber.name() == name && !subscriber.state.is_live);
        &found.expect("each query has such a subscriber").state.transcript
    }

    /// Whether the subscriber to the prefix has come as far as `last`, which gives each query's last wanted result.
    pub fn has_prefix_reached(&self, last: impl Fn(&str) -> Option<Shown>) -> bool {
        let Some(prefix) = &self.prefix else { return true };
        self.subscribers.iter().all(|subscriber| {
            let reached = prefix
                .transcripts
                .get(subscriber.name())
                .and_then(Transcript::last_result);
            reached.map(|result| result.cursor.clone()) >= last(subscriber.name()).map(|result| result.cursor)
        })
    }

    /// The results that a query's history has for a subscriber that skips the quiet ones, or for one that does not.
    pub fn wanted(&self, name: &str, skips_quiet: bool, is_quiet: impl Fn(&Shown) -> bool) -> History<'_> {
        self.history_of(name)
            .results()
            .filter(|(_, result)| !skips_quiet || !is_quiet(result))
            .collect()
    }

    /// Checks a query's live subscribers and the prefix against its history. Live ones do not ask for quiet results.
    pub fn check_against_history(&self, name: &str, is_quiet: impl Fn(&Shown) -> bool) {
        assert!(!self.have_heard_of_failure(), "no query fails here");
        let live = self
            .subscribers
            .iter()
            .filter(|subscriber| subscriber.name() == name && subscriber.state.is_live);
        for subscriber in live {
            let mut wanted = self.wanted(name, true, &is_quiet);
            wanted.retain(|(_, result)| *result.cursor <= *subscriber.cursor());
            oracle::check_live(name, &subscriber.state.transcript, &wanted);
        }
        if let Some(prefix) = &self.prefix {
            let nothing = Transcript::default();
            let found = prefix.transcripts.get(name).unwrap_or(&nothing);
            let check = if prefix.is_live {
                oracle::check_live
            } else {
                oracle::check_same
            };
            check(name, found, &self.wanted(name, prefix.skips_quiet(), &is_quiet));
        }
    }
}
