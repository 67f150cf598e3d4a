//! A private CA, and the certificate that it has signed for `localhost`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Certificates {
    pub ca_certificate: String,
    server: String,
    key: String,
}

impl Certificates {
    pub fn new() -> Self {
        let mut ca_params = CertificateParams::default();
        ca_params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca_params.distinguished_name.push(DnType::CommonName, "a test authority");
        let authority = CertifiedIssuer::self_signed(ca_params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let server = CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &authority).unwrap();
        Self { ca_certificate: authority.pem(), server: server.pem(), key: key.serialize_pem() }
    }

    /// Writes the CA certificate, the server certificate and its key to `directory`, and returns their paths. The files
    /// belong to the owner of `directory`.
    pub fn write_to(&self, directory: &Path) -> [PathBuf; 3] {
        let owner = std::os::unix::fs::MetadataExt::uid(&directory.metadata().unwrap());
        [("ca.pem", &self.ca_certificate), ("server.pem", &self.server), ("key.pem", &self.key)].map(|(name, pem)| {
            let path = directory.join(name);
            std::fs::write(&path, pem).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            std::os::unix::fs::chown(&path, Some(owner), None).unwrap();
            path
        })
    }
}

pub static CERTIFICATES: LazyLock<Certificates> = LazyLock::new(Certificates::new);
