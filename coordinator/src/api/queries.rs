//! The `Queries` service: registering, changing and showing queries, and subscribing to them.
//!
//! A registration has three steps. `served_streams` settles which streams a text means, [`Api::enrol`] parses and
//! commits it, and `warnings` works out what to warn the caller of.

use super::Api;
use super::access::Access;
use super::convert::first_time;
use super::subscribe::Responses;
use super::subscribe_all::AllResponses;
use crate::catalogue::{TemplateForm, check_count, enrol, find_stream};
use gridtide_model::Millis;
use gridtide_node::shell::Turns;
use gridtide_plans::Recogniser;
use gridtide_proto::MIRROR_PREFIX;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Enrolment, Names};
use gridtide_proto::v1::queries_server::Queries;
use gridtide_proto::v1::*;
use std::sync::{Arc, Mutex, PoisonError};
use tonic::{Code, Request, Response, Status};

/// Why queries are being enrolled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enrolling {
    Register,
    /// The first results of the queries have the matches that are in their windows already.
    IncludeExisting,
    /// The queries are registered with results from this time on, which is in the past.
    Backtest(Millis),
    Replace,
    /// A subscriber has brought the query, which lasts only while it is subscribed to.
    Tie,
}

impl Api {
    /// Parses queries and commits them. A text that cannot be read never reaches the log, where a later version of
    /// gridtide might read it differently.
    pub(super) async fn enrol(
        &self,
        queries: Vec<QueryDefinition>,
        purpose: Enrolling,
        access: &Access,
    ) -> Result<(), Status> {
        let (turns, recogniser) = self.readers_for(purpose);
        let queries = self.check_users_texts(queries, access, turns, recogniser).await?;
        let queries = Arc::new(self.fit_to_columns(queries).await?);
        let may_get_own_groups = matches!(purpose, Enrolling::Backtest(_) | Enrolling::IncludeExisting);
        if !may_get_own_groups {
            match self
                .parse_and_commit(queries.clone(), purpose, TemplateForm::ByIds)
                .await
            {
                Err(status) if status.code() == Code::Aborted => {}
                outcome => return outcome,
            }
        }
        self.parse_and_commit(queries, purpose, TemplateForm::InFull).await
    }

    /// The turns in which texts are read for a purpose, and the recogniser that reads them.
    fn readers_for(&self, purpose: Enrolling) -> (&Turns, Arc<Mutex<Recogniser>>) {
        if purpose == Enrolling::Tie {
            (&self.turns.tying, self.tied_recogniser.clone())
        } else {
            (&self.turns.registering, self.recogniser.clone())
        }
    }

    /// Makes an enrolment of queries that have been checked, and commits it.
    async fn parse_and_commit(
        &self,
        queries: Arc<Vec<QueryDefinition>>,
        purpose: Enrolling,
        form: TemplateForm,
    ) -> Result<(), Status> {
        let (turns, recogniser) = self.readers_for(purpose);
        let registry = self.look(|overview| Ok(overview.registry.clone())).await?;
        let parse = move || {
            let is_tied = purpose == Enrolling::Tie;
            let mut recogniser = recogniser.lock().unwrap_or_else(PoisonError::into_inner);
            enrol(&queries, is_tied, form, &registry, &mut recogniser)
        };
        let parsed = turns.run(parse).await??;
        let enrolment = Enrolment {
            replaces: purpose == Enrolling::Replace,
            since: match purpose {
                Enrolling::Backtest(since) => Some(since.0),
                _ => None,
            },
            include_existing: purpose == Enrolling::IncludeExisting,
            max_queries: Some(self.limits.max_queries),
            max_memory: Some(self.limits.max_query_bytes),
            ..parsed
        };
        self.change(Kind::Enrol(enrolment)).await
    }

    /// Refuses a user's queries if they read what is not granted, or a stream that naming it would bring into being.
    async fn check_users_texts(
        &self,
        queries: Vec<QueryDefinition>,
        access: &Access,
        turns: &Turns,
        recogniser: Arc<Mutex<Recogniser>>,
    ) -> Result<Vec<QueryDefinition>, Status> {
        if access.user().is_none() {
            return Ok(queries);
        }
        let access = access.clone();
        let check = move || {
            let mut recogniser = recogniser.lock().unwrap_or_else(PoisonError::into_inner);
            let streams = access.granted_streams_of(&queries, &mut recogniser);
            (queries, streams)
        };
        let (queries, streams) = turns.run(check).await?;
        let streams = streams?;
        self.look(move |overview| {
            for stream in &streams {
                find_stream(overview.catalogue, stream)?;
            }
            Ok(queries)
        })
        .await
    }

    /// Registers or replaces a caller's queries, and returns their warnings.
    async fn enrol_and_warn(
        &self,
        queries: Vec<QueryDefinition>,
        base_url: String,
        purpose: Enrolling,
        access: &Access,
    ) -> Result<Vec<String>, Status> {
        check_count(queries.len())?;
        for query in &queries {
            access.check_query(&query.name)?;
        }
        let names = queries.iter().map(|query| query.name.clone()).collect();
        let queries = self.name_made_streams(queries, base_url).await?;
        self.enrol(queries, purpose, access).await?;
        self.warnings_of_all(names).await
    }
}

/// Checks the names of the queries that a caller wants to change. The queries that serve mirrors are hidden from users.
fn checked_names(names: Vec<String>, access: &Access) -> Result<Names, Status> {
    check_count(names.len())?;
    for name in &names {
        access.check_query(name)?;
    }
    match names.iter().find(|name| name.starts_with(MIRROR_PREFIX)) {
        Some(name) => Err(Status::not_found(format!("there is no query {name:?}"))),
        None => Ok(Names { names }),
    }
}

#[tonic::async_trait]
impl Queries for Api {
    async fn register(&self, request: Request<RegisterRequest>) -> Result<Response<RegisterResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let request = request.into_inner();
        let purpose = match first_time(request.from_time)? {
            Some(since) => Enrolling::Backtest(since),
            None if request.start() == Start::Oldest => Enrolling::Backtest(Millis::NEVER),
            None if request.include_existing => Enrolling::IncludeExisting,
            None => Enrolling::Register,
        };
        if request.include_existing && purpose != Enrolling::IncludeExisting {
            return Err(Status::invalid_argument(
                "a query either begins in the past or includes the existing matches; ask for one of them",
            ));
        }
        let warnings = self
            .enrol_and_warn(request.queries, request.base_url, purpose, &access)
            .await?;
        Ok(Response::new(RegisterResponse { warnings }))
    }

    async fn replace(&self, request: Request<ReplaceRequest>) -> Result<Response<ReplaceResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let queries = request.into_inner().queries;
        let warnings = self
            .enrol_and_warn(queries, String::new(), Enrolling::Replace, &access)
            .await?;
        Ok(Response::new(ReplaceResponse { warnings }))
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Result<Response<PauseResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let names = checked_names(request.into_inner().names, &access)?;
        self.change(Kind::Pause(names)).await?;
        Ok(Response::new(PauseResponse {}))
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Result<Response<ResumeResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let names = checked_names(request.into_inner().names, &access)?;
        self.change(Kind::Resume(names.clone())).await?;
        let warnings = self.warnings_of_all(names.names).await?;
        Ok(Response::new(ResumeResponse { warnings }))
    }

    async fn remove(&self, request: Request<RemoveRequest>) -> Result<Response<RemoveResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let names = checked_names(request.into_inner().names, &access)?;
        self.change(Kind::Remove(names)).await?;
        Ok(Response::new(RemoveResponse {}))
    }

    async fn get_query(&self, request: Request<GetQueryRequest>) -> Result<Response<Query>, Status> {
        let access = self.access(request.metadata()).await?;
        let name = request.into_inner().name;
        access.check_query(&name)?;
        let mut query = self.look(move |overview| overview.query(&name)).await?;
        query.warnings = self.warnings_of(&query.name).await?;
        Ok(Response::new(query))
    }

    async fn list_queries(
        &self,
        request: Request<ListQueriesRequest>,
    ) -> Result<Response<ListQueriesResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let mut request = request.into_inner();
        request.prefix = access.narrow(&request.prefix)?;
        self.look(move |overview| Ok(overview.queries(&request)))
            .await
            .map(Response::new)
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Result<Response<ExplainResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let name = request.into_inner().name;
        access.check_query(&name)?;
        let plan = self.look(move |overview| overview.explain(&name)).await?;
        Ok(Response::new(ExplainResponse { plan }))
    }

    type SubscribeStream = Responses;

    async fn subscribe(&self, request: Request<SubscribeRequest>) -> Result<Response<Responses>, Status> {
        let access = self.access(request.metadata()).await?;
        self.subscribe_each(vec![request.into_inner()], access)
            .map(Response::new)
    }

    type SubscribeAllStream = AllResponses;

    async fn subscribe_all(&self, request: Request<SubscribeAllRequest>) -> Result<Response<AllResponses>, Status> {
        let access = self.access(request.metadata()).await?;
        self.subscribe_to_prefix(request.into_inner(), &access)
            .map(Response::new)
    }

    type SubscribeManyStream = Responses;

    async fn subscribe_many(&self, request: Request<SubscribeManyRequest>) -> Result<Response<Responses>, Status> {
        let access = self.access(request.metadata()).await?;
        self.subscribe_each(request.into_inner().subscriptions, access)
            .map(Response::new)
    }
}
