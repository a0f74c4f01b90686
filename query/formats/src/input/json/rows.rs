//! A line of JSON as named values. A nested object's members have dotted names, and an array is its own text.

use super::members::{for_each_member, unquoted};
use crate::encoding::{utf8_or_windows_1252, without_mark};
use crate::input::notation::Flaw;
use crate::input::own::raw::Raw;
use crate::input::own::records::{RowFormat, Take};
use std::sync::Arc;

/// How deep objects may stand within each other.
const MAX_DEPTH: usize = 16;

/// Tells by its name whether a member of the outermost object is to be passed over.
type Skips = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct JsonRows {
    skips: Option<Skips>,
    /// The names of the objects around the member that is being read, each with its dot.
    path: String,
}

impl JsonRows {
    pub fn without(skips: impl Fn(&str) -> bool + Send + Sync + 'static) -> JsonRows {
        JsonRows {
            skips: Some(Arc::new(skips)),
            path: String::new(),
        }
    }

    fn read_object(&mut self, object: &str, depth: usize, take: Take) -> Result<(), Flaw> {
        if depth == MAX_DEPTH {
            return Err(Flaw::Unreadable(format!(
                "its objects are nested more than {MAX_DEPTH} deep"
            )));
        }
        let outer_len = self.path.len();
        for_each_member(object, |name, value| {
            if depth == 0 && self.skips.as_ref().is_some_and(|skips| skips(name)) {
                return Ok(());
            }
            self.path.truncate(outer_len);
            self.path.push_str(name);
            match value.as_bytes()[0] {
                b'{' => {
                    self.path.push('.');
                    self.read_object(value, depth + 1, take)
                }
                b'"' => take(&self.path, Raw::Text(unquoted(value)?.as_bytes())),
                b'[' => take(&self.path, Raw::Text(value.as_bytes())),
                b'n' => take(&self.path, Raw::Null),
                b't' => take(&self.path, Raw::Boolean(true)),
                b'f' => take(&self.path, Raw::Boolean(false)),
                _ => take(&self.path, Raw::Digits(value.as_bytes())),
            }
        })
    }
}

impl RowFormat for JsonRows {
    fn read(&mut self, line: &[u8], take: Take) -> Result<bool, Flaw> {
        let line = without_mark(line);
        if line.trim_ascii().is_empty() {
            return Ok(false);
        }
        self.path.clear();
        self.read_object(&utf8_or_windows_1252(line), 0, take)?;
        Ok(true)
    }

    fn renew(&self) -> Box<dyn RowFormat> {
        Box::new(self.clone())
    }
}
