//! How many of a repository's charts, overlays and releases were judged, and why the others were not.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashSet;
use serde_json::{Value, json};

use super::screen::{Paragraph, Screen, Tone};
use crate::input::{FileError, display_name};
use crate::templating::{Build, BuildKind, Gap, Reason};
use crate::text::{count, listed, printable};

/// More failed builds of one cause than this are counted, unless the report is verbose.
const MAX_LINES_OF_A_CAUSE: usize = 8;

#[derive(Default)]
pub struct Coverage {
    pub builds: Vec<Build>,
}

type NotJudged<'a> = (&'a Build, &'a Gap);

impl Coverage {
    pub(super) fn gaps(&self) -> impl Iterator<Item = NotJudged<'_>> {
        self.builds.iter().filter_map(|build| Some((build, build.gap.as_ref()?)))
    }

    /// The gaps that fail the run. Many builds may fail for one line, which is given once.
    pub(super) fn errors(&self) -> Vec<FileError> {
        let mut seen: HashSet<String> = HashSet::default();
        self.gaps()
            .filter(|(_, gap)| gap.is_an_error && seen.insert(gap.line()))
            .map(|(_, gap)| gap.in_full())
            .collect()
    }

    /// "234 of 525 judged; 55 charts lack dependencies". `None` if there was nothing to build.
    pub fn summary(&self) -> Option<String> {
        let mut parts = vec![format!("{} of {} judged", self.judged(), self.builds.len())];
        parts.extend(by_reason(self.gaps()).into_iter().map(|(reason, gaps)| describe(reason, &gaps)));
        (!self.builds.is_empty()).then(|| parts.join("; "))
    }

    pub fn lacks_a_tool(&self) -> bool {
        self.gaps().any(|(_, gap)| gap.reason == Reason::ToolMissing)
    }

    /// Each missing tool, once. If `verbose`, also each other gap that is no error.
    pub fn notes(&self, verbose: bool) -> Vec<String> {
        let mut notes: Vec<String> = Vec::new();
        let mut seen: HashSet<String> = HashSet::default();
        for (_, gap) in self.gaps().filter(|(_, gap)| !gap.is_an_error) {
            let note = match gap.reason {
                Reason::ToolMissing => gap.in_full().message,
                Reason::NotRendered => continue,
                _ if verbose => format!("not judged: {}", gap.cause),
                _ => continue,
            };
            notes.extend(seen.insert(note.clone()).then_some(note));
        }
        notes
    }

    /// The failed builds, grouped by cause, in a line each.
    pub(super) fn write_errors(&self, screen: &mut Screen<'_>) -> io::Result<()> {
        for (reason, gaps) in by_reason(self.gaps().filter(|(_, gap)| gap.is_an_error)) {
            let mut lines: Vec<(String, Vec<&str>)> = Vec::new();
            let mut positions: BTreeMap<String, usize> = BTreeMap::new();
            for (build, gap) in &gaps {
                let position = *positions.entry(gap.line()).or_insert(lines.len());
                lines.extend((position == lines.len()).then(|| (gap.line(), Vec::new())));
                let name =
                    build.environment.as_deref().or(build.name.as_deref()).filter(|_| !reason.is_of_the_folder());
                lines[position].1.extend(name);
            }
            let shown = if screen.look.verbose { lines.len() } else { MAX_LINES_OF_A_CAUSE };
            screen.closing(&[Paragraph::new("error:", Tone::Bad, format!(" {}", describe(reason, &gaps)))])?;
            lines.sort();
            for (cause, names) in lines.iter_mut().take(shown) {
                names.sort_unstable();
                names.dedup();
                let names = if names.is_empty() { String::new() } else { format!(" (for {})", listed(names.iter())) };
                // Not wrapped, so that it can be searched for.
                screen.verbatim(&printable(&format!("  {cause}{names}")))?;
            }
            if lines.len() > shown {
                screen.verbatim(&format!("  and {} more; --verbose lists all", lines.len() - shown))?;
            }
            for (_, gap) in &gaps {
                if let Some(help) = screen.help_once(gap.advice) {
                    screen.say(&help)?;
                }
            }
        }
        Ok(())
    }

    pub fn to_json(&self) -> Value {
        let entry = |(build, gap): NotJudged<'_>| {
            let mut entry =
                json!({"path": display_name(&build.path), "reason": gap.reason, "message": gap.cause.to_string()});
            for (key, value) in [("name", &build.name), ("environment", &build.environment)] {
                if let Some(value) = value {
                    entry[key] = json!(value);
                }
            }
            entry
        };
        json!({"judged": self.judged(), "notJudged": self.gaps().map(entry).collect::<Value>()})
    }

    fn judged(&self) -> usize {
        self.builds.len() - self.gaps().count()
    }

    /// Whether any tool was not run.
    pub(super) fn has_unbuilt(&self) -> bool {
        self.unbuilt(BuildKind::Chart) + self.unbuilt(BuildKind::Kustomization) > 0
    }

    /// How many of a kind no tool was run for.
    pub(super) fn unbuilt(&self, kind: BuildKind) -> usize {
        let is_unbuilt = |gap: &Gap| matches!(gap.reason, Reason::NotRendered | Reason::ToolMissing);
        self.gaps().filter(|(build, gap)| build.kind == kind && is_unbuilt(gap)).count()
    }
}

fn by_reason<'a>(gaps: impl Iterator<Item = NotJudged<'a>>) -> BTreeMap<Reason, Vec<NotJudged<'a>>> {
    let mut groups: BTreeMap<Reason, Vec<NotJudged<'a>>> = BTreeMap::new();
    for (build, gap) in gaps {
        groups.entry(gap.reason).or_default().push((build, gap));
    }
    groups
}

/// "55 charts lack dependencies".
fn describe(reason: Reason, gaps: &[NotJudged<'_>]) -> String {
    let are_all = |kind: BuildKind| gaps.iter().all(|(build, _)| build.kind == kind);
    let noun = match reason {
        Reason::UnknownGenerator => "ApplicationSet",
        _ if are_all(BuildKind::Chart) => "chart",
        _ if are_all(BuildKind::Kustomization) => "kustomization",
        _ if are_all(BuildKind::Release) => "release",
        _ => "source",
    };
    let (of_one, of_many, rest) = match reason {
        Reason::BuildFailed | Reason::Unreadable => ("does", "do", "not build"),
        Reason::DependenciesMissing => ("lacks", "lack", "dependencies"),
        Reason::RemoteBase => ("needs", "need", "a remote base or chart"),
        Reason::OutsideRepository => ("reads", "read", "outside the repository"),
        Reason::PathMissing => ("names", "name", "a path that does not exist"),
        Reason::Plugin => ("needs", "need", "a plugin"),
        Reason::ToolMissing => ("needs", "need", "a tool that is not installed"),
        Reason::NotRendered => ("was", "were", "not built, because of --no-render"),
        Reason::ValuesMissing => ("needs", "need", "values that are encrypted or not in the repository"),
        Reason::RemoteSource => ("comes", "come", "from a registry or another repository"),
        Reason::UnknownGenerator => ("needs", "need", "more than the repository shows"),
    };
    format!("{} {} {rest}", count(gaps.len(), noun), if gaps.len() == 1 { of_one } else { of_many })
}
