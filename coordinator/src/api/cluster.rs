//! The `Cluster` service: founding a cluster, showing its status, and draining and removing its nodes.

use super::Api;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::v1::cluster_server::Cluster;
use gridtide_proto::v1::*;
use tonic::{Request, Response, Status};

#[tonic::async_trait]
impl Cluster for Api {
    async fn init(&self, request: Request<InitRequest>) -> Result<Response<InitResponse>, Status> {
        self.init_cluster(request.into_inner().coordinators)
            .await
            .map(Response::new)
    }

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Result<Response<ClusterStatus>, Status> {
        let access = self.access(request.metadata()).await?;
        let status = self.look(move |overview| {
            let mut status = overview.status();
            if let Some(user) = access.user() {
                // A client needs the coordinators in order to fail over.
                status.nodes.retain(|node| node.role() == Role::Coordinator);
                status.shard_owners.clear();
                status.user.clone_from(&user.name);
                status.streams.retain(|stream| user.may_read_stream(&stream.name));
                status.queries = overview.registry.query_count_of(&user.name) as u64;
            }
            Ok(status)
        });
        status.await.map(Response::new)
    }

    async fn drain_node(&self, request: Request<DrainNodeRequest>) -> Result<Response<Node>, Status> {
        let name = request.into_inner().node;
        let wanted = name.clone();
        let id = self.look(move |overview| overview.drainable(&wanted)).await?;
        self.change(Kind::Drain(id.0)).await?;
        let node = self
            .look(move |overview| Ok(overview.node(overview.member(&name)?)))
            .await?;
        Ok(Response::new(node))
    }

    async fn remove_node(&self, request: Request<RemoveNodeRequest>) -> Result<Response<RemoveNodeResponse>, Status> {
        let name = request.into_inner().node;
        let id = self.look(move |overview| overview.removable(&name)).await?;
        self.change(Kind::Expel(id.0)).await?;
        Ok(Response::new(RemoveNodeResponse {}))
    }
}
