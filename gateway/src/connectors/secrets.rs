//! What callers are shown of the URLs and logins in connectors.

use gridtide_proto::v1::connector::Kind;
use gridtide_proto::v1::observer::Destination;
use gridtide_proto::v1::{Connector, KafkaAddress};
use gridtide_security::Clearance;
use url::{Position, Url};

const HIDDEN: &str = "***";

/// A connector as a caller with that role may see it. Nobody sees a password. A callback's user, path and query often
/// hold a token too, so only admins see them.
pub(crate) fn shown_to(role: Clearance, mut connector: Connector) -> Connector {
    match &mut connector.kind {
        Some(Kind::Observer(observer)) => match &mut observer.destination {
            Some(Destination::CallbackUrl(url)) => hide_in_url(url, role),
            Some(Destination::Amqp(address)) => hide_in_url(&mut address.broker, role),
            Some(Destination::Kafka(address)) => hide_login(address, role),
            Some(Destination::Mqtt(address)) => hide_in_url(&mut address.broker, role),
            None => {}
        },
        Some(Kind::Binding(binding)) => {
            if let Some(address) = &mut binding.source {
                hide_in_url(&mut address.broker, role);
            }
            if let Some(address) = &mut binding.kafka {
                hide_login(address, role);
            }
            if let Some(address) = &mut binding.mqtt {
                hide_in_url(&mut address.broker, role);
            }
        }
        Some(Kind::Mirror(mirror)) => {
            if let Some(address) = &mut mirror.destination {
                hide_in_url(&mut address.broker, role);
            }
        }
        Some(Kind::HubSubscription(subscription)) => hide_in_url(&mut subscription.callback_url, role),
        None => {}
    }
    connector
}

fn hide_in_url(url: &mut String, role: Clearance) {
    if url.is_empty() {
        return;
    }
    let shown = if role >= Clearance::Admin {
        without_password(url)
    } else {
        host_alone(url)
    };
    *url = shown.unwrap_or_else(|| HIDDEN.to_owned());
}

fn hide_login(address: &mut KafkaAddress, role: Clearance) {
    let Some(login) = &mut address.login else { return };
    HIDDEN.clone_into(&mut login.password);
    if role < Clearance::Admin {
        HIDDEN.clone_into(&mut login.user);
    }
}

fn without_password(text: &str) -> Option<String> {
    let mut url = Url::parse(text).ok()?;
    if url.password().is_none() {
        return Some(text.to_owned());
    }
    url.set_password(Some(HIDDEN)).ok()?;
    Some(url.into())
}

/// The scheme, host and port, with `***` for whatever stands before and after them.
fn host_alone(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let rest = &url[Position::BeforePath..];
    // A password with a bare `/`, `?` or `#` ends the authority early, and its beginning passes for the host or port.
    if rest.contains('@') {
        return Some(format!("{}://{HIDDEN}", url.scheme()));
    }
    let has_user = !url.username().is_empty() || url.password().is_some();
    let user = if has_user { format!("{HIDDEN}@") } else { String::new() };
    let rest = if matches!(rest, "" | "/") {
        rest.to_owned()
    } else {
        format!("/{HIDDEN}")
    };
    let host_and_port = &url[Position::BeforeHost..Position::AfterPort];
    Some(format!("{}://{user}{host_and_port}{rest}", url.scheme()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use gridtide_proto::v1::Observer;

    fn shown(role: Clearance, url: &str) -> String {
        let observer = Observer {
            destination: Some(Destination::CallbackUrl(url.to_owned())),
            ..Observer::default()
        };
        let connector = Connector {
            kind: Some(Kind::Observer(observer)),
            ..Connector::default()
        };
        shown_to(role, connector).callback_url().unwrap().to_owned()
    }

    #[test]
    fn an_admin_sees_all_but_the_password_and_others_only_the_host() {
        for (url, to_admin, to_others) in [
            (
                "amqp://ann:s3cret@host/v",
                "amqp://ann:***@host/v",
                "amqp://***@host/***",
            ),
            (
                "https://s3cret@host:8443",
                "https://s3cret@host:8443",
                "https://***@host:8443/",
            ),
            (
                "https://host/hooks/s3cret",
                "https://host/hooks/s3cret",
                "https://host/***",
            ),
            ("http://[::1]?key=s3cret", "http://[::1]?key=s3cret", "http://[::1]/***"),
            ("http://host/#s3cret", "http://host/#s3cret", "http://host/***"),
            ("http://ann:123/4@host", "http://ann:123/4@host", "http://***"),
            ("\u{a0}amqp://ann:s3cret@host", "***", "***"),
            ("", "", ""),
        ] {
            assert_eq!(shown(Clearance::Admin, url), to_admin);
            assert_eq!(shown(Clearance::Publish, url), to_others);
            assert_eq!(shown(Clearance::Read, url), to_others);
        }
    }
}
