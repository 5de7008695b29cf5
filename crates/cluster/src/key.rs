//! The cluster's key: one self-signed certificate and its private key, in one file.
//!
//! Every member presents that certificate and trusts no other, so mutual TLS lets in exactly those who hold the file.

use std::env;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ballista_core::extension::EndpointOverrideFn;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use endolake_io::{TempFolder, path_variable, private};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

const VARIABLE: &str = "ENDOLAKE_CLUSTER_KEY";
/// The name in the certificate. Members are known by the key, whatever their hosts are called.
const MEMBER_NAME: &str = "endolake-cluster";

#[derive(Clone)]
pub struct Key {
    path: PathBuf,
    pem: Arc<[u8]>,
}

impl Key {
    pub fn read() -> Result<Self> {
        let path = key_path()?;
        let pem = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                "there is no cluster key at {}; copy the scheduler's there, or name the file with {VARIABLE}",
                path.display()
            ),
            pem => pem.with_context(|| format!("cannot read the cluster key {}", path.display()))?,
        };
        #[cfg(unix)]
        anyhow::ensure!(
            std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path)?) & 0o006 == 0,
            "the cluster key {0} is open to every user; run `chmod 600 {0}`",
            path.display()
        );
        let key = Self { path, pem: pem.into() };
        key.secure(Server::builder()).with_context(|| format!("{} is no cluster key", key.path.display()))?;
        Ok(key)
    }

    pub fn read_or_create() -> Result<Self> {
        let path = key_path()?;
        if !path.exists() {
            create(&path).with_context(|| format!("cannot create the cluster key {}", path.display()))?;
            tracing::info!("Made the cluster key {}. Other machines need a copy of it.", path.display());
        }
        Self::read()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a server speak TLS, and only to holders of the key.
    pub(crate) fn secure(&self, server: Server) -> Result<Server> {
        let tls = ServerTlsConfig::new().identity(self.identity()).client_ca_root(self.certificate());
        Ok(server.tls_config(tls)?)
    }

    /// The way to a member at `host:port`.
    pub(crate) fn endpoint(&self, authority: &str) -> Result<Endpoint, tonic::transport::Error> {
        let tls = ClientTlsConfig::new().identity(self.identity()).ca_certificate(self.certificate());
        create_grpc_client_endpoint(format!("https://{authority}"), Some(&GrpcClientConfig::default()))?
            .tls_config(tls.domain_name(MEMBER_NAME))
    }

    /// Ballista spells some addresses with `http://` whatever its settings say, and TLS would then be skipped.
    /// So each of its endpoints is replaced.
    pub(crate) fn endpoint_override(&self) -> EndpointOverrideFn {
        let key = self.clone();
        Arc::new(move |plain| {
            Ok(key.endpoint(plain.uri().authority().ok_or("an address has no host")?.as_str())?)
        })
    }

    fn certificate(&self) -> Certificate {
        Certificate::from_pem(&self.pem)
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.pem, &self.pem)
    }
}

fn key_path() -> Result<PathBuf> {
    let settings = || path_variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
    let path = path_variable(VARIABLE).or_else(|| Some(settings()?.join("endolake/cluster.pem")));
    Ok(std::path::absolute(
        path.with_context(|| format!("there is no home folder for the cluster key; set {VARIABLE}"))?,
    )?)
}

fn create(path: &Path) -> Result<()> {
    let made = rcgen::generate_simple_self_signed([MEMBER_NAME.to_owned()])?;
    let folder = path.parent().context("it is no file")?;
    private::create_folder(folder)?;
    let temporary = TempFolder::new_in(folder)?;
    let partial = temporary.path().join("key");
    let mut file = private::create_file(&partial)?;
    file.write_all((made.cert.pem() + &made.signing_key.serialize_pem()).as_bytes())?;
    file.sync_all()?;
    // A link never replaces a file, so schedulers that start together end up with one key.
    match fs::hard_link(partial, path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => Ok(linked?),
    }
}
