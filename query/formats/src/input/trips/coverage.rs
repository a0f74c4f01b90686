//! How many trips lie outside a stream's grid, and which grid would hold them.

use gridtide_cells::{Grid, Territory, locate_ends};
use gridtide_language::Geography;
use gridtide_model::{Content, EventBatch, MISSING, Number, Point, Trips};

const SAMPLE_POINTS: usize = 20_000;
/// A tenth of a degree, in billionths.
const TENTH: i64 = 100_000_000;
/// The metres in a billionth of a degree of latitude.
const METRES_PER_UNIT: f64 = 500.0 / 4_491_556.0;

pub struct Coverage {
    /// None if the stream has zones.
    grid: Option<Grid>,
    /// How many trips have been counted. A graph that describes no trip is left out.
    pub trips: u64,
    pub outside: u64,
    /// The first places at which trips start or end.
    sample: Vec<Point>,
}

impl Coverage {
    pub fn new(geography: Geography) -> Coverage {
        let grid = if let Geography::Grid(territory) = geography {
            Grid::new(territory, 500)
        } else {
            None
        };
        Coverage {
            grid,
            trips: 0,
            outside: 0,
            sample: Vec::new(),
        }
    }

    pub fn count(&mut self, events: &EventBatch) {
        if events.schema().has_user_columns() && !events.schema().has_trips() {
            return;
        }
        let trips = Trips::of(events);
        let outside = match self.grid {
            Some(grid) => grid.count_outside(&trips),
            None => count_outside_zones(events),
        };
        // An event that is no trip has no place, so it has been counted as outside.
        let others = count_other_events(events, &trips);
        self.trips += events.len() as u64 - others;
        self.outside += outside - others;
        self.add_to_sample(&trips, Number::PickupLongitude, Number::PickupLatitude);
        self.add_to_sample(&trips, Number::DropoffLongitude, Number::DropoffLatitude);
    }

    fn add_to_sample(&mut self, trips: &Trips, longitudes: Number, latitudes: Number) {
        for (&longitude, &latitude) in trips.numbers(longitudes).iter().zip(trips.numbers(latitudes)) {
            if self.sample.len() == SAMPLE_POINTS {
                return;
            }
            let is_a_place = (1..=1800 * TENTH as u64).contains(&longitude.unsigned_abs())
                && (1..=850 * TENTH as u64).contains(&latitude.unsigned_abs());
            if is_a_place {
                self.sample.push(Point { longitude, latitude });
            }
        }
    }

    /// Says how many trips are outside, and what to do about it.
    pub fn describe_outside(&self) -> String {
        let Coverage { outside, trips, .. } = self;
        let check_columns = "check the columns that say where they start and end";
        if self.grid.is_none() {
            return format!("{outside} of {trips} trips lack a zone at one end; {check_columns}");
        }
        let remedy = match self.fitting_territory() {
            Some(territory) => format!("--grid {} would fit them", Geography::Grid(territory)),
            None => check_columns.to_owned(),
        };
        format!("{outside} of {trips} trips are outside the grid; {remedy}")
    }

    /// A square with round numbers around all but the strays.
    fn fitting_territory(&self) -> Option<Territory> {
        let longitudes = self.extent(|point| point.longitude)?;
        let latitudes = self.extent(|point| point.latitude)?;
        let origin = Point {
            longitude: (longitudes.least - TENTH / 2).div_euclid(TENTH) * TENTH,
            latitude: ((latitudes.most + TENTH / 2).div_euclid(TENTH) + 1) * TENTH,
        };
        let across = (longitudes.most - origin.longitude) as f64 * (origin.latitude as f64 / 1e9).to_radians().cos();
        let down = (origin.latitude - latitudes.least) as f64;
        let metres = across.max(down) * METRES_PER_UNIT;
        Territory::new(origin, (metres as u32 + 5000).next_multiple_of(10_000))
    }

    /// None if the sample is empty.
    fn extent(&self, coordinate: fn(&Point) -> i64) -> Option<Extent> {
        let mut values: Vec<i64> = self.sample.iter().map(coordinate).collect();
        values.sort_unstable();
        let strays = values.len() / 200;
        let least = *values.get(strays)?;
        let most = values[values.len() - 1 - strays];
        Some(Extent { least, most })
    }
}

/// How far one coordinate of the sample reaches, without the strays at either end.
struct Extent {
    least: i64,
    most: i64,
}

fn count_outside_zones(events: &EventBatch) -> u64 {
    let ends = locate_ends(None, events, 0..events.len());
    ends.iter().filter(|ends| !ends.are_inside()).count() as u64
}

/// How many of the events are ticks, or graphs that describe no trip.
fn count_other_events(events: &EventBatch, trips: &Trips) -> u64 {
    if events.content_bytes() == 0 {
        return 0;
    }
    let places = [
        Number::PickupLongitude,
        Number::DropoffLongitude,
        Number::PickupZone,
        Number::DropoffZone,
    ];
    let is_no_trip = |row: &usize| {
        events.content(*row) != Content::Columns && places.iter().all(|column| trips.numbers(*column)[*row] == MISSING)
    };
    (0..events.len()).filter(is_no_trip).count() as u64
}
