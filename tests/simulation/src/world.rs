//! Machines, each with a disk and perhaps a running core, and the passing of time.

use crate::network::{Network, Port, address};
use gridtide_coordinator::{CoordinatorCore, Overview, Reply};
use gridtide_ingest::IngestCore;
use gridtide_node::{Core, Fault, Identity, NodeId, Now, Setup, Tuning, unbundle};
use gridtide_plans::Budget;
use gridtide_proto::internal::Envelope;
use gridtide_proto::v1::{ClusterStatus, Role};
use gridtide_replay::Recording;
use gridtide_storage::{Disk, MemoryDisk, StorageError};
use gridtide_testkit::random::{Pcg64, RngExt, pick};
use gridtide_worker::WorkerCore;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::oneshot;
use tonic::Status;

/// Milliseconds.
const STEP: u64 = 5;
/// The chance that a client that connects again tries another coordinator.
const CHANGE_OF_SERVER: f64 = 0.1;
const WRONG_CLOCK_MILLIS: u64 = 3000;
/// Later than any trip: the start of 2030.
pub const EPOCH_MILLIS: i64 = 1_893_456_000_000;

enum Running {
    Coordinator(Box<CoordinatorCore>),
    Other(Box<dyn Core>),
}

pub struct Machine {
    pub role: Role,
    pub is_non_voting: bool,
    pub id: NodeId,
    pub disk: MemoryDisk,
    running: Option<Running>,
    /// When it is to start again, and until when it is frozen.
    pub restart_at: Option<u64>,
    pub frozen_until: u64,
    /// What arrived while it was.
    backlog: Vec<Envelope>,
    steady: Duration,
    started_at: u64,
    /// Milliseconds.
    pub clock_skew: i64,
}

impl Machine {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    fn is_tick_due(&mut self) -> bool {
        let Some(running) = &mut self.running else {
            return false;
        };
        let interval = running.core().tick_interval();
        self.steady.as_millis().is_multiple_of(interval.as_millis())
    }
}

pub struct World {
    pub rng: Pcg64,
    pub now: u64,
    pub network: Network,
    pub machines: Vec<Machine>,
    tuning: Tuning,
    /// What a query may use on a worker that starts now.
    pub budget: Budget,
    wrong_clock: Option<WrongClock>,
    notices: Vec<GoneNotice>,
    /// With this, a node that stops says why here. Otherwise that fails the run.
    pub faults: Option<Vec<String>>,
}

/// A machine's wall clock that is off by `error` milliseconds for a while.
#[derive(Clone, Copy)]
struct WrongClock {
    machine: usize,
    error: i64,
    until: u64,
}

/// Word for the machine `to`, at a time, that the process on `gone` has ended.
struct GoneNotice {
    at: u64,
    to: usize,
    gone: usize,
}

/// The coordinator that a client is connected to.
#[derive(Clone, Copy)]
pub struct Server {
    pub machine: usize,
    session: u64,
}

/// A request that a coordinator has yet to answer.
pub struct Pending<T>(oneshot::Receiver<Result<T, Status>>, u64);

impl<T> Pending<T> {
    /// The answer, if there is one. A client does not wait for ever.
    pub fn poll(&mut self, now: u64) -> Option<Result<T, Status>> {
        match self.0.try_recv() {
            Ok(answer) => Some(answer),
            Err(oneshot::error::TryRecvError::Empty) if now < self.1 + 2500 => None,
            Err(_) => Some(Err(Status::unavailable("no answer"))),
        }
    }
}

impl World {
    pub fn new(rng: Pcg64, tuning: Tuning) -> World {
        World {
            rng,
            now: 0,
            network: Network::default(),
            machines: Vec::new(),
            tuning,
            budget: Budget::default(),
            wrong_clock: None,
            notices: Vec::new(),
            faults: None,
        }
    }

    pub fn add(&mut self, role: Role) {
        let disk = MemoryDisk::default();
        let clock_skew = self.rng.random_range(-2000..2000);
        let (backlog, steady) = Default::default();
        self.machines.push(Machine {
            role,
            is_non_voting: false,
            id: NodeId(0),
            disk,
            running: None,
            restart_at: Some(self.now),
            frozen_until: 0,
            backlog,
            steady,
            started_at: 0,
            clock_skew,
        });
    }

    pub fn of_role(&self, role: Role) -> Vec<usize> {
        (0..self.machines.len())
            .filter(|machine| self.machines[*machine].role == role)
            .collect()
    }

    fn start(&mut self, index: usize) -> Result<(), Fault> {
        let seeds = self.of_role(Role::Coordinator).into_iter().map(address).collect();
        let machine = &mut self.machines[index];
        let identity = Identity::establish(&machine.disk, machine.role, self.rng.random())?;
        let setup = Setup {
            disk: Arc::new(machine.disk.clone()),
            identity,
            address: address(index),
            seeds,
            boot: self.rng.random(),
            is_non_voting: machine.is_non_voting,
            tuning: self.tuning,
        };
        machine.id = identity.id;
        machine.steady = Duration::ZERO;
        machine.restart_at = None;
        machine.started_at = self.now;
        // A node that starts with its clock behind believes it for longer than a run lasts.
        self.wrong_clock
            .take_if(|wrong| wrong.machine == index && wrong.error < 0);
        tracing::info!("{} ms: machine {index} starts as {}", self.now, identity.name());
        machine.running = Some(match machine.role {
            Role::Coordinator => Running::Coordinator(Box::new(CoordinatorCore::open(setup)?)),
            Role::Ingest => Running::Other(Box::new(IngestCore::open(setup)?)),
            _ => Running::Other(Box::new(WorkerCore::new(&setup, self.budget))),
        });
        Ok(())
    }

    /// Cuts a machine's power. In some crashes, most of the others are soon told, and a few when it is long back.
    pub fn crash(&mut self, index: usize) {
        let restart_at = self.now + pick(&mut self.rng, &[10, 300, 1500, 7000]);
        tracing::info!("{} ms: machine {index} crashes", self.now);
        if self.rng.random_bool(0.5) {
            for to in (0..self.machines.len()).filter(|to| *to != index) {
                let at = self.now + pick(&mut self.rng, &[5, 5, 20, 20, 60, 2000]);
                self.notices.push(GoneNotice { at, to, gone: index });
            }
        }
        let machine = &mut self.machines[index];
        let rng = &mut self.rng;
        machine.running = None;
        machine.restart_at = Some(restart_at);
        machine.frozen_until = 0;
        machine.backlog.clear();
        machine.disk.crash(|unsynced| {
            if rng.random_bool(0.5) {
                0
            } else {
                rng.random_range(0..=unsynced)
            }
        });
    }

    /// Stops the whole cluster, which starts again in a moment.
    pub fn stop_all(&mut self) {
        for index in 0..self.machines.len() {
            self.crash(index);
            self.machines[index].restart_at = Some(self.now + 100);
        }
        self.network.clear();
    }

    /// Sets a machine's wall clock wrong for three seconds, unless it has only just started or a clock was just wrong.
    pub fn step_clock(&mut self, machine: usize, error: i64) {
        let has_settled = |since: u64| self.now > since + 2 * WRONG_CLOCK_MILLIS;
        if has_settled(self.machines[machine].started_at)
            && self.wrong_clock.is_none_or(|wrong| has_settled(wrong.until))
        {
            self.wrong_clock = Some(WrongClock {
                machine,
                error,
                until: self.now + WRONG_CLOCK_MILLIS,
            });
        }
    }

    fn time_on(&self, index: usize) -> Now {
        let machine = &self.machines[index];
        let wrong = self
            .wrong_clock
            .filter(|wrong| wrong.machine == index && self.now < wrong.until);
        let error = machine.clock_skew + wrong.map_or(0, |wrong| wrong.error);
        Now {
            steady: machine.steady,
            uptime: Duration::from_millis(self.now - machine.started_at),
            wall_micros: (EPOCH_MILLIS + self.now as i64 + error) * 1000,
        }
    }

    /// Gives a core some work, and lets it carry on until it has no more.
    fn drive(&mut self, index: usize, work: impl FnOnce(&mut Running, Now) -> Result<(), Fault>) {
        let now = self.time_on(index);
        let _span = tracing::info_span!("on", machine = index, ms = self.now).entered();
        let Some(running) = &mut self.machines[index].running else {
            return;
        };
        let mut outcome = work(running, now).map(|()| true);
        for step in 0.. {
            assert!(step < 100_000, "machine {index} spins");
            running.core().post().flush(&mut Port {
                network: &mut self.network,
                machine: index,
                now: self.now,
                rng: &mut self.rng,
            });
            // Now and then, more messages come in before the work is done.
            if !matches!(outcome, Ok(true)) || self.rng.random_bool(0.1) {
                break;
            }
            outcome = running.core().advance(now);
        }
        self.settle(index, outcome.map(drop));
    }

    fn settle(&mut self, index: usize, outcome: Result<(), Fault>) {
        match outcome {
            Ok(()) => {}
            Err(Fault::Storage(StorageError::Io { cause, .. })) if cause.kind() == ErrorKind::StorageFull => {
                self.crash(index)
            }
            Err(fault) => {
                let Some(faults) = &mut self.faults else {
                    panic!("machine {index} stopped: {fault}")
                };
                faults.push(fault.to_string());
                self.machines[index].running = None;
                self.machines[index].restart_at = None;
            }
        }
    }

    pub fn step(&mut self) {
        self.now += STEP;
        while let Some((index, envelope)) = self.network.next_arrival(self.now) {
            self.machines[index].backlog.push(envelope);
        }
        let now = self.now;
        for notice in Vec::from_iter(self.notices.extract_if(.., |notice| notice.at <= now)) {
            if let Some(running) = &mut self.machines[notice.to].running {
                running.core().note_gone(&address(notice.gone));
            }
        }
        for index in 0..self.machines.len() {
            if self.machines[index].restart_at.is_some_and(|at| at <= self.now) {
                let outcome = self.start(index);
                self.settle(index, outcome);
            }
            if self.machines[index].frozen_until > self.now {
                continue;
            }
            self.machines[index].steady += Duration::from_millis(STEP);
            for envelope in std::mem::take(&mut self.machines[index].backlog) {
                self.drive(index, |running, now| {
                    running.core().receive_all(unbundle(envelope), now)
                });
            }
            if self.machines[index].is_tick_due() {
                self.drive(index, |running, now| running.core().tick(now));
            }
        }
    }

    pub fn found(&mut self, index: usize) {
        self.drive(index, |running, _| {
            if let Running::Coordinator(core) = running {
                core.found()
            } else {
                Ok(())
            }
        });
    }

    /// What the coordinator on a machine sees, if it has a session and is not frozen.
    pub fn overview(&self, index: usize) -> Option<Overview<'_>> {
        let machine = &self.machines[index];
        match &machine.running {
            Some(Running::Coordinator(core)) if machine.frozen_until <= self.now => {
                core.overview(self.time_on(index)).ok()
            }
            _ => None,
        }
    }

    fn pick_coordinator(&mut self, is_wanted: impl Fn(&Overview) -> bool) -> Option<usize> {
        let is_candidate = |index: &usize| self.overview(*index).is_some_and(|overview| is_wanted(&overview));
        let candidates: Vec<usize> = (0..self.machines.len()).filter(is_candidate).collect();
        (!candidates.is_empty()).then(|| pick(&mut self.rng, &candidates))
    }

    /// One of the coordinators that believe that they lead. It may be wrong.
    pub fn leader(&mut self) -> Option<usize> {
        self.pick_coordinator(|overview| overview.is_leading)
    }

    /// A session of any coordinator: mostly the `usual` one, while that lasts.
    pub fn connect(&mut self, usual: Option<Server>) -> Option<Server> {
        if let Some(usual) = usual
            && self.serves(usual)
            && !self.rng.random_bool(CHANGE_OF_SERVER)
        {
            return Some(usual);
        }
        let machine = self.pick_coordinator(|_| true)?;
        let session = self.overview(machine)?.session;
        Some(Server { machine, session })
    }

    pub fn serves(&self, server: Server) -> bool {
        self.overview(server.machine)
            .is_some_and(|overview| overview.session == server.session)
    }

    /// What a leader sees, if there is one.
    pub fn look<T>(&mut self, at: impl FnOnce(&Overview) -> T) -> Option<T> {
        let index = self.leader()?;
        Some(at(&self.overview(index)?))
    }

    pub fn status(&mut self) -> Option<ClusterStatus> {
        self.look(|overview| overview.status())
    }

    /// The logs of all its coordinators and ingest nodes.
    pub fn recording(&self) -> Recording {
        let holders = self.machines.iter().filter(|machine| machine.role != Role::Worker);
        let disks: Vec<_> = holders
            .map(|machine| Arc::new(machine.disk.clone()) as Arc<dyn Disk>)
            .collect();
        Recording::open(&disks).expect("the logs are whole")
    }

    #[cfg(test)]
    pub fn pass(&mut self, millis: u64) {
        let end = self.now + millis;
        while self.now < end {
            self.step();
        }
    }

    /// Tells a coordinator that it is about to be stopped. True when it has passed on all its work.
    #[cfg(test)]
    pub fn step_down(&mut self, index: usize) -> bool {
        let mut is_free = false;
        self.ask_on::<()>(index, |core, _, now| {
            is_free = gridtide_node::Watched::step_down(core, now)
        });
        is_free
    }

    /// Makes a request of a leader, if there is one.
    pub fn ask<T>(&mut self, request: impl FnOnce(&mut CoordinatorCore, Reply<T>, Now)) -> Option<Pending<T>> {
        let leader = self.leader()?;
        Some(self.ask_on(leader, request))
    }

    /// Makes a request of the coordinator on a machine.
    pub fn ask_on<T>(&mut self, index: usize, request: impl FnOnce(&mut CoordinatorCore, Reply<T>, Now)) -> Pending<T> {
        let (reply, answer) = oneshot::channel();
        self.drive(index, |running, now| {
            if let Running::Coordinator(core) = running {
                request(core, reply, now);
            }
            Ok(())
        });
        Pending(answer, self.now)
    }
}

impl Running {
    fn core(&mut self) -> &mut dyn Core {
        match self {
            Running::Coordinator(core) => core.as_mut(),
            Running::Other(core) => core.as_mut(),
        }
    }
}
