//! Shapes that are written out, in well-known text.

use super::{Cover, Shapes, check_degrees};
use geo::Geometry;
use std::fmt;
use wkt::TryFromWkt;

/// A multi-polygon within a collection has four levels of brackets. The parser recurses for each.
const MAX_NESTING: usize = 16;

/// Refuses well-known text that would overflow the parser's stack. An error continues a sentence about the text.
pub fn check_nesting(text: &str) -> Result<(), String> {
    let mut nesting = 0usize;
    for byte in text.bytes() {
        nesting = (nesting + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
        if nesting > MAX_NESTING {
            return Err(format!("has more than {MAX_NESTING} levels of brackets"));
        }
    }
    Ok(())
}

/// What follows the bracket that closes the first one.
fn after_brackets(text: &str) -> &str {
    let mut nesting = 0;
    for (index, byte) in text.bytes().enumerate() {
        nesting += i32::from(byte == b'(') - i32::from(byte == b')');
        if byte == b')' && nesting == 0 {
            return &text[index + 1..];
        }
    }
    ""
}

/// Reads well-known text, also with PostGIS's `SRID=4326;` before it. An error continues a sentence about the text.
pub fn parse_wkt(text: &str) -> Result<Geometry, String> {
    check_nesting(text)?;
    let text = match text.split_once(';') {
        Some((system, rest)) if system.trim_start().to_ascii_uppercase().starts_with("SRID=") => rest,
        _ => text,
    };
    // The parser stops at the end of the first shape.
    if !after_brackets(text)
        .trim_matches([' ', '\t', '\r', '\n', ';'])
        .is_empty()
    {
        return Err("goes on after its last bracket; several polygons are one MULTIPOLYGON".to_owned());
    }
    Geometry::try_from_wkt_str(text)
        .map_err(|error| format!("is not well-known text, such as POLYGON((0 0, 1 0, 1 1, 0 0)): {error}"))
}

/// A shape that stands in a query. Two are the same if their texts are.
pub struct Region {
    pub text: String,
    pub cover: Cover,
}

impl Region {
    pub fn parse(text: &str) -> Result<Region, String> {
        let mut shapes = Shapes::default();
        shapes.push(Some(
            &parse_wkt(text).map_err(|problem| format!("this shape {problem}"))?,
        ));
        check_degrees(&shapes).map_err(|problem| format!("this shape's point {problem}"))?;
        Ok(Region {
            text: text.to_owned(),
            cover: Cover::new(shapes),
        })
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Region) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Region").field(&self.text).finish()
    }
}
