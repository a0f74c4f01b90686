//! A ride service's orders as JSON lines: the fleet's trips, as such a company would record them.

use super::fleet::{KM_PER_MILE, TripGenerator};
use gridtide_model::{Millis, Number, Text, TimeWriter, Trip, format_decimal};

/// An endless supply of orders, in order of `done_at`. The same seed gives the same orders.
pub struct OrderGenerator {
    trips: TripGenerator,
    next_id: i64,
    times: TimeWriter,
}

impl OrderGenerator {
    pub fn new(seed: u64) -> OrderGenerator {
        OrderGenerator {
            trips: TripGenerator::new(seed),
            next_id: 0,
            times: TimeWriter::default(),
        }
    }

    /// Appends the next order and its newline. A place is null without a fix, and so is a tip in cash.
    pub fn write(&mut self, out: &mut Vec<u8>) {
        let trip = self.trips.next().expect("the fleet never stops");
        let by_card = trip[Text::PaymentType].stored() == b"CRD";
        let metres = (trip[Number::Distance] as f64 * KM_PER_MILE).round() as i64;

        write_number(out, "{\"id\":", Some(self.next_id), 0);
        self.next_id += 1;
        out.extend_from_slice(b",\"vehicle\":\"");
        out.extend_from_slice(&trip[Text::Medallion].text(&mut [0; 32])[..6]);
        out.extend_from_slice(b"\",\"placed_at\":\"");
        self.times.write_rfc3339(out, Millis(trip[Number::PickupTime]));
        out.extend_from_slice(b"\",\"done_at\":\"");
        self.times.write_rfc3339(out, trip.time());
        write_place(
            out,
            "\",\"pickup\":",
            &trip,
            [Number::PickupLongitude, Number::PickupLatitude],
        );
        write_place(
            out,
            ",\"dropoff\":",
            &trip,
            [Number::DropoffLongitude, Number::DropoffLatitude],
        );
        out.extend_from_slice(if by_card {
            b",\"payment\":\"card\""
        } else {
            b",\"payment\":\"cash\""
        });
        write_number(out, ",\"km\":", Some(metres / 10), 2);
        write_number(out, ",\"seconds\":", Some(trip[Number::Seconds]), 0);
        write_number(out, ",\"price\":", Some(trip[Number::Total]), 2);
        write_number(out, ",\"tip\":", by_card.then_some(trip[Number::Tip]), 2);
        out.extend_from_slice(b"}\n");
    }
}

/// Writes `lead`, and then a number that is held with this many decimal places.
fn write_number(out: &mut Vec<u8>, lead: &str, value: Option<i64>, decimals: u32) {
    out.extend_from_slice(lead.as_bytes());
    match value {
        Some(value) => format_decimal(out, value, decimals, 0),
        None => out.extend_from_slice(b"null"),
    }
}

fn write_place(out: &mut Vec<u8>, lead: &str, trip: &Trip, [longitude, latitude]: [Number; 2]) {
    let has_fix = trip[latitude] != 0;
    out.extend_from_slice(lead.as_bytes());
    write_number(
        out,
        "{\"lon\":",
        has_fix.then_some(trip[longitude]),
        longitude.decimals(),
    );
    write_number(out, ",\"lat\":", has_fix.then_some(trip[latitude]), latitude.decimals());
    out.push(b'}');
}
