//! `--from`: where a query's results begin.

use gridtide_client::Client;
use gridtide_model::{GraphCursor, Zone, parse_cursor};
use gridtide_proto::timestamp;
use gridtide_proto::v1::Start;
use prost_types::Timestamp;

#[derive(Clone)]
pub enum StartingPoint {
    Named(Start),
    Cursor(String),
    /// As it was written. Without an offset, it is in the zone of a stream.
    Time(String),
}

impl StartingPoint {
    /// For a subscription.
    pub fn parse(text: &str) -> Result<StartingPoint, String> {
        match text {
            "current" => Ok(StartingPoint::Named(Start::Current)),
            _ if parse_cursor(text).is_some() || GraphCursor::parse(text).is_some() => {
                Ok(StartingPoint::Cursor(text.to_owned()))
            }
            _ => StartingPoint::parse_for_new_query(text).map_err(|_| {
                "give `start`, `now`, `current`, or the cursor of a result, or a time such as 2024-01-31T08:00:00Z"
                    .to_owned()
            }),
        }
    }

    pub fn parse_for_new_query(text: &str) -> Result<StartingPoint, String> {
        match text {
            "start" => Ok(StartingPoint::Named(Start::Oldest)),
            "now" => Ok(StartingPoint::Named(Start::Now)),
            _ if Zone::default().parse(text).is_some() => Ok(StartingPoint::Time(text.to_owned())),
            _ => Err("give `start`, `now`, or a time such as 2024-01-31T08:00:00Z".to_owned()),
        }
    }

    pub fn start(&self) -> Start {
        match self {
            StartingPoint::Named(start) => *start,
            StartingPoint::Cursor(_) => Start::Unspecified,
            StartingPoint::Time(_) => Start::Oldest,
        }
    }

    /// Empty unless the point is a cursor.
    pub fn cursor(&self) -> &str {
        if let StartingPoint::Cursor(cursor) = self {
            cursor
        } else {
            ""
        }
    }

    pub fn is_time(&self) -> bool {
        matches!(self, StartingPoint::Time(_))
    }

    /// None unless the point is a time. One without an offset is in the zone of `stream`, or else in UTC.
    pub async fn time(&self, client: &Client, stream: Option<&str>) -> anyhow::Result<Option<Timestamp>> {
        let StartingPoint::Time(text) = self else {
            return Ok(None);
        };
        let mut zone = Zone::default();
        if let Some(stream) = stream {
            zone = Zone::named(client.stream_settings(stream).await?.timezone()).map_err(anyhow::Error::msg)?;
        }
        Ok(zone.parse(text).map(|time| timestamp(time.0)))
    }
}
