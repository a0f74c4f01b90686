//! Puts the messages of many jobs into one envelope, so that a connection carries one message for all of them.
//!
//! Cores know nothing of this. Whoever carries their letters bundles them for each connection, and takes them apart again.

use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::job_message::Body as JobBody;
use gridtide_proto::internal::{Bundle, Envelope, JobMessage};

/// A bundle is full at either limit. Its receiver works through all of it before it answers any.
const MAX_MESSAGES: usize = 1024;
const FULL_BYTES: usize = 1 << 20;

/// Bundles each run of jobs' messages among the envelopes for one connection. The order stays as it is.
pub fn bundle(envelopes: impl IntoIterator<Item = Envelope>) -> Vec<Envelope> {
    let mut bundled = Vec::new();
    let mut run = Run::default();
    for mut envelope in envelopes {
        let Some(message) = take_job_message(&mut envelope) else {
            bundled.extend(run.close());
            bundled.push(envelope);
            continue;
        };
        if run.is_full() || run.header != envelope {
            bundled.extend(run.close());
            run.header = envelope;
        }
        run.bytes += message.encoded_len();
        run.messages.push(JobMessage { body: Some(message) });
    }
    bundled.extend(run.close());
    bundled
}

/// The envelopes that went into `envelope`, or only itself if it is no bundle.
pub fn unbundle(mut envelope: Envelope) -> Vec<Envelope> {
    let Some(Body::Bundle(bundle)) = envelope.body.take_if(|body| matches!(body, Body::Bundle(_))) else {
        return vec![envelope];
    };
    let with_header = |message: JobMessage| Envelope {
        body: message.body.map(body_of),
        ..envelope.clone()
    };
    bundle.messages.into_iter().map(with_header).collect()
}

/// Messages that follow each other, and whose envelopes differ in nothing else.
#[derive(Default)]
struct Run {
    /// The envelope that the messages share, with no body.
    header: Envelope,
    messages: Vec<JobMessage>,
    bytes: usize,
}

impl Run {
    fn is_full(&self) -> bool {
        self.messages.len() >= MAX_MESSAGES || self.bytes >= FULL_BYTES
    }

    /// Takes the messages out, as one envelope. None if there are none.
    fn close(&mut self) -> Option<Envelope> {
        if self.messages.is_empty() {
            return None;
        }
        self.bytes = 0;
        let messages = std::mem::take(&mut self.messages);
        Some(Envelope {
            body: Some(Body::Bundle(Bundle { messages })),
            ..self.header.clone()
        })
    }
}

/// Takes the body out of an envelope, if it is of a kind that is bundled.
fn take_job_message(envelope: &mut Envelope) -> Option<JobBody> {
    match envelope.body.take()? {
        Body::Demand(demand) => Some(JobBody::Demand(demand)),
        Body::Cancel(job) => Some(JobBody::Cancel(job)),
        Body::Round(round) => Some(JobBody::Round(round)),
        Body::RoundDone(done) => Some(JobBody::RoundDone(done)),
        Body::Broken(broken) => Some(JobBody::Broken(broken)),
        Body::Assignment(assignment) => Some(JobBody::Assignment(assignment)),
        Body::GraphRound(round) => Some(JobBody::GraphRound(round)),
        Body::GraphReport(report) => Some(JobBody::GraphReport(report)),
        Body::Recall(recall) => Some(JobBody::Recall(recall)),
        other => {
            envelope.body = Some(other);
            None
        }
    }
}

fn body_of(message: JobBody) -> Body {
    match message {
        JobBody::Demand(demand) => Body::Demand(demand),
        JobBody::Cancel(job) => Body::Cancel(job),
        JobBody::Round(round) => Body::Round(round),
        JobBody::RoundDone(done) => Body::RoundDone(done),
        JobBody::Broken(broken) => Body::Broken(broken),
        JobBody::Assignment(assignment) => Body::Assignment(assignment),
        JobBody::GraphRound(round) => Body::GraphRound(round),
        JobBody::GraphReport(report) => Body::GraphReport(report),
        JobBody::Recall(recall) => Body::Recall(recall),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_proto::internal::{Demand, GraphReport, JobId, Round};
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    fn envelope(to: u64, body: Body) -> Envelope {
        Envelope {
            to,
            from_address: "sender".to_owned(),
            body: Some(body),
            ..Envelope::default()
        }
    }

    fn round(number: u64, bytes: usize) -> Body {
        Body::Round(Round {
            number,
            updates: vec![7; bytes].into(),
            ..Round::default()
        })
    }

    #[test]
    fn any_envelopes_come_back_in_their_order() {
        for seed in 0..50 {
            let mut rng = StdRng::seed_from_u64(seed);
            let random_envelope = |number: u64| {
                let body = match rng.random_range(0..8) {
                    0 => Body::WholeReportWanted(number),
                    1 => Body::Cancel(JobId::default()),
                    2 => Body::Demand(Demand::default()),
                    3 => Body::GraphReport(GraphReport::default()),
                    _ => round(number, 3),
                };
                envelope(u64::from(rng.random_bool(0.1)), body)
            };
            let sent: Vec<Envelope> = (0..100).map(random_envelope).collect();
            let bundled = bundle(sent.clone());
            assert!(bundled.len() < sent.len(), "seed {seed}");
            let received: Vec<Envelope> = bundled.into_iter().flat_map(unbundle).collect();
            assert_eq!(received, sent, "seed {seed}");
        }
    }

    #[test]
    fn a_bundle_is_full_by_its_messages_or_by_its_bytes() {
        let sizes = |rounds: u64, bytes: usize| -> Vec<usize> {
            let bundled = bundle((0..rounds).map(|number| envelope(1, round(number, bytes))));
            bundled.into_iter().map(|envelope| unbundle(envelope).len()).collect()
        };
        assert_eq!(sizes(2500, 0), [1024, 1024, 452]);
        assert_eq!(sizes(5, FULL_BYTES / 2), [2, 2, 1]);
    }
}
