//! A line of JSON as named values. A nested object's members have dotted names, and an array is its own text.

use super::members::{for_each_member, unquoted};
use super::simple::{self, MAX_DEPTH, Member};
use crate::encoding::{utf8_or_windows_1252, without_mark};
use crate::input::bulk::Shape;
use crate::input::notation::Flaw;
use crate::input::own::raw::Raw;
use crate::input::own::records::{ColumnNames, RowFormat, Take};
use std::sync::Arc;

/// Tells by its name whether a member of the outermost object is to be passed over.
type Skips = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct JsonRows {
    skips: Option<Skips>,
    /// The names of the objects around the member that is being read, each with its dot.
    path: String,
    /// For a simple line: its members, and the length of `path` within each object that is open.
    members: Vec<Member>,
    path_lens: [usize; MAX_DEPTH],
}

impl JsonRows {
    pub fn without(skips: impl Fn(&str) -> bool + Send + Sync + 'static) -> JsonRows {
        JsonRows {
            skips: Some(Arc::new(skips)),
            ..JsonRows::default()
        }
    }

    /// Reads a line whose members have been found.
    #[inline]
    fn read_simple(&mut self, line: &str, take: Take) -> Result<(), Flaw> {
        let mut is_skipped = false;
        for Member { depth, name, value } in &self.members {
            let mut name = &line[name.clone()];
            let value = &line.as_bytes()[value.clone()];
            if *depth == 0 {
                is_skipped = self.skips.as_ref().is_some_and(|skips| skips(name));
            }
            if is_skipped {
                continue;
            }
            let is_object = value[0] == b'{';
            if *depth > 0 || is_object {
                self.path.truncate(self.path_lens[*depth]);
                self.path.push_str(name);
                if is_object {
                    self.path.push('.');
                    self.path_lens[depth + 1] = self.path.len();
                    continue;
                }
                name = &self.path;
            }
            match value {
                [b'"', text @ .., _] => take(name, Raw::Text(text))?,
                _ => take(name, Raw::of_json(value))?,
            }
        }
        Ok(())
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
                _ => take(&self.path, Raw::of_json(value.as_bytes())),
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
        let line = utf8_or_windows_1252(line);
        if simple::split(line.as_bytes(), &mut self.members) {
            self.read_simple(&line, take)?;
        } else {
            self.read_object(&line, 0, take)?;
        }
        Ok(true)
    }

    fn shape_of(&mut self, line: &[u8]) -> Option<(Shape, ColumnNames)> {
        let (shape, paths) = simple::shape_of(line)?;
        let is_skipped = |name: &str| self.skips.as_ref().is_some_and(|skips| skips(name));
        let name_of = |path: &Vec<&str>| (!is_skipped(path[0])).then(|| path.join("."));
        Some((shape, paths.iter().map(name_of).collect()))
    }

    fn renew(&self) -> Box<dyn RowFormat> {
        Box::new(self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    const LINES: [&str; 3] = [
        r#"{"a":-0.50,"b":{"c":{"d":"é"},"skip":true},"skip":{"e":1},"":"","f":null}"#,
        r#" { "a" : 10, "b": {"c": false}, "d": {"e": "x y"} } "#,
        r#"{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":{"a":0}}}}}}}}}}}}}}}}}"#,
    ];

    /// Each name and value that `read` gives, unless it fails.
    fn values(read: impl FnOnce(Take) -> Result<(), Flaw>) -> Option<Vec<(String, bool, Vec<u8>)>> {
        let mut values = Vec::new();
        let outcome = read(&mut |name, raw| {
            values.push((name.to_owned(), matches!(raw, Raw::Text(_)), raw.spelling().to_vec()));
            Ok(())
        });
        outcome.ok().map(|()| values)
    }

    #[test]
    fn a_simple_line_reads_as_the_parser_reads_it() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let slips: Vec<char> = "{}[]\":,.-+0 1e\\n\t\u{c}é".chars().collect();
        let mut rows = JsonRows::without(|name| name == "skip");
        let mut simple_lines = 0;
        for _ in 0..30_000 {
            let mut line: Vec<char> = LINES.choose(&mut rng).unwrap().chars().collect();
            for _ in 0..rng.random_range(0..3) {
                let at = rng.random_range(0..line.len());
                let end = at + rng.random_range(0..2);
                line.splice(at..end, slips.choose(&mut rng).copied().filter(|_| rng.random()));
            }
            let line = String::from_iter(line);
            if simple::split(line.as_bytes(), &mut rows.members) {
                simple_lines += 1;
                let quickly = values(|take| rows.read_simple(&line, take));
                rows.path.clear();
                assert_eq!(quickly, values(|take| rows.read_object(&line, 0, take)), "{line}");
            }
        }
        assert!(simple_lines > 10_000, "{simple_lines}");
    }
}
