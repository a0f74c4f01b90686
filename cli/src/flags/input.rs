//! What to read, and how.

use super::positive;
use crate::Usage;
use gridtide_formats::input::{
    Channel, ColumnChoice, DateFormat, Input, InputError, KnownColumns, Opened, Pace, ReadOptions, WantedColumns,
};
use gridtide_language::{Geography, Zone, parse_stream_name};
use gridtide_model::Settings;
use gridtide_proto::v1::StreamSettings;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputFlags {
    /// Rows, trips or RDF for the stream `trips`, or in `run` for the one that SQL reads; `-` is standard input, as is a pipe when no file is given
    #[arg(value_name = "FILE", help_heading = "Arguments")]
    files: Vec<PathBuf>,
    /// Feed FILE to another stream
    #[arg(long = "stream", value_name = "NAME=FILE", value_parser = named_file)]
    streams: Vec<(String, PathBuf)>,
    /// Order each stream's input by time first
    #[arg(long)]
    sort: bool,
    /// Say which column holds a trip's field, as in fare_amount=Price; may be repeated
    #[arg(long = "column", value_name = "FIELD=NAME")]
    columns: Vec<ColumnChoice>,
    /// How dates are written: dmy, mdy or ymd for those such as 01/02/13, or a pattern such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<DateFormat>,
    /// Keep the rejected rows, whole, in this file
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
    /// Go at this many events a second
    #[arg(long, value_name = "EVENTS_PER_S", value_parser = positive)]
    rate: Option<f64>,
    /// Go at this many times real time
    #[arg(long, value_name = "TIMES_REAL", value_parser = positive, conflicts_with = "rate")]
    speed: Option<f64>,
}

/// One stream's inputs, in order.
pub struct StreamInput {
    pub stream: String,
    pub inputs: Vec<Input>,
    /// The size of the inputs, unless one is a live feed.
    pub bytes: Option<u64>,
}

/// What is known of the use that a stream's input will be put to. [`ReadOptions`] explains each field.
pub struct Expectation {
    pub wants_trips: bool,
    pub wanted: WantedColumns,
}

impl InputFlags {
    pub fn names_files(&self) -> bool {
        !self.files.is_empty() || !self.streams.is_empty()
    }

    /// Whether `--stream` gives this stream a file.
    pub fn names_stream(&self, stream: &str) -> bool {
        self.streams.iter().any(|(named, _)| named == stream)
    }

    /// Checks that every file is there before any is read. The files that name no stream feed `of_bare_files`.
    pub fn by_stream(&self, of_bare_files: &str) -> anyhow::Result<Vec<StreamInput>> {
        let implied = (!self.names_files() && stdin_has_data()).then(|| PathBuf::from("-"));
        let bare = self.files.iter().chain(&implied).map(|file| (of_bare_files, file));
        let mut streams: Vec<StreamInput> = Vec::new();
        for (stream, file) in bare.chain(self.streams.iter().map(|(stream, file)| (stream.as_str(), file))) {
            if self
                .rejects
                .as_ref()
                .and_then(|rejects| rejects.canonicalize().ok())
                .is_some_and(|rejects| file.canonicalize().is_ok_and(|file| file == rejects))
            {
                return Err(Usage(format!("--rejects would overwrite the input {}", file.display())).into());
            }

            let index = streams
                .iter()
                .position(|known| known.stream == stream)
                .unwrap_or_else(|| {
                    streams.push(StreamInput {
                        stream: stream.to_owned(),
                        inputs: Vec::new(),
                        bytes: Some(0),
                    });
                    streams.len() - 1
                });
            streams[index].add(input_of(file))?;
        }
        Ok(streams)
    }

    /// Opens inputs for a stream with these settings. Also returns the settings that their columns call for.
    pub fn open(
        &self,
        StreamInput { stream, inputs, .. }: &StreamInput,
        settings: &Settings,
        expectation: Expectation,
    ) -> anyhow::Result<(Opened, StreamSettings)> {
        let zone = Zone::named(&settings.timezone).map_err(anyhow::Error::msg)?;
        let opened = Opened::new(
            inputs.to_vec(),
            ReadOptions {
                added_column: None,
                stream: stream.to_owned(),
                zone,
                dates: self.date_format.clone().unwrap_or_default(),
                channel: Channel::CommandLine,
                choices: self.columns.clone(),
                columns: KnownColumns::new(settings.columns.clone()),
                wants_trips: expectation.wants_trips,
                wanted: expectation.wanted,
                may_lack_time: settings.stamp_on_arrival,
                sort: self.sort,
            },
        )?;
        let columns = StreamSettings::from(opened.columns());
        let Some(contents) = opened.contents() else {
            return Ok((opened, columns));
        };
        let grid = match gridtide_language::parse_geography(&settings.grid).map_err(anyhow::Error::msg)? {
            Geography::Zones if !contents.zones => {
                anyhow::bail!("the stream is of zones, and {} has coordinates only", inputs[0])
            }
            Geography::Grid(_) if !contents.coordinates => Some(Geography::Zones.to_string()),
            _ => None,
        };
        let stamp_on_arrival = opened.is_untimed().then_some(true);
        Ok((
            opened,
            StreamSettings {
                grid,
                stamp_on_arrival,
                lacks_fares: Some(!contents.fares),
                lacks_taxi_ids: Some(!contents.taxi_ids),
                ..columns
            },
        ))
    }

    pub fn pace(&self) -> Pace {
        self.rate
            .map(Pace::TripsPerSecond)
            .or(self.speed.map(Pace::TimesRealTime))
            .unwrap_or(Pace::Unlimited)
    }
}

impl StreamInput {
    fn add(&mut self, input: Input) -> Result<(), InputError> {
        self.bytes = input.size()?.zip(self.bytes).map(|(size, total)| size + total);
        self.inputs.push(input);
        Ok(())
    }
}

pub fn input_of(file: &Path) -> Input {
    if file.as_os_str() == "-" {
        Input::Stdin
    } else {
        Input::File(file.to_owned())
    }
}

/// Whether standard input is a pipe or a file, and not a terminal or `/dev/null`.
fn stdin_has_data() -> bool {
    std::fs::metadata("/dev/stdin").is_ok_and(|metadata| !metadata.file_type().is_char_device())
}

fn named_file(text: &str) -> Result<(String, PathBuf), String> {
    let (name, file) = text
        .rsplit_once('=')
        .ok_or("give the stream and the file as NAME=FILE")?;
    Ok((parse_stream_name(name)?, file.into()))
}
