//! Many users, each with a query and an observer of the user's prefix.

use crate::register;
use futures_util::StreamExt;
use gridtide_client::Client;
use gridtide_peers::{Http, Receiver};
use gridtide_proto::MAX_USERS_PER_CALL;
use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::observer::Destination;
use gridtide_proto::v1::{Observer, QueryDefinition, StreamSettings, User};
use std::ops::Range;

const STREAM: &str = "news";
/// How many observers are being added at any time.
const CALLS_AT_ONCE: usize = 64;

/// Adds the users with these numbers, and a query for each that watches a subject of the user's own.
pub async fn add(client: &Client, numbers: Range<usize>) {
    client
        .update_stream(STREAM, StreamSettings::default())
        .await
        .expect("the cluster serves");
    let user = |number: usize| User {
        name: format!("u{number}"),
        ..User::default()
    };
    for users in Vec::from_iter(numbers.clone().map(user)).chunks(MAX_USERS_PER_CALL) {
        client.add_users(users.to_vec()).await.expect("the names are free");
    }
    let query = |number: usize| QueryDefinition {
        name: format!("u{number}/news"),
        text: format!("SELECT ISTREAM ?round FROM STREAM <{STREAM}> [ELEMENTS 1] {{ <urn:{number}> <urn:in> ?round }}"),
    };
    register(client, numbers.map(query)).await;
}

/// Gives each of these users an observer with a callback of its own, of `ending` after the user's name.
pub async fn observe(client: &Client, numbers: Range<usize>, ending: &str, receiver: &Receiver) {
    let add_one = async |number: usize| {
        let observer = Observer {
            query: format!("u{number}/{ending}"),
            destination: Some(Destination::CallbackUrl(receiver.url(&format!("/{number}")))),
            skip_empty: true,
        };
        client
            .add_connector(Kind::Observer(observer), "now")
            .await
            .expect("the observer is valid");
    };
    futures_util::stream::iter(numbers)
        .for_each_concurrent(CALLS_AT_ONCE, add_one)
        .await;
}

/// Sends one event, which gives a result to each of these users.
pub fn send_round(http: &Http, round: usize, numbers: Range<usize>) {
    let event: String = numbers
        .map(|number| format!("<urn:{number}> <urn:in> \"round {round}\" .\n"))
        .collect();
    http.post(&format!("/streams/{STREAM}"), event).message();
}

/// Checks that each of these users has had exactly the results of these rounds.
pub fn check(receiver: &Receiver, numbers: Range<usize>, rounds: Range<usize>) {
    for number in numbers {
        let posts = receiver.taken(&format!("/{number}"));
        assert_eq!(posts.len(), rounds.len(), "user {number}");
        for (post, round) in posts.iter().zip(rounds.clone()) {
            assert_eq!(post.header("gridtide-query"), format!("u{number}/news"));
            assert!(post.body.contains(&format!("\"round {round}\"")), "{}", post.body);
        }
    }
}
