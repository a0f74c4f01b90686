//! Writes a runner's state, or reads it back. Each part has one function for both, so the two cannot disagree.

use crate::{Capture, Failure, SpillFile, SpillStore};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;

/// Raise this with any change to what is kept, or to the operators that a text is planned as. A snapshot of another
/// version is discarded. `query/local/tests/graphs/snapshots.rs` checks that recorded snapshots of this version
/// still resume.
pub const SNAPSHOT_FORMAT: u64 = 10;

pub type Kept = Result<(), Failure>;

pub enum Archive<'a> {
    Saving(&'a mut Capture),
    Loading {
        chunk: Vec<u8>,
        /// How many bytes of `chunk` have been read.
        used: usize,
        next: &'a mut dyn FnMut() -> Result<Vec<u8>, Failure>,
        /// Has the files that the snapshot names.
        store: Option<Arc<dyn SpillStore>>,
    },
}

pub trait Collection: Default + IntoIterator<Item: DeserializeOwned> + Extend<Self::Item> {
    fn items(&self) -> impl ExactSizeIterator<Item: Serialize>;
}

impl<C> Collection for C
where
    C: Default + IntoIterator<Item: DeserializeOwned> + Extend<C::Item>,
    for<'a> &'a C: IntoIterator<Item: Serialize, IntoIter: ExactSizeIterator>,
{
    fn items(&self) -> impl ExactSizeIterator<Item: Serialize> {
        self.into_iter()
    }
}

fn failure(error: postcard::Error) -> Failure {
    Failure(error.to_string())
}

impl Archive<'_> {
    pub fn is_loading(&self) -> bool {
        matches!(self, Archive::Loading { .. })
    }

    fn write(&mut self, value: &impl Serialize) -> Kept {
        match self {
            Archive::Saving(capture) => capture.push(value),
            Archive::Loading { .. } => Ok(()),
        }
    }

    /// The next value, or None while saving.
    fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Failure> {
        let Archive::Loading { chunk, used, next, .. } = self else {
            return Ok(None);
        };
        if *used == chunk.len() {
            *chunk = next()?;
            *used = 0;
        }
        let (value, rest) = postcard::take_from_bytes(&chunk[*used..]).map_err(failure)?;
        *used = chunk.len() - rest.len();
        Ok(Some(value))
    }

    /// Saves `value`, or replaces it with the value that was saved.
    pub fn keep<T: Serialize + DeserializeOwned>(&mut self, value: &mut T) -> Kept {
        match self.read()? {
            Some(read) => *value = read,
            None => self.write(value)?,
        }
        Ok(())
    }

    /// Saves `value` and returns it, or returns the one that was saved.
    pub fn exchange<T: Serialize + DeserializeOwned>(&mut self, mut value: T) -> Result<T, Failure> {
        self.keep(&mut value)?;
        Ok(value)
    }

    /// Keeps the name of a file, and not its bytes.
    pub fn keep_file(&mut self, file: &mut SpillFile) -> Kept {
        let Some(description) = self.read()? else {
            return self.write(&file.describe());
        };
        let Archive::Loading { store: Some(store), .. } = self else {
            return Err(Failure("it has spilled, and there is no store for that".to_owned()));
        };
        *file = SpillFile::described(store, description)?;
        Ok(())
    }

    /// Keeps a list of parts, each of which has its own way to be kept.
    pub fn keep_parts<T: Default>(
        &mut self,
        parts: &mut Vec<T>,
        mut keep: impl FnMut(&mut T, &mut Self) -> Kept,
    ) -> Kept {
        let count = self.exchange(parts.len())?;
        parts.resize_with(count, T::default);
        parts.iter_mut().try_for_each(|part| keep(part, self))
    }

    /// Keeps a collection item by item, since the whole may be too large for a chunk.
    pub fn keep_each<C: Collection>(&mut self, items: &mut C) -> Kept {
        let count = self.exchange(items.items().len())?;
        if self.is_loading() {
            *items = C::default();
            for _ in 0..count {
                items.extend(self.read::<C::Item>()?);
            }
        } else {
            for item in items.items() {
                self.write(&item)?;
            }
        }
        Ok(())
    }

    /// As [`Archive::keep_each`], for a collection whose clone shares its bulk. Saving then costs only that clone.
    pub fn keep_shared<C>(&mut self, items: &mut C) -> Kept
    where
        C: Collection<Item: Serialize, IntoIter: Send + 'static> + Clone,
    {
        let Archive::Saving(capture) = self else {
            return self.keep_each(items);
        };
        capture.push(&items.items().len())?;
        capture.push_later(items.clone().into_iter());
        Ok(())
    }
}

/// Calls [`Archive::keep`] on each of these places. They must be small, since no value is split between chunks.
#[macro_export]
macro_rules! keep {
    ($archive:expr, $($place:expr),+) => { $($archive.keep(&mut $place)?;)+ };
}
