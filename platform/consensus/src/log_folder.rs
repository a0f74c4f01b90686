//! Where a log is in its node's folder, and the *watermark* that lies beside it.
//!
//! A crash may leave a torn write at a log's end, which was never acknowledged and is cut off. Damage can look the
//! same, and a log that has lost its last files looks whole. The watermark tells them apart: it is the index of an
//! entry that has been synced, so the log must reach that far. It is outside the log's folder, so that the loss of all
//! that shows too.
//!
//! It is raised after each sync without a sync of its own. After a loss of power it may be low, but never too high.

use gridtide_storage::file_format::{Kind, read_whole, whole_file, write_whole};
use gridtide_storage::{Disk, StorageError};
use std::sync::Arc;

type Result<T> = std::result::Result<T, StorageError>;

const WATERMARK_KIND: Kind = b"sync";

#[derive(Clone)]
pub struct LogFolder {
    node: Arc<dyn Disk>,
    name: String,
    watermark: String,
}

impl LogFolder {
    /// The subfolder `name` of a node's folder.
    pub fn new(node: &Arc<dyn Disk>, name: &str) -> LogFolder {
        LogFolder {
            node: node.clone(),
            name: name.to_owned(),
            watermark: format!("synced-{name}"),
        }
    }

    /// For messages.
    pub fn path(&self) -> String {
        self.node.path(&self.name)
    }

    /// Makes the folder if there is none.
    pub fn disk(&self) -> Result<Arc<dyn Disk>> {
        self.node.subfolder(&self.name)
    }

    fn has_watermark(&self) -> Result<bool> {
        Ok(self.node.list()?.contains(&self.watermark))
    }

    /// None for a log that is blank, or that a release without watermarks wrote.
    pub(crate) fn watermark(&self) -> Result<Option<u64>> {
        if !self.has_watermark()? {
            return Ok(None);
        }
        // A reader of a running node's folder may meet the file just as it is overwritten.
        let read = || read_whole(self.node.as_ref(), &self.watermark, WATERMARK_KIND);
        let index = read().or_else(|_| read())?.try_into();
        let index = index.map_err(|_| self.node.damaged(&self.watermark, "it has the wrong length"))?;
        Ok(Some(u64::from_le_bytes(index)))
    }

    /// Makes or lowers the watermark, durably.
    pub(crate) fn set_watermark(&self, index: u64) -> Result<()> {
        write_whole(
            self.node.as_ref(),
            &self.watermark,
            WATERMARK_KIND,
            &index.to_le_bytes(),
        )
    }

    pub(crate) fn raise_watermark(&self, index: u64) -> Result<()> {
        self.node
            .overwrite(&self.watermark, &whole_file(WATERMARK_KIND, &index.to_le_bytes()))
    }

    /// Deletes the log.
    pub fn remove(&self) -> Result<()> {
        if self.has_watermark()? {
            self.node.remove(&self.watermark)?;
        }
        self.node.remove(&self.name)
    }
}
