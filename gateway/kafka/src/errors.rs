//! Kafka's error codes as statuses.

use kafka_protocol::ResponseError;
use tonic::Status;

/// Fails unless `code` means success. `subject` says what the request was about, as in `topic orders`.
pub(crate) fn check(code: i16, subject: impl FnOnce() -> String) -> Result<(), Status> {
    let Some(error) = ResponseError::try_from_code(code) else {
        return Ok(());
    };
    let subject = subject();
    Err(match error {
        ResponseError::UnknownTopicOrPartition => Status::not_found(format!("Kafka has no {subject}")),
        ResponseError::TopicAuthorizationFailed | ResponseError::ClusterAuthorizationFailed => {
            Status::permission_denied(format!("Kafka does not let this user use {subject}"))
        }
        ResponseError::MessageTooLarge | ResponseError::RecordListTooLarge => {
            Status::out_of_range(format!("it is larger than Kafka allows for {subject}"))
        }
        ResponseError::NotLeaderOrFollower | ResponseError::LeaderNotAvailable => {
            Status::unavailable(format!("the leader of {subject} is changing"))
        }
        other => Status::unavailable(format!("Kafka answers {other} for {subject}")),
    })
}

pub(crate) fn of_partition(topic: &str, partition: i32) -> String {
    format!("partition {partition} of topic {topic}")
}

pub(crate) fn unanswered(subject: &str) -> Status {
    Status::unavailable(format!("Kafka's answer says nothing of {subject}"))
}
