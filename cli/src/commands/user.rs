//! `user`.

use crate::flags::{self, ServerFlags};
use crate::json_lines::JsonLines;
use crate::listing;
use anyhow::Context;
use gridtide_client::Client;
use gridtide_display::users::{Prefixes, UserForm, granted_graphs, granted_streams, max_time, user_json};
use gridtide_formats::output::align;
use gridtide_language::{check_user_name, parse_stream_name};
use gridtide_proto::v1::{self, UpdateUserRequest};
use gridtide_proto::{MAX_REQUEST_BYTES, MAX_USERS_PER_CALL, duration};
use indicatif::HumanCount;
use prost::Message;
use serde_json::json;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
pub struct User {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(clap::Args)]
struct Terms {
    /// How many queries the user may have [default for a new user: 10000]
    #[arg(long, value_name = "N")]
    max_queries: Option<u64>,
    /// The processor time that one of the user's graph queries may take for an instant [default for a new user: 1s]
    #[arg(long, value_name = "D", value_parser = flags::duration)]
    max_time: Option<Duration>,
    /// The user may read the streams whose names start so [default for a new user: all]
    #[arg(long, value_name = "PREFIX,…")]
    streams: Vec<String>,
    /// The user may read the static graphs and tables whose names start so [default: as --streams]
    #[arg(long, value_name = "PREFIX,…")]
    graphs: Vec<String>,
}

impl Terms {
    /// Fills in what a user lacks from these flags.
    fn apply_to(&self, user: v1::User) -> v1::User {
        let grant = |given: &[String]| (!given.is_empty()).then(|| Prefixes::WithCommas(given.join(",")).into());
        v1::User {
            max_queries: user.max_queries.or(self.max_queries),
            max_time: user
                .max_time
                .or(self.max_time.map(|time| duration(time.as_millis() as i64))),
            streams: user.streams.or(grant(&self.streams)),
            graphs: user.graphs.or(grant(&self.graphs)),
            ..user
        }
    }

    fn user_named(&self, name: String) -> v1::User {
        self.apply_to(v1::User {
            name,
            ..v1::User::default()
        })
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a user, whose queries are those named NAME/…, and print the user's token
    Add {
        #[arg(required_unless_present = "batch")]
        name: Option<String>,
        /// Add the users in this file, and print a JSON line with each one's token. It has JSON lines of {"name",
        /// "max_queries", "max_time", "streams", "graphs"}, and the flags fill in what a line leaves out
        #[arg(long, value_name = "FILE", conflicts_with = "name")]
        batch: Option<PathBuf>,
        #[command(flatten)]
        terms: Terms,
    },
    /// List the users
    List {
        /// Only those whose names start so
        #[arg(default_value = "", hide_default_value = true)]
        prefix: String,
        #[arg(long)]
        json: bool,
    },
    /// Show a user's quotas and grants
    Show {
        name: String,
        #[arg(long)]
        json: bool,
    },
    /// Change a user's quotas, grants or token
    #[command(group(clap::ArgGroup::new("change").required(true).multiple(true)
        .args(["max_queries", "max_time", "streams", "graphs", "new_token"])))]
    Update {
        name: String,
        #[command(flatten)]
        terms: Terms,
        /// Withdraw the user's token, and print another
        #[arg(long)]
        new_token: bool,
    },
    /// Remove users, with their queries and observers
    Remove {
        /// A name, or 'PREFIX*' for all that start so
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
}

impl User {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.server.client()?;
        match self.action {
            Action::Add {
                batch: Some(file),
                terms,
                ..
            } => add_all(&client, read_batch(&file, &terms)?).await?,
            Action::Add { name, terms, .. } => {
                let user = terms.user_named(name.unwrap_or_default());
                listing::print(client.add_users(vec![user]).await?)?;
            }
            Action::List { prefix, json } => {
                let users = client.users(prefix.trim_end_matches('*')).await?;
                if json {
                    listing::print_json(&users.iter().map(user_json).collect())?;
                } else {
                    listing::print(table(&users))?;
                }
            }
            Action::Show { name, json } => listing::show(&user_json(&client.user(&name).await?), json)?,
            Action::Update { name, terms, new_token } => {
                let user = Some(terms.user_named(name));
                let response = client.update_user(UpdateUserRequest { user, new_token }).await?;
                if new_token {
                    listing::print([response.token])?;
                }
            }
            Action::Remove { names } => {
                for part in spell_out(&client, names).await?.chunks(MAX_USERS_PER_CALL) {
                    client.remove_users(part).await?;
                }
            }
        }
        Ok(())
    }
}

/// The names, with those of the users that it stands for in the place of each `PREFIX*`.
async fn spell_out(client: &Client, patterns: Vec<String>) -> anyhow::Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for pattern in patterns {
        match pattern.strip_suffix('*') {
            Some(prefix) => names.extend(client.users(prefix).await?.into_iter().map(|user| user.name)),
            None => names.extend([pattern]),
        }
    }
    Ok(names.into_iter().collect())
}

/// The users in a file, in as many lists as it takes calls to add them.
fn read_batch(path: &Path, terms: &Terms) -> anyhow::Result<Vec<Vec<v1::User>>> {
    let mut names = HashSet::new();
    let mut parse = |line: &[u8]| {
        let mut form = UserForm::parse(line)?;
        let name = form.name.take().ok_or("it has no \"name\"")?;
        check_user_name(&name)?;
        if !names.insert(name.clone()) {
            return Err(format!("user {name} is on an earlier line too"));
        }
        let user = terms.apply_to(form.into_user(name)?);
        user.check_terms()?;
        for prefix in user.streams.iter().flat_map(|grant| &grant.prefixes) {
            parse_stream_name(prefix)?;
        }
        Ok(user)
    };
    let mut lines = JsonLines::open(path)?;
    let mut calls = Vec::new();
    let mut call = Vec::new();
    let mut bytes = 0;
    while let Some((user, _)) = lines.next(&mut parse)? {
        if call.len() == MAX_USERS_PER_CALL || bytes > MAX_REQUEST_BYTES / 2 {
            calls.push(std::mem::take(&mut call));
            bytes = 0;
        }
        bytes += user.encoded_len();
        call.push(user);
    }
    calls.push(call);
    Ok(calls)
}

/// Prints each call's tokens before the next call, so that the users before a refused call have theirs.
async fn add_all(client: &Client, calls: Vec<Vec<v1::User>>) -> anyhow::Result<()> {
    let mut done = 0;
    for users in calls {
        let tokens = match client.add_users(users.clone()).await {
            Ok(tokens) => tokens,
            Err(error) if done == 0 => return Err(error.into()),
            Err(error) => return Err(error).context(format!("only the first {} users are added", HumanCount(done))),
        };
        listing::print(
            users
                .iter()
                .zip(tokens)
                .map(|(user, token)| json!({"name": user.name, "token": token})),
        )?;
        done += users.len() as u64;
    }
    Ok(())
}

fn table(users: &[v1::User]) -> Vec<String> {
    let row = |user: &v1::User| {
        let count = |number: u64| HumanCount(number).to_string();
        vec![
            user.name.clone(),
            count(user.queries),
            count(user.max_queries()),
            max_time(user),
            granted_streams(user).join(","),
            granted_graphs(user).map_or_else(|| "as streams".to_owned(), |prefixes| prefixes.join(",")),
        ]
    };
    let header = ["user", "queries", "max queries", "max time", "streams", "graphs"];
    align(&header, &users.iter().map(row).collect::<Vec<_>>(), |column| {
        (1..=3).contains(&column)
    })
}
