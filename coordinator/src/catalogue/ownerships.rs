//! The commands that say which coordinator does what: which owns each entry, and which run the connectors.

use super::Edit;
use gridtide_proto::internal::{NodeIds, Ownerships};
use std::collections::BTreeSet;

impl Edit<'_> {
    /// Gives entries their owners and successors. An entry that has gone meanwhile is passed over.
    pub(super) fn own(&mut self, ownerships: Ownerships) {
        let entries: BTreeSet<u64> = self.state.queries.values().map(|entry| entry.id).collect();
        for (entry, new) in ownerships.by_entry {
            if !entries.contains(&entry) {
                continue;
            }
            let old = self.state.ownerships.insert(entry, new);
            if old.is_some_and(|old| old.owner != new.owner) {
                self.state.last_change_of_owner = self.index.0;
            }
        }
    }

    /// Makes these coordinators the hosts of the connectors. The observers of prefixes stay where they are if they can, and
    /// otherwise go to the first.
    pub(super) fn host_connectors(&mut self, coordinators: NodeIds) {
        let index = self.index.0;
        let hosts = self.state.connector_hosts.get_or_insert_default();
        hosts.version = index;
        hosts.since.retain(|host, _| coordinators.ids.contains(host));
        for host in &coordinators.ids {
            hosts.since.entry(*host).or_insert(index);
        }
        if !hosts.since.contains_key(&hosts.for_prefixes)
            && let Some(first) = coordinators.ids.first()
        {
            hosts.for_prefixes = *first;
            hosts.since.insert(*first, index);
        }
    }
}
