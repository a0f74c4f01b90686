//! A user as JSON: as people give one, in a file or a request, and as one is shown.

use gridtide_language::{format_duration, parse_duration};
use gridtide_model::Millis;
use gridtide_proto::v1::{Grant, User};
use gridtide_proto::{duration, duration_millis};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// A misspelt field is refused, since leaving out a grant grants everything.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserForm {
    pub name: Option<String>,
    #[serde(alias = "maxQueries")]
    pub max_queries: Option<u64>,
    /// A duration such as `250ms`.
    #[serde(alias = "maxTime")]
    pub max_time: Option<String>,
    pub streams: Option<Prefixes>,
    pub graphs: Option<Prefixes>,
    /// What [`user_json`] gives may be given back. This field is passed over.
    pub queries: Option<u64>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "prefixes must be a list of texts, or one text with commas")]
pub enum Prefixes {
    Listed(Vec<String>),
    WithCommas(String),
}

impl From<Prefixes> for Grant {
    fn from(prefixes: Prefixes) -> Grant {
        let prefixes = match prefixes {
            Prefixes::Listed(prefixes) => prefixes,
            Prefixes::WithCommas(text) if text.trim().is_empty() => Vec::new(),
            Prefixes::WithCommas(text) => text.split(',').map(|prefix| prefix.trim().to_owned()).collect(),
        };
        Grant { prefixes }
    }
}

impl UserForm {
    pub fn parse(json: &[u8]) -> Result<UserForm, String> {
        // A struct alone would also be read from a list of values.
        let object = serde_json::from_slice::<Map<String, Value>>(json);
        let form = object.and_then(|object| serde_json::from_value(object.into()));
        form.map_err(|error| format!("expected a user as a JSON object ({error})"))
    }

    pub fn into_user(self, name: String) -> Result<User, String> {
        let max_time = self.max_time.as_deref().map(parse_duration).transpose();
        let max_time = max_time.map_err(|problem| format!("max_time: {problem}"))?;
        Ok(User {
            name,
            max_queries: self.max_queries,
            max_time: max_time.map(|time| duration(time.0)),
            streams: self.streams.map(Grant::from),
            graphs: self.graphs.map(Grant::from),
            queries: 0,
        })
    }
}

/// The prefixes of the streams that a user is granted.
pub fn granted_streams(user: &User) -> Vec<String> {
    user.streams
        .as_ref()
        .map_or_else(|| vec!["*".to_owned()], |grant| grant.prefixes.clone())
}

/// None if those of the streams hold for static graphs and tables too.
pub fn granted_graphs(user: &User) -> Option<&[String]> {
    Some(&user.graphs.as_ref()?.prefixes)
}

pub fn max_time(user: &User) -> String {
    format_duration(Millis(user.max_time.map_or(0, duration_millis)))
}

pub fn user_json(user: &User) -> Value {
    json!({
        "name": user.name, "queries": user.queries, "max_queries": user.max_queries, "max_time": max_time(user),
        "streams": granted_streams(user), "graphs": granted_graphs(user),
    })
}
