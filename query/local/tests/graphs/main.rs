//! Graph queries in one process.

mod cross_products;
mod dialects;
mod event_graphs;
mod features;
mod incremental;
mod limits;
mod nested;
mod openers;
mod query_groups;
mod random;
mod removals;
mod sleepers;
mod slices;
mod snapshots;
mod spilling;
mod sql;
mod sql_groups;
mod support;
mod tables;
mod updates;
mod w3c;
mod whole_rows;
