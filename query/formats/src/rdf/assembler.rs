//! Puts statements together into events.
//!
//! An event is a named graph whose quads stand together, with its time in the default graph directly before or after
//! them, or else among them. It is accepted whole or rejected whole. A graph and a time that stand apart come out as two
//! events of one name, which `scattered` joins.

use super::error::SyntaxError;
use super::patch::Transaction;
use super::statement::{Statement, Unit};
use super::syntax::has_graphs;
use gridtide_language::Zone;
use gridtide_model::{Event, EventBatch, Millis};
use gridtide_rdf::term::{scope, scoped};
use gridtide_rdf::{GENERATED_AT_TIME, GraphWriter, RdfFormat, Term, event_of, named_event_of, parse_time, triples};
use std::ops::RangeInclusive;

/// How much is kept of the end of an unreadable line, to find the name of its graph there.
const KEPT_TEXT_BYTES: usize = 4096;
/// Errors within this many lines, with no statement between them, count as one.
const JOINED_ERROR_LINES: u64 = 1000;
/// The name under which rdflib writes the default graph.
const DEFAULT_GRAPH_OF_RDFLIB: &str = "<urn:x-rdflib:default";
/// About what an event or a rejection takes, besides its terms.
const OVERHEAD_BYTES: usize = 256;

/// Statements that make no event.
#[derive(Debug)]
pub struct Rejected {
    pub error: SyntaxError,
    pub lines: RangeInclusive<u64>,
    /// The statements that could be read, as N-Quads.
    pub readable: String,
}

#[derive(Default)]
pub struct Assembled {
    pub events: EventBatch,
    /// The lines of each event.
    pub lines: Vec<RangeInclusive<u64>>,
    pub rejected: Vec<Rejected>,
}

/// The event whose statements are coming in. Its triples are in the assembler's `graph`.
#[derive(Default)]
struct Draft {
    /// The name of the graph, stored. It is empty if the whole document is one event.
    name: String,
    time: Option<Millis>,
    /// The time as it was given, stored, even if it is no time.
    time_term: Option<String>,
    has_blank_nodes: bool,
    /// The event has passed its limits, so further triples are dropped.
    is_full: bool,
    first_line: u64,
    last_line: u64,
    /// The first reason to reject the event.
    error: Option<SyntaxError>,
}

impl Draft {
    fn set_time(&mut self, term: &str, line: u64, zone: &mut Zone) {
        self.time_term = Some(term.to_owned());
        self.time = time_of(term, zone);
        if self.time.is_none() {
            let shown = crate::input::shown(Term::of(term).value().as_bytes());
            let problem = format!("its time is no xsd:dateTime such as 2025-01-31T12:00:00Z, but {shown:?}");
            self.spoil(SyntaxError::at_line(line, problem));
        }
    }

    #[inline]
    fn add_triple(&mut self, graph: &mut GraphWriter, statement: &Statement) {
        if self.is_full {
            return;
        }
        let [subject, predicate, object] = &statement.triple;
        self.has_blank_nodes |= subject.starts_with('_') || object.starts_with('_');
        graph.push([subject.as_bytes(), predicate.as_bytes(), object.as_bytes()]);
        if let Err(problem) = graph.check_size(0, 0) {
            self.is_full = true;
            self.spoil(SyntaxError::at_line(statement.line, problem));
        }
    }

    fn spoil(&mut self, error: SyntaxError) {
        if self.error.is_none() {
            self.error = Some(error);
        }
    }
}

/// Lines that could not be read, until the next that can shows whose they are.
struct Unclaimed {
    /// The error in the first of the lines.
    error: SyntaxError,
    last_line: u64,
    /// The end of the last line. It is empty if the parser does not give its text.
    text: Vec<u8>,
}

impl Unclaimed {
    /// Whether the text has the name of `graph`, which is stored.
    fn names(&self, graph: &str) -> bool {
        !graph.is_empty() && String::from_utf8_lossy(&self.text).contains(&Term::of(graph).to_string())
    }
}

pub struct Assembler {
    zone: Zone,
    /// The whole document is one event.
    is_single: bool,
    /// The document is of a form that libraries write from a set of graphs, in no order.
    may_be_shuffled: bool,
    origin: Vec<u8>,
    /// A document that is one event may be sent again as another, whose blank nodes are then not the same. This tells
    /// the two apart.
    sent_at: i64,
    /// What the labels of blank nodes begin with. If it is not given, the first event decides it.
    scope: Option<String>,
    draft: Option<Draft>,
    /// The triples of the draft. One writer serves every event, so that its buffer is reused.
    graph: GraphWriter,
    unclaimed: Option<Unclaimed>,
    assembled: Assembled,
}

impl Assembler {
    /// Blank nodes are scoped by `origin` and the first event, so a file gives the same labels however it is read.
    pub fn new(format: RdfFormat, zone: Zone, origin: &[u8], sent_at: i64) -> Assembler {
        let is_single = !has_graphs(format) && !matches!(format, RdfFormat::JsonLd | RdfFormat::Patch);
        let draft = is_single.then(|| Draft {
            first_line: 1,
            last_line: 1,
            ..Draft::default()
        });
        Assembler {
            zone,
            is_single,
            may_be_shuffled: format == RdfFormat::JsonLd,
            origin: origin.to_vec(),
            sent_at,
            scope: None,
            draft,
            graph: GraphWriter::default(),
            unclaimed: None,
            assembled: Assembled::default(),
        }
    }

    /// An assembler whose blank nodes are scoped by `origin` alone.
    pub fn scoped(format: RdfFormat, zone: Zone, origin: &[u8]) -> Assembler {
        Assembler {
            scope: Some(scope(origin)),
            ..Assembler::new(format, zone, &[], 0)
        }
    }

    /// What is wrong with the statements so far.
    pub fn first_error(&self) -> Option<&SyntaxError> {
        match self.assembled.rejected.first() {
            Some(rejected) => Some(&rejected.error),
            None => self.draft.as_ref()?.error.as_ref(),
        }
    }

    pub fn may_be_shuffled(&self) -> bool {
        self.may_be_shuffled
    }

    /// What is complete so far.
    pub fn take(&mut self) -> Assembled {
        std::mem::take(&mut self.assembled)
    }

    /// About how much [`Assembler::take`] would give.
    pub fn ready_bytes(&self) -> usize {
        let Assembled {
            events,
            lines,
            rejected,
        } = &self.assembled;
        events.content_bytes() + OVERHEAD_BYTES * (lines.len() + rejected.len())
    }

    /// The first line of what is not complete yet.
    pub fn open_since(&self) -> Option<u64> {
        match &self.draft {
            Some(draft) => Some(draft.first_line),
            None => self.unclaimed.as_ref().map(|bad| bad.error.line),
        }
    }

    pub fn add(&mut self, unit: Unit) {
        match unit {
            Unit::Statement(statement) => self.push(&statement),
            Unit::Event { statements, line } => self.push_event(&statements, line),
            Unit::Transaction(transaction) => self.push_transaction(transaction),
            Unit::Rejected(error) => self.assembled.rejected.push(Rejected {
                lines: error.line..=error.line,
                error,
                readable: String::new(),
            }),
        }
    }

    fn push_transaction(&mut self, transaction: Transaction) {
        let lines = transaction.lines;
        let mut draft = Draft {
            error: transaction.error,
            ..Draft::default()
        };
        if let Some(term) = &transaction.time {
            draft.set_time(term, *lines.start(), &mut self.zone);
        }
        let event = draft.error.map_or_else(
            || {
                event_of(&transaction.graph, draft.time, &mut self.zone)
                    .map_err(|problem| SyntaxError::at_line(*lines.start(), problem))
            },
            Err,
        );
        match event {
            Ok(event) => {
                self.assembled.events.push(&event);
                self.assembled.lines.push(lines);
            }
            Err(error) => {
                let readable = String::from_utf8_lossy(transaction.text.trim_ascii_end()).into_owned();
                self.assembled.rejected.push(Rejected { error, lines, readable });
            }
        }
    }

    /// Makes one event with no name and no time, whatever the graphs of the statements.
    fn push_event(&mut self, statements: &[Statement], line: u64) {
        self.close();
        let mut draft = Draft {
            first_line: line,
            last_line: line,
            ..Draft::default()
        };
        for statement in statements {
            draft.add_triple(&mut self.graph, statement);
        }
        self.draft = Some(draft);
        self.close();
    }

    pub fn push(&mut self, statement: &Statement) {
        let [subject, predicate, object] = &statement.triple;
        let is_time = is_default_graph(&statement.graph) && !self.is_single;
        if is_time && predicate != GENERATED_AT_TIME {
            self.reject_stray(statement);
            return;
        }
        let name = if is_time { subject } else { &statement.graph };
        let continues = self.continues_draft(name, is_time.then_some(object));
        self.settle(name, continues);
        if !continues {
            self.close();
        }
        let draft = self.draft.get_or_insert_with(|| Draft {
            name: name.clone(),
            first_line: statement.line,
            ..Draft::default()
        });
        if let Some(bad) = self.unclaimed.take() {
            draft.first_line = bad.error.line;
            draft.error = Some(bad.error);
        }
        draft.last_line = statement.line;
        if !is_time {
            draft.add_triple(&mut self.graph, statement);
            return;
        }
        draft.set_time(object, statement.line, &mut self.zone);
        // A time after its graph ends the event, so a live feed need not wait for the next.
        if self.graph.triples() > 0 {
            self.close();
        }
    }

    /// Whether a statement about the graph `name` belongs to the draft. `time_term` is the time that it gives, if any.
    #[inline]
    fn continues_draft(&self, name: &str, time_term: Option<&String>) -> bool {
        if self.is_single {
            return true;
        }
        let Some(draft) = &self.draft else {
            return false;
        };
        if draft.name != name {
            return false;
        }
        match (&draft.time_term, time_term) {
            // The same time may be given both before the graph and after it. Any other second time is another event's.
            (Some(own), Some(given)) => own == given && self.graph.triples() > 0,
            _ => true,
        }
    }

    /// Rejects a statement of the default graph that gives no time.
    fn reject_stray(&mut self, statement: &Statement) {
        self.settle("", false);
        let [subject, predicate, object] = statement.triple.each_ref().map(|term| Term::of(term));
        let line = statement.line;
        self.assembled.rejected.push(Rejected {
            error: SyntaxError::at_line(line, "outside a named graph, only prov:generatedAtTime has a meaning"),
            lines: line..=line,
            readable: format!("{subject} {predicate} {object} ."),
        });
    }

    /// Takes note of text that could not be read. It spoils the event that it stands in, or whose graph it names.
    pub fn fail(&mut self, error: SyntaxError, text: &[u8]) {
        let last_line = error.line;
        let text = text[text.len().saturating_sub(KEPT_TEXT_BYTES)..].to_vec();
        if let Some(bad) = &mut self.unclaimed
            && last_line.saturating_sub(bad.error.line) < JOINED_ERROR_LINES
        {
            bad.last_line = last_line;
            bad.text = text;
            return;
        }
        self.settle("", false);
        self.unclaimed = Some(Unclaimed { error, last_line, text });
    }

    pub fn finish(&mut self) {
        self.settle("", self.is_single);
        self.close();
    }

    /// Finds the owner of unreadable text, now that a statement of graph `next` follows, or none if `next` is empty.
    /// `continues` tells whether that statement belongs to the draft. Text that stays unclaimed is that graph's.
    #[inline]
    fn settle(&mut self, next: &str, continues: bool) {
        let Some(bad) = self.unclaimed.take() else { return };
        // Without its text, there is no telling, and the events on both sides may have lost a statement.
        let is_unknown = bad.text.is_empty();
        let may_be_of_next = !continues && !next.is_empty() && (is_unknown || bad.names(next));
        if let Some(draft) = &mut self.draft
            && (is_unknown || !may_be_of_next || bad.names(&draft.name))
        {
            draft.last_line = draft.last_line.max(bad.last_line);
            draft.spoil(bad.error.clone());
            if may_be_of_next && is_unknown {
                self.unclaimed = Some(bad);
            }
        } else if !next.is_empty() {
            self.unclaimed = Some(bad);
        } else {
            self.assembled.rejected.push(Rejected {
                lines: bad.error.line..=bad.last_line,
                error: bad.error,
                readable: String::new(),
            });
        }
    }

    /// Accepts or rejects the draft, if there is one.
    fn close(&mut self) {
        let Some(mut draft) = self.draft.take() else { return };
        if draft.time_term.is_none() && !draft.name.is_empty() {
            draft.time = self.time_within(&draft.name);
            self.may_be_shuffled |= draft.time.is_some();
        }
        let lines = draft.first_line..=draft.last_line;
        match self.make_event(&draft) {
            Ok(event) => {
                self.assembled.events.push(&event);
                self.assembled.lines.push(lines);
            }
            Err(error) => {
                let readable = self.spell_out(&draft);
                self.assembled.rejected.push(Rejected { error, lines, readable });
            }
        }
        self.graph.clear();
    }

    /// The time that the draft's own triples give to the graph `name`.
    fn time_within(&mut self, name: &str) -> Option<Millis> {
        let is_its_time = |[subject, predicate, _]: &[&[u8]; 3]| {
            *subject == name.as_bytes() && *predicate == GENERATED_AT_TIME.as_bytes()
        };
        let [.., time] = triples(self.graph.encoded()).find(is_its_time)?;
        time_of(str::from_utf8(time).ok()?, &mut self.zone)
    }

    fn make_event(&mut self, draft: &Draft) -> Result<Event, SyntaxError> {
        // The first draft decides the scope, even if it is rejected.
        let scope = self
            .scope
            .get_or_insert_with(|| scope_from(&self.origin, self.sent_at, draft, &self.graph));
        if let Some(error) = &draft.error {
            return Err(error.clone());
        }
        let name = scoped(scope, draft.name.clone());
        let relabelled = draft.has_blank_nodes.then(|| relabelled(&self.graph, scope));
        let graph = relabelled.as_ref().unwrap_or(&self.graph);
        let event = named_event_of(name.as_bytes(), graph, draft.time, &mut self.zone);
        event.map_err(|problem| SyntaxError::at_line(draft.first_line, problem))
    }

    /// The draft's statements as N-Quads, with its time last.
    fn spell_out(&self, draft: &Draft) -> String {
        let name = if draft.name.is_empty() {
            String::new()
        } else {
            format!("{} ", Term::of(&draft.name))
        };
        let mut lines = Vec::new();
        for triple in triples(self.graph.encoded()) {
            let stored = triple.map(String::from_utf8_lossy);
            let [subject, predicate, object] = stored.each_ref().map(|term| Term::of(term));
            lines.push(format!("{subject} {predicate} {object} {name}."));
        }
        if let Some(time) = &draft.time_term {
            lines.push(format!("{name}{} {} .", Term::of(GENERATED_AT_TIME), Term::of(time)));
        }
        lines.join("\n")
    }
}

/// The time in a stored term: an `xsd:dateTime`, or any form that a column of times may have.
pub(super) fn time_of(term: &str, zone: &mut Zone) -> Option<Millis> {
    let text = Term::of(term).value();
    parse_time(text, zone).or_else(|| crate::input::parse_self_evident(text, zone))
}

pub(super) fn is_default_graph(name: &str) -> bool {
    name.is_empty() || name == DEFAULT_GRAPH_OF_RDFLIB
}

/// The scope of a document whose first event is `draft`, with the triples in `graph`.
fn scope_from(origin: &[u8], sent_at: i64, draft: &Draft, graph: &GraphWriter) -> String {
    let sent_at = format!("{} ", if draft.name.is_empty() { sent_at } else { 0 });
    let time = draft.time.unwrap_or_default().0.to_le_bytes();
    scope(
        &[
            sent_at.as_bytes(),
            origin,
            draft.name.as_bytes(),
            &time,
            graph.encoded(),
        ]
        .concat(),
    )
}

/// `graph` with its blank nodes in `scope`.
fn relabelled(graph: &GraphWriter, scope: &str) -> GraphWriter {
    let mut relabelled = GraphWriter::default();
    for triple in triples(graph.encoded()) {
        let terms = triple.map(|term| scoped(scope, String::from_utf8_lossy(term).into_owned()));
        relabelled.push(terms.each_ref().map(|term| term.as_bytes()));
    }
    relabelled
}
