//! What of the cluster a caller may reach. The guard has decided which calls a caller may make. For a user, each service
//! then asks an [`Access`] about the names in the call.
//!
//! A name is judged before it is looked up, so a refusal does not tell whether the name is in use.

use super::Api;
use crate::catalogue::check_may_read;
use gridtide_language::{is_preset, stream_of};
use gridtide_plans::Recogniser;
use gridtide_proto::registered_prefix_of;
use gridtide_proto::v1::{QueryDefinition, User};
use gridtide_security::Caller;
use std::collections::BTreeSet;
use std::sync::Arc;
use tonic::Status;
use tonic::metadata::MetadataMap;

#[derive(Clone)]
pub(super) struct Access {
    /// None for a caller with a role, who may reach every name.
    user: Option<Arc<User>>,
}

impl Api {
    /// The access of the caller of a call with this metadata.
    pub(super) async fn access(&self, metadata: &MetadataMap) -> Result<Access, Status> {
        let Caller::User(name) = Caller::of(metadata) else {
            return Ok(Access { user: None });
        };
        self.look(move |overview| match overview.registry.user(&name) {
            Some(user) => Ok(Access {
                user: Some(Arc::new(user.clone())),
            }),
            None => Err(Status::unauthenticated(format!("user {name} has been removed"))),
        })
        .await
    }
}

impl Access {
    pub fn user(&self) -> Option<&User> {
        self.user.as_deref()
    }

    /// Refuses a user for whom `is_allowed` is false. `problem` continues a sentence about that user.
    fn check(&self, is_allowed: impl Fn(&User) -> bool, problem: impl Fn(&User) -> String) -> Result<(), Status> {
        match self.user() {
            Some(user) if !is_allowed(user) => Err(Status::permission_denied(format!(
                "user {} {}",
                user.name,
                problem(user)
            ))),
            _ => Ok(()),
        }
    }

    /// An error if the caller is a user. `what` is what no user may do.
    pub fn refuse_users(&self, what: &str) -> Result<(), Status> {
        self.check(|_| false, |_| format!("may not {what}"))
    }

    /// `name` is a query's, or `PREFIX*`.
    pub fn check_query(&self, name: &str) -> Result<(), Status> {
        let problem = |user: &User| {
            format!(
                "has only the queries whose names begin with {}/, and not {name:?}",
                user.name
            )
        };
        self.check(|user| user.owns(name), problem)
    }

    /// The prefix of those queries with this prefix that the caller may reach. It is an error if there can be none.
    pub fn narrow(&self, prefix: &str) -> Result<String, Status> {
        if let Some(user) = self.user() {
            let own = registered_prefix_of(&user.name);
            if own.starts_with(prefix) {
                return Ok(own);
            }
        }
        self.check_query(&format!("{prefix}*"))?;
        Ok(prefix.to_owned())
    }

    pub fn may_read_stream(&self, name: &str) -> bool {
        self.user().is_none_or(|user| user.may_read_stream(name))
    }

    /// `name` is the IRI of a static graph, or the name of a table.
    pub fn may_read_graph(&self, name: &str) -> bool {
        self.user().is_none_or(|user| user.may_read_graph(name))
    }

    /// Refuses streams, or static graphs and tables by their keys, that are not granted.
    pub fn check_sources(&self, streams: &[String], statics: &[String]) -> Result<(), Status> {
        let Some(user) = self.user() else { return Ok(()) };
        check_may_read(user, streams, statics)
            .map_err(|source| Status::permission_denied(format!("user {} may not read {source}", user.name)))
    }

    /// The streams that the queries read. It is an error if one reads what is not granted, or makes a stream.
    pub fn granted_streams_of(
        &self,
        queries: &[QueryDefinition],
        recogniser: &mut Recogniser,
    ) -> Result<BTreeSet<String>, Status> {
        let mut streams = BTreeSet::new();
        for QueryDefinition { name, text } in queries {
            let invalid = |error| Status::invalid_argument(format!("query {name}, {error}"));
            if is_preset(text) {
                let stream = [stream_of(text).map_err(invalid)?];
                self.check_sources(&stream, &[])?;
                streams.extend(stream);
                continue;
            }
            let (example, _) = recogniser.recognise(text).map_err(invalid)?;
            let plan = &example.plan;
            if plan.into.is_some() {
                self.refuse_users("register a query that makes a stream")?;
            }
            self.check_sources(&plan.streams, &plan.statics())?;
            streams.extend(plan.streams.iter().cloned());
        }
        Ok(streams)
    }
}
