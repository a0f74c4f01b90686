//! Reaching a Kafka cluster's brokers, and asking them who leads a topic's partitions.

use crate::connection::topic_name;
use crate::errors::{check, of_partition, unanswered};
use crate::{BrokerAddress, Connection, Login, sasl};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use std::ops::RangeInclusive;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::Status;

/// 4 can forbid making the topic, and from 10 on the answer has its id.
const METADATA_VERSIONS: RangeInclusive<i16> = 4..=12;
/// For connecting and logging in.
const OPENING_TIMEOUT: Duration = Duration::from_secs(15);

/// A connection's bytes, with or without TLS.
pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// Makes connections.
#[tonic::async_trait]
pub trait Dial: Send + Sync {
    /// Connects to a host, or says why not.
    async fn dial(&self, host: &str, port: u16) -> Result<Box<dyn Socket>, Status>;
}

/// How to reach a cluster.
pub struct Cluster {
    /// The brokers that are asked for the others.
    pub bootstrap: Vec<BrokerAddress>,
    /// None if the brokers ask for none.
    pub login: Option<Login>,
    /// Makes every connection.
    pub dial: Box<dyn Dial>,
}

/// What describing a topic does if there is none.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    /// The call fails.
    Refuse,
    /// The call asks the brokers to make the topic, which they do if they are set to.
    Create,
}

/// A topic as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    /// Tells the topic from an earlier one of the same name. 0 from brokers before Kafka 2.8.
    pub id: u128,
    /// The leader of each partition, by its number. None while a partition has no leader.
    pub leaders: Vec<Option<BrokerAddress>>,
}

impl Topic {
    /// The leader of a partition. `name` is the topic's, for the error.
    pub fn leader(&self, name: &str, partition: usize) -> Result<&BrokerAddress, Status> {
        let leaderless = || Status::unavailable(format!("{} has no leader", of_partition(name, partition as i32)));
        self.leaders[partition].as_ref().ok_or_else(leaderless)
    }
}

impl Cluster {
    /// Connects to one broker, and logs in.
    pub async fn connect(&self, broker: &BrokerAddress) -> Result<Connection, Status> {
        let open = async {
            let socket = self.dial.dial(&broker.host, broker.port).await?;
            let mut connection = Connection::open(socket, broker).await?;
            if let Some(login) = &self.login {
                sasl::log_in(&mut connection, login).await?;
            }
            Ok(connection)
        };
        let silent = |_| Status::unavailable(format!("the broker at {broker} does not answer"));
        tokio::time::timeout(OPENING_TIMEOUT, open).await.map_err(silent)?
    }

    /// Connects to any of the bootstrap brokers. It begins at a random one, so that one that hangs delays only some attempts.
    pub async fn connect_to_any(&self) -> Result<Connection, Status> {
        let mut failure = Status::invalid_argument("no broker is given");
        let first = rand::random_range(0..self.bootstrap.len().max(1));
        for broker in self.bootstrap.iter().cycle().skip(first).take(self.bootstrap.len()) {
            match self.connect(broker).await {
                Ok(connection) => return Ok(connection),
                Err(status) => failure = status,
            }
        }
        Err(failure)
    }
}

impl Connection {
    /// Asks for a topic's partitions and their leaders. It has at least one partition.
    pub async fn describe(&mut self, topic: &str, missing: Missing) -> Result<Topic, Status> {
        let wanted = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
        let request = MetadataRequest::default()
            .with_topics(Some(vec![wanted]))
            .with_allow_auto_topic_creation(missing == Missing::Create);
        topic_in(&self.call(&request, METADATA_VERSIONS).await?, topic)
    }
}

fn topic_in(answer: &MetadataResponse, name: &str) -> Result<Topic, Status> {
    let subject = format!("topic {name}");
    let topic = answer.topics.first().ok_or_else(|| unanswered(&subject))?;
    check(topic.error_code, || subject.clone())?;
    if topic.partitions.is_empty() {
        return Err(unanswered(&format!("the partitions of {subject}")));
    }
    let mut leaders = vec![None; topic.partitions.len()];
    for partition in &topic.partitions {
        let place = usize::try_from(partition.partition_index).ok();
        let Some(leader) = place.and_then(|place| leaders.get_mut(place)) else {
            return Err(unanswered(&format!("some partitions of {subject}")));
        };
        let broker = answer
            .brokers
            .iter()
            .find(|broker| broker.node_id == partition.leader_id);
        *leader = broker.and_then(|broker| {
            Some(BrokerAddress {
                host: broker.host.trim_matches(['[', ']']).to_owned(),
                port: u16::try_from(broker.port).ok()?,
            })
        });
    }
    Ok(Topic {
        id: topic.topic_id.as_u128(),
        leaders,
    })
}
