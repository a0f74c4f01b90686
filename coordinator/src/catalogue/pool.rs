//! Which queries may be in one query group. Tied queries, and users' queries, have groups of their own, so that neither
//! a reader nor a user can disturb an admin's.

use crate::registry::Registry;
use gridtide_proto::{TIED_PREFIX, USERS_GROUP_PREFIX, duration_millis};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Pool {
    pub is_tied: bool,
    /// For users' queries: the time that each may take for one instant.
    pub quota_millis: Option<u64>,
}

impl Pool {
    /// The pool of the query with this name.
    pub fn of(name: &str, registry: &Registry) -> Pool {
        let quota = registry.owner(name).and_then(|user| user.max_time);
        Pool {
            is_tied: name.starts_with(TIED_PREFIX),
            quota_millis: quota.map(|quota| duration_millis(quota) as u64),
        }
    }

    /// The key of the query group in this pool, for queries that would otherwise share by `key`.
    pub fn query_group_key(self, key: &str) -> String {
        let tied = if self.is_tied { TIED_PREFIX } else { "" };
        match self.quota_millis {
            Some(quota) => format!("{tied}{USERS_GROUP_PREFIX}{quota} {key}"),
            None => format!("{tied}{key}"),
        }
    }

    /// What the name of a query group with this key begins with. That tells its streams which pool it is in.
    pub fn name_prefix(query_group_key: &str) -> &'static str {
        let prefixes = [TIED_PREFIX, USERS_GROUP_PREFIX];
        prefixes
            .into_iter()
            .find(|prefix| query_group_key.starts_with(prefix))
            .unwrap_or("*")
    }
}
