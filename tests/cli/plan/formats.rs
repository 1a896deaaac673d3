//! A plan in each format.

use serde_json::{Value, json};

use super::{deployment, plan_with, quota, running, two_nodes, with_pod};
use crate::support::{Run, assert_contains};

fn cut_quota(format: &str, workloads: &[Value]) -> Run {
    let objects: Vec<Value> = workloads.iter().flat_map(|workload| running(workload, &["a", "b"])).collect();
    plan_with(&format!("-o {format}"), &two_nodes(&[&objects]), &[], &[quota(json!({"pods": 1}))]).run
}

#[test]
fn a_comment_has_the_verdict_and_a_row_for_each_workload() {
    insta::assert_snapshot!(cut_quota("markdown", &[deployment("web", 2, 1)]).out);
}

#[test]
fn a_comment_stays_within_the_limit_and_keeps_text_as_text() {
    let name = |number: u32| format!("{number}`|<img src=x>\n@all [a](b) {}", "界".repeat(200));
    let run = cut_quota("markdown", &(0..600).map(|number| deployment(&name(number), 2, 0)).collect::<Vec<_>>());
    assert!(run.out.len() < 65_536, "{}", run.out.len());
    assert_contains(&run.out, "more lines; `-o json` lists all.");
    let rows: Vec<&str> = run.out.lines().filter(|line| line.contains("@all")).collect();
    assert!(rows.len() > 10);
    for row in rows {
        let outside_code: String = row.split('`').step_by(2).collect();
        assert!(!outside_code.contains("@all") && !row.contains("<img"), "{row}");
        assert_eq!(row.replace("\\|", "").matches('|').count(), 7, "{row}");
    }
}

#[test]
fn annotations_stand_at_the_line_of_the_cause() {
    let web = [with_pod(&deployment("web", 2, 1), json!({}))];
    let github = cut_quota("github", &web);
    assert_eq!(github.code, 1);
    assert_contains(&github.out, "::error file=new/all.yaml,line=11,");
    assert_contains(&github.out, "Deployment shop/web: cannot restart (2 pods, at the next restart)");
    assert_eq!(
        cut_quota("gitlab", &web).json()[0]["location"],
        json!({"path": "new/all.yaml", "lines": {"begin": 11}})
    );
    let result = cut_quota("sarif", &web).json()["runs"][0]["results"][0].take();
    assert_eq!(result["ruleId"], "change-strands-workloads");
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 11);
}
