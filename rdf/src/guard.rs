//! Stands between a document and its parser. It counts lines, and stops what would take the parser too much memory or stack.

use gridtide_proto::v1::RdfFormat;
use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

/// The most that a parser may take in before it gives a statement. Those of JSON may read a document whole first.
const MAX_PENDING_BYTES: usize = 16 << 20;
const MAX_PENDING_JSON_BYTES: usize = 64 << 20;
/// The parser of JSON-LD recurses.
const MAX_JSON_NESTING: usize = 128;

/// What the reader of statements and the guard share.
#[derive(Default)]
pub(crate) struct Reading {
    /// That of the last byte that the parser has had.
    pub line: Cell<u64>,
    /// Since the last statement.
    pub pending_bytes: Cell<usize>,
}

enum Watch {
    Nothing,
    Json {
        depth: usize,
        keys: usize,
        is_in_string: bool,
        is_escaped: bool,
    },
    /// An entity may be defined by others, so a few lines can stand for gigabytes. Every reference counts as the longest.
    Xml {
        last: [u8; 2],
        longest_entity: usize,
        declaration: Option<usize>,
    },
}

impl Watch {
    /// How many bytes `text` may come to.
    fn weigh(&mut self, text: &[u8]) -> io::Result<usize> {
        let mut weight = text.len();
        match self {
            Watch::Nothing => {}
            Watch::Json { depth, keys, is_in_string, is_escaped } => {
                for byte in text {
                    match byte {
                        _ if std::mem::take(is_escaped) => {}
                        b'"' => *is_in_string ^= true,
                        _ if *is_in_string => *is_escaped = *byte == b'\\',
                        b'[' | b'{' if *depth == MAX_JSON_NESTING => {
                            return Err(io::Error::other(format!(
                                "JSON may be nested at most {MAX_JSON_NESTING} deep"
                            )));
                        }
                        b':' => *keys += 1,
                        b'[' | b'{' => *depth += 1,
                        b']' | b'}' => *depth = depth.saturating_sub(1),
                        _ => {}
                    }
                }
            }
            Watch::Xml { last, longest_entity, declaration } => {
                for byte in text {
                    let size = if *byte == b'&' { *longest_entity } else { 0 };
                    weight = weight.saturating_add(size);
                    *declaration = declaration.map(|so_far| so_far.saturating_add(size + 1));
                    match (std::mem::replace(last, [last[1], *byte]), byte) {
                        (_, b'<') => {
                            *longest_entity =
                                declaration.take().unwrap_or(0).clamp(*longest_entity, MAX_PENDING_BYTES + 1)
                        }
                        ([b'<', b'!'], b'E') => *declaration = Some(0),
                        _ => {}
                    }
                }
            }
        }
        Ok(weight)
    }
}

/// Gives one line at a time, so that the line of each statement is known. Drops a byte order mark.
pub(crate) struct Guard<R> {
    reader: BufReader<R>,
    reading: Rc<Reading>,
    is_at_start: bool,
    watch: Watch,
}

impl<R: Read> Guard<R> {
    pub fn new(document: R, format: RdfFormat, reading: Rc<Reading>) -> Guard<R> {
        let watch = match format {
            RdfFormat::JsonLd | RdfFormat::RdfJson => {
                Watch::Json { depth: 0, keys: 0, is_in_string: false, is_escaped: false }
            }
            RdfFormat::RdfXml => Watch::Xml { last: [0; 2], longest_entity: 0, declaration: None },
            _ => Watch::Nothing,
        };
        Guard { reader: BufReader::new(document), reading, is_at_start: true, watch }
    }

    /// How many keys of JSON objects have passed.
    pub fn keys(&self) -> usize {
        if let Watch::Json { keys, .. } = self.watch { keys } else { 0 }
    }
}

impl<R: Read> Read for Guard<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Reading { line, pending_bytes } = &*self.reading;
        if line.get() == 0 && self.reader.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
            self.reader.consume(3);
        }
        let ready = self.reader.fill_buf()?;
        let ready = &ready[..ready.len().min(buffer.len())];
        let len = memchr::memchr(b'\n', ready).map_or(ready.len(), |end| end + 1);
        buffer[..len].copy_from_slice(&ready[..len]);
        self.reader.consume(len);
        if let Some(last) = buffer[..len].last() {
            line.set(line.get() + u64::from(std::mem::replace(&mut self.is_at_start, *last == b'\n')));
        }
        pending_bytes.set(pending_bytes.get().saturating_add(self.watch.weigh(&buffer[..len])?));
        match self.watch {
            Watch::Json { .. } if pending_bytes.get() <= MAX_PENDING_JSON_BYTES => Ok(len),
            Watch::Json { .. } => {
                Err(io::Error::other(format!("a document in JSON has at most {MAX_PENDING_JSON_BYTES} bytes")))
            }
            _ if pending_bytes.get() <= MAX_PENDING_BYTES => Ok(len),
            _ => Err(io::Error::other(format!(
                "a statement takes at most {MAX_PENDING_BYTES} bytes, with entities expanded"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::read_document;
    use gridtide_proto::v1::RdfFormat;
    use std::io::Read;

    fn first_problem(document: impl Read, format: RdfFormat) -> Option<String> {
        read_document(document, format, None)
            .map_or_else(Some, |mut statements| statements.find_map(Result::err))
            .map(|error| error.problem)
    }

    #[test]
    fn a_term_that_never_ends_is_refused() {
        for (start, format) in
            [("<a:s> <a:p> \"", RdfFormat::Turtle), ("<a b=\"", RdfFormat::RdfXml), ("{\"", RdfFormat::RdfJson)]
        {
            assert!(first_problem(start.as_bytes().chain(std::io::repeat(b'x')), format).is_some());
        }
        assert!(first_problem(std::io::repeat(b'['), RdfFormat::JsonLd).unwrap().contains("nested"));
    }

    #[test]
    fn entities_may_build_on_each_other_but_not_multiply() {
        let document = |levels: usize, copies: usize| {
            let entities: String = (0..levels)
                .map(|level| format!("<!ENTITY e{} \"{}\">", level + 1, format!("&e{level};").repeat(copies)))
                .collect();
            let namespace = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
            format!(
                "<!DOCTYPE r [<!ENTITY e0 \"text\">{entities}]><rdf:Description xmlns:rdf=\"{namespace}\" rdf:value=\"&e{levels};\"/>"
            )
        };
        assert_eq!(first_problem(document(30, 1).as_bytes(), RdfFormat::RdfXml), None);
        assert!(first_problem(document(30, 10).as_bytes(), RdfFormat::RdfXml).unwrap().contains("entities expanded"));
    }
}
