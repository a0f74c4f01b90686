use super::*;
use crate::{Number, Trip, Trips};
use rand::{RngExt, SeedableRng};

const WALL: Millis = Millis::days(20_000);

fn settings(lateness: Millis) -> Settings {
    Settings {
        lateness,
        ..Settings::default()
    }
}

/// Trips at these seconds, each with its index as its fare.
fn trips(seconds: &[i64]) -> Vec<Event> {
    let trip = |(index, seconds): (usize, &i64)| {
        let mut trip = Trip::at(Millis::seconds(*seconds));
        trip[Number::Fare] = index as i64;
        Event::from(&trip)
    };
    seconds.iter().enumerate().map(trip).collect()
}

fn outcome(admission: &mut Admission) -> (Vec<i64>, Vec<(u64, RejectReason)>) {
    let Admitted { events, rejections, .. } = admission.take();
    (
        Trips::of(&events).numbers(Number::Fare).to_vec(),
        rejections.iter().map(|(_, r)| (r.offset, r.reason)).collect(),
    )
}

fn admit_all(seconds: &[i64], lateness: Millis) -> (Vec<i64>, Vec<(u64, RejectReason)>) {
    let mut admission = Admission::new(&settings(lateness));
    admission.admit(&Arc::new(trips(seconds).iter().collect()), "p", 0, WALL);
    admission.reach(Boundary::EndOfInput);
    outcome(&mut admission)
}

#[test]
fn one_wrong_date_does_not_make_the_rest_late() {
    use RejectReason::*;
    assert_eq!(
        admit_all(&[0, 9000, 1, 2, 1], Millis(0)),
        (vec![0, 2, 3], vec![(1, Jump), (4, Late)])
    );
    assert_eq!(admit_all(&[9000, 1, 2], Millis(0)), (vec![1, 2], vec![(0, Jump)]));
    assert_eq!(
        admit_all(&[0, 9000, 9001, 9002, 3], Millis(0)),
        (vec![0, 1, 2, 3], vec![(4, Late)])
    );
    assert_eq!(
        admit_all(&[0, WALL.0 / 1000 + 86_401], Millis(0)),
        (vec![0], vec![(1, Future)])
    );
    assert_eq!(
        admit_all(&[5, 9000, 1, 2], Millis::seconds(10)),
        (vec![2, 3, 0], vec![(1, Jump)])
    );
}

#[test]
fn the_lateness_it_names_keeps_every_trip_in_stable_order() {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let seconds: Vec<i64> = (0..2000).map(|second| second / 3 + rng.random_range(0..40)).collect();
    let mut strict = Admission::new(&settings(Millis(0)));
    strict.admit(&Arc::new(trips(&seconds).iter().collect()), "p", 0, WALL);
    assert!(strict.rejected().late > 1000);

    let mut sorted: Vec<i64> = (0..2000).collect();
    sorted.sort_by_key(|index| seconds[*index as usize]);
    assert_eq!(
        admit_all(&seconds, strict.rejected().lateness_needed.unwrap()),
        (sorted, vec![])
    );
}

#[test]
fn batches_and_snapshots_give_the_outcome_of_one_trip_at_a_time() {
    for seed in 0..200 {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let settings = settings(Millis::seconds([0, 0, 30][seed as usize % 3]));
        let mut now = 0;
        let mut time = |_| {
            now += if rng.random_bool(0.005) {
                rng.random_range(295..305)
            } else {
                rng.random_range(0..3)
            };
            now + if rng.random_bool(0.02) {
                [-50, -1, 301, 90_000, WALL.0 / 500][rng.random_range(0..5)]
            } else {
                0
            }
        };
        let trips = trips(&(0..600).map(&mut time).collect::<Vec<_>>());

        let mut plain = Admission::new(&settings);
        for (trip, offset) in trips.iter().zip(0..) {
            plain.admit_one(
                trip.clone(),
                Origin {
                    producer: "p".into(),
                    offset,
                },
                WALL,
            );
        }
        let mut batched = Admission::new(&settings);
        let mut found = (vec![], vec![]);
        let mut sent = 0;
        while sent < trips.len() {
            let end = rng.random_range(sent..=trips.len().min(sent + 200));
            batched.admit(&Arc::new(trips[sent..end].iter().collect()), "p", sent as u64, WALL);
            let (accepted, rejected) = outcome(&mut batched);
            found.0.extend(accepted);
            found.1.extend(rejected);
            batched = Admission::load(batched.save(), &settings).unwrap();
            sent = end;
        }
        assert_eq!(found, outcome(&mut plain), "seed {seed}");
        assert_eq!(
            batched.save(),
            AdmissionState {
                arrived: 600,
                ..plain.save()
            },
            "seed {seed}"
        );
    }
}

#[test]
fn stamps_and_ticks_never_turn_the_clock_back() {
    let mut admission = Admission::new(&Settings {
        stamp_on_arrival: true,
        ..Settings::default()
    });
    let batch = Arc::new(trips(&[7]).iter().collect());
    admission.admit(&batch, "p", 0, WALL);
    admission.admit(&batch, "p", 1, WALL - Millis(5));
    admission.tick(WALL - Millis(1), Millis(0));
    admission.tick(WALL + Millis(9), Millis(0));
    assert_eq!(admission.take().events.times(), [WALL.0, WALL.0, WALL.0 + 9]);
    assert_eq!((admission.accepted(), admission.latest().position), (2, Position(3)));
}
