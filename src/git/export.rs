//! A commit's files on disk, for a clone that has no working tree.

use std::path::PathBuf;

use git2::Repository;
use git2::build::CheckoutBuilder;
use tempfile::TempDir;

use super::Checkout;

/// A commit of a bare clone.
pub struct Export {
    clone: PathBuf,
    commit: String,
}

impl Checkout {
    /// `None` where there is a working tree.
    pub fn export(&self, commit: &str) -> Option<Export> {
        let clone = self.repository.is_bare().then(|| self.repository.path().to_owned())?;
        Some(Export { clone, commit: commit.to_owned() })
    }
}

impl Export {
    pub fn write(&self) -> Result<TempDir, String> {
        let written = || -> Result<TempDir, Box<dyn std::error::Error>> {
            let folder = TempDir::with_prefix("poolwright-")?;
            let repository = Repository::open_bare(&self.clone)?;
            let mut options = CheckoutBuilder::new();
            options.force().update_index(false).target_dir(folder.path());
            repository.checkout_tree(&repository.revparse_single(&self.commit)?, Some(&mut options))?;
            Ok(folder)
        };
        written().map_err(|cause| format!("could not check out commit {}: {cause}", self.commit))
    }
}
