//! What belongs to a user, and what a user may read.

use crate::v1::{Grant, User};

pub const MAX_USERS_PER_CALL: usize = 10_000;

/// What the names and the keys of the groups of users' queries begin with, unless the queries are tied.
pub const USERS_GROUP_PREFIX: &str = "*users/";

/// What comes before a user's name in the names of the user's tied queries.
const TIED_USER_PREFIX: &str = "*tied/@";

/// What the names of a user's queries begin with: those that are registered, and those that are tied.
pub fn places_of(user: &str) -> [String; 2] {
    [format!("{user}/"), format!("{TIED_USER_PREFIX}{user}/")]
}

/// The user whose place a query's name, or a prefix, is in. No user need have that name.
pub fn owner_of(name: &str) -> Option<&str> {
    let name = name.strip_prefix(TIED_USER_PREFIX).unwrap_or(name);
    let (owner, _) = name.split_once('/')?;
    Some(owner)
}

impl Grant {
    fn covers(&self, name: &str) -> bool {
        let covers = |prefix: &String| name.starts_with(prefix.trim_end_matches('*'));
        self.prefixes.iter().any(covers)
    }
}

impl User {
    pub fn owns(&self, query: &str) -> bool {
        owner_of(query) == Some(&self.name)
    }

    pub fn may_read_stream(&self, name: &str) -> bool {
        self.streams.as_ref().is_none_or(|grant| grant.covers(name))
    }

    /// `name` is the IRI of a static graph, or the name of a table.
    pub fn may_read_graph(&self, name: &str) -> bool {
        self.graph_grant().is_none_or(|grant| grant.covers(name))
    }

    /// The grant that holds for static graphs and tables. None if all are granted.
    pub fn graph_grant(&self) -> Option<&Grant> {
        self.graphs.as_ref().or(self.streams.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_owns_the_names_in_both_places_and_no_other() {
        let ann = User {
            name: "ann".to_owned(),
            ..User::default()
        };
        for place in places_of("ann") {
            assert!(ann.owns(&place) && ann.owns(&format!("{place}a/b")));
        }
        for name in ["ann", "anna/1", "bob/ann/1", "/ann/1", "*tied/ann/1", "*tied/@anna/1"] {
            assert!(!ann.owns(name), "{name}");
        }
    }
}
