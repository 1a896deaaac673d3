//! The part of a baseline that records what could not be judged, so that only a newly broken build fails a run.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Report;
use crate::input::{FileError, display_name, in_real_folder, real_path, relative_path};
use crate::templating::{Build, Gap, Reason};
use crate::text::Str;

/// A build that fails, or a file that cannot be read. It has no message, since those are reworded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownError {
    /// From the folder of the baseline.
    path: String,
    reason: Reason,
    /// These two are absent where the reason holds for every release of the folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<Str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<Str>,
    /// In the file only, where a file has more than one error.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
}

/// Each with how many errors it covers. That of a build covers any number.
#[derive(Clone, Default)]
pub struct KnownErrors(BTreeMap<KnownError, u32>);

impl KnownError {
    /// `baseline` is the path of the baseline's file.
    fn of_build(build: &Build, reason: Reason, baseline: &Path) -> Self {
        let (name, environment) =
            if reason.is_of_the_folder() { (None, None) } else { (build.name.clone(), build.environment.clone()) };
        Self { path: path_from(baseline, &build.path), reason, name, environment, count: None }
    }

    fn of_file(error: &FileError, baseline: &Path) -> Self {
        Self {
            path: path_from(baseline, Path::new(&error.file)),
            reason: Reason::Unreadable,
            name: None,
            environment: None,
            count: None,
        }
    }
}

fn path_from(baseline: &Path, path: &Path) -> String {
    let real =
        if path.is_symlink() { in_real_folder(path) } else { real_path(path).unwrap_or_else(|| in_real_folder(path)) };
    let path = relative_path(&real_path(&baseline.with_file_name("")).unwrap_or_default(), &real);
    if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy().into_owned() }
}

impl KnownErrors {
    pub fn read(entries: Vec<KnownError>) -> Self {
        Self(
            entries
                .into_iter()
                .map(|entry| (KnownError { count: None, ..entry.clone() }, entry.count.unwrap_or(1)))
                .collect(),
        )
    }

    /// All the errors of a report. A missing tool is the machine's, and so is left out.
    pub fn of(report: &Report, baseline: &Path) -> Self {
        let mut known: BTreeMap<KnownError, u32> = BTreeMap::new();
        for (build, gap) in
            report.coverage.gaps().filter(|(_, gap)| gap.is_an_error && gap.reason != Reason::ToolMissing)
        {
            known.insert(KnownError::of_build(build, gap.reason, baseline), 1);
        }
        for error in &report.errors {
            *known.entry(KnownError::of_file(error, baseline)).or_default() += 1;
        }
        Self(known)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = KnownError> {
        self.0.iter().map(|(entry, count)| KnownError { count: (*count > 1).then_some(*count), ..entry.clone() })
    }

    /// Whether it covers every file of a report that cannot be read.
    pub fn cover_files_of(&self, report: &Report, baseline: &Path) -> bool {
        let mut found =
            Self::of(report, baseline).0.into_iter().filter(|(entry, _)| entry.reason == Reason::Unreadable);
        found.all(|(entry, count)| self.0.get(&entry) >= Some(&count))
    }

    /// Takes the errors that it covers out of a report, and notes the builds that work again.
    pub fn apply(&self, report: &mut Report, baseline: &Path) {
        if self.0.is_empty() {
            return;
        }
        // A file with more errors than before shows them all, since the new one cannot be told from the old.
        let found = Self::of(report, baseline).0;
        let is_known = |error: &mut FileError| {
            let entry = KnownError::of_file(error, baseline);
            self.0.get(&entry) >= found.get(&entry)
        };
        report.known_errors = report.errors.extract_if(.., is_known).collect();
        for build in &mut report.coverage.builds {
            let is_recorded = |reason: Reason| self.0.contains_key(&KnownError::of_build(build, reason, baseline));
            match &build.gap {
                Some(gap) if gap.is_an_error && is_recorded(gap.reason) => {
                    build.gap = Some(Gap { is_an_error: false, ..gap.clone() })
                }
                None if is_recorded(Reason::BuildFailed) => report.mended.push(display_name(&build.path)),
                _ => {}
            }
        }
    }
}
