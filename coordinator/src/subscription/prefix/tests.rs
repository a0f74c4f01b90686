//! How a subscription to a prefix begins and ends, and what it does when a group's request is refused.

use super::*;
use crate::cell_results::Page;
use crate::subscription::AnyRead;
use crate::subscription::fixtures::{Queries, roomy};
use gridtide_model::{Position, format_cursor};
use gridtide_proto::v1::Start;

const GROUP: &str = "*family/1";
const INDEX: gridtide_model::BarrierId = gridtide_model::BarrierId(4);
const FIRST_READER: ReaderId = ReaderId(10);

/// A subscription to one query group, which stands at position 5.
fn subscription(request: &SubscribeAllRequest) -> PrefixSubscription {
    let mut queries = Queries::of(&[("a", "routes(k=1)")]);
    let groups = [queries.group_of("a")];
    let now = BTreeMap::from([(GROUP.to_owned(), format_cursor(Position(5)))]);
    let mut subscription = PrefixSubscription::new(request, &groups, INDEX, now, FIRST_READER, Plans::default());
    subscription.follow(&groups, queries.registry(), INDEX).unwrap();
    subscription
}

fn request(start: Start) -> SubscribeAllRequest {
    SubscribeAllRequest {
        start: start.into(),
        ..SubscribeAllRequest::default()
    }
}

/// The cursors of the next message, each as `key=value`.
fn next_cursors(subscription: &mut PrefixSubscription) -> Vec<String> {
    let message = subscription.next_message(roomy()).unwrap().unwrap();
    let entries = message.cursors.iter();
    entries.map(|(key, value)| format!("{key}={value}")).collect()
}

fn only_request(subscription: &mut PrefixSubscription) -> PageRequest {
    let mut requests = subscription.take_requests();
    assert_eq!(requests.len(), 1);
    requests.remove(0)
}

#[test]
fn the_first_message_says_where_each_group_begins() {
    assert_eq!(
        next_cursors(&mut subscription(&request(Start::Current))),
        [
            "*family/1=0000000000000005",
            "*family/1 steps=opening:1:",
            "*index=4",
            "*live=yes"
        ]
    );
}

#[test]
fn a_resumed_subscription_stays_live_and_drops_the_cursors_of_groups_that_are_gone() {
    let mut request = request(Start::Oldest);
    request.after.insert(GROUP.to_owned(), format_cursor(Position(3)));
    request.after.insert("*family/9".to_owned(), format_cursor(Position(4)));
    request.after.insert("*live".to_owned(), "yes".to_owned());
    let mut subscription = subscription(&request);
    assert_eq!(
        next_cursors(&mut subscription),
        ["*family/1=0000000000000003", "*family/9=", "*index=4", "*live=yes"]
    );
    let read = only_request(&mut subscription).read;
    assert!(matches!(read, AnyRead::Cells(read) if read.after == Some(Position(3))));
}

#[test]
fn a_deposed_leader_leaves_the_cursors_of_groups_that_it_does_not_know() {
    let mut request = request(Start::Oldest);
    request.after.insert(GROUP.to_owned(), format_cursor(Position(3)));
    request.after.insert("*family/9".to_owned(), format_cursor(Position(4)));
    request.after.insert("*index".to_owned(), (INDEX.0 + 1).to_string());
    assert_eq!(
        next_cursors(&mut subscription(&request)),
        ["*family/1=0000000000000003"]
    );
}

#[test]
fn a_group_that_finds_no_room_for_a_replay_asks_again_after_a_wait() {
    let mut subscription = subscription(&request(Start::Oldest));
    let first = only_request(&mut subscription);
    assert!(!first.should_wait);
    let refusal = Status::resource_exhausted("too many replays");
    subscription.take(first.name, Err(refusal)).unwrap();
    assert!(only_request(&mut subscription).should_wait);
}

#[test]
fn a_removed_group_loses_its_cursor_and_its_reader() {
    let mut subscription = subscription(&request(Start::Now));
    next_cursors(&mut subscription);
    let name = only_request(&mut subscription).name;
    subscription.take(name, Err(Status::not_found("removed"))).unwrap();

    assert_eq!(next_cursors(&mut subscription), ["*family/1="]);
    assert_eq!(subscription.take_finished_readers(), [FIRST_READER.next()]);
    assert!(subscription.readers().is_empty());
    assert!(!subscription.has_ended());
}

#[test]
fn a_subscription_until_caught_up_ends_where_its_groups_stood() {
    let mut request = request(Start::Oldest);
    request.until_caught_up = true;
    let mut subscription = subscription(&request);
    next_cursors(&mut subscription);

    for through in [4, 5].map(Position) {
        assert!(!subscription.has_ended());
        let name = only_request(&mut subscription).name;
        let page = Page {
            through,
            ..Page::default()
        };
        subscription.take(name, Ok(page.into())).unwrap();
        let expected = format!("{GROUP}={}", format_cursor(through));
        assert_eq!(next_cursors(&mut subscription), [expected]);
    }
    assert!(subscription.has_ended());
}
