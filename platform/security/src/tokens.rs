//! `tokens.json`: the names, roles and hashes of tokens. A token has 256 random bits, so a plain hash hides it.

use crate::error::At;
use crate::{AccessError, Clearance};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

pub(crate) const FILE: &str = "tokens.json";
const FORMAT_VERSION: u32 = 1;
/// Tells a token's format, and lets scanners for secrets find one.
const PREFIX: &str = "gt1_";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub role: Clearance,
    sha256: String,
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Tokens {
    format: u32,
    /// By name.
    pub tokens: BTreeMap<String, Entry>,
}

pub(crate) const SECRET_BYTES: usize = 32;

pub(crate) fn new_secret() -> [u8; SECRET_BYTES] {
    generate(&SystemRandom::new())
        .expect("the system has random numbers")
        .expose()
}

fn hash(token: &str) -> String {
    digest(&SHA256, token.as_bytes())
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl Tokens {
    pub fn none() -> Tokens {
        Tokens {
            format: FORMAT_VERSION,
            tokens: BTreeMap::new(),
        }
    }

    pub fn read(folder: &Path) -> Result<Tokens, AccessError> {
        let path = folder.join(FILE);
        let text = std::fs::read_to_string(&path).at(&path)?;
        let text = text.trim_start_matches('\u{feff}');
        let Versioned { format } = serde_json::from_str(text).at(&path)?;
        if format > FORMAT_VERSION {
            let problem = format!(
                "it has format version {format}, and this build reads up to {FORMAT_VERSION}. Use a newer gridtide"
            );
            return Err(AccessError::new(&path, problem));
        }
        serde_json::from_str(text).at(&path)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("strings and numbers serialise") + "\n"
    }

    /// Returns the new token, of which only the hash is kept.
    pub fn add(&mut self, name: &str, role: Clearance) -> String {
        let token = format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(new_secret()));
        self.tokens.insert(
            name.to_owned(),
            Entry {
                role,
                sha256: hash(&token),
            },
        );
        token
    }

    pub fn role_of(&self, token: &str) -> Option<Clearance> {
        let sha256 = hash(token);
        self.tokens
            .values()
            .find(|entry| entry.sha256 == sha256)
            .map(|entry| entry.role)
    }

    /// Whether some token may do less by `newer` than by these.
    pub fn are_cut_by(&self, newer: &Tokens) -> bool {
        let stands = |old: &Entry| {
            newer
                .tokens
                .values()
                .any(|new| new.sha256 == old.sha256 && new.role >= old.role)
        };
        !self.tokens.values().all(stands)
    }
}
