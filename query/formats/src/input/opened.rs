//! Opens inputs in the format that each has, and reads them one after another.

use super::chunk::{Chunk, Place};
use super::error::InputError;
use super::file::Input;
use super::graphs::gather;
use super::pool::Chunks;
use super::reader::{Graphs, ReadOptions, Reader};
use super::repeated_hour::RepeatedHour;
use super::sample::Sample;
use super::trips::contents::Contents;
use super::wrapping::{Content, TextStream, content_of, unwrap};
use super::{columnar, graphs, order, sort, text};
use gridtide_model::{Settings, StreamColumns};

/// How much of each file is searched for a column. A misspelt name is refused only after that.
const SEARCHED_BYTES: u64 = 256 << 20;

fn open(input: &Input, options: &ReadOptions) -> Result<Reader, InputError> {
    open_content(input, unwrap(input)?, options)
}

fn open_content(input: &Input, content: Content, options: &ReadOptions) -> Result<Reader, InputError> {
    match content {
        Content::Columnar(file) => columnar::open(input, file, options),
        Content::Text(stream) => open_text(input, stream, options),
    }
}

fn open_text(input: &Input, mut stream: TextStream, options: &ReadOptions) -> Result<Reader, InputError> {
    match graphs::format_of(input, &mut stream)? {
        Some(format) if !options.takes_for_rows(format) => graphs::open(input, stream, format, options),
        _ => text::open(input, stream, options),
    }
}

/// Reads bytes that are in memory as if they came from a pipe, in their own order and on the caller's thread. A chunk is
/// parsed only when it is asked for, since rows can take a hundred times the room of their text.
pub fn read_bytes(
    bytes: &[u8],
    options: &ReadOptions,
) -> Result<impl Iterator<Item = Result<Chunk, InputError>> + use<>, InputError> {
    let input = Input::Stdin;
    let reader = open_content(&input, content_of(&input, bytes)?, options)?;
    let mut repeated_hour = repeated_hour(&reader, options);
    let mut source = reader.source;
    let pieces = std::iter::from_fn(move || source().transpose());
    let mut place = Place { input: 0, line: 1 };
    Ok(pieces.map(move |piece| {
        let parse = piece?;
        let mut chunk = parse()?.in_turn(&mut place)?;
        if let Some(hour) = &mut repeated_hour {
            hour.mend(&mut chunk);
        }
        Ok(chunk)
    }))
}

/// None if the input's times cannot be in an hour that occurs twice.
fn repeated_hour(reader: &Reader, options: &ReadOptions) -> Option<RepeatedHour> {
    if !reader.has_local_times || options.zone.is_utc() {
        return None;
    }
    let columns = options.columns.now();
    let time_column = if columns.is_own { Some(columns.time?) } else { None };
    Some(RepeatedHour::new(options.zone.clone(), time_column))
}

/// An input that waits for its turn.
struct Waiting {
    input: Input,
    /// None for a file, which is opened again when its turn comes. A pipe cannot be.
    reader: Option<Reader>,
}

impl Waiting {
    /// Starts to read it as the input with this number.
    fn start(self, number: u32, options: &ReadOptions, settings: &Settings) -> Result<Chunks, InputError> {
        let input = self.input;
        let reader = match self.reader {
            Some(reader) => reader,
            None => open(&input, options)?,
        };
        let repeated_hour = repeated_hour(&reader, options);
        let mut chunks = Chunks::parse(reader.source, number);
        if let Some(mut hour) = repeated_hour {
            chunks = chunks.mended(move |chunk| hour.mend(chunk));
        }
        let may_be_scattered = reader.rdf == Some(Graphs::Named) && !settings.stamp_on_arrival;
        if may_be_scattered || !options.sort {
            let sample = Sample::take(&mut chunks, &input)?;
            chunks = if may_be_scattered && gather::is_needed(&sample) {
                gather::gathered(chunks.after(sample.chunks), &input, &options.zone)
            } else if options.sort {
                chunks.after(sample.chunks)
            } else {
                order::sorted_if_needed(sample, chunks, &input, settings)
            };
        }
        for notice in reader.notices {
            chunks = chunks.after(vec![Chunk::of_notice(format!("{input}: {notice}"))]);
        }
        Ok(chunks)
    }
}

/// One stream's inputs, all found fit to be read.
pub struct Opened {
    inputs: Vec<Waiting>,
    options: ReadOptions,
    contents: Option<Contents>,
    has_rows: bool,
    /// What each input has that is RDF.
    graphs: Vec<Graphs>,
}

impl Opened {
    /// Looks at the start of every input, so that one that cannot be read is refused before any is.
    pub fn new(inputs: Vec<Input>, options: ReadOptions) -> Result<Opened, InputError> {
        let mut opened = Opened {
            inputs: Vec::new(),
            options,
            contents: None,
            has_rows: false,
            graphs: Vec::new(),
        };
        for input in inputs {
            opened.add(input)?;
        }
        Ok(opened)
    }

    fn add(&mut self, input: Input) -> Result<(), InputError> {
        let reader = open(&input, &self.options)?;
        self.contents = match (self.contents, reader.contents) {
            (Some(before), Some(this)) => {
                let problem = "one file has zones and another coordinates; feed them to different streams";
                Some(before.common(this).ok_or_else(|| input.format_error(problem))?)
            }
            (before, this) => before.or(this),
        };
        // A stream's rows are all trips, or none is.
        self.options.wants_trips |= reader.contents.is_some() && reader.rdf.is_none();
        self.has_rows |= reader.has_rows;
        self.graphs.extend(reader.rdf);
        let reader = if input.is_reopenable()? { None } else { Some(reader) };
        self.inputs.push(Waiting { input, reader });
        Ok(())
    }

    /// What all of the inputs have of a trip. None if all are empty, or have columns of their own.
    pub fn contents(&self) -> Option<Contents> {
        self.contents
    }

    /// The stream's columns, with those that the starts of the inputs have shown.
    pub fn columns(&self) -> StreamColumns {
        self.options.columns.now()
    }

    /// Reads on through the files for columns that their starts did not show.
    pub fn search_for_columns(&self) -> Result<(), InputError> {
        for waiting in self.inputs.iter().filter(|waiting| waiting.reader.is_none()) {
            let mut searched = 0;
            for chunk in Chunks::parse(open(&waiting.input, &self.options)?.source, 0) {
                searched += chunk?.bytes;
                if searched > SEARCHED_BYTES {
                    break;
                }
            }
        }
        Ok(())
    }

    /// See [`WantedColumns::narrow_to`](super::WantedColumns::narrow_to).
    pub fn narrow_to(&self, columns: Vec<String>) {
        self.options.wanted.narrow_to(columns);
    }

    /// False if all inputs are empty.
    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    pub fn has_rdf(&self) -> bool {
        !self.graphs.is_empty()
    }

    /// Whether each input is one graph, which has no time.
    pub fn is_untimed(&self) -> bool {
        let single_graphs = self.graphs.iter().filter(|graphs| **graphs == Graphs::Untimed).count();
        !self.inputs.is_empty() && single_graphs == self.inputs.len()
    }

    /// Starts to read, for a stream with these settings.
    pub fn read(self, settings: &Settings) -> Chunks {
        let Opened { inputs, options, .. } = self;
        let settings = settings.clone();
        let sort_all = options.sort;
        let numbered = inputs.into_iter().zip(0..);
        let chunks = Chunks::concat(numbered.map(move |(waiting, number)| waiting.start(number, &options, &settings)));
        if sort_all { sort::sorted(chunks) } else { chunks }
    }
}
