//! What the cells of a stream are.

use crate::{format_decimal, parse_decimal};
use gridtide_cells::Territory;
use gridtide_model::Point;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geography {
    Grid(Territory),
    /// The taxi zones of the New York City Taxi and Limousine Commission.
    Zones,
}

impl Default for Geography {
    fn default() -> Geography {
        Geography::Grid(Territory::NEW_YORK)
    }
}

/// Reads `new-york`, `zones` or `LAT,LON,KM`.
pub fn parse_geography(text: &str) -> Result<Geography, String> {
    let number = |text: &str, decimals: u32| parse_decimal(text.trim().as_bytes(), decimals);
    let territory = |latitude: &str, longitude: &str, kilometres: &str| {
        Territory::new(
            Point {
                longitude: number(longitude, 9)?,
                latitude: number(latitude, 9)?,
            },
            number(kilometres, 3)?.try_into().ok()?,
        )
    };
    match text.split(',').collect::<Vec<_>>()[..] {
        ["new-york"] => Some(Geography::default()),
        ["zones"] => Some(Geography::Zones),
        [latitude, longitude, kilometres] => territory(latitude, longitude, kilometres).map(Geography::Grid),
        _ => None,
    }
    .ok_or_else(|| format!("`{text}` is not new-york, zones or LAT,LON,KM such as 42.1,-88.0,60, with LAT within 85 and KM from 1 to 2000"))
}

impl fmt::Display for Geography {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Geography::Grid(territory) = self else {
            return f.write_str("zones");
        };
        if *territory == Territory::NEW_YORK {
            return f.write_str("new-york");
        }
        let mut text = Vec::new();
        for (value, decimals) in [
            (territory.origin().latitude, 9),
            (territory.origin().longitude, 9),
            (territory.metres().into(), 3),
        ] {
            format_decimal(&mut text, value, decimals, 0);
            text.push(b',');
        }
        f.write_str(String::from_utf8_lossy(&text).trim_end_matches(','))
    }
}
