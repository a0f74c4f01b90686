//! What belongs to a user, and what a user may read.

use crate::duration_millis;
use crate::v1::{Grant, User};
use std::ops::RangeInclusive;

pub const MAX_USERS_PER_CALL: usize = 10_000;
const MAX_TIME_MILLIS: RangeInclusive<i64> = 1..=3_600_000;
const MAX_PREFIXES: usize = 64;
const MAX_PREFIX_BYTES: usize = 1024;

/// What the names and the keys of the groups of users' queries begin with, unless the queries are tied.
pub const USERS_GROUP_PREFIX: &str = "*users/";

/// What comes before a user's name in the names of the user's tied queries.
const TIED_USER_PREFIX: &str = "*tied/@";

/// What the names of a user's registered queries begin with.
pub fn registered_prefix_of(user: &str) -> String {
    format!("{user}/")
}

pub fn tied_prefix_of(user: &str) -> String {
    format!("{TIED_USER_PREFIX}{user}/")
}

/// Every query of a user has one of these prefixes.
pub fn prefixes_of_user(user: &str) -> impl Iterator<Item = String> + use<> {
    [registered_prefix_of(user), tied_prefix_of(user)].into_iter()
}

/// The user that a query's name, or a prefix, belongs to. No user need have that name.
pub fn owner_of(name: &str) -> Option<&str> {
    let name = name.strip_prefix(TIED_USER_PREFIX).unwrap_or(name);
    let (owner, _) = name.split_once('/')?;
    Some(owner)
}

impl Grant {
    fn check(&self) -> Result<(), String> {
        if self.prefixes.len() > MAX_PREFIXES {
            return Err(format!("a grant has at most {MAX_PREFIXES} prefixes"));
        }
        for prefix in &self.prefixes {
            if prefix.is_empty() {
                return Err("a prefix is empty; to grant everything, give *".to_owned());
            }
            if prefix.len() > MAX_PREFIX_BYTES {
                return Err(format!("a prefix has at most {MAX_PREFIX_BYTES} bytes"));
            }
            if prefix.contains(|character: char| character.is_whitespace() || character.is_control()) {
                return Err(format!(
                    "the prefix {prefix:?} has a space or a control character, which no name has"
                ));
            }
            if prefix.starts_with('<') {
                return Err(format!("give the prefix {prefix} without angle brackets"));
            }
        }
        Ok(())
    }

    fn covers(&self, name: &str) -> bool {
        let covers = |prefix: &String| name.starts_with(prefix.trim_end_matches('*'));
        self.prefixes.iter().any(covers)
    }
}

impl User {
    /// Checks the quotas and grants that are set.
    pub fn check_terms(&self) -> Result<(), String> {
        if self
            .max_time
            .is_some_and(|time| !MAX_TIME_MILLIS.contains(&duration_millis(time)))
        {
            return Err("the quota of time must be from 1ms to 1h".to_owned());
        }
        for grant in self.streams.iter().chain(&self.graphs) {
            grant.check()?;
        }
        Ok(())
    }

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
        for place in prefixes_of_user("ann") {
            assert!(ann.owns(&place) && ann.owns(&format!("{place}a/b")));
        }
        for name in ["ann", "anna/1", "bob/ann/1", "/ann/1", "*tied/ann/1", "*tied/@anna/1"] {
            assert!(!ann.owns(name), "{name}");
        }
    }
}
