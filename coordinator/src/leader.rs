//! What a coordinator does while it leads.
//!
//! It proposes callers' commands, and answers each once its barriers are in their streams. It passes batches and fences
//! on to the streams' leaders. And once a heartbeat, or sooner when there is news, it does its *upkeep*: it runs the
//! reconciler, supervises the jobs, and gives up on requests that have waited too long.
//!
//! All of this state is dropped when the term ends. That drops the replies too, which tells callers to try again.

use crate::catalogue::{Outcome, find_stream};
use crate::cluster_status::StreamStatus;
use crate::jobs::Context;
use crate::reconciler;
use crate::supervisor::Supervisor;
use gridtide_consensus::Replica;
use gridtide_model::{BarrierId, StreamId};
use gridtide_node::{HEARTBEAT, NodeId, Timer};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Answer, Call, Command, Record, record};
use prost::Message;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::oneshot;
use tonic::{Code, Status};

/// How long a caller waits for a stream's leader before it is told to try again.
const STREAM_TIMEOUT: Duration = Duration::from_secs(5);
/// How many calls to streams' leaders may be under way at once.
const MAX_CALLS: usize = 8192;

/// Where the answer to a request goes.
pub type Reply<T> = oneshot::Sender<Result<T, Status>>;

/// A committed command whose barriers have yet to reach their streams.
struct PendingChange {
    awaited: Vec<AwaitedBarrier>,
    /// When the command was applied.
    since: Duration,
    reply: Reply<()>,
}

/// A barrier that a stream's log must have before a command is in effect.
struct AwaitedBarrier {
    stream_name: String,
    /// Tells the stream from a later one of the same name.
    stream_id: StreamId,
    barrier: BarrierId,
}

impl AwaitedBarrier {
    /// The last barrier that the catalogue has for a stream. None if there is no such stream.
    fn last_of(stream_name: String, context: &Context) -> Option<AwaitedBarrier> {
        let stream = context.catalogue.streams.get(&stream_name)?;
        Some(AwaitedBarrier {
            stream_name,
            stream_id: stream.id(),
            barrier: stream
                .barriers
                .last()
                .map_or(BarrierId::START, |barrier| barrier.index()),
        })
    }

    /// Whether the stream still exists, and has not reported the barrier yet.
    fn is_outstanding(&self, context: &Context) -> bool {
        let entry = context.catalogue.streams.get(&self.stream_name);
        let status = context.cluster_status.streams.get(&self.stream_id);
        entry.is_some_and(|entry| entry.id() == self.stream_id)
            && status.is_none_or(|status| status.report.last_barrier() < self.barrier)
    }
}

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

/// A coordinator's state for one term in which it leads.
pub(crate) struct Leader {
    pub term: u64,
    pub supervisor: Supervisor,
    /// The callers whose commands have yet to be applied, by the command's index in the log.
    proposed: BTreeMap<BarrierId, Reply<()>>,
    pending_changes: Vec<PendingChange>,
    /// The calls under way, by id.
    calls: BTreeMap<u64, PendingCall>,
    last_call_id: u64,
    /// The log index of the reconciler's last command. The reconciler looks again only when that has been applied.
    last_reconciler_index: BarrierId,
    upkeep: Timer,
    /// Something has happened that should not wait for the next round of upkeep.
    pub has_news: bool,
}

impl Leader {
    pub fn new(term: u64, boot: u64) -> Leader {
        Leader {
            term,
            supervisor: Supervisor::new(term, boot),
            proposed: BTreeMap::new(),
            pending_changes: Vec::new(),
            calls: BTreeMap::new(),
            last_call_id: 0,
            last_reconciler_index: BarrierId::START,
            upkeep: Timer::default(),
            has_news: true,
        }
    }

    /// Proposes a caller's command. Its reply waits for [`Leader::applied`].
    pub fn propose(&mut self, command: Kind, reply: Reply<()>, replica: &mut Replica) {
        let Some(index) = replica.propose(encode(command)) else {
            refuse(
                reply,
                Status::unavailable("the catalogue takes no changes now; try again"),
            );
            return;
        };
        self.proposed.insert(BarrierId(index), reply);
    }

    /// Takes the outcome of the command at `index`. A caller hears of a refusal at once, and of a success when the
    /// command's barriers are in their streams.
    pub fn applied(&mut self, index: BarrierId, outcome: Outcome, context: &Context) {
        let Some(reply) = self.proposed.remove(&index) else {
            return;
        };
        self.has_news = true;
        match outcome {
            Ok(streams) => {
                let awaited = streams
                    .into_iter()
                    .filter_map(|name| AwaitedBarrier::last_of(name, context));
                self.pending_changes.push(PendingChange {
                    awaited: awaited.collect(),
                    since: context.now.steady,
                    reply,
                });
            }
            Err(status) => refuse(reply, status),
        }
    }

    /// Passes a batch or a fence to the leader of a stream, or with neither, asks for its activity.
    pub fn call(&mut self, stream: &str, kind: Option<record::Kind>, reply: Reply<Answer>, context: &mut Context) {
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
        self.last_call_id += 1;
        let pending = PendingCall {
            stream: status.report.stream(),
            stream_term: status.report.term,
            is_fence: matches!(kind, Some(record::Kind::Fence(_))),
            since: context.now.steady,
            reply,
        };
        let call = Call {
            id: self.last_call_id,
            term: self.term,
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
        // Call ids begin anew in each term.
        if answer.term != self.term {
            return;
        }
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

    /// Does the upkeep if it is due or there is news, and serves the readers that wait for results.
    pub fn advance(&mut self, replica: &mut Replica, context: &mut Context) {
        let is_due = self.upkeep.is_due(context.now, HEARTBEAT);
        let has_news = std::mem::take(&mut self.has_news);
        if has_news || is_due {
            self.reconcile(replica, context);
            self.supervisor.supervise(context);
            self.settle_pending_changes(context);
            self.fail_hopeless_calls(context);
        }
        self.supervisor.serve_readers(context);
    }

    /// Proposes the commands that bring the catalogue up to date, and tells Raft which coordinators should vote.
    fn reconcile(&mut self, replica: &mut Replica, context: &mut Context) {
        if BarrierId(replica.applied()) < self.last_reconciler_index {
            return;
        }
        let catalogue = context.catalogue;
        let cluster_status = &mut *context.cluster_status;

        let arrangements = reconciler::arrangements(catalogue, cluster_status, context.now);
        self.supervisor.graphs.settle(catalogue);
        let progress = reconciler::progress(catalogue, cluster_status, |stream| self.supervisor.checkpoints(stream));
        let job_commands = self.supervisor.commands(catalogue, cluster_status);
        for command in arrangements.into_iter().chain(progress).chain(job_commands) {
            if let Some(index) = replica.propose(encode(command)) {
                self.last_reconciler_index = BarrierId(index);
            }
        }
        replica.reconcile(&reconciler::wanted_voters(catalogue, cluster_status, context.now));
    }

    /// Answers the callers whose commands are now in effect, or have waited too long for a stream.
    fn settle_pending_changes(&mut self, context: &Context) {
        for mut change in std::mem::take(&mut self.pending_changes) {
            change.awaited.retain(|barrier| barrier.is_outstanding(context));
            match change.awaited.first() {
                None => {
                    let _ = change.reply.send(Ok(()));
                }
                Some(barrier) if context.now.since(change.since) > STREAM_TIMEOUT => {
                    let cause = leaderless(&barrier.stream_name);
                    let problem = format!("the change is recorded but not in effect yet: {}", cause.message());
                    refuse(change.reply, Status::unavailable(problem));
                }
                Some(_) => self.pending_changes.push(change),
            }
        }
    }

    /// Fails the calls that have waited too long, or whose stream has lost the leader that got them.
    fn fail_hopeless_calls(&mut self, context: &Context) {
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

/// A command as an entry of the catalogue's log.
fn encode(command: Kind) -> Vec<u8> {
    Command { kind: Some(command) }.encode_to_vec()
}

/// Answers with an error, unless the caller has left.
fn refuse<T>(reply: Reply<T>, status: Status) {
    let _ = reply.send(Err(status));
}

/// The status of the stream with this name. Fails if there is no such stream, or if it has no leader.
fn find_led_stream<'a>(name: &str, context: &'a Context) -> Result<&'a StreamStatus, Status> {
    let entry = find_stream(context.catalogue, name)?;
    let status = context.cluster_status.led_stream(entry.id(), context.now);
    status.ok_or_else(|| leaderless(name))
}

fn leaderless(stream: &str) -> Status {
    Status::unavailable(format!(
        "no ingest node leads stream {stream}; most of those that hold it must be running (see `gridtide status`)"
    ))
}
