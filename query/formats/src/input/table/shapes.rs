//! A shape as one value: well-known text, GeoJSON, or well-known binary, which may be in hexadecimal as PostGIS has it.

use crate::input::own::raw::Raw;
use geo_traits::to_geo::ToGeoGeometry;
use gridtide_cells::regions::{Geometry, parse_wkt};
use std::borrow::Cow;

const WKT_WORDS: [&str; 7] = [
    "POINT",
    "LINESTRING",
    "POLYGON",
    "MULTIPOINT",
    "MULTILINESTRING",
    "MULTIPOLYGON",
    "GEOMETRYCOLLECTION",
];
/// A shape in text is known by this many bytes of its start.
const SEARCHED_BYTES: usize = 200;
/// The number of a collection among the types of well-known binary.
const COLLECTION: u32 = 7;
/// The reader recurses for each collection within another.
const MAX_COLLECTIONS: usize = 64;

/// The type of the geometry that some well-known binary begins with, from 1 to 7.
fn wkb_type(bytes: &[u8]) -> Option<u32> {
    let code = match bytes.first_chunk::<5>()? {
        [0, code @ ..] => u32::from_be_bytes(*code),
        [1, code @ ..] => u32::from_le_bytes(*code),
        _ => return None,
    };
    // PostGIS has flags in the high bits, and ISO adds thousands for further dimensions.
    let plain = code & 0x1fff_ffff;
    Some(plain % 1000).filter(|kind| plain < 4000 && (1..=COLLECTION).contains(kind))
}

/// The well-known binary in `bytes`, if that is what they have.
fn as_wkb(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    if wkb_type(bytes).is_some() {
        return Some(bytes.into());
    }
    let digits = bytes.strip_prefix(b"\\x").unwrap_or(bytes);
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let decoded: Vec<u8> = digits.chunks(2).map(byte).collect::<Option<_>>()?;
    wkb_type(&decoded).map(|_| decoded.into())
}

fn parse_wkb(bytes: &[u8]) -> Result<Option<Geometry>, String> {
    let collections = || (0..bytes.len()).filter(|start| wkb_type(&bytes[*start..]) == Some(COLLECTION));
    if wkb_type(bytes) == Some(COLLECTION) && collections().count() > MAX_COLLECTIONS {
        return Err(format!("has more than {MAX_COLLECTIONS} collections of shapes"));
    }
    // The crate panics on some damaged bytes.
    match std::panic::catch_unwind(|| wkb::reader::read_wkb(bytes).map(|shape| shape.try_to_geometry())) {
        Ok(Ok(geometry)) => Ok(geometry),
        Ok(Err(error)) => Err(format!("is damaged well-known binary: {error}")),
        Err(_) => Err("is damaged well-known binary".to_owned()),
    }
}

/// PostGIS and GDAL write an empty point with no coordinates.
fn is_empty_geojson(text: &str) -> bool {
    let object = serde_json::from_str::<serde_json::Value>(text);
    object.is_ok_and(|object| object["coordinates"].as_array().is_some_and(Vec::is_empty))
}

/// A geometry object of GeoJSON.
pub(super) fn parse_geojson(text: &str) -> Result<Geometry, String> {
    let unfit = |error: &dyn std::error::Error| format!("is not a geometry of GeoJSON: {error}");
    let parsed: geojson::Geometry = match serde_json::from_str(text) {
        Ok(parsed) => parsed,
        Err(_) if is_empty_geojson(text) => return Ok(Geometry::GeometryCollection(Default::default())),
        Err(error) => return Err(unfit(&error)),
    };
    match std::panic::catch_unwind(|| Geometry::try_from(parsed)) {
        Ok(Ok(geometry)) => Ok(geometry),
        _ if is_empty_geojson(text) => Ok(Geometry::GeometryCollection(Default::default())),
        Ok(Err(error)) => Err(unfit(&error)),
        Err(_) => Err("has a position with fewer than two numbers".to_owned()),
    }
}

/// None for NULL. An error continues a sentence about the value.
pub(super) fn parse_shape(raw: Raw) -> Result<Option<Geometry>, String> {
    let bytes = match raw {
        Raw::Null => return Ok(None),
        Raw::TooLong => return Err("is too large".to_owned()),
        _ => raw.spelling(),
    };
    if let Some(binary) = as_wkb(&bytes) {
        return parse_wkb(&binary);
    }
    match String::from_utf8_lossy(&bytes).trim() {
        "" => Ok(None),
        text if text.starts_with('{') => parse_geojson(text).map(Some),
        text => parse_wkt(text).map(Some),
    }
}

/// Whether text begins as `POLYGON Z ((1` does, and not as a name such as `Point (east)`.
fn begins_like_wkt(text: &str) -> bool {
    let Some((words, rest)) = text.split_once('(') else {
        return false;
    };
    let word = words
        .rsplit(';')
        .next()
        .unwrap_or(words)
        .trim_end_matches([' ', 'Z', 'M']);
    let is_number = |character: char| character.is_ascii_digit() || character == '-';
    WKT_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word.trim()))
        && (rest.trim_start_matches(['(', ' ']).starts_with(is_number) || begins_like_wkt(rest))
}

/// A damaged shape looks like one too, so that its line is refused and not taken for text.
pub(super) fn looks_like_shape(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SEARCHED_BYTES)]);
    // The shortest binary, that of a point, has 21 bytes. Codes such as 0101000000 have fewer.
    let is_binary = as_wkb(bytes).is_some_and(|binary| binary.len() >= 21 && parse_wkb(&binary).is_ok());
    is_binary || begins_like_wkt(&text) || text.starts_with('{') && text.contains("\"coordinates\"")
}
