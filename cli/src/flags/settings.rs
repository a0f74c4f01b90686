//! A stream's settings as flags.

use gridtide_language::{Geography, Zone, ZoneTable, parse_geography, parse_size};
use gridtide_model::Millis;
use gridtide_proto::duration;
use gridtide_proto::v1::{Sources, StreamSettings};

#[derive(clap::Args)]
#[command(next_help_heading = "Stream")]
pub struct StreamFlags {
    /// The zone of times that are written without one, such as America/New_York [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = |name: &str| Zone::named(name).map(|_| name.to_owned()))]
    timezone: Option<String>,
    /// Buffer and sort this much event time, so that events a little out of order are kept [default: 0]
    #[arg(long, value_name = "D", value_parser = super::millis)]
    lateness: Option<Millis>,
    /// Reject an event that is this far ahead of those around it [default: 5m]
    #[arg(long, value_name = "D", value_parser = super::millis)]
    max_jump: Option<Millis>,
    /// The centre of cell 1.1 and how far the grid reaches east and south, or `zones` [default: new-york]
    #[arg(long, value_name = "LAT,LON,KM", allow_hyphen_values = true, value_parser = parse_geography)]
    grid: Option<Geography>,
    /// For a stream of zones: a table and its column of their ids, whose rows give them names and shapes. Add :COLUMN to
    /// say which has the names
    #[arg(long, value_name = "TABLE.COLUMN", value_parser = |text: &str| ZoneTable::parse(text).map(|_| text.to_owned()))]
    zones: Option<String>,
    /// Have each event of RDF replace what earlier ones said of its subjects [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    replace_subjects: Option<bool>,
}

impl StreamFlags {
    /// The settings that were given.
    pub fn given(&self) -> StreamSettings {
        StreamSettings {
            timezone: self.timezone.clone(),
            grid: self.grid.map(|grid| grid.to_string()),
            zones: self.zones.clone(),
            replaces_subjects: self.replace_subjects,
            lateness: self.lateness.map(|length| duration(length.0)),
            max_jump: self.max_jump.map(|length| duration(length.0)),
            ..StreamSettings::default()
        }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum TimeSource {
    /// Each event's own time
    Data,
    /// An event's arrival; the clock follows the wall clock
    Arrival,
}

/// The settings that only a cluster has use for.
#[derive(clap::Args)]
#[command(next_help_heading = "Stream")]
pub struct ClusterStreamFlags {
    /// What an event is timed by [default: data]
    #[arg(long, value_name = "SOURCE")]
    time: Option<TimeSource>,
    /// Merge the events of the producers of these names by time; '' for none
    #[arg(long, value_name = "NAME,…")]
    sources: Option<String>,
    /// After this much silence, stop waiting for a source, and move the clock on by the time that passes; 0 for never [default: 0]
    #[arg(long, value_name = "D", value_parser = super::millis)]
    idle_timeout: Option<Millis>,
    /// Keep events and their results for this long [default: 7d]
    #[arg(long, value_name = "D", value_parser = super::millis)]
    retain_for: Option<Millis>,
    /// Keep at most this much log, or more if windows need it [default: 10GB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    retain_bytes: Option<u64>,
}

impl ClusterStreamFlags {
    pub fn given(&self) -> StreamSettings {
        StreamSettings {
            stamp_on_arrival: self.time.map(|source| source == TimeSource::Arrival),
            idle_timeout: self.idle_timeout.map(|length| duration(length.0)),
            retain_for: self.retain_for.map(|length| duration(length.0)),
            retain_bytes: self.retain_bytes,
            sources: self.sources.as_deref().map(Sources::parse_list),
            ..StreamSettings::default()
        }
    }
}
