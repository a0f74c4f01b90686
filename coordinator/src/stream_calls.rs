//! The batches and fences that a coordinator has passed on to the leaders of streams, until those answer.

use crate::catalogue::find_stream;
use crate::cluster_status::StreamStatus;
use crate::jobs::Context;
use crate::leader::{Reply, refuse};
use gridtide_model::StreamId;
use gridtide_node::NodeId;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Answer, Call, Record, record};
use std::collections::BTreeMap;
use std::time::Duration;
use tonic::{Code, Status};

/// How long a caller waits for a stream's leader before it is told to try again.
pub(crate) const STREAM_TIMEOUT: Duration = Duration::from_secs(5);
/// How many calls to streams' leaders may be under way at once.
const MAX_CALLS: usize = 8192;

/// A call that a stream's leader has yet to answer.
struct PendingCall {
    stream: StreamId,
    /// The term of the stream's leader that got the call. No later leader will answer it.
    stream_term: u64,
    is_fence: bool,
    /// When the call was sent.
    since: Duration,
    reply: Reply<Answer>,
}

pub(crate) struct StreamCalls {
    /// The calls under way, by id.
    calls: BTreeMap<u64, PendingCall>,
    last_call_id: u64,
}

impl StreamCalls {
    /// Ids count on from the session's, so that a late answer to an earlier session fits no call.
    pub fn new(session: u64) -> StreamCalls {
        StreamCalls {
            calls: BTreeMap::new(),
            last_call_id: session,
        }
    }

    /// Passes a batch or a fence to the leader of a stream, or with neither, asks for its activity. `term` is the latest that
    /// this coordinator knows of.
    pub fn call(
        &mut self,
        stream: &str,
        kind: Option<record::Kind>,
        term: u64,
        reply: Reply<Answer>,
        context: &mut Context,
    ) {
        let status = match find_led_stream(stream, context) {
            Ok(status) => status,
            Err(refusal) => {
                refuse(reply, refusal);
                return;
            }
        };
        if self.calls.len() >= MAX_CALLS {
            refuse(
                reply,
                Status::resource_exhausted("too many batches are under way; send again"),
            );
            return;
        }
        self.last_call_id = self.last_call_id.wrapping_add(1);
        let pending = PendingCall {
            stream: status.report.stream(),
            stream_term: status.report.term,
            is_fence: matches!(kind, Some(record::Kind::Fence(_))),
            since: context.now.steady,
            reply,
        };
        let call = Call {
            id: self.last_call_id,
            term,
            stream: pending.stream.0,
            has_versions_of: Some(status.versions.as_of.0),
            record: kind.map(|kind| Record {
                kind: Some(kind),
                ..Record::default()
            }),
        };
        let stream_leader = status.leader;
        context.post.send(stream_leader, Body::Call(call));
        self.calls.insert(self.last_call_id, pending);
    }

    /// Passes the answer of a stream's leader on to its caller. The report in it is recorded first, so that the
    /// caller's next request sees the stream at least as it was then.
    pub fn answered(&mut self, from: NodeId, mut answer: Answer, context: &mut Context) {
        let Some(call) = self.calls.remove(&answer.id) else {
            return;
        };
        match answer.report.take() {
            Some(report) if call.is_fence => {
                // The call said which query versions are known here, so the report goes on from those.
                context.cluster_status.take_report(from, report, context.now);
            }
            Some(report) => {
                let delay = context.now.since(call.since);
                context.cluster_status.publish_delays.observe(delay);
                context.cluster_status.take_counts(report);
            }
            None => {}
        }
        let outcome = match Code::from(answer.code) {
            Code::Ok => Ok(answer),
            code => Err(Status::new(code, answer.error)),
        };
        let _ = call.reply.send(outcome);
    }

    /// Fails the calls that have waited too long, or whose stream has lost the leader that got them.
    pub fn fail_hopeless_calls(&mut self, context: &Context) {
        let is_hopeless = |_: &u64, call: &mut PendingCall| {
            let status = context.cluster_status.led_stream(call.stream, context.now);
            let has_same_leader = status.is_some_and(|status| status.report.term == call.stream_term);
            !has_same_leader || context.now.since(call.since) > STREAM_TIMEOUT
        };
        for (_, call) in self.calls.extract_if(.., is_hopeless) {
            refuse(
                call.reply,
                Status::unavailable("the stream's leader did not answer; try again"),
            );
        }
    }
}

/// The status of the stream with this name. Fails if there is no such stream, or if it has no leader.
fn find_led_stream<'a>(name: &str, context: &'a Context) -> Result<&'a StreamStatus, Status> {
    let entry = find_stream(context.catalogue, name)?;
    let status = context.cluster_status.led_stream(entry.id(), context.now);
    status.ok_or_else(|| leaderless(name))
}

pub(crate) fn leaderless(stream: &str) -> Status {
    Status::unavailable(format!(
        "no ingest node leads stream {stream}; most of those that hold it must be running (see `gridtide status`)"
    ))
}
