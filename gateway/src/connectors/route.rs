//! Keeps a connector's own queue bound to the exchange that it reads.
//!
//! A broker tells nobody when an exchange is deleted with its bindings, so the queue is bound again every second. That
//! alone would hide the messages that were missed in between. So an empty auto-delete exchange, the *witness*, is bound
//! to the user's: the broker deletes the witness with that binding, and its absence shows what has happened.

use super::context::Context;
use super::definition::exchange_of;
use super::progress::Progress;
use crate::amqp::{Line, answered, short};
use gridtide_proto::v1::{AmqpAddress, Connector};
use lapin::ExchangeKind;
use lapin::options::ExchangeDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use std::convert::Infallible;
use std::time::Duration;
use tonic::{Code, Status};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Route<'a> {
    context: &'a Context,
    source: &'a AmqpAddress,
    progress: &'a Progress,
    /// The connector's queue and its witness, which have one name.
    queue: AmqpAddress,
    witness: AmqpAddress,
    line: Option<Line>,
    /// The queue and the witness were set up, and no check has failed since.
    is_set_up: bool,
    /// False once the broker has refused the user a witness.
    may_have_witness: bool,
    /// The exchange is direct, and the routing key is a pattern.
    matches_nothing: bool,
}

impl<'a> Route<'a> {
    pub fn new(context: &'a Context, connector: &'a Connector, progress: &'a Progress) -> Option<Route<'a>> {
        let name = context.name_of(connector);
        Some(Route {
            context,
            source: exchange_of(connector)?,
            progress,
            queue: AmqpAddress {
                queue: name.clone(),
                ..AmqpAddress::default()
            },
            witness: AmqpAddress {
                exchange: name,
                ..AmqpAddress::default()
            },
            line: None,
            is_set_up: false,
            may_have_witness: true,
            matches_nothing: false,
        })
    }

    pub async fn keep(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            self.check().await;
        }
    }

    /// Binds the queue, and reports whether messages can reach it.
    pub async fn check(&mut self) {
        let outcome = self.renew().await;
        self.is_set_up = outcome.is_ok();
        let exchange = &self.source.exchange;
        let key = self.source.routing_key();
        match outcome {
            Err(failure) => self.progress.route_is_broken(failure.message()),
            Ok(()) if self.matches_nothing => self.progress.route_is_broken(&format!(
                "exchange {exchange} is direct, so the routing key {key} is no pattern there; give the key that messages have"
            )),
            Ok(()) => self.progress.route_is_sound(),
        }
    }

    /// Deletes the queue, which would grow for ever, and the witness.
    pub async fn remove(&mut self) -> Result<(), Status> {
        let queue = self.queue.clone();
        self.line().await?.delete(&queue).await?;
        self.remove_witness().await
    }

    async fn remove_witness(&mut self) -> Result<(), Status> {
        let witness = self.witness.clone();
        match self.line().await?.delete(&witness).await {
            Err(refusal) if refusal.code() == Code::PermissionDenied => Ok(()),
            outcome => outcome,
        }
    }

    /// A refusal closes its channel, so each request asks for the line anew.
    async fn line(&mut self) -> Result<&Line, Status> {
        let brokers = &self.context.gateway.brokers;
        brokers.keep_managing(&self.source.broker, &mut self.line).await
    }

    async fn exists(&mut self, address: AmqpAddress) -> Result<bool, Status> {
        match self.line().await?.find(&address).await {
            Ok(()) => Ok(true),
            Err(refusal) if matches!(refusal.code(), Code::NotFound | Code::PermissionDenied) => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    async fn renew(&mut self) -> Result<(), Status> {
        let lacks_witness = self.may_have_witness && !self.exists(self.witness.clone()).await?;
        if self.is_set_up && !lacks_witness {
            return self.bind_queue().await;
        }
        let queue = self.queue.clone();
        let had_queue = self.exists(queue.clone()).await?;
        if !had_queue {
            self.line().await?.declare(&queue, ExchangeKind::Fanout).await?;
        }
        self.bind_queue().await?;
        if self.may_have_witness {
            self.may_have_witness = self.bind_witness().await?;
        }
        if had_queue && lacks_witness && self.may_have_witness {
            self.progress.warn(&format!(
                "exchange {} was bound anew, as after it is deleted and made again; messages from before that may be missing",
                self.source.exchange
            ));
        }
        self.matches_nothing = is_pattern(self.source.routing_key()) && self.is_direct().await?;
        Ok(())
    }

    async fn bind_queue(&mut self) -> Result<(), Status> {
        let queue = short(&self.queue.queue)?;
        let exchange = short(&self.source.exchange)?;
        let key = short(self.source.routing_key())?;
        let channel = &self.line().await?.channel;
        answered(channel.queue_bind(queue, exchange, key, Default::default(), FieldTable::default())).await
    }

    /// Declares the witness and binds it to the user's exchange. False if the broker does not let the user do so.
    async fn bind_witness(&mut self) -> Result<bool, Status> {
        let witness = short(&self.witness.exchange)?;
        let exchange = short(&self.source.exchange)?;
        let channel = &self.line().await?.channel;
        let bind = async {
            // The witness is internal, so it takes no messages that it could pass on to the user's exchange.
            let options = ExchangeDeclareOptions {
                durable: true,
                auto_delete: true,
                internal: true,
                ..Default::default()
            };
            channel
                .exchange_declare(witness.clone(), ExchangeKind::Direct, options, FieldTable::default())
                .await?;
            channel
                .exchange_bind(exchange, witness, "".into(), Default::default(), FieldTable::default())
                .await
        };
        let Err(failure) = answered(bind).await else {
            return Ok(true);
        };
        // The broker would never delete a witness that is bound to nothing.
        self.remove_witness().await?;
        if failure.code() == Code::PermissionDenied {
            Ok(false)
        } else {
            Err(failure)
        }
    }

    /// AMQP cannot ask for an exchange's type. But the broker refuses a declaration for the first thing that differs,
    /// and looks at the type first. This declaration has an argument that no exchange can have, so it never makes one.
    async fn is_direct(&mut self) -> Result<bool, Status> {
        let exchange = short(&self.source.exchange)?;
        if exchange.as_str() == "amq.direct" {
            return Ok(true);
        }
        let mut impossible = FieldTable::default();
        impossible.insert("alternate-exchange".into(), AMQPValue::Boolean(true));
        let channel = &self.line().await?.channel;
        match answered(channel.exchange_declare(exchange, ExchangeKind::Direct, Default::default(), impossible)).await {
            Ok(()) => Ok(true),
            Err(refusal) if refusal.message().contains("inequivalent arg") => {
                Ok(!refusal.message().contains("inequivalent arg 'type'"))
            }
            Err(refusal) if refusal.code() == Code::PermissionDenied => Ok(false),
            Err(failure) => Err(failure),
        }
    }
}

/// Whether a routing key has a topic exchange's wildcards.
fn is_pattern(key: &str) -> bool {
    key.split('.').any(|word| word == "#" || word == "*")
}
