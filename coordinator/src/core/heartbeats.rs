//! The heartbeats that a coordinator sends, and how it answers those of other nodes: with a view, or with a refusal.

use super::CoordinatorCore;
use crate::reconciler;
use gridtide_model::BarrierId;
use gridtide_node::{NodeId, Now, protocol_conflict};
use gridtide_proto::internal::envelope::Body;
use gridtide_proto::internal::{Heartbeat, Member, View};
use gridtide_proto::v1::Role;

impl CoordinatorCore {
    pub(super) fn send_heartbeat(&mut self, now: Now) {
        let mut heartbeat = Heartbeat::default();
        self.with_parts(now, |parts, context| {
            heartbeat.owner = Some(parts.session.supervisor.report(parts.leader.is_some(), context));
        });
        self.presence.send_heartbeat(heartbeat, now);
    }

    /// Records a node's heartbeat and answers it.
    pub(super) fn hear(&mut self, from: NodeId, heartbeat: Heartbeat, now: Now) {
        let member = heartbeat.member.clone().unwrap_or_default();
        let is_lost = heartbeat.lost;
        if let Some(reason) = self.conflict_with_living_nodes(from, member.protocol, now) {
            if self.leader.is_some() {
                self.presence.post.send(from, Body::Refusal(reason));
            }
            return;
        }
        if self.cluster_status.is_news(from, &heartbeat, now) {
            self.note_news();
        }
        for stream in self.cluster_status.hear(from, heartbeat, now) {
            self.presence.post.send(from, Body::WholeReportWanted(stream.0));
        }

        if let Some(reason) = self.reason_to_refuse(from) {
            self.presence.post.send(from, Body::Refusal(reason));
        } else if self.leader.is_some() {
            self.send_view(&member, now);
        } else if is_lost {
            self.send_coordinators(from);
        }
    }

    /// Why a node of this protocol cannot work with one of the other nodes that are alive, if it cannot.
    fn conflict_with_living_nodes(&self, node: NodeId, protocol: u32, now: Now) -> Option<String> {
        self.cluster_status
            .nodes
            .iter()
            .filter(|(id, _)| **id != node && self.cluster_status.is_alive(**id, now))
            .find_map(|(_, other)| protocol_conflict(protocol, other.member.protocol))
    }

    /// Why the catalogue has no place for a node, if it has none.
    fn reason_to_refuse(&self, node: NodeId) -> Option<String> {
        let catalogue = &self.catalogue.state;
        if catalogue.removed.contains(&node.0) {
            let reason = "it has been removed from the cluster. To add it again, give it an empty folder";
            return Some(reason.to_owned());
        }
        if catalogue.members.len() >= reconciler::MAX_MEMBERS && catalogue.member(node).is_none() {
            return Some(format!(
                "a cluster has at most {} nodes. Forget dead ones with `gridtide node remove`",
                reconciler::MAX_MEMBERS
            ));
        }
        None
    }

    /// Sends a node its view of the cluster, if this coordinator leads.
    pub(super) fn send_view(&mut self, to: &Member, now: Now) {
        if let Some(leader) = &self.leader {
            let applied = BarrierId(self.replica.applied());
            let view = reconciler::view(&self.catalogue, &self.cluster_status, to, leader.term, applied, now);
            self.presence.post.send(to.id(), Body::View(view));
        }
    }

    /// Names the coordinators to a node that has lost touch with the leader, so that it can find the leader again.
    fn send_coordinators(&mut self, to: NodeId) {
        let coordinators = reconciler::members(&self.catalogue.state, Role::Coordinator);
        let view = View {
            members: coordinators.cloned().collect(),
            ..View::default()
        };
        self.presence.post.send(to, Body::View(view));
    }
}
