//! A producer, which behaves as the Rust client does.

use crate::world::{Pending, Server, World};
use gridtide_model::{Event, EventBatch};
use gridtide_proto::internal::{Answer, Batch, record};
use gridtide_proto::v1::Boundary;
use gridtide_testkit::random::{RngExt, pick};
use std::collections::VecDeque;
use tonic::Code;

const BATCHES_IN_FLIGHT: usize = 4;

/// A batch that has not been answered yet.
struct SentBatch {
    /// The number of events up to its end.
    end: usize,
    /// Whether it was sent before the one before it was acknowledged.
    may_overtake: bool,
    answer: Pending<Answer>,
}

pub struct Producer {
    stream: &'static str,
    name: &'static str,
    pub events: Vec<Event>,
    between: Boundary,
    acknowledged: usize,
    /// How many of its events the stream may have.
    sent: usize,
    ends_often: bool,
    in_flight: VecDeque<SentBatch>,
    server: Option<Server>,
    next_at: u64,
    /// The stream's position when the last trip was acknowledged.
    pub final_position: Option<u64>,
}

impl Clone for Producer {
    /// The copy has no batch under way.
    fn clone(&self) -> Producer {
        Producer {
            events: self.events.clone(),
            in_flight: VecDeque::new(),
            ..*self
        }
    }
}

impl Producer {
    pub fn new(stream: &'static str, events: Vec<Event>, between: Boundary) -> Producer {
        Producer {
            stream,
            name: "producer",
            events,
            between,
            acknowledged: 0,
            sent: 0,
            ends_often: false,
            in_flight: VecDeque::new(),
            server: None,
            next_at: 0,
            final_position: None,
        }
    }

    /// One of several producers on a stream needs a name of its own.
    pub fn named(self, name: &'static str) -> Producer {
        Producer { name, ..self }
    }

    /// With `ends_often`, some batches before the last are followed by an end of input too.
    pub fn ending_now_and_then(self, ends_often: bool) -> Producer {
        Producer { ends_often, ..self }
    }

    /// Leaves out every third of the events that it has yet to send.
    pub fn change_course(&mut self) {
        let rest = self.events.split_off(self.sent);
        self.events.extend(
            rest.into_iter()
                .enumerate()
                .filter(|(index, _)| index % 3 != 1)
                .map(|(_, trip)| trip),
        );
    }

    /// After a failure it cuts its batches anew, as one that was restarted would.
    pub fn step(&mut self, world: &mut World) {
        while let Some(batch) = self.in_flight.front_mut()
            && let Some(answer) = batch.answer.poll(world.now)
        {
            let end = batch.end;
            let may_overtake = batch.may_overtake;
            self.in_flight.pop_front();
            match answer {
                Ok(answer) => {
                    self.acknowledged = end;
                    self.final_position = match answer.published {
                        Some(published) if end == self.events.len() => Some(published.position),
                        _ => None,
                    };
                }
                Err(status) => {
                    assert!(
                        may_overtake || status.code() != Code::Aborted,
                        "acknowledged events are lost: {status}"
                    );
                    self.in_flight.clear();
                }
            }
        }
        let start = self.in_flight.back().map_or(self.acknowledged, |batch| batch.end);
        if start == self.events.len() || self.in_flight.len() == BATCHES_IN_FLIGHT || world.now < self.next_at {
            return;
        }
        self.next_at = world.now + pick(&mut world.rng, &[0, 0, 20, 100, 400]);
        let end = self.events.len().min(start + world.rng.random_range(1..20));
        self.sent = self.sent.max(end);
        let batch = Batch {
            events: self.events[start..end].iter().collect::<EventBatch>().pack().into(),
            producer: self.name.to_owned(),
            offset: start as u64,
            boundary: if end == self.events.len() || self.ends_often && world.rng.random_bool(0.15) {
                Boundary::EndOfInput
            } else {
                self.between
            }
            .into(),
            ..Batch::default()
        };
        self.server = world.connect(self.server);
        if let Some(server) = self.server {
            let batch = record::Kind::Batch(batch);
            let answer = world.ask_on(server.machine, |core, reply, now| {
                core.append(self.stream, batch, reply, now)
            });
            self.in_flight.push_back(SentBatch {
                end,
                may_overtake: start > self.acknowledged,
                answer,
            });
        }
    }
}
