//! `/users`.

use super::answer::{Answer, Message, Refusal, bad_request, json};
use super::call::Call;
use gridtide_display::users::{UserForm, user_json};
use gridtide_proto::v1::{UpdateUserRequest, User};
use serde_json::Value;

/// The user that the path names, with the quotas and grants in the body.
fn given_user(call: &Call) -> Result<User, Refusal> {
    let text = call.text()?;
    let form = if text.trim().is_empty() {
        UserForm::default()
    } else {
        UserForm::parse(text.as_bytes()).map_err(bad_request)?
    };
    let name = call.segment(1);
    if form.name.as_ref().is_some_and(|in_body| *in_body != name) {
        return Err(bad_request(format!(
            "the URL names the user {name}, and the body another"
        )));
    }
    form.into_user(name).map_err(bad_request)
}

fn with_token(user: &User, token: String) -> Answer {
    let mut described = user_json(user);
    if !token.is_empty() {
        described["token"] = token.into();
    }
    json(described)
}

/// List the users
#[utoipa::path(
    get,
    path = "/users",
    params(("prefix" = Option<String>, Query, description = "Only those whose names begin so")),
    responses((status = 200, description = "Each user's quotas and grants", content_type = "application/json")),
)]
pub(super) async fn list(call: Call) -> Answer {
    let prefix = call.described_parameters()?.or_empty("prefix");
    json(
        call.client()
            .users(&prefix)
            .await?
            .iter()
            .map(user_json)
            .collect::<Value>(),
    )
}

/// Show a user
#[utoipa::path(
    get,
    path = "/users/{name}",
    responses((status = 200, description = "The user's quotas and grants", content_type = "application/json")),
)]
pub(super) async fn show(call: Call) -> Answer {
    json(user_json(&call.client().user(&call.segment(1)).await?))
}

/// Add a user
#[utoipa::path(
    put,
    path = "/users/{name}",
    request_body(content = String, description = "A JSON object with any of max_queries, max_time, streams and graphs"),
    responses((status = 200, description = "The user, with the token", content_type = "application/json")),
)]
pub(super) async fn put(call: Call) -> Answer {
    // A grant in the URL must not be passed over, since a user with none may read everything.
    call.described_parameters()?;
    let tokens = call.client().add_users(vec![given_user(&call)?]).await?;
    with_token(&call.client().user(&call.segment(1)).await?, tokens.concat())
}

/// Change a user's quotas, grants or token
#[utoipa::path(
    post,
    path = "/users/{name}",
    params(("newToken" = Option<String>, Query, description = "Withdraws the token, and makes another")),
    request_body(content = String, description = "As for PUT. What is left out stays as it is"),
    responses((status = 200, description = "The user, with the new token if there is one", content_type = "application/json")),
)]
pub(super) async fn update(call: Call) -> Answer {
    let request = UpdateUserRequest {
        user: Some(given_user(&call)?),
        new_token: call.described_parameters()?.flag("newToken")?,
    };
    let response = call.client().update_user(request).await?;
    with_token(&response.user.unwrap_or_default(), response.token)
}

/// Remove a user, with the user's queries and observers
#[utoipa::path(delete, path = "/users/{name}", responses(Message))]
pub(super) async fn delete(call: Call) -> Answer {
    let name = call.segment(1);
    call.client().remove_users(&[&name]).await?;
    json(Message(format!("user {name} is removed")))
}
