//! The `gridtide` binary, used as people use it.
//!
//! The ignored tests need the public data in the folder that `GRIDTIDE_TEST_DATA` names, `grpcurl`, RabbitMQ 4,
//! Chromium, or root's right to make network namespaces. `.ci/run` runs them.

mod api;
mod backtests;
mod budgets;
mod chains;
mod cluster;
mod csv;
mod datasets;
mod event_source;
mod failover;
mod graph_data;
mod graph_files;
mod graph_retention;
mod graphs;
mod layers;
mod layouts;
mod limits;
mod manuals;
mod many_queries;
mod map;
mod membership;
mod message_sizes;
mod monitoring;
mod nested;
mod observers;
mod other_origins;
mod owners;
mod page;
mod partitions;
mod places;
mod places_data;
mod prefix_observers;
mod queues;
mod rabbit;
mod real_data;
mod release;
mod rest;
mod revisions;
mod roles;
mod run;
mod security;
mod snapshots;
mod sparql_protocol;
mod sql;
mod sql_data;
mod sql_groups;
mod storage;
mod support;
mod tied;
mod upgrades;
mod usage;
mod users;
mod warnings;
mod wide_results;
