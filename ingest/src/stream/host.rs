//! One node's replica of a stream, and its duties while it leads.

use super::StreamMachine;
use super::activity::Recent;
use super::agreement::{self, Agreement};
use super::intake::{Caller, Intake};
use super::leases::{Leases, StepLoad};
use super::version_changes::VersionChanges;
use super::walk::{CommittedLog, Tail};
use crate::wall_clock::Doubt;
use bytes::Bytes;
use gridtide_consensus::{LogFolder, Replica, ReplicaSettings};
use gridtide_model::{EntryIndex, Position, StreamId};
use gridtide_node::{Fault, NodeId, Now, Post, Readings, Tuning};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::record::Kind;
use gridtide_proto::internal::{Answer, Call, Demand, JobId, StreamOrders, StreamReport, View};
use gridtide_proto::v1::PublishResponse;
use gridtide_storage::StorageError;
use tonic::Status;

/// What a host keeps for one term in which it leads its stream.
struct Leadership {
    term: u64,
    intake: Intake,
    tail: Tail,
    leases: Leases,
    shortfall: Option<Shortfall>,
    version_changes: VersionChanges,
    /// Set when a coordinator has asked for all query versions.
    owes_whole_report: bool,
}

/// Something that the catalogue knows and the leader's log seems to lack.
struct Shortfall {
    problem: String,
    /// The index of a fence, which will be committed only if no other replica leads.
    fence: EntryIndex,
}

pub(crate) struct Host {
    id: StreamId,
    replica: Replica,
    machine: StreamMachine,
    tuning: Tuning,
    orders: StreamOrders,
    agreement: Agreement,
    /// The log's folder, for messages.
    path: String,
    leadership: Option<Leadership>,
    recent: Recent,
    /// Where the stream stood when this node first heard of it, and so how far its copy has to catch up.
    first_heard_position: Option<Position>,
    /// Set when the coordinator waits for something that the next report will tell it.
    has_news: bool,
}

impl Host {
    /// Opens the replica in `folder`, or begins its log if the folder is blank and `orders` name this node a founder.
    pub fn open(
        folder: LogFolder,
        orders: StreamOrders,
        settings: ReplicaSettings,
        tuning: Tuning,
    ) -> Result<Host, StorageError> {
        let mut machine = StreamMachine::new(&orders.name);
        let path = folder.path();
        let replica = if orders.founders.contains(&settings.id) {
            Replica::found(folder, settings, &orders.founders, &mut machine)?
        } else {
            Replica::open(folder, settings, &mut machine)?
        };
        Ok(Host {
            id: orders.id(),
            replica,
            machine,
            tuning,
            orders,
            agreement: Agreement::default(),
            path,
            leadership: None,
            recent: Recent::default(),
            first_heard_position: None,
            has_news: false,
        })
    }

    pub fn is_blank(&self) -> bool {
        self.replica.log().is_blank()
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub fn obey(&mut self, view: &View, now: Now) -> Result<(), Fault> {
        let orders = view.streams.iter().find(|orders| orders.id() == self.id);
        let checked = self
            .agreement
            .check_view(view, orders, &self.machine, self.tuning.failure_timeout, now);
        checked.map_err(|problem| self.disagreement(&problem))?;
        let Some(orders) = orders else { return Ok(()) };
        self.first_heard_position = self.first_heard_position.or(orders.reported_position());
        self.orders = StreamOrders {
            checkpointed: orders.checkpointed.or(self.orders.checkpointed),
            needed_after: orders.needed_after.or(self.orders.needed_after),
            newest_counted: orders.newest_counted.or(self.orders.newest_counted),
            ..orders.clone()
        };
        Ok(())
    }

    fn disagreement(&self, problem: &str) -> Fault {
        Fault::Unusable(format!(
            "{} does not go with this cluster: {problem}. {}",
            self.path,
            agreement::REMEDY
        ))
    }

    /// Whether this replica leads, and its log is known to go with the catalogue. Only then does it add to the log.
    fn is_in_charge(&self) -> bool {
        let is_sound = |leadership: &Leadership| leadership.shortfall.is_none();
        self.leadership.as_ref().is_some_and(is_sound)
            && self.agreement.is_current(&self.orders, &self.machine)
            && agreement::shortfall(&self.orders, &self.machine).is_none()
    }

    /// A leader whose log lacks what the catalogue knows has either been deposed, or has lost entries.
    fn check_for_shortfall(&mut self, now: Now) -> Result<(), Fault> {
        let Some(leadership) = &mut self.leadership else {
            return Ok(());
        };
        if let Some(shortfall) = &leadership.shortfall {
            if EntryIndex(self.replica.applied()) >= shortfall.fence {
                let problem = shortfall.problem.clone();
                return Err(self.disagreement(&problem));
            }
        } else if let Some(problem) = agreement::shortfall(&self.orders, &self.machine) {
            let fence = leadership.intake.append_fence(&mut self.replica, &self.machine, now);
            leadership.shortfall = fence.map(|fence| Shortfall { problem, fence });
        }
        Ok(())
    }

    pub fn step(&mut self, message: &Bytes) -> Result<(), StorageError> {
        self.replica.step(message)
    }

    /// Gives up the lead to another replica, if there is one.
    pub fn hand_over(&mut self) {
        if self.replica.is_leading() {
            self.replica.hand_over(&self.orders.replicas);
        }
    }

    pub fn note_gone(&mut self, node: NodeId) {
        self.replica.note_gone(node.0);
    }

    pub fn step_down(&mut self) -> bool {
        self.replica.step_down()
    }

    pub fn readiness(&self, me: NodeId) -> Result<(), String> {
        if !self.orders.has_replica(me) {
            return Ok(());
        }
        let position = self.machine.position();
        let problem = if self.replica.leader().is_none() {
            "knows of no leader"
        } else if self.first_heard_position.is_none_or(|goal| position < goal) {
            "is catching up"
        } else {
            return Ok(());
        };
        Err(format!("its copy of stream {} {problem}", self.orders.name))
    }

    pub fn measure(&self, readings: &mut Readings) {
        let log = format!("{}{}", super::FOLDER_PREFIX, self.id);
        let machine = &self.machine;
        readings.add_replica(&log, &self.replica);
        let bytes = machine.bytes - machine.restart_points().first().map_or(0, |oldest| oldest.bytes);
        readings.add(
            "raft_log_bytes",
            "The size of the entries that a stream retains.",
            &[("log", &log)],
            bytes as f64,
        );
        // Only the coordinator knows the stream's name.
        if !self.orders.name.is_empty() {
            let help = "Accepted events in this node's copy.";
            let accepted = machine.admission.accepted();
            readings.add(
                "replica_events_total",
                help,
                &[("stream", &self.orders.name)],
                accepted as f64,
            );
        }
    }

    /// Serves a coordinator's call. A call with no record asks for the stream's activity, which any replica can give.
    /// A batch or a fence goes to the leader's intake, and is answered once it has been applied.
    pub fn call(&mut self, from: NodeId, call: Call, post: &mut Post, now: Now) {
        let caller = Caller::of(from, &call);
        let Some(record) = call.record else {
            let answer = Answer {
                id: caller.id,
                term: caller.term,
                activity: Some(self.recent.describe(self.machine.settings().grid.as_str())),
                ..Answer::default()
            };
            post.send(from, Body::Answer(answer));
            return;
        };
        if let Some(leadership) = &mut self.leadership
            && let Some(kind @ (Kind::Batch(_) | Kind::Fence(_))) = record.kind
        {
            leadership
                .intake
                .offer(caller, kind, &mut self.replica, &self.machine, now);
        } else {
            refuse(post, caller, &not_leading());
        }
    }

    /// Refuses a call that no host may serve, so that its sender tries again.
    pub fn turn_away(from: NodeId, call: &Call, post: &mut Post) {
        refuse(post, Caller::of(from, call), &not_leading());
    }

    /// Starts or renews a job's feed. Returns false unless this node leads the stream and the job is known or new.
    pub fn demand(&mut self, from: NodeId, job: JobId, demand: &Demand, post: &mut Post, now: Now) -> bool {
        let Some(leadership) = &mut self.leadership else {
            return false;
        };
        leadership.leases.demand(from, job, demand, &self.machine, post, now)
    }

    pub fn cancel(&mut self, job: JobId) {
        if let Some(leadership) = &mut self.leadership {
            leadership.leases.cancel(job);
        }
    }

    pub fn tick(&mut self, doubt: Doubt, now: Now) {
        self.replica.tick();
        self.replica.reconcile(&self.orders.replicas);
        let is_in_charge = self.is_in_charge();
        let needed_after = self.needed_after();
        if let Some(Leadership { intake, leases, .. }) = &mut self.leadership {
            intake.clock.doubt = doubt;
            if is_in_charge {
                intake.tick(needed_after, &mut self.replica, &self.machine, now);
            }
            leases.expire(now);
        }
    }

    /// The position up to which no query needs the log. A query version that the coordinator has not heard of yet may begin
    /// far back, as a backtest does.
    fn needed_after(&self) -> Option<Position> {
        let of_counted = self.orders.needed_position()?;
        let newest_counted = self.orders.newest_counted.unwrap_or(u64::MAX);
        let newest_first = self.machine.query_versions().iter().rev();
        let uncounted = newest_first.take_while(|version| version.id > newest_counted);
        Some(
            uncounted
                .map(|version| version.kept_after())
                .fold(of_counted, Position::min),
        )
    }

    /// Ends the feeds of a coordinator's session that is over.
    pub fn end_session(&mut self, session: u64) {
        if let Some(leadership) = &mut self.leadership {
            leadership.leases.end_session(session);
        }
    }

    /// Takes in what producers have sent, and drives the replica. Tells whether there may be more to do.
    pub fn advance(&mut self, post: &mut Post, now: Now) -> Result<bool, Fault> {
        self.follow_leadership(post, now);
        self.check_for_shortfall(now)?;
        let is_in_charge = self.is_in_charge();
        if let Some(Leadership { intake, .. }) = &mut self.leadership {
            if is_in_charge {
                intake.append_barriers(&self.orders.barriers, &mut self.replica, &self.machine, now);
                intake.drain(
                    self.orders.checkpointed_position(),
                    &mut self.replica,
                    &self.machine,
                    now,
                );
            }
            for (caller, status) in intake.refused.drain(..) {
                refuse(post, caller, &status);
            }
        }
        let replica_worked = self.replica.advance(&mut self.machine)?;
        post.note_catalogue_index(self.machine.last_barrier.0);
        post.send_raft(self.id.0, self.replica.take_messages());
        self.pass_on_effects(post, now);
        self.replica.compact(self.machine.restart_points()[0].index)?;
        Ok(replica_worked)
    }

    /// Ends and begins `leadership` as the replica loses and wins the lead.
    fn follow_leadership(&mut self, post: &mut Post, now: Now) {
        let leading_term = self.replica.is_leading().then(|| self.replica.term());
        let is_over = |leadership: &mut Leadership| Some(leadership.term) != leading_term;
        if let Some(lost) = self.leadership.take_if(is_over) {
            for caller in lost.intake.into_callers() {
                refuse(post, caller, &not_leading());
            }
        }
        if let Some(term) = leading_term
            && self.leadership.is_none()
        {
            tracing::info!("leads stream {} in term {term}", self.machine.name());
            self.has_news = true;
            self.leadership = Some(Leadership {
                term,
                intake: Intake::new(&self.machine, self.tuning, now),
                tail: Tail::starting_after(EntryIndex(self.replica.applied())),
                leases: Leases::new(term),
                shortfall: None,
                version_changes: VersionChanges::default(),
                owes_whole_report: false,
            });
        }
    }

    /// Passes what the latest entries did to the stream's activity, and on the leader to its feeds and callers.
    fn pass_on_effects(&mut self, post: &mut Post, now: Now) {
        let effects = std::mem::take(&mut self.machine.effects);
        if effects.was_reset {
            self.recent = Recent::default();
        }
        for accepted in &effects.accepted {
            self.recent.add_trips(&accepted.events, now.wall_micros);
        }
        for event in effects.rejected {
            self.recent.add_rejected(event);
        }
        let Some(leadership) = &mut self.leadership else { return };
        self.has_news |= effects.passed_barrier;
        for accepted in effects.accepted {
            leadership.tail.push(accepted);
        }
        for (index, outcome) in effects.answers {
            self.answer_caller(index, outcome, post, now);
        }
    }

    /// Answers whoever waits for the entry at `index`, if anyone does.
    fn answer_caller(
        &mut self,
        index: EntryIndex,
        outcome: Result<PublishResponse, Status>,
        post: &mut Post,
        now: Now,
    ) {
        let Some(leadership) = &mut self.leadership else { return };
        let Some(caller) = leadership.intake.take_caller(index, now) else {
            return;
        };
        let published = match outcome {
            Ok(published) => published,
            Err(status) => {
                refuse(post, caller, &status);
                return;
            }
        };
        let report = if caller.wants_query_versions {
            self.describe_with_versions(caller.has_versions_of, now)
        } else {
            self.describe()
        };
        let admission = &self.machine.admission;
        let soon_judged = if self.machine.mid_file { 0 } else { admission.waiting() };
        let answer = Answer {
            id: caller.id,
            term: caller.term,
            published: Some(published),
            report: Some(report),
            arrived: admission.arrived() + self.machine.merge.held() as u64,
            last_input: self.machine.last_input.0,
            soon_judged: soon_judged as u64,
            ..Answer::default()
        };
        post.send(caller.node, Body::Answer(answer));
    }

    /// See [`Leases::pump`].
    pub fn pump_feeds(&mut self, load: &mut StepLoad, post: &mut Post, now: Now) -> Result<bool, StorageError> {
        let Some(Leadership { tail, leases, .. }) = &mut self.leadership else {
            return Ok(false);
        };
        let log = CommittedLog {
            store: self.replica.log(),
            applied: EntryIndex(self.replica.applied()),
            machine: &self.machine,
            tail,
        };
        leases.pump(&log, load, post, now)
    }

    /// Has the next report list all query versions.
    pub fn ask_for_whole_report(&mut self) {
        if let Some(leadership) = &mut self.leadership {
            leadership.owes_whole_report = true;
            self.has_news = true;
        }
    }

    /// What the coordinators should know of the stream, if this node leads it.
    pub fn report(&mut self, now: Now) -> Option<StreamReport> {
        if !self.replica.is_leading() || !self.is_in_charge() {
            return None;
        }
        let leadership = self.leadership.as_mut()?;
        let shard_load = leadership.leases.take_load();
        let is_whole = std::mem::take(&mut leadership.owes_whole_report);
        let had = if is_whole { None } else { Some(EntryIndex::END) };
        Some(StreamReport {
            shard_load,
            ..self.describe_with_versions(had, now)
        })
    }

    /// A report for one who has the query versions as of the entry `had`.
    fn describe_with_versions(&mut self, had: Option<EntryIndex>, now: Now) -> StreamReport {
        let mut report = self.describe();
        report.stamps.clone_from(&self.machine.timeline.stamps);
        if let Some(Leadership { version_changes, .. }) = &mut self.leadership {
            version_changes.update(self.machine.query_versions(), EntryIndex(report.index), now);
            version_changes.add_to(&mut report, had);
        }
        report
    }

    /// A report with no query versions.
    fn describe(&self) -> StreamReport {
        let admission = &self.machine.admission;
        let oldest = self.machine.restart_points()[0];
        let waits_for = self.machine.merge.awaited().find(|source| !source.name.is_empty());
        StreamReport {
            stream: self.id.0,
            term: self.replica.term(),
            index: self.replica.applied(),
            latest: Some(admission.latest().into()),
            clock: admission.clock().0,
            accepted: admission.accepted(),
            rejected: Some(admission.rejected().into()),
            held: self.machine.held() as u64,
            waits_for: waits_for.map_or_else(String::new, |source| source.name.to_owned()),
            last_barrier: self.machine.last_barrier.0,
            voters: self.replica.voters().to_vec(),
            log_bytes: self.machine.bytes - oldest.bytes,
            retained_after: oldest.position,
            last_query_version: self.machine.timeline.last_query_version,
            tally: Some(admission.tally().into()),
            trimmed_to: self.machine.trimmed_to(),
            oldest_statics: oldest.tally.map_or(0, |tally| tally.statics),
            ..StreamReport::default()
        }
    }
}

fn not_leading() -> Status {
    Status::unavailable("the stream's leader is changing; send again")
}

fn refuse(post: &mut Post, caller: Caller, status: &Status) {
    let answer = Answer {
        id: caller.id,
        term: caller.term,
        code: status.code().into(),
        error: status.message().to_owned(),
        ..Answer::default()
    };
    post.send(caller.node, Body::Answer(answer));
}
