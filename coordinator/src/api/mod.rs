//! The public gRPC services. They check and convert requests, and leave every decision to the core.
//!
//! One type, [`Api`], implements them all. It reaches the core's thread in three main ways: [`Api::look`] reads what
//! the coordinator knows, [`Api::change`] commits a command to the catalogue, and [`Api::append`] adds to a stream's log.
//! Long work, such as parsing, is done away from that thread, in [`Turns`].
//!
//! | Modules | Hold |
//! |---|---|
//! | `cluster`, `streams`, `queries`, `graphs`, `tables`, `users`, `connectors`, `founding` | One service each |
//! | `access` | What of all that a user may reach |
//! | `forward`, `leading` | Passing calls and commands on to the leader |
//! | `publish`, `convert`, `rows` | A batch's way from a request to its stream |
//! | `served_streams`, `fit`, `warnings` | What happens to a query's text before and after it is registered |
//! | `subscribe`, `subscribe_all`, `observe`, `subscription_loop`, `outlet` | The tasks that serve subscribers and observers |
//! | `catch_up` | Waiting until a query has the results of all that is acknowledged |
//! | `derive`, `tied` | The background tasks that publish made streams and remove tied queries |

mod access;
mod catch_up;
mod cluster;
mod connectors;
mod convert;
mod derive;
mod fit;
mod forward;
mod founding;
mod graphs;
mod leading;
mod observe;
mod outlet;
mod publish;
mod queries;
mod rows;
mod served_streams;
mod streams;
mod subscribe;
mod subscribe_all;
mod subscription_loop;
mod tables;
mod tied;
mod users;
mod warnings;

use crate::catalogue::can_be_vetoed;
use crate::subscription::Plans;
use crate::{CoordinatorCore, EncodedCommand, Limits, Overview};
use dashmap::{DashMap, DashSet};
use forward::Forwarder;
use gridtide_node::Readings;
use gridtide_node::shell::{Dialer, Handle, Services, Shell, Turns};
use gridtide_plans::Recogniser;
use gridtide_proto::internal::connector_store_server::ConnectorStoreServer;
use gridtide_proto::internal::founding_server::FoundingServer;
use gridtide_proto::internal::leading_server::LeadingServer;
use gridtide_proto::internal::{Answer, Command, command, record};
use gridtide_proto::v1::cluster_server::ClusterServer;
use gridtide_proto::v1::graphs_server::GraphsServer;
use gridtide_proto::v1::queries_server::QueriesServer;
use gridtide_proto::v1::streams_server::StreamsServer;
use gridtide_proto::v1::tables_server::TablesServer;
use gridtide_proto::v1::users_server::UsersServer;
use gridtide_proto::{MAX_REQUEST_BYTES, MAX_TABLE_REQUEST_BYTES, PUBLIC_DESCRIPTORS, TIED_PREFIX};
use std::sync::{Arc, Mutex};
use tokio::sync::{RwLock, Semaphore};
use tonic::service::Routes;
use tonic::{Code, Status};

/// How many calls of one kind may parse or evaluate at once.
const HEAVY_CALLS: usize = 2;
/// How many queries of the static graphs may wait for their turn. Each holds a call open on a connection that other
/// calls share.
const MAX_WAITING_READERS: usize = 256;

/// Each kind of long work takes turns on its own, so that slow calls of one kind hold up no other.
struct AllTurns {
    registering: Turns,
    /// Reading the texts of tied queries, which any subscriber may bring.
    tying: Turns,
    /// Working out warnings, so that showing a query never waits for a large registration.
    reviewing: Turns,
    publishing: Turns,
    changing_graphs: Turns,
    querying_graphs: Turns,
    /// Users' queries of the static graphs, which hold up no one else's.
    querying_for_users: Turns,
    /// Turning large results into solutions, which take many times their memory.
    spelling_out: Turns,
}

impl AllTurns {
    fn new() -> AllTurns {
        AllTurns {
            registering: Turns::new(HEAVY_CALLS),
            tying: Turns::new(HEAVY_CALLS),
            reviewing: Turns::new(HEAVY_CALLS),
            publishing: Turns::new(HEAVY_CALLS),
            changing_graphs: Turns::new(HEAVY_CALLS),
            spelling_out: Turns::new(HEAVY_CALLS),
            querying_graphs: Turns::with_queue(HEAVY_CALLS, MAX_WAITING_READERS),
            querying_for_users: Turns::with_queue(HEAVY_CALLS, MAX_WAITING_READERS),
        }
    }
}

/// The state that all calls share. A clone is another handle to the same state.
#[derive(Clone)]
struct Api {
    core: Handle<CoordinatorCore>,
    dialer: Dialer,
    forwarder: Forwarder,
    limits: Limits,
    /// One permit for each further subscription that this coordinator may serve.
    subscriptions: Arc<Semaphore>,
    /// The same for each user that has subscribed here, by name.
    users_subscriptions: Arc<DashMap<String, Arc<Semaphore>>>,
    /// The subscribers' holds on tied queries, by the query's name.
    holds: Arc<DashMap<String, tied::Hold>>,
    /// On the leader: the tied queries that other coordinators have said are held there, since the last sweep.
    held_elsewhere: Arc<DashSet<String>>,
    /// On the leader: shared while a tied query is registered, and held alone while tied queries give way to a change.
    tying: Arc<RwLock<()>>,
    turns: Arc<AllTurns>,
    /// Reads the texts of queries as they are registered.
    recogniser: Arc<Mutex<Recogniser>>,
    /// Reads the texts of tied queries. Reading may take long, so tying and registering do not share one lock.
    tied_recogniser: Arc<Mutex<Recogniser>>,
    plans: Plans,
    parsed_examples: Arc<warnings::ParsedExamples>,
}

/// Builds the services, and starts the background tasks that they rely on.
pub(crate) fn services(core: Handle<CoordinatorCore>, shell: &Shell, limits: Limits) -> Services {
    let forwarder = Forwarder::new(core.clone(), shell.dialer(), shell.health());
    let subscriptions = Arc::new(Semaphore::new(limits.max_subscriptions));
    let api = Api {
        core: core.clone(),
        dialer: shell.dialer(),
        limits,
        subscriptions: subscriptions.clone(),
        users_subscriptions: Arc::default(),
        forwarder: forwarder.clone(),
        holds: Arc::default(),
        held_elsewhere: Arc::default(),
        tying: Arc::default(),
        recogniser: Arc::default(),
        plans: Plans::default(),
        parsed_examples: Arc::default(),
        tied_recogniser: Arc::default(),
        turns: Arc::new(AllTurns::new()),
    };
    tokio::spawn(api.clone().derive_streams());
    users::keep_guard_informed(core.clone(), shell.guard());
    tokio::spawn(api.clone().sweep_tied_queries());
    let more_readings = Box::new(move |readings: &mut Readings| {
        let open = limits.max_subscriptions - subscriptions.available_permits();
        readings.add(
            "subscriptions",
            "Subscriptions that this coordinator serves.",
            &[],
            open as f64,
        );
    });
    Services {
        grpc: routes(api, &forwarder),
        more_readings,
        ..Services::of(core)
    }
}

/// The forwarder decides where each call is served, except for founding and reflection, which each coordinator answers itself.
fn routes(api: Api, forwarder: &Forwarder) -> Routes {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(PUBLIC_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let queries = QueriesServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES);
    let streams = StreamsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES);
    let graphs = GraphsServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES);
    let tables = TablesServer::new(api.clone()).max_decoding_message_size(MAX_TABLE_REQUEST_BYTES);
    let users = UsersServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES);
    let cluster = ClusterServer::new(api.clone());
    let connectors = ConnectorStoreServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES);
    let leading = LeadingServer::new(api.clone()).max_decoding_message_size(MAX_REQUEST_BYTES);
    let invariant = "the descriptors were compiled with this build";
    Routes::new(forwarder.wrap(queries))
        .add_service(forwarder.wrap(streams))
        .add_service(forwarder.wrap(graphs))
        .add_service(forwarder.wrap(tables))
        .add_service(forwarder.wrap(users))
        .add_service(forwarder.wrap(cluster))
        .add_service(forwarder.wrap(connectors))
        .add_service(forwarder.wrap(leading))
        .add_service(FoundingServer::new(api))
        .add_service(reflection().build_v1().expect(invariant))
        .add_service(reflection().build_v1alpha().expect(invariant))
}

impl Api {
    /// Has the leader commit a command, and waits until it is in effect and this coordinator knows it.
    async fn change(&self, command: command::Kind) -> Result<(), Status> {
        let Some(mut leader) = self.forwarder.other_leader().await? else {
            return self.change_here(command).await;
        };
        let outcome = leader.change(Command { kind: Some(command) }).await;
        outcome.map_err(forward::as_passing)?;
        self.core.ask(|core, reply, now| core.refresh(reply, now)).await
    }

    /// Commits a command as the leader, and waits until it is in effect. Tied queries that stand in its way are removed.
    async fn change_here(&self, command: command::Kind) -> Result<(), Status> {
        if let command::Kind::Enrol(enrolment) = &command
            && enrolment
                .queries
                .iter()
                .any(|query| query.name.starts_with(TIED_PREFIX))
        {
            let _tying = self.tying.read().await;
            return self.commit(command).await;
        }
        if !can_be_vetoed(&command) {
            return self.commit(command).await;
        }
        match self.commit(command.clone()).await {
            Err(status) if status.code() == Code::FailedPrecondition => self.overrule_tied_queries(command).await,
            outcome => outcome,
        }
    }

    /// Commits a command as it is, and waits until it is in effect.
    async fn commit(&self, command: command::Kind) -> Result<(), Status> {
        let command = EncodedCommand::from(command);
        self.core
            .ask(move |core, reply, now| core.change(command, reply, now))
            .await
    }

    /// Runs `at` on the core's thread, so `at` must be quick. Fails if this coordinator has no session.
    async fn look<T: Send + 'static>(
        &self,
        at: impl FnOnce(Overview) -> Result<T, Status> + Send + 'static,
    ) -> Result<T, Status> {
        self.core
            .ask(move |core, reply, now| {
                let answer = core.overview(now).and_then(at);
                let _ = reply.send(answer);
            })
            .await
    }

    /// Appends a record to a stream's log. The record is on its way when this returns, before the answer is awaited, so
    /// records go out in the order of the calls.
    fn append(&self, stream: String, record: record::Kind) -> impl Future<Output = Result<Answer, Status>> + use<> {
        self.core
            .ask(move |core, reply, now| core.append(&stream, record, reply, now))
    }

    /// The stream's state after everything acknowledged so far, with that of `producer` unless the name is empty.
    async fn fence(&self, stream: &str, producer: &str) -> Result<Answer, Status> {
        self.append(stream.to_owned(), record::Kind::Fence(producer.to_owned()))
            .await
    }
}
