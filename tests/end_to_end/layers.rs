//! The layers of the workspace, as docs/architecture.md describes them.

use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each folder of the product, and the folders whose crates it may use besides its own.
const LAYERS: [(&str, &[&str]); 9] = [
    ("query", &[]),
    ("proto", &["query"]),
    ("platform", &["proto", "query"]),
    ("client", &["proto", "query"]),
    ("ingest", &["proto", "query", "platform"]),
    ("worker", &["proto", "query", "platform"]),
    ("coordinator", &["proto", "query", "platform"]),
    ("gateway", &["proto", "query", "platform", "client"]),
    (
        "cli",
        &[
            "proto",
            "query",
            "platform",
            "client",
            "ingest",
            "worker",
            "coordinator",
            "gateway",
        ],
    ),
];
/// Folders whose crates are not shipped, and may use any other.
const UNSHIPPED: [&str; 2] = ["tests", "bench"];
/// What a query means must not depend on these.
const NETWORK_CRATES: [&str; 6] = ["hyper", "prost", "raft", "reqwest", "tokio", "tonic"];

/// A crate in one folder needs another crate in order to be built.
struct Dependency {
    user: String,
    user_folder: String,
    name: String,
    /// None for a crate from outside the workspace.
    folder: Option<String>,
}

fn dependencies() -> Vec<Dependency> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--no-deps", "--offline"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let root = PathBuf::from(text(&metadata["workspace_root"]));
    let top_folder = |path: &str| {
        let first = Path::new(path).strip_prefix(&root).unwrap().iter().next().unwrap();
        first.to_str().unwrap().to_owned()
    };

    let mut all = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        for dependency in package["dependencies"].as_array().unwrap() {
            if dependency["kind"] != "dev" {
                all.push(Dependency {
                    user: text(&package["name"]),
                    user_folder: top_folder(&text(&package["manifest_path"])),
                    name: text(&dependency["name"]),
                    folder: dependency["path"].as_str().map(top_folder),
                });
            }
        }
    }
    all
}

#[test]
fn each_folder_uses_only_the_layers_below_it() {
    let mut checked = BTreeSet::new();
    for dependency in dependencies() {
        let Dependency {
            user,
            user_folder,
            name,
            folder,
        } = dependency;
        if UNSHIPPED.contains(&user_folder.as_str()) {
            continue;
        }
        let layer = LAYERS.iter().find(|(own, _)| *own == user_folder);
        let (_, below) = layer.unwrap_or_else(|| panic!("{user_folder}/ is in no layer"));
        if let Some(folder) = folder {
            let is_allowed = folder == user_folder || below.contains(&folder.as_str());
            assert!(is_allowed, "{user} in {user_folder}/ must not use {name} in {folder}/");
        }
        checked.insert(user_folder);
    }
    assert_eq!(checked.len(), LAYERS.len());
}

#[test]
fn queries_know_no_network() {
    let mut of_queries = dependencies();
    of_queries.retain(|dependency| dependency.user_folder == "query");
    assert!(!of_queries.is_empty());
    for Dependency { user, name, .. } in of_queries {
        assert!(!NETWORK_CRATES.contains(&name.as_str()), "{user} must not use {name}");
    }
}

#[test]
fn a_program_that_uses_the_client_builds_no_reader_of_files() {
    let all = dependencies();
    let mut needed = vec!["gridtide-client"];
    let mut next = 0;
    while let Some(user) = needed.get(next).copied() {
        let own = all.iter().filter(|dependency| dependency.user == user);
        needed.extend(own.map(|dependency| dependency.name.as_str()));
        next += 1;
    }
    assert!(needed.contains(&"gridtide-rdf"));
    assert!(!needed.contains(&"gridtide-formats") && !needed.contains(&"oxrdfio"));
}
