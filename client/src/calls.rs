//! The calls that have one answer. `gridtide/v1/*.proto` says what each does.

use crate::{Client, Code, Error};
use gridtide_proto::MAX_RESPONSE_BYTES;
use gridtide_proto::v1::cluster_client::ClusterClient;
use gridtide_proto::v1::connectors_client::ConnectorsClient;
use gridtide_proto::v1::graphs_client::GraphsClient;
use gridtide_proto::v1::queries_client::QueriesClient;
use gridtide_proto::v1::streams_client::StreamsClient;
use gridtide_proto::v1::tables_client::TablesClient;
use gridtide_proto::v1::users_client::UsersClient;
use gridtide_proto::v1::*;

macro_rules! call {
    ($client:expr, $service:ident . $method:ident ($request:expr)) => {{
        let request = &$request;
        $client
            .call(|channel| async move {
                $service::new(channel)
                    .max_decoding_message_size(MAX_RESPONSE_BYTES)
                    .$method(request.clone())
                    .await
            })
            .await
    }};
}

/// A removal may succeed and lose its answer. If what it names was there before, finding nothing means it is done.
fn removed<T>(outcome: Result<T, Error>, was_there: bool) -> Result<(), Error> {
    match outcome {
        Err(error) if !was_there || error.code() != Code::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// For the calls that do not return their warnings.
fn log_warnings(warnings: &[String]) {
    for warning in warnings {
        tracing::warn!("{warning}");
    }
}

fn owned(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| name.as_ref().to_owned()).collect()
}

/// A list of queries that is fetched a page at a time. See [`Client::query_pages`].
pub struct QueryPages<'a> {
    client: &'a Client,
    request: Option<ListQueriesRequest>,
}

impl QueryPages<'_> {
    /// The next page, or None after the last.
    pub async fn next(&mut self) -> Result<Option<Vec<Query>>, Error> {
        let Some(request) = self.request.clone() else {
            return Ok(None);
        };
        let ListQueriesResponse {
            queries,
            next_page_token: page_token,
        } = self.client.query_page(request.clone()).await?;
        self.request = (!page_token.is_empty()).then_some(ListQueriesRequest { page_token, ..request });
        Ok(Some(queries))
    }
}

impl Client {
    /// Founds a cluster on the coordinators that this client was given, unless there is one.
    pub async fn init(&self) -> Result<InitResponse, Error> {
        let addresses = self.addresses();
        // The one that is called knows itself, perhaps by an address that only it can use.
        let coordinators = if addresses.len() > 1 { addresses } else { Vec::new() };
        call!(self, ClusterClient.init(InitRequest { coordinators }))
    }

    /// The cluster's nodes and streams, as its leader sees them.
    pub async fn status(&self) -> Result<ClusterStatus, Error> {
        call!(self, ClusterClient.get_status(GetStatusRequest {}))
    }

    /// Starts to drain the node with this id or address. [`Client::status`] shows when it is done.
    pub async fn drain_node(&self, node: &str) -> Result<Node, Error> {
        call!(
            self,
            ClusterClient.drain_node(DrainNodeRequest { node: node.to_owned() })
        )
    }

    /// Forgets the dead or drained node with this id or address. Its folder cannot rejoin.
    pub async fn remove_node(&self, node: &str) -> Result<(), Error> {
        let was_there = self
            .status()
            .await?
            .nodes
            .iter()
            .any(|known| known.id == node || known.address == node);
        removed(
            call!(
                self,
                ClusterClient.remove_node(RemoveNodeRequest { node: node.to_owned() })
            ),
            was_there,
        )
    }

    /// Registers a standing query. Repeating that is harmless, but a name that a different query has is refused with
    /// [`Code::AlreadyExists`]. Warnings are logged through `tracing`.
    pub async fn register(&self, name: &str, text: &str) -> Result<(), Error> {
        self.register_all(vec![QueryDefinition {
            name: name.to_owned(),
            text: text.to_owned(),
        }])
        .await
    }

    /// Registers up to 10,000 queries, all or none. Warnings are logged through `tracing`.
    pub async fn register_all(&self, queries: Vec<QueryDefinition>) -> Result<(), Error> {
        let response = self
            .register_with(RegisterRequest {
                queries,
                ..RegisterRequest::default()
            })
            .await?;
        log_warnings(&response.warnings);
        Ok(())
    }

    /// Registers queries, and returns the warnings that [`Client::register`] only logs.
    pub async fn register_with(&self, request: RegisterRequest) -> Result<RegisterResponse, Error> {
        call!(self, QueriesClient.register(request))
    }

    /// Gives a query a new text over the same streams. Its subscriptions and cursors go on.
    pub async fn replace(&self, name: &str, text: &str) -> Result<(), Error> {
        let queries = vec![QueryDefinition {
            name: name.to_owned(),
            text: text.to_owned(),
        }];
        log_warnings(&self.replace_with(ReplaceRequest { queries }).await?.warnings);
        Ok(())
    }

    /// Replaces queries, and returns the warnings that [`Client::replace`] only logs.
    pub async fn replace_with(&self, request: ReplaceRequest) -> Result<ReplaceResponse, Error> {
        call!(self, QueriesClient.replace(request))
    }

    /// Pauses queries. A paused query emits nothing and costs nothing.
    pub async fn pause(&self, names: &[impl AsRef<str>]) -> Result<(), Error> {
        call!(self, QueriesClient.pause(PauseRequest { names: owned(names) })).map(drop)
    }

    /// Resumes paused queries. Each fills its windows from the stream's log, and goes on from the log's present end.
    pub async fn resume(&self, names: &[impl AsRef<str>]) -> Result<(), Error> {
        log_warnings(&self.resume_with(ResumeRequest { names: owned(names) }).await?.warnings);
        Ok(())
    }

    /// Resumes queries, and returns the warnings that [`Client::resume`] only logs.
    pub async fn resume_with(&self, request: ResumeRequest) -> Result<ResumeResponse, Error> {
        call!(self, QueriesClient.resume(request))
    }

    /// Removes queries, all or none.
    pub async fn remove(&self, names: &[impl AsRef<str>]) -> Result<(), Error> {
        let Some(first) = names.first().map(AsRef::as_ref) else {
            return Ok(());
        };
        self.query(first).await?;
        let outcome = call!(self, QueriesClient.remove(RemoveRequest { names: owned(names) }));
        // All go or none, so the first tells which.
        let has_gone = outcome.is_err()
            && self
                .query(first)
                .await
                .is_err_and(|error| error.code() == Code::NotFound);
        removed(outcome, has_gone)
    }

    /// A query's text, state and cursor.
    pub async fn query(&self, name: &str) -> Result<Query, Error> {
        call!(self, QueriesClient.get_query(GetQueryRequest { name: name.to_owned() }))
    }

    /// Every query whose name starts with `prefix`, in order of name.
    pub async fn queries(&self, prefix: &str) -> Result<Vec<Query>, Error> {
        let mut queries = Vec::new();
        let mut pages = self.query_pages(prefix);
        while let Some(page) = pages.next().await? {
            queries.extend(page);
        }
        Ok(queries)
    }

    /// The queries whose names start with `prefix`, a page at a time. Prefer this where there may be very many.
    pub fn query_pages(&self, prefix: &str) -> QueryPages<'_> {
        QueryPages {
            client: self,
            request: Some(ListQueriesRequest {
                prefix: prefix.to_owned(),
                ..ListQueriesRequest::default()
            }),
        }
    }

    /// One page of queries. Its `next_page_token` asks for the next.
    pub async fn query_page(&self, request: ListQueriesRequest) -> Result<ListQueriesResponse, Error> {
        call!(self, QueriesClient.list_queries(request))
    }

    /// A query's plan and placement, as text for people.
    pub async fn explain(&self, name: &str) -> Result<String, Error> {
        call!(self, QueriesClient.explain(ExplainRequest { name: name.to_owned() })).map(|response| response.plan)
    }

    /// Makes a stream. [`Code::AlreadyExists`] if it was created before with other settings.
    pub async fn create_stream(&self, name: &str, settings: StreamSettings) -> Result<Stream, Error> {
        call!(
            self,
            StreamsClient.create_stream(CreateStreamRequest {
                name: name.to_owned(),
                settings: Some(settings)
            })
        )
    }

    /// Changes the settings that are given, and makes the stream if there is none.
    pub async fn update_stream(&self, name: &str, settings: StreamSettings) -> Result<Stream, Error> {
        call!(
            self,
            StreamsClient.update_stream(UpdateStreamRequest {
                name: name.to_owned(),
                settings: Some(settings)
            })
        )
    }

    /// A stream's settings, position and counts.
    pub async fn stream(&self, name: &str) -> Result<Stream, Error> {
        call!(
            self,
            StreamsClient.get_stream(GetStreamRequest { name: name.to_owned() })
        )
    }

    /// A stream's settings, or the defaults that it would come into being with.
    pub async fn stream_settings(&self, name: &str) -> Result<StreamSettings, Error> {
        match self.stream(name).await {
            Err(error) if error.code() == Code::NotFound => Ok(StreamSettings::defaults()),
            stream => Ok(stream?.settings.unwrap_or_default()),
        }
    }

    /// Every stream.
    pub async fn streams(&self) -> Result<Vec<Stream>, Error> {
        call!(self, StreamsClient.list_streams(ListStreamsRequest {})).map(|response| response.streams)
    }

    /// Where a stream's latest trips were, and its latest rejections. This is for people, and a restart may empty it.
    pub async fn activity(&self, stream: &str) -> Result<Activity, Error> {
        call!(
            self,
            StreamsClient.get_activity(GetActivityRequest {
                stream: stream.to_owned()
            })
        )
    }

    /// Empties the windows on a stream and frees its clock. The queries stay.
    pub async fn reset_stream(&self, name: &str) -> Result<Stream, Error> {
        call!(
            self,
            StreamsClient.reset_stream(ResetStreamRequest { name: name.to_owned() })
        )
    }

    /// Deletes a stream and its log. [`Code::FailedPrecondition`] while a query or a connector uses the stream.
    pub async fn remove_stream(&self, name: &str) -> Result<(), Error> {
        self.remove_stream_as(RemoveStreamRequest {
            name: name.to_owned(),
            when_unused: false,
        })
        .await
    }

    /// Removes a stream now, or with the last query that uses it.
    pub async fn remove_stream_when_unused(&self, name: &str) -> Result<(), Error> {
        self.remove_stream_as(RemoveStreamRequest {
            name: name.to_owned(),
            when_unused: true,
        })
        .await
    }

    async fn remove_stream_as(&self, request: RemoveStreamRequest) -> Result<(), Error> {
        self.stream(&request.name).await?;
        removed(call!(self, StreamsClient.remove_stream(request)), true)
    }

    /// Makes a static graph, or replaces its triples.
    pub async fn put_graph(&self, iri: &str, document: RdfDocument) -> Result<Graph, Error> {
        call!(
            self,
            GraphsClient.put_graph(PutGraphRequest {
                iri: iri.to_owned(),
                document: Some(document),
                ..Default::default()
            })
        )
    }

    /// Puts a graph that is in the compact form of `PutGraphRequest.packed_triples`.
    pub async fn put_packed_graph(&self, iri: &str, packed: Vec<u8>) -> Result<Graph, Error> {
        call!(
            self,
            GraphsClient.put_graph(PutGraphRequest {
                iri: iri.to_owned(),
                document: None,
                packed_triples: packed.into()
            })
        )
    }

    /// Sends one part of a graph of any size, as `gridtide graph put` does. Sending a part again does no harm.
    pub async fn put_graph_part(&self, part: PutGraphPartRequest) -> Result<Graph, Error> {
        call!(self, GraphsClient.put_graph_part(part))
    }

    /// Every static graph, with its size.
    pub async fn graphs(&self) -> Result<Vec<Graph>, Error> {
        call!(self, GraphsClient.list_graphs(ListGraphsRequest {})).map(|response| response.graphs)
    }

    /// Answers a SPARQL query over the static graphs, once. Without `FROM`, the default graph is the union of all.
    pub async fn query_graphs(&self, query: &str) -> Result<QueryGraphsResponse, Error> {
        self.query_graphs_with(QueryGraphsRequest {
            query: query.to_owned(),
            ..Default::default()
        })
        .await
    }

    /// As [`Client::query_graphs`], over the graphs that the request names.
    pub async fn query_graphs_with(&self, request: QueryGraphsRequest) -> Result<QueryGraphsResponse, Error> {
        if !request.default_graph_uris.is_empty() || !request.named_graph_uris.is_empty() {
            self.check_takes_graphs().await?;
        }
        call!(self, GraphsClient.query_graphs(request))
    }

    /// A coordinator of protocol 1 would pass over the graphs that a request names, and work on all.
    async fn check_takes_graphs(&self) -> Result<(), Error> {
        let is_old = |node: &&Node| node.role() == Role::Coordinator && node.alive && node.protocol < 2;
        match self.status().await?.nodes.iter().find(is_old) {
            Some(node) => Err(Error::Status(Box::new(tonic::Status::failed_precondition(format!(
                "a request can name its graphs only once every coordinator is upgraded, and {} is not",
                node.id
            ))))),
            None => Ok(()),
        }
    }

    /// Applies all of a SPARQL Update to the static graphs, or none of it. An update is not always harmless to repeat,
    /// so it is sent once: after [`Code::Unavailable`] it may or may not have been applied.
    pub async fn update_graphs(&self, update: &str) -> Result<UpdateGraphsResponse, Error> {
        self.update_graphs_with(UpdateGraphsRequest {
            update: update.to_owned(),
            ..Default::default()
        })
        .await
    }

    /// As [`Client::update_graphs`], over the graphs that the request names.
    pub async fn update_graphs_with(&self, request: UpdateGraphsRequest) -> Result<UpdateGraphsResponse, Error> {
        if !request.using_graph_uris.is_empty() || !request.using_named_graph_uris.is_empty() {
            self.check_takes_graphs().await?;
        }
        self.graphs().await?;
        let once = self.clone().retry_for(std::time::Duration::ZERO);
        call!(once, GraphsClient.update_graphs(request))
    }

    /// Deletes a static graph. [`Code::FailedPrecondition`] while a query reads it.
    pub async fn remove_graph(&self, iri: &str) -> Result<(), Error> {
        let was_there = self.graphs().await?.iter().any(|graph| graph.iri == iri);
        removed(
            call!(
                self,
                GraphsClient.remove_graph(RemoveGraphRequest { iri: iri.to_owned() })
            ),
            was_there,
        )
    }

    /// Makes a table of the bytes of a file of GeoJSON, CSV or Parquet, or replaces its rows.
    pub async fn put_table(&self, name: &str, file: Vec<u8>) -> Result<PutTableResponse, Error> {
        self.put_table_with(PutTableRequest {
            name: name.to_owned(),
            file: file.into(),
            ..PutTableRequest::default()
        })
        .await
    }

    /// As [`Client::put_table`]. Adding rows is not harmless to repeat, so such a request is sent once: after
    /// [`Code::Unavailable`] the rows may or may not have been added.
    pub async fn put_table_with(&self, request: PutTableRequest) -> Result<PutTableResponse, Error> {
        if !request.append {
            return call!(self, TablesClient.put_table(request));
        }
        self.tables().await?;
        let once = self.clone().retry_for(std::time::Duration::ZERO);
        call!(once, TablesClient.put_table(request))
    }

    /// Sends one part of a table of any size. The table changes with the last part, whose answer describes it.
    pub async fn put_table_part(&self, part: PutTablePartRequest) -> Result<Table, Error> {
        call!(self, TablesClient.put_table_part(part))
    }

    /// All static tables, in order of name.
    pub async fn tables(&self) -> Result<Vec<Table>, Error> {
        call!(self, TablesClient.list_tables(ListTablesRequest {})).map(|response| response.tables)
    }

    /// A table with its rows.
    pub async fn table(&self, request: GetTableRequest) -> Result<GetTableResponse, Error> {
        call!(self, TablesClient.get_table(request))
    }

    /// Deletes a table. [`Code::FailedPrecondition`] while a query or a stream reads it.
    pub async fn remove_table(&self, name: &str) -> Result<(), Error> {
        let was_there = self.tables().await?.iter().any(|table| table.name == name);
        let request = RemoveTableRequest { name: name.to_owned() };
        removed(call!(self, TablesClient.remove_table(request)), was_there)
    }

    /// Adds a connector, or returns the equal one that is there. `from` is where a new observer begins: `now`, `start`
    /// or a cursor.
    pub async fn add_connector(&self, kind: connector::Kind, from: &str) -> Result<Connector, Error> {
        let connector = Some(Connector {
            kind: Some(kind),
            ..Connector::default()
        });
        call!(
            self,
            ConnectorsClient.add_connector(AddConnectorRequest {
                connector,
                from: from.to_owned()
            })
        )
    }

    /// A connector, with its status.
    pub async fn connector(&self, id: &str) -> Result<Connector, Error> {
        call!(
            self,
            ConnectorsClient.get_connector(GetConnectorRequest { id: id.to_owned() })
        )
    }

    /// Every connector that `request` asks for, from all pages.
    pub async fn connectors(&self, mut request: ListConnectorsRequest) -> Result<Vec<Connector>, Error> {
        let mut connectors = Vec::new();
        loop {
            let page = call!(self, ConnectorsClient.list_connectors(request))?;
            connectors.extend(page.connectors);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(connectors);
            }
        }
    }

    /// Removes a connector, and deletes the queue that was made for it, if one was.
    pub async fn remove_connector(&self, id: &str) -> Result<(), Error> {
        self.connector(id).await?;
        removed(
            call!(
                self,
                ConnectorsClient.remove_connector(RemoveConnectorRequest { id: id.to_owned() })
            ),
            true,
        )
    }

    /// Adds up to 10,000 users, all or none, and returns their tokens.
    pub async fn add_users(&self, users: Vec<User>) -> Result<Vec<String>, Error> {
        let request = AddUsersRequest {
            users,
            request_id: rand::random::<u64>().max(1),
        };
        call!(self, UsersClient.add_users(request)).map(|response| response.tokens)
    }

    /// Changes a user's quotas, grants or token.
    pub async fn update_user(&self, request: UpdateUserRequest) -> Result<UpdateUserResponse, Error> {
        call!(self, UsersClient.update_user(request))
    }

    /// A user's quotas and grants.
    pub async fn user(&self, name: &str) -> Result<User, Error> {
        call!(self, UsersClient.get_user(GetUserRequest { name: name.to_owned() }))
    }

    /// Every user whose name begins with `prefix`, in order of name.
    pub async fn users(&self, prefix: &str) -> Result<Vec<User>, Error> {
        let mut request = ListUsersRequest {
            prefix: prefix.to_owned(),
            page_token: String::new(),
        };
        let mut users = Vec::new();
        loop {
            let page = call!(self, UsersClient.list_users(request))?;
            users.extend(page.users);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return Ok(users);
            }
        }
    }

    /// Removes up to 10,000 users, with their queries and observers.
    pub async fn remove_users(&self, names: &[impl AsRef<str>]) -> Result<(), Error> {
        let request = RemoveUsersRequest { names: owned(names) };
        call!(self, UsersClient.remove_users(request)).map(drop)
    }

    /// How far a producer has come on a stream.
    pub async fn producer(&self, stream: &str, producer: &str) -> Result<Producer, Error> {
        call!(
            self,
            StreamsClient.get_producer(GetProducerRequest {
                stream: stream.to_owned(),
                producer: producer.to_owned()
            })
        )
    }
}
