//! The users, and what each has in the registry. A query is a user's by its name alone, whoever registered it.

use super::{Name, Registry};
use gridtide_model::QueryId;
use gridtide_proto::internal::UserEntry;
use gridtide_proto::v1::User;
use gridtide_proto::{owner_of, prefixes_of_user};
use imbl::OrdMap;
use std::sync::Arc;

/// By name.
pub(crate) type Users = OrdMap<Name, Arc<UserEntry>>;

impl Registry {
    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.get(name)?.user.as_ref()
    }

    /// The user whose place a query's name is in.
    pub fn owner(&self, query: &str) -> Option<&User> {
        self.user(owner_of(query)?)
    }

    /// A user as the API shows one.
    pub(crate) fn describe_user(&self, name: &str) -> Option<User> {
        Some(User {
            queries: self.query_count_of(name) as u64,
            ..self.user(name)?.clone()
        })
    }

    pub(crate) fn query_count_of(&self, user: &str) -> usize {
        self.queries_by_user.get(user).copied().unwrap_or(0)
    }

    /// The names of a user's queries.
    pub(crate) fn queries_of(&self, user: &str) -> impl Iterator<Item = Name> + use<'_> {
        prefixes_of_user(user).flat_map(|prefix| self.names(&prefix, ""))
    }

    /// How many query groups have only this user's queries.
    pub(crate) fn own_group_count_of(&self, user: &str) -> usize {
        let prefixes: Vec<String> = prefixes_of_user(user).collect();
        let is_own = |group_id: &&QueryId| {
            let Some(first) = self.members(**group_id, "").next() else {
                return true;
            };
            // A group's members are in order of name, and all are tied or none is.
            let prefix = prefixes.iter().find(|prefix| first.name.starts_with(*prefix));
            prefix.is_some_and(|prefix| {
                let past_prefix = format!("{prefix}{}", char::MAX);
                self.members_from(**group_id, "", &past_prefix).next().is_none()
            })
        };
        self.query_groups.keys().filter(is_own).count()
    }

    /// Adds a user, or overwrites one.
    pub(crate) fn store_user(&mut self, entry: UserEntry) {
        self.store_user_with(entry, None);
    }

    /// As [`Registry::store_user`], for a user whose number of queries may be known.
    pub(super) fn store_user_with(&mut self, entry: UserEntry, queries: Option<usize>) {
        let name = Name::from(entry.user.as_ref().map_or("", |user| &user.name));
        if self.users.insert(name.clone(), Arc::new(entry)).is_none() {
            let count = queries.unwrap_or_else(|| self.queries_of(&name).count());
            self.queries_by_user.insert(name, count);
        }
    }

    pub(crate) fn remove_user(&mut self, name: &str) {
        self.users.remove(name);
        self.queries_by_user.remove(name);
    }

    /// Counts a query that comes or goes for its owner, if it has one.
    pub(super) fn count_for_owner(&mut self, query: &str, step: isize) {
        if let Some(owner) = owner_of(query)
            && let Some(count) = self.queries_by_user.get_mut(owner)
        {
            *count = count.saturating_add_signed(step);
        }
    }
}
