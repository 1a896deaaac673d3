//! Why the scheduler turns a node down, in its own words (Kubernetes 1.34).

use std::fmt;

use crate::text::Str;

/// Why a node was refused, in the order in which the filters run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Every required term names nodes, and this is none of them.
    NotNamed,
    Cordoned,
    NodeName,
    Taint,
    Affinity,
    Ports,
    Insufficient(Str),
    DiskInUse,
    ClaimInUse,
    AttachLimit,
    VolumeAffinity,
    NoVolume,
    NoStorage,
    VolumeZone,
    SpreadLabel,
    Spread,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
}

impl Reason {
    /// Whether the scheduler thinks that taking pods off the node could help.
    pub fn is_curable(&self) -> bool {
        matches!(
            self,
            Self::Ports
                | Self::Insufficient(_)
                | Self::DiskInUse
                | Self::ClaimInUse
                | Self::AttachLimit
                | Self::Spread
                | Self::PodAntiAffinity
                | Self::ExistingAntiAffinity
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Self::Cordoned => "node(s) were unschedulable",
            Self::NodeName => "node(s) didn't match the requested node name",
            Self::Taint => "node(s) had untolerated taint(s)",
            Self::Affinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::Insufficient(resource) if resource == "pods" => "Too many pods",
            Self::Insufficient(resource) => return write!(out, "Insufficient {resource}"),
            Self::DiskInUse => "node(s) had no available disk",
            Self::ClaimInUse => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by \
                 another pod"
            }
            Self::AttachLimit => "node(s) exceed max volume count",
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoStorage => "node(s) did not have enough free storage",
            Self::VolumeZone => "node(s) had no available volume zone",
            Self::SpreadLabel => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::ExistingAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
        })
    }
}

/// Why the scheduler tries no node at all. All but the first hold the name of a claim.
#[derive(Clone, Debug, PartialEq)]
pub enum EarlyRejection {
    TermsConflict,
    NoClaim(Str),
    ClaimIsDeleted(Str),
    Unbound(Str),
    /// `is_lost` says that the claim's phase shows it.
    NoVolume {
        claim: Str,
        volume: Str,
        is_lost: bool,
    },
}

impl fmt::Display for EarlyRejection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TermsConflict => out.write_str("pod affinity terms conflict"),
            Self::NoClaim(claim) => write!(out, "persistentvolumeclaim \"{claim}\" not found"),
            Self::ClaimIsDeleted(claim) => write!(out, "persistentvolumeclaim \"{claim}\" is being deleted"),
            Self::Unbound(_) => out.write_str("pod has unbound immediate PersistentVolumeClaims"),
            Self::NoVolume { claim, volume, is_lost: true } => {
                write!(out, "persistentvolumeclaim \"{claim}\" bound to non-existent persistentvolume \"{volume}\"")
            }
            Self::NoVolume { volume, .. } => write!(out, "persistentvolume \"{volume}\" not found"),
        }
    }
}
