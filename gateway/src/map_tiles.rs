//! The tile server that gives the web page's map its streets. Only browsers call it.

use url::{Host, Url};

/// What a browser fills in. `{-y}` counts rows from the south, and `{r}` is `@2x` on a fine screen.
const PLACEHOLDERS: [&str; 5] = ["{z}", "{x}", "{y}", "{-y}", "{r}"];
const OPEN_STREET_MAP: &str = "tile.openstreetmap.org";

#[derive(Clone, Debug)]
pub struct MapTiles {
    pub template: String,
    /// The address of one tile.
    example: Url,
}

impl MapTiles {
    pub fn parse(text: &str) -> Result<MapTiles, String> {
        // Servers that spread tiles over `{s}` all have an `a`, and the page's policy must name one host.
        let template = text.trim().replace("{s}", "a");
        let has_row = template.contains("{y}") || template.contains("{-y}");
        if !template.contains("{z}") || !template.contains("{x}") || !has_row {
            return Err(
                "give a URL with {z}, {x} and {y}, such as https://tiles.example.org/{z}/{x}/{y}.png".to_owned(),
            );
        }
        let example = url_with(&template, "0")?;
        if url_with(&template, "1")?.origin() != example.origin() {
            return Err("{z}, {x} and {y} must come after the host".to_owned());
        }
        Ok(MapTiles { template, example })
    }

    /// As a content security policy names it.
    pub(crate) fn origin(&self) -> String {
        self.example.origin().ascii_serialization()
    }

    /// The credit for an operator who has given none.
    pub(crate) fn usual_attribution(&self) -> String {
        let host = self.example.host_str().unwrap_or_default();
        if host.ends_with(OPEN_STREET_MAP) {
            return "© OpenStreetMap contributors".to_owned();
        }
        format!("Map tiles from {host}")
    }
}

/// The template with `number` for each placeholder.
fn url_with(template: &str, number: &str) -> Result<Url, String> {
    let mut filled = template.to_owned();
    for placeholder in PLACEHOLDERS {
        filled = filled.replace(placeholder, number);
    }
    if let Some(start) = filled.find('{') {
        let unknown = filled[start..].split_inclusive('}').next().unwrap_or_default();
        return Err(format!("{unknown} is not filled in by the map; write its value there"));
    }
    let url = Url::parse(&filled).map_err(|error| format!("it is not a URL: {error}"))?;
    if !["http", "https"].contains(&url.scheme()) || !url.username().is_empty() || url.password().is_some() {
        return Err("it must begin with http:// or https://, and have no user or password".to_owned());
    }
    // A policy has no way to name any other host.
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-.".contains(character);
    match url.host() {
        Some(Host::Domain(name)) if name.chars().all(is_plain) => Ok(url),
        Some(Host::Ipv4(_)) => Ok(url),
        _ => Err("its host must be a name of letters, digits, dots and hyphens, or an IPv4 address".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_gives_one_origin_and_a_credit() {
        let tiles = MapTiles::parse("https://{s}.tile.openstreetmap.org/{z}/{x}/{y}{r}.png").unwrap();
        assert_eq!(tiles.origin(), "https://a.tile.openstreetmap.org");
        assert_eq!(tiles.usual_attribution(), "© OpenStreetMap contributors");
        let own = MapTiles::parse("http://127.0.0.1:81/t?z={z}&x={x}&y={-y}").unwrap();
        assert_eq!(own.origin(), "http://127.0.0.1:81");
        assert_eq!(own.usual_attribution(), "Map tiles from 127.0.0.1");
    }

    #[test]
    fn what_a_browser_could_not_load_is_refused() {
        for (template, cause) in [
            ("https://example.org/tiles", "with {z}, {x} and {y}"),
            ("example.org/{z}/{x}/{y}", "not a URL"),
            ("javascript:{z}{x}{y}", "must begin with http"),
            ("https://me:secret@example.org/{z}/{x}/{y}", "no user or password"),
            (
                "https://example.org/{z}/{x}/{y}?key={apikey}",
                "{apikey} is not filled in",
            ),
            ("https://t{z}.example.org/{x}/{y}", "after the host"),
            ("https://a;script-src*/{z}/{x}/{y}", "its host must be"),
        ] {
            let problem = MapTiles::parse(template).unwrap_err();
            assert!(problem.contains(cause), "{template}: {problem}");
        }
    }
}
