//! Recognises files that people often pass by mistake, for a better error, and those that only look broken.

/// How gzip, zstd, xz, bzip2 and zip start, once decoded as text.
const ARCHIVES: [&str; 5] = ["\u{1f}\u{fffd}", "(\u{fffd}/\u{fffd}", "\u{fffd}7zXZ", "BZh91AY", "PK\u{3}\u{4}"];

/// What `kubectl cluster-info dump` prints before a pod's log.
pub const LOGS_MARK: &str = "==== START logs for container";
pub const CLUSTER_DUMP: &str = "this is the output of `kubectl cluster-info dump`, which has the pods' logs between \
    the objects; run it with `--all-namespaces --output-directory=FOLDER` and pass that folder, or use \
    `berth snapshot`";

/// The cause and the way out, and the line that shows it. `text` is the file, or its start.
pub fn explain_wrong_file(text: &str) -> Option<(u32, &'static str)> {
    if ARCHIVES.iter().any(|start| text.starts_with(start)) {
        return Some((1, "the file is compressed; unpack it first, or pipe it in: `gzip -dc FILE | berth ... -`"));
    }
    let line_of = |test: &dyn Fn(&str) -> bool| text.lines().zip(1..).find(|(line, _)| test(line)).map(|(_, at)| at);
    if line_of(&|line| line == "LAST DEPLOYED:" || line.starts_with("LAST DEPLOYED: ")).is_some() {
        let cause = "this is the output of `helm install` or `helm upgrade`, which has a status and notes around the \
            manifests; use `helm template`";
        return Some((1, cause));
    }
    if let Some(line) = line_of(&|line| line.starts_with(LOGS_MARK)) {
        return Some((line, CLUSTER_DUMP));
    }
    let cause = "this line is a warning or a log line of the tool that wrote the file; delete it, and next time save \
        only standard output, without `2>&1`";
    let is_remark = |line: &str| line.starts_with("Warning: ") || line.starts_with("WARNING: ") || is_log_line(line);
    Some((line_of(&is_remark)?, cause))
}

/// Like `E0131 12:00:00.000000 ...`, as Kubernetes' tools log.
fn is_log_line(line: &str) -> bool {
    matches!(line.as_bytes(), [b'I' | b'W' | b'E', _, _, _, _, b' ', _, _, b':', _, _, b':', _, _, b'.', ..])
}

/// Whether a file is the ciphertext of git-crypt, Ansible Vault, age or PGP, as a checkout without the key has it.
pub fn is_encrypted(text: &str) -> bool {
    let headers = ["\0GITCRYPT", "$ANSIBLE_VAULT;", "age-encryption.org/", "-----BEGIN AGE ", "-----BEGIN PGP MESSAGE"];
    headers.iter().any(|header| text.starts_with(header))
}
