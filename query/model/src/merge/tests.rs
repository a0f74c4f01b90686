use super::*;
use crate::{Datum, Event, RowWriter, StreamColumns};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const WALL: Millis = Millis::days(1000);
const NAMES: [&str; 3] = ["a", "b", "c"];

/// An event whose one value tells it from all others. Some sources have a column of their own.
fn event(time: Millis, source: usize, number: usize) -> Event {
    let columns = StreamColumns::parse_list(["id text", "id text, paid boolean", "price number, id text"][source]);
    let columns = columns.unwrap();
    let id = columns.iter().position(|column| column.name == "id").unwrap();
    let mut writer = RowWriter::new(&columns, 1);
    writer.set(id, &Datum::Text(format!("{}{number}", NAMES[source]).into()));
    writer.finish_row(None);
    let mut event = writer.into_batch().event(0);
    event.time = time;
    event
}

struct Stream {
    settings: Settings,
    merge: Merge,
    admission: Admission,
    accepted: Vec<(Millis, String)>,
    rejected: Vec<(String, u64, RejectReason)>,
    offsets: HashMap<String, u64>,
}

impl Stream {
    fn new(lateness: Millis) -> Stream {
        Stream::of_sources(&NAMES, lateness)
    }

    fn of_sources(names: &[&str], lateness: Millis) -> Stream {
        let settings = Settings {
            sources: names.iter().map(|name| name.to_string()).collect(),
            lateness,
            ..Settings::default()
        };
        Stream {
            merge: Merge::new(&settings),
            admission: Admission::new(&settings),
            settings,
            accepted: Vec::new(),
            rejected: Vec::new(),
            offsets: HashMap::new(),
        }
    }

    /// Returns whether the stream's input has ended.
    fn send(&mut self, producer: &str, events: &[Event], boundary: Boundary) -> bool {
        let offset = self.offsets.entry(producer.to_owned()).or_default();
        self.merge.hold(Arc::new(events.iter().collect()), producer, *offset);
        *offset += events.len() as u64;
        let has_ended = self.merge.reach(producer, boundary);
        self.release();
        if has_ended {
            self.admission.reach(Boundary::EndOfInput);
            self.release();
        }
        has_ended
    }

    fn send_seconds(&mut self, producer: &str, seconds: &[i64], boundary: Boundary) -> bool {
        let events = seconds.iter().map(|second| event(Millis::seconds(*second), 0, 0));
        self.send(producer, &Vec::from_iter(events), boundary)
    }

    fn release(&mut self) {
        self.merge.release(&mut self.admission, WALL);
        assert!(!self.merge.is_stalled());
        let admitted = self.admission.take();
        for row in 0..admitted.events.len() {
            let (_, id) = admitted.events.values_of(row).next().unwrap();
            self.accepted.push((admitted.events.time(row), id.to_string()));
        }
        for (producer, rejection) in admitted.rejections {
            self.rejected.push((producer, rejection.offset, rejection.reason));
        }
    }

    fn seconds(&self) -> Vec<i64> {
        self.accepted.iter().map(|(time, _)| time.0 / 1000).collect()
    }

    fn awaited(&self) -> Vec<&str> {
        self.merge.awaited().map(|source| source.name).collect()
    }
}

/// One source's events, with the offsets and reasons of those that must be rejected.
fn random_source(rng: &mut Pcg64, source: usize, disorder: Millis) -> (Vec<Event>, Vec<(u64, RejectReason)>) {
    let mut events = Vec::new();
    let mut flawed = Vec::new();
    let mut time = Millis::minutes(rng.random_range(10..400));
    let count = rng.random_range(0..500);
    for number in 0..count {
        time = time + Millis::seconds(rng.random_range(0..3));
        // The last events have too few behind them to be found out.
        let flaw = (number + 20 < count && rng.random_bool(0.01)).then(|| rng.random_range(0..3));
        let (written, reason) = match flaw {
            Some(0) => (Millis::NEVER, Some(RejectReason::Unreadable)),
            Some(1) => (WALL + WALL, Some(RejectReason::Future)),
            Some(_) => (time + Millis::days(3), Some(RejectReason::Jump)),
            None => (time - Millis(rng.random_range(0..=disorder.0)), None),
        };
        events.push(event(written, source, number));
        flawed.extend(reason.map(|reason| (number as u64, reason)));
    }
    (events, flawed)
}

/// Sends the sources' events in random batches and a random order, with restarts between them.
fn send_at_random(rng: &mut Pcg64, sources: &[Vec<Event>], lateness: Millis) -> Stream {
    let mut stream = Stream::new(lateness);
    let mut unsent = Vec::from_iter(NAMES.into_iter().zip(sources.iter().map(Vec::as_slice)));
    while !unsent.is_empty() {
        let place = rng.random_range(0..unsent.len());
        let (name, rest) = unsent[place];
        let (batch, rest) = rest.split_at(rest.len().min(rng.random_range(1..150)));
        unsent[place].1 = rest;
        let mut boundary = Boundary::MidFile;
        if rest.is_empty() {
            boundary = Boundary::EndOfInput;
            unsent.remove(place);
        }
        assert_eq!(stream.send(name, batch, boundary), unsent.is_empty());
        if rng.random_bool(0.3) {
            stream.merge = Merge::load(stream.merge.save(), &stream.settings).unwrap();
        }
    }
    stream.rejected.sort_by_key(|(name, offset, _)| (name.clone(), *offset));
    stream
}

#[test]
fn any_batches_in_any_order_give_the_sorted_events_without_the_flawed_ones() {
    for seed in 0..60 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let lateness = Millis::seconds(if seed % 3 == 0 { 10 } else { 0 });
        let mut sources = Vec::new();
        let mut expected = Vec::new();
        let mut expected_rejections = Vec::new();
        for (source, name) in NAMES.into_iter().enumerate() {
            let (events, flawed) = random_source(&mut rng, source, lateness);
            for (event, offset) in events.iter().zip(0..) {
                match flawed.iter().find(|(flawed, _)| *flawed == offset) {
                    Some((_, reason)) => expected_rejections.push((name.to_owned(), offset, *reason)),
                    None => expected.push((event.time, format!("{name}{offset}"))),
                }
            }
            sources.push(events);
        }
        expected.sort_by_key(|(time, _)| *time);

        let [one, other] = [(); 2].map(|()| send_at_random(&mut rng, &sources, lateness));
        assert_eq!(one.accepted, other.accepted, "seed {seed}");
        assert_eq!(one.rejected, expected_rejections, "seed {seed}");
        let mut found = one.accepted;
        if lateness > Millis(0) {
            // Events of one time that were out of order keep the order in which the merge met them.
            assert!(found.is_sorted_by_key(|(time, _)| *time));
            found.sort();
            expected.sort();
        }
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn an_idle_source_is_not_waited_for_until_it_sends_again() {
    let mut stream = Stream::new(Millis(0));
    assert!(stream.awaited().is_empty());
    stream.send_seconds("a/first-file", &[1, 4, 9], Boundary::EndOfFile);
    stream.send_seconds("b", &[2, 5], Boundary::EndOfFile);
    assert_eq!(stream.awaited(), ["c"]);
    stream.merge.note_silence(&[], &["c".to_owned()]);
    stream.release();
    assert_eq!((stream.seconds(), stream.awaited()), (vec![1, 2, 4, 5], vec!["b"]));

    stream.send_seconds("c", &[3, 6], Boundary::Live);
    assert!(!stream.send_seconds("b", &[], Boundary::EndOfInput));
    assert_eq!((stream.seconds(), stream.awaited()), (vec![1, 2, 4, 5, 6], vec!["c"]));
    assert_eq!(stream.rejected, [("c".to_owned(), 0, RejectReason::Late)]);
    assert_eq!(stream.merge.first_held("a/first-file"), Some(2));
}

#[test]
fn another_producer_waits_for_the_sources_and_may_end_the_input() {
    let mut stream = Stream::new(Millis(0));
    stream.send_seconds("stranger", &[2, 50], Boundary::EndOfFile);
    for name in NAMES {
        stream.send_seconds(name, &[1, 3], Boundary::EndOfFile);
    }
    assert_eq!(stream.seconds(), [1, 1, 1, 2, 3]);
    assert!(stream.send_seconds("stranger", &[], Boundary::EndOfInput));
    assert_eq!(stream.seconds(), [1, 1, 1, 2, 3, 3, 3, 50]);
}

#[test]
fn a_source_that_holds_its_share_is_held_back_and_an_awaited_one_never() {
    let mut stream = Stream::new(Millis(0));
    let batch = vec![event(Millis::seconds(1), 0, 0); 10_000];
    let mut batches = 0;
    while !stream.merge.is_ahead("a") {
        stream.send("a", &batch, Boundary::MidFile);
        batches += 1;
    }
    assert!(batches > 1 && stream.merge.held_bytes() < HELD_BYTES / 2);
    assert!(!stream.merge.is_ahead("b"));
}

#[test]
fn sources_that_are_taken_out_or_reset_lose_no_event() {
    let mut stream = Stream::new(Millis(0));
    stream.send_seconds("a", &[1, 3], Boundary::MidFile);
    stream.send_seconds("b", &[2], Boundary::Live);
    stream.merge.reset(&mut stream.admission, WALL);
    stream.send_seconds("a", &[4], Boundary::MidFile);
    assert_eq!((stream.seconds(), stream.awaited()), (vec![1, 2, 3], vec!["b", "c"]));

    stream.merge.configure(&Settings::default());
    assert!(stream.merge.is_stalled());
    stream.release();
    assert_eq!(stream.seconds(), [1, 2, 3, 4]);
    assert!(!stream.merge.is_in_use());
}

#[test]
fn after_the_end_of_the_input_every_source_is_waited_for_again() {
    let mut stream = Stream::of_sources(&["a", "b"], Millis(0));
    stream.send_seconds("a", &[1], Boundary::EndOfInput);
    assert!(stream.send_seconds("b", &[2], Boundary::EndOfInput));
    let beginnings = stream.merge.beginnings();
    assert!(!stream.send_seconds("a/next", &[3, 5], Boundary::EndOfInput));
    assert_ne!(stream.merge.beginnings(), beginnings);
    assert!(stream.send_seconds("b/next", &[4], Boundary::EndOfInput));
    assert_eq!(stream.seconds(), [1, 2, 3, 4, 5]);
}

#[test]
fn a_wrong_date_in_a_quiet_partition_is_found_out_by_the_events_that_come_later() {
    let [first, second] = [0, 1].map(|partition| partition_source("1", partition));
    let mut stream = Stream::of_sources(&[&first, &second], Millis(0));
    stream.send_seconds(&first, &[1, 86_400], Boundary::Live);
    stream.send_seconds(&second, &[2], Boundary::Live);
    stream.send_seconds(&first, &[3], Boundary::Live);
    stream.send_seconds(&second, &[4], Boundary::Live);
    assert_eq!(stream.seconds(), [1, 2, 3]);
    assert_eq!(stream.rejected, [(first, 1, RejectReason::Jump)]);
}

#[test]
fn a_partition_is_idle_only_on_its_bindings_word_which_outlasts_a_reset() {
    let [first, second] = [0, 1].map(|partition| partition_source("1", partition));
    let mut stream = Stream::of_sources(&[&first, &second], Millis(0));
    stream.send_seconds(&first, &[1], Boundary::Live);
    stream.send_seconds(&second, &[], Boundary::Live);
    assert_eq!(stream.awaited(), [&second]);
    assert!(!stream.merge.awaited().any(|source| source.may_idle));
    stream.send_seconds(&second, &[], Boundary::EndOfFile);
    assert_eq!(stream.seconds(), [1]);
    assert!(stream.merge.holds_clock());

    stream.merge.reset(&mut stream.admission, WALL);
    stream.send_seconds(&first, &[2], Boundary::Live);
    assert_eq!(stream.seconds(), [1, 2]);
    stream.send_seconds(&first, &[], Boundary::EndOfFile);
    assert!(!stream.merge.holds_clock());
    stream.send_seconds(&second, &[], Boundary::MidFile);
    assert!(stream.merge.holds_clock());
}
