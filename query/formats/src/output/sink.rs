//! Where results go.

use super::csv::Columns;
use super::graph::{GraphPrinter, GraphSubject};
use super::options::{Format, Selection};
use super::printer::Printer;
use super::subject::Subject;
use super::text::BUFFER_BYTES;
use gridtide_cells::QueryResult;
use gridtide_model::GraphResult;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Takes the results of queries that are numbered from 0.
pub trait Sink: Send {
    /// Says what a query's results will be of, from an empty ranking on. It may be said again when that changes.
    fn begin(&mut self, query: usize, subject: Subject) -> io::Result<()>;
    /// Gives a ranking from before the results that are wanted.
    fn prime(&mut self, query: usize, result: &QueryResult);
    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()>;
    /// As [`Sink::begin`], for a graph query, whose results do not build on each other.
    fn begin_graph(&mut self, query: usize, subject: GraphSubject) -> io::Result<()>;

    fn graph_result(&mut self, query: usize, result: &GraphResult) -> io::Result<()>;

    /// Whether it writes the shapes of the tables that SQL reads.
    fn draws_shapes(&self) -> bool {
        false
    }

    /// No more results are ready for now.
    fn flush(&mut self) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()> {
        self.flush()
    }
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
    /// The CSV columns that the output's cell queries need.
    columns: Columns,
    /// The columns of the last header, if that was a cell query's.
    header: Columns,
    /// The variables of the last header, if that was a graph query's.
    variables: Option<Vec<String>>,
}

impl Output {
    fn new(file: Box<dyn Write + Send>) -> Output {
        Output {
            file,
            buffer: Vec::new(),
            columns: Columns::default(),
            header: Columns::default(),
            variables: None,
        }
    }

    /// The buffer, with a new header of CSV in it if the columns have changed.
    fn ready(&mut self, format: Format) -> &mut Vec<u8> {
        if matches!(format, Format::Csv(_)) && self.header != self.columns {
            self.header = self.columns;
            self.columns.write_header(&mut self.buffer);
            self.variables = None;
        }
        &mut self.buffer
    }

    fn print_graph(&mut self, format: Format, printer: &GraphPrinter, result: &GraphResult) -> io::Result<()> {
        if let Format::Csv(text) = format
            && self.variables.as_ref() != Some(&printer.subject.variables)
        {
            printer.write_csv_header(&mut self.buffer, text);
            self.header = Columns::default();
            self.variables = Some(printer.subject.variables.clone());
        }
        printer.print(self, result)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer)?;
        self.buffer.clear();
        self.file.flush()
    }
}

/// A query's printer, with the index of the output that it writes to.
struct Placed<P> {
    printer: P,
    output: usize,
}

/// A [`Sink`] that writes text.
pub struct Writer {
    format: Format,
    selection: Selection,
    outputs: Vec<Output>,
    /// None if all queries share one output.
    open: Option<Open>,
    /// The printers of both kinds, by the number of their query.
    printers: BTreeMap<usize, Placed<Printer>>,
    graph_printers: BTreeMap<usize, Placed<GraphPrinter>>,
}

impl Writer {
    pub fn new(format: Format, selection: Selection, destination: Destination) -> Writer {
        let (outputs, open) = match destination {
            Destination::Shared(file) => (vec![Output::new(file)], None),
            Destination::PerQuery(open) => (Vec::new(), Some(open)),
        };
        Writer {
            format,
            selection,
            outputs,
            open,
            printers: BTreeMap::new(),
            graph_printers: BTreeMap::new(),
        }
    }

    /// The index of the output for a query that has none yet.
    fn output_for(&mut self, query: usize) -> io::Result<usize> {
        if let Some(open) = &mut self.open {
            self.outputs.push(Output::new(open(query)?));
        }
        Ok(self.outputs.len() - 1)
    }
}

const UNANNOUNCED: &str = "a query begins before its results";

impl Sink for Writer {
    fn begin(&mut self, query: usize, subject: Subject) -> io::Result<()> {
        let index = if let Some(Placed { printer, output: index }) = self.printers.get_mut(&query) {
            if printer.subject.query != subject.query && self.selection != Selection::Final {
                let output = &mut self.outputs[*index];
                printer.finish(&mut output.buffer, output.header);
            }
            printer.restart(subject);
            *index
        } else {
            let output = self.output_for(query)?;
            let printer = Printer::new(subject, self.format, self.selection);
            self.printers.insert(query, Placed { printer, output });
            output
        };
        let output = &mut self.outputs[index];
        output.columns = output.columns.with(&self.printers[&query].printer.subject);
        Ok(())
    }

    fn prime(&mut self, query: usize, result: &QueryResult) {
        let placed = self.printers.get_mut(&query).expect(UNANNOUNCED);
        placed.printer.prime(result);
    }

    fn result(&mut self, query: usize, result: &QueryResult) -> io::Result<()> {
        let placed = self.printers.get_mut(&query).expect(UNANNOUNCED);
        let output = &mut self.outputs[placed.output];
        let columns = output.columns;
        let buffer = output.ready(self.format);
        placed.printer.offer(buffer, columns, result);
        if output.buffer.len() >= BUFFER_BYTES {
            output.flush()?;
        }
        Ok(())
    }

    fn begin_graph(&mut self, query: usize, subject: GraphSubject) -> io::Result<()> {
        let printer = GraphPrinter::new(subject, self.format, self.selection)?;
        let output = match self.graph_printers.get_mut(&query) {
            Some(earlier) if earlier.printer.subject == printer.subject => return Ok(()),
            Some(earlier) => {
                if let Some(pending) = earlier.printer.take_pending()
                    && self.selection != Selection::Final
                {
                    self.outputs[earlier.output].print_graph(self.format, &earlier.printer, &pending)?;
                }
                earlier.output
            }
            None => self.output_for(query)?,
        };
        self.graph_printers.insert(query, Placed { printer, output });
        Ok(())
    }

    fn graph_result(&mut self, query: usize, result: &GraphResult) -> io::Result<()> {
        let placed = self.graph_printers.get_mut(&query).expect(UNANNOUNCED);
        if let Some(selected) = placed.printer.select(result) {
            self.outputs[placed.output].print_graph(self.format, &placed.printer, &selected)?;
        }
        Ok(())
    }

    fn draws_shapes(&self) -> bool {
        matches!(self.format, Format::Geojson(..))
    }

    fn flush(&mut self) -> io::Result<()> {
        for output in &mut self.outputs {
            if !output.buffer.is_empty() {
                output.flush()?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        for placed in self.printers.values_mut() {
            let output = &mut self.outputs[placed.output];
            let columns = output.columns;
            let buffer = output.ready(self.format);
            placed.printer.finish(buffer, columns);
        }
        for placed in self.graph_printers.values_mut() {
            if let Some(pending) = placed.printer.take_pending() {
                self.outputs[placed.output].print_graph(self.format, &placed.printer, &pending)?;
            }
        }
        self.flush()
    }
}
