//! The `Queries` service: registering, changing and showing queries, and subscribing to them.
//!
//! A registration has three steps. `served_streams` settles which streams a text means, [`Api::enrol`] parses and
//! commits it, and `warnings` works out what to warn the caller of.

use super::Api;
use super::convert::first_time;
use super::subscribe::Responses;
use super::subscribe_all::AllResponses;
use crate::catalogue::{check_count, enrol};
use gridtide_model::Millis;
use gridtide_proto::MIRROR_PREFIX;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Enrolment, Names};
use gridtide_proto::v1::queries_server::Queries;
use gridtide_proto::v1::*;
use std::sync::PoisonError;
use tonic::{Request, Response, Status};

/// Why queries are being enrolled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enrolling {
    Register,
    /// The queries are registered with results from this time on, which is in the past.
    Backtest(Millis),
    Replace,
    /// A subscriber has brought the query, which lasts only while it is subscribed to.
    Tie,
}

impl Api {
    /// Parses queries and commits them. A text that cannot be read never reaches the log, where a later version of
    /// gridtide might read it differently.
    pub(super) async fn enrol(&self, queries: Vec<QueryDefinition>, purpose: Enrolling) -> Result<(), Status> {
        let is_tied = purpose == Enrolling::Tie;
        let queries = self.fit_to_columns(queries).await?;
        let registry = self.look(|overview| Ok(overview.registry.clone())).await?;
        let turns = if is_tied {
            &self.turns.tying
        } else {
            &self.turns.registering
        };
        let recogniser = if is_tied {
            self.tied_recogniser.clone()
        } else {
            self.recogniser.clone()
        };
        let parse = move || {
            let mut recogniser = recogniser.lock().unwrap_or_else(PoisonError::into_inner);
            enrol(queries, is_tied, &registry, &mut recogniser)
        };
        let parsed = turns.run(parse).await??;
        let enrolment = Enrolment {
            replaces: purpose == Enrolling::Replace,
            since: if let Enrolling::Backtest(since) = purpose {
                Some(since.0)
            } else {
                None
            },
            max_queries: Some(self.limits.max_queries),
            max_bytes: Some(self.limits.max_query_bytes),
            ..parsed
        };
        let _tying = if is_tied { Some(self.tying.read().await) } else { None };
        self.change(Kind::Enrol(enrolment)).await
    }

    /// Registers or replaces a caller's queries, and returns their warnings.
    async fn enrol_and_warn(
        &self,
        queries: Vec<QueryDefinition>,
        base_url: String,
        purpose: Enrolling,
    ) -> Result<Vec<String>, Status> {
        check_count(queries.len())?;
        let names = queries.iter().map(|query| query.name.clone()).collect();
        let queries = self.name_made_streams(queries, base_url).await?;
        self.enrol(queries, purpose).await?;
        self.warnings_of_all(names).await
    }
}

/// Checks the names of the queries that a caller wants to change. The queries that serve mirrors are hidden from users.
fn checked_names(names: Vec<String>) -> Result<Names, Status> {
    check_count(names.len())?;
    match names.iter().find(|name| name.starts_with(MIRROR_PREFIX)) {
        Some(name) => Err(Status::not_found(format!("there is no query {name:?}"))),
        None => Ok(Names { names }),
    }
}

#[tonic::async_trait]
impl Queries for Api {
    async fn register(&self, request: Request<RegisterRequest>) -> Result<Response<RegisterResponse>, Status> {
        let request = request.into_inner();
        let purpose = match first_time(request.from_time)? {
            Some(since) => Enrolling::Backtest(since),
            None if request.start() == Start::Oldest => Enrolling::Backtest(Millis::NEVER),
            None => Enrolling::Register,
        };
        let warnings = self.enrol_and_warn(request.queries, request.base_url, purpose).await?;
        Ok(Response::new(RegisterResponse { warnings }))
    }

    async fn replace(&self, request: Request<ReplaceRequest>) -> Result<Response<ReplaceResponse>, Status> {
        let queries = request.into_inner().queries;
        let warnings = self.enrol_and_warn(queries, String::new(), Enrolling::Replace).await?;
        Ok(Response::new(ReplaceResponse { warnings }))
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Result<Response<PauseResponse>, Status> {
        let names = checked_names(request.into_inner().names)?;
        self.change(Kind::Pause(names)).await?;
        Ok(Response::new(PauseResponse {}))
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Result<Response<ResumeResponse>, Status> {
        let names = checked_names(request.into_inner().names)?;
        self.change(Kind::Resume(names.clone())).await?;
        let warnings = self.warnings_of_all(names.names).await?;
        Ok(Response::new(ResumeResponse { warnings }))
    }

    async fn remove(&self, request: Request<RemoveRequest>) -> Result<Response<RemoveResponse>, Status> {
        let names = checked_names(request.into_inner().names)?;
        self.change(Kind::Remove(names)).await?;
        Ok(Response::new(RemoveResponse {}))
    }

    async fn get_query(&self, request: Request<GetQueryRequest>) -> Result<Response<Query>, Status> {
        let name = request.into_inner().name;
        let mut query = self.look(move |overview| overview.query(&name)).await?;
        query.warnings = self.warnings_of(&query.name).await?;
        Ok(Response::new(query))
    }

    async fn list_queries(
        &self,
        request: Request<ListQueriesRequest>,
    ) -> Result<Response<ListQueriesResponse>, Status> {
        self.look(move |overview| Ok(overview.queries(request.get_ref())))
            .await
            .map(Response::new)
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Result<Response<ExplainResponse>, Status> {
        let name = request.into_inner().name;
        let plan = self.look(move |overview| overview.explain(&name)).await?;
        Ok(Response::new(ExplainResponse { plan }))
    }

    type SubscribeStream = Responses;

    async fn subscribe(&self, request: Request<SubscribeRequest>) -> Result<Response<Responses>, Status> {
        self.subscribe_each(vec![request.into_inner()]).map(Response::new)
    }

    type SubscribeAllStream = AllResponses;

    async fn subscribe_all(&self, request: Request<SubscribeAllRequest>) -> Result<Response<AllResponses>, Status> {
        self.subscribe_to_prefix(request.into_inner()).map(Response::new)
    }

    type SubscribeManyStream = Responses;

    async fn subscribe_many(&self, request: Request<SubscribeManyRequest>) -> Result<Response<Responses>, Status> {
        self.subscribe_each(request.into_inner().subscriptions)
            .map(Response::new)
    }
}
