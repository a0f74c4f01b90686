//! Reads a coordinator's folder from outside, without changing it.

use crate::catalogue::CatalogueMachine;
use crate::core::{FOLDER, SEGMENT_BYTES};
use crate::registry::Registry;
use gridtide_consensus::{LogFolder, LogStore, StateMachine};
use gridtide_model::BarrierId;
use gridtide_proto::internal::Catalogue;
use gridtide_storage::{Disk, StorageError};
use std::sync::Arc;

/// What a coordinator's folder holds after the last entry in its log.
#[derive(Default)]
pub struct StoredCatalogue {
    /// The index of that entry.
    pub index: BarrierId,
    pub catalogue: Catalogue,
    pub registry: Registry,
}

/// Reads the folder of a coordinator, running or not. None if the folder holds no catalogue, as with the other roles.
pub fn read_catalogue(folder: &Arc<dyn Disk>) -> Result<Option<StoredCatalogue>, StorageError> {
    if !folder.list()?.iter().any(|name| name == FOLDER) {
        return Ok(None);
    }
    let folder = LogFolder::new(folder, FOLDER);
    let log = LogStore::read(folder.clone(), u64::MAX)?;
    if log.is_blank() {
        return Ok(None);
    }
    // This machine takes no snapshot, so it writes nothing.
    let mut catalogue = CatalogueMachine::new(folder.disk()?, 0, u64::MAX);
    let (mut index, state) = log.state_before(log.last_index())?;
    catalogue
        .restore(index, state)
        .map_err(|problem| log.damaged(&problem))?;
    catalogue.registry.disk_map().verify()?;
    while index < log.last_index() {
        for (entry, data) in log.records(index + 1, log.last_index() + 1, SEGMENT_BYTES)? {
            index = entry;
            if !data.is_empty() {
                catalogue.apply(entry, data).map_err(|problem| log.damaged(&problem))?;
            }
        }
    }
    Ok(Some(StoredCatalogue {
        index: BarrierId(index),
        catalogue: catalogue.state,
        registry: catalogue.registry,
    }))
}
