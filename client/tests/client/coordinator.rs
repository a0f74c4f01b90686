//! A coordinator with one stream and a few results. It numbers events as a real stream does.

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream, StreamExt};
use gridtide_client::v1::*;
use gridtide_client::{Client, Code};
use std::collections::{BTreeMap, VecDeque};
use std::future::{Ready, ready};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use tonic::codegen::Service;
use tonic::server::Grpc;
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

/// A batch that has this event is refused.
pub const UNREADABLE: &str = "unreadable";
/// This event is rejected, and the rest of its batch is taken.
pub const LATE: &str = "late";
/// The cursors of every query's results.
pub const CURSORS: [&str; 3] = ["1", "2", "3"];

/// What happens to the next batch, result or unary call.
#[derive(Clone, Copy)]
pub enum Fate {
    Served,
    Fails(Code),
    /// The call takes effect, but the caller gets UNAVAILABLE.
    AnswerLost,
}

#[derive(Default)]
pub struct World {
    pub fates: VecDeque<Fate>,
    pub events: Vec<String>,
    /// The next offset of each producer.
    pub producers: BTreeMap<String, u64>,
    pub tied_queries: usize,
    pub updates: usize,
    pub graphs: Vec<String>,
    /// The addresses of other coordinators.
    pub others: Vec<String>,
}

impl World {
    fn serve<T>(&mut self, work: impl FnOnce(&mut World) -> Result<T, Status>) -> Result<T, Status> {
        match self.fates.pop_front().unwrap_or(Fate::Served) {
            Fate::Served => work(self),
            Fate::Fails(code) => Err(Status::new(code, "as planned")),
            Fate::AnswerLost => work(self).and(Err(Status::unavailable("the answer is lost"))),
        }
    }

    /// A trip is known by its medallion, and each word of a document is an event.
    fn publish(&mut self, batch: PublishRequest) -> Result<PublishResponse, Status> {
        let mut events: Vec<String> = batch.trips.into_iter().map(|trip| trip.medallion).collect();
        for document in batch.rdf.into_iter().filter_map(|events| events.document) {
            events.extend(document.text.split(' ').map(str::to_owned));
        }
        if events.iter().any(|event| event == UNREADABLE) {
            return Err(Status::invalid_argument("an event is unreadable"));
        }
        let next = self.producers.entry(batch.producer).or_default();
        if batch.offset > *next {
            return Err(Status::aborted("the batch leaves a gap"));
        }
        let mut rejections = Vec::new();
        for (offset, event) in (batch.offset..).zip(events) {
            if offset < *next {
                continue;
            }
            *next += 1;
            if event == LATE {
                rejections.push(Rejection {
                    offset,
                    ..Rejection::default()
                });
            } else {
                self.events.push(event);
            }
        }
        let producer = Some(Producer {
            offset: *next,
            ..Producer::default()
        });
        Ok(PublishResponse {
            position: self.events.len() as u64,
            rejections,
            producer,
            ..PublishResponse::default()
        })
    }
}

/// One method of a service.
struct Method<In, Out>(Box<dyn FnMut(In) -> Result<Out, Status> + Send>);

/// A stream of answers. A bare boxed stream would keep the compiler from proving that a call is `Send`.
struct Messages<T>(BoxStream<'static, Result<T, Status>>);

impl<T> futures_util::Stream for Messages<T> {
    type Item = Result<T, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl<In, Out> Service<tonic::Request<In>> for Method<In, Out> {
    type Response = tonic::Response<Out>;
    type Error = Status;
    type Future = Ready<Result<Self::Response, Status>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: tonic::Request<In>) -> Self::Future {
        ready(self.0(request.into_inner()).map(tonic::Response::new))
    }
}

#[derive(Clone)]
pub struct Coordinator {
    pub address: String,
    world: Arc<Mutex<World>>,
}

impl Coordinator {
    /// The coordinator serves until the test's runtime ends.
    pub async fn start(fates: &[Fate]) -> Coordinator {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let world = World {
            fates: fates.iter().copied().collect(),
            ..World::default()
        };
        let coordinator = Coordinator {
            address: listener.local_addr().unwrap().to_string(),
            world: Arc::new(Mutex::new(world)),
        };
        let routes = axum::Router::new().fallback(answer).with_state(coordinator.clone());
        let connections = tonic::transport::server::TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(
            tonic::transport::Server::builder()
                .add_routes(routes.into())
                .serve_with_incoming(connections),
        );
        coordinator
    }

    pub fn client(&self) -> Client {
        Client::new([&self.address]).unwrap()
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn events(&self) -> String {
        self.world().events.join(" ")
    }

    async fn unary<In, Out>(&self, call: Request, work: fn(&mut World, In) -> Result<Out, Status>) -> Response
    where
        In: prost::Message + Default + 'static,
        Out: prost::Message + 'static,
    {
        let coordinator = self.clone();
        let service = Method(Box::new(move |request: In| work(&mut coordinator.world(), request)));
        Grpc::new(ProstCodec::<Out, In>::default())
            .unary(service, call)
            .await
            .into_response()
    }

    /// Answers with a message for each cursor after the one that `begin` finds in the request.
    async fn results<In, Out>(
        &self,
        call: Request,
        begin: fn(&mut World, In) -> String,
        message: fn(&str) -> Out,
    ) -> Response
    where
        In: prost::Message + Default + 'static,
        Out: prost::Message + 'static,
    {
        let coordinator = self.clone();
        let service: Method<In, Messages<Out>> = Method(Box::new(move |request| {
            let after = begin(&mut coordinator.world(), request);
            let coordinator = coordinator.clone();
            let cursors = stream::iter(CURSORS.map(str::to_owned)).filter(move |cursor| ready(*cursor > after));
            Ok(Messages(
                cursors
                    .map(move |cursor| coordinator.world().serve(|_| Ok(message(&cursor))))
                    .boxed(),
            ))
        }));
        let mut grpc = Grpc::new(ProstCodec::<Out, In>::default());
        grpc.server_streaming(service, call).await.into_response()
    }

    async fn publish_many(&self, call: Request) -> Response {
        let coordinator = self.clone();
        let service: Method<Streaming<PublishRequest>, Messages<PublishResponse>> = Method(Box::new(move |batches| {
            let coordinator = coordinator.clone();
            Ok(Messages(
                batches
                    .map(move |batch| coordinator.world().serve(|world| world.publish(batch?)))
                    .boxed(),
            ))
        }));
        let mut grpc = Grpc::new(ProstCodec::<PublishResponse, PublishRequest>::default());
        grpc.streaming(service, call).await.into_response()
    }
}

fn result(cursor: &str) -> SubscribeResponse {
    SubscribeResponse {
        query: "q".into(),
        cursor: cursor.into(),
        end: CURSORS[2].into(),
        ..Default::default()
    }
}

fn status(world: &mut World, _: GetStatusRequest) -> Result<ClusterStatus, Status> {
    let node = |address: &String| Node {
        address: address.clone(),
        role: Role::Coordinator.into(),
        alive: true,
        ..Node::default()
    };
    Ok(ClusterStatus {
        nodes: world.others.iter().map(node).collect(),
        ..ClusterStatus::default()
    })
}

fn producer(world: &mut World, request: GetProducerRequest) -> Result<Producer, Status> {
    Ok(Producer {
        offset: world.producers.get(&request.producer).copied().unwrap_or(0),
        ..Producer::default()
    })
}

fn stream(world: &mut World, _: GetStreamRequest) -> Result<Stream, Status> {
    Ok(Stream {
        position: world.events.len() as u64,
        ..Stream::default()
    })
}

fn graphs(world: &mut World, _: ListGraphsRequest) -> Result<ListGraphsResponse, Status> {
    let graphs = world
        .graphs
        .iter()
        .map(|iri| Graph {
            iri: iri.clone(),
            ..Graph::default()
        })
        .collect();
    Ok(ListGraphsResponse { graphs })
}

fn update_graphs(world: &mut World, _: UpdateGraphsRequest) -> Result<UpdateGraphsResponse, Status> {
    world.serve(|world| {
        world.updates += 1;
        Ok(UpdateGraphsResponse::default())
    })
}

fn remove_graph(world: &mut World, request: RemoveGraphRequest) -> Result<RemoveGraphResponse, Status> {
    world.serve(|world| match world.graphs.pop_if(|iri| *iri == request.iri) {
        Some(_) => Ok(RemoveGraphResponse {}),
        None => Err(Status::not_found("there is no such graph")),
    })
}

/// The queries `a` and `b`, on a page each.
fn queries(world: &mut World, request: ListQueriesRequest) -> Result<ListQueriesResponse, Status> {
    let (name, next) = if request.page_token.is_empty() {
        ("a", "b")
    } else {
        ("b", "")
    };
    let queries = vec![Query {
        name: name.into(),
        ..Query::default()
    }];
    world.serve(|_| {
        Ok(ListQueriesResponse {
            queries,
            next_page_token: next.into(),
        })
    })
}

async fn answer(State(coordinator): State<Coordinator>, call: Request) -> Response {
    let method = call.uri().path().rsplit('/').next().unwrap().to_owned();
    match method.as_str() {
        "GetStatus" => coordinator.unary(call, status).await,
        "GetProducer" => coordinator.unary(call, producer).await,
        "GetStream" => coordinator.unary(call, stream).await,
        "ListGraphs" => coordinator.unary(call, graphs).await,
        "UpdateGraphs" => coordinator.unary(call, update_graphs).await,
        "RemoveGraph" => coordinator.unary(call, remove_graph).await,
        "ListQueries" => coordinator.unary(call, queries).await,
        "PublishMany" => coordinator.publish_many(call).await,
        "Subscribe" => {
            let begin = |world: &mut World, request: SubscribeRequest| {
                world.tied_queries += usize::from(!request.text.is_empty());
                request.after
            };
            coordinator.results(call, begin, result).await
        }
        "SubscribeAll" => {
            let begin =
                |_: &mut World, mut request: SubscribeAllRequest| request.after.remove("group").unwrap_or_default();
            let message = |cursor: &str| SubscribeAllResponse {
                responses: vec![result(cursor)],
                cursors: [("group".to_owned(), cursor.to_owned())].into(),
            };
            coordinator.results(call, begin, message).await
        }
        _ => panic!("no test calls {method}"),
    }
}
