//! Logging in by SASL: PLAIN (RFC 4616), and SCRAM (RFC 5802) with SHA-256 or SHA-512.
//!
//! Kafka takes names and passwords as their UTF-8 bytes, without SASLprep.

use crate::Connection;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use ring::{digest, hmac, pbkdf2};
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use tonic::Status;

/// Kafka's own bounds. Fewer would let a false broker guess the password cheaply, and more would let it waste a core.
const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
/// Says that the login is not bound to the TLS channel, and is on nobody else's behalf.
const SCRAM_HEADER: &str = "n,,";

/// How the password is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// By sending the password as it is.
    Plain,
    /// By a proof with SHA-256.
    ScramSha256,
    /// By a proof with SHA-512.
    ScramSha512,
}

/// A user's name and password.
pub struct Login {
    /// The brokers must have turned this mechanism on.
    pub mechanism: Mechanism,
    /// The user's name.
    pub user: String,
    /// The user's password.
    pub password: String,
}

#[derive(Clone, Copy)]
struct Hash {
    stretching: pbkdf2::Algorithm,
    signing: hmac::Algorithm,
}

impl Mechanism {
    fn name(self) -> &'static str {
        match self {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        }
    }

    /// None unless the mechanism is a SCRAM.
    fn hash(self) -> Option<Hash> {
        let (stretching, signing) = match self {
            Mechanism::Plain => return None,
            Mechanism::ScramSha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            Mechanism::ScramSha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
        };
        Some(Hash { stretching, signing })
    }
}

pub(crate) async fn log_in(connection: &mut Connection, login: &Login) -> Result<(), Status> {
    agree_on(login.mechanism, connection).await?;
    let Some(hash) = login.mechanism.hash() else {
        authenticate(connection, format!("\0{}\0{}", login.user, login.password)).await?;
        return Ok(());
    };
    let nonce = format!("{:032x}", rand::random::<u128>());
    let scram = Scram::new(hash, login, nonce);
    let challenge = authenticate(connection, format!("{SCRAM_HEADER}{}", scram.greeting)).await?;
    let proof = scram.prove(&String::from_utf8_lossy(&challenge))?;
    let verdict = authenticate(connection, proof.message).await?;
    if String::from_utf8_lossy(&verdict).split(',').next() != Some(&proof.expected_verdict) {
        return Err(Status::unauthenticated(
            "the broker has not shown that it knows the password",
        ));
    }
    Ok(())
}

async fn agree_on(mechanism: Mechanism, connection: &mut Connection) -> Result<(), Status> {
    let request = SaslHandshakeRequest::default().with_mechanism(mechanism.name().into());
    // After version 0 the login would go on outside Kafka's own messages.
    let answer = connection.call(&request, 1..=1).await?;
    if answer.error_code == 0 {
        return Ok(());
    }
    let offered = Vec::from_iter(answer.mechanisms.iter().map(|name| name.as_str()));
    let problem = if offered.is_empty() {
        "the broker takes no login at this port".to_owned()
    } else {
        format!(
            "the broker takes no login by {}, only by {}",
            mechanism.name(),
            offered.join(", ")
        )
    };
    Err(Status::unauthenticated(problem))
}

async fn authenticate(connection: &mut Connection, message: String) -> Result<Bytes, Status> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
    let answer = connection.call(&request, 0..=1).await?;
    if answer.error_code != 0 {
        // The broker's own words are left out, since they may quote what it was sent.
        return Err(Status::unauthenticated(
            "the broker refuses the user's name or password",
        ));
    }
    Ok(answer.auth_bytes)
}

/// The client's side of one SCRAM exchange.
struct Scram<'a> {
    hash: Hash,
    password: &'a str,
    nonce: String,
    /// The first message, without its header.
    greeting: String,
}

struct Proof {
    message: String,
    /// How the last message of a broker that knows the password begins.
    expected_verdict: String,
}

impl<'a> Scram<'a> {
    fn new(hash: Hash, login: &'a Login, nonce: String) -> Scram<'a> {
        let user = login.user.replace('=', "=3D").replace(',', "=2C");
        Scram {
            hash,
            password: &login.password,
            greeting: format!("n={user},r={nonce}"),
            nonce,
        }
    }

    fn sign(&self, key: &[u8], text: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(self.hash.signing, key), text.as_bytes())
    }

    /// The salted password for a challenge, and the nonce to answer with. None if the challenge is not in order.
    fn read_challenge<'b>(&self, challenge: &'b str) -> Option<(Vec<u8>, &'b str)> {
        let field = |start: &str| challenge.split(',').find_map(|field| field.strip_prefix(start));
        let nonce = field("r=").filter(|nonce| nonce.starts_with(&self.nonce))?;
        let salt = BASE64.decode(field("s=")?).ok()?;
        let iterations: NonZeroU32 = field("i=")?.parse().ok()?;
        if !ITERATIONS.contains(&iterations.get()) {
            return None;
        }
        let mut salted = vec![0; self.hash.signing.digest_algorithm().output_len()];
        pbkdf2::derive(
            self.hash.stretching,
            iterations,
            &salt,
            self.password.as_bytes(),
            &mut salted,
        );
        Some((salted, nonce))
    }

    fn prove(&self, challenge: &str) -> Result<Proof, Status> {
        let Some((salted, nonce)) = self.read_challenge(challenge) else {
            return Err(Status::unauthenticated(format!(
                "the broker's challenge is unreadable, or asks for other than {ITERATIONS:?} iterations"
            )));
        };
        let answer = format!("c={},r={nonce}", BASE64.encode(SCRAM_HEADER));
        let transcript = format!("{},{challenge},{answer}", self.greeting);

        let client_key = self.sign(&salted, "Client Key");
        let stored_key = digest::digest(self.hash.signing.digest_algorithm(), client_key.as_ref());
        let signature = self.sign(stored_key.as_ref(), &transcript);
        let pairs = client_key.as_ref().iter().zip(signature.as_ref());
        let proof = Vec::from_iter(pairs.map(|(key, signed)| key ^ signed));

        let server_key = self.sign(&salted, "Server Key");
        let server_signature = self.sign(server_key.as_ref(), &transcript);
        Ok(Proof {
            message: format!("{answer},p={}", BASE64.encode(proof)),
            expected_verdict: format!("v={}", BASE64.encode(server_signature)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scram_gives_the_example_of_rfc_7677_and_refuses_a_doubtful_challenge() {
        let login = Login {
            mechanism: Mechanism::ScramSha256,
            user: "user".to_owned(),
            password: "pencil".to_owned(),
        };
        let scram = Scram::new(
            login.mechanism.hash().unwrap(),
            &login,
            "rOprNGfwEbeRWgbNEkqO".to_owned(),
        );
        let challenge = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
        let proof = scram.prove(challenge).unwrap();
        assert!(
            proof
                .message
                .ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")
        );
        assert_eq!(proof.expected_verdict, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
        for (right, wrong) in [
            ("i=4096", "i=1"),
            ("i=4096", "i=4000000000"),
            ("r=rO", "r=xO"),
            ("s=", "t="),
        ] {
            assert!(scram.prove(&challenge.replace(right, wrong)).is_err(), "{wrong}");
        }
    }
}
