//! The `Queries` service.

use super::Api;
use super::subscribe::Responses;
use crate::catalogue::compile;
use gridtide_proto::MIRROR_PREFIX;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Definitions, Names};
use gridtide_proto::v1::queries_server::Queries;
use gridtide_proto::v1::*;
use tonic::{Request, Response, Status};

/// What cannot be read never reaches the log, where a later version might read it differently.
async fn checked(api: &Api, queries: Vec<QueryDefinition>) -> Result<Definitions, Status> {
    api.look(|overview| {
        queries
            .iter()
            .try_for_each(|query| compile(overview.catalogue, query).map(drop))
            .map(|()| Definitions { queries })
    })
    .await
}

/// The queries that serve mirrors are not users' to change.
fn named(names: Vec<String>) -> Result<Names, Status> {
    match names.iter().find(|name| name.starts_with(MIRROR_PREFIX)) {
        Some(name) => Err(Status::not_found(format!("there is no query {name:?}"))),
        None => Ok(Names { names }),
    }
}

#[tonic::async_trait]
impl Queries for Api {
    async fn register(&self, request: Request<RegisterRequest>) -> Result<Response<RegisterResponse>, Status> {
        self.change(Kind::Register(checked(self, request.into_inner().queries).await?))
            .await
            .map(|()| RegisterResponse {}.into())
    }

    async fn replace(&self, request: Request<ReplaceRequest>) -> Result<Response<ReplaceResponse>, Status> {
        self.change(Kind::Replace(checked(self, request.into_inner().queries).await?))
            .await
            .map(|()| ReplaceResponse {}.into())
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Result<Response<PauseResponse>, Status> {
        self.change(Kind::Pause(named(request.into_inner().names)?)).await.map(|()| PauseResponse {}.into())
    }

    async fn resume(&self, request: Request<ResumeRequest>) -> Result<Response<ResumeResponse>, Status> {
        self.change(Kind::Resume(named(request.into_inner().names)?)).await.map(|()| ResumeResponse {}.into())
    }

    async fn remove(&self, request: Request<RemoveRequest>) -> Result<Response<RemoveResponse>, Status> {
        self.change(Kind::Remove(named(request.into_inner().names)?)).await.map(|()| RemoveResponse {}.into())
    }

    async fn get_query(&self, request: Request<GetQueryRequest>) -> Result<Response<Query>, Status> {
        self.look(move |overview| overview.query(&request.get_ref().name)).await.map(Response::new)
    }

    async fn list_queries(
        &self,
        request: Request<ListQueriesRequest>,
    ) -> Result<Response<ListQueriesResponse>, Status> {
        self.look(move |overview| Ok(overview.queries(request.get_ref()))).await.map(Response::new)
    }

    async fn explain(&self, request: Request<ExplainRequest>) -> Result<Response<ExplainResponse>, Status> {
        self.look(move |overview| overview.explain(&request.get_ref().name))
            .await
            .map(|plan| ExplainResponse { plan }.into())
    }

    type SubscribeStream = Responses;

    async fn subscribe(&self, request: Request<SubscribeRequest>) -> Result<Response<Responses>, Status> {
        self.subscribe_all(vec![request.into_inner()]).map(Response::new)
    }

    type SubscribeManyStream = Responses;

    async fn subscribe_many(&self, request: Request<SubscribeManyRequest>) -> Result<Response<Responses>, Status> {
        self.subscribe_all(request.into_inner().subscriptions).map(Response::new)
    }
}
