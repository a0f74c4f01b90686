//! The folder from which a cluster's certificates and tokens are issued.

use crate::credentials::{AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE, NODE_NAME};
use crate::error::At;
use crate::tokens::{self, Tokens};
use crate::{AccessError, Clearance};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::ServerName;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use time::{Duration, OffsetDateTime};

const AUTHORITY_KEY_FILE: &str = "ca.key";
const AUTHORITY_LIFE: Duration = Duration::days(20 * 365);
/// Apple's systems refuse a server's certificate that lasts longer than 825 days.
const NODE_LIFE: Duration = Duration::days(820);
/// Another machine's clock may be behind.
const BACKDATING: Duration = Duration::days(1);
const MAX_TOKENS: usize = 10_000;
const MAX_TOKEN_NAME_LEN: usize = 64;
const SECRET: u32 = 0o600;
const PUBLIC: u32 = 0o644;

/// `NAME[,HOST…]`: a node's name, which its folder gets too, and whatever else clients call it.
#[derive(Clone, Debug)]
pub struct NodeNames(Vec<String>);

impl FromStr for NodeNames {
    type Err = String;

    fn from_str(text: &str) -> Result<NodeNames, String> {
        let names: Vec<String> = text.split(',').map(|name| name.trim().to_ascii_lowercase()).collect();
        for (index, name) in names.iter().enumerate() {
            let host = match name.strip_prefix("*.") {
                Some(domain) if index > 0 => domain,
                _ => name,
            };
            if ServerName::try_from(host).is_err() {
                return Err(format!(
                    "{name:?} is no host name or IP address; give NAME[,HOST…] without ports"
                ));
            }
        }
        Ok(NodeNames(names))
    }
}

pub struct Authority {
    folder: PathBuf,
    /// Two commands at once would lose one's token.
    _lock: File,
}

impl Authority {
    /// Makes a new one, with a token of each role.
    pub fn create(folder: &Path) -> Result<Authority, AccessError> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)
            .at(folder)?;
        let authority = Authority::lock(folder)?;
        if [AUTHORITY_KEY_FILE, AUTHORITY_FILE]
            .iter()
            .any(|name| folder.join(name).exists())
        {
            return Err(AccessError::new(
                folder,
                "it holds credentials already; `gridtide credentials add-node` adds to them",
            ));
        }
        let mut params = CertificateParams::default();
        set_subject(
            &mut params,
            &format!("gridtide authority {:016x}", rand::random::<u64>()),
            AUTHORITY_LIFE,
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().at(folder)?;
        authority.publish(&Tokens::none())?;
        for role in Clearance::ROLES {
            authority.add_token(role.name(), role)?;
        }
        write(&folder.join(AUTHORITY_KEY_FILE), &key.serialize_pem(), SECRET)?;
        write(
            &folder.join(AUTHORITY_FILE),
            &params.self_signed(&key).at(folder)?.pem(),
            PUBLIC,
        )?;
        Ok(authority)
    }

    pub fn open(folder: &Path) -> Result<Authority, AccessError> {
        if !folder.join(AUTHORITY_KEY_FILE).exists() {
            let problem =
                format!("it has no {AUTHORITY_KEY_FILE}; give the folder that `gridtide credentials init` made");
            return Err(AccessError::new(folder, problem));
        }
        Authority::lock(folder)
    }

    fn lock(folder: &Path) -> Result<Authority, AccessError> {
        let lock = File::open(folder).at(folder)?;
        lock.lock().at(folder)?;
        Ok(Authority {
            folder: folder.to_owned(),
            _lock: lock,
        })
    }

    /// Makes or renews a node's folder, and returns it.
    pub fn add_node(&self, NodeNames(names): &NodeNames) -> Result<PathBuf, AccessError> {
        let key_path = self.folder.join(AUTHORITY_KEY_FILE);
        let own_path = self.folder.join(AUTHORITY_FILE);
        let own_key = KeyPair::from_pem(&fs::read_to_string(&key_path).at(&key_path)?).at(&key_path)?;
        let own = fs::read_to_string(&own_path).at(&own_path)?;
        let issuer = Issuer::from_ca_cert_pem(&own, own_key).at(&own_path)?;

        let folder = self.folder.join("nodes").join(&names[0]);
        let usual = [NODE_NAME, "localhost", "127.0.0.1", "::1"].map(str::to_owned);
        let all: Vec<String> = names
            .iter()
            .cloned()
            .chain(usual.into_iter().filter(|name| !names.contains(name)))
            .collect();
        let mut params = CertificateParams::new(all).at(&folder)?;
        set_subject(&mut params, "gridtide node", NODE_LIFE);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().at(&folder)?;
        write(
            &folder.join(CERTIFICATE_FILE),
            &params.signed_by(&key, &issuer).at(&folder)?.pem(),
            PUBLIC,
        )?;
        write(&folder.join(KEY_FILE), &key.serialize_pem(), SECRET)?;
        write(&folder.join(AUTHORITY_FILE), &own, PUBLIC)?;
        write(
            &folder.join(tokens::FILE),
            &Tokens::read(&self.folder)?.to_json(),
            PUBLIC,
        )?;
        Ok(folder)
    }

    /// The certificates of the nodes that it has folders for. A folder that cannot be read is an error, since its node
    /// would otherwise keep a token that has been removed.
    pub fn node_certificates(&self) -> Result<Vec<PathBuf>, AccessError> {
        let nodes = self.folder.join("nodes");
        if !nodes.try_exists().at(&nodes)? {
            return Ok(Vec::new());
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(&nodes).at(&nodes)? {
            let folder = entry.at(&nodes)?.path();
            let path = folder.join(CERTIFICATE_FILE);
            if !folder.is_file() && path.try_exists().at(&path)? {
                paths.push(path);
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// Returns the file that holds the new token.
    pub fn add_token(&self, name: &str, role: Clearance) -> Result<PathBuf, AccessError> {
        let path = self.token_path(name)?;
        let mut all = Tokens::read(&self.folder)?;
        if all.tokens.contains_key(name) {
            return Err(AccessError::new(
                &self.folder,
                format!("there is a token {name} already; remove it first"),
            ));
        }
        if all.tokens.len() >= MAX_TOKENS {
            return Err(AccessError::new(
                &self.folder,
                format!("a cluster has at most {MAX_TOKENS} tokens"),
            ));
        }
        write(&path, &(all.add(name, role) + "\n"), SECRET)?;
        self.publish(&all).map(|()| path)
    }

    pub fn remove_token(&self, name: &str) -> Result<(), AccessError> {
        let path = self.token_path(name)?;
        let mut all = Tokens::read(&self.folder)?;
        all.tokens
            .remove(name)
            .ok_or_else(|| format!("there is no token {name}"))
            .at(&self.folder)?;
        self.publish(&all)?;
        // The token's file may have been handed over and deleted.
        let _ = fs::remove_file(path);
        Ok(())
    }

    /// The tokens' names and roles.
    pub fn tokens(&self) -> Result<Vec<(String, Clearance)>, AccessError> {
        Ok(Tokens::read(&self.folder)?
            .tokens
            .into_iter()
            .map(|(name, entry)| (name, entry.role))
            .collect())
    }

    fn token_path(&self, name: &str) -> Result<PathBuf, AccessError> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
        if !is_plain || !(1..=MAX_TOKEN_NAME_LEN).contains(&name.len()) {
            let problem =
                format!("a token's name has 1 to {MAX_TOKEN_NAME_LEN} letters, digits or -_.@, unlike {name:?}");
            return Err(AccessError::new(&self.folder, problem));
        }
        Ok(self.folder.join("tokens").join(format!("{name}.token")))
    }

    /// The authority's own list comes last, so that a command that failed halfway can be repeated.
    fn publish(&self, all: &Tokens) -> Result<(), AccessError> {
        let copies = self
            .node_certificates()?
            .into_iter()
            .map(|path| path.with_file_name(tokens::FILE));
        copies
            .chain([self.folder.join(tokens::FILE)])
            .try_for_each(|path| write(&path, &all.to_json(), PUBLIC))
    }
}

fn set_subject(params: &mut CertificateParams, name: &str, life: Duration) {
    params.distinguished_name.push(DnType::CommonName, name);
    let now = OffsetDateTime::now_utc();
    params.not_before = now - BACKDATING;
    params.not_after = now + life;
}

/// Replaces a file at once, since a node may be reading it.
fn write(path: &Path, text: &str, mode: u32) -> Result<(), AccessError> {
    let draft = path.with_added_extension("draft");
    let attempt = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(SECRET)
            .open(&draft)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    attempt().at(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_not_removed_while_a_node_cannot_be_told() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().join("credentials");
        let authority = Authority::create(&folder).unwrap();
        authority.add_token("ann", Clearance::Read).unwrap();
        // A link to itself cannot be read, even by root.
        fs::create_dir_all(folder.join("nodes")).unwrap();
        std::os::unix::fs::symlink("lost", folder.join("nodes/lost")).unwrap();
        assert!(authority.remove_token("ann").unwrap_err().to_string().contains("lost"));
        assert!(authority.tokens().unwrap().iter().any(|(name, _)| name == "ann"));
    }
}
