//! Every object but pods and nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::packed_store::{PackedStore, Place};
use super::tags::{Filing, Tag, Tags};
use super::{Cluster, Devices};
use crate::model::{Kind, LabelSelector, Labels, Link, Object};
use crate::text::Str;
use crate::work::{Cost, Work};

type ByName = BTreeMap<Str, Place>;

#[derive(Default)]
pub(super) struct Objects {
    pub store: PackedStore<Object>,
    /// By type name, namespace and name.
    places: BTreeMap<Str, BTreeMap<Str, ByName>>,
    tags: Tags,
    pub devices: Devices,
}

impl Objects {
    pub fn apply(&mut self, object: Object) {
        let of_type = self.places.entry(object.type_meta.type_name().into()).or_default();
        let by_name = of_type.entry(object.meta.namespace.clone()).or_default();
        let name = object.meta.name.clone();
        let place = if object.is_kept_packed() {
            self.store.acquire(object)
        } else {
            // The copy takes less memory: parsing leaves spare capacity in each list, and cloning drops it.
            self.store.acquire_whole(object.clone())
        };
        match by_name.insert(name, place) {
            // Most updates change nothing that is kept.
            Some(old) if old == place => return self.store.release(old),
            Some(old) => self.forget(old),
            None => {}
        }
        self.file(Filing::Add, place);
    }

    pub fn remove(&mut self, type_name: &str, namespace: &str, name: &str) {
        let Some(of_type) = self.places.get_mut(type_name) else { return };
        let Some(by_name) = of_type.get_mut(namespace) else { return };
        let Some(place) = by_name.remove(name) else { return };
        if by_name.is_empty() {
            of_type.remove(namespace);
        }
        self.forget(place);
    }

    fn forget(&mut self, place: Place) {
        self.file(Filing::Remove, place);
        self.store.release(place);
    }

    fn file(&mut self, filing: Filing, place: Place) {
        let Some(object) = self.store.get(place) else { return };
        let namespace = object.meta.namespace.as_str();
        self.devices.file(filing, object);
        for link in object.links() {
            self.tags.file(filing, Tag::Link(&link), place);
        }
        if let Some(owner) = object.meta.controller() {
            self.tags.file(filing, Tag::OwnedBy(namespace, &owner.name), place);
        }
        if let Some(selector) = object.as_budget().and_then(|budget| budget.spec.selector.as_ref()) {
            self.tags.file_selector(filing, namespace, selector, place);
        }
        if !object.is_managed() {
            for pod in object.pods() {
                self.tags.file_labels(filing, namespace, &object.next_pod_labels(pod.labels), place);
            }
        }
    }

    /// The objects in these places that pass a check, in the order of their types and names.
    fn checked(&self, places: Vec<Place>, work: Work<'_>, is_wanted: impl Fn(&Object) -> bool) -> Vec<&Object> {
        let entries = places.into_iter().filter_map(|place| self.store.entry(place));
        let paid = entries.take_while(|entry| work.pay(entry.cost()));
        let mut objects: Vec<&Object> = paid.map(|entry| self.store.open(entry)).collect();
        objects.retain(|object| is_wanted(object));
        objects.sort_by_key(|object| (object.type_meta.type_name(), &object.meta.namespace, &object.meta.name));
        objects
    }

    fn of_type<'a>(&'a self, type_name: &str) -> impl Iterator<Item = (&'a Str, &'a ByName)> + use<'a> {
        self.places.get(type_name).into_iter().flatten()
    }

    pub fn names<'a>(&'a self, type_name: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let of_type = self.of_type(type_name);
        of_type.flat_map(|(namespace, by_name)| by_name.keys().map(|name| (namespace.as_str(), name.as_str())))
    }

    pub fn count(&self, type_name: &str) -> usize {
        self.of_type(type_name).map(|(_, by_name)| by_name.len()).sum()
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.store.len() == 0
            && self.tags.len() == 0
            && self.devices.is_empty()
            && self.places.values().all(BTreeMap::is_empty)
    }
}

impl Cluster {
    /// An object of a kind other than Pod and Node.
    pub fn get(&self, type_name: &str, namespace: &str, name: &str) -> Option<&Object> {
        self.objects.store.get(*self.objects.places.get(type_name)?.get(namespace)?.get(name)?)
    }

    /// The names of the objects of one namespace and of a built-in kind other than Pod and Node.
    pub fn names_in<'a>(&'a self, kind: Kind, namespace: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let by_name = self.objects.places.get(kind.name()).and_then(|of_type| of_type.get(namespace));
        by_name.into_iter().flat_map(BTreeMap::keys).map(Str::as_str)
    }

    /// The objects of a built-in kind other than Pod and Node, in every namespace.
    pub fn all_of_kind(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        let places = self.objects.of_type(kind.name()).flat_map(|(_, by_name)| by_name.values());
        places.filter_map(|place| self.objects.store.get(*place))
    }

    /// The namespaces that have a Namespace object, or that any object is in. It unpacks no object.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        let of_objects = self.objects.places.values().flat_map(BTreeMap::keys).map(Str::as_str);
        let all = of_objects.chain(self.names_in(Kind::Namespace, "")).chain(self.pods.namespaces());
        all.filter(|name| !name.is_empty()).collect()
    }

    /// Every object but pods and nodes, in a stable order.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        let places = self.objects.places.values().flat_map(BTreeMap::values).flat_map(BTreeMap::values);
        places.filter_map(|place| self.objects.store.get(*place))
    }

    /// The objects indexed under `link`. Pods are not included.
    pub fn linked(&self, link: &Link, work: Work<'_>) -> Vec<&Object> {
        let places = self.objects.tags.find([Tag::Link(link)], work);
        let volumes = |object: &Object| object.pods().map(|pod| pod.spec.volumes.len()).sum();
        self.objects.checked(places, work, |object| work.pay(Cost::GLANCE * volumes(object)) && object.has_link(link))
    }

    /// The top-level workloads whose pods may match the selector. These are candidates, which the caller must check.
    pub fn workloads_near(&self, namespace: &str, selector: &LabelSelector, work: Work<'_>) -> Vec<&Object> {
        let is_wanted =
            |object: &Object| object.meta.namespace == namespace && object.kind().is_workload() && !object.is_managed();
        self.objects.checked(self.objects.tags.matching(namespace, selector, work), work, is_wanted)
    }

    /// The budgets that cover a pod with these labels.
    pub fn budgets_over(&self, namespace: &str, labels: &Labels, work: Work<'_>) -> Vec<&Object> {
        let places = self.objects.tags.selecting(namespace, labels, work);
        self.budgets(places, namespace, work, |selector| selector.matches(labels))
    }

    /// The budgets that have this very selector.
    pub fn budgets_with(&self, namespace: &str, selector: &LabelSelector, work: Work<'_>) -> Vec<&Object> {
        let places = self.objects.tags.with_selector(namespace, selector, work);
        self.budgets(places, namespace, work, |other| other == selector)
    }

    fn budgets(
        &self,
        places: Vec<Place>,
        namespace: &str,
        work: Work<'_>,
        is_wanted: impl Fn(&LabelSelector) -> bool,
    ) -> Vec<&Object> {
        self.objects.checked(places, work, |object| {
            let selector = object.as_budget().and_then(|budget| budget.spec.selector.as_ref());
            object.meta.namespace == namespace
                && selector.is_some_and(|selector| work.pay(Cost::GLANCE * selector.size()) && is_wanted(selector))
        })
    }

    /// The objects whose controller, of whatever kind, has one of these names. A few others may be among them.
    pub(super) fn owned_by(&self, namespace: &str, names: &[&str], work: Work<'_>) -> Vec<&Object> {
        let places = self.objects.tags.find(names.iter().map(|name| Tag::OwnedBy(namespace, name)), work);
        self.objects.checked(places, work, |_| true)
    }
}
