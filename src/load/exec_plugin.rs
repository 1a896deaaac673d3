//! Runs a kubeconfig's exec plugin for a command.
//!
//! kube would run the plugin three times, each perhaps with a login prompt, and leave it running if Berth is killed.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use crate::child::{self, Terminal};
use crate::input::display_name;
use crate::syntax::{decode, documents, read_strict};
use crate::text::quoted;

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Replaces the user's exec plugin with the credential that it returns. Errors never include the plugin's output.
pub(super) fn log_in(user: &mut AuthInfo) -> Result<(), String> {
    let Some(plugin) = user.exec.take() else { return Ok(()) };
    // As in kubectl, a `token` or `tokenFile` wins over the plugin.
    if user.token.is_some() || user.token_file.is_some() {
        return Ok(());
    }
    let program = plugin.command.as_deref().ok_or("the user's exec plugin has no `command`")?;
    // Show only the first word, since `command` may wrongly include arguments that hold secrets.
    let name = quoted(display_name(program.split(' ').next().unwrap_or_default().as_ref()));
    let credential = run(program, &plugin).map_err(|cause| format!("the exec plugin {name} {cause}"))?;

    user.token = credential.token.map(Into::into);
    if let (Some(certificate), Some(key)) = (credential.client_certificate_data, credential.client_key_data) {
        user.client_certificate_data = Some(STANDARD.encode(certificate));
        user.client_key_data = Some(STANDARD.encode(key).into());
    } else if user.token.is_none() {
        return Err(format!("the exec plugin {name} gave neither a token nor a certificate with its key"));
    }
    Ok(())
}

/// The error completes a sentence that starts with the plugin.
fn run(program: &str, plugin: &ExecConfig) -> Result<Credential, String> {
    // Without a terminal, the plugin's standard error is discarded, so that it cannot reach a log.
    let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
    let is_interactive = has_terminal && plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential"});
    request["spec"]["interactive"] = is_interactive.into();
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }

    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten());
    command.envs(plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))));
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    if !is_interactive {
        command.stdin(Stdio::null());
    }
    if !has_terminal {
        command.stderr(Stdio::null());
    }
    let terminal = if has_terminal { Terminal::Shared } else { Terminal::Unused };
    let output = child::output(&mut command, terminal).map_err(|error| format!("cannot be started: {error}"))?;
    if !output.status.success() {
        return Err(format!("failed with {}; `kubectl version` shows its own message", output.status));
    }
    // Kubernetes takes YAML too.
    let printed = documents(&decode(&output.stdout)).flatten().next();
    let credential = printed.and_then(|(_, tree)| read_strict::<ExecCredential>(&tree).ok());
    credential.map(|credential| credential.status).ok_or_else(|| "printed no ExecCredential".into())
}
