//! Between instants and the local times that people write. A local time is held as if it were in UTC.

use crate::Millis;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

const DAY: i64 = 86_400_000;
const MINUTE: i64 = 60_000;
const CACHED_MINUTES: usize = 256;

/// A time zone, from the copy of the IANA database in this build, so that every machine agrees.
#[derive(Clone, Debug, Default)]
pub struct Zone {
    /// None for UTC.
    rules: Option<TimeZone>,
    /// Local minutes and their offsets.
    cache: Vec<(i64, i64)>,
}

impl Zone {
    /// Empty for UTC.
    pub fn name(&self) -> &str {
        self.rules.as_ref().and_then(TimeZone::iana_name).unwrap_or_default()
    }

    pub(crate) fn rules(&self) -> Option<&TimeZone> {
        self.rules.as_ref()
    }

    /// Whether local times are instants as they stand.
    #[inline]
    pub fn is_utc(&self) -> bool {
        self.rules.is_none()
    }

    /// The zone with an IANA name, such as `America/New_York`.
    pub fn named(name: &str) -> Result<Zone, String> {
        if name.eq_ignore_ascii_case("UTC") {
            return Ok(Zone::default());
        }
        let rules = TimeZoneDatabase::bundled()
            .get(name)
            .ok()
            .filter(|rules| !rules.is_unknown());
        let rules = rules.ok_or_else(|| format!("{name:?} is not a time zone, such as UTC or America/New_York"))?;
        Ok(Zone {
            rules: Some(rules),
            cache: vec![(i64::MIN, 0); CACHED_MINUTES],
        })
    }

    /// The instant of a local time. One that occurs twice is taken as the first.
    #[inline]
    pub fn instant(&mut self, local: Millis) -> Millis {
        if self.is_utc() {
            local
        } else {
            self.instant_by_rules(local)
        }
    }

    fn instant_by_rules(&mut self, local: Millis) -> Millis {
        let Some(rules) = &self.rules else { return local };
        let minute = local.0.div_euclid(MINUTE);
        let cached = &mut self.cache[minute.rem_euclid(CACHED_MINUTES as i64) as usize];
        if cached.0 != minute {
            let instant = rules.to_timestamp(Offset::UTC.to_datetime(timestamp(minute * MINUTE)));
            *cached = (
                minute,
                instant.map_or(0, |instant| minute * MINUTE - instant.as_millisecond()),
            );
        }
        Millis(local.0 - cached.1)
    }

    /// The later instant with the same local time as `first`, if clocks go back so that there is one.
    pub fn second_occurrence(&self, first: Millis) -> Option<Millis> {
        let rules = self.rules.as_ref()?;
        let local = rules.to_datetime(timestamp(first.0));
        let second = Millis(rules.to_ambiguous_timestamp(local).later().ok()?.as_millisecond());
        (second > first).then_some(second)
    }

    /// The instant that an ISO 8601 text names. A text with no offset is a local time, and a bare date is its midnight.
    pub fn parse(&mut self, text: &str) -> Option<Millis> {
        let text = text.trim();
        let instant = match text.parse::<Timestamp>() {
            Ok(instant) => Millis(instant.as_millisecond()),
            Err(_) => {
                let local = Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()?;
                self.instant(Millis(local.as_millisecond()))
            }
        };
        instant.is_event_time().then_some(instant)
    }

    /// The local time at an instant.
    pub fn local(&self, instant: Millis) -> Millis {
        let offset = self
            .rules
            .as_ref()
            .map_or(0, |rules| rules.to_offset(timestamp(instant.0)).seconds());
        instant + Millis::seconds(offset.into())
    }
}

fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(if millis < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// The start of a day, if there is such a day.
pub fn local_midnight(year: u32, month: u32, day: u32) -> Option<Millis> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(Millis(Offset::UTC.to_timestamp(date.into()).ok()?.as_millisecond()))
}

/// Writes times, quickly where they share a date. A fraction of a second is written only where there is one.
#[derive(Default)]
pub struct TimeWriter {
    day: Option<i64>,
    date: String,
}

impl TimeWriter {
    /// As in `2013-01-01 00:02:00`.
    pub fn write_local(&mut self, out: &mut Vec<u8>, local: Millis) {
        self.write(out, local, b' ');
    }

    /// As in `2013-01-01T00:02:00Z`.
    pub fn write_rfc3339(&mut self, out: &mut Vec<u8>, instant: Millis) {
        self.write(out, instant, b'T');
        out.push(b'Z');
    }

    fn write(&mut self, out: &mut Vec<u8>, time: Millis, separator: u8) {
        let day = time.0.div_euclid(DAY);
        let millis = time.0.rem_euclid(DAY);
        if self.day.replace(day) != Some(day) {
            self.date = Offset::UTC.to_datetime(timestamp(time.0)).date().to_string();
        }
        out.extend_from_slice(self.date.as_bytes());
        for (before, part) in [
            (separator, millis / 3_600_000),
            (b':', millis / MINUTE % 60),
            (b':', millis / 1000 % 60),
        ] {
            out.extend_from_slice(&[before, b'0' + (part / 10) as u8, b'0' + (part % 10) as u8]);
        }
        if millis % 1000 != 0 {
            out.extend_from_slice(format!(".{:03}", millis % 1000).as_bytes());
        }
    }
}

/// As in `2013-01-01T00:02:00Z`.
pub fn format_rfc3339(instant: Millis) -> String {
    let mut text = Vec::new();
    TimeWriter::default().write_rfc3339(&mut text, instant);
    String::from_utf8_lossy(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_times_follow_daylight_saving() {
        let mut zone = Zone::named("America/New_York").unwrap();
        for (month, day, minutes, instant) in [
            (3, 10, 119, "2013-03-10T06:59:00Z"),
            (3, 10, 180, "2013-03-10T07:00:00Z"),
            (11, 3, 90, "2013-11-03T05:30:00Z"),
            (11, 3, 120, "2013-11-03T07:00:00Z"),
        ] {
            let local = local_midnight(2013, month, day).unwrap() + Millis::minutes(minutes);
            assert_eq!(format_rfc3339(zone.instant(local)), instant);
            let instant = zone.instant(local);
            assert_eq!(zone.local(instant), local);
        }
        assert!(Zone::named("Mars/Olympus").is_err());
        assert_eq!(local_midnight(2013, 2, 29), None);
        assert_eq!(format_rfc3339(Millis(-1)), "1969-12-31T23:59:59.999Z");
    }
}
