//! What a coordinator does while its copy of the catalogue is up to date, whether it leads or not.
//!
//! It runs the jobs of the entries that it owns, serves readers, and passes batches on to the streams' leaders. A *session*
//! outlasts a change of leader. It ends when the coordinator loses touch with the cluster, and that drops the replies that it
//! holds, which tells callers to try another coordinator.

use crate::jobs::Context;
use crate::stream_calls::StreamCalls;
use crate::supervisor::Supervisor;
use gridtide_node::{HEARTBEAT, NodeId, Timer};
use gridtide_proto::internal::envelope::Body;

pub(crate) struct Session {
    /// Differs from that of any other session on any coordinator.
    pub id: u64,
    pub supervisor: Supervisor,
    pub calls: StreamCalls,
    upkeep: Timer,
    /// Something has happened that should not wait for the next round of upkeep.
    pub has_news: bool,
}

impl Session {
    pub fn new(id: u64) -> Session {
        Session {
            id,
            supervisor: Supervisor::new(id),
            calls: StreamCalls::new(id),
            upkeep: Timer::default(),
            has_news: true,
        }
    }

    /// Takes a message about one of the session's jobs, copies or calls.
    pub fn receive(&mut self, from: NodeId, body: Body, context: &mut Context) {
        let supervisor = &mut self.supervisor;
        match body {
            Body::Answer(answer) => self.calls.answered(from, answer, context),
            Body::RoundDone(done) => supervisor.round_done(from, done, context),
            Body::GraphReport(report) => supervisor.graph_report(from, report, context),
            Body::Broken(broken) => supervisor.broken(broken.job.unwrap_or_default(), &broken.reason, context),
            Body::CopyRequest(request) => supervisor.copy_request(from, request, context),
            Body::CopyPiece(piece) => supervisor.copy_piece(piece, context),
            _ => {}
        }
    }

    /// Supervises the jobs once a heartbeat, or sooner when there is news, and serves the readers that wait for results.
    pub fn advance(&mut self, is_leading: bool, context: &mut Context) {
        let is_due = self.upkeep.is_due(context.now, HEARTBEAT);
        let has_news = std::mem::take(&mut self.has_news);
        if has_news || is_due {
            self.supervisor.supervise(is_leading, context);
            self.calls.fail_hopeless_calls(context);
        }
        self.supervisor.serve_readers(context);
    }
}
