//! What subscribers should have got.

use crate::subscribers::Subscriber;
use crate::transcript::{Shown, Transcript};
use gridtide_cells::QueryResult;

/// Checks that each response has exactly the results between its cursors.
pub fn check_history(subscriber: &Subscriber, expected: &[Shown], may_be_trimmed: bool) {
    let name = subscriber.name();
    assert!(
        may_be_trimmed || !subscriber.state.was_overtaken,
        "{name}: a cursor was too old, with nothing dropped"
    );
    let count_through = |cursor: &str| expected.partition_point(|result| *result.cursor <= *cursor);
    for delivery in &subscriber.state.transcript.deliveries {
        let after = &delivery.after;
        let through = &delivery.through;
        assert!(
            through >= after,
            "{name}: the cursor went back from {after} to {through}"
        );
        let end = count_through(through);
        let is_oldest = after.is_empty() && may_be_trimmed;
        let start = if is_oldest {
            end.saturating_sub(delivery.results.len())
        } else {
            count_through(after)
        };
        assert_eq!(
            delivery.results,
            expected[start..end],
            "{name}: wrong results from {after} to {through}"
        );
    }
}

/// For a cell query that ran all along: each baseline is the result before.
pub fn check_baselines(subscriber: &Subscriber, expected: &[Shown]) {
    let no_rows = Shown::of_cells(&QueryResult::default());
    for delivery in &subscriber.state.transcript.deliveries {
        let Some(before) = &delivery.before else { continue };
        let start = expected.partition_point(|result| result.cursor <= delivery.through) - delivery.results.len();
        let last = start.checked_sub(1).map_or(&no_rows, |index| &expected[index]);
        assert_eq!(
            before.rows,
            last.rows,
            "{}: wrong baseline at {}",
            subscriber.name(),
            delivery.after
        );
    }
}

/// The results of a checked transcript that another subscriber should have too, each with its text.
pub type History<'a> = Vec<(&'a str, &'a Shown)>;

/// Checks that a transcript begins with the same results as `history`, in order and under the same texts.
pub fn check_same(name: &str, found: &Transcript, history: &History) {
    let mut found = found.results();
    for wanted in history {
        assert_eq!(
            found.next(),
            Some(*wanted),
            "{name}: a prefix gives other results than the query alone"
        );
    }
}

/// As [`check_same`], for a live transcript, which may have one more result wherever a baseline begins a revision.
pub fn check_live(name: &str, found: &Transcript, history: &History) {
    let mut wanted = history.iter().peekable();
    for delivery in &found.deliveries {
        for (index, result) in delivery.results.iter().enumerate() {
            if wanted.next_if(|wanted| **wanted == (&*delivery.text, result)).is_none() && wanted.peek().is_some() {
                // A graph query's current result comes some time after its baseline.
                let may_be_current = index == 0 && (delivery.has_baseline || result.cursor.len() > 16);
                assert!(
                    may_be_current,
                    "{name}: {result:?} is not in its history, where {:?} is next",
                    wanted.peek()
                );
            }
        }
    }
    assert_eq!(wanted.next(), None, "{name}: a live subscriber lacks a result");
    let results: History = found.results().collect();
    let repeat = results.windows(2).find(|pair| pair[0].1.cursor > pair[1].1.cursor);
    assert_eq!(repeat, None, "{name}: a live subscriber's results are out of order");
}

/// Checks that a live transcript of a cell query has the ranking with which each new text began.
pub fn check_revisions(name: &str, live: &Transcript, history: &Transcript) {
    let no_rows = Shown::of_cells(&QueryResult::default()).rows;
    for pair in history.deliveries.windows(2) {
        let [earlier, delivery] = pair else {
            unreachable!("they are pairs")
        };
        let is_revision = !earlier.text.is_empty() && earlier.text != delivery.text;
        // A text that lasted for no event may have been missed, and so may one from outside the live subscriber's time.
        let reached = live.deliveries.last().map_or("", |last| &last.through);
        let is_in_time = |cursor: &str| *live.deliveries[0].through < *cursor && cursor < reached;
        let began_with = delivery.before.as_ref();
        let began_with = began_with.filter(|before| before.cursor < delivery.through && is_in_time(&before.cursor));
        if let Some(ranking) = began_with.filter(|before| is_revision && before.rows != no_rows) {
            let has_it = live
                .results()
                .any(|(text, result)| text == delivery.text && result == ranking);
            assert!(
                has_it,
                "{name}: a live subscriber was not shown {} at {}",
                delivery.text, ranking.cursor
            );
        }
    }
}
