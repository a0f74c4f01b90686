//! Compiles the `.proto` files with `protox`, so that building needs no `protoc`.

use prost::Message;
use std::path::PathBuf;

const PUBLIC: [&str; 9] = [
    "gridtide/v1/cluster.proto",
    "gridtide/v1/connectors.proto",
    "gridtide/v1/graphs.proto",
    "gridtide/v1/queries.proto",
    "gridtide/v1/rdf.proto",
    "gridtide/v1/rows.proto",
    "gridtide/v1/streams.proto",
    "gridtide/v1/tables.proto",
    "gridtide/v1/users.proto",
];
const INTERNAL: [&str; 9] = [
    "gridtide/cluster/v1/catalogue.proto",
    "gridtide/cluster/v1/connector_store.proto",
    "gridtide/cluster/v1/founding.proto",
    "gridtide/cluster/v1/graph_jobs.proto",
    "gridtide/cluster/v1/messages.proto",
    "gridtide/cluster/v1/owners.proto",
    "gridtide/cluster/v1/registry.proto",
    "gridtide/cluster/v1/snapshots.proto",
    "gridtide/cluster/v1/stream_log.proto",
];

/// Programs may compare and hash these. `prost` does not derive that for a message with a list of messages in it, as the
/// settings' columns are.
const HAVE_SETTINGS: [&str; 4] = [
    "v1.StreamSettings",
    "v1.Stream",
    "v1.CreateStreamRequest",
    "v1.UpdateStreamRequest",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=gridtide");
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(
        out.join("public.descriptors"),
        protox::compile(PUBLIC, ["."])?.encode_to_vec(),
    )?;
    let all = protox::compile(PUBLIC.into_iter().chain(INTERNAL), ["."])?;
    let mut bare = all.clone();
    for file in &mut bare.file {
        file.source_code_info = None;
    }
    std::fs::write(out.join("all.descriptors"), bare.encode_to_vec())?;
    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    for message in HAVE_SETTINGS {
        config.message_attribute(format!(".gridtide.{message}"), "#[derive(Eq, Hash)]");
    }
    // Ordered maps encode the same on every replica.
    tonic_prost_build::configure()
        .codec_path("crate::codec::CountingCodec")
        .bytes(".gridtide")
        .btree_map(".gridtide")
        .type_attribute("JobId", "#[derive(PartialOrd, Ord)]")
        .type_attribute("CopyKey", "#[derive(PartialOrd, Ord)]")
        .compile_fds_with_config(all, config)?;
    Ok(())
}
