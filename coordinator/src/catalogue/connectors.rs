//! The commands that change connectors. A gateway runs the connectors; the catalogue only keeps them.
//!
//! Removal takes two commands. `RetireConnector` marks a connector as leaving, and it stays until its gateway has
//! stopped it, cleaned up and reported it as gone. Any change other than a new status moves `connectors_version`.

use super::streams::Intent;
use super::topics::{check_no_loop, find_binding_of_topic};
use super::{Edit, Outcome, find_query, graph_queries};
use crate::registry::{Registry, is_light, subject_of};
use gridtide_language::STREAM_PREFIX;
use gridtide_proto::SHARED_CHECKPOINT;
use gridtide_proto::internal::{
    Catalogue, ConnectorEntry, ConnectorNews, FirstPrefixObserver, QueryEntry, StreamChange,
};
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::{Binding, Connector, HubSubscription, StreamSettings};
use std::collections::BTreeSet;
use tonic::Status;

/// The limit on the connectors that are not [light](is_light).
const MAX_CONNECTORS: usize = 10_000;
const MAX_LIGHT_CONNECTORS: usize = 250_000;
const MAX_OBSERVERS_OF_USER: usize = 100;

/// The connectors that have not been removed, with their ids.
pub(crate) fn connectors(state: &Catalogue) -> impl Iterator<Item = (u64, &Connector)> {
    let staying = state.connectors.iter().filter(|(_, entry)| !entry.is_leaving);
    staying.filter_map(|(id, entry)| Some((*id, entry.connector.as_ref()?)))
}

pub(crate) fn find_connector<'a>(state: &'a Catalogue, id: &str) -> Result<(u64, &'a Connector), Status> {
    if let Ok(number) = id.parse::<u64>()
        && let Some(entry) = state.connectors.get(&number)
        && !entry.is_leaving
        && let Some(connector) = &entry.connector
    {
        return Ok((number, connector));
    }
    Err(no_such_connector(id))
}

pub(crate) fn no_such_connector(id: &str) -> Status {
    Status::not_found(format!(
        "there is no connector {id:?}; `gridtide connector list` shows them"
    ))
}

/// The connector that does what `wanted` would. Two hub subscriptions may differ in their leases.
pub(crate) fn find_twin<'a>(
    state: &'a Catalogue,
    registry: &Registry,
    wanted: &Connector,
) -> Option<(u64, &'a Connector)> {
    let without_lease = |subscription: &HubSubscription| HubSubscription {
        lease_ends: None,
        ..subscription.clone()
    };
    let ids = registry.connectors.of_subject(subject_of(wanted));
    let mut alike = ids.filter_map(|id| Some((id, state.connectors.get(&id)?.connector.as_ref()?)));
    alike.find(|(_, known)| match (&known.kind, &wanted.kind) {
        (Some(Kind::HubSubscription(known)), Some(Kind::HubSubscription(wanted))) => {
            without_lease(known) == without_lease(wanted)
        }
        (known, wanted) => known == wanted,
    })
}

/// Refuses a timing other than the one that a binding of the stream asks for.
pub(super) fn check_timing(state: &Catalogue, stream: &str, by_arrival: bool) -> Result<(), Status> {
    for (id, connector) in connectors(state) {
        if let Some(Kind::Binding(binding)) = &connector.kind
            && binding.stream == stream
            && binding.is_by_arrival() == Some(!by_arrival)
        {
            return Err(Status::failed_precondition(format!(
                "binding {id} times stream {stream} otherwise; remove it first"
            )));
        }
    }
    Ok(())
}

/// The entry of a query whose results are a stream's events. A mirror delivers the results of such a query.
fn copying_query(state: &Catalogue, stream: &str) -> Result<QueryEntry, Status> {
    let iri = if stream.contains(':') {
        stream.to_owned()
    } else {
        format!("{STREAM_PREFIX}{stream}")
    };
    let text = format!("CONSTRUCT {{ ?s ?p ?o }} FROM STREAM <{iri}> [ELEMENTS 1] {{ ?s ?p ?o }}");
    graph_queries::compile(state, &text)
        .map_err(|error| Status::invalid_argument(format!("stream {stream} cannot be mirrored: {}", error.problem)))
}

/// Refuses a stream's connector that would form a loop with another, and a second binding of one queue.
fn check_no_clash(state: &Catalogue, new: &Connector) -> Result<(), Status> {
    if new.stream().is_none() {
        return Ok(());
    }
    let Some(address) = new.amqp() else {
        return Ok(());
    };
    let binds_named_queue = matches!(new.kind, Some(Kind::Binding(_))) && !address.queue.is_empty();
    for (id, known) in connectors(state) {
        let has_same_address = known.amqp().is_some_and(|other| {
            other.broker == address.broker && other.queue == address.queue && other.exchange == address.exchange
        });
        if !has_same_address {
            continue;
        }
        let is_same_kind = known.kind_name() == new.kind_name();
        if !is_same_kind && known.stream() == new.stream() {
            return Err(Status::failed_precondition(format!(
                "with {} {id}, the stream's events would go round and round through {address}",
                known.kind_name()
            )));
        }
        if is_same_kind && binds_named_queue {
            return Err(Status::already_exists(format!(
                "binding {id} reads {address} already; remove it first"
            )));
        }
    }
    Ok(())
}

impl Edit<'_> {
    /// Adds a connector, unless there is one that does the same. A binding of a topic takes the place of an earlier one, and
    /// keeps its id, and so its offsets or its session.
    pub(super) fn add_connector(&mut self, mut new: Connector) -> Outcome {
        let mut streams = BTreeSet::from_iter(new.stream().map(str::to_owned));
        if let Some((id, twin)) = find_twin(self.state, self.registry, &new) {
            // The new kind differs from the twin's at most in a hub subscription's lease.
            let renewed = Connector {
                kind: new.kind,
                ..twin.clone()
            };
            self.store_connector(id, renewed);
            return Ok(streams);
        }
        self.check_room_for_barriers(&streams)?;
        if let Some((id, known)) = find_binding_of_topic(self.state, &new)
            && let Some(Kind::Binding(binding)) = &new.kind
        {
            new.id = known.id.clone();
            new.status = known.status.clone();
            streams.extend(self.set_timing_for(binding)?);
            self.store_connector(id, new);
            return Ok(streams);
        }
        self.check_room_for_connector(&new)?;
        check_no_clash(self.state, &new)?;
        check_no_loop(self.state, self.registry, &new)?;

        // A mirror's query is named after this id.
        let id = self.state.last_connector + 1;
        new.id = id.to_string();
        match &new.kind {
            Some(Kind::Observer(observer)) if observer.prefix().is_some() => {
                if !self.state.observer_checkpoints.contains_key(&SHARED_CHECKPOINT) {
                    return Err(Status::unavailable(
                        "the last observer of a prefix has just been removed; try again",
                    ));
                }
            }
            Some(Kind::Observer(observer)) => {
                find_query(self.state, self.registry, &observer.query)?;
            }
            Some(Kind::Binding(binding)) => {
                let changed_streams = self.set_timing_for(binding)?;
                streams.extend(changed_streams);
            }
            Some(Kind::Mirror(mirror)) => {
                let entry = copying_query(self.state, &mirror.stream)?;
                self.check_room_for_entries(1)?;
                self.add_own_entry(&new.query().unwrap_or_default(), entry);
            }
            Some(Kind::HubSubscription(_)) | None => {}
        }
        self.state.last_connector = id;
        self.store_connector(id, new);
        Ok(streams)
    }

    /// Adds an observer of a prefix to a catalogue that had none when the command was made.
    pub(super) fn add_first_prefix_observer(&mut self, first: FirstPrefixObserver) -> Outcome {
        let shared = self.state.observer_checkpoints.entry(SHARED_CHECKPOINT);
        shared.or_insert(first.now.unwrap_or_default());
        let outcome = self.add_connector(first.connector.unwrap_or_default());
        self.forget_checkpoints_without_observers();
        outcome
    }

    fn check_room_for_connector(&self, new: &Connector) -> Result<(), Status> {
        let index = &self.registry.connectors;
        let problem = if is_light(new) && index.light >= MAX_LIGHT_CONNECTORS {
            format!("a cluster has at most {MAX_LIGHT_CONNECTORS} observers of prefixes")
        } else if !is_light(new) && self.state.connectors.len() - index.light >= MAX_CONNECTORS {
            format!("a cluster has at most {MAX_CONNECTORS} connectors, besides callbacks that observe a prefix")
        } else if let Some(owner) = self.registry.owner(subject_of(new))
            && index.of_user(&owner.name).count() >= MAX_OBSERVERS_OF_USER
        {
            format!(
                "a user has at most {MAX_OBSERVERS_OF_USER} observers, and one of '{}/*' serves for all",
                owner.name
            )
        } else {
            return Ok(());
        };
        Err(Status::failed_precondition(format!("{problem}; remove some first")))
    }

    fn store_connector(&mut self, id: u64, connector: Connector) {
        let entry = ConnectorEntry {
            connector: Some(connector),
            is_leaving: false,
        };
        self.set_connector(id, Some(entry));
    }

    /// Adds a connector's entry, changes it, or with `None` removes it. Only a status is changed in any other way.
    pub(super) fn set_connector(&mut self, id: u64, new: Option<ConnectorEntry>) {
        let old = self.state.connectors.remove(&id);
        self.registry
            .connectors
            .note_change(id, old.as_ref(), new.as_ref(), self.index.0);
        if let Some(new) = new {
            self.state.connectors.insert(id, new);
        }
        self.state.connectors_version = self.index.0;
        self.forget_checkpoints_without_observers();
    }

    /// Gives a binding's stream the timing that the binding asks for, and makes the stream if there is none.
    fn set_timing_for(&mut self, binding: &Binding) -> Outcome {
        let was_by_arrival = self
            .state
            .streams
            .get(&binding.stream)
            .and_then(|stream| stream.settings.as_ref())
            .is_some_and(StreamSettings::stamp_on_arrival);
        let change = StreamChange {
            name: binding.stream.clone(),
            settings: Some(StreamSettings {
                stamp_on_arrival: binding.is_by_arrival(),
                ..StreamSettings::default()
            }),
        };
        let streams = self.configure(change, Intent::Update)?;
        if was_by_arrival && binding.is_by_arrival() == Some(false) {
            // The stream's clock has followed the wall clock, so without a reset a backlog would be late.
            return self.reset(binding.stream.clone());
        }
        Ok(streams)
    }

    /// Marks a connector as leaving. A mirror's query goes at once, and so do a binding's partitions.
    pub(super) fn retire_connector(&mut self, id: u64) -> Result<(), Status> {
        let Some(known) = self.state.connectors.get(&id).filter(|entry| !entry.is_leaving) else {
            return Ok(());
        };
        let entry = ConnectorEntry {
            is_leaving: true,
            ..known.clone()
        };
        self.set_connector(id, Some(entry.clone()));
        if let Some(connector) = &entry.connector {
            self.set_partitions(connector, 0)?;
        }
        if let Some(connector) = &entry.connector
            && matches!(connector.kind, Some(Kind::Mirror(_)))
            && let Some(query) = connector.query()
        {
            self.remove_queries(&[query])?;
        }
        Ok(())
    }

    /// Removes the observers of these queries.
    pub(super) fn drop_observers(&mut self, queries: &[String]) {
        let observers = queries
            .iter()
            .flat_map(|query| self.registry.connectors.of_subject(query));
        for id in Vec::from_iter(observers) {
            self.set_connector(id, None);
        }
    }

    /// Records a gateway's report: the connectors' statuses, and which of the leaving ones are gone.
    pub(super) fn record_connectors(&mut self, news: ConnectorNews) {
        for (id, status) in news.statuses {
            if let Some(entry) = self.state.connectors.get_mut(&id)
                && let Some(connector) = &mut entry.connector
            {
                connector.status = Some(status);
            }
        }
        for id in news.gone {
            if self.state.connectors.get(&id).is_some_and(|entry| entry.is_leaving) {
                self.set_connector(id, None);
            }
        }
        self.record_observer_checkpoints(news.observer_checkpoints);
    }
}
