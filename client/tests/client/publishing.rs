use crate::coordinator::Fate::{AnswerLost, Fails, Served};
use crate::coordinator::{Coordinator, LATE, UNREADABLE};
use crate::{cancel_at, impatiently};
use gridtide_client::v1::{Boundary, PublishRequest, PublishResponse, RdfDocument, RdfEvents, Trip};
use gridtide_client::{Code, Error, Publisher};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Trips,
    Rdf,
}

const KINDS: [Kind; 2] = [Kind::Trips, Kind::Rdf];

/// A batch with an event for each word.
fn batch(kind: Kind, words: &str) -> PublishRequest {
    let mut batch = PublishRequest::default();
    match kind {
        Kind::Trips => {
            batch.trips = words
                .split(' ')
                .map(|word| Trip {
                    medallion: word.into(),
                    ..Trip::default()
                })
                .collect();
        }
        Kind::Rdf => {
            let document = Some(RdfDocument {
                text: words.into(),
                ..RdfDocument::default()
            });
            batch.rdf = vec![RdfEvents { document, time: None }];
        }
    }
    batch
}

async fn publish(publisher: &mut Publisher, kind: Kind, words: &str) -> Result<PublishResponse, Error> {
    match kind {
        Kind::Trips => publisher.publish(batch(kind, words).trips, Boundary::Unspecified).await,
        Kind::Rdf => {
            publisher
                .publish_rdf(batch(kind, words).rdf, Boundary::Unspecified)
                .await
        }
    }
}

fn begin(publisher: &mut Publisher, kind: Kind, words: &str) {
    let batch = batch(kind, words);
    let trips = batch.trips.len();
    publisher.begin(batch, trips);
}

/// How each unacknowledged batch ends.
async fn outcomes(publisher: &mut Publisher) -> Vec<Code> {
    let mut codes = Vec::new();
    while !publisher.is_idle() {
        assert!(codes.len() < 10, "a batch fails for ever: {codes:?}");
        codes.push(
            publisher
                .acknowledgement()
                .await
                .map_or_else(|error| error.code(), |_| Code::Ok),
        );
    }
    codes
}

#[tokio::test]
async fn a_call_that_is_cancelled_at_any_point_costs_later_calls_nothing() {
    for fates in [
        &[][..],
        &[AnswerLost],
        &[Fails(Code::Unavailable), Fails(Code::ResourceExhausted)],
    ] {
        for (first, second) in KINDS.into_iter().flat_map(|first| KINDS.map(|second| (first, second))) {
            for waits in 1.. {
                let coordinator = Coordinator::start(fates).await;
                let mut publisher = coordinator.client().publisher("s");
                let outcome = cancel_at(waits, publish(&mut publisher, first, "a b")).await;
                publish(&mut publisher, second, "c").await.unwrap();
                publish(&mut publisher, second, "d e").await.unwrap();
                assert_eq!(
                    coordinator.events(),
                    "a b c d e",
                    "{first:?} cancelled at wait {waits}, then {second:?}"
                );
                if outcome.is_some() {
                    break;
                }
            }
        }
    }
}

#[tokio::test]
async fn batches_that_are_begun_behind_uncounted_rdf_wait_for_its_count() {
    let coordinator = Coordinator::start(&[Served, AnswerLost]).await;
    let mut publisher = coordinator.client().publisher("s");
    assert!(cancel_at(1, publish(&mut publisher, Kind::Rdf, "a b")).await.is_none());
    begin(&mut publisher, Kind::Trips, "c");
    begin(&mut publisher, Kind::Rdf, "d e");
    begin(&mut publisher, Kind::Trips, "f");
    while !publisher.is_idle() {
        impatiently(async || publisher.acknowledgement().await).await.unwrap();
    }
    assert_eq!(coordinator.events(), "a b c d e f");
}

#[tokio::test]
async fn a_refused_batch_fails_alone() {
    for kind in KINDS {
        let coordinator = Coordinator::start(&[Served, Fails(Code::OutOfRange)]).await;
        let mut publisher = coordinator.client().publisher("s");
        publish(&mut publisher, kind, "a").await.unwrap();
        assert_eq!(
            publish(&mut publisher, kind, "too large").await.unwrap_err().code(),
            Code::OutOfRange
        );
        assert_eq!(
            publish(&mut publisher, kind, UNREADABLE).await.unwrap_err().code(),
            Code::InvalidArgument
        );
        publish(&mut publisher, kind, "b c").await.unwrap();
        assert_eq!(coordinator.events(), "a b c");
    }
}

#[tokio::test]
async fn a_refusal_anywhere_in_a_pipeline_leaves_the_other_batches_whole_and_in_order() {
    for kind in KINDS {
        for place in 0..=3 {
            let coordinator = Coordinator::start(&[]).await;
            let mut publisher = coordinator.client().named_publisher("s", "p", 0);
            let mut batches = vec!["a b", "c", "d e f"];
            batches.insert(place, "x unreadable");
            for words in batches {
                begin(&mut publisher, kind, words);
            }
            let mut expected = vec![Code::Ok; 3];
            expected.insert(place, Code::InvalidArgument);
            assert_eq!(outcomes(&mut publisher).await, expected);
            assert_eq!(coordinator.events(), "a b c d e f");
        }
    }
}

#[tokio::test]
async fn the_refusal_and_the_rejections_of_a_cancelled_batch_are_not_lost() {
    let coordinator = Coordinator::start(&[]).await;
    let mut publisher = coordinator.client().publisher("s");
    cancel_at(1, publish(&mut publisher, Kind::Rdf, UNREADABLE)).await;
    let error = publish(&mut publisher, Kind::Rdf, "a").await.unwrap_err();
    assert!(
        error.to_string().contains("not sent, because an earlier one failed"),
        "{error}"
    );

    cancel_at(1, publish(&mut publisher, Kind::Trips, LATE)).await;
    let answer = publish(&mut publisher, Kind::Trips, "a").await.unwrap();
    assert_eq!(answer.rejections.len(), 1);
    assert_eq!(coordinator.events(), "a");
}

#[tokio::test]
async fn a_batch_that_was_taken_before_it_was_refused_keeps_its_offsets() {
    for kind in KINDS {
        let coordinator = Coordinator::start(&[AnswerLost, Fails(Code::InvalidArgument)]).await;
        let mut publisher = coordinator.client().publisher("s");
        assert_eq!(publish(&mut publisher, kind, "a b").await.unwrap().position, 2);
        publish(&mut publisher, kind, "c").await.unwrap();
        assert_eq!(coordinator.events(), "a b c");
    }
}

#[tokio::test]
async fn a_batch_is_kept_through_errors_that_are_not_its_own() {
    for kind in KINDS {
        let coordinator = Coordinator::start(&[AnswerLost, Fails(Code::Unauthenticated)]).await;
        let mut publisher = coordinator.client().retry_for(Duration::ZERO).publisher("s");
        assert_eq!(
            publish(&mut publisher, kind, "a b").await.unwrap_err().code(),
            Code::Unavailable
        );
        assert_eq!(
            publisher.acknowledgement().await.unwrap_err().code(),
            Code::Unauthenticated
        );
        publish(&mut publisher, kind, "c").await.unwrap();
        assert_eq!(coordinator.events(), "a b c");
    }
}

#[tokio::test]
async fn a_forgotten_producer_is_told_once_unless_its_caller_owns_the_offsets() {
    let coordinator = Coordinator::start(&[]).await;
    let mut publisher = coordinator.client().publisher("s");
    publish(&mut publisher, Kind::Trips, "a").await.unwrap();
    coordinator.world().producers.clear();
    assert_eq!(
        publish(&mut publisher, Kind::Trips, "b").await.unwrap_err().code(),
        Code::Aborted
    );
    publish(&mut publisher, Kind::Trips, "b").await.unwrap();

    let mut named = coordinator.client().named_publisher("s", "p", 7);
    for _ in 0..2 {
        assert_eq!(
            publish(&mut named, Kind::Trips, "x").await.unwrap_err().code(),
            Code::Aborted
        );
    }
    assert_eq!(coordinator.events(), "a b");
}

#[tokio::test]
async fn a_publisher_goes_on_at_a_coordinator_that_it_was_only_told_of() {
    let first = Coordinator::start(&[Fails(Code::Unavailable)]).await;
    let second = Coordinator::start(&[]).await;
    first.world().others.push(second.address.clone());
    publish(&mut first.client().publisher("s"), Kind::Trips, "a")
        .await
        .unwrap();
    assert_eq!([first.events(), second.events()], ["", "a"]);
}
