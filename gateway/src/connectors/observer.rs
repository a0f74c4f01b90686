//! Delivers a query's results to a callback or a broker, in order and at least once. A mirror is an observer of a query
//! that copies its stream.

use super::Context;
use super::feed::{Topic, Written};
use super::progress::Progress;
use crate::broker::{CURSOR_HEADER, Line, MILLIS_HEADER, Purpose, QUERY_HEADER, short};
use crate::callbacks::parse_url;
use gridtide_output::Style;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::{AmqpAddress, Connector};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, ExchangeKind};
use std::convert::Infallible;
use std::sync::Arc;
use tonic::{Code, Status};
use url::Url;

enum Outlet<'a> {
    Callback(Url),
    Broker(&'a AmqpAddress, Option<Line>),
}

struct Observer<'a> {
    context: &'a Context,
    connector: &'a Connector,
    topic: Topic,
    outlet: Outlet<'a>,
}

pub(super) async fn run(context: &Context, connector: &Connector, progress: &Progress) -> Result<Infallible, Status> {
    let (style, include_empty) = match &connector.kind {
        Some(Kind::Observer(observer)) => (Style::Standard, !observer.skip_empty),
        _ => (Style::NTriples, false),
    };
    let outlet = match connector.amqp() {
        Some(address) => Outlet::Broker(address, None),
        None => Outlet::Callback(parse_url(connector.callback_url().unwrap_or_default())?),
    };
    let topic = Topic { query: connector.query().unwrap_or_default(), style, include_empty };
    let mut observer = Observer { context, connector, topic, outlet };
    observer.send(&[]).await?;
    progress.ready();
    let mut feed = None;
    loop {
        // A full queue may refuse one message and take the next. Only a mirror, whose messages go by their ids, risks that.
        let mut is_pipelined = style == Style::NTriples;
        let cursor = progress.status().cursor.clone();
        let found = feed.insert(context.feeds.find(&observer.topic, &cursor, &context.gateway)?);
        let page = match found.after(&cursor).await {
            Err(status) if status.code() == Code::OutOfRange && !cursor.is_empty() => {
                tracing::warn!("connector {} misses results that retention has taken", connector.id);
                progress.note(&format!(
                    "retention took results after cursor {cursor}; it went on with the oldest that is kept"
                ));
                progress.status().cursor.clear();
                continue;
            }
            page => page?,
        };
        let Some(page) = page else { continue };
        let mut rest = &page.results[..];
        while !rest.is_empty() {
            let (results, later) = rest.split_at(if is_pipelined { rest.len() } else { 1 });
            if let Err(failure) = observer.send(results).await {
                // While it waits it holds only this page, so a dead observer costs the cluster nothing.
                (feed, is_pipelined) = (None, false);
                progress.back_off(&failure).await;
                continue;
            }
            progress.count(results.len());
            progress.status().cursor.clone_from(&results[results.len() - 1].cursor);
            rest = later;
        }
        page.gap.inspect(|gap| progress.note(gap));
        progress.status().cursor = page.through;
    }
}

impl Observer<'_> {
    /// With no results, it only connects to its broker.
    async fn send(&mut self, results: &[Arc<Written>]) -> Result<(), Status> {
        let (gateway, query) = (&self.context.gateway, self.topic.query.as_str());
        let (address, kept) = match &mut self.outlet {
            Outlet::Broker(address, kept) => (*address, kept),
            Outlet::Callback(url) => {
                for result in results {
                    let headers = [(CURSOR_HEADER, result.cursor.as_str()), (QUERY_HEADER, query)];
                    gateway.callbacks.post(url, result.content_type, &headers, result.body.clone()).await?;
                }
                return Ok(());
            }
        };
        let line = match kept.take().filter(|line| line.channel.status().connected()) {
            Some(line) => line,
            None => {
                gateway.brokers.ensure(address, ExchangeKind::Fanout).await?;
                gateway.brokers.open(&address.broker, Purpose::Publishing).await?
            }
        };
        let (own, mut messages) = (self.context.name_of(self.connector), Vec::new());
        for result in results {
            let mut headers = FieldTable::default();
            headers.insert(CURSOR_HEADER.into(), AMQPValue::LongString(result.cursor.as_str().into()));
            headers.insert(MILLIS_HEADER.into(), AMQPValue::LongLongInt(result.time.0));
            if self.topic.style == Style::Standard {
                headers.insert(QUERY_HEADER.into(), AMQPValue::LongString(query.into()));
            }
            let properties = BasicProperties::default()
                .with_content_type(result.content_type.into())
                .with_message_id(short(&format!("{own}.{}", result.cursor))?)
                .with_timestamp(result.time.0.max(0) as u64 / 1000)
                .with_headers(headers);
            messages.push((properties, &result.body[..]));
        }
        line.publish(address, messages).await?;
        *kept = Some(line);
        Ok(())
    }
}
