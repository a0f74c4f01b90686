//! The `Leading` service, by which a coordinator has the leader do what its own publishers and subscribers need of it.

use super::Api;
use gridtide_proto::internal::leading_server::Leading;
use gridtide_proto::internal::{Command, Done, Names};
use tonic::{Request, Response, Status};

#[tonic::async_trait]
impl Leading for Api {
    async fn change(&self, request: Request<Command>) -> Result<Response<Done>, Status> {
        let command = request.into_inner().kind;
        let command = command.ok_or_else(|| Status::invalid_argument("the command is of an unknown kind"))?;
        self.change_here(command).await?;
        Ok(Response::new(Done {}))
    }

    async fn hold(&self, request: Request<Names>) -> Result<Response<Done>, Status> {
        for name in request.into_inner().names {
            self.held_elsewhere.insert(name);
        }
        Ok(Response::new(Done {}))
    }
}
