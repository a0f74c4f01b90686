//! Subscribers to one query and to a prefix. Each drives the coordinator's own subscription, as a gRPC call does, and
//! reconnects as the Rust client does: after a failure, and now and then for no reason.

use crate::founding::{complete, new_observer_of_all};
use crate::transcript::Transcript;
use crate::world::{Pending, Server, World};
use gridtide_coordinator::cell_results::Page;
use gridtide_coordinator::subscription::{
    AnyPage, AnyRead, CellFollower, Follower, GraphFollower, Message, PageRequest, Plans, PrefixSubscription,
    QuerySubscription, Subscription,
};
use gridtide_coordinator::{GraphPage, ReaderId};
use gridtide_proto::internal::{Cursors, ObserveRequest};
use gridtide_proto::v1::{Start, SubscribeAllRequest, SubscribeAllResponse, SubscribeRequest};
use gridtide_testkit::random::{RngExt, pick};
use std::collections::BTreeMap;
use tonic::{Code, Status};

/// Milliseconds between two searches for a prefix's groups.
const SEARCH_INTERVAL: u64 = 250;
const RESTLESS_UNTIL: u64 = 40_000;

enum PendingPage {
    Cells(Pending<Page>),
    Graph(Pending<GraphPage>),
}

impl PendingPage {
    fn ask(read: AnyRead, server: Server, world: &mut World) -> PendingPage {
        let machine = server.machine;
        match read {
            AnyRead::Cells(read) => Self::Cells(world.ask_on(machine, |core, reply, now| core.read(read, reply, now))),
            AnyRead::Graph(read) => {
                Self::Graph(world.ask_on(machine, |core, reply, now| core.read_graph(read, reply, now)))
            }
        }
    }

    /// A call waits for as long as its coordinator has a session. The end of that is noticed after a while.
    fn poll(&mut self, now: u64) -> Option<Result<AnyPage, Status>> {
        match self {
            PendingPage::Cells(pending) => pending.poll(now).map(|answer| answer.map(AnyPage::Cells)),
            PendingPage::Graph(pending) => pending.poll(now).map(|answer| answer.map(AnyPage::Graph)),
        }
    }
}

/// A request that has had no answer yet.
struct OpenRequest {
    request: PageRequest,
    /// None until the request has been sent.
    pending: Option<PendingPage>,
}

impl OpenRequest {
    /// Sends the request unless it is under way, and returns the answer if there is one. Polling after an answer sends
    /// the request again.
    fn poll(&mut self, server: Server, world: &mut World) -> Option<Result<AnyPage, Status>> {
        if self.pending.is_none() {
            self.pending = Some(PendingPage::ask(self.request.read.clone(), server, world));
        }
        let answer = self.pending.as_mut()?.poll(world.now)?;
        self.pending = None;
        Some(answer)
    }
}

/// One call of either kind of subscriber. It does in steps what the coordinator's loop does by waiting.
struct Call<S> {
    server: Server,
    subscription: S,
    open_requests: Vec<OpenRequest>,
}

impl<S: Subscription> Call<S> {
    fn new(subscription: S, server: Server) -> Call<S> {
        let mut call = Call {
            server,
            subscription,
            open_requests: Vec::new(),
        };
        call.collect_requests();
        call
    }

    fn collect_requests(&mut self) {
        for request in self.subscription.take_requests() {
            self.open_requests.push(OpenRequest { request, pending: None });
        }
    }

    /// Hands the subscription the answers that have come. A request whose answer `accepts` turns down is sent again.
    fn take_answers(
        &mut self,
        world: &mut World,
        mut accepts: impl FnMut(&Result<AnyPage, Status>, &mut World) -> bool,
    ) -> Result<(), Status> {
        if !world.serves(self.server) {
            return Err(Status::unavailable("the connection has broken"));
        }
        for mut open in std::mem::take(&mut self.open_requests) {
            if let Some(answer) = open.poll(self.server, world)
                && accepts(&answer, world)
            {
                self.subscription.take(open.request.name, answer)?;
            } else {
                self.open_requests.push(open);
            }
        }
        Ok(())
    }

    /// None once the pages in hand are used up. The requests for the next pages then go out in the next step.
    fn next_message(&mut self, habits: &Habits) -> Result<Option<Message>, Status> {
        let message = self.subscription.next_message(habits.message())?;
        if message.is_none() {
            self.collect_requests();
        }
        Ok(message)
    }
}

/// Whether a subscriber keeps its call after a step.
enum Connection {
    Kept,
    Dropped,
}

/// How a subscriber reads.
#[derive(Clone)]
struct Habits {
    /// One id for all the subscriber's calls, so that a replay is not begun again for each.
    reader: ReaderId,
    /// The coordinator of its last call.
    server: Option<Server>,
    next_at: u64,
    is_slow: bool,
    /// A small one cuts pages, and single results of a query group, into many messages.
    message_bytes: usize,
    /// The chance that it reconnects after a message.
    restlessness: f64,
    plans: Plans,
}

impl Habits {
    fn new(world: &mut World) -> Habits {
        Habits {
            reader: ReaderId(world.rng.random()),
            server: None,
            next_at: world.now + pick(&mut world.rng, &[0, 0, 9000, 17_000]),
            is_slow: world.rng.random_bool(0.3),
            message_bytes: pick(&mut world.rng, &[700, 3000, 1 << 20]),
            restlessness: pick(&mut world.rng, &[0.0, 0.005, 0.03]),
            plans: Plans::default(),
        }
    }

    fn connect(&mut self, world: &mut World) -> Option<Server> {
        self.server = world.connect(self.server);
        self.server
    }

    fn message(&self) -> Message {
        Message::new(true).full_at(self.message_bytes)
    }

    /// In time it settles down, or a slow subscriber would take longer to catch up than a run may last.
    fn reconnects(&self, world: &mut World) -> bool {
        world.now < RESTLESS_UNTIL && world.rng.random_bool(self.restlessness)
    }

    fn rest(&mut self, world: &mut World) {
        let pause = if self.is_slow {
            pick(&mut world.rng, &[0, 500, 3000])
        } else {
            0
        };
        self.next_at = world.now + pause;
    }
}

/// What a subscriber keeps from call to call.
#[derive(Clone)]
pub struct SubscriberState {
    pub request: SubscribeRequest,
    is_graph: bool,
    /// From its first cursor on, it is as one that began from now.
    pub is_live: bool,
    habits: Habits,
    pub transcript: Transcript,
    /// The subscriber had to start again because its cursor was too old.
    pub was_overtaken: bool,
    /// The subscriber has been told that its query has failed.
    pub was_refused: bool,
}

pub struct Subscriber {
    pub state: SubscriberState,
    call: Option<Call<QuerySubscription>>,
}

impl Clone for Subscriber {
    /// The copy has yet to connect.
    fn clone(&self) -> Subscriber {
        Subscriber {
            state: self.state.clone(),
            call: None,
        }
    }
}

impl Subscriber {
    pub fn new(query: &str, is_graph: bool, is_live: bool, world: &mut World) -> Subscriber {
        let request = SubscribeRequest {
            query: query.to_owned(),
            start: Start::Oldest.into(),
            include_empty: !is_live,
            ..SubscribeRequest::default()
        };
        let habits = Habits::new(world);
        let transcript = Transcript::default();
        let state = SubscriberState {
            request,
            is_graph,
            is_live,
            habits,
            transcript,
            was_overtaken: false,
            was_refused: false,
        };
        Subscriber { state, call: None }
    }

    pub fn name(&self) -> &str {
        &self.state.request.query
    }

    pub fn cursor(&self) -> &str {
        &self.state.request.after
    }

    /// Makes it ask for nothing past `end`.
    pub fn end_at(&mut self, end: String) {
        if end > self.state.request.until {
            self.state.request.until = end;
            self.call = None;
        }
    }

    fn connect(&mut self, world: &mut World) -> Option<Call<QuerySubscription>> {
        let server = self.state.habits.connect(world)?;
        let SubscriberState { request, habits, .. } = &self.state;
        let follower: Box<dyn Follower> = if self.state.is_graph {
            let follower = GraphFollower::new(request, habits.reader, None, habits.plans.clone());
            Box::new(follower.expect("the request is valid"))
        } else {
            let follower = CellFollower::new(request, habits.reader, None);
            Box::new(follower.expect("the request is valid"))
        };
        Some(Call::new(
            QuerySubscription::new(&request.query, habits.reader, follower),
            server,
        ))
    }

    pub fn step(&mut self, world: &mut World) {
        let has_ended = !self.state.request.until.is_empty() && self.cursor() >= &*self.state.request.until;
        if world.now < self.state.habits.next_at || has_ended {
            return;
        }
        let Some(mut call) = self.call.take().or_else(|| self.connect(world)) else {
            return;
        };
        match self.read(&mut call, world) {
            Ok(Connection::Kept) => self.call = Some(call),
            Ok(Connection::Dropped) => {}
            Err(status) if status.code() == Code::OutOfRange => {
                self.state.request.after.clear();
                self.state.request.set_start(Start::Oldest);
                self.state.was_overtaken = true;
            }
            Err(status) if status.code() == Code::FailedPrecondition => {
                self.state.was_refused = true;
                self.state.habits.next_at = world.now + 300;
            }
            Err(status) => assert!(matches!(status.code(), Code::Unavailable | Code::NotFound), "{status}"),
        }
    }

    /// Takes the next page if it has come, and the messages of that page.
    fn read(&mut self, call: &mut Call<QuerySubscription>, world: &mut World) -> Result<Connection, Status> {
        let SubscriberState {
            request,
            is_live,
            habits,
            transcript,
            ..
        } = &mut self.state;
        call.take_answers(world, |_, world| {
            habits.rest(world);
            true
        })?;
        while let Some(message) = call.next_message(habits)? {
            let response = message.spell_out()?.responses.remove(0);
            transcript.add(&request.after, &response);
            tracing::debug!(
                "{} ms: reader {:x} of {} gets {}",
                world.now,
                habits.reader.0,
                request.query,
                transcript.summary()
            );
            request.after = response.cursor;
            if *is_live && request.start() != Start::Now {
                request.set_start(Start::Now);
                return Ok(Connection::Dropped);
            }
            if call.subscription.has_ended() || habits.reconnects(world) {
                return Ok(Connection::Dropped);
            }
        }
        Ok(Connection::Kept)
    }
}

/// Follows every query, from its oldest results on.
pub struct PrefixSubscriber {
    request: SubscribeAllRequest,
    pub is_live: bool,
    /// Set if it reads as a gateway does for its observers of prefixes.
    is_observer: bool,
    /// Set if its last call went on without it, so that its next must wait for every query.
    is_left_behind: bool,
    habits: Habits,
    /// By query.
    pub transcripts: BTreeMap<String, Transcript>,
    call: Option<Call<PrefixSubscription>>,
    /// When the call next looks for groups that are new.
    next_search: u64,
    /// The subscriber has been told that results cannot be computed again within the budget.
    pub was_refused: bool,
}

impl Clone for PrefixSubscriber {
    /// The copy has yet to connect.
    fn clone(&self) -> PrefixSubscriber {
        PrefixSubscriber {
            request: self.request.clone(),
            is_live: self.is_live,
            is_observer: self.is_observer,
            is_left_behind: self.is_left_behind,
            habits: self.habits.clone(),
            transcripts: self.transcripts.clone(),
            was_refused: self.was_refused,
            call: None,
            next_search: 0,
        }
    }
}

impl PrefixSubscriber {
    pub fn new(is_live: bool, world: &mut World) -> PrefixSubscriber {
        // A prefix's subscriber has no cursors at first, so a live one begins with the oldest results too.
        let start = if is_live { Start::Now } else { Start::Oldest };
        let has_leader = world.status().is_some();
        let is_observer = has_leader && !is_live && world.rng.random();
        if is_observer {
            complete(world, &new_observer_of_all());
        }
        let request = SubscribeAllRequest {
            start: start.into(),
            include_empty: !is_live && !is_observer,
            ..Default::default()
        };
        PrefixSubscriber {
            request,
            is_live,
            is_observer,
            is_left_behind: false,
            habits: Habits::new(world),
            transcripts: BTreeMap::new(),
            was_refused: false,
            call: None,
            next_search: 0,
        }
    }

    pub fn skips_quiet(&self) -> bool {
        !self.request.include_empty
    }

    pub fn step(&mut self, world: &mut World) {
        if world.now < self.habits.next_at {
            return;
        }
        if self.call.is_none() || world.now >= self.next_search {
            self.search(world);
        }
        let Some(mut call) = self.call.take() else {
            return;
        };
        match self.read(&mut call, world) {
            Ok(Connection::Kept) => self.call = Some(call),
            Ok(Connection::Dropped) => {}
            Err(status) if status.code() == Code::FailedPrecondition => {
                self.was_refused = true;
                self.habits.next_at = world.now + 300;
            }
            Err(status) => assert_eq!(status.code(), Code::Unavailable, "{status}"),
        }
    }

    /// Gives the call the groups that there are now, after connecting if need be. The call ends with its coordinator's session.
    fn search(&mut self, world: &mut World) {
        let server = match &self.call {
            Some(call) => Some(call.server).filter(|server| world.serves(*server)),
            None => self.habits.connect(world),
        };
        let Some((server, overview)) = server.and_then(|server| Some((server, world.overview(server.machine)?))) else {
            self.call = None;
            return;
        };
        let groups = overview.groups("");
        let index = overview.index;
        let call = self.call.get_or_insert_with(|| {
            let Habits { reader, plans, .. } = self.habits.clone();
            if !self.is_observer || std::mem::take(&mut self.is_left_behind) {
                let subscription =
                    PrefixSubscription::new(&self.request, &groups, index, BTreeMap::new(), reader, plans);
                return Call::new(subscription, server);
            }
            let request = ObserveRequest {
                after: Some(Cursors {
                    by_group: self.request.after.clone(),
                }),
                backlog: None,
            };
            let subscription = PrefixSubscription::for_observers(request, &groups, index, reader, plans);
            Call::new(subscription.expect("it has no end"), server)
        });
        let followed = call.subscription.follow(&groups, overview.registry, index);
        followed.expect("the subscriber's cursors are valid");
        self.next_search = world.now + SEARCH_INTERVAL;
    }

    /// Takes the pages that have come, and their messages.
    fn read(&mut self, call: &mut Call<PrefixSubscription>, world: &mut World) -> Result<Connection, Status> {
        // A group may have nothing to say for long. Asking again finds out whether the coordinator is still there.
        call.take_answers(world, |answer, world| {
            let is_unanswered = matches!(answer, Err(status) if status.code() == Code::Unavailable);
            let asks_again = is_unanswered && world.rng.random_bool(0.8);
            !asks_again
        })?;
        let mut has_read = false;
        while let Some(message) = call.next_message(&self.habits)? {
            if !message.left_behind.is_empty() {
                self.is_left_behind = true;
                return Ok(Connection::Dropped);
            }
            let message = message.spell_out()?;
            let has_responses = !message.responses.is_empty();
            self.record(message, world.now);
            has_read |= has_responses;
            if has_responses && self.habits.reconnects(world) {
                return Ok(Connection::Dropped);
            }
        }
        if has_read {
            self.habits.rest(world);
        }
        Ok(Connection::Kept)
    }

    /// Adds a message to the transcripts, and its cursors to the request with which the next call resumes.
    fn record(&mut self, message: SubscribeAllResponse, now: u64) {
        for response in &message.responses {
            let transcript = self.transcripts.entry(response.query.clone()).or_default();
            transcript.add("", response);
            tracing::debug!(
                "{now} ms: the prefix's {} gets {}",
                response.query,
                transcript.summary()
            );
        }
        tracing::debug!("{now} ms: the prefix's cursors move to {:?}", message.cursors);
        self.request.after.extend(message.cursors);
        self.request.after.retain(|_, cursor| !cursor.is_empty());
        self.request.set_start(Start::Oldest);
    }
}
