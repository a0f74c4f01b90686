//! GeoJSON: a feature is a row, its properties are columns, and so is its `id`.
//!
//! A file has a collection, a feature or a bare geometry, an array of those, or one after another.

use super::columns::{Numbering, Rows};
use super::shapes::parse_geojson;
use crate::encoding::{utf8_or_windows_1252, without_mark};
use crate::input::json::JsonRows;
use crate::input::notation::Notation;
use crate::input::own::records::LineRecords;
use gridtide_cells::regions::Shapes;
use serde::Deserialize;
use serde_json::value::RawValue;

/// RFC 8142 puts this before each of several texts.
pub(super) const RECORD_SEPARATOR: u8 = 0x1e;

/// Any object of GeoJSON, with its large members still unread.
#[derive(Deserialize)]
struct Object<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    crs: Option<serde_json::Value>,
    #[serde(borrow, default)]
    features: Vec<&'a RawValue>,
    id: Option<&'a RawValue>,
    properties: Option<&'a RawValue>,
    geometry: Option<&'a RawValue>,
}

#[derive(Default)]
struct Features {
    /// Each feature's columns, as an object on a line of its own.
    lines: Vec<u8>,
    shapes: Shapes,
    system: Option<String>,
}

pub(super) fn read(mut bytes: Vec<u8>) -> Result<Rows, String> {
    for place in memchr::memchr_iter(RECORD_SEPARATOR, &bytes).collect::<Vec<_>>() {
        bytes[place] = b' ';
    }
    let text = utf8_or_windows_1252(without_mark(&bytes));
    let mut features = Features::default();
    for document in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
        let document = document.map_err(|error| format!("it is not JSON: {error}"))?;
        let members = serde_json::from_str(document.get()).unwrap_or(vec![document]);
        for member in members {
            features.add_document(member)?;
        }
    }
    let records = LineRecords::new(&JsonRows::default(), features.lines, 0);
    let mut rows = Rows::new(Box::new(records), Numbering::Features, Notation::default());
    rows.shapes = Some(features.shapes);
    rows.system = features.system;
    Ok(rows)
}

impl Features {
    fn refuse(&self, problem: impl std::fmt::Display) -> String {
        format!("{}: {problem}", Numbering::Features.label(self.shapes.rows()))
    }

    fn parse<'a>(&self, raw: &'a RawValue) -> Result<Object<'a>, String> {
        serde_json::from_str(raw.get()).map_err(|error| self.refuse(format_args!("it is not GeoJSON: {error}")))
    }

    fn add_document(&mut self, raw: &RawValue) -> Result<(), String> {
        let object = self.parse(raw)?;
        if let Some(name) = object.crs.as_ref().and_then(|crs| crs["properties"]["name"].as_str()) {
            self.system = Some(name.to_owned());
        }
        match object.kind.as_deref() {
            Some("FeatureCollection") => {
                for feature in object.features {
                    self.add_feature(self.parse(feature)?, feature)?;
                }
                Ok(())
            }
            Some("Topology") => Err("it is TopoJSON; `ogr2ogr table.geojson FILE` converts it".to_owned()),
            Some(_) => self.add_feature(object, raw),
            None => {
                Err("it is JSON with no \"type\", and so not GeoJSON; a table is GeoJSON, CSV or Parquet".to_owned())
            }
        }
    }

    /// `raw` is the text of `object`, which is a feature or a bare geometry.
    fn add_feature(&mut self, object: Object, raw: &RawValue) -> Result<(), String> {
        let is_feature = object.kind.as_deref().is_none_or(|kind| kind == "Feature");
        let geometry = if is_feature { object.geometry } else { Some(raw) };
        let geometry = geometry.map(|geometry| parse_geojson(geometry.get())).transpose();
        let geometry = geometry.map_err(|problem| self.refuse(format_args!("its geometry {problem}")))?;
        let properties = object.properties.map_or("{}", RawValue::get);
        // Some programs write an empty array for no properties.
        let members = match properties.strip_prefix('{') {
            Some(members) => members,
            None if properties == "[]" => "}",
            None => return Err(self.refuse("its properties are not an object")),
        };
        self.add_line(object.id, members);
        self.shapes.push(geometry.as_ref());
        super::check_size(self.shapes.rows(), 0, self.shapes.point_count())
    }

    /// `members` is an object without its first brace. A property `id` goes before the feature's own.
    fn add_line(&mut self, id: Option<&RawValue>, members: &str) {
        let start = self.lines.len();
        self.lines.push(b'{');
        if let Some(id) = id
            && !has_id(members)
        {
            let separator = if members.trim_start().starts_with('}') { "" } else { "," };
            self.lines.extend(format!("\"id\":{id}{separator}").bytes());
        }
        self.lines.extend(members.bytes());
        for byte in self.lines[start..].iter_mut().filter(|byte| **byte == b'\n') {
            *byte = b' ';
        }
        self.lines.push(b'\n');
    }
}

/// Whether the members of an object, without its first brace, have one called `id` in any case.
fn has_id(members: &str) -> bool {
    let names =
        serde_json::from_str::<std::collections::HashMap<String, serde::de::IgnoredAny>>(&["{", members].concat());
    names.is_ok_and(|names| names.keys().any(|name| name.eq_ignore_ascii_case("id")))
}
