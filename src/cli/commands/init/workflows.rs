//! The four workflows, fitted to a config file and a branch.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::session::error::{Error, Result};

const TEMPLATES: [(&str, &str); 4] = [
    ("poolwright-plan.yml", include_str!("plan.yml")),
    ("poolwright-apply.yml", include_str!("apply.yml")),
    ("poolwright-schedule.yml", include_str!("schedule.yml")),
    ("poolwright-drift.yml", include_str!("drift.yml")),
];

pub const NEXT_STEPS: &str = "Make the two AWS roles that `poolwright permissions --repository OWNER/NAME` describes, \
    and put their ARNs in the repository variables POOLWRIGHT_PLAN_ROLE and POOLWRIGHT_APPLY_ROLE.";

/// Each workflow's path and text. They go at the top of the config's git checkout, or else in the current folder.
pub fn files(config: &Path, branch: &str) -> Result<Vec<(PathBuf, String)>> {
    let (root, file) = locate(config)?;
    let repository = env!("CARGO_PKG_REPOSITORY").trim_start_matches("https://github.com/");
    let action = format!("{repository}@v{}", env!("CARGO_PKG_VERSION"));
    let fill = |template: &str| {
        let values = [("{file}", &*file), ("{branch}", branch)];
        let text = template.replace("{action}", &action);
        values.iter().fold(text, |text, (name, value)| text.replace(name, &json!(value).to_string()))
    };
    Ok(TEMPLATES.iter().map(|(name, template)| (root.join(".github/workflows").join(name), fill(template))).collect())
}

/// The top folder, and the config's path from there.
fn locate(config: &Path) -> Result<(PathBuf, String)> {
    let unreadable = |cause| {
        let message = format!("could not open the folder of {}: {cause}", config.display());
        Error::with_hint(message, "name a file in a folder that exists")
    };
    let here = Path::new(".").canonicalize().map_err(unreadable)?;
    let folder = here.join(config.parent().unwrap_or(&here)).canonicalize().map_err(unreadable)?;
    let root = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let file = folder.strip_prefix(root).ok().zip(config.file_name()).map(|(folder, name)| folder.join(name));
    let file = file.as_deref().and_then(Path::to_str).ok_or_else(|| {
        Error::with_hint(format!("{} is outside the repository", config.display()), "name a file inside it")
    })?;
    if !is_plain(file) {
        let message = format!("a workflow would take part of the path {file} for a pattern or an expression");
        return Err(Error::with_hint(message, format!("use a path of {PLAIN}")));
    }
    Ok((root.strip_prefix(&here).unwrap_or(root).to_owned(), file.to_owned()))
}

const PLAIN: &str = "letters, digits and `/._-@=`";

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "/._-@= ".contains(c))
}

/// Parses a branch's name, which must mean only itself in a workflow's filter and in a trust policy.
pub fn branch(text: &str) -> std::result::Result<String, String> {
    let fits = is_plain(text)
        && !text.contains(' ')
        && !text.contains("..")
        && !text.ends_with(['/', '.'])
        && !text.starts_with(['/', '.']);
    if fits { Ok(text.to_owned()) } else { Err(format!("expected a branch name of {PLAIN}")) }
}
