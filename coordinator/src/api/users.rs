//! The `Users` service, and the task that tells this coordinator's guard who the users are.

use super::Api;
use crate::CoordinatorCore;
use crate::catalogue::no_such_user;
use crate::registry::{self, Name, Registry};
use gridtide_language::{check_user_name, parse_stream_name};
use gridtide_node::shell::Handle;
use gridtide_node::{TICK, Watched};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Names, NewUsers, UserEntry};
use gridtide_proto::v1::users_server::Users;
use gridtide_proto::v1::*;
use gridtide_proto::{MAX_QUERIES_PER_CALL, MAX_USERS_PER_CALL, duration};
use gridtide_security::{Guard, UserDirectory, UserToken};
use prost::Message;
use std::collections::HashSet;
use std::sync::Arc;
use tonic::{Code, Request, Response, Status};

const DEFAULT_MAX_QUERIES: u64 = 10_000;
const DEFAULT_MAX_TIME_MILLIS: i64 = 1000;
/// A page of users ends once it is larger than this.
const PAGE_BYTES: usize = 256 << 10;

fn check_count(users: usize) -> Result<(), Status> {
    if users > MAX_USERS_PER_CALL {
        return Err(Status::invalid_argument(format!(
            "a call names at most {MAX_USERS_PER_CALL} users; send several"
        )));
    }
    Ok(())
}

/// Checks what a caller says of a user, and puts the prefixes of streams in the form of their names.
fn checked(mut user: User) -> Result<User, Status> {
    check_user_name(&user.name).map_err(|problem| Status::invalid_argument(format!("user: {problem}")))?;
    let name = user.name.clone();
    let invalid = |problem: String| Status::invalid_argument(format!("user {name}: {problem}"));
    user.check_terms().map_err(invalid)?;
    for prefix in user.streams.iter_mut().flat_map(|grant| &mut grant.prefixes) {
        *prefix = parse_stream_name(prefix).map_err(invalid)?;
    }
    user.queries = 0;
    Ok(user)
}

/// The entries of new users, and their tokens.
fn new_entries(request: AddUsersRequest) -> Result<(NewUsers, Vec<String>), Status> {
    check_count(request.users.len())?;
    let mut names = HashSet::new();
    let mut new = NewUsers::default();
    let mut tokens = Vec::new();
    for user in request.users {
        let mut user = checked(user)?;
        if !names.insert(user.name.clone()) {
            return Err(Status::invalid_argument(format!("user {} is given twice", user.name)));
        }
        user.max_queries.get_or_insert(DEFAULT_MAX_QUERIES);
        user.max_time.get_or_insert(duration(DEFAULT_MAX_TIME_MILLIS));
        let (text, token) = UserToken::generate(&user.name);
        tokens.push(text);
        new.users.push(UserEntry {
            user: Some(user),
            token_hash: token.hash.into(),
            request_id: request.request_id,
        });
    }
    Ok((new, tokens))
}

fn page_of_users(request: &ListUsersRequest, registry: &Registry) -> ListUsersResponse {
    let first = Name::from(request.page_token.as_str().max(&request.prefix));
    let later = registry.users.range::<_, Name>(first..).map(|(name, _)| name);
    let mut page = ListUsersResponse::default();
    let mut bytes = 0;
    for name in later.take_while(|name| name.starts_with(&request.prefix)) {
        if bytes > PAGE_BYTES {
            page.next_page_token = name.to_string();
            break;
        }
        let user = registry.describe_user(name).unwrap_or_default();
        bytes += user.encoded_len();
        page.users.push(user);
    }
    page
}

impl Api {
    async fn describe_user(&self, name: String) -> Result<User, Status> {
        self.look(move |overview| {
            overview
                .registry
                .describe_user(&name)
                .ok_or_else(|| no_such_user(&name))
        })
        .await
    }

    /// Removes these users' queries until so few are left that one command can remove them.
    async fn remove_most_queries_of(&self, users: &[String]) -> Result<(), Status> {
        loop {
            let registry = self.look(|overview| Ok(overview.registry.clone())).await?;
            if let Some(unknown) = users.iter().find(|name| registry.user(name).is_none()) {
                return Err(no_such_user(unknown));
            }
            let queries = users.iter().flat_map(|user| registry.queries_of(user));
            let names: Vec<String> = queries
                .take(MAX_QUERIES_PER_CALL)
                .map(|name| name.to_string())
                .collect();
            if names.len() < MAX_QUERIES_PER_CALL {
                return Ok(());
            }
            match self.change(Kind::Remove(Names { names })).await {
                // A user has removed one of them meanwhile.
                Err(status) if status.code() == Code::NotFound => {}
                outcome => outcome?,
            }
        }
    }
}

#[tonic::async_trait]
impl Users for Api {
    async fn add_users(&self, request: Request<AddUsersRequest>) -> Result<Response<AddUsersResponse>, Status> {
        let request = request.into_inner();
        let (new, tokens) = self.turns.registering.run(|| new_entries(request)).await??;
        self.change(Kind::AddUsers(new)).await?;
        Ok(Response::new(AddUsersResponse { tokens }))
    }

    async fn update_user(&self, request: Request<UpdateUserRequest>) -> Result<Response<UpdateUserResponse>, Status> {
        let UpdateUserRequest { user, new_token } = request.into_inner();
        let user = checked(user.unwrap_or_default())?;
        let name = user.name.clone();
        let mut change = UserEntry {
            user: Some(user),
            ..UserEntry::default()
        };
        let mut response = UpdateUserResponse::default();
        if new_token {
            let (text, token) = UserToken::generate(&name);
            response.token = text;
            change.token_hash = token.hash.into();
        }
        self.change(Kind::UpdateUser(change)).await?;
        response.user = Some(self.describe_user(name).await?);
        Ok(Response::new(response))
    }

    async fn get_user(&self, request: Request<GetUserRequest>) -> Result<Response<User>, Status> {
        let access = self.access(request.metadata()).await?;
        let name = request.into_inner().name;
        if access.user().is_some_and(|user| user.name != name) {
            access.refuse_users("see other users")?;
        }
        self.describe_user(name).await.map(Response::new)
    }

    async fn list_users(&self, request: Request<ListUsersRequest>) -> Result<Response<ListUsersResponse>, Status> {
        let access = self.access(request.metadata()).await?;
        let request = request.into_inner();
        let Some(user) = access.user() else {
            let page = self.look(move |overview| Ok(page_of_users(&request, overview.registry)));
            return page.await.map(Response::new);
        };
        let mut page = ListUsersResponse::default();
        if user.name.starts_with(&request.prefix) {
            page.users.push(self.describe_user(user.name.clone()).await?);
        }
        Ok(Response::new(page))
    }

    async fn remove_users(
        &self,
        request: Request<RemoveUsersRequest>,
    ) -> Result<Response<RemoveUsersResponse>, Status> {
        let names = request.into_inner().names;
        check_count(names.len())?;
        self.remove_most_queries_of(&names).await?;
        self.change(Kind::RemoveUsers(Names { names })).await?;
        Ok(Response::new(RemoveUsersResponse {}))
    }
}

#[derive(Clone, Default)]
struct Directory {
    users: registry::Users,
    is_current: bool,
}

impl Directory {
    fn has_hash(&self, user: &str, hash: &[u8]) -> bool {
        self.users.get(user).is_some_and(|entry| entry.token_hash == hash)
    }
}

impl UserDirectory for Directory {
    fn has(&self, token: &UserToken) -> bool {
        self.has_hash(&token.user, &token.hash)
    }

    fn is_current(&self) -> bool {
        self.is_current
    }
}

/// Gives the guard the users of this coordinator's replica, once a tick for as long as the process runs.
pub(super) fn keep_guard_informed(core: Handle<CoordinatorCore>, guard: Arc<Guard>) {
    let mut known = Directory::default();
    guard.set_users(Arc::new(known.clone()), false);
    tokio::spawn(async move {
        loop {
            let answer = core.ask(|core, reply, now| {
                let _ = reply.send(Ok(Directory {
                    users: core.users().clone(),
                    is_current: core.readiness(now).is_ok(),
                }));
            });
            // A core that is too busy to answer is asked again.
            if let Ok(new) = answer.await
                && !(new.users.ptr_eq(&known.users) && new.is_current == known.is_current)
            {
                let withdraws_tokens = known
                    .users
                    .iter()
                    .any(|(name, old)| !new.has_hash(name, &old.token_hash));
                guard.set_users(Arc::new(new.clone()), withdraws_tokens);
                known = new;
            }
            tokio::time::sleep(TICK).await;
        }
    });
}
