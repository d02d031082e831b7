//! One branch of a remote, fetched into a bare clone that lasts as long as its last user.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use git2::{
    AutotagOption, Cred, CredentialType, ErrorClass, ErrorCode, FetchOptions, ProxyOptions, Reference, RemoteCallbacks,
    RemoteRedirect, Repository,
};
use tempfile::TempDir;

use super::address::Address;
use super::{Checkout, Error, unreadable};
use crate::model::plan::Commit;

/// GitHub asks for this name with an app's token. Other hosts take any name with a personal one.
const TOKEN_USER: &str = "x-access-token";

#[derive(Clone)]
pub struct Remote {
    address: Address,
    branch: String,
}

#[derive(Default)]
pub struct Credentials {
    /// For HTTPS. It wins over one in the URL.
    pub token: Option<String>,
    /// A private key's file. Without one, SSH asks the agent.
    pub ssh_key: Option<PathBuf>,
}

/// A bare clone in the temporary folder. It has no working tree, so no file is ever half checked out.
#[derive(Clone)]
pub struct Mirror(Arc<TempDir>);

impl Mirror {
    pub fn new() -> Result<Self, Error> {
        let folder = tempfile::Builder::new().prefix("poolwright-").tempdir().map_err(|cause| Error {
            message: format!("could not make a folder for the clone: {cause}"),
            hint: "point TMPDIR at a folder that can be written".to_owned(),
        })?;
        Repository::init_bare(folder.path()).map_err(|cause| unreadable(folder.path(), &cause))?;
        Ok(Self(Arc::new(folder)))
    }

    /// For reading `file`, a path from the top, at any commit that has been fetched.
    pub fn checkout(&self, file: &Path) -> Result<Checkout, Error> {
        Ok(Checkout { repository: self.open()?, file: file.to_owned() })
    }

    fn open(&self) -> Result<Repository, Error> {
        Repository::open_bare(self.0.path()).map_err(|cause| unreadable(self.0.path(), &cause))
    }
}

impl Remote {
    pub fn new(url: &str, branch: &str) -> Result<Self, Error> {
        if branch.contains('\0') || !Reference::is_valid_name(&format!("refs/heads/{branch}")) {
            return Err(Error {
                message: format!("`{branch}` is not the name of a branch"),
                hint: "name one branch, such as main".to_owned(),
            });
        }
        Ok(Self { address: Address::parse(url)?, branch: branch.to_owned() })
    }

    /// Fetches the branch, also after a force-push, and gives its tip. It blocks, with no deadline of its own.
    pub fn fetch(&self, mirror: &Mirror, credentials: &Credentials) -> Result<Commit, Error> {
        let token = credentials.token.as_deref().or(self.address.token.as_deref());
        let tip = self.tip(&mirror.open()?, token, credentials.ssh_key.as_deref());
        tip.map_err(|cause| self.failure(&cause, token))?.ok_or_else(|| Error {
            message: format!("{} has no branch {}", self.address.url, self.branch),
            hint: "check --branch".to_owned(),
        })
    }

    fn tip(&self, clone: &Repository, token: Option<&str>, key: Option<&Path>) -> Result<Option<Commit>, git2::Error> {
        let name = format!("refs/heads/{}", self.branch);
        let mut remote = clone.remote_anonymous(&self.address.url)?;
        let mut proxy = ProxyOptions::new();
        proxy.auto();
        let mut options = FetchOptions::new();
        options.remote_callbacks(self.callbacks(token, key)).proxy_options(proxy).download_tags(AutotagOption::None);
        // A redirect could send the token to another host.
        options.follow_redirects(RemoteRedirect::None);
        remote.fetch(&[format!("+{name}:refs/remotes/origin/watched")], Some(&mut options), None)?;
        // Fetching a branch that is gone succeeds, and leaves our copy of it where it was.
        let Some(id) = remote.list()?.iter().find(|head| head.name() == name).map(|head| head.oid()) else {
            return Ok(None);
        };
        Ok(Some(super::describe(&clone.find_commit(id)?)))
    }

    /// With no callback for certificates, libgit2 refuses a host that TLS or `~/.ssh/known_hosts` does not vouch for.
    fn callbacks<'a>(&'a self, token: Option<&'a str>, key: Option<&'a Path>) -> RemoteCallbacks<'a> {
        let refused = |why| git2::Error::new(ErrorCode::Auth, ErrorClass::Callback, why);
        let mut offered = false;
        let mut callbacks = RemoteCallbacks::new();
        callbacks.credentials(move |_, user, wanted| {
            let user = user.unwrap_or("git");
            if wanted.contains(CredentialType::USERNAME) {
                return Cred::username(user);
            }
            // Offer the credentials only once, because libgit2 keeps asking as long as it gets an answer.
            if std::mem::replace(&mut offered, true) {
                return Err(refused("the credentials were refused"));
            }
            match (wanted.contains(CredentialType::SSH_KEY), key, token) {
                (true, Some(key), _) => Cred::ssh_key(user, None, key, None),
                (true, None, _) => Cred::ssh_key_from_agent(user),
                (false, _, Some(token)) if self.address.url.starts_with("http") => {
                    Cred::userpass_plaintext(self.address.user.as_deref().unwrap_or(TOKEN_USER), token)
                }
                (false, _, _) => Err(refused("it asks for credentials")),
            }
        });
        callbacks
    }

    fn failure(&self, cause: &git2::Error, token: Option<&str>) -> Error {
        let hint = match (cause.code(), cause.class()) {
            (ErrorCode::Certificate, ErrorClass::Ssh) => "add the host's key to ~/.ssh/known_hosts",
            (ErrorCode::Certificate, _) => "name the server's certificate authority in SSL_CERT_FILE",
            (ErrorCode::Auth, _) | (_, ErrorClass::Ssh) => {
                "give a token that can read it in POOLWRIGHT_GIT_TOKEN or --token-file, or a key in --ssh-key"
            }
            _ => "check the URL and the network",
        };
        let words = token.map_or_else(|| cause.message().to_owned(), |it| cause.message().replace(it, "[redacted]"));
        Error { message: format!("could not fetch {}: {words}", self.address.url), hint: hint.to_owned() }
    }
}
