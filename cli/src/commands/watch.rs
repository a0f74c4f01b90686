//! `query watch`.

use super::query::checked;
use super::stop_requested;
use crate::Usage;
use crate::flags::{GraphFlags, OutputFlags, StartingPoint};
use crate::screen::Screen;
use anyhow::Context;
use gridtide_client::Client;
use gridtide_display::{TableCache, deliver_all};
use gridtide_formats::output::Sink;
use gridtide_proto::v1::{SubscribeAllRequest, SubscribeRequest, SubscribeResponse};
use std::collections::HashMap;

#[derive(clap::Args)]
pub struct Watch {
    /// A query's name, or 'PREFIX*' for all whose names start so, now or later
    #[arg(
        required_unless_present = "query",
        default_value = "watched",
        hide_default_value = true
    )]
    name: String,
    /// Register this query for only as long as it is watched, which a read token may do; NAME labels its results
    #[arg(long, value_name = "Q", conflicts_with = "from")]
    query: Option<String>,
    #[command(flatten)]
    graph: GraphFlags,
    /// `start`, `now` (which begins with the current result), `current` (which does so for a prefix too), a cursor to
    /// continue after, or a time
    #[arg(long, value_name = "WHERE", default_value = "now", value_parser = StartingPoint::parse)]
    from: StartingPoint,
    /// End after the results of all that was acknowledged when this started
    #[arg(long)]
    until_caught_up: bool,
    #[command(flatten)]
    output: OutputFlags,
}

impl Watch {
    pub async fn run(self, client: &Client) -> anyhow::Result<()> {
        let text = match &self.query {
            Some(query) => checked(client, query.clone(), &self.graph).await?.text,
            None => String::new(),
        };
        let mut screen = Screen::default();
        let mut sink = self.output.sink(&mut screen)?;
        let follow = async {
            match self.name.strip_suffix('*') {
                Some(prefix) if text.is_empty() => self.follow_all(client, prefix, sink.as_mut()).await,
                _ => self.follow_one(client, text, sink.as_mut()).await,
            }
        };
        // Ctrl-C is taken over only where something is still to be printed, so that it also ends a blocked write.
        let outcome = if self.output.holds_results_back() {
            tokio::select! {
                outcome = follow => outcome,
                () = stop_requested()? => Ok(()),
            }
        } else {
            follow.await
        };
        outcome.and(
            sink.finish()
                .and_then(|()| screen.finish())
                .context("cannot write results"),
        )
    }

    async fn follow_one(&self, client: &Client, text: String, sink: &mut dyn Sink) -> anyhow::Result<()> {
        let mut from_time = None;
        if self.from.is_time() {
            let streams = client.query(&self.name).await?.streams;
            from_time = self.from.time(client, streams.first().map(String::as_str)).await?;
        }
        let mut tables = TableCache::new(client, sink);
        let mut is_newly_registered = !text.is_empty();
        let mut subscription = client.subscribe(SubscribeRequest {
            query: self.name.clone(),
            text,
            start: self.from.start().into(),
            after: self.from.cursor().to_owned(),
            from_time,
            until_caught_up: self.until_caught_up,
            until: String::new(),
            packed: true,
            include_empty: self.output.include_empty,
        });
        while let Some(response) = subscription.next().await? {
            if std::mem::take(&mut is_newly_registered) {
                crate::screen::warn(client.query(&response.query).await?.warnings);
            }
            print(
                &[SubscribeResponse {
                    query: self.name.clone(),
                    ..response
                }],
                |_| 0,
                &mut tables,
                sink,
            )
            .await?;
        }
        Ok(())
    }

    async fn follow_all(&self, client: &Client, prefix: &str, sink: &mut dyn Sink) -> anyhow::Result<()> {
        if !self.from.cursor().is_empty() {
            return Err(Usage(
                "a cursor belongs to one query; with a prefix, give --from start, now or current".to_owned(),
            )
            .into());
        }
        self.output.check_names_queries()?;
        let mut subscription = client.subscribe_all(SubscribeAllRequest {
            prefix: prefix.to_owned(),
            from_time: self.from.time(client, None).await?,
            start: self.from.start().into(),
            until_caught_up: self.until_caught_up,
            packed: true,
            include_empty: self.output.include_empty,
            ..SubscribeAllRequest::default()
        });
        let mut tables = TableCache::new(client, sink);
        let mut numbers = HashMap::<String, usize>::new();
        let mut number_of = |name: &str| {
            let next = numbers.len();
            numbers
                .get(name)
                .copied()
                .unwrap_or_else(|| *numbers.entry(name.to_owned()).or_insert(next))
        };
        while let Some(responses) = subscription.next().await? {
            print(&responses, &mut number_of, &mut tables, sink).await?;
        }
        Ok(())
    }
}

async fn print(
    responses: &[SubscribeResponse],
    number_of: impl FnMut(&str) -> usize,
    tables: &mut TableCache,
    sink: &mut dyn Sink,
) -> anyhow::Result<()> {
    tables.prepare(responses).await?;
    deliver_all(responses, number_of, tables.atlas(), sink).context("cannot write results")?;
    responses
        .iter()
        .filter(|response| !response.gap.is_empty())
        .for_each(|response| eprintln!("warning: {}", response.gap));
    Ok(())
}
