//! The thread that runs a core.

use super::Links;
use super::links::queued_bytes;
use crate::{Core, Fault, Lane, Now};
use crossbeam_channel::{Receiver, Sender, select_biased, unbounded};
use gridtide_model::wall_micros;
use gridtide_proto::internal::Envelope;
use gridtide_storage::Unreadable;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tonic::Status;

/// The room in each lane's queue: for requests, and for other nodes' letters. Larger letters take all of their room.
const MAX_REQUESTS: usize = 16_384;
const MAX_LETTER_BYTES: usize = 256 << 20;
/// A longer gap between two steps means that the process was not running.
const LONGEST_STEP: Duration = Duration::from_millis(100);
/// How long one turn takes in messages before the core gets to act on them.
const LONGEST_INTAKE: Duration = Duration::from_millis(5);

type Work<C> = Box<dyn FnOnce(&mut C, Now) -> Result<(), Fault> + Send>;

/// Work in a queue, with the room that it takes there.
struct Queued<C> {
    work: Work<C>,
    _room: OwnedSemaphorePermit,
}

/// One lane's way into a core. Requests and letters have room of their own, so that neither crowds the other out.
struct Queue<C> {
    sender: Sender<Queued<C>>,
    room_for_requests: Arc<Semaphore>,
    room_for_letters: Arc<Semaphore>,
}

impl<C> Queue<C> {
    fn new() -> (Arc<Queue<C>>, Receiver<Queued<C>>) {
        let (sender, receiver) = unbounded();
        let queue = Queue {
            sender,
            room_for_requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
            room_for_letters: Arc::new(Semaphore::new(MAX_LETTER_BYTES)),
        };
        (Arc::new(queue), receiver)
    }

    /// False if the core has stopped.
    fn push(&self, work: Work<C>, room: OwnedSemaphorePermit) -> bool {
        self.sender.send(Queued { work, _room: room }).is_ok()
    }
}

/// The way to a running core. The core stops when the last handle is dropped.
pub struct Handle<C> {
    control: Arc<Queue<C>>,
    data: Arc<Queue<C>>,
}

impl<C> Clone for Handle<C> {
    fn clone(&self) -> Self {
        Handle {
            control: self.control.clone(),
            data: self.data.clone(),
        }
    }
}

impl<C: Core> Handle<C> {
    fn queue(&self, lane: Lane) -> &Arc<Queue<C>> {
        match lane {
            Lane::Control => &self.control,
            Lane::Data => &self.data,
        }
    }

    /// Passes on letters of one lane. While the core is too far behind, this waits, which holds their sender back.
    pub fn deliver(&self, envelopes: Vec<Envelope>) -> impl Future<Output = ()> + Send + use<C> {
        let first_body = envelopes.first().and_then(|envelope| envelope.body.as_ref());
        let queue = self.queue(first_body.map_or(Lane::Control, Lane::of)).clone();
        async move {
            let bytes = queued_bytes(&envelopes).min(MAX_LETTER_BYTES) as u32;
            let room = queue.room_for_letters.clone().acquire_many_owned(bytes).await;
            let work = move |core: &mut C, now| core.receive_all(envelopes, now);
            // A core that has stopped takes its node with it, so its letters no longer matter.
            queue.push(Box::new(work), room.expect("the semaphore is never closed"));
        }
    }

    /// Queues `work` for the core's thread, and tells whether there was room.
    pub fn submit(&self, lane: Lane, work: impl FnOnce(&mut C, Now) -> Result<(), Fault> + Send + 'static) -> bool {
        let queue = self.queue(lane);
        let Ok(room) = queue.room_for_requests.clone().try_acquire_owned() else {
            return false;
        };
        queue.push(Box::new(work), room)
    }

    /// Queues `work` at once, and waits for the reply that it or a later step of the core gives.
    pub fn ask<T: Send + 'static, W>(&self, work: W) -> impl Future<Output = Result<T, Status>> + use<C, T, W>
    where
        W: FnOnce(&mut C, oneshot::Sender<Result<T, Status>>, Now) + Send + 'static,
    {
        let (reply, answer) = oneshot::channel();
        let queued = self.submit(Lane::Data, move |core, now| {
            work(core, reply, now);
            Ok(())
        });
        async move {
            if !queued {
                return Err(Status::resource_exhausted(format!(
                    "{MAX_REQUESTS} requests are waiting; try again"
                )));
            }
            answer
                .await
                .unwrap_or_else(|_| Err(Status::unavailable("the leader changed; try again")))
        }
    }
}

struct Clock {
    steady: Duration,
    last_read: Instant,
    started_at: Duration,
}

/// Unlike [`Instant`], this goes on while the machine is suspended.
fn since_boot() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Clock {
    fn now(&mut self) -> Now {
        let previous = std::mem::replace(&mut self.last_read, Instant::now());
        self.steady += (self.last_read - previous).min(LONGEST_STEP);
        Now {
            steady: self.steady,
            uptime: since_boot() - self.started_at,
            wall_micros: wall_micros(),
        }
    }
}

pub(super) fn spawn<C: Core + Send + 'static>(
    name: &str,
    core: C,
    links: Links,
    faults: mpsc::Sender<Fault>,
) -> Handle<C> {
    let (control, urgent) = Queue::new();
    let (data, bulk) = Queue::new();
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        let fault = match catch_unwind(AssertUnwindSafe(|| run(core, links, &urgent, &bulk))) {
            Ok(Ok(())) => return,
            Ok(Err(fault)) => fault,
            Err(payload) => match payload.downcast::<Unreadable>() {
                Ok(unreadable) => Fault::Unusable(unreadable.0),
                Err(_) => Fault::Unusable("an internal error stopped this node; start it again".into()),
            },
        };
        // If the channel is full, another fault is already stopping the node.
        let _ = faults.try_send(fault);
    });
    thread.expect("the system lets a node start its threads");
    Handle { control, data }
}

/// Ticks the core, advances it and gives it what has come, in turn, until it fails or its last handle is dropped.
fn run<C: Core>(
    mut core: C,
    mut links: Links,
    urgent: &Receiver<Queued<C>>,
    bulk: &Receiver<Queued<C>>,
) -> Result<(), Fault> {
    let mut clock = Clock {
        steady: Duration::ZERO,
        last_read: Instant::now(),
        started_at: since_boot(),
    };
    core.tick(clock.now())?;
    let mut last_tick = Instant::now();
    loop {
        if last_tick.elapsed() >= core.tick_interval() {
            core.tick(clock.now())?;
            last_tick = Instant::now();
        }
        let busy = core.advance(clock.now())?;
        core.post().flush(&mut links);

        let mut wait = if busy {
            Duration::ZERO
        } else {
            core.tick_interval().saturating_sub(last_tick.elapsed())
        };
        let mut intake_began = None;
        while intake_began.is_none_or(|began: Instant| began.elapsed() < LONGEST_INTAKE) {
            let received = select_biased! {
                recv(urgent) -> queued => queued,
                recv(bulk) -> queued => queued,
                default(wait) => break,
            };
            let Ok(queued) = received else { return Ok(()) };
            intake_began.get_or_insert_with(Instant::now);
            (queued.work)(&mut core, clock.now())?;
            wait = Duration::ZERO;
        }
        // The answers to all that was waiting go out together, and before the core's next step, which may be long.
        core.post().flush(&mut links);
    }
}
