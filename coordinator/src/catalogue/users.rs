//! The commands that add, change and remove users, and the checks of their quotas and grants.

use super::Edit;
use super::entries::MAX_ENTRIES;
use gridtide_cells::table::table_name;
use gridtide_proto::internal::{QueryEntry, UserEntry};
use gridtide_proto::v1::User;
use tonic::Status;

const MAX_USERS: usize = 1_000_000;
/// How many query groups may have only one user's queries. Each holds windows of its own.
const MAX_OWN_GROUPS: usize = 250;
/// Users' queries start no new query group past this many entries, which leaves the rest to admins.
const MAX_ENTRIES_FOR_USERS: usize = MAX_ENTRIES * 9 / 10;

pub(crate) fn no_such_user(name: &str) -> Status {
    Status::not_found(format!("there is no user {name:?}; `gridtide user list` shows them"))
}

/// Checks that a user is granted these streams, and the static graphs and tables with these keys. The error names the
/// first that is not.
pub(crate) fn check_may_read(user: &User, streams: &[String], statics: &[String]) -> Result<(), String> {
    if let Some(stream) = streams.iter().find(|stream| !user.may_read_stream(stream)) {
        return Err(format!("stream {stream}"));
    }
    for key in statics {
        match table_name(key) {
            Some(table) if !user.may_read_graph(table) => return Err(format!("table {table}")),
            None if !user.may_read_graph(key) => return Err(format!("the static graph <{key}>")),
            _ => {}
        }
    }
    Ok(())
}

fn check_may_run(user: &User, entry: &QueryEntry) -> Result<(), String> {
    let statics = entry.graph.as_ref().map_or(&[][..], |graph| &graph.statics);
    check_may_read(user, &entry.streams, statics)
}

fn name_of(entry: &UserEntry) -> &str {
    &entry.user.as_ref().expect("the API gives each entry its user").name
}

impl Edit<'_> {
    /// Adds users. Those that an earlier attempt of the same call has added are overwritten.
    pub(super) fn add_users(&mut self, users: Vec<UserEntry>) -> Result<(), Status> {
        for new in &users {
            let name = name_of(new);
            let Some(known) = self.registry.users.get(name) else {
                self.check_nothing_is_under(name)?;
                continue;
            };
            let is_repeat = new.request_id != 0 && known.request_id == new.request_id;
            if !is_repeat {
                return Err(Status::already_exists(format!(
                    "there is a user {name} already; `gridtide user update` changes one"
                )));
            }
        }
        if self.registry.users.len() + users.len() > MAX_USERS {
            return Err(Status::failed_precondition(format!(
                "a cluster has at most {MAX_USERS} users; remove some first"
            )));
        }
        for user in users {
            self.registry.store_user(user);
        }
        Ok(())
    }

    /// A new user must not come to own what an admin has named so.
    fn check_nothing_is_under(&self, user: &str) -> Result<(), Status> {
        let query = self
            .registry
            .queries_of(user)
            .next()
            .map(|name| format!("query {name}"));
        let observer = self
            .registry
            .connectors
            .of_user(user)
            .next()
            .map(|id| format!("observer {id}"));
        match query.or(observer) {
            Some(found) => Err(Status::already_exists(format!(
                "{found} would belong to user {user}; remove it first, or choose another name"
            ))),
            None => Ok(()),
        }
    }

    /// Refuses a query whose owner is not granted what it reads, even if an admin registers it.
    pub(super) fn check_owner_may_run(&self, query: &str, entry: &QueryEntry) -> Result<(), Status> {
        let Some(owner) = self.registry.owner(query) else {
            return Ok(());
        };
        check_may_run(owner, entry).map_err(|source| {
            Status::failed_precondition(format!(
                "query {query} belongs to user {}, who may not read {source}",
                owner.name
            ))
        })
    }

    pub(super) fn update_user(&mut self, change: UserEntry) -> Result<(), Status> {
        let name = name_of(&change).to_owned();
        let known = self
            .registry
            .users
            .get(name.as_str())
            .ok_or_else(|| no_such_user(&name))?;
        let old = known.user.clone().unwrap_or_default();
        let given = change.user.unwrap_or_default();
        let changes_grants = given.streams.is_some() || given.graphs.is_some();
        let new = User {
            max_queries: given.max_queries.or(old.max_queries),
            max_time: given.max_time.or(old.max_time),
            streams: given.streams.or(old.streams),
            graphs: given.graphs.or(old.graphs),
            ..old
        };
        if changes_grants {
            self.check_queries_stay_granted(&new)?;
        }
        let token_hash = if change.token_hash.is_empty() {
            known.token_hash.clone()
        } else {
            change.token_hash
        };
        self.registry.store_user(UserEntry {
            user: Some(new),
            token_hash,
            request_id: 0,
        });
        Ok(())
    }

    /// Refuses grants under which a user would go on getting results from what is not granted.
    fn check_queries_stay_granted(&self, user: &User) -> Result<(), Status> {
        for query in self.registry.queries_of(&user.name) {
            let Some(found) = self.lookup(&query) else { continue };
            check_may_run(user, found.entry()).map_err(|source| {
                Status::failed_precondition(format!(
                    "query {query} reads {source}, which would not be granted; remove it first"
                ))
            })?;
        }
        Ok(())
    }

    /// Removes users with their queries and observers.
    pub(super) fn remove_users(&mut self, names: &[String]) -> Result<(), Status> {
        if let Some(unknown) = names.iter().find(|name| self.registry.user(name).is_none()) {
            return Err(no_such_user(unknown));
        }
        let queries = names.iter().flat_map(|name| self.registry.queries_of(name));
        let queries: Vec<String> = queries.map(|name| name.to_string()).collect();
        self.remove_queries(&queries)?;
        for name in names {
            let observers: Vec<u64> = self.registry.connectors.of_user(name).collect();
            for id in observers {
                self.set_connector(id, None);
            }
            self.registry.remove_user(name);
        }
        Ok(())
    }

    pub(super) fn check_room_for_queries_of(&self, user: &str, new: usize) -> Result<(), Status> {
        let quota = self.registry.user(user).map_or(0, User::max_queries);
        let present = self.registry.query_count_of(user);
        if (present + new) as u64 > quota {
            return Err(Status::failed_precondition(format!(
                "user {user} has a quota of {quota} queries, and would have {}, counting those of `query watch --query` until 10 s \
                 after it ends; remove some, or have an admin raise the user's --max-queries",
                present + new
            )));
        }
        Ok(())
    }

    pub(super) fn check_room_for_groups_of(&self, user: &str, new: usize) -> Result<(), Status> {
        if new == 0 {
            return Ok(());
        }
        if self.state.queries.len() + new > MAX_ENTRIES_FOR_USERS {
            return Err(Status::failed_precondition(format!(
                "users' queries start no new query group once a cluster has {MAX_ENTRIES_FOR_USERS}; use windows that other \
                 queries have"
            )));
        }
        if self.registry.own_group_count_of(user) + new > MAX_OWN_GROUPS {
            return Err(Status::failed_precondition(format!(
                "at most {MAX_OWN_GROUPS} query groups may have only the queries of user {user}; use fewer different windows"
            )));
        }
        Ok(())
    }
}
