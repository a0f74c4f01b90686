//! When a coordinator leads, and when it has a session. Both follow from the state of its replica.

use super::CoordinatorCore;
use crate::leader::Leader;
use crate::session::Session;
use gridtide_node::{HEARTBEAT, Now};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A replica this close to the leader counts as up to date.
const CAUGHT_UP_ENTRIES: u64 = 64;
/// After this many heartbeats without a view, the last leader is no longer taken to lead.
const LEADER_SILENCE_HEARTBEATS: u32 = 5;
/// A session ends after this many failure timeouts without a leader, which is more than an election takes.
const LEADERLESS_TIMEOUTS: u32 = 2;
/// A session ends when the catalogue here has been behind for this many failure timeouts.
const BEHIND_TIMEOUTS: u32 = 5;

/// Who takes commands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lead {
    /// This coordinator leads.
    Here,
    /// The coordinator at this address leads.
    At(String),
    /// No leader has been heard from lately.
    Unknown,
    /// There is no cluster yet.
    Unfounded,
}

impl CoordinatorCore {
    pub(crate) fn lead(&self, now: Now) -> Lead {
        if self.leader.is_some() {
            return Lead::Here;
        }
        let post = &self.presence.post;
        let address = if let Some(leader) = self.last_leader
            && leader != post.identity().id
            && self.presence.silence(now) < LEADER_SILENCE_HEARTBEATS * HEARTBEAT
        {
            post.address_of(leader)
        } else {
            None
        };
        match address {
            Some(address) => Lead::At(address.to_owned()),
            None if post.identity().cluster == 0 => Lead::Unfounded,
            None => Lead::Unknown,
        }
    }

    /// Keeps `leader` and `session` in step with the replica. Each term in which the replica leads gets a new leader.
    pub(super) fn follow_replica(&mut self, now: Now) {
        let leading_term = self.replica.is_leading().then(|| self.replica.term());
        if let Some(former) = self.leader.take_if(|leader| Some(leader.term) != leading_term) {
            tracing::info!("no longer leads the cluster");
            // A leader gives up within its term when it no longer hears from a majority.
            if former.term == self.replica.term() {
                self.end_session();
            }
        }
        if let Some(term) = leading_term
            && self.leader.is_none()
        {
            tracing::info!("leads the cluster in term {term}");
            if self.setup.is_non_voting {
                tracing::warn!(
                    "keeps its vote in spite of --non-voting, until a coordinator without that flag takes over"
                );
            }
            self.leader = Some(Leader::new(term, now));
        }

        let is_up_to_date = self.leader.is_some() || self.follows_a_leader(now);
        if is_up_to_date {
            self.up_to_date_at = now.steady;
        }
        let timeout = self.setup.tuning.failure_timeout;
        if self.session.is_none() {
            let knows_enough = self.leader.is_some() || self.replica.applied() >= self.needed_for_session;
            if is_up_to_date && knows_enough {
                self.begin_session(now);
            }
        } else if self.leader.is_none()
            && (self.presence.silence(now) > LEADERLESS_TIMEOUTS * timeout
                || now.since(self.up_to_date_at) > BEHIND_TIMEOUTS * timeout)
        {
            self.end_session();
        }
    }

    /// Whether another coordinator leads, and this one's copy of the catalogue is close behind that one's.
    fn follows_a_leader(&self, now: Now) -> bool {
        let has_leader =
            self.replica.leader().is_some() && self.presence.silence(now) < self.setup.tuning.failure_timeout;
        has_leader && self.last_leader.is_some() && !self.is_behind()
    }

    pub(super) fn is_behind(&self) -> bool {
        self.replica.log().is_blank() || self.replica.applied() + CAUGHT_UP_ENTRIES < self.presence.leader_index()
    }

    fn begin_session(&mut self, now: Now) {
        self.sessions += 1;
        let id = xxh3_64_with_seed(&self.sessions.to_le_bytes(), self.setup.boot);
        self.session = Some(Session::new(id));
        self.send_heartbeat(now);
    }

    fn end_session(&mut self) {
        if let Some(session) = self.session.take() {
            tracing::info!("no longer runs jobs, until it is in touch with a leader again");
            session.supervisor.stop(&mut self.presence.post);
        }
    }
}
