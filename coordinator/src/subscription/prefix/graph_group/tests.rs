//! Pages of a group of graph queries, and the messages that its follower makes of them.

use super::*;
use crate::subscription::fixtures::{
    GRAPH_TEXT, OTHER_GRAPH_TEXT, Queries, cramped, graph_cursor, graph_read, lines, roomy,
};

/// The last barrier that any test makes.
const LAST_BARRIER: BarrierId = BarrierId(2);

/// `p/a`, `p/b` and `other` are on binding 1, and `p/c` is on binding 2.
fn queries() -> Queries {
    Queries::of(&[
        ("other", GRAPH_TEXT),
        ("p/a", GRAPH_TEXT),
        ("p/b", GRAPH_TEXT),
        ("p/c", OTHER_GRAPH_TEXT),
    ])
}

fn follower(queries: &Queries, cursor: &str) -> GraphGroupFollower {
    let id = queries.group_of("p/a").query_group.unwrap();
    let cursor = GroupCursor::parse(cursor).unwrap();
    GraphGroupFollower::new(id, GraphRead::default(), cursor, Options::of_prefix("p/"))
}

/// The query group's result after 3 events, from just after `barrier`.
fn result(barrier: u64) -> Arc<GraphResult> {
    let part = |member, table: &'static str| MemberResult {
        member,
        table: table.into(),
        ..MemberResult::default()
    };
    Arc::new(GraphResult {
        cursor: graph_cursor(0, 3),
        members: vec![part(1, "one"), part(2, "two")],
        barrier: BarrierId(barrier),
        members_as_of: LAST_BARRIER,
        ..GraphResult::default()
    })
}

/// A page with no results that ends after 5 events.
fn empty_page(queries: &mut Queries) -> GraphPage {
    GraphPage {
        members: Some(queries.registry().clone()),
        passed: LAST_BARRIER,
        through: graph_cursor(0, 5),
        ..GraphPage::default()
    }
}

fn take_result(follower: &mut GraphGroupFollower, queries: &mut Queries) {
    let page = GraphPage {
        shared: vec![result(1)],
        ..empty_page(queries)
    };
    follower.take(Ok(page.into())).unwrap();
}

fn take_evaluation(follower: &mut GraphGroupFollower, queries: &mut Queries) {
    assert!(graph_read(follower.request()).wants_current);
    let page = GraphPage {
        current: Some(result(1)),
        ..empty_page(queries)
    };
    follower.take(Ok(page.into())).unwrap();
}

fn fill(follower: &mut GraphGroupFollower, mut message: Message, need: Need) -> Vec<String> {
    assert_eq!(follower.fill(&mut message, &Progress::new()).unwrap(), need);
    lines(&message)
}

/// Moves `p/a` to binding 2, and returns a follower whose next request is for that binding's evaluation.
fn follower_at_revision(queries: &mut Queries) -> GraphGroupFollower {
    queries.replace("p/a", OTHER_GRAPH_TEXT);
    let mut follower = follower(queries, "");
    follower.take(Ok(empty_page(queries).into())).unwrap();
    assert!(fill(&mut follower, roomy(), Need::Page).is_empty());
    assert_eq!(graph_read(follower.request()).current_binding, Some(BindingId(2)));
    follower
}

#[test]
fn each_query_with_the_prefix_gets_the_part_of_its_binding() {
    let mut queries = queries();
    let mut follower = follower(&queries, "");
    take_result(&mut follower, &mut queries);
    assert_eq!(
        fill(&mut follower, roomy(), Need::Page),
        ["p/a baseline 3=one", "p/b baseline 3=one", "p/c baseline 3=two"]
    );
    assert_eq!(follower.cursor(), graph_cursor(0, 5).to_string());
}

#[test]
fn a_subscriber_resumes_within_a_result() {
    let mut queries = queries();
    let mut first = follower(&queries, "");
    take_result(&mut first, &mut queries);
    assert_eq!(fill(&mut first, cramped(), Need::Room), ["p/a baseline 3=one"]);

    let mut second = follower(&queries, &first.cursor());
    take_result(&mut second, &mut queries);
    assert_eq!(
        fill(&mut second, roomy(), Need::Page),
        ["p/b baseline 3=one", "p/c baseline 3=two"]
    );
}

#[test]
fn the_opening_goes_on_from_the_name_in_the_cursor() {
    let mut queries = queries();
    let mut follower = follower(&queries, &format!("{} opening:1:p/b", graph_cursor(0, 5)));
    take_evaluation(&mut follower, &mut queries);
    assert_eq!(
        fill(&mut follower, roomy(), Need::Page),
        ["p/b baseline 3=one", "p/c baseline 3=two"]
    );
    assert_eq!(follower.cursor(), graph_cursor(0, 5).to_string());
}

#[test]
fn a_revision_gets_its_part_of_the_last_evaluation() {
    let mut queries = queries();
    let mut follower = follower_at_revision(&mut queries);
    take_evaluation(&mut follower, &mut queries);
    assert_eq!(fill(&mut follower, roomy(), Need::Page), ["p/a baseline 3=two"]);
    assert_eq!(follower.cursor(), format!("{} revision:3:", graph_cursor(0, 5)));
}

#[test]
fn a_revision_whose_evaluation_cannot_be_recomputed_leaves_a_gap() {
    let mut follower = follower_at_revision(&mut queries());
    follower.take(Err(Status::out_of_range("too old"))).unwrap();
    assert_eq!(fill(&mut follower, roomy(), Need::Page), ["p/a gap"]);
    assert!(!graph_read(follower.request()).wants_current);
}

#[test]
fn a_failure_is_told_once_and_only_under_the_prefix() {
    let mut queries = queries();
    for name in ["other", "p/b"] {
        let mut failed = queries.registry().registered_query(name).unwrap();
        failed.memberships[0].until = LAST_BARRIER;
        failed.memberships[0].cut = Some(Box::new(Cut::default()));
        queries.registry().set(name, Some(failed), LAST_BARRIER);
    }
    let mut follower = follower(&queries, "");
    follower.take(Ok(empty_page(&mut queries).into())).unwrap();
    assert_eq!(fill(&mut follower, roomy(), Need::Page), ["p/b gap"]);

    follower.take(Ok(empty_page(&mut queries).into())).unwrap();
    assert!(fill(&mut follower, roomy(), Need::Page).is_empty());
}

#[test]
fn a_revisions_result_follows_its_baseline_if_the_two_do_not_fit_one_message() {
    let mut messages_taken = Vec::new();
    for slack in [20, 100, 180, 260, 340, 420, 4000] {
        let mut queries = queries();
        let mut follower = follower_at_revision(&mut queries);
        let mut evaluation = GraphResult::clone(&result(1));
        evaluation.members[1].table = vec![b'x'; (4 << 20) - slack].into();
        let page = GraphPage {
            current: Some(Arc::new(evaluation)),
            ..empty_page(&mut queries)
        };
        follower.take(Ok(page.into())).unwrap();
        let mut said = Vec::new();
        let mut need = Need::Room;
        while need == Need::Room {
            let mut message = roomy();
            need = follower.fill(&mut message, &Progress::new()).unwrap();
            said.extend(lines(&message));
        }
        assert!(said.last().unwrap().ends_with('x'), "a slack of {slack}");
        messages_taken.push(said.len());
    }
    assert!(messages_taken.contains(&2), "{messages_taken:?}");
}
