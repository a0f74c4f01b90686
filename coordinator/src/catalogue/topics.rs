//! How a new connector of a Kafka or MQTT topic stands to those that there are.

use super::{connectors, find_query};
use crate::registry::Registry;
use gridtide_proto::Address;
use gridtide_proto::internal::Catalogue;
use gridtide_proto::v1::Connector;
use tonic::Status;

/// The topics of two connectors, if both are at one broker of Kafka or MQTT. Their logins may differ.
fn topics_at_one_broker<'a>(one: &'a Connector, other: &'a Connector) -> Option<[&'a str; 2]> {
    match (one.address()?, other.address()?) {
        (Address::Kafka(one), Address::Kafka(other)) => {
            let shares_broker = one.brokers.iter().any(|broker| other.brokers.contains(broker));
            shares_broker.then_some([&one.topic, &other.topic])
        }
        (Address::Mqtt(one), Address::Mqtt(other)) => {
            (host_and_port(&one.broker) == host_and_port(&other.broker)).then_some([&one.topic, &other.topic])
        }
        _ => None,
    }
}

/// What follows the scheme and the login in a URL that has no path.
fn host_and_port(url: &str) -> &str {
    url.rsplit(['@', '/']).next().unwrap_or(url)
}

/// The binding that feeds the same stream from the same topic as `new` would. Both together would count each message twice.
pub(super) fn find_binding_of_topic<'a>(state: &'a Catalogue, new: &Connector) -> Option<(u64, &'a Connector)> {
    let stream = new.stream()?;
    let mut of_stream = connectors(state).filter(|(_, known)| known.stream() == Some(stream));
    of_stream.find(|(_, known)| topics_at_one_broker(known, new).is_some_and(|[one, other]| one == other))
}

/// Refuses a connector with which a query's results would become its own events.
pub(super) fn check_no_loop(state: &Catalogue, registry: &Registry, new: &Connector) -> Result<(), Status> {
    if !matches!(new.address(), Some(Address::Kafka(_) | Address::Mqtt(_))) {
        return Ok(());
    }
    for (id, known) in connectors(state) {
        if forms_loop(state, registry, new, known) || forms_loop(state, registry, known, new) {
            return Err(Status::failed_precondition(format!(
                "with {} {id}, a query's results would come back as its own events; choose topics that do not overlap",
                known.kind_name()
            )));
        }
    }
    Ok(())
}

/// An observer of a prefix other than `*` is let pass, since its queries may never read the binding's stream.
fn forms_loop(state: &Catalogue, registry: &Registry, writer: &Connector, reader: &Connector) -> bool {
    let (Some(observer), Some(stream)) = (writer.observer(), reader.stream()) else {
        return false;
    };
    let Some([written, filter]) = topics_at_one_broker(writer, reader) else {
        return false;
    };
    let reads_stream = || {
        let query = find_query(state, registry, &observer.query);
        query.is_ok_and(|query| query.entry().streams.iter().any(|read| read == stream))
    };
    is_matched(&written.replace("{query}", &observer.query), filter)
        && (observer.prefix() == Some("") || reads_stream())
}

/// Whether a subscription gets a topic's messages, by MQTT's wildcards. Kafka's topics have none.
fn is_matched(topic: &str, filter: &str) -> bool {
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        if wanted == "#" {
            return true;
        }
        if !levels.next().is_some_and(|level| wanted == "+" || wanted == level) {
            return false;
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plus_matches_one_level_and_a_hash_the_rest() {
        for filter in ["a/b", "a/+", "+/+", "#", "a/#", "a/b/#"] {
            assert!(is_matched("a/b", filter), "{filter}");
        }
        for filter in ["a", "+", "a/c", "a/b/+", "b/#"] {
            assert!(!is_matched("a/b", filter), "{filter}");
        }
    }
}
