//! `stream`.

use crate::flags::{ClusterStreamFlags, ColumnFlags, ServerFlags, StreamFlags};
use crate::listing::{self, stream_table};
use gridtide_display::described::stream_json;
use gridtide_language::parse_stream_name;
use gridtide_proto::v1::StreamSettings;

#[derive(clap::Args)]
pub struct Stream {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
struct Named {
    /// A bare name, or an IRI
    #[arg(value_parser = parse_stream_name)]
    name: String,
}

#[derive(clap::Args)]
struct Configured {
    #[command(flatten)]
    stream: Named,
    #[command(flatten)]
    settings: StreamFlags,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    more: ClusterStreamFlags,
}

impl Configured {
    fn settings(&self) -> anyhow::Result<StreamSettings> {
        self.columns.check_streams(&[&self.stream.name])?;
        let columns = StreamSettings::from(self.columns.given(&self.stream.name)?);
        Ok(columns.or(self.settings.given()).or(self.more.given()))
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a stream with settings of its own; one that is only named gets the defaults
    Create(Configured),
    /// Change settings, for events from now on
    Set(Configured),
    /// List the streams
    List {
        #[arg(long)]
        json: bool,
    },
    /// Show a stream's settings and counts
    Show {
        #[command(flatten)]
        stream: Named,
        #[arg(long)]
        json: bool,
    },
    /// Feed a stream from Kafka, MQTT or RabbitMQ, and print the binding's id
    Bind(Box<super::connector::Bind>),
    /// Publish a stream's events to a RabbitMQ exchange of its name, and print the mirror's id
    Mirror(super::connector::Mirror),
    /// Empty the windows and free the clock; the queries stay
    Reset(Named),
    /// Delete a stream that no query reads, and its log
    Remove(Named),
}

impl Stream {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            Action::Create(given) => drop(client.create_stream(&given.stream.name, given.settings()?).await?),
            Action::Set(given) => {
                // A misspelt name should not make a stream.
                client.stream(&given.stream.name).await?;
                client.update_stream(&given.stream.name, given.settings()?).await?;
            }
            Action::List { json: true } => {
                listing::print_json(&client.streams().await?.iter().map(stream_json).collect())?
            }
            Action::List { json: false } => listing::print(stream_table(&client.streams().await?))?,
            Action::Show { stream, json } => listing::show(&stream_json(&client.stream(&stream.name).await?), json)?,
            Action::Bind(bind) => bind.run(&client).await?,
            Action::Mirror(mirror) => mirror.run(&client).await?,
            Action::Reset(stream) => drop(client.reset_stream(&stream.name).await?),
            Action::Remove(stream) => client.remove_stream(&stream.name).await?,
        }
        Ok(())
    }
}
