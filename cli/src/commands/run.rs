//! `run`.

use crate::Usage;
use crate::flags::{self, InputFlags, OutputFlags, QueryText, StreamFlags, StreamInput};
use crate::report::{RejectsFile, Report, Summary};
use crate::screen::{Screen, say};
use anyhow::{Context, bail};
use gridtide_consensus::{Disk, Folder};
use gridtide_engine::{Millis, Position};
use gridtide_ingest::input::{Chunks, Next, Pacer};
use gridtide_ingest::{Admission, SILENCE, generate};
use gridtide_language::{DEFAULT_STREAM, Zone};
use gridtide_node::shell::wall_micros;
use gridtide_output::{Sink, Subject};
use gridtide_pipeline::{Feeder, Plan, Recording};
use gridtide_proto::v1::{Boundary, StreamSettings};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// What runs when there is no input: about a day.
const GENERATED_TRIPS: u64 = 375_000;

#[derive(clap::Args)]
pub struct Run {
    /// Such as `routes` or `areas(k=5)`, or a file that holds it; may be repeated
    #[arg(long = "query", short, value_name = "Q", required_unless_present = "replay")]
    queries: Vec<String>,
    /// The queries' names in the output, in order [default: routes, areas]; with --replay alone, which to replay
    #[arg(long = "name", value_name = "NAME", value_parser = flags::name)]
    names: Vec<String>,
    /// Split each query over this many workers; the results are the same [default: one for every 4 cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// Recompute from the logs in a cluster's folder, or an ingest node's: its own queries, or those given
    #[arg(long, value_name = "DIR", conflicts_with_all = ["InputFlags", "StreamFlags"])]
    replay: Option<PathBuf>,
    /// Write each query's results to DIR/1.csv, DIR/2.csv… in place of standard output
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    out: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    settings: StreamFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Run {
    pub fn run(self) -> anyhow::Result<()> {
        if self.names.len() > self.queries.len() && !self.queries.is_empty() {
            return Err(Usage("there are more of --name than of --query".to_owned()).into());
        }
        let queries =
            self.queries.iter().map(|argument| QueryText::read(argument)).collect::<anyhow::Result<Vec<_>>>()?;
        let mut screen = Screen::default();
        let mut sink = self.output.sink(self.out.as_deref(), &mut screen)?;
        let summaries = match &self.replay {
            Some(folder) => self.replay(folder, &queries, sink.as_mut()).map(|()| Vec::new()),
            None => self.read(&queries, sink.as_mut(), &screen),
        }?;
        sink.finish().and_then(|()| screen.finish()).context("cannot write results")?;
        summaries.iter().try_for_each(|(stream, summary)| summary.conclude(stream))
    }

    /// Each query with its name, planned for the settings of its stream.
    fn subjects<'a>(
        &self,
        queries: &[QueryText],
        settings_of: impl Fn(&str) -> anyhow::Result<&'a StreamSettings>,
    ) -> anyhow::Result<Vec<Subject>> {
        let mut subjects: Vec<Subject> = Vec::new();
        for (index, text) in queries.iter().enumerate() {
            let settings = settings_of(&text.stream)?;
            let (query, zone) = (text.plan(settings)?, Zone::named(settings.timezone()).map_err(anyhow::Error::msg)?);
            let kind = query.kind();
            let default = if subjects.iter().any(|earlier| earlier.name == kind) {
                format!("{kind}-{}", index + 1)
            } else {
                kind.to_owned()
            };
            subjects.push(Subject { name: self.names.get(index).cloned().unwrap_or(default), query, zone });
        }
        Ok(subjects)
    }

    fn workers(&self) -> NonZeroUsize {
        let default = || std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 4).min(4));
        NonZeroUsize::new(self.workers.map_or_else(default, usize::from)).unwrap_or(NonZeroUsize::MIN)
    }

    fn read(
        &self,
        queries: &[QueryText],
        sink: &mut dyn Sink,
        screen: &Screen,
    ) -> anyhow::Result<Vec<(String, Summary)>> {
        let mut streams = self.input.by_stream()?;
        if streams.is_empty() {
            say("No input is given, so this is a day of generated trips.");
            streams.push(StreamInput {
                stream: DEFAULT_STREAM.to_owned(),
                inputs: Vec::new(),
                bytes: Some(GENERATED_TRIPS),
            });
        }
        check_streams_match(queries, &streams)?;
        let given = self.settings.given().or(StreamSettings::defaults());
        let open = |stream: &StreamInput| {
            self.input.open(&stream.inputs, &given).map(|(opened, needed)| (opened, needed.or(given.clone())))
        };
        let (opened, settings): (Vec<_>, Vec<_>) = streams.iter().map(open).collect::<anyhow::Result<_>>()?;
        let subjects = self.subjects(queries, |name| {
            Ok(&settings[streams.iter().position(|input| input.stream == name).expect("each has input")])
        })?;
        let mut rejects = RejectsFile::open(self.input.rejects.as_deref(), false)?;
        for (number, subject) in subjects.iter().enumerate() {
            sink.begin(number, subject.clone()).context("cannot write results")?;
        }
        let mut summaries = Vec::new();
        for ((StreamInput { stream, inputs, bytes }, opened), settings) in streams.into_iter().zip(opened).zip(settings)
        {
            let readers = subjects
                .iter()
                .map(|subject| subject.query.clone())
                .enumerate()
                .filter(|(_, query)| query.stream == stream);
            let plan = Plan { queries: readers.collect(), workers: self.workers(), after: Position(0) };
            let names = inputs.iter().map(ToString::to_string).chain(["generated trips".to_owned()]).collect();
            let mut intake = Intake {
                report: Report::new(names, &settings, &mut rejects, screen.progress(bytes))?,
                admission: Admission::new(&settings),
                pacer: Pacer::new(self.input.pace(), Millis(settings.max_jump_millis())),
                silence: if bytes.is_some() { Duration::MAX } else { SILENCE },
            };
            let chunks = if inputs.is_empty() { generate::chunks(1, GENERATED_TRIPS) } else { opened.read(&settings) };
            gridtide_pipeline::run(&plan, sink, |feeder| intake.feed(chunks, feeder))
                .context("cannot write results")??;
            summaries.push((stream, intake.report.summary(intake.admission.rejected())));
        }
        Ok(summaries)
    }

    fn replay(&self, folder: &Path, queries: &[QueryText], sink: &mut dyn Sink) -> anyhow::Result<()> {
        let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
        let folders = entries
            .flatten()
            .map(|entry| entry.path())
            .chain([folder.to_owned()])
            .filter(|path| path.join("node.json").is_file());
        let recording =
            Recording::open(&folders.map(|path| Arc::new(Folder::new(&path)) as Arc<dyn Disk>).collect::<Vec<_>>())?;
        if !queries.is_empty() {
            let subjects = self.subjects(queries, |stream| Ok(recording.settings(stream)?))?;
            return Ok((0..).zip(subjects).try_for_each(|(number, subject)| {
                recording.apply(&subject.name, &subject.query, number, self.workers(), sink)
            })?);
        }
        let known = recording.query_names();
        if known.is_empty() {
            bail!(
                "{} holds no stream log with a query. Give the folder of a cluster or of an ingest node",
                folder.display()
            );
        } else if let Some(unknown) = self.names.iter().find(|name| !known.contains(name)) {
            bail!("the logs have no query {unknown}; they have {}", known.join(", "));
        }
        let names = if self.names.is_empty() { &known } else { &self.names };
        Ok((0..).zip(names).try_for_each(|(number, name)| recording.replay(name, number, self.workers(), sink))?)
    }
}

fn check_streams_match(queries: &[QueryText], streams: &[StreamInput]) -> Result<(), Usage> {
    if let Some(query) = queries.iter().find(|query| streams.iter().all(|input| input.stream != query.stream)) {
        return Err(Usage(format!(
            "a query reads the stream {0}, which has no input; give it one with --stream {0}=FILE",
            query.stream
        )));
    }
    match streams.iter().find(|input| queries.iter().all(|query| input.stream != query.stream)) {
        Some(input) => Err(Usage(format!("no query reads the stream {0}; add stream={0} to one", input.stream))),
        None => Ok(()),
    }
}

/// What an ingest node does, without its log.
struct Intake<'a> {
    report: Report<'a>,
    admission: Admission,
    pacer: Pacer,
    silence: Duration,
}

impl Intake<'_> {
    fn feed(&mut self, mut chunks: Chunks, feeder: &mut Feeder) -> anyhow::Result<()> {
        let (mut offset, mut is_open) = (0, true);
        while is_open {
            let chunk = match chunks.next_within(self.silence)? {
                Next::Chunk(chunk) => chunk,
                next => {
                    let has_ended = matches!(next, Next::End);
                    self.admission.reach(if has_ended { Boundary::EndOfInput } else { Boundary::EndOfFile });
                    is_open = self.pass_on(feeder, offset, wall_micros())? && !has_ended;
                    continue;
                }
            };
            let (trips, read_at_micros) = (chunk.trips.clone(), chunk.read_at_micros);
            self.report.read(chunk)?;
            let mut row = 0;
            while is_open && row < trips.len() {
                let (due, intended_micros) = self.pacer.wait(&trips, row);
                let part = if due - row == trips.len() { trips.clone() } else { Arc::new(trips.slice(row..due)) };
                self.admission.admit(&part, "", offset, Millis(read_at_micros / 1000));
                (row, offset) = (due, offset + part.len() as u64);
                is_open = self.pass_on(feeder, offset, intended_micros.unwrap_or(read_at_micros))?;
            }
        }
        Ok(())
    }

    /// Tells whether results can still be written.
    fn pass_on(&mut self, feeder: &mut Feeder, offset: u64, read_at_micros: i64) -> anyhow::Result<bool> {
        let admitted = self.admission.take();
        self.report.judged(admitted.rejections.iter().map(|(_, rejection)| rejection), offset)?;
        Ok(feeder.feed(&admitted.trips, admitted.after, read_at_micros))
    }
}
