//! The metrics of the cluster as a whole, which only the leader gives, and of one coordinator's part in it.
//!
//! Queries are counted by state. No metric has a series for each query, since there may be millions.

use crate::Overview;
use crate::catalogue::connectors;
use gridtide_node::Readings;
use gridtide_proto::timestamp_millis;
use gridtide_proto::v1::{ConnectorState, Node, QueryState, Role, Stream};
use std::collections::BTreeMap;

impl Overview<'_> {
    pub(crate) fn measure(&self, readings: &mut Readings) {
        let owned = self.entries_owned_by(self.me.id);
        let help = "The query groups, and the queries that make streams, whose results this coordinator merges.";
        readings.add("owned_query_groups", help, &[], owned as f64);
        if !self.is_leading {
            return;
        }
        let status = self.status();
        readings.add(
            "placement_epoch",
            "Goes up whenever shards move.",
            &[],
            status.placement_epoch as f64,
        );
        measure_nodes(&status.nodes, readings);
        for stream in &status.streams {
            measure_stream(stream, readings);
        }
        self.measure_queries(readings);
        self.measure_connectors(readings);
    }

    fn measure_queries(&self, readings: &mut Readings) {
        let mut counts: BTreeMap<QueryState, usize> = BTreeMap::new();
        let mut count = |state: QueryState, queries: usize| *counts.entry(state).or_default() += queries;

        // A query whose membership is open has the state of its query group.
        let mut open = 0;
        for (_, group) in self.registry.query_groups() {
            let entry = &self.catalogue.queries[&group.name];
            count(self.describe_entry(entry).state(), group.open);
            open += group.open;
        }
        let stopped = self.registry.len() - open;
        count(QueryState::Failed, self.registry.counts.failed as usize);
        count(QueryState::Paused, stopped - self.registry.counts.failed as usize);
        for (_, entry) in self.own_entries("") {
            count(self.describe_entry(entry).state(), 1);
        }

        for (state, name) in [
            (QueryState::Starting, "starting"),
            (QueryState::Running, "running"),
            (QueryState::Paused, "paused"),
            (QueryState::Failed, "failed"),
        ] {
            let count = counts.get(&state).copied().unwrap_or(0);
            readings.add("queries", "Registered queries.", &[("state", name)], count as f64);
        }
    }

    fn measure_connectors(&self, readings: &mut Readings) {
        for (state, name) in [
            (ConnectorState::Starting, "starting"),
            (ConnectorState::Running, "running"),
            (ConnectorState::Retrying, "retrying"),
        ] {
            let count = connectors(self.catalogue)
                .filter(|(_, connector)| connector.state() == state)
                .count();
            readings.add(
                "connectors",
                "Observers, bindings and mirrors.",
                &[("state", name)],
                count as f64,
            );
        }
    }
}

fn measure_nodes(nodes: &[Node], readings: &mut Readings) {
    let state_of = |node: &Node| match (node.drained, node.alive) {
        (true, _) => "drained",
        (false, true) => "alive",
        (false, false) => "dead",
    };
    for role in [Role::Coordinator, Role::Ingest, Role::Worker] {
        for state in ["alive", "dead", "drained"] {
            let count = nodes
                .iter()
                .filter(|node| node.role() == role && state_of(node) == state)
                .count();
            readings.add(
                "cluster_nodes",
                "The cluster's members.",
                &[("role", role.name()), ("state", state)],
                count as f64,
            );
        }
    }
    for worker in nodes.iter().filter(|node| node.role() == Role::Worker && node.alive) {
        readings.add(
            "worker_shards",
            "How many shards a worker owns.",
            &[("worker", &worker.id)],
            worker.shards.into(),
        );
    }
}

fn measure_stream(stream: &Stream, readings: &mut Readings) {
    let label = ("stream", stream.name.as_str());
    let is_led = !stream.leader.is_empty();
    readings.add(
        "stream_has_leader",
        "Whether an ingest node leads the stream.",
        &[label],
        is_led.into(),
    );
    // Without a report the counts would read 0, and then seem to leap.
    if !is_led {
        return;
    }
    readings.add(
        "stream_accepted_total",
        "Events accepted.",
        &[label],
        stream.accepted as f64,
    );
    readings.add(
        "stream_lag_events",
        "How far the stream's slowest query is behind.",
        &[label],
        stream.lag as f64,
    );
    let rejected = stream.rejected.unwrap_or_default();
    for (reason, count) in [
        ("unreadable", rejected.unreadable),
        ("late", rejected.late),
        ("jump", rejected.jump),
        ("future", rejected.future),
    ] {
        readings.add(
            "stream_rejected_total",
            "Events rejected.",
            &[label, ("reason", reason)],
            count as f64,
        );
    }
    if let Some(clock) = stream.clock {
        let seconds = timestamp_millis(clock) as f64 / 1000.0;
        readings.add(
            "stream_clock_timestamp_seconds",
            "The stream's event time.",
            &[label],
            seconds,
        );
    }
}
