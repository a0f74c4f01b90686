//! The partitions of a Kafka binding, as sources of its stream.
//!
//! They are among the stream's settings, so they reach its log by a barrier, and go with the command that removes the binding.

use super::{Edit, Outcome, find_connector};
use gridtide_model::{BINDING_PREFIX, MAX_SOURCES, partition_source};
use gridtide_proto::internal::Partitions;
use gridtide_proto::v1::{Connector, Sources};
use std::collections::BTreeSet;
use tonic::Status;

impl Edit<'_> {
    pub(super) fn merge_partitions(&mut self, partitions: Partitions) -> Outcome {
        let (_, connector) = find_connector(self.state, &partitions.connector.to_string())?;
        let connector = connector.clone();
        let streams = BTreeSet::from_iter(connector.stream().map(str::to_owned));
        self.check_room_for_barriers(&streams)?;
        self.set_partitions(&connector, partitions.count as usize)?;
        Ok(streams)
    }

    /// Gives a connector's stream `count` partitions of that connector, in place of those that it has.
    pub(super) fn set_partitions(&mut self, connector: &Connector, count: usize) -> Result<(), Status> {
        let Some(name) = connector.stream() else { return Ok(()) };
        let Some(stream) = self.state.streams.get_mut(name) else {
            return Ok(());
        };
        let settings = stream.settings.get_or_insert_default();
        let own_prefix = format!("{BINDING_PREFIX}{}/", connector.id);
        let mut names = settings.source_names().to_vec();
        let first_own = names.iter().position(|name| name.starts_with(&own_prefix));
        names.retain(|name| !name.starts_with(&own_prefix));
        if names.len() + count > MAX_SOURCES {
            return Err(Status::failed_precondition(format!(
                "the topic has {count} partitions, and a stream merges at most {MAX_SOURCES} sources"
            )));
        }
        // The order of the sources decides between events of one time, so the partitions stay where they were.
        let place = first_own.unwrap_or(names.len());
        let partitions = (0..count).map(|partition| partition_source(&connector.id, partition));
        names.splice(place..place, partitions);
        if names == settings.source_names() {
            return Ok(());
        }
        settings.sources = Sources::unless_empty(names);
        let settings = settings.clone();
        self.barrier(name).settings = Some(settings);
        Ok(())
    }
}
