//! Snapshot files: cluster facts as `kubectl get -o yaml|json` or `berth snapshot` write them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Progress;
use super::json_stream::stream_json;
use crate::input::{Excludes, FileError, MAX_FILE_BYTES, display_name, find_files, open};
use crate::model::{Kind, Object, StatedType, TypeMeta, WorkloadKind, objects_in, well_typed_object};
use crate::placement::Cluster;
use crate::syntax::{Piece, Position, SyntaxError, Tree, decode, documents, stream_yaml, to_yaml};

/// Larger files are streamed, one list item at a time.
const WHOLE_FILE_BYTES: u64 = 2 << 20;
const MAX_SNAPSHOT_BYTES: u64 = 8 << 30;

pub fn read_snapshots(
    paths: &[PathBuf],
    custom: &[WorkloadKind],
    progress: Progress<'_>,
) -> Result<Cluster, FileError> {
    let mut cluster = Cluster::default();
    let (files, errors) = find_files(paths, &Excludes::default());
    if let Some(error) = errors.into_iter().next() {
        return Err(error);
    }
    let mut facts = 0;
    for path in files.iter().map(|found| &found.path) {
        let name = display_name(path);
        let mut progress = |count: usize| progress(&name, count);
        let mut loader =
            Loader { cluster: &mut cluster, custom, waiting: Vec::new(), facts: 0, progress: &mut progress };
        let lists_or_objects = loader.read_file(path)?;
        // What a failed `kubectl get > file` leaves behind must not pass for a cluster without such objects.
        if lists_or_objects == 0 {
            return Err(FileError::new(path, "the snapshot is empty"));
        }
        facts += loader.facts;
    }
    match paths.first().filter(|_| facts == 0) {
        Some(path) => Err(FileError::new(path, "holds no cluster facts, such as Nodes, Namespaces or Pods")),
        None => Ok(cluster),
    }
}

pub(super) struct Loader<'a> {
    cluster: &'a mut Cluster,
    pub custom: &'a [WorkloadKind],
    /// Items without a kind, until their list's is known.
    waiting: Vec<Tree>,
    facts: usize,
    progress: &'a mut dyn FnMut(usize),
}

impl Loader<'_> {
    /// Gives the number of documents.
    fn read_file(&mut self, path: &Path) -> Result<usize, FileError> {
        let (mut source, size) = open(path)?;
        if size > MAX_SNAPSHOT_BYTES {
            return Err(FileError::new(path, format!("larger than the limit of {} GiB", MAX_SNAPSHOT_BYTES >> 30)));
        }
        let mut start = Vec::new();
        (&mut source).take(WHOLE_FILE_BYTES).read_to_end(&mut start).map_err(|error| FileError::new(path, error))?;
        let text = decode(&start);
        let result = if (start.len() as u64) < WHOLE_FILE_BYTES {
            documents(&text).try_fold(0, |count, document| self.document(&document?.1).map(|()| count + 1))
        } else {
            let is_json = text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
            let mut decoder = DecodeReaderBytesBuilder::new();
            let bytes = decoder.utf8_passthru(true).strip_bom(true).build(start.as_slice().chain(source));
            if is_json { stream_json(bytes, self) } else { self.stream_yaml(BufReader::new(bytes)) }
        };
        result.map_err(|error| FileError::at(path, error))
    }

    fn stream_yaml(&mut self, mut bytes: impl BufRead) -> Result<usize, SyntaxError> {
        let (mut failure, mut count, mut line_number) = (None, 0, 0_u32);
        let unflushed = std::cell::Cell::new(0_u64);
        let lines = std::iter::from_fn(|| {
            let mut line = Vec::new();
            line_number = line_number.saturating_add(1);
            let read = (&mut bytes).take(MAX_FILE_BYTES + 1).read_until(b'\n', &mut line).and_then(|length| {
                unflushed.set(unflushed.get() + length as u64);
                if unflushed.get() > MAX_FILE_BYTES { Err(io::Error::other(object_too_large())) } else { Ok(length) }
            });
            let at = Position { line: line_number, column: 1 };
            read.map_err(|error| failure = Some(SyntaxError::new(at, error.to_string())))
                .ok()
                .filter(|length| *length > 0)?;
            Some(String::from_utf8_lossy(&line).chars().collect::<Vec<char>>())
        });
        let result = stream_yaml(lines.flatten(), |piece| {
            unflushed.set(0);
            match piece {
                Piece::Item(item) => self.item(item),
                Piece::Document(document) if document.is_null() => Ok(()),
                Piece::Document(document) => self.document(&document).map(|()| count += 1),
            }
        });
        failure.map_or(result.map(|()| count), Err)
    }

    /// Takes an item of a list whose end has not been read yet.
    pub fn item(&mut self, item: Tree) -> Result<(), SyntaxError> {
        if StatedType::by(&item).kind.is_some() {
            return self.document(&item);
        }
        self.waiting.push(item);
        Ok(())
    }

    pub fn end_list(&mut self, list: StatedType<'_>) -> Result<(), SyntaxError> {
        for item in std::mem::take(&mut self.waiting) {
            let type_meta = StatedType::by(&item).type_meta(list.for_items(), self.custom);
            self.tree(type_meta.map_err(|cause| SyntaxError::new(item.span.start, cause))?, &item)?;
        }
        Ok(())
    }

    pub fn document(&mut self, document: &Tree) -> Result<(), SyntaxError> {
        self.end_list(StatedType::by(document))?;
        objects_in(document, self.custom)
            .into_iter()
            .try_for_each(|found| found.and_then(|(type_meta, node)| self.tree(type_meta, node)))
    }

    pub fn tree(&mut self, type_meta: TypeMeta, node: &Tree) -> Result<(), SyntaxError> {
        if !is_fact(&type_meta) {
            return Ok(());
        }
        self.object(well_typed_object(type_meta, node, self.custom)?)
            .map_err(|cause| SyntaxError::new(node.span.start, cause))
    }

    pub fn object(&mut self, mut object: Object) -> Result<(), String> {
        if object.meta.name.is_empty() {
            return Err(format!("this {} has no `metadata.name`", object.type_meta.kind_name));
        }
        object.default_to_namespace("default");
        self.cluster.apply(object);
        self.facts += 1;
        (self.progress)(self.facts);
        Ok(())
    }
}

pub(super) fn is_fact(type_meta: &TypeMeta) -> bool {
    type_meta.kind.served().is_some() || type_meta.kind == Kind::Custom
}

pub(super) fn object_too_large() -> String {
    format!("one object is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)
}

/// Writes a `kind: List` in a fixed order: as JSON with one object a line, or as YAML.
pub fn write_snapshot(cluster: &Cluster, as_yaml: bool, out: &mut impl Write) -> io::Result<()> {
    let mut pods: Vec<_> = cluster.pods.iter().collect();
    pods.sort_unstable_by_key(|pod| (pod.namespace(), pod.name()));
    let nodes = cluster.nodes.names(cluster.nodes.all()).into_iter().filter_map(|name| cluster.nodes.find(name));
    let stored = nodes.map(|node| node.object).chain(cluster.objects()).map(Object::to_json);
    let items = stored.chain(pods.into_iter().map(|pod| pod.to_object(&cluster.nodes).to_json()));
    out.write_all(if as_yaml {
        b"apiVersion: v1\nkind: List\nitems:\n"
    } else {
        br#"{"apiVersion":"v1","kind":"List","items":["#
    })?;
    for (index, item) in items.enumerate() {
        if as_yaml {
            out.write_all(to_yaml(&[item])?.as_bytes())?;
        } else {
            write!(out, "{}\n{item}", if index == 0 { "" } else { "," })?;
        }
    }
    out.write_all(if as_yaml { b"" } else { b"\n]}\n" })
}
