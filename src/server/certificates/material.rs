//! What the Secret holds, and the steps by which it is renewed. Time is an argument, so nothing here waits.
//!
//! A CA rotation has three steps, with a wait after each: trust a new CA beside the old, serve a certificate from the
//! new CA, and drop the old CA.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::ByteString;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

use crate::server::tls::Loaded;

const KEYS: [&str; 4] = ["ca.crt", "ca.key", "tls.crt", "tls.key"];
const PEM_END: &str = "-----END CERTIFICATE-----";

/// The contents of the Secret, all in PEM.
#[derive(Clone, Default, PartialEq)]
pub struct Material {
    /// The CAs to trust, the newest first.
    pub bundle: String,
    /// The private key of the newest CA.
    ca_key: String,
    pub certificate: String,
    pub key: String,
}

/// What we need to know of a certificate.
struct Details {
    starts: i64,
    expires: i64,
    subject: String,
    issuer: String,
    names: Vec<String>,
    public_key: Vec<u8>,
}

impl Details {
    fn of_first(pem: &str) -> Option<Self> {
        let block = Pem::iter_from_buffer(pem.as_bytes()).next()?.ok()?;
        let parsed = block.parse_x509().ok()?;
        let alternatives =
            parsed.subject_alternative_name().ok()?.into_iter().flat_map(|names| &names.value.general_names);
        Some(Self {
            starts: parsed.validity().not_before.timestamp(),
            expires: parsed.validity().not_after.timestamp(),
            subject: parsed.subject().to_string(),
            issuer: parsed.issuer().to_string(),
            names: alternatives
                .filter_map(|name| if let GeneralName::DNSName(name) = name { Some((*name).to_owned()) } else { None })
                .collect(),
            public_key: parsed.public_key().raw.to_vec(),
        })
    }

    /// Whether two thirds of its life are over.
    fn is_due(&self, now: i64) -> bool {
        now >= self.expires - (self.expires - self.starts) / 3
    }
}

impl Material {
    /// `None` unless all four parts are there and each key fits its certificate.
    pub fn from_data(data: &BTreeMap<String, ByteString>) -> Option<Self> {
        let [bundle, ca_key, certificate, key] = KEYS.map(|key| String::from_utf8(data.get(key)?.0.clone()).ok());
        let material = Self { bundle: bundle?, ca_key: ca_key?, certificate: certificate?, key: key? };
        let ca_fits = KeyPair::from_pem(&material.ca_key).ok()?.subject_public_key_info()
            == Details::of_first(&material.bundle)?.public_key;
        (ca_fits && Loaded::from_pem(&material.certificate, &material.key).is_ok()).then_some(material)
    }

    pub fn to_data(&self) -> impl Iterator<Item = (String, ByteString)> {
        let parts = [&self.bundle, &self.ca_key, &self.certificate, &self.key];
        KEYS.into_iter().zip(parts).map(|(key, text)| (key.into(), ByteString(text.clone().into())))
    }

    fn newest_ca(&self) -> String {
        self.bundle.split_inclusive(PEM_END).next().map(|pem| format!("{pem}\n")).unwrap_or_default()
    }
}

/// What new certificates are made for, and how long they last.
pub struct Issuing {
    pub names: Vec<String>,
    pub leaf_seconds: i64,
    pub ca_seconds: i64,
}

impl Issuing {
    /// A new CA, and a certificate from it. Times are in seconds since 1970.
    pub fn fresh(&self, now: i64) -> anyhow::Result<Material> {
        self.with_new_certificate(&self.with_new_ca(&Material::default(), now)?, now)
    }

    /// The next state, if a step is due. `has_rested` says that `current` has been published for long enough.
    pub fn advance(&self, current: &Material, now: i64, has_rested: bool) -> anyhow::Result<Option<Material>> {
        let ca = Details::of_first(&current.bundle).context("the CA does not parse")?;
        let leaf = Details::of_first(&current.certificate).context("the certificate does not parse")?;
        let is_rotating = current.bundle.matches(PEM_END).count() > 1;
        let is_from_newest = leaf.issuer == ca.subject;
        let is_useless = now >= leaf.expires || leaf.names != self.names || !(is_from_newest || is_rotating);
        let next = if now >= ca.expires {
            self.fresh(now)?
        } else if is_useless || (is_rotating && has_rested && !is_from_newest) {
            self.with_new_certificate(current, now)?
        } else if is_rotating && has_rested {
            Material { bundle: current.newest_ca(), ..current.clone() }
        } else if !is_rotating && ca.is_due(now) {
            self.with_new_ca(current, now)?
        } else if is_from_newest && leaf.is_due(now) {
            self.with_new_certificate(current, now)?
        } else {
            return Ok(None);
        };
        Ok(Some(next))
    }

    /// Adds a CA to the bundle, and keeps the certificate.
    pub fn with_new_ca(&self, current: &Material, now: i64) -> anyhow::Result<Material> {
        let key = KeyPair::generate()?;
        let mut params = valid_for(CertificateParams::default(), now, self.ca_seconds)?;
        // The name tells the CAs of a bundle apart.
        let id: String = params.key_identifier(&key).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        params.distinguished_name.push(DnType::CommonName, format!("berth-ca-{id}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Ok(Material {
            bundle: params.self_signed(&key)?.pem() + &current.bundle,
            ca_key: key.serialize_pem(),
            ..current.clone()
        })
    }

    fn with_new_certificate(&self, current: &Material, now: i64) -> anyhow::Result<Material> {
        let key = KeyPair::generate()?;
        let mut params = valid_for(CertificateParams::new(self.names.clone())?, now, self.leaf_seconds)?;
        params.distinguished_name.push(DnType::CommonName, "berth");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&current.newest_ca(), KeyPair::from_pem(&current.ca_key)?)?;
        Ok(Material {
            certificate: params.signed_by(&key, &issuer)?.pem(),
            key: key.serialize_pem(),
            ..current.clone()
        })
    }
}

fn valid_for(mut params: CertificateParams, now: i64, seconds: i64) -> anyhow::Result<CertificateParams> {
    let time = |at: i64| anyhow::Ok(rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(at.try_into()?));
    // An API server's clock may be a little behind ours.
    params.not_before = time(now - (seconds / 10).min(3600))?;
    params.not_after = time(now + seconds)?;
    Ok(params)
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;

    const START: i64 = 1_800_000_000;

    fn issuing() -> Issuing {
        Issuing { names: vec!["berth.berth-system.svc".into()], leaf_seconds: 900, ca_seconds: 3000 }
    }

    fn trusts(bundle: &Material, served: &Material, now: i64) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        for ca in CertificateDer::pem_slice_iter(bundle.bundle.as_bytes()) {
            roots.add(ca.unwrap()).unwrap();
        }
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), crate::server::crypto_provider().into());
        let leaf = CertificateDer::from_pem_slice(served.certificate.as_bytes()).unwrap();
        let (name, now) =
            ("berth.berth-system.svc".try_into().unwrap(), UnixTime::since_unix_epoch(Duration::from_secs(now as u64)));
        verifier.build().unwrap().verify_server_cert(&leaf, &[], &name, &[], now).is_ok()
    }

    #[test]
    fn a_replica_or_api_server_that_is_one_step_behind_still_works() {
        let (mut current, mut since, mut cas) =
            (issuing().fresh(START).unwrap(), START, std::collections::BTreeSet::new());
        for now in (START..START + 9000).step_by(10) {
            if let Some(next) = issuing().advance(&current, now, now - since >= 60).unwrap() {
                assert!(trusts(&next, &current, now) && trusts(&current, &next, now), "at {}", now - START);
                assert!(next.bundle.matches(PEM_END).count() <= 2);
                (current, since) = (Material::from_data(&next.to_data().collect()).unwrap(), now);
            }
            assert!(trusts(&current, &current, now) && now < Details::of_first(&current.bundle).unwrap().expires);
            cas.insert(current.newest_ca());
        }
        assert_eq!(cas.len(), 5);
    }

    #[test]
    fn recovers_at_once_after_a_long_sleep_or_a_rename() {
        let old = issuing().fresh(START).unwrap();
        for later in [START + 1000, START + 100_000] {
            let next = issuing().advance(&old, later, false).unwrap().unwrap();
            assert!(!trusts(&old, &old, later) && trusts(&next, &next, later));
        }
        let misnamed = Issuing { names: vec!["other".into()], ..issuing() }.fresh(START).unwrap();
        assert!(trusts(&misnamed, &issuing().advance(&misnamed, START, false).unwrap().unwrap(), START));
    }

    #[test]
    fn refuses_a_key_of_another_certificate() {
        let [one, other] = [(); 2].map(|()| issuing().fresh(START).unwrap());
        for mixed in [Material { key: other.key, ..one.clone() }, Material { ca_key: other.ca_key, ..one }] {
            assert!(Material::from_data(&mixed.to_data().collect()).is_none());
        }
    }
}
