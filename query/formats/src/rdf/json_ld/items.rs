//! Reads JSON-LD of any size item by item: each element of an array, or each of several documents.

use crate::encoding::without_mark;
use crate::json_items::{ItemCutter, Part, UNCLOSED_ARRAY};
use crate::rdf::document::read_document_within;
use crate::rdf::error::SyntaxError;
use crate::rdf::json::MAX_BYTES;
use crate::rdf::statement::Statement;
use gridtide_rdf::{Allowance, GENERATED_AT_TIME, RdfFormat};
use std::io::{self, BufRead};

pub(super) struct Item {
    /// The line on which it begins.
    pub line: u64,
    pub bytes: usize,
    pub statements: Result<Vec<Statement>, SyntaxError>,
}

pub(super) enum Found {
    Item(Item),
    /// An array or a lone item has ended.
    EndOfDocument,
}

/// The text of an item, and where it begins.
struct ItemText {
    text: Vec<u8>,
    line: u64,
    column: u64,
    /// The number of its document, from 1.
    document: u64,
}

pub(super) struct Items<'a> {
    json: Box<dyn BufRead + 'a>,
    base: Option<String>,
    /// None if each item has an allowance of its own.
    allowance: Option<Allowance>,
    cutter: ItemCutter,
    /// The place of the last byte that was read, from 1.
    line: u64,
    column: u64,
    /// The item that is being read.
    open: Option<ItemText>,
    /// How many items have been parsed.
    count: u64,
    has_document_ended: bool,
}

impl<'a> Items<'a> {
    pub fn new(
        mut json: Box<dyn BufRead + 'a>,
        base: Option<&str>,
        allowance: Option<Allowance>,
    ) -> io::Result<Items<'a>> {
        let head = json.fill_buf()?;
        let mark_len = head.len() - without_mark(head).len();
        json.consume(mark_len);
        Ok(Items {
            json,
            base: base.map(str::to_owned),
            allowance,
            cutter: ItemCutter::default(),
            line: 1,
            column: 0,
            open: None,
            count: 0,
            has_document_ended: false,
        })
    }

    /// An error is about the whole input.
    pub fn next(&mut self) -> Result<Option<Found>, SyntaxError> {
        loop {
            if std::mem::take(&mut self.has_document_ended) {
                return Ok(Some(Found::EndOfDocument));
            }
            let ready = self.json.fill_buf();
            let Some(&byte) = ready
                .map_err(|error| SyntaxError::at_line(self.line, error.to_string()))?
                .first()
            else {
                return self.finish();
            };
            self.json.consume(1);
            if let Some(item) = self.take(byte) {
                return Ok(Some(Found::Item(self.parse(item))));
            }
        }
    }

    fn finish(&mut self) -> Result<Option<Found>, SyntaxError> {
        if self.cutter.is_in_array() {
            return Err(SyntaxError::at_line(self.line, UNCLOSED_ARRAY));
        }
        let Some(item) = self.open.take() else { return Ok(None) };
        self.has_document_ended = true;
        Ok(Some(Found::Item(self.parse(item))))
    }

    /// Returns the item that has ended with `byte`, or before it.
    #[inline]
    fn take(&mut self, byte: u8) -> Option<ItemText> {
        let was_in_array = self.cutter.is_in_array();
        let part = self.cutter.take(byte);
        self.column += 1;
        let mut ended = None;
        if matches!(part, Part::Between | Part::First) {
            ended = self.open.take();
        }
        if part == Part::First {
            self.open = Some(ItemText {
                text: Vec::new(),
                line: self.line,
                column: self.column,
                document: self.cutter.root(),
            });
        }
        // One byte too many is enough for the item to be refused.
        if let Some(item) = self.open.as_mut().filter(|item| item.text.len() <= MAX_BYTES) {
            item.text.push(byte);
        }
        if part == Part::Last {
            ended = self.open.take();
        }
        if byte == b'\n' {
            self.line += 1;
            self.column = 0;
        }
        self.has_document_ended = !self.cutter.is_in_array() && (was_in_array || ended.is_some());
        ended
    }

    fn parse(&mut self, item: ItemText) -> Item {
        self.count += 1;
        Item {
            line: item.line,
            bytes: item.text.len(),
            statements: self.statements_of(&item).map_err(|error| item.place(error)),
        }
    }

    fn statements_of(&self, item: &ItemText) -> Result<Vec<Statement>, SyntaxError> {
        let allowance = self.allowance.clone().unwrap_or_default();
        let mut statements = Vec::new();
        for statement in read_document_within(&item.text[..], RdfFormat::JsonLd, self.base.as_deref(), allowance)? {
            let mut statement = statement?;
            statement.line = item.line;
            let [subject, predicate, object] = &mut statement.triple;
            // Feeds often leave out the context that would say what `prov:` stands for.
            if predicate == "<prov:generatedAtTime" {
                *predicate = GENERATED_AT_TIME.to_owned();
            }
            for term in [subject, object, &mut statement.graph] {
                self.set_apart(term, item);
            }
            statements.push(statement);
        }
        Ok(statements)
    }

    /// A blank node's label holds within its document. One with no label has been numbered within its item.
    fn set_apart(&self, term: &mut String, item: &ItemText) {
        let number = if term.starts_with("_-") {
            self.count
        } else {
            item.document
        };
        if term.starts_with('_') && number > 1 {
            *term = format!("_-{number}{term}");
        }
    }
}

impl ItemText {
    /// An error within the item, at its place in the input.
    fn place(&self, mut error: SyntaxError) -> SyntaxError {
        if error.line == 1
            && let Some(column) = &mut error.column
        {
            *column += self.column - 1;
        }
        error.line += self.line - 1;
        error
    }
}
