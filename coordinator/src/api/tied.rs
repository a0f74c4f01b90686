//! Tied queries, which last only while someone subscribes to them.
//!
//! The catalogue stores them like any other query, so they outlive a change of leader. Each coordinator tells the leader
//! which of them its subscribers hold. A new leader therefore gives subscribers the same time to come back as it gives one that lost its
//! connection.

use super::Api;
use super::access::Access;
use super::queries::Enrolling;
use crate::catalogue::{tied_names, vetoing_queries};
use crate::registry::Registry;
use gridtide_language::check_name;
use gridtide_proto::internal::Names;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::v1::{QueryDefinition, SubscribeRequest};
use gridtide_proto::{MAX_QUERIES_PER_CALL, TIED_PREFIX, tied_prefix_of};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tonic::Status;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// A query goes when this many sweeps in a row find it unheld.
const GRACE_SWEEPS: u32 = 10;

/// A subscriber's claim on a tied query. The query is kept while any clone exists besides the one in `Api::holds`.
pub(super) type Hold = Arc<()>;

/// A name for a new tied query: the place of the user that brings it, if one does, a random part, and then the name
/// that the subscriber gave, if any.
fn new_tied_name(given: &str, access: &Access) -> Result<String, Status> {
    let ending = if given.is_empty() {
        String::new()
    } else {
        check_name(given).map_err(Status::invalid_argument)?;
        format!("/{given}")
    };
    let place = match access.user() {
        Some(user) => tied_prefix_of(&user.name),
        None => TIED_PREFIX.to_owned(),
    };
    Ok(format!("{place}{:016x}{ending}", rand::random::<u64>()))
}

impl Api {
    /// Takes hold of the tied query that `request` is for, if it is for one. A request that brings a text has it
    /// registered as a new tied query, and is changed to name that query.
    pub(super) async fn hold(&self, request: &mut SubscribeRequest, access: &Access) -> Result<Option<Hold>, Status> {
        let text = std::mem::take(&mut request.text);
        if text.is_empty() {
            access.check_query(&request.query)?;
            if !request.query.starts_with(TIED_PREFIX) {
                return Ok(None);
            }
            return Ok(Some(self.take_hold(&request.query)));
        }
        if !request.after.is_empty() || !request.until.is_empty() {
            return Err(Status::invalid_argument(
                "to resume a tied query, give the name in its responses and no text",
            ));
        }
        request.query = new_tied_name(&request.query, access)?;
        // The hold comes first, so that no sweep finds the new query unheld.
        let hold = self.take_hold(&request.query);
        let query = QueryDefinition {
            name: request.query.clone(),
            text,
        };
        let queries = self.name_made_streams(vec![query], String::new()).await?;
        self.enrol(queries, Enrolling::Tie, access).await?;
        Ok(Some(hold))
    }

    fn take_hold(&self, name: &str) -> Hold {
        self.holds.entry(name.to_owned()).or_default().clone()
    }

    /// Removes the tied queries for whose sake a command was refused, and commits the command again.
    pub(super) async fn overrule_tied_queries(&self, command: Kind) -> Result<(), Status> {
        let _no_new_ties = self.tying.write().await;
        let trial = command.clone();
        let names = self
            .look(move |overview| vetoing_queries(overview.catalogue, overview.registry, trial))
            .await?;
        for names in names.chunks(MAX_QUERIES_PER_CALL) {
            tracing::info!(
                "{} tied queries are removed, since they stand in the way of a change",
                names.len()
            );
            self.commit(Kind::Remove(Names { names: names.to_vec() })).await?;
        }
        self.commit(command).await
    }

    /// While this coordinator leads, removes the tied queries that nobody holds. Otherwise it says which are held here.
    pub(super) async fn sweep_tied_queries(self) {
        let mut unheld: BTreeMap<String, u32> = BTreeMap::new();
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.holds.retain(|_, hold| Arc::strong_count(hold) > 1);
            let leaders_registry = self.look(|overview| Ok(overview.is_leading.then(|| overview.registry.clone())));
            let Ok(Some(registry)) = leaders_registry.await else {
                unheld.clear();
                if let Err(status) = self.report_holds().await {
                    tracing::debug!(
                        "the leader has not heard which tied queries are held: {}",
                        status.message()
                    );
                }
                continue;
            };
            unheld = self.count_unheld(&registry, &unheld);
            self.held_elsewhere.clear();
            let names: Vec<String> = unheld
                .iter()
                .filter(|(_, sweeps)| **sweeps >= GRACE_SWEEPS)
                .map(|(name, _)| name.clone())
                .take(MAX_QUERIES_PER_CALL)
                .collect();
            if !names.is_empty() {
                let _tying = self.tying.read().await;
                // If the removal fails, the next sweep finds these queries again.
                let _ = self.change(Kind::Remove(Names { names })).await;
            }
        }
    }

    async fn report_holds(&self) -> Result<(), Status> {
        let names: Vec<String> = self.holds.iter().map(|hold| hold.key().clone()).collect();
        for names in names.chunks(MAX_QUERIES_PER_CALL) {
            if let Some(mut leader) = self.forwarder.other_leader().await? {
                let told = tokio::time::timeout(SWEEP_INTERVAL, leader.hold(Names { names: names.to_vec() }));
                told.await.map_err(|_| Status::unavailable("it did not answer"))??;
            }
        }
        Ok(())
    }

    /// For each tied query that nobody holds now, how many sweeps in a row have found it so. `before` is the last
    /// count.
    fn count_unheld(&self, registry: &Registry, before: &BTreeMap<String, u32>) -> BTreeMap<String, u32> {
        let mut unheld = BTreeMap::new();
        for name in tied_names(registry) {
            let name = name.to_string();
            if !self.holds.contains_key(&name) && !self.held_elsewhere.contains(&name) {
                let sweeps = before.get(&name).unwrap_or(&0) + 1;
                unheld.insert(name, sweeps);
            }
        }
        unheld
    }
}
