//! The positions that a fleet's vehicles report, as CSV.

use super::city::{Demand, Spot};
use super::fleet::FIRST_DAY;
use gridtide_model::{Millis, TimeWriter, format_decimal};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// Each vehicle reports this often.
const PERIOD_SECONDS: u64 = 10;
/// A position is off by up to this many degrees, which is about five metres.
const JITTER: f64 = 0.000_05;

/// A vehicle drives free to a pickup, and then busy to its dropoff.
struct Vehicle {
    at: Spot,
    heading_for: Spot,
    /// Set on the way to a pickup.
    dropoff: Option<Spot>,
}

/// An endless supply of pings, in order of time. The same seed gives the same pings.
pub struct PingGenerator {
    rng: Pcg64,
    demand_by_hour: Vec<Demand>,
    vehicles: Vec<Vehicle>,
    /// How many pings have been written. The vehicles take turns.
    count: u64,
    times: TimeWriter,
}

impl PingGenerator {
    pub const HEADER: &str = "at,vehicle,lon,lat,status\n";
    pub const COLUMNS: &str = "at timestamp, vehicle text, lon number, lat number, status text";

    /// There must be a vehicle.
    pub fn new(seed: u64, vehicles: u32) -> PingGenerator {
        let mut rng = Pcg64::seed_from_u64(seed);
        let demand_by_hour: Vec<Demand> = (0..24).map(Demand::at).collect();
        let new_vehicle = |_| {
            let (at, heading_for) = demand_by_hour[0].draw(&mut rng);
            let dropoff = rng.random_bool(0.4).then_some(at);
            Vehicle {
                at,
                heading_for,
                dropoff,
            }
        };
        PingGenerator {
            vehicles: (0..vehicles).map(new_vehicle).collect(),
            rng,
            demand_by_hour,
            count: 0,
            times: TimeWriter::default(),
        }
    }

    /// Appends the next ping and its newline.
    pub fn write(&mut self, out: &mut Vec<u8>) {
        let fleet = self.vehicles.len() as u64;
        let seconds = self.count * PERIOD_SECONDS / fleet;
        let number = self.count % fleet;
        self.count += 1;
        let vehicle = &mut self.vehicles[number as usize];
        vehicle.drive(&self.demand_by_hour[(seconds / 3600 % 24) as usize], &mut self.rng);

        self.times
            .write_rfc3339(out, Millis::seconds(FIRST_DAY as i64 + seconds as i64));
        out.extend_from_slice(b",v");
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        for degrees in [vehicle.at.0, vehicle.at.1] {
            let reported = degrees + self.rng.random_range(-JITTER..JITTER);
            out.push(b',');
            format_decimal(out, (reported * 1e6) as i64, 6, 1);
        }
        out.extend_from_slice(if vehicle.dropoff.is_some() {
            b",free\n"
        } else {
            b",busy\n"
        });
    }
}

impl Vehicle {
    /// Moves on by one period.
    fn drive(&mut self, demand: &Demand, rng: &mut Pcg64) {
        let step = demand.speed * rng.random_range(0.0..2.0) * PERIOD_SECONDS as f64 / 3600.0;
        let left = self.at.kilometres_to(self.heading_for);
        if left > step {
            let share = step / left;
            self.at.0 += (self.heading_for.0 - self.at.0) * share;
            self.at.1 += (self.heading_for.1 - self.at.1) * share;
            return;
        }
        self.at = self.heading_for;
        if let Some(dropoff) = self.dropoff.take() {
            self.heading_for = dropoff;
            return;
        }
        // A driver takes the nearest of a few requests.
        let requests = [(); 4].map(|()| demand.draw(rng));
        let distance = |(pickup, _): &(Spot, Spot)| self.at.kilometres_to(*pickup);
        let nearest = requests
            .into_iter()
            .min_by(|one, other| distance(one).total_cmp(&distance(other)));
        let (pickup, dropoff) = nearest.expect("there are four");
        self.heading_for = pickup;
        self.dropoff = Some(dropoff);
    }
}
