//! Where and when New Yorkers take a yellow cab.

use rand::RngExt;
use rand_distr::{Distribution, StandardNormal, weighted::WeightedIndex};
use rand_pcg::Pcg64;

/// Thousands of trips that start in each hour of a weekday.
const TRIPS_BY_HOUR: [f64; 24] = [
    8.5, 5.0, 3.1, 2.1, 2.2, 3.9, 11.0, 19.0, 21.5, 21.0, 18.6, 18.2, 18.6, 18.5, 19.6, 18.6, 15.0, 17.8, 23.0, 24.8,
    24.0, 24.2, 21.0, 15.0,
];
pub(super) const KM_PER_DEGREE: (f64, f64) = (84.3, 111.2);
/// The direction of Manhattan's avenues, east and north.
const UPTOWN: (f64, f64) = (0.485, 0.875);
/// A destination this much further away is chosen less often by a factor of e.
const ATTRACTION_KM: f64 = 3.2;

#[derive(Clone, Copy, PartialEq)]
enum Character {
    Homes,
    Offices,
    Nightlife,
    Airport,
}

struct District {
    name: &'static str,
    centre: Spot,
    /// Standard deviations in kilometres, along the avenues and across them.
    spread: (f64, f64),
    weight: f64,
    character: Character,
}

/// Longitude and latitude.
#[derive(Clone, Copy)]
pub(super) struct Spot(pub f64, pub f64);

impl Spot {
    pub fn kilometres_to(self, other: Spot) -> f64 {
        let east = (self.0 - other.0) * KM_PER_DEGREE.0;
        let north = (self.1 - other.1) * KM_PER_DEGREE.1;
        (east * east + north * north).sqrt()
    }
}

const fn district(
    name: &'static str,
    longitude: f64,
    latitude: f64,
    along: f64,
    across: f64,
    weight: f64,
    character: Character,
) -> District {
    District {
        name,
        centre: Spot(longitude, latitude),
        spread: (along, across),
        weight,
        character,
    }
}

const DISTRICTS: [District; 22] = {
    use Character::*;
    [
        district("Midtown East", -73.973, 40.757, 0.55, 0.38, 15.0, Offices),
        district("Times Square", -73.985, 40.760, 0.55, 0.38, 12.0, Offices),
        district("Penn Station", -73.992, 40.750, 0.16, 0.18, 4.5, Offices),
        district("Grand Central", -73.977, 40.752, 0.12, 0.12, 2.2, Offices),
        district("Murray Hill", -73.983, 40.743, 0.55, 0.35, 9.0, Homes),
        district("Chelsea", -73.998, 40.743, 0.50, 0.42, 8.0, Nightlife),
        district("Greenwich Village", -74.000, 40.731, 0.45, 0.42, 6.5, Nightlife),
        district("East Village", -73.987, 40.726, 0.55, 0.33, 5.5, Nightlife),
        district("Tribeca", -74.004, 40.720, 0.40, 0.35, 3.5, Nightlife),
        district("Financial District", -74.011, 40.709, 0.38, 0.30, 3.2, Offices),
        district("Lenox Hill", -73.963, 40.767, 0.45, 0.35, 7.0, Homes),
        district("Yorkville", -73.954, 40.778, 0.55, 0.35, 8.0, Homes),
        district("Lincoln Square", -73.981, 40.775, 0.55, 0.24, 6.0, Homes),
        district("Upper West Side", -73.970, 40.793, 0.85, 0.24, 4.0, Homes),
        district("Harlem", -73.947, 40.808, 1.60, 0.65, 1.8, Homes),
        district("Williamsburg", -73.955, 40.714, 0.90, 0.65, 0.6, Nightlife),
        district("Downtown Brooklyn", -73.981, 40.683, 1.20, 1.20, 1.2, Homes),
        district("Astoria", -73.922, 40.757, 1.30, 1.30, 1.1, Homes),
        // This one stands for all of the outer boroughs.
        district("Maspeth", -73.900, 40.730, 7.00, 5.50, 0.7, Homes),
        district("LaGuardia West", -73.872, 40.774, 0.06, 0.14, 1.7, Airport),
        district("LaGuardia East", -73.863, 40.769, 0.06, 0.10, 1.3, Airport),
        district("JFK", -73.784, 40.645, 0.16, 0.38, 2.2, Airport),
    ]
};

/// The name and the centre of each district.
pub(super) fn districts() -> impl Iterator<Item = (&'static str, Spot)> {
    DISTRICTS.iter().map(|district| (district.name, district.centre))
}

/// The chances of each pickup and dropoff during one hour.
pub(super) struct Demand {
    pub trips_per_second: f64,
    /// In kilometres an hour.
    pub speed: f64,
    origins: WeightedIndex<f64>,
    destinations: Vec<WeightedIndex<f64>>,
}

impl Demand {
    pub fn at(hour: usize) -> Demand {
        let busy = |district: &District, arriving: bool| {
            district.weight
                * match (district.character, hour, arriving) {
                    (Character::Homes, 6..10, false) | (Character::Offices, 6..11, true) => 1.6,
                    (Character::Offices, 17..22, false) | (Character::Homes, 19.. | ..4, true) => 1.4,
                    (Character::Nightlife, 22.. | ..4, false) | (Character::Nightlife, 18..22, true) => 1.7,
                    _ => 1.0,
                }
        };
        let attraction = |from: &District, to: &District| {
            let nearness = (-from.centre.kilometres_to(to.centre) / ATTRACTION_KM).exp();
            busy(to, true)
                * match (from.character, to.character) {
                    (Character::Airport, Character::Airport) => 0.001,
                    (Character::Airport, _) => 1.0,
                    (_, Character::Airport) => 0.2,
                    // Far more people ride out of Manhattan than into it.
                    _ if to.spread.1 > 0.5 => 1.5 * nearness.max(0.5),
                    _ => nearness,
                }
        };
        let choice = |weights: [f64; DISTRICTS.len()]| WeightedIndex::new(weights).expect("the weights are positive");
        Demand {
            trips_per_second: TRIPS_BY_HOUR[hour] / 3.6,
            speed: if (7..20).contains(&hour) { 12.0 } else { 19.0 },
            origins: choice(DISTRICTS.each_ref().map(|district| busy(district, false))),
            destinations: DISTRICTS
                .iter()
                .map(|from| choice(DISTRICTS.each_ref().map(|to| attraction(from, to))))
                .collect(),
        }
    }

    /// A pickup and a dropoff.
    pub fn draw(&self, rng: &mut Pcg64) -> (Spot, Spot) {
        let origin = self.origins.sample(rng);
        let destination = self.destinations[origin].sample(rng);
        (DISTRICTS[origin].draw(rng), DISTRICTS[destination].draw(rng))
    }
}

impl District {
    fn draw(&self, rng: &mut Pcg64) -> Spot {
        let (along, across) = (
            rng.sample::<f64, _>(StandardNormal) * self.spread.0,
            rng.sample::<f64, _>(StandardNormal) * self.spread.1,
        );
        let east = along * UPTOWN.0 + across * UPTOWN.1;
        let north = along * UPTOWN.1 - across * UPTOWN.0;
        Spot(
            self.centre.0 + east / KM_PER_DEGREE.0,
            self.centre.1 + north / KM_PER_DEGREE.1,
        )
    }
}
