//! One member of a Raft group.
//!
//! The owner feeds it with [`Replica::step`], [`Replica::tick`] and [`Replica::propose`], and then calls
//! [`Replica::advance`] until that returns false, sending [`Replica::take_messages`] after each call. Writing and
//! syncing are separate calls, so that followers write while their leader syncs.

mod snapshots;

use crate::attachments::Arrival;
use crate::raft_storage::RaftStorage;
use crate::sent_snapshots::SentSnapshots;
use crate::store::new_snapshot;
use crate::wire::{Incoming, Outgoing};
use crate::{LogFolder, LogStore, StateMachine};
use bytes::Bytes;
use gridtide_storage::StorageError;
use protobuf::Message as _;
use raft::eraftpb::{ConfChange, ConfChangeType, ConfState, Entry, EntryType, Message, MessageType};
use raft::{RawNode, StateRole};
use std::collections::BTreeMap;

type Result<T> = std::result::Result<T, StorageError>;

/// The index and term of the snapshot with which a group begins.
const FOUNDING: u64 = 1;
const MAX_APPEND_BYTES: u64 = 1 << 20;
const MAX_APPENDS_IN_FLIGHT: usize = 32;
const MAX_UNCOMMITTED_BYTES: u64 = 64 << 20;
/// When a leader is known to be gone, the first follower stands after this many ticks, by when the others know too.
const TICKS_BEFORE_FIRST_STANDS: usize = 2;
/// Each further follower waits this many ticks longer, so that votes are not split.
const TICKS_BETWEEN_CANDIDATES: usize = 4;
/// A learner this close to the commit index may vote without holding the group up.
const CAUGHT_UP_ENTRIES: u64 = 64;

#[derive(Clone, Copy)]
pub struct ReplicaSettings {
    pub id: u64,
    /// About how many ticks of a leader's silence start an election. At least 8.
    pub election_ticks: usize,
    pub segment_bytes: u64,
    /// Spreads election timeouts.
    pub seed: u64,
}

pub struct Replica {
    node: RawNode<RaftStorage>,
    settings: ReplicaSettings,
    outbox: Vec<Message>,
    /// The last write, and the messages that may go once it is synced.
    unsynced: Option<(u64, Vec<Message>)>,
    snapshots: SentSnapshots,
    eager_ticks: usize,
    /// Set when the leader is known to be gone: the ticks until this replica stands, unless another leads by then.
    stands_in: Option<usize>,
    /// A snapshot from the leader whose attachments have yet to be looked up.
    sent_snapshot: Option<Message>,
    arrival: Option<Arrival>,
    /// The name of an attachment that has reached a follower damaged.
    complaint: Option<String>,
    /// The requests for pieces of attachments, and the answers to such.
    pieces_outbox: Vec<Outgoing>,
    /// By the index of each snapshot in the log that has been looked at, the names of its attachments.
    attached: BTreeMap<u64, Vec<String>>,
    /// The attachments that the last sweep left. None before the first.
    swept_to: Option<Vec<String>>,
    /// By replica, the ticks since it was last heard from.
    silences: BTreeMap<u64, usize>,
}

impl Replica {
    /// Opens the replica in `folder`, and restores `machine` to its latest snapshot if it has one.
    pub fn open(folder: LogFolder, settings: ReplicaSettings, machine: &mut impl StateMachine) -> Result<Replica> {
        Replica::start(LogStore::open(folder, settings.segment_bytes)?, settings, machine)
    }

    /// As [`Replica::open`], but a blank replica begins the group, with `voters` as members and `machine` as its
    /// state. Every founder must give the same ones. The first of them stands for election at once.
    pub fn found(
        folder: LogFolder,
        settings: ReplicaSettings,
        voters: &[u64],
        machine: &mut impl StateMachine,
    ) -> Result<Replica> {
        let mut log = LogStore::open(folder, settings.segment_bytes)?;
        let is_new = log.is_blank();
        if is_new {
            let members = ConfState {
                voters: voters.to_vec(),
                ..ConfState::default()
            };
            let state = (machine.snapshot().finish)()?;
            log.install(&new_snapshot(FOUNDING, FOUNDING, members, state))?;
        }
        let mut replica = Replica::start(log, settings, machine)?;
        if is_new && voters.first() == Some(&settings.id) {
            replica.eager_ticks = settings.election_ticks / 2;
            replica.campaign();
        }
        Ok(replica)
    }

    fn start<M: StateMachine>(log: LogStore, settings: ReplicaSettings, machine: &mut M) -> Result<Replica> {
        let applied = log.latest_snapshot();
        let mut members = ConfState::default();
        if !log.is_blank() {
            let mut snapshot = log.snapshot(applied)?;
            members = snapshot.mut_metadata().take_conf_state();
            machine
                .restore(applied, snapshot.data)
                .map_err(|problem| log.damaged(&problem))?;
        }
        let election_tick = settings.election_ticks * 3 / 4;
        let config = raft::Config {
            id: settings.id,
            election_tick,
            min_election_tick: election_tick,
            max_election_tick: settings.election_ticks * 5 / 4,
            heartbeat_tick: (settings.election_ticks / 10).max(1),
            applied,
            check_quorum: true,
            pre_vote: true,
            max_size_per_msg: MAX_APPEND_BYTES,
            max_inflight_msgs: MAX_APPENDS_IN_FLIGHT,
            max_uncommitted_size: MAX_UNCOMMITTED_BYTES,
            max_committed_size_per_ready: M::APPLIED_BYTES_AT_ONCE,
            ..raft::Config::default()
        };
        let unusable = log.damaged("its group's members are inconsistent");
        let logger = slog::Logger::root(tracing_slog::TracingSlogDrain, slog::o!());
        let node = RawNode::new(
            &config,
            RaftStorage {
                log,
                members,
                fault: Default::default(),
            },
            &logger,
        )
        .map_err(|_| unusable)?;
        Ok(Replica {
            node,
            settings,
            outbox: Vec::new(),
            unsynced: None,
            snapshots: SentSnapshots::new(settings.election_ticks),
            eager_ticks: 0,
            stands_in: None,
            sent_snapshot: None,
            complaint: None,
            arrival: None,
            pieces_outbox: Vec::new(),
            attached: BTreeMap::new(),
            swept_to: None,
            silences: BTreeMap::new(),
        })
    }

    pub fn log(&self) -> &LogStore {
        &self.node.store().log
    }

    pub fn term(&self) -> u64 {
        self.node.raft.term
    }

    pub fn applied(&self) -> u64 {
        self.node.raft.raft_log.applied
    }

    /// The replica that leads, as far as this one knows.
    pub fn leader(&self) -> Option<u64> {
        Some(self.node.raft.leader_id).filter(|id| *id != raft::INVALID_ID)
    }

    /// Whether it leads and has applied everything that earlier leaders committed.
    pub fn is_leading(&self) -> bool {
        self.node.raft.state == StateRole::Leader && self.node.raft.apply_to_current_term()
    }

    /// Whether it has applied every entry that it holds.
    pub fn is_settled(&self) -> bool {
        self.applied() == self.node.raft.raft_log.last_index()
    }

    pub fn voters(&self) -> &[u64] {
        &self.node.store().members.voters
    }

    /// Appends `data` and returns its index, unless this replica does not lead or has too much uncommitted.
    /// The entry applied at that index is this one if the term is still the same.
    pub fn propose(&mut self, data: Vec<u8>) -> Option<u64> {
        let accepted = self.is_leading() && self.node.propose(Vec::new(), data).is_ok();
        accepted.then(|| self.node.raft.raft_log.last_index())
    }

    pub fn step(&mut self, bytes: &Bytes) -> Result<()> {
        match Incoming::parse(bytes) {
            Ok(Incoming::Raft(message)) => self.step_raft(*message),
            Ok(Incoming::PieceRequest(request)) => self.send_piece(request),
            Ok(Incoming::Piece(piece)) => self.take_piece(&piece),
            Err(problem) => {
                tracing::warn!("a message from another replica is unreadable, and counts as lost: {problem}");
                Ok(())
            }
        }
    }

    fn step_raft(&mut self, message: Message) -> Result<()> {
        let last_index = self.node.raft.raft_log.last_index();
        if message.msg_type == MessageType::MsgHeartbeat && message.term >= self.term() && message.commit > last_index {
            return Err(self.log().damaged(&format!(
                "it acknowledged entry {} but ends at {last_index}",
                message.commit
            )));
        }
        self.silences.insert(message.from, 0);
        self.snapshots.hear(&message, &mut self.node);
        let Some(message) = self.hold_back_snapshot(message) else {
            return Ok(());
        };
        // Only messages from strangers, or not meant for the network, are refused.
        let _ = self.node.step(message);
        self.take_fault()
    }

    pub fn tick(&mut self) {
        // `raft` draws its timeouts from an unseeded generator, which no simulation could replay.
        let spread = self.settings.election_ticks * 5 / 4 - self.settings.election_ticks * 3 / 4;
        let draw = crc32fast::hash(
            [self.settings.seed, self.settings.id, self.term()]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        self.node
            .raft
            .set_randomized_election_timeout(self.settings.election_ticks * 3 / 4 + draw as usize % spread);
        self.node.tick();

        // A replica may be elected just before it learnt of its own removal. `raft` would let it lead on, taking
        // nothing.
        if self.node.raft.state == StateRole::Leader && !self.voters().contains(&self.settings.id) {
            let term = self.term();
            self.node.raft.become_follower(term, raft::INVALID_ID);
        }
        self.eager_ticks = self.eager_ticks.saturating_sub(1);
        let eager = self.eager_ticks > 0 && self.term() == FOUNDING;
        let is_own_turn = self.count_down_to_standing();
        if self.node.raft.state != StateRole::Leader && (eager || is_own_turn || self.voters() == [self.settings.id]) {
            self.campaign();
        }
        self.outbox.extend(self.snapshots.tick(&self.node));
        self.tick_transfers();
    }

    /// Takes word that a replica's process has ended. If that one led, an election begins with no timeout. Should the word
    /// be wrong, the others still hear the leader, and refuse their votes.
    pub fn note_gone(&mut self, id: u64) {
        if self.leader() != Some(id) {
            return;
        }
        // A follower gives no vote while it believes in a leader.
        self.node.raft.leader_id = raft::INVALID_ID;
        let me = self.settings.id;
        if self.voters().contains(&me) {
            let before_me = self
                .voters()
                .iter()
                .filter(|voter| **voter != id && **voter < me)
                .count();
            self.stands_in = Some(TICKS_BEFORE_FIRST_STANDS + before_me * TICKS_BETWEEN_CANDIDATES);
        }
    }

    /// Counts a tick off `stands_in`, and tells whether it was the last.
    fn count_down_to_standing(&mut self) -> bool {
        let Some(ticks) = self.stands_in.take() else {
            return false;
        };
        if self.leader().is_some() || !self.node.raft.promotable() {
            return false;
        }
        if ticks > 1 {
            self.stands_in = Some(ticks - 1);
        }
        ticks == 1
    }

    fn campaign(&mut self) {
        self.node
            .campaign()
            .expect("a replica may always ask itself to campaign");
    }

    /// On the leader, takes one step towards having exactly `wanted` as voters. A newcomer first catches up as a
    /// learner, and nobody leaves before all newcomers vote.
    pub fn reconcile(&mut self, wanted: &[u64]) {
        self.reconcile_with_learners(wanted, &[]);
    }

    /// As [`Replica::reconcile`], for a group that also has `non_voters`, which stay learners.
    pub fn reconcile_with_learners(&mut self, wanted: &[u64], non_voters: &[u64]) {
        if !self.is_leading() || self.node.raft.has_pending_conf() || wanted.is_empty() {
            return;
        }
        let ConfState { voters, learners, .. } = &self.node.store().members;
        let me = self.settings.id;
        let missing = || wanted.iter().filter(|id| !voters.contains(id));
        let is_unwanted = |id: &&u64| !wanted.contains(id) && !non_voters.contains(id);
        let is_stranger = |id: &&u64| !voters.contains(id) && !learners.contains(id);
        let (change_type, node_id) = if let Some(id) = learners.iter().find(is_unwanted) {
            (ConfChangeType::RemoveNode, *id)
        } else if let Some(id) = wanted.iter().chain(non_voters).find(is_stranger) {
            (ConfChangeType::AddLearnerNode, *id)
        } else if let Some(id) = missing().find(|id| self.is_caught_up(**id)) {
            (ConfChangeType::AddNode, *id)
        } else if missing().any(|id| self.is_in_touch(*id)) {
            return;
        } else if !wanted.contains(&me) {
            return self.hand_over(wanted);
        } else if let Some(id) = self.voter_to_remove(wanted) {
            (ConfChangeType::RemoveNode, id)
        } else {
            return;
        };
        // Refused during a change of leader, after which the new one is asked.
        let _ = self.node.propose_conf_change(
            Vec::new(),
            ConfChange {
                change_type,
                node_id,
                ..ConfChange::default()
            },
        );
    }

    /// An unwanted voter, the silent ones first, if the group keeps its size and a working majority without it.
    fn voter_to_remove(&self, wanted: &[u64]) -> Option<u64> {
        let unwanted = self.voters().iter().copied().filter(|id| !wanted.contains(id));
        let leaver = unwanted.min_by_key(|id| self.is_in_touch(*id))?;
        let staying = self.voters().len() - 1;
        let working = self
            .voters()
            .iter()
            .filter(|id| **id != leaver && self.is_in_touch(**id))
            .count();
        (staying >= wanted.len() && working > staying / 2).then_some(leaver)
    }

    /// Asks one of `candidates` that is up to date to take the lead.
    pub fn hand_over(&mut self, candidates: &[u64]) {
        let fit = |id: &&u64| **id != self.settings.id && self.voters().contains(id) && self.is_caught_up(**id);
        let mut fit: Vec<u64> = candidates.iter().filter(fit).copied().collect();
        // Taking turns keeps the lead from passing back and forth between the same two.
        fit.sort_by_key(|id| id.wrapping_sub(self.settings.id));
        if let Some(successor) = fit.first() {
            self.node.transfer_leader(*successor);
        }
    }

    /// Hands the lead to any voter, and tells whether it is rid of it or alone.
    pub fn step_down(&mut self) -> bool {
        let voters = self.voters().to_vec();
        let is_free = self.node.raft.state != StateRole::Leader || voters.len() < 2;
        if !is_free && self.node.raft.lead_transferee.is_none() {
            self.hand_over(&voters);
        }
        is_free
    }

    fn is_in_touch(&self, id: u64) -> bool {
        id == self.settings.id
            || self
                .node
                .raft
                .prs()
                .get(id)
                .is_some_and(|progress| progress.recent_active)
    }

    fn is_caught_up(&self, id: u64) -> bool {
        let matched = self.node.raft.prs().get(id).map_or(0, |progress| progress.matched);
        self.is_in_touch(id) && matched > 0 && matched + CAUGHT_UP_ENTRIES >= self.node.raft.raft_log.committed
    }

    /// Does the next piece of work, and tells whether there was any.
    pub fn advance(&mut self, machine: &mut impl StateMachine) -> Result<bool> {
        if let Some((write, messages)) = self.unsynced.take() {
            self.node.mut_store().log.sync()?;
            self.node.on_persist_ready(write);
            self.outbox.extend(messages);
            return self.take_fault().map(|()| true);
        }
        self.look_into_complaint(machine)?;
        self.fetch_attachments(machine)?;
        if !self.node.has_ready() {
            return self.take_fault().map(|()| false);
        }
        let mut ready = self.node.ready();
        self.take_fault()?;
        let term = self.node.raft.term;
        let vote = self.node.raft.vote;
        let store = self.node.mut_store();
        store.log.save_vote(term, vote)?;
        if !ready.snapshot().is_empty() {
            let metadata = ready.snapshot().get_metadata();
            let state = ready.snapshot().data.clone();
            store.log.install(ready.snapshot())?;
            store.members = metadata.get_conf_state().clone();
            self.attached.clear();
            machine
                .restore(metadata.index, state)
                .map_err(|problem| store.log.damaged(&problem))?;
        }
        store.log.append(ready.entries())?;
        self.snapshots.note_sent(ready.messages());
        self.outbox.append(&mut ready.take_messages());
        self.unsynced = Some((ready.number(), ready.take_persisted_messages()));
        let committed = ready.take_committed_entries();
        let applied = committed
            .last()
            .map_or(ready.snapshot().get_metadata().index, |entry| entry.index);
        self.node.advance_append_async(ready);
        for entry in committed {
            self.apply(entry, machine)?;
        }
        if applied > 0 {
            // `raft` counts an entry or snapshot as applied only once it is known to be durable.
            if applied > self.node.raft.raft_log.persisted {
                self.advance(machine)?;
            }
            self.node.advance_apply_to(applied);
            // A step may last many ticks and count as one, so ticks alone would space a leader's heartbeats too far apart.
            if applied < self.node.raft.raft_log.committed {
                self.node.ping();
            }
        }
        self.take_fault().map(|()| true)
    }

    fn apply(&mut self, entry: Entry, machine: &mut impl StateMachine) -> Result<()> {
        let unreadable =
            |log: &LogStore, problem: String| log.damaged(&format!("entry {} is unreadable: {problem}", entry.index));
        if entry.entry_type != EntryType::EntryNormal {
            self.node.mut_store().log.save_commit(entry.index)?;
            let change =
                ConfChange::parse_from_bytes(&entry.data).map_err(|error| unreadable(self.log(), error.to_string()))?;
            let mut members = self
                .node
                .apply_conf_change(&change)
                .map_err(|error| unreadable(self.log(), error.to_string()))?;
            members.voters.sort_unstable();
            members.learners.sort_unstable();
            self.node.mut_store().members = members;
        } else if !entry.data.is_empty()
            && machine
                .apply(entry.index, entry.data)
                .map_err(|problem| unreadable(self.log(), problem))?
        {
            let store = self.node.mut_store();
            let members = store.members.clone();
            store
                .log
                .save_snapshot(entry.index, entry.term, members, || machine.snapshot())?;
        }
        Ok(())
    }

    /// Deletes what is not needed to read the log from `index` on.
    pub fn compact(&mut self, index: u64) -> Result<()> {
        self.node.mut_store().log.compact(index)
    }

    pub fn take_messages(&mut self) -> impl Iterator<Item = Outgoing> {
        let of_raft = self.outbox.drain(..).map(|message| Outgoing::raft(&message));
        of_raft.chain(self.pieces_outbox.drain(..))
    }

    fn take_fault(&self) -> Result<()> {
        self.node.store().fault.take().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests;
