//! Finds the tied queries that stand in the way of a change. Any reader may bring such a query, so it must
//! give way.
//!
//! The catalogue itself refuses a change for any query, tied or not, as it must to replay old logs the same.

use super::find::lookup;
use super::placing::place_cells;
use super::pool::Pool;
use super::{Edit, Found, tied_names};
use crate::registry::{Name, Registry};
use gridtide_model::BarrierId;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Catalogue, GraphChanges, Names, StreamChange};
use gridtide_proto::v1::StreamSettings;
use tonic::Status;

/// The log index under which a command is tried out on a copy. It is after every real one, and [`BarrierId::END`]
/// itself would make a closed membership look open.
const TRIAL_INDEX: BarrierId = BarrierId(BarrierId::END.0 - 1);

/// Whether a tied query could make the catalogue refuse this command.
pub(crate) fn can_be_vetoed(command: &Kind) -> bool {
    matches!(
        command,
        Kind::CreateStream(_) | Kind::UpdateStream(_) | Kind::ChangeGraphs(_)
    )
}

/// The tied queries to remove before `command`. If it would be refused even then, this gives that refusal.
pub(crate) fn vetoing_queries(state: &Catalogue, registry: &Registry, command: Kind) -> Result<Vec<String>, Status> {
    let is_in_the_way = |name: &Name| match &command {
        Kind::CreateStream(change) | Kind::UpdateStream(change) => is_unfit(name, change, state, registry),
        Kind::ChangeGraphs(changes) => reads_changed_graph(name, changes, state, registry),
        _ => false,
    };
    let names: Vec<String> = tied_names(registry)
        .filter(is_in_the_way)
        .map(|name| name.to_string())
        .collect();

    // Both commands are tried on a copy, so that no query is removed for a change that then fails.
    let mut state = state.clone();
    let mut registry = registry.clone();
    let removal = Kind::Remove(Names { names: names.clone() });
    Edit::new(&mut state, &mut registry, TRIAL_INDEX).apply(removal)?;
    Edit::new(&mut state, &mut registry, TRIAL_INDEX).apply(command)?;
    Ok(names)
}

/// Whether a tied query is a cell query that has no plan under its stream's new settings.
fn is_unfit(name: &str, change: &StreamChange, state: &Catalogue, registry: &Registry) -> bool {
    let Some(Found::Member(registered, group)) = lookup(state, registry, name) else {
        return false;
    };
    if group.graph.is_some() || group.streams != [change.name.as_str()] {
        return false;
    }
    let current = state.streams[&change.name]
        .settings
        .clone()
        .unwrap_or_else(StreamSettings::defaults);
    let settings = change.settings.clone().unwrap_or_default().or(current);
    place_cells(
        &registry.text(registered.current()),
        Pool::of(name, registry),
        &settings,
    )
    .is_err()
}

/// Whether a query reads a graph that is changed or removed. A graph that is read cannot be removed, and its old
/// versions take up room.
fn reads_changed_graph(name: &str, changes: &GraphChanges, state: &Catalogue, registry: &Registry) -> bool {
    let graph = lookup(state, registry, name).and_then(|found| found.entry().graph.as_ref());
    let is_changed = |iri: &String| changes.removed.contains(iri) || changes.changed.contains_key(iri);
    graph.is_some_and(|graph| graph.statics.iter().any(is_changed))
}
