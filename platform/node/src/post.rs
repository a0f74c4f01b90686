//! A core's outgoing messages, its book of addresses, and its credit with the nodes that it sends data to.
//!
//! Sending never blocks. Instead, whoever carries the letters tells the post which links are *congested*, and the core
//! makes no more data for those until they have drained.

use crate::{Identity, NodeId, Setup, protocol};
use gridtide_consensus::Outgoing;
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Envelope, RaftMessage};
use std::collections::{BTreeMap, BTreeSet};

/// Each lane has its own connection and queues, so that heartbeats and votes never wait behind data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Control,
    Data,
}

impl Lane {
    pub fn of(body: &Body) -> Lane {
        match body {
            Body::Call(_) | Body::Round(_) | Body::RoundDone(_) | Body::SnapshotPiece(_) => Lane::Data,
            Body::GraphRound(_) | Body::GraphReport(_) | Body::Statics(_) | Body::MembershipUpdate(_) => Lane::Data,
            Body::CopyPiece(_) => Lane::Data,
            Body::Raft(raft) if raft.is_bulk => Lane::Data,
            _ => Lane::Control,
        }
    }
}

pub struct Letter {
    pub address: String,
    pub lane: Lane,
    pub envelope: Envelope,
}

pub struct Post {
    pub(crate) identity: Identity,
    pub(crate) protocol: u32,
    address: String,
    /// What is sent from now on may follow from the catalogue's commands up to this index.
    catalogue_index: u64,
    book: BTreeMap<NodeId, String>,
    outbox: Vec<Letter>,
    /// The addresses for which too much data is waiting to be sent.
    congested: BTreeSet<String>,
}

impl Post {
    pub fn new(setup: &Setup) -> Post {
        let book = BTreeMap::from([(setup.identity.id, setup.address.clone())]);
        Post {
            identity: setup.identity,
            protocol: setup.tuning.protocol,
            address: setup.address.clone(),
            catalogue_index: 0,
            book,
            outbox: Vec::new(),
            congested: BTreeSet::new(),
        }
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    pub fn own_address(&self) -> &str {
        &self.address
    }

    pub fn address_of(&self, node: NodeId) -> Option<&str> {
        self.book.get(&node).map(String::as_str)
    }

    /// The other nodes that have, or last had, this address.
    pub fn nodes_at(&self, address: &str) -> Vec<NodeId> {
        let is_there = |(node, own): &(&NodeId, &String)| *own == address && **node != self.identity.id;
        self.book.iter().filter(is_there).map(|(node, _)| *node).collect()
    }

    pub fn learn(&mut self, node: NodeId, address: &str) {
        if node != self.identity.id && self.address_of(node) != Some(address) {
            self.book.insert(node, address.to_owned());
        }
    }

    /// Whether `envelope` is for this node, from its own cluster, and in a protocol it speaks.
    pub fn is_for_me(&self, envelope: &Envelope) -> bool {
        let cluster = self.identity.cluster;
        protocol::agree(self.protocol, envelope.protocol)
            && envelope.cluster == cluster
            && cluster != 0
            && self.is_addressee(envelope)
    }

    /// Whether `envelope` names this node, or whoever has its address.
    pub fn is_addressee(&self, envelope: &Envelope) -> bool {
        envelope.to == 0 || envelope.to == self.identity.id.0
    }

    /// Sends to a node whose address is known. Otherwise the message is lost, as any may be.
    pub fn send(&mut self, to: NodeId, body: Body) {
        if let Some(address) = self.book.get(&to) {
            self.send_to_address(address.clone(), Some(to), body);
        }
    }

    /// Notes that this node has been affected by the catalogue's commands up to `index`. A coordinator takes its later
    /// messages only when it has applied those commands too.
    pub fn note_catalogue_index(&mut self, index: u64) {
        self.catalogue_index = self.catalogue_index.max(index);
    }

    /// Sends a message that another coordinator takes only when it has applied the catalogue up to `index`.
    pub fn send_as_of(&mut self, to: NodeId, body: Body, index: u64) {
        let usual = std::mem::replace(&mut self.catalogue_index, index);
        self.send(to, body);
        self.catalogue_index = usual;
    }

    pub fn send_to_address(&mut self, address: String, to: Option<NodeId>, body: Body) {
        let lane = Lane::of(&body);
        let envelope = Envelope {
            protocol: self.protocol,
            cluster: self.identity.cluster,
            from: self.identity.id.0,
            from_address: self.address.clone(),
            to: to.map_or(0, |node| node.0),
            catalogue_index: self.catalogue_index,
            body: Some(body),
        };
        self.outbox.push(Letter {
            address,
            lane,
            envelope,
        });
    }

    pub fn send_raft(&mut self, group: u64, messages: impl Iterator<Item = Outgoing>) {
        for Outgoing { to, bytes, is_bulk } in messages {
            let message = RaftMessage {
                group,
                message: bytes,
                is_bulk,
            };
            self.send(NodeId(to), Body::Raft(message));
        }
    }

    /// Signs later messages as being from `cluster`, unless this post knows its cluster already. A part of a node that
    /// does not see the node join learns its cluster in this way.
    pub fn speak_for(&mut self, cluster: u64) {
        if self.identity.cluster == 0 {
            self.identity.cluster = cluster;
        }
    }

    /// Whether the link to `node` can take more data. Small messages that keep a job alive need no credit.
    pub fn has_credit(&self, node: NodeId) -> bool {
        self.congested.is_empty() || self.address_of(node).is_none_or(|address| self.has_credit_at(address))
    }

    pub fn has_credit_at(&self, address: &str) -> bool {
        !self.congested.contains(address)
    }

    /// Sends what `other` has to send, and tells it which links are congested.
    pub fn take_over(&mut self, other: &mut Post) {
        self.outbox.append(&mut other.outbox);
        other.congested.clone_from(&self.congested);
    }

    pub fn take(&mut self) -> impl Iterator<Item = Letter> {
        self.outbox.drain(..)
    }

    /// Gives `carrier` the letters for each link together, and learns from it which links are congested.
    pub fn flush(&mut self, carrier: &mut impl Carrier) {
        let mut by_link: BTreeMap<(String, Lane), Vec<Envelope>> = BTreeMap::new();
        for letter in self.take() {
            let link = (letter.address, letter.lane);
            by_link.entry(link).or_default().push(letter.envelope);
        }
        for ((address, lane), envelopes) in by_link {
            carrier.carry(&address, lane, envelopes);
            if lane == Lane::Data {
                self.congested.insert(address);
            }
        }
        self.congested.retain(|address| carrier.is_congested(address));
    }
}

/// What takes a core's letters to other nodes: its shell's connections, or a simulated network.
pub trait Carrier {
    fn carry(&mut self, address: &str, lane: Lane, envelopes: Vec<Envelope>);

    /// Whether so much data is waiting for `address` that no more should be made.
    fn is_congested(&self, address: &str) -> bool;
}
