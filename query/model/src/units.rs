//! The quantities of a stream.

/// A time since 1970 in UTC, or a length of time, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Millis(pub i64);

impl Millis {
    /// No length of time.
    pub const ZERO: Millis = Millis(0);
    /// Before every event: the clock of a stream that has accepted nothing.
    pub const NEVER: Millis = Millis(i64::MIN);
    /// The first time that an event may have, at the start of the year 1.
    pub const EARLIEST: Millis = Millis(-62_135_596_800_000);
    /// The last time that an event may have, at the end of the year 9998.
    pub const LATEST: Millis = Millis(253_370_764_799_999);

    /// Whether an event may have this time.
    pub const fn is_event_time(self) -> bool {
        Millis::EARLIEST.0 <= self.0 && self.0 <= Millis::LATEST.0
    }

    /// This many seconds.
    #[inline]
    pub const fn seconds(seconds: i64) -> Millis {
        Millis(seconds * 1000)
    }

    /// This many minutes.
    pub const fn minutes(minutes: i64) -> Millis {
        Millis::seconds(minutes * 60)
    }

    /// The first multiple of `period` after this time.
    pub const fn next_multiple_of(self, period: Millis) -> Millis {
        Millis((self.0.div_euclid(period.0) + 1) * period.0)
    }

    /// The length of time between this time and `other`, whichever is the later.
    pub const fn distance_to(self, other: Millis) -> Millis {
        Millis(self.0.saturating_sub(other.0).saturating_abs())
    }

    /// This many days of 24 hours.
    pub const fn days(days: i64) -> Millis {
        Millis::minutes(days * 24 * 60)
    }
}

/// Saturates, so that [`Millis::NEVER`] stays before everything.
impl std::ops::Sub for Millis {
    type Output = Millis;

    #[inline]
    fn sub(self, other: Millis) -> Millis {
        Millis(self.0.saturating_sub(other.0))
    }
}

impl std::ops::Add for Millis {
    type Output = Millis;

    #[inline]
    fn add(self, other: Millis) -> Millis {
        Millis(self.0.saturating_add(other.0))
    }
}

/// The place of an event in its stream: 1, 2, 3… Zero is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u64);

impl Position {
    /// Before every event.
    pub const START: Position = Position(0);
    /// After every event. A stretch of a stream that has not ended lasts until here.
    pub const END: Position = Position(u64::MAX);

    /// The position `events` further on.
    pub const fn after(self, events: usize) -> Position {
        Position(self.0 + events as u64)
    }

    /// The position of the event before this one.
    pub const fn previous(self) -> Position {
        Position(self.0 - 1)
    }

    /// How many events follow `earlier`, up to this position. It is 0 if `earlier` is the later of the two.
    pub const fn events_since(self, earlier: Position) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// An amount of money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cents(pub i64);

/// A place on Earth, in billionths of a degree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    /// East of Greenwich is positive.
    pub longitude: i64,
    /// North of the equator is positive.
    pub latitude: i64,
}

impl Point {
    /// The point nearest to a longitude and a latitude in degrees.
    pub fn of_degrees(longitude: f64, latitude: f64) -> Point {
        Point {
            longitude: (longitude * 1e9).round() as i64,
            latitude: (latitude * 1e9).round() as i64,
        }
    }

    /// The longitude and the latitude, in degrees.
    pub fn degrees(self) -> (f64, f64) {
        (self.longitude as f64 / 1e9, self.latitude as f64 / 1e9)
    }
}

/// How far back a query looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Window {
    /// This length of time, up to the stream's clock.
    Last(Millis),
    /// Every event since the stream began or was reset.
    All,
}

impl Window {
    /// The time at which the window starts when the stream's clock shows `clock`.
    #[inline]
    pub fn start(self, clock: Millis) -> Millis {
        match self {
            Window::Last(length) => clock - length,
            Window::All => Millis::NEVER,
        }
    }
}

/// How much a query's windows hold on one worker. They count trips for a cell query, and triples for a graph query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WindowSize {
    /// What the windows hold now.
    pub held: u64,
    /// What they have ever taken in.
    pub taken: u64,
    /// The query's memory, as estimated.
    pub bytes: usize,
}

/// The event after which something changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cause {
    /// The event's place in its stream.
    pub position: Position,
    /// A trip's pickup time. For any other event, its time.
    pub pickup: Millis,
    /// The event's time, which for a trip is its dropoff.
    pub time: Millis,
}
