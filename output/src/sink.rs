//! Where results go.

use crate::csv::Columns;
use crate::printer::Printer;
use crate::{Format, Subject};
use gridtide_engine::{Millis, QueryResult};
use std::collections::BTreeMap;
use std::io::{self, Write};

const BUFFER_BYTES: usize = 128 << 10;

/// Takes the results of queries that are numbered from 0.
pub trait Sink: Send {
    /// Says what a query's results will be of, from an empty ranking on. It may be said again when that changes.
    fn begin(&mut self, query: usize, subject: Subject) -> io::Result<()>;
    /// Gives a ranking from before the results that are wanted.
    fn prime(&mut self, query: usize, result: &QueryResult);
    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()>;
    /// No more results are ready for now.
    fn flush(&mut self) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }
}

/// Which results are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    All,
    Final,
    /// The last of each period of event time.
    Every(Millis),
}

/// Opens the output of the query with that number.
type Open = Box<dyn FnMut(usize) -> io::Result<Box<dyn Write + Send>> + Send>;

pub enum Destination {
    Shared(Box<dyn Write + Send>),
    PerQuery(Open),
}

struct Output {
    file: Box<dyn Write + Send>,
    buffer: Vec<u8>,
    /// The CSV columns that its queries need, and those of the last header.
    columns: Columns,
    header: Columns,
}

impl Output {
    fn new(file: Box<dyn Write + Send>) -> Output {
        Output { file, buffer: Vec::new(), columns: Columns::default(), header: Columns::default() }
    }

    fn ready(&mut self, format: Format) -> &mut Vec<u8> {
        if format == Format::Csv && std::mem::replace(&mut self.header, self.columns) != self.columns {
            self.columns.write_header(&mut self.buffer);
        }
        &mut self.buffer
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer)?;
        self.buffer.clear();
        self.file.flush()
    }
}

/// A [`Sink`] that writes text.
pub struct Writer {
    format: Format,
    selection: Selection,
    outputs: Vec<Output>,
    open: Option<Open>,
    /// Each query's printer and the index of its output.
    printers: BTreeMap<usize, (Printer, usize)>,
}

impl Writer {
    pub fn new(format: Format, selection: Selection, destination: Destination) -> Writer {
        let (outputs, open) = match destination {
            Destination::Shared(file) => (vec![Output::new(file)], None),
            Destination::PerQuery(open) => (Vec::new(), Some(open)),
        };
        Writer { format, selection, outputs, open, printers: BTreeMap::new() }
    }
}

impl Sink for Writer {
    fn begin(&mut self, query: usize, subject: Subject) -> io::Result<()> {
        let (measure, selection) = (subject.query.measure, self.selection);
        let index = if let Some((printer, index)) = self.printers.get_mut(&query) {
            if printer.subject.query != subject.query && selection != Selection::Final {
                let output = &mut self.outputs[*index];
                printer.finish(&mut output.buffer, output.header);
            }
            printer.restart(subject);
            *index
        } else {
            if let Some(open) = &mut self.open {
                self.outputs.push(Output::new(open(query)?));
            }
            self.printers.insert(query, (Printer::new(subject, self.format, selection), self.outputs.len() - 1));
            self.outputs.len() - 1
        };
        self.outputs[index].columns = self.outputs[index].columns.with(measure);
        Ok(())
    }

    fn prime(&mut self, query: usize, result: &QueryResult) {
        self.printers.get_mut(&query).expect("a query begins before its results").0.prime(result);
    }

    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()> {
        let (printer, index) = self.printers.get_mut(&query).expect("a query begins before its results");
        let output = &mut self.outputs[*index];
        let columns = output.columns;
        printer.offer(output.ready(self.format), columns, result);
        if output.buffer.len() >= BUFFER_BYTES { output.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.outputs.iter_mut().filter(|output| !output.buffer.is_empty()).try_for_each(Output::flush)
    }

    fn finish(&mut self) -> io::Result<()> {
        for (printer, index) in self.printers.values_mut() {
            let output = &mut self.outputs[*index];
            let columns = output.columns;
            printer.finish(output.ready(self.format), columns);
        }
        self.flush()
    }
}
