//! A broker's other clients.

use crate::RUNTIME;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use gridtide_testkit::wait_for;
use lapin::message::Delivery;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, Consumer, ExchangeKind};

pub struct Amqp {
    channel: Channel,
    connection: Connection,
}

#[track_caller]
fn done<T>(request: impl Future<Output = lapin::Result<T>>) -> T {
    RUNTIME.block_on(request).expect("the broker agrees")
}

impl Amqp {
    pub(crate) fn connect(url: &str) -> Option<Amqp> {
        let connection = RUNTIME.block_on(Connection::connect(url, Default::default())).ok()?;
        let channel = done(connection.create_channel());
        done(channel.confirm_select(Default::default()));
        Some(Amqp { channel, connection })
    }

    /// Makes a durable queue. What it rejects goes to the queue `dead`.
    pub fn declare(&self, queue: &str) {
        let mut arguments = FieldTable::default();
        arguments.insert("x-dead-letter-exchange".into(), AMQPValue::LongString("".into()));
        arguments.insert("x-dead-letter-routing-key".into(), AMQPValue::LongString("dead".into()));
        done(
            self.channel
                .queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments),
        );
    }

    /// Makes a queue that refuses more than `length` messages.
    pub fn declare_bounded(&self, queue: &str, length: i32) {
        let mut arguments = FieldTable::default();
        arguments.insert("x-max-length".into(), AMQPValue::LongInt(length));
        arguments.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
        done(
            self.channel
                .queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments),
        );
    }

    /// Makes a durable queue of a type such as `quorum` or `stream`, with these numbers as further arguments.
    pub fn declare_typed(&self, queue: &str, kind: &str, numbers: &[(&str, i32)]) {
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        for (name, number) in numbers {
            arguments.insert((*name).into(), AMQPValue::LongInt(*number));
        }
        done(
            self.channel
                .queue_declare(queue.into(), QueueDeclareOptions::durable(), arguments),
        );
    }

    /// Makes a queue that goes with its last consumer.
    pub fn declare_auto_delete(&self, queue: &str) {
        let options = QueueDeclareOptions {
            auto_delete: true,
            ..QueueDeclareOptions::durable()
        };
        done(self.channel.queue_declare(queue.into(), options, Default::default()));
    }

    pub fn delete(&self, queue: &str) {
        done(self.channel.queue_delete(queue.into(), Default::default()));
    }

    pub fn declare_exchange(&self, exchange: &str, kind: ExchangeKind) {
        done(
            self.channel
                .exchange_declare(exchange.into(), kind, Default::default(), Default::default()),
        );
    }

    pub fn delete_exchange(&self, exchange: &str) {
        done(self.channel.exchange_delete(exchange.into(), Default::default()));
    }

    pub fn has_exchange(&self, exchange: &str) -> bool {
        let channel = done(self.connection.create_channel());
        let options = ExchangeDeclareOptions {
            passive: true,
            ..Default::default()
        };
        RUNTIME
            .block_on(channel.exchange_declare(exchange.into(), ExchangeKind::Fanout, options, Default::default()))
            .is_ok()
    }

    /// Is a consumer of the queue for as long as the result is kept.
    pub fn consume(&self, queue: &str) -> Consumer {
        done(
            self.channel
                .basic_consume(queue.into(), "".into(), Default::default(), Default::default()),
        )
    }

    pub fn bind(&self, queue: &str, exchange: &str, key: &str) {
        done(self.channel.queue_bind(
            queue.into(),
            exchange.into(),
            key.into(),
            Default::default(),
            Default::default(),
        ));
    }

    /// How many messages wait in a queue, if there is one.
    pub fn depth(&self, queue: &str) -> Option<u32> {
        self.find(queue).map(|queue| queue.message_count())
    }

    pub fn consumers(&self, queue: &str) -> Option<u32> {
        self.find(queue).map(|queue| queue.consumer_count())
    }

    fn find(&self, queue: &str) -> Option<lapin::Queue> {
        let channel = done(self.connection.create_channel());
        let options = QueueDeclareOptions {
            passive: true,
            ..Default::default()
        };
        RUNTIME
            .block_on(channel.queue_declare(queue.into(), options, Default::default()))
            .ok()
    }

    /// Publishes persistent messages, and waits for their confirms.
    pub fn publish(
        &self,
        exchange: &str,
        key: &str,
        messages: impl IntoIterator<Item = (BasicProperties, impl AsRef<[u8]>)>,
    ) {
        let confirmations = done(async {
            let mut confirms = Vec::new();
            for (properties, body) in messages {
                let properties = properties.with_delivery_mode(2);
                confirms.push(
                    self.channel
                        .basic_publish(
                            exchange.into(),
                            key.into(),
                            Default::default(),
                            body.as_ref(),
                            properties,
                        )
                        .await?,
                );
            }
            try_join_all(confirms).await
        });
        assert!(confirmations.iter().all(lapin::Confirmation::is_ack));
    }

    /// Waits for a queue's next message, and takes it.
    #[track_caller]
    pub fn take(&self, queue: &str) -> Delivery {
        let get = || done(self.channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }));
        wait_for(&format!("a message in {queue}"), get).delivery
    }

    /// Consumes that many messages, acknowledging `at_once` with each acknowledgement, and does nothing else.
    pub fn drain(&self, queue: &str, count: usize, prefetch: u16, at_once: usize) {
        done(async {
            let channel = self.connection.create_channel().await?;
            channel.basic_qos(prefetch, Default::default()).await?;
            let mut consumer = channel
                .basic_consume(queue.into(), "".into(), Default::default(), Default::default())
                .await?;
            for taken in 1..=count {
                let message = consumer.next().await.expect("the queue is there")?;
                if taken % at_once == 0 || taken == count {
                    message.acker.ack(BasicAckOptions { multiple: at_once > 1 }).await?;
                }
            }
            Ok(())
        })
    }
}
