//! The functions of GeoSPARQL, which `spargeo` evaluates.

use gridtide_cells::regions::check_nesting;
use gridtide_rdf::Term;
use gridtide_rdf::term::stored;
use spargeo::GEOSPARQL_EXTENSION_FUNCTIONS;
use std::borrow::Cow;

const NAMESPACE: &str = "http://www.opengis.net/def/function/geosparql/";

/// An index into `spargeo`'s list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GeoFunction(usize);

impl GeoFunction {
    /// None if there is no such function. An error says which arguments it takes, if that is not this many.
    pub fn named(iri: &str, arguments: usize) -> Option<Result<GeoFunction, String>> {
        let index = GEOSPARQL_EXTENSION_FUNCTIONS
            .iter()
            .position(|(name, _)| name.as_str() == iri)?;
        let name = iri.strip_prefix(NAMESPACE)?;
        let (wanted, meaning) = match name {
            "distance" => (3, "two points and a unit, such as uom:metre"),
            "relate" => (3, "two geometries and a pattern"),
            "area" | "length" | "perimeter" => (2, "a geometry and a unit"),
            "asGeoJSON"
            | "centroid"
            | "convexHull"
            | "coordinateDimension"
            | "dimension"
            | "envelope"
            | "getSRID"
            | "isEmpty"
            | "isSimple"
            | "spatialDimension" => (1, "one geometry"),
            _ => (2, "two geometries"),
        };
        if arguments != wanted {
            return Some(Err(format!("geof:{name} takes {meaning}")));
        }
        Some(Ok(GeoFunction(index)))
    }

    /// The arguments and the result are terms in their stored form. None is an error of the expression.
    pub fn call(self, arguments: &[Cow<str>]) -> Option<String> {
        let mut terms = Vec::new();
        for argument in arguments {
            let term = Term::of(argument);
            check_nesting(term.value()).ok()?;
            terms.push(term.into());
        }
        let (_, evaluate) = GEOSPARQL_EXTENSION_FUNCTIONS[self.0];
        // `geo` panics on some geometries that are not valid, and one such event must not end its query.
        let result = std::panic::catch_unwind(|| evaluate(&terms)).ok()??;
        Some(stored(&result))
    }
}
