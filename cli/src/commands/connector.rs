//! `connector`, and the commands that add one: `query observe`, `stream bind` and `stream mirror`.

use crate::flags::{ColumnFlags, ServerFlags};
use crate::listing;
use crate::screen::say;
use gridtide_client::Client;
use gridtide_formats::output::align;
use gridtide_language::{format_rfc3339, parse_stream_name};
use gridtide_model::Millis;
use gridtide_proto::timestamp_millis;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::observer::Destination;
use gridtide_proto::v1::{self, AmqpAddress, Binding, ConnectorState, ListConnectorsRequest, Observer, TimeSource};
use indicatif::HumanCount;
use serde_json::{Value, json};

#[derive(clap::Args)]
#[command(next_help_heading = "RabbitMQ")]
struct AmqpFlags {
    #[arg(long, value_name = "NAME", conflicts_with_all = ["exchange", "routing_key"])]
    queue: Option<String>,
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,
    #[arg(long, value_name = "KEY")]
    routing_key: Option<String>,
    /// amqp://USER:PASSWORD@HOST:PORT/VHOST [default: the coordinators' own]
    #[arg(long, value_name = "URL")]
    broker: Option<String>,
}

impl From<AmqpFlags> for AmqpAddress {
    fn from(
        AmqpFlags {
            queue,
            exchange,
            routing_key,
            broker,
        }: AmqpFlags,
    ) -> AmqpAddress {
        let [broker, queue, exchange] = [broker, queue, exchange].map(Option::unwrap_or_default);
        AmqpAddress {
            broker,
            queue,
            exchange,
            routing_key,
        }
    }
}

#[derive(clap::Args)]
pub struct Observe {
    /// A name, or 'PREFIX*' for all whose names start so, now or later
    name: String,
    /// POST each result here [default: publish to the exchange amq.direct, with the query's name as routing key]
    #[arg(long, value_name = "URL", conflicts_with = "AmqpFlags")]
    callback: Option<String>,
    /// `start`, `now`, or for one query, a cursor to continue after
    #[arg(long, value_name = "WHERE", default_value = "now")]
    from: String,
    /// Leave out evaluations that have no rows
    #[arg(long)]
    skip_empty: bool,
    #[command(flatten)]
    amqp: AmqpFlags,
}

impl Observe {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let destination = Some(
            self.callback
                .map_or_else(|| Destination::Amqp(self.amqp.into()), Destination::CallbackUrl),
        );
        add(
            client,
            Kind::Observer(Observer {
                query: self.name,
                destination,
                skip_empty: self.skip_empty,
            }),
            &self.from,
        )
        .await
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Time {
    /// When it reaches the stream
    Arrival,
    /// Its AMQP timestamp
    Timestamp,
    /// Its time column, its prov:generatedAtTime, or a trip's dropoff
    Data,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["queue", "exchange"]))]
pub struct Bind {
    #[arg(value_parser = parse_stream_name)]
    name: String,
    /// What a message is timed by [default: as the stream is, or as its first event calls for]
    #[arg(long, value_name = "SOURCE")]
    time: Option<Time>,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    amqp: AmqpFlags,
}

impl Bind {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        self.columns.check_streams(&[&self.name])?;
        let columns = self.columns.given(&self.name)?;
        if columns.is_own {
            client.update_stream(&self.name, columns.into()).await?;
        }
        let time = match self.time {
            None => TimeSource::Unspecified,
            Some(Time::Arrival) => TimeSource::Arrival,
            Some(Time::Timestamp) => TimeSource::Timestamp,
            Some(Time::Data) => TimeSource::Data,
        };
        add(
            client,
            Kind::Binding(Binding {
                stream: self.name,
                source: Some(self.amqp.into()),
                time: time.into(),
            }),
            "",
        )
        .await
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
    /// Stop a connector, and delete the queue that was made for it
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
    let amqp = connector.amqp().map(ToString::to_string);
    let callback = connector.callback_url().map(str::to_owned);
    let stream = connector.stream().map(|stream| format!("stream {stream}"));
    match &connector.kind {
        Some(Kind::Observer(observer)) => [Some(format!("query {}", observer.query)), callback.or(amqp)],
        Some(Kind::Mirror(_)) => [stream, amqp],
        _ => [amqp, stream.or(callback)],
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
        "broker": connector.amqp().and_then(|address| given(&address.broker)), "state": connector.state().name(),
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
