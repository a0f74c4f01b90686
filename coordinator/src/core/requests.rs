//! What the API asks of the core, and the polls by which a request first learns what the other nodes know.
//!
//! A request that finds no session, or a command that finds no leader, has its reply dropped. That tells the caller to try
//! again.

use super::CoordinatorCore;
use crate::cell_results::{Page, Read};
use crate::graph_results::{GraphPage, GraphRead};
use crate::leader::EncodedCommand;
use crate::polls::Polled;
use crate::{ReaderId, Reply};
use gridtide_node::{NodeId, Now};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Answer, Poll, record};
use std::collections::BTreeSet;

impl CoordinatorCore {
    /// Commits a command, and replies once it has taken effect. Only the leader does.
    pub fn change(&mut self, command: impl Into<EncodedCommand>, reply: Reply<()>, _: Now) {
        if let Some(leader) = &mut self.leader {
            leader.propose(command.into(), reply, &mut self.replica);
        }
    }

    /// Replies when this coordinator knows what the others knew just now. See [`crate::polls`].
    pub fn refresh(&mut self, reply: Reply<()>, now: Now) {
        self.polls.add(reply);
        self.advance_polls(now);
    }

    /// Appends a batch or a fence to a stream's log.
    pub fn append(&mut self, stream: &str, record: record::Kind, reply: Reply<Answer>, now: Now) {
        self.call(stream, Some(record), reply, now);
    }

    /// Asks a stream's leader for the stream's activity.
    pub(crate) fn activity(&mut self, stream: &str, reply: Reply<Answer>, now: Now) {
        self.call(stream, None, reply, now);
    }

    fn call(&mut self, stream: &str, record: Option<record::Kind>, reply: Reply<Answer>, now: Now) {
        let term = self.replica.term();
        self.in_session(now, |session, context| {
            session.calls.call(stream, record, term, reply, context)
        });
    }

    /// Replies with the next page of a cell query's results.
    pub fn read(&mut self, read: Read, reply: Reply<Page>, now: Now) {
        self.in_session(now, |session, context| {
            session.supervisor.cells.read(read, reply, context)
        });
    }

    /// Replies with the next page of a graph query's results.
    pub fn read_graph(&mut self, read: GraphRead, reply: Reply<GraphPage>, now: Now) {
        self.in_session(now, |session, context| {
            session.supervisor.graphs.read(read, reply, context)
        });
    }

    /// Ends the replay of a reader that has left, if it had one.
    pub(crate) fn forget_reader(&mut self, reader: ReaderId, now: Now) {
        self.in_session(now, |session, context| {
            session.supervisor.forget_reader(reader, context.post)
        });
    }

    pub(super) fn answer_poll(&mut self, from: NodeId, poll: Poll, now: Now) {
        if poll.wants_heartbeat {
            self.send_heartbeat(now);
        } else if self.leader.is_none() {
            return;
        }
        let answer = Body::PollAnswer(poll.number);
        self.presence.post.send_as_of(from, answer, self.replica.applied());
    }

    pub(super) fn advance_polls(&mut self, now: Now) {
        if self.polls.is_idle() {
            return;
        }
        let polled = if self.leader.is_some() {
            let me = self.presence.post.identity().id;
            let owners = self.cluster_status.owners(now).map(|(owner, _)| owner);
            let mut reporters = BTreeSet::from_iter(owners.filter(|owner| *owner != me));
            // All batches pass through a coordinator that is alone, so it knows the streams' counts anyway.
            if !reporters.is_empty() {
                let streams = self.cluster_status.streams.keys();
                let led = streams.filter_map(|stream| self.cluster_status.led_stream(*stream, now));
                reporters.extend(led.map(|stream| stream.leader));
            }
            Polled::Reporters(reporters)
        } else {
            Polled::Leader(self.replica.leader().map(NodeId))
        };
        self.polls.advance(&polled, &mut self.presence.post, now);
    }
}
