//! Messages on their way.

use gridtide_node::{Carrier, Lane, bundle};
use gridtide_proto::internal::Envelope;
use gridtide_testkit::random::{Pcg64, RngExt};
use prost::Message;
use std::collections::{BTreeMap, BTreeSet};

/// From one machine to another, in one lane.
type Link = (usize, usize, Lane);
type Filter = dyn FnMut(&mut Envelope) -> bool;

#[derive(Default)]
pub struct Network {
    /// By the millisecond of arrival, then in order of sending, with the receiving machine.
    under_way: BTreeMap<(u64, u64), (usize, Envelope)>,
    sent: u64,
    /// A connection keeps its messages in order.
    last_arrival: BTreeMap<Link, u64>,
    /// From one machine to another, in that direction.
    pub cuts: BTreeSet<(usize, usize)>,
    pub loss: f64,
    /// The chance that a message is held up and overtaken.
    pub disorder: f64,
    /// A link counts as congested for as long as it has any data under way, so that cores run out of credit.
    pub is_narrow: bool,
    /// Milliseconds that each message of data keeps its link busy, so that queues build up.
    pub millis_per_data_message: u64,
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
        for envelope in bundle(envelopes) {
            self.network.send(link, envelope, self.now, self.rng);
        }
    }

    fn is_congested(&self, address: &str) -> bool {
        let link = (self.machine, machine_at(address), Lane::Data);
        let last_arrival = self.network.last_arrival.get(&link);
        self.network.is_narrow && last_arrival.is_some_and(|arrival| *arrival > self.now)
    }
}

impl Network {
    fn send(&mut self, link: Link, envelope: Envelope, now: u64, rng: &mut Pcg64) {
        let (from, to, lane) = link;
        self.trace
            .update(&(envelope.encoded_len() as u64 ^ now << 32).to_le_bytes());
        self.sent += 1;
        if self.cuts.contains(&(from, to)) || rng.random_bool(self.loss) {
            return;
        }
        let last_arrival = self.last_arrival.entry(link).or_default();
        *last_arrival = (now + rng.random_range(1..12)).max(*last_arrival);
        if lane == Lane::Data {
            *last_arrival += self.millis_per_data_message;
        }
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
