//! Lets a call wait until this coordinator knows what others knew when the call came.
//!
//! A coordinator that does not lead polls the leader. The answer is held back until the catalogue here is as new as the
//! leader's was, so a subscriber finds the query that it has just registered. The leader polls the ingest nodes and the other
//! coordinators for fresh heartbeats, so that it shows what has just passed through those.
//!
//! One poll is under way at a time, and serves all the calls that came before it began.

use crate::leader::{Reply, refuse};
use gridtide_node::{HEARTBEAT, NodeId, Now, Post};
use gridtide_proto::internal::Poll;
use gridtide_proto::internal::envelope::Body;
use std::collections::BTreeSet;
use std::time::Duration;
use tonic::Status;

/// The leader waits no longer for heartbeats, and then shows what it has.
const HEARTBEAT_PATIENCE: Duration = Duration::from_millis(250);
/// Another coordinator waits this long for a leader, which may have to be elected first.
const LEADER_PATIENCE: Duration = Duration::from_secs(5);

/// Whom a poll is for.
pub(crate) enum Polled {
    /// The leader, if one is known.
    Leader(Option<NodeId>),
    /// This coordinator leads, and wants heartbeats from these nodes.
    Reporters(BTreeSet<NodeId>),
}

struct UnderWay {
    replies: Vec<Reply<()>>,
    /// The nodes that have yet to answer. None if the poll is for the leader.
    awaited: Option<BTreeSet<NodeId>>,
    began_at: Duration,
    sent_at: Option<Duration>,
}

pub(crate) struct Polls {
    /// The number of the latest poll.
    number: u64,
    under_way: Option<UnderWay>,
    /// The calls for the next poll.
    waiting: Vec<Reply<()>>,
}

impl Polls {
    /// Numbers count on from `boot`, so that a late answer to an earlier run of this node fits no poll.
    pub fn new(boot: u64) -> Polls {
        Polls {
            number: boot,
            under_way: None,
            waiting: Vec::new(),
        }
    }

    pub fn add(&mut self, reply: Reply<()>) {
        self.waiting.push(reply);
    }

    pub fn is_idle(&self) -> bool {
        self.under_way.is_none() && self.waiting.is_empty()
    }

    pub fn take_answer(&mut self, from: NodeId, number: u64) {
        if let Some(poll) = &mut self.under_way
            && number == self.number
        {
            poll.awaited.get_or_insert_default().remove(&from);
        }
    }

    /// Ends the poll that is under way if it has its answers, begins the next, and sends what is due.
    pub fn advance(&mut self, polled: &Polled, post: &mut Post, now: Now) {
        self.end_if_done(polled, now);
        if self.under_way.is_none() && !self.waiting.is_empty() {
            self.number = self.number.wrapping_add(1);
            self.under_way = Some(UnderWay {
                replies: std::mem::take(&mut self.waiting),
                awaited: match polled {
                    Polled::Leader(_) => None,
                    Polled::Reporters(nodes) => Some(nodes.clone()),
                },
                began_at: now.steady,
                sent_at: None,
            });
            self.end_if_done(polled, now);
        }
        let is_due = |poll: &&mut UnderWay| poll.sent_at.is_none_or(|at| now.since(at) >= HEARTBEAT);
        let Some(poll) = self.under_way.as_mut().filter(is_due) else {
            return;
        };
        poll.sent_at = Some(now.steady);
        let message = Poll {
            number: self.number,
            wants_heartbeat: poll.awaited.is_some(),
        };
        let nodes = match (&poll.awaited, polled) {
            (Some(awaited), _) => Vec::from_iter(awaited.iter().copied()),
            (None, Polled::Leader(leader)) => Vec::from_iter(*leader),
            (None, Polled::Reporters(_)) => Vec::new(),
        };
        for node in nodes {
            post.send(node, Body::Poll(message));
        }
    }

    fn end_if_done(&mut self, polled: &Polled, now: Now) {
        let Some(poll) = &self.under_way else { return };
        let waited = now.since(poll.began_at);
        let is_answered = match &poll.awaited {
            Some(awaited) => awaited.is_empty() || waited >= HEARTBEAT_PATIENCE,
            // A coordinator that has become the leader meanwhile has all that there is.
            None => matches!(polled, Polled::Reporters(_)),
        };
        if !is_answered && waited < LEADER_PATIENCE {
            return;
        }
        for reply in self.under_way.take().into_iter().flat_map(|poll| poll.replies) {
            if is_answered {
                // A caller that has left needs no answer.
                let _ = reply.send(Ok(()));
            } else {
                refuse(reply, Status::unavailable("the leader does not answer; try again"));
            }
        }
    }
}
