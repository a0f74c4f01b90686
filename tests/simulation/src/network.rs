//! Messages on their way.

use gridtide_node::{Carrier, Lane, bundle};
use gridtide_proto::internal::Envelope;
use gridtide_proto::internal::envelope::Body;
use gridtide_testkit::random::{Pcg64, RngExt};
use prost::Message;
use std::collections::{BTreeMap, BTreeSet};

/// From one machine to another, in one lane.
type Link = (usize, usize, Lane);
type Filter = dyn FnMut(&mut Envelope) -> bool;

/// When a link counts as congested, so that its sender has no credit.
#[derive(Clone, Copy, Default)]
pub enum Congestion {
    #[default]
    Never,
    WhileDataIsUnderWay,
    #[cfg(test)]
    Always,
}

#[derive(Default)]
pub struct Network {
    /// By the millisecond of arrival, then in order of sending, with the receiving machine.
    under_way: BTreeMap<(u64, u64), (usize, Envelope)>,
    /// How many messages have been sent. A bundle counts as one.
    pub sent: u64,
    /// The most bytes that a core has sent on one link after one piece of its work.
    pub largest_burst: usize,
    /// A connection keeps its messages in order.
    last_arrival: BTreeMap<Link, u64>,
    /// From one machine to another, in that direction.
    pub cuts: BTreeSet<(usize, usize)>,
    pub loss: f64,
    /// The chance that a message is held up and overtaken.
    pub disorder: f64,
    pub congestion: Congestion,
    /// Milliseconds for which each round of a cell query keeps its link busy, so that queues build up. Such rounds
    /// are not bundled.
    pub millis_per_round: u64,
    /// May change any message, and chooses those that are always lost.
    pub filter: Option<Box<Filter>>,
    /// A checksum of everything sent.
    pub trace: crc32fast::Hasher,
}

pub fn address(machine: usize) -> String {
    format!("machine:{machine}")
}

fn machine_at(address: &str) -> usize {
    let number = address.strip_prefix("machine:").and_then(|number| number.parse().ok());
    number.expect("cores use addresses they were given")
}

/// The network as one machine has it at one moment.
pub struct Port<'a> {
    pub network: &'a mut Network,
    pub machine: usize,
    pub now: u64,
    pub rng: &'a mut Pcg64,
}

impl Carrier for Port<'_> {
    fn carry(&mut self, address: &str, lane: Lane, mut envelopes: Vec<Envelope>) {
        if let Some(is_lost) = &mut self.network.filter {
            envelopes.retain_mut(|envelope| !is_lost(envelope));
        }
        let link = (self.machine, machine_at(address), lane);
        let bytes = envelopes.iter().map(Envelope::encoded_len).sum();
        self.network.largest_burst = self.network.largest_burst.max(bytes);
        let is_round = |envelope: &Envelope| matches!(envelope.body, Some(Body::Round(_)));
        if self.network.millis_per_round > 0 && envelopes.iter().any(is_round) {
            for envelope in envelopes {
                self.network
                    .send(link, envelope, self.network.millis_per_round, self.now, self.rng);
            }
            return;
        }
        for envelope in bundle(envelopes) {
            self.network.send(link, envelope, 0, self.now, self.rng);
        }
    }

    fn is_congested(&self, address: &str) -> bool {
        let link = (self.machine, machine_at(address), Lane::Data);
        let last_arrival = self.network.last_arrival.get(&link);
        match self.network.congestion {
            Congestion::Never => false,
            Congestion::WhileDataIsUnderWay => last_arrival.is_some_and(|arrival| *arrival > self.now),
            #[cfg(test)]
            Congestion::Always => true,
        }
    }
}

impl Network {
    fn send(&mut self, link: Link, envelope: Envelope, busy_millis: u64, now: u64, rng: &mut Pcg64) {
        let (from, to, _) = link;
        self.trace
            .update(&(envelope.encoded_len() as u64 ^ now << 32).to_le_bytes());
        self.sent += 1;
        if self.cuts.contains(&(from, to)) || rng.random_bool(self.loss) {
            return;
        }
        let last_arrival = self.last_arrival.entry(link).or_default();
        *last_arrival = (now + rng.random_range(1..12)).max(*last_arrival);
        *last_arrival += busy_millis;
        let arrival = *last_arrival
            + if rng.random_bool(self.disorder) {
                1 << rng.random_range(2..12)
            } else {
                0
            };
        self.under_way.insert((arrival, self.sent), (to, envelope));
    }

    pub fn clear(&mut self) {
        self.under_way.clear();
    }

    pub fn next_arrival(&mut self, now: u64) -> Option<(usize, Envelope)> {
        self.under_way
            .first_entry()
            .filter(|entry| entry.key().0 <= now)
            .map(|entry| entry.remove())
    }
}
