//! The text that `Explain` gives for a query: its plan, what it shares with other queries, and where it runs.

use crate::Overview;
use crate::catalogue::{Found, find_query};
use crate::reconciler::{members, owners};
use crate::registry::{Membership, QueryGroup};
use gridtide_cells::CellQuery;
use gridtide_language::{QueryError, explain, parse_query};
use gridtide_node::NodeId;
use gridtide_plans::Plan;
use gridtide_proto::internal::QueryEntry;
use gridtide_proto::v1::Role;
use std::collections::BTreeSet;
use tonic::Status;

impl Overview<'_> {
    pub fn explain(&self, name: &str) -> Result<String, Status> {
        let found = find_query(self.catalogue, self.registry, name)?;
        let membership = match &found {
            Found::Member(registered, _) => Some(registered.current()),
            Found::Own(_) => None,
        };
        let entry = found.entry();
        if entry.graph.is_some() {
            self.explain_graph_query(entry, membership)
        } else {
            self.explain_cell_query(entry, membership)
        }
    }

    fn explain_graph_query(&self, entry: &QueryEntry, membership: Option<&Membership>) -> Result<String, Status> {
        let text = match membership {
            Some(membership) => self.registry.text(membership),
            None => entry.canonical.clone(),
        };
        let plan = Plan::parse(&text).map_err(unreadable)?;
        let live_status = self.live_status(entry);
        let (workers, nested_with) =
            live_status.map_or((Vec::new(), 0), |status| (status.workers, status.nested_with as usize));
        let shares = self.sharing(membership, Some(&plan), nested_with)?;
        let names: Vec<String> = workers
            .iter()
            .map(|worker| NodeId(*worker).name(Role::Worker))
            .collect();
        let runs_on = if names.is_empty() {
            "no worker now".to_owned()
        } else {
            names.join(", ")
        };
        Ok(format!(
            "{}\nshares       {shares}\n{}runs on      {runs_on}",
            plan.explain(),
            self.owner_line(entry)
        ))
    }

    fn explain_cell_query(&self, entry: &QueryEntry, membership: Option<&Membership>) -> Result<String, Status> {
        let mut query = parse_query(&entry.canonical).map_err(unreadable)?;
        // The members of a group of cell queries differ only in `k` and `within`.
        if let Some(membership) = membership {
            let binding = self.registry.binding_of(membership);
            let (k, within) = binding.cells();
            query = CellQuery { k, within, ..query };
        }
        let owners: Vec<NodeId> = owners(self.catalogue).collect();
        let workers = owners.iter().collect::<BTreeSet<_>>().len();
        Ok(format!(
            "{}\nshares       {}\n{}shards       {} on {workers} workers",
            explain(&query),
            self.sharing(membership, None, 0)?,
            self.owner_line(entry),
            owners.len()
        ))
    }

    /// The line that names the coordinator which owns an entry. It is empty where there is only one coordinator.
    fn owner_line(&self, entry: &QueryEntry) -> String {
        let has_several = members(self.catalogue, Role::Coordinator).count() > 1;
        match self.catalogue.owner_of(entry.id()) {
            Some(owner) if has_several => {
                format!("owned by     {}\n", owner.name(Role::Coordinator))
            }
            _ => String::new(),
        }
    }

    /// What a query has in common with the others that run. `plan` is None for a cell query. `nested_with` counts the
    /// other query groups in its nest.
    fn sharing(
        &self,
        membership: Option<&Membership>,
        plan: Option<&Plan>,
        nested_with: usize,
    ) -> Result<String, Status> {
        let mut lines = match membership {
            Some(membership) => self.shared_in_group(membership, plan.is_some())?,
            None => Vec::new(),
        };
        if nested_with > 0 {
            lines.push(format!(
                "its triples, which are held once for {} nested windows",
                nested_with + 1
            ));
        }
        if !lines.is_empty() {
            return Ok(lines.join("\n             "));
        }
        match plan.and_then(Plan::unshared_because) {
            Some(reason) => Ok(format!("nothing, since {reason}")),
            None => Ok("nothing".to_owned()),
        }
    }

    /// A line for each thing that a query shares with the other running members of its query group.
    fn shared_in_group(&self, membership: &Membership, is_graph: bool) -> Result<Vec<String>, Status> {
        let group = self.registry.group_of(membership);
        let template = self.registry.template_of(membership);
        let binding = self.registry.binding_of(membership);
        let itself = usize::from(membership.is_open());
        let equal_queries = binding.open as usize - itself;
        let other_members = group.open - itself;

        let mut lines = Vec::new();
        if equal_queries > 0 {
            lines.push(format!("everything with {}", others(equal_queries)));
        }
        if other_members <= equal_queries {
            return Ok(lines);
        }
        if is_graph {
            if template.bindings > 1 {
                lines.push(format!("a template, as one of {} sets of constants", template.bindings));
            }
            lines.push(format!("its windows with {}", others(other_members)));
            lines.extend(shared_patterns(group)?);
        } else {
            lines.push(format!(
                "its windows and figures with {}, of {} choices of k and within",
                others(other_members),
                group.bindings
            ));
        }
        Ok(lines)
    }
}

/// The line that says how many steps a query group's templates have in common, if they have any.
fn shared_patterns(group: &QueryGroup) -> Result<Option<String>, Status> {
    let mut examples = Vec::new();
    for template in &group.templates {
        examples.push(Plan::parse(&template.example).map_err(unreadable)?);
    }
    let (all, distinct) = Plan::of_group(&examples).shared_steps().unwrap_or_default();
    if distinct >= all {
        return Ok(None);
    }
    let templates = group.templates.len();
    Ok(Some(format!(
        "patterns: the {all} steps of its {templates} templates run as {distinct}"
    )))
}

fn others(count: usize) -> String {
    let noun = if count == 1 { "query" } else { "queries" };
    format!("{count} other {noun}")
}

/// A stored text was read when it was registered, so a failure to read it now is not the caller's fault.
fn unreadable(error: QueryError) -> Status {
    Status::internal(error.to_string())
}
