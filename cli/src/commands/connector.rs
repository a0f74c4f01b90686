//! `connector`, and the commands that add one: `query observe`, `stream bind` and `stream mirror`.

use crate::flags::{self, AmqpFlags, ColumnFlags, ServerFlags, TopicFlags};
use crate::listing;
use crate::screen::say;
use gridtide_client::Client;
use gridtide_formats::output::align;
use gridtide_language::{format_rfc3339, parse_stream_name};
use gridtide_model::Millis;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::observer::Destination;
use gridtide_proto::v1::{self, Binding, ConnectorState, ListConnectorsRequest, Observer, StreamSettings, TimeSource};
use gridtide_proto::{duration, timestamp_millis};
use indicatif::HumanCount;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Observe {
    /// A name, or 'PREFIX*' for all whose names start so, now or later
    name: String,
    /// POST each result here [default: publish to the exchange amq.direct, with the query's name as routing key]
    #[arg(long, value_name = "URL", conflicts_with_all = ["AmqpFlags", "topic_broker"])]
    callback: Option<String>,
    /// `start`, `now`, or for one query, a cursor to continue after
    #[arg(long, value_name = "WHERE", default_value = "now")]
    from: String,
    /// Leave out evaluations that have no rows
    #[arg(long)]
    skip_empty: bool,
    #[command(flatten)]
    topic: TopicFlags,
    #[command(flatten)]
    amqp: AmqpFlags,
}

impl Observe {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let destination = match (self.callback, self.topic.address()?) {
            (Some(url), _) => Destination::CallbackUrl(url),
            (None, Some(topic)) => topic.into_destination(),
            (None, None) => Destination::Amqp(self.amqp.into()),
        };
        let observer = Observer {
            query: self.name,
            destination: Some(destination),
            skip_empty: self.skip_empty,
        };
        add(client, Kind::Observer(observer), &self.from).await
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Start {
    /// The oldest record that the topic has
    Earliest,
    /// The next record that comes
    Latest,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Time {
    /// When it reaches the stream
    Arrival,
    /// The message's timestamp in Kafka or AMQP, or MQTT's user property timestamp_in_ms
    Timestamp,
    /// An event's time column, its prov:generatedAtTime, or a trip's dropoff
    Data,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["queue", "exchange", "kafka", "mqtt"]))]
pub struct Bind {
    #[arg(value_parser = parse_stream_name)]
    name: String,
    /// What a message is timed by [default: as the stream is, or as its first event calls for]
    #[arg(long, value_name = "SOURCE")]
    time: Option<Time>,
    /// Where to begin in a Kafka topic [default: earliest]
    #[arg(long, value_name = "WHERE", conflicts_with_all = ["mqtt", "queue", "exchange"])]
    from: Option<Start>,
    /// The column that gets the topic of each MQTT message; '' for none [default: topic]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["kafka", "queue", "exchange"])]
    topic_column: Option<String>,
    /// Set the stream's idle timeout: after this much silence a partition is not waited for, and once all are silent the clock moves on by itself
    #[arg(long, value_name = "D", value_parser = flags::millis)]
    idle_timeout: Option<Millis>,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    topic: TopicFlags,
    #[command(flatten)]
    amqp: AmqpFlags,
}

impl Bind {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        self.columns.check_streams(&[&self.name])?;
        let columns = self.columns.given(&self.name)?;
        let source = match self.topic.address()? {
            Some(topic) => topic.into_binding(),
            None => Binding {
                source: Some(self.amqp.into()),
                ..Binding::default()
            },
        };
        if columns.is_own {
            client.update_stream(&self.name, columns.into()).await?;
        }
        let time = match self.time {
            None => TimeSource::Unspecified,
            Some(Time::Arrival) => TimeSource::Arrival,
            Some(Time::Timestamp) => TimeSource::Timestamp,
            Some(Time::Data) => TimeSource::Data,
        };
        let binding = Binding {
            stream: self.name.clone(),
            time: time.into(),
            from_latest: self.from == Some(Start::Latest),
            topic_column: self.topic_column,
            ..source
        };
        let is_of_kafka = binding.kafka.is_some();
        add(client, Kind::Binding(binding), "").await?;
        if let Some(length) = self.idle_timeout {
            let settings = StreamSettings {
                idle_timeout: Some(duration(length.0)),
                ..StreamSettings::default()
            };
            client.update_stream(&self.name, settings).await?;
        }
        if is_of_kafka {
            note_endless_wait(&client.stream(&self.name).await?);
        }
        Ok(())
    }
}

/// Tells the user if one quiet partition would hold all results up.
fn note_endless_wait(stream: &v1::Stream) {
    let settings = stream.settings.clone().unwrap_or_default();
    if settings.source_names().len() > 1 && settings.idle_timeout_millis() == 0 && !settings.stamp_on_arrival() {
        say(format_args!(
            "note: stream {0} waits for its slowest partition, however long that has no records. \
             To bound the wait: gridtide stream set {0} --idle-timeout 30s",
            stream.name
        ));
    }
}

#[derive(clap::Args)]
pub struct Mirror {
    #[arg(value_parser = parse_stream_name)]
    name: String,
    #[command(flatten)]
    amqp: AmqpFlags,
}

impl Mirror {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        add(
            client,
            Kind::Mirror(v1::Mirror {
                stream: self.name,
                destination: Some(self.amqp.into()),
            }),
            "",
        )
        .await
    }
}

/// Prints its id.
async fn add(client: &Client, kind: Kind, from: &str) -> anyhow::Result<()> {
    let added = client.add_connector(kind, from).await?;
    if let Some(status) = added
        .status
        .as_ref()
        .filter(|status| status.state() == ConnectorState::Retrying)
    {
        say(format_args!(
            "warning: {} {} is added, and will go on trying: {}",
            added.kind_name(),
            added.id,
            status.last_error
        ));
    }
    Ok(listing::print([added.id])?)
}

#[derive(clap::Args)]
pub struct Connector {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List observers, bindings, mirrors and RabbitHub's subscriptions
    List {
        /// Only the observers of this query, or of this 'PREFIX*'
        #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
        query: String,
        /// Only the bindings and mirrors of this stream
        #[arg(
            long,
            value_name = "NAME",
            default_value = "",
            hide_default_value = true,
            conflicts_with = "query"
        )]
        stream: String,
        #[arg(long)]
        json: bool,
    },
    /// Show a connector's state, counts and last error
    Show {
        id: String,
        #[arg(long)]
        json: bool,
    },
    /// Stop a connector, and delete the queue or the MQTT session that was made for it
    Remove { id: String },
}

impl Connector {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            Action::List { query, stream, json } => {
                let connectors = client
                    .connectors(ListConnectorsRequest {
                        query,
                        stream,
                        page_token: String::new(),
                    })
                    .await?;
                if json {
                    listing::print_json(&connectors.iter().map(describe).collect())
                } else {
                    listing::print(table(&connectors))
                }?
            }
            Action::Show { id, json } => listing::show(&describe(&client.connector(&id).await?), json)?,
            Action::Remove { id } => client.remove_connector(&id).await?,
        }
        Ok(())
    }
}

/// Where its messages come from, and where they go.
fn ends(connector: &v1::Connector) -> [String; 2] {
    let at_broker = connector.address().map(|address| address.to_string());
    let callback = connector.callback_url().map(str::to_owned);
    let stream = connector.stream().map(|stream| format!("stream {stream}"));
    match &connector.kind {
        Some(Kind::Observer(observer)) => [Some(format!("query {}", observer.query)), callback.or(at_broker)],
        Some(Kind::Mirror(_)) => [stream, at_broker],
        _ => [at_broker, stream.or(callback)],
    }
    .map(Option::unwrap_or_default)
}

fn describe(connector: &v1::Connector) -> Value {
    let (status, [from, to]) = (connector.status.clone().unwrap_or_default(), ends(connector));
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let time = |time| format_rfc3339(Millis(timestamp_millis(time)));
    let lease_ends = if let Some(Kind::HubSubscription(subscription)) = &connector.kind {
        subscription.lease_ends
    } else {
        None
    };
    json!({
        "id": connector.id, "kind": connector.kind_name(), "from": from, "to": to,
        "broker": connector.address().and_then(|address| given(&address.broker())), "state": connector.state().name(),
        "messages": status.messages, "rejected": status.rejected, "repeated": status.repeated, "cursor": given(&status.cursor),
        "last_error": given(&status.last_error), "last_error_at": status.last_error_at.map(time), "lease_ends": lease_ends.map(time),
    })
}

fn table(connectors: &[v1::Connector]) -> Vec<String> {
    let row = |connector: &v1::Connector| {
        let (status, [from, to]) = (connector.status.clone().unwrap_or_default(), ends(connector));
        let kind = connector.kind_name().to_owned();
        let state = connector.state().name().to_owned();
        let cells = [
            connector.id.clone(),
            kind,
            from,
            to,
            state,
            HumanCount(status.messages).to_string(),
            status.last_error,
        ];
        cells.iter().map(|cell| listing::one_line(cell)).collect()
    };
    let header = ["id", "kind", "from", "to", "state", "messages", "last error"];
    align(&header, &connectors.iter().map(row).collect::<Vec<_>>(), |column| {
        column == 5
    })
}
