//! A fleet of taxis that serves the city's demand, day after day.

use super::city::{Demand, Spot};
use gridtide_model::{Label, Millis, Number, Text, Trip};
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

const TAXIS: usize = 13_000;
/// 2013-01-01, in seconds since 1970.
pub(super) const FIRST_DAY: f64 = 1_356_998_400.0;
/// The shares of trips with no position fix, and with a refunded fare.
const NO_FIX: f64 = 0.016;
const REFUNDED: f64 = 0.0003;
/// Streets are this much longer than the straight line.
const DETOUR: f64 = 1.2;
pub(super) const KM_PER_MILE: f64 = 1.609;

struct Taxi {
    medallion: Label,
    /// The night's and the day's.
    drivers: [Label; 2],
    /// The taxi's trip under way, or its last.
    trip: Trip,
}

/// An endless supply of trips, in order of dropoff. The same seed gives the same trips.
pub struct TripGenerator {
    rng: Pcg64,
    demand_by_hour: Vec<Demand>,
    taxis: Vec<Taxi>,
    /// The empty taxis. Those that have waited longest come first.
    empty: VecDeque<usize>,
    /// By the second of their dropoff.
    occupied: BinaryHeap<Reverse<(i64, usize)>>,
    /// In seconds since 1970.
    next_pickup: f64,
}

impl TripGenerator {
    pub fn new(seed: u64) -> TripGenerator {
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut id = || Label::new(&format!("{:032X}", rng.random::<u128>())).expect("a hash is a label");
        let taxis = (0..TAXIS)
            .map(|_| Taxi {
                medallion: id(),
                drivers: [id(), id()],
                trip: Trip::default(),
            })
            .collect();
        let demand_by_hour = (0..24).map(Demand::at).collect();
        TripGenerator {
            rng,
            demand_by_hour,
            taxis,
            empty: (0..TAXIS).collect(),
            occupied: BinaryHeap::new(),
            next_pickup: FIRST_DAY,
        }
    }

    fn pick_up(&mut self) {
        let pickup = self.next_pickup as i64;
        let rng = &mut self.rng;
        let hour = (pickup / 3600 % 24) as usize;
        let demand = &self.demand_by_hour[hour];
        self.next_pickup += rng.sample::<f64, _>(Exp1) / demand.trips_per_second;
        // Some taxis find a fare right after the last; otherwise it is the turn of the one that has waited longest.
        let taxi = if rng.random_bool(0.4) {
            self.empty
                .swap_remove_back(self.empty.len().saturating_sub(rng.random_range(1..2000)))
        } else {
            self.empty.pop_front()
        };
        let Some(number) = taxi else { return };

        let (from, to) = demand.draw(rng);
        let kilometres = from.kilometres_to(to) * DETOUR;
        let speed = (demand.speed + kilometres) * rng.random_range(0.6..1.5);
        let seconds = 45 + (kilometres / speed * 3600.0) as i64;
        let Taxi {
            medallion,
            drivers,
            trip,
        } = &mut self.taxis[number];
        trip[Text::Medallion] = Label::from_stored(medallion.stored());
        trip[Text::Licence] = Label::from_stored(drivers[usize::from((5..17).contains(&hour))].stored());
        trip[Number::PickupTime] = Millis::seconds(pickup).0;
        trip[Number::DropoffTime] = Millis::seconds(pickup + seconds).0;
        trip[Number::Seconds] = seconds;
        trip[Number::Distance] = (kilometres / KM_PER_MILE * 100.0) as i64 * 10;
        locate(
            trip,
            if rng.random_bool(NO_FIX) {
                (Spot(0.0, 0.0), Spot(0.0, 0.0))
            } else {
                (from, to)
            },
        );
        charge(trip, kilometres / KM_PER_MILE, hour, rng);
        self.occupied.push(Reverse((pickup + seconds, number)));
    }
}

fn locate(trip: &mut Trip, (from, to): (Spot, Spot)) {
    use Number::*;
    for (column, degrees) in [
        (PickupLongitude, from.0),
        (PickupLatitude, from.1),
        (DropoffLongitude, to.0),
        (DropoffLatitude, to.1),
    ] {
        trip[column] = (degrees * 1e6) as i64 * 1000;
    }
}

/// The meter: $2.50, and 50 cents for each fifth of a mile or minute in slow traffic.
fn charge(trip: &mut Trip, miles: f64, hour: usize, rng: &mut Pcg64) {
    let units = (miles * 4.4 + trip[Number::Seconds] as f64 / 100.0) as i64;
    let sign = if rng.random_bool(REFUNDED) { -1 } else { 1 };
    let by_card = sign > 0 && rng.random_bool(0.66);
    let fare = 250 + 50 * units;
    let surcharge = match hour {
        16..20 => 100,
        6..16 => 0,
        _ => 50,
    };
    let tip = if by_card {
        (fare + surcharge + 50) * [0, 10, 15, 20, 20, 20, 25][rng.random_range(0..7)] / 100
    } else {
        0
    };
    let tolls = if miles > 7.0 && rng.random_bool(0.6) { 554 } else { 0 };
    trip[Text::PaymentType] = Label::from_stored(if by_card {
        b"CRD"
    } else if sign < 0 {
        b"NOC"
    } else {
        b"CSH"
    });
    let amounts = [
        (Number::Fare, fare),
        (Number::Surcharge, surcharge),
        (Number::Tax, 50),
        (Number::Tip, tip),
        (Number::Tolls, tolls),
    ];
    for (column, cents) in amounts.iter() {
        trip[*column] = sign * cents;
    }
    trip[Number::Total] = sign * amounts.iter().map(|(_, cents)| cents).sum::<i64>();
}

impl Iterator for TripGenerator {
    type Item = Trip;

    fn next(&mut self) -> Option<Trip> {
        while self
            .occupied
            .peek()
            .is_none_or(|Reverse((dropoff, _))| *dropoff as f64 > self.next_pickup)
        {
            self.pick_up();
        }
        let Reverse((_, taxi)) = self.occupied.pop()?;
        self.empty.push_back(taxi);
        Some(std::mem::take(&mut self.taxis[taxi].trip))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn a_day_is_in_order_and_has_the_fleet_and_the_rhythm_of_a_real_one() {
        let end = Millis::seconds(FIRST_DAY as i64) + Millis::days(1);
        let day: Vec<Trip> = TripGenerator::new(1).take_while(|trip| trip.time() < end).collect();
        assert!((350_000..400_000).contains(&day.len()) && day.is_sorted_by_key(Trip::time));
        let mut last_dropoff = HashMap::new();
        for trip in &day {
            let previous = last_dropoff.insert(&trip[Text::Medallion], trip.time());
            assert!(
                previous <= Some(Millis(trip[Number::PickupTime])),
                "a taxi makes one trip at a time"
            );
        }
        assert_eq!(last_dropoff.len(), TAXIS);
        let in_hour = |hour| day.iter().filter(|trip| trip.time().0 / 3_600_000 % 24 == hour).count();
        assert!(in_hour(19) > 8 * in_hour(4));
        assert!((5000..7000).contains(&day.iter().filter(|trip| trip[Number::PickupLatitude] == 0).count()));
        assert!(TripGenerator::new(1).take(100).eq(day[..100].iter().cloned()));
        assert_ne!(TripGenerator::new(2).next().as_ref(), day.first());
    }
}
