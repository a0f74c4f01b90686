//! `send`.

use crate::Usage;
use crate::flags::{self, ColumnFlags, Expectation, InputFlags, ServerFlags, StreamFlags, StreamInput};
use crate::report::{RejectsFile, Report};
use crate::screen::{Screen, say, warn};
use crate::sender::{Bookmark, Shipment, send};
use gridtide_client::{Client, Code};
use gridtide_formats::input::Pacer;
use gridtide_language::DEFAULT_STREAM;
use gridtide_model::{Settings, source_of, wall_micros};
use gridtide_proto::v1::{Boundary, Producer, Stream, StreamSettings};
use indicatif::HumanCount;

#[derive(clap::Args)]
pub struct Send {
    /// Mark the end of input, which releases held events and fires each stepped window once more
    #[arg(long)]
    end: bool,
    /// Run again with the same name and input, continue where this stopped; NAME and NAME/… count as the source NAME
    #[arg(long, value_name = "NAME", value_parser = flags::name)]
    producer: Option<String>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    settings: StreamFlags,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    server: ServerFlags,
}

impl Send {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut streams = self.input.by_stream(DEFAULT_STREAM)?;
        if streams.is_empty() && !self.end {
            return Err(Usage(
                "name a file to send, or pipe trips in, as with `gridtide generate trips | gridtide send`".to_owned(),
            )
            .into());
        } else if streams.is_empty() {
            streams.push(StreamInput {
                stream: DEFAULT_STREAM.to_owned(),
                inputs: Vec::new(),
                bytes: Some(0),
            });
        }
        self.columns
            .check_streams(&streams.iter().map(|input| &input.stream).collect::<Vec<_>>())?;
        let client = self.server.patient_client()?;
        let rejects = RejectsFile::open(self.input.rejects.as_deref(), self.producer.is_some())?;
        // Side by side, so that a query over several of them need not wait, and each keeps its pace.
        let sent = futures_util::future::join_all(
            streams
                .into_iter()
                .map(|stream| self.send_stream(&client, stream, &rejects)),
        )
        .await;
        sent.into_iter().collect()
    }

    async fn send_stream(&self, client: &Client, input: StreamInput, rejects: &RejectsFile) -> anyhow::Result<()> {
        let known = stream_or_default(client, &input.stream).await?;
        let columns = StreamSettings::from(self.columns.given(&input.stream)?);
        let wanted = columns.applied_to(self.settings.given().or(known.settings.clone().unwrap_or_default()));
        let wanted = wanted.map_err(|problem| Usage(format!("stream {}: {problem}", input.stream)))?;
        let expectation = Expectation {
            wants_trips: !known.takes_own_columns(),
            wanted: Default::default(),
        };
        let (opened, mut needed) = self.input.open(&input, &Settings::from(&wanted), expectation)?;
        let StreamInput { stream, inputs, bytes } = input;
        // A stream that has events of their own times stays so, and rejects those that have none.
        if known.position + known.held > 0 {
            needed.stamp_on_arrival = None;
        }
        let updated = client.update_stream(&stream, needed.or(self.settings.given())).await?;
        let settings = Settings::from(&updated.settings.clone().unwrap_or_default());
        let unit = if settings.columns.is_own { "events" } else { "trips" };
        if settings.columns.is_own && !known.has_events() && !self.input.names_stream(&stream) {
            warn_of_empty_stream(client).await?;
        }
        let source = self
            .producer
            .as_deref()
            .map(source_of)
            .filter(|name| updated.has_source(name));
        if source.is_none() && !inputs.is_empty() {
            warn_of_other_producer(&updated);
        }
        let producer = match source {
            // With no input there is nothing to continue, and the end must still be that of the source.
            Some(source) if inputs.is_empty() => Some(format!("{source}/end-{}", wall_micros())),
            None if inputs.is_empty() => None,
            _ => self.producer.clone(),
        };
        let (resume, publisher) = match &producer {
            Some(name) => client
                .producer(&stream, name)
                .await
                .map(|known| (known.clone(), client.named_publisher(&stream, name, known.offset)))?,
            None => (Producer::default(), client.publisher(&stream)),
        };
        if resume.offset > 0 {
            say(format_args!(
                "{stream}: continuing after the {} {unit} that this producer has sent",
                HumanCount(resume.offset)
            ));
        }
        let names = inputs.iter().map(ToString::to_string).collect();
        let mut report = Report::new(names, &settings, rejects, Screen::default().progress(bytes))?;
        report.known_unreadable = Bookmark::of(&resume).unreadable;
        report.follows_events = known.has_events();
        let shipment = Shipment {
            between: if bytes.is_some() {
                Boundary::MidFile
            } else {
                Boundary::Unspecified
            },
            at_end: if self.end {
                Boundary::EndOfInput
            } else {
                Boundary::EndOfFile
            },
            chunks: opened.read(&settings),
            pacer: Pacer::new(self.input.pace(), settings.max_jump),
            resume,
        };
        let answer = send(shipment, publisher, &mut report).await?;
        report
            .summary(answer.producer.unwrap_or_default().rejected.unwrap_or_default().into())
            .conclude(&stream, true)?;
        if answer.held > 0 {
            let cause = if settings.sources.is_empty() {
                "for sorting until later ones come, or --end"
            } else {
                "until every source has come as far, or has ended"
            };
            say(format_args!(
                "{stream}: {} {unit} are held back {cause}",
                HumanCount(answer.held)
            ));
        }
        Ok(())
    }
}

async fn stream_or_default(client: &Client, name: &str) -> Result<Stream, gridtide_client::Error> {
    match client.stream(name).await {
        Err(error) if error.code() == Code::NotFound => Ok(Stream::default()),
        answer => answer,
    }
}

/// Rows that are no trips, and that go to the default stream, may be meant for one that a query has named.
async fn warn_of_empty_stream(client: &Client) -> Result<(), gridtide_client::Error> {
    let streams = client.streams().await?;
    let is_waiting = |stream: &&Stream| stream.name != DEFAULT_STREAM && !stream.has_events();
    // A stream that nobody has created is there because a query names it.
    if let Some(Stream { name, .. }) = streams.iter().filter(is_waiting).min_by_key(|stream| stream.is_created) {
        warn([format!(
            "these rows go to the stream {DEFAULT_STREAM}, and {name} has no events yet; `--stream {name}=FILE` sends them there"
        )]);
    }
    Ok(())
}

/// Input that comes under no source's name is not waited for, which is rarely what its sender wants.
fn warn_of_other_producer(stream: &Stream) {
    let names = stream.settings.iter().flat_map(StreamSettings::source_names);
    let names = Vec::from_iter(names.map(String::as_str).filter(|name| stream.has_source(name)));
    if !names.is_empty() {
        say(format_args!(
            "warning: stream {} merges the sources {}, and --producer names none of them. It does not wait for this input",
            stream.name,
            names.join(", ")
        ));
    }
}
