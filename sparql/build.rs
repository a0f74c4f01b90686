//! Hashes this crate's source, since a snapshot is only of use to the very operators that it was taken of.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

fn add(path: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    if path.is_file() {
        return std::fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let mut inside: Vec<PathBuf> = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    inside.sort();
    inside.iter().try_for_each(|path| add(path, hasher))
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    add(Path::new("src"), &mut hasher)?;
    println!("cargo::rustc-env=GRIDTIDE_SOURCE_HASH={}", hasher.finish());
    Ok(())
}
