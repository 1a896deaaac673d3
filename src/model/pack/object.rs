//! Packs the kinds of which a cluster has many.

use super::{FieldReader, FieldWriter, Pack, Packer, Unpacker, pack_fields};
use crate::model::meta::BoxedAnnotations;
use crate::model::storage::Size;
use crate::model::workload::Workload;
use crate::model::{Annotations, Body, Kind, Meta, Object, TypeMeta};
use crate::text::Str;

impl Object {
    /// Whether the index keeps the object packed. Packing any other object would lose all but its metadata.
    ///
    /// A claim reads every capacity of its class, and every free volume, so those cost too much to unpack.
    pub fn is_kept_packed(&self) -> bool {
        match &self.body {
            Body::Workload(workload) => self.kind() != Kind::Custom && workload.other_templates.is_empty(),
            Body::PersistentVolume(volume) => volume.spec.claim_ref.is_some(),
            Body::Budget(_) | Body::PersistentVolumeClaim(_) | Body::Autoscaler(_) | Body::CsiNode(_) => true,
            Body::ResourceClaim(_) => true,
            _ => false,
        }
    }
}

impl Pack for Object {
    fn pack(&self, out: &mut Packer) {
        self.type_meta.api_version.pack(out);
        self.type_meta.kind_name.pack(out);
        self.meta.pack(out);
        match &self.body {
            Body::Workload(workload) => pack_variant(1, workload, out),
            Body::Budget(budget) => pack_variant(2, budget, out),
            Body::PersistentVolume(volume) => pack_variant(3, volume, out),
            Body::PersistentVolumeClaim(claim) => pack_variant(4, claim, out),
            Body::Autoscaler(autoscaler) => pack_variant(5, autoscaler, out),
            Body::CsiNode(node) => pack_variant(6, node, out),
            Body::ResourceClaim(claim) => pack_variant(7, claim, out),
            _ => out.bytes.push(0),
        }
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        let type_meta = TypeMeta::new(&Str::unpack(input), &Str::unpack(input), &[]);
        let meta = Meta::unpack(input);
        let body = match u64::unpack(input) {
            1 => Body::Workload(Pack::unpack(input)),
            2 => Body::Budget(Pack::unpack(input)),
            3 => Body::PersistentVolume(Pack::unpack(input)),
            4 => Body::PersistentVolumeClaim(Pack::unpack(input)),
            5 => Body::Autoscaler(Pack::unpack(input)),
            6 => Body::CsiNode(Pack::unpack(input)),
            7 => Body::ResourceClaim(Pack::unpack(input)),
            _ => Body::Unread,
        };
        Self { type_meta, meta, body }
    }
}

fn pack_variant(number: u64, fields: &impl Pack, out: &mut Packer) {
    number.pack(out);
    fields.pack(out);
}

impl Pack for Workload {
    fn pack(&self, out: &mut Packer) {
        let Self { spec, status, other_templates: _, revision, is_finished, has_unknown_replicas } = self;
        let fields = FieldWriter::new(out).field(spec).field(status).field(revision);
        fields.field(is_finished).field(has_unknown_replicas).finish();
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        let mut fields = FieldReader::new(input);
        Self {
            spec: fields.field(),
            status: fields.field(),
            other_templates: Vec::new(),
            revision: fields.field(),
            is_finished: fields.field(),
            has_unknown_replicas: fields.field(),
        }
    }
}

pack_fields!(Annotations {
    openshift_selector,
    scheduler_selector,
    default_tolerations,
    tolerations_whitelist,
    mirror,
    default_class,
    beta_default_class,
    storage_class,
    selected_node,
    openshift_machine,
    machine_owner,
    machine_owner_kind,
    pod_claim_name,
    cluster_name,
    do_not_disrupt,
    safe_to_evict,
    migrated_plugins,
});

impl Pack for BoxedAnnotations {
    fn pack(&self, out: &mut Packer) {
        self.0.pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        Self(Pack::unpack(input))
    }
}

impl Pack for Size {
    fn pack(&self, out: &mut Packer) {
        self.0.pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        Self(Pack::unpack(input))
    }
}
