//! Estimates of the memory that registered queries take, for `--max-queries-memory`.

use super::Registry;

/// What a coordinator holds for a membership: its share of the runs' filters and indexes.
const MEMBERSHIP_BYTES: u64 = 16;
/// The indexes also grow by a byte for this many of a name or a text.
const INDEXED_BYTES: u64 = 32;
/// What a binding takes on a worker besides its constants.
const BINDING_BYTES: u64 = 40;

/// The released estimates, for a registry that was all in memory.
const RELEASED_MEMBERSHIP_BYTES: u64 = 320;
const RELEASED_BINDING_BYTES: u64 = 160;
const RELEASED_NEW_QUERY_BYTES: u64 = 512;

/// What a command would add, if each of its queries had a binding of its own.
#[derive(Default)]
pub(crate) struct Growth {
    pub queries: u64,
    /// The size of the queries' packed texts.
    pub text_bytes: u64,
    pub constant_bytes: u64,
    /// The size of the keys and the examples of new templates.
    pub template_bytes: u64,
}

impl Registry {
    /// The memory of one coordinator and all workers for the queries, after `growth`. Windows and results do not count.
    pub(crate) fn memory_after(&self, growth: &Growth) -> u64 {
        let counts = &self.counts;
        let on_coordinator = (counts.memberships + growth.queries) * MEMBERSHIP_BYTES
            + (counts.membership_bytes + growth.text_bytes) / INDEXED_BYTES
            + self.template_bytes as u64
            + growth.template_bytes;
        let on_workers =
            (counts.bindings + growth.queries) * BINDING_BYTES + counts.binding_bytes + growth.constant_bytes;
        on_coordinator + on_workers
    }

    /// The estimate by which earlier releases accepted or refused the commands in their logs. A replay must decide the same.
    pub(crate) fn released_memory_after(&self, growth: &Growth) -> u64 {
        let counts = &self.counts;
        let present = counts.memberships * RELEASED_MEMBERSHIP_BYTES
            + counts.membership_bytes
            + counts.bindings * RELEASED_BINDING_BYTES
            + counts.binding_bytes
            + self.template_bytes as u64;
        let added = growth.queries * RELEASED_NEW_QUERY_BYTES
            + growth.text_bytes
            + growth.constant_bytes
            + growth.template_bytes;
        present + added
    }
}
