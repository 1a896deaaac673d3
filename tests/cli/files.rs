//! Which files are read, what is said of one that is not what it should be, and how files are written.

use std::os::unix::fs::symlink;
use std::process::Command;

use rstest::rstest;

use crate::support::{assert_contains, berth, berth_with, example, folder};

const CONFLICT: &str = "deny:affinity-unsatisfiable";

#[rstest]
#[case::to_a_file("../../outside/web.yaml", "web.yaml")]
#[case::to_a_folder("../../outside", "more")]
#[case::into_git("../.git/web.yaml", "web.yaml")]
fn a_link_out_of_the_repository_is_not_followed(#[case] target: &str, #[case] name: &str) {
    let web = example("web.yaml");
    let files = folder(&[("outside/web.yaml", &web), ("repo/.git/web.yaml", &web), ("repo/apps/.keep", "")]);
    symlink(target, files.path().join("repo/apps").join(name)).unwrap();
    for path in ["apps".into(), format!("apps/{name}")] {
        let run = berth(files.path().join("repo"), &format!("validate {path} -o json"));
        assert_eq!((run.code, run.findings().as_str()), (2, ""));
        assert_contains(&run.out, "this link leads out of the repository");
    }
}

#[test]
fn a_link_inside_the_repository_is_followed() {
    let files = folder(&[("shared/web.yaml", &example("web.yaml")), (".git/HEAD", ""), ("apps/.keep", "")]);
    symlink("../shared/web.yaml", files.path().join("apps/web.yaml")).unwrap();
    assert_eq!(berth(&files, "validate apps -o json").findings(), CONFLICT);
}

#[test]
fn a_file_that_git_tracks_is_read_whatever_gitignore_says() {
    let web = example("web.yaml");
    let files = folder(&[(".gitignore", "*.yaml"), ("tracked.yaml", &web), ("other.yaml", "a: [")]);
    for args in [&["init", "--quiet"][..], &["add", "--force", "tracked.yaml"]] {
        let mut git = Command::new("git");
        git.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").current_dir(&files).args(args);
        assert!(git.status().unwrap().success());
    }
    let run = berth(&files, "validate . -o json");
    assert_eq!((run.code, run.findings().as_str()), (1, CONFLICT));
}

#[test]
fn one_templated_document_hides_no_other() {
    let text = format!("kind: ConfigMap\ndata:\n{{{{ toYaml .Values }}}}\n---\n{}", example("web.yaml"));
    let run = berth(folder(&[("a.yaml", &text)]), "validate .");
    assert_eq!(run.code, 1);
    assert_contains(&run.out, "skipped 1 unrendered template, in a.yaml");
}

#[rstest]
fn a_workload_with_a_wrong_api_version_is_an_error(#[values("app/v1", "v1", "batch/v1")] api_version: &str) {
    let run = berth_with(folder(&[]), "validate -", &example("web.yaml").replace("apps/v1", api_version));
    assert_eq!(run.code, 2);
    assert_contains(&run.out, "write `apiVersion: apps/v1`");
}

#[rstest]
#[case::compressed(b"\x1f\x8b\x08\x00\x00".as_slice(), "gzip -dc")]
#[case::below_a_warning(b"Warning: v1 Endpoints is deprecated\n{\n\"kind\": \"List\"\n}".as_slice(), "`2>&1`")]
#[case::a_dump(b"{\"items\": []}\n==== START logs for container a\nb: [".as_slice(), "cluster-info")]
#[case::of_helm(b"NAME: a\nLAST DEPLOYED: Mon\nMANIFEST:\n---\nNOTES:\n a: [".as_slice(), "use `helm template`")]
fn an_everyday_mistake_is_named_with_its_way_out(#[case] bytes: &[u8], #[case] words: &str) {
    let files = folder(&[]);
    std::fs::write(files.path().join("file"), bytes).unwrap();
    for args in ["audit --cluster file", "validate file"] {
        let run = berth(&files, args);
        assert_eq!(run.code, 2);
        assert_contains(&(run.out + &run.err), words);
    }
}

#[test]
fn a_stranger_in_a_folder_of_facts_can_be_left_out() {
    let files =
        folder(&[("gather/cluster.yaml", &example("cluster.yaml")), ("gather/etcd/members.json", "{\"a\": 1}")]);
    assert_contains(&berth(&files, "snapshot --cluster gather").err, "leave this one out with --exclude");
    assert_eq!(berth(&files, "snapshot --cluster gather --exclude etcd/**").code, 0);
}

#[rstest]
#[case::made_at_other_times(Some(2), 2, "this is of another cluster than a.yaml")]
#[case::no_telling(None, 0, "each describe a whole cluster")]
#[case::the_same(Some(1), 0, "")]
fn two_clusters_are_not_merged_in_silence(#[case] day: Option<u8>, #[case] code: i32, #[case] words: &str) {
    let cluster = |day: Option<u8>| {
        let made = day.map_or("null".into(), |day| format!("2026-01-0{day}T00:00:00Z"));
        let meta = format!("metadata: {{name: kube-system, creationTimestamp: {made}}}");
        format!("{}---\n{{apiVersion: v1, kind: Namespace, {meta}}}", example("cluster.yaml"))
    };
    let files = folder(&[("a.yaml", &cluster(Some(1))), ("b.yaml", &cluster(day))]);
    let run = berth(&files, "snapshot --cluster a.yaml --cluster b.yaml");
    assert_eq!((run.code, run.err.is_empty()), (code, words.is_empty()), "{}", run.err);
    assert_contains(&run.err, words);
}

#[rstest]
fn facts_without_pods_give_no_all_clear(#[values("drain a", "what-if --lose-each zone")] args: &str) {
    let files = folder(&[("nodes.yaml", "{apiVersion: v1, kind: Node, metadata: {name: a, labels: {zone: a}}}")]);
    let run = berth(&files, &format!("{args} --cluster nodes.yaml"));
    assert_eq!(run.code, 2);
    assert_contains(&run.err, "the cluster's pods are not known");
}

#[test]
fn a_baseline_that_cannot_be_written_stays_as_it_was() {
    let files = folder(&[("web.yaml", &example("web.yaml"))]);
    assert_eq!(berth(&files, "validate web.yaml --write-baseline baseline.json").code, 0);
    let before = std::fs::read(files.path().join("baseline.json")).unwrap();

    let mut without_room = Command::new("sh");
    let script = r#"trap '' XFSZ; ulimit -f 0; exec "$0" validate web.yaml --write-baseline baseline.json"#;
    without_room.current_dir(&files).args(["-c", script, env!("CARGO_BIN_EXE_berth")]);
    assert_contains(&String::from_utf8(without_room.output().unwrap().stderr).unwrap(), "cannot write baseline.json");
    assert_eq!(std::fs::read(files.path().join("baseline.json")).unwrap(), before);
    assert_eq!(std::fs::read_dir(&files).unwrap().count(), 2);
}
