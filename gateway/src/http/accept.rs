//! Content negotiation: which of the media types that a route offers a client's `Accept` header likes best.

use std::cmp::Reverse;

/// One element of an `Accept` header.
struct MediaRange<'a> {
    /// `type/subtype`, `type/*` or `*/*`.
    name: &'a str,
    weight: f64,
}

impl MediaRange<'_> {
    fn parse(element: &str) -> MediaRange<'_> {
        let mut parts = element.split(';').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let weight = parts.find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse().ok());
        MediaRange {
            name,
            weight: weight.unwrap_or(1.0),
        }
    }

    /// How closely the range names a media type: 2 by its whole name, 1 by its type, 0 as any. None if it does not.
    fn closeness_to(&self, media_type: &str) -> Option<u8> {
        let bare = media_type.split(';').next()?;
        let (main_type, _) = bare.split_once('/')?;
        match self.name.strip_suffix("/*") {
            None => self.name.eq_ignore_ascii_case(bare).then_some(2),
            Some("*") => Some(0),
            Some(wanted) => wanted.eq_ignore_ascii_case(main_type).then_some(1),
        }
    }
}

/// How much a client likes a media type. The greater is the better.
#[derive(PartialEq, PartialOrd)]
struct Liking {
    weight: f64,
    closeness: u8,
    /// The place in the header of the range that gave the weight.
    place: Reverse<usize>,
}

/// The liking that the closest of the ranges gives. None if the media type is not acceptable.
fn liking_of(media_type: &str, ranges: &[MediaRange]) -> Option<Liking> {
    let likings = ranges.iter().enumerate().filter_map(|(place, range)| {
        Some(Liking {
            weight: range.weight,
            closeness: range.closeness_to(media_type)?,
            place: Reverse(place),
        })
    });
    let closest = likings.max_by_key(|liking| (liking.closeness, liking.place))?;
    (closest.weight > 0.0).then_some(closest)
}

/// The offer that the header likes best, and the first of those that it likes alike. None if it accepts none. An empty header
/// accepts all.
pub(super) fn best_offer<'a, T>(header: &str, offers: &'a [T], media_type: fn(&T) -> &str) -> Option<&'a T> {
    if header.trim().is_empty() {
        return offers.first();
    }
    let ranges: Vec<MediaRange> = header.split(',').map(MediaRange::parse).collect();
    let mut best: Option<(Liking, &T)> = None;
    for offer in offers {
        if let Some(liking) = liking_of(media_type(offer), &ranges)
            && best.as_ref().is_none_or(|(best_liking, _)| liking > *best_liking)
        {
            best = Some((liking, offer));
        }
    }
    best.map(|(_, offer)| offer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_chooses_by_weight_then_by_closeness_then_by_order() {
        let offers = ["application/json", "text/csv; charset=utf-8", "application/geo+json"];
        for (header, chosen) in [
            ("", Some(0)),
            ("text/html, */*;q=0.8", Some(0)),
            ("text/html, image/gif, *; q=.2, */*; q=.2", Some(0)),
            ("Text/CSV, application/json", Some(1)),
            ("*/*, text/csv", Some(1)),
            ("text/*", Some(1)),
            ("application/json;q=0, */*", Some(1)),
            ("text/csv;q=0.5, application/geo+json", Some(2)),
            ("text/csv;q=0", None),
            ("text/csv;q=NaN", None),
            ("image/png", None),
        ] {
            let found = best_offer(header, &offers, |offer| offer);
            assert_eq!(found, chosen.map(|place: usize| &offers[place]), "{header}");
        }
    }
}
