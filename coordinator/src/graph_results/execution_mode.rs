//! Which queries a job computes.
//!
//! Queries of a group that have the same template and constants are one *binding* of the registry, and are computed once.

use super::VersionKey;
use crate::registry::{Binding, Registry};
use gridtide_model::{BarrierId, BindingId, GraphCursor, GraphResult, MemberResult, QueryId, TemplateId, VersionId};

/// A query group with more bindings than this is not searched for a lone one that still runs.
const MAX_SEARCHED_BINDINGS: usize = 64;

/// A worker knows a member of a nest by one number, which has its binding and its group's place among these many.
pub(super) const MAX_NESTED_GROUPS: usize = 16;

/// The number of a nest's member. None if the binding's id is too large for one.
pub(super) fn nested_member(place: usize, binding: BindingId) -> Option<u32> {
    Some(binding.0.checked_mul(MAX_NESTED_GROUPS as u32)? + place as u32)
}

/// The place of a member's group in its nest, and its binding.
pub(super) fn split_member(member: u32) -> (usize, BindingId) {
    (
        member as usize % MAX_NESTED_GROUPS,
        BindingId(member / MAX_NESTED_GROUPS as u32),
    )
}

/// A query group in a [nest](super::nests).
#[derive(Clone, Debug, PartialEq)]
pub(super) struct NestedGroup {
    pub key: VersionKey,
    /// The id that the query version has in its stream.
    pub query_version: VersionId,
    pub templates: Vec<TemplateId>,
}

impl NestedGroup {
    /// Whether each of the group's bindings has a [`nested_member`].
    pub fn can_number_members(&self, registry: &Registry) -> bool {
        let (_, largest) = split_member(u32::MAX);
        registry
            .binding_ids_from(self.key.query, largest.next())
            .next()
            .is_none()
    }
}

/// Whose results a computation or a reader is after.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scope {
    /// A query that has an entry of its own in the catalogue.
    Own,
    /// One binding of a query group.
    Binding(BindingId),
    /// All bindings of a query group.
    QueryGroup,
}

/// How far a computation has come.
#[derive(Clone, Copy)]
pub(super) struct Reached {
    /// No result is still to come that is from before this barrier.
    pub barrier: BarrierId,
    pub cursor: GraphCursor,
}

impl Reached {
    /// Whether a binding may still have results to come: it runs, or it was closed later on and had not failed by then.
    pub fn needs(self, binding: &Binding) -> bool {
        let has_failed = binding.failed_after.as_deref().is_some_and(|cut| *cut <= self.cursor);
        binding.open > 0 || binding.changed_at > self.barrier && !has_failed
    }
}

/// How a job computes its scope.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ExecutionMode {
    /// By the plan of a query that has an entry of its own.
    Own,
    /// One binding of a query group by its own plan, which may be partitioned.
    Alone(BindingId),
    /// All bindings together. These are the ids of the templates, in the order of the job's examples.
    Shared(Vec<TemplateId>),
    /// All bindings of several groups, from that with the longest window. Their examples follow one another.
    Nested(Vec<NestedGroup>),
}

impl ExecutionMode {
    /// The best mode for what is left to compute. None if no query has any result to come.
    pub fn of(scope: &Scope, group_id: QueryId, reached: Reached, registry: &Registry) -> Option<ExecutionMode> {
        let group = match scope {
            Scope::Own => return Some(ExecutionMode::Own),
            Scope::Binding(binding) => {
                return registry
                    .binding(group_id, *binding)
                    .map(|_| ExecutionMode::Alone(*binding));
            }
            Scope::QueryGroup => registry.query_group(group_id)?,
        };
        if group.open == 0 && group.changed_at <= reached.barrier {
            return None;
        }
        if group.bindings <= MAX_SEARCHED_BINDINGS {
            let mut needed = registry
                .bindings(group_id)
                .filter(|(_, binding)| reached.needs(binding));
            let (first, _) = needed.next()?;
            if needed.next().is_none() {
                return Some(ExecutionMode::Alone(first));
            }
        }
        Some(ExecutionMode::Shared(
            group.templates.iter().map(|template| template.id).collect(),
        ))
    }

    /// Whether a job in this mode gives all the results that one in the `wanted` mode would.
    pub fn serves(&self, wanted: &ExecutionMode) -> bool {
        match (self, wanted) {
            (ExecutionMode::Shared(own), ExecutionMode::Shared(wanted)) => {
                wanted.iter().all(|template| own.contains(template))
            }
            (ExecutionMode::Nested(own), ExecutionMode::Nested(wanted)) => {
                let has_all = |(own, wanted): (&NestedGroup, &NestedGroup)| {
                    own.key == wanted.key && wanted.templates.iter().all(|template| own.templates.contains(template))
                };
                own.len() == wanted.len() && own.iter().zip(wanted).all(has_all)
            }
            _ => self == wanted,
        }
    }

    /// Whether a job that has these templates of a group computes all that one in the `wanted` mode would.
    pub fn has_all_for(
        templates: &[TemplateId],
        wanted: &ExecutionMode,
        group_id: QueryId,
        registry: &Registry,
    ) -> bool {
        match wanted {
            ExecutionMode::Alone(id) => registry
                .binding(group_id, *id)
                .is_none_or(|binding| templates.contains(&binding.template)),
            ExecutionMode::Shared(wanted) => wanted.iter().all(|template| templates.contains(template)),
            ExecutionMode::Own | ExecutionMode::Nested(_) => false,
        }
    }

    /// Each group whose members the workers are told of, with its templates. `group_id` is that of the computation.
    pub fn groups(&self, group_id: QueryId) -> Vec<(QueryId, &[TemplateId])> {
        match self {
            ExecutionMode::Own | ExecutionMode::Alone(_) => Vec::new(),
            ExecutionMode::Shared(templates) => vec![(group_id, templates)],
            ExecutionMode::Nested(groups) => groups
                .iter()
                .map(|group| (group.key.query, &group.templates[..]))
                .collect(),
        }
    }

    /// Whether the job runs templates, and not one query's own plan.
    pub fn is_shared(&self) -> bool {
        matches!(self, ExecutionMode::Shared(_) | ExecutionMode::Nested(_))
    }

    /// The one text to run, or an example of each template. `own_text` is that of the query version.
    pub fn texts(&self, group_id: QueryId, own_text: &str, registry: &Registry) -> Vec<String> {
        match self {
            ExecutionMode::Own => vec![own_text.to_owned()],
            ExecutionMode::Alone(binding) => Vec::from_iter(text_of_binding(group_id, *binding, registry)),
            ExecutionMode::Shared(_) | ExecutionMode::Nested(_) => {
                let mut texts = Vec::new();
                for (group_id, templates) in self.groups(group_id) {
                    if let Some(group) = registry.query_group(group_id) {
                        texts.extend(templates.iter().map(|id| group.template(*id).example.to_string()));
                    }
                }
                texts
            }
        }
    }

    /// Puts a job's result in the form that readers take from any job of the query group.
    pub fn label(&self, mut result: GraphResult) -> GraphResult {
        match self {
            // A nest's results are labelled when they are divided among its groups.
            ExecutionMode::Own | ExecutionMode::Nested(_) => {}
            ExecutionMode::Alone(binding) => {
                let table = std::mem::take(&mut result.table);
                result.members = vec![MemberResult {
                    member: binding.0,
                    kind: result.kind,
                    table,
                    failure: String::new(),
                }];
                result.members_as_of = BarrierId::END;
            }
            ExecutionMode::Shared(templates) => {
                for (blank, template) in result.blanks.iter_mut().zip(templates) {
                    blank.member = template.0;
                }
            }
        }
        result
    }
}

/// The text of any one query that is, or was, in a binding.
pub(super) fn text_of_binding(group_id: QueryId, binding: BindingId, registry: &Registry) -> Option<String> {
    let name = registry.members_of_binding(group_id, binding, "", "").next()?;
    let mut memberships = registry.indexed_query(&name).memberships.into_iter();
    let membership =
        memberships.find(|membership| membership.query_group == group_id && membership.binding == binding)?;
    Some(registry.text(&membership))
}
