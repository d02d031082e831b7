//! `permissions`: what poolwright itself must be allowed, worked out from the file alone.

use std::collections::BTreeMap;

use clap::ValueEnum;
use regex_lite::Regex;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::cli::args::{ConfigArgs, Output};
use crate::cli::ui::Ui;
use crate::config::file::File;
use crate::desired::cni;
use crate::diagnostic::Diagnostic;
use crate::model::iam::PolicyDocument;
use crate::permissions::rbac::{self, ServiceAccount};
use crate::permissions::subject::Subject;
use crate::permissions::trust::{self, Workflows};
use crate::permissions::{self, Access, Policies, PrintedPolicy, gce, promotion};
use crate::render::{self, escape};
use crate::session::error::{Error, Exit, Result};
use crate::session::source::Source;
use crate::{config, session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print this alone, ready for aws, gcloud or kubectl [default: all of them, under headings]
    document: Option<Name>,
    #[command(flatten)]
    pub config: ConfigArgs,
    /// The AWS account [default: the file's]
    #[arg(long, value_name = "ID", value_parser = account_id)]
    account_id: Option<String>,
    /// For the trust policies: OWNER/NAME, or OWNER@ID/NAME@ID for a repository made since 2026-07-15
    #[arg(long, value_name = "OWNER/NAME", value_parser = repository)]
    repository: Option<String>,
    /// For the trust policies: the branch that is applied
    #[arg(long, value_name = "NAME", default_value = "main", value_parser = super::init::branch)]
    branch: String,
    /// Trust only this GitHub environment with apply, in place of the branch
    #[arg(long, value_name = "NAME", requires = "repository", value_parser = environment)]
    environment: Option<String>,
    /// A role inside an iam.instanceProfile, or one that an adopted group had; repeat it for each [default: named as
    /// the profiles]
    #[arg(long = "pass-role", value_name = "ARN", value_parser = role)]
    pass_roles: Vec<String>,
    /// For soak-trust: the role that runs `pin` for the other cluster; repeat it for each
    #[arg(long = "trust", value_name = "ARN", value_parser = role)]
    trusted: Vec<String>,
    /// Print plan-policy and apply-policy as managed policies, one to a line [default: only if too large to be inline]
    #[arg(long)]
    managed: bool,
    /// Bind the RBAC to this service account, in place of a group
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = service_account)]
    service_account: Option<ServiceAccount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Name {
    /// The read-only IAM policy, for plan, drift, status and rehearse
    PlanPolicy,
    /// The IAM policy for apply, roll and watch
    ApplyPolicy,
    /// The trust policy that lets pull requests and scheduled jobs plan
    PlanTrust,
    /// The trust policy that lets the branch apply
    ApplyTrust,
    /// The read-only Google Cloud role, for a file with a mig: match
    PlanGceRole,
    /// The Google Cloud role for apply and roll
    ApplyGceRole,
    /// The read-only Kubernetes roles
    PlanRbac,
    /// The Kubernetes roles for apply, roll and watch
    ApplyRbac,
    /// The managed policy for the nodes of an IPv6 cluster; printed only by name
    CniIpv6Policy,
    /// The IAM policy with which another cluster's `pin --soaked` reads this one; printed only by name
    SoakPolicy,
    /// The trust policy that lets the roles of --trust assume a role with that policy; printed only by name
    SoakTrust,
}

impl Name {
    /// The cloud that the document is for, if `file` names nothing there.
    fn unused_cloud(self, file: &File) -> Option<&'static str> {
        match self {
            Self::PlanPolicy
            | Self::ApplyPolicy
            | Self::PlanTrust
            | Self::ApplyTrust
            | Self::CniIpv6Policy
            | Self::SoakPolicy
            | Self::SoakTrust => (!file.uses_aws()).then_some("AWS"),
            Self::PlanGceRole | Self::ApplyGceRole => {
                (!file.discover.iter().any(|entry| entry.is_on_gce())).then_some("Google Cloud")
            }
            Self::PlanRbac | Self::ApplyRbac => None,
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Document {
    Iam(PrintedPolicy),
    Managed(Vec<PrintedPolicy>),
    #[serde(serialize_with = "as_iam_has_it")]
    ForNodes(PolicyDocument),
    GceRole(Value),
    /// A Kubernetes `List`.
    Manifests(Value),
}

fn as_iam_has_it<S: Serializer>(policy: &PolicyDocument, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    policy.to_json().serialize(serializer)
}

#[derive(Serialize)]
struct Printed {
    file: String,
    documents: BTreeMap<Name, Document>,
}

pub fn run(args: &Args, ui: &Ui) -> Result<Exit> {
    let mut sources = Source::load_all(&args.config.files, ui)?;
    select(&mut sources, &args.config)?;
    if args.document.is_some() && sources.len() > 1 {
        return Err(Error::with_hint("a document is for one file", "run this once for each file"));
    }
    let mut notes = Vec::new();
    let files = sources.iter().map(|source| documents(args, source, &mut notes)).collect::<Result<Vec<_>>>()?;
    let alone = args.document.and_then(|name| files.first()?.documents.get(&name));
    ui.result(&match (alone, args.config.output) {
        (Some(document), Output::Json) => render::json(document),
        (Some(document), output) => show(document, output)?,
        (None, Output::Json) => format!("{:#}", json!({"formatVersion": 1, "files": files})),
        (None, output) => under_headings(&files, output)?,
    })?;
    ui.diagnostics(&notes);
    Ok(Exit::Done)
}

fn select(sources: &mut [Source], config: &ConfigArgs) -> Result<()> {
    let pools = sources.iter().flat_map(|source| &source.config.file.worker.node_pools);
    session::check_pools(&config.options(), pools.map(|pool| pool.name.as_str().into()))?;
    let wanted = &config.pools;
    for source in sources {
        source.config.file.worker.node_pools.retain(|pool| wanted.is_empty() || wanted.contains(&pool.name));
    }
    Ok(())
}

fn documents(args: &Args, source: &Source, notes: &mut Vec<Diagnostic>) -> Result<Printed> {
    let file = source.path.display().to_string();
    if let Some((given, written)) = args.account_id.as_deref().zip(source.account()).filter(|(a, b)| a != b) {
        let message = format!("--account-id is {given}, but {file} is for account {written}");
        return Err(Error::with_hint(message, "leave the flag out"));
    }
    let subject = Subject::new(&source.config, args.account_id.as_deref().or(source.account()), &args.pass_roles);
    if let Some(role) = args.pass_roles.iter().find(|role| subject.partition.other_in(role).is_some()) {
        let message = format!("--pass-role {role} is not in the partition of {file}'s region");
        return Err(Error::with_hint(message, format!("start it with arn:{}:", subject.partition.id)));
    }
    let mut documents = BTreeMap::new();
    let by_name_only = [Name::CniIpv6Policy, Name::SoakPolicy, Name::SoakTrust];
    let is_wanted = |name: &&Name| args.document.map_or(!by_name_only.contains(name), |wanted| wanted == **name);
    for &name in Name::value_variants().iter().filter(is_wanted) {
        match name.unused_cloud(&source.config.file) {
            Some(cloud) if args.document.is_some() => {
                let message =
                    format!("{file} names nothing on {cloud}, so it needs no {}", config::file::spelling(name));
                return Err(Error::with_hint(message, "leave the name out to print what it does need"));
            }
            Some(_) => continue,
            None => {}
        }
        let found = match build(name, args, &subject) {
            Ok((document, found)) => {
                documents.insert(name, document);
                found
            }
            Err((why, hint)) if args.document.is_some() => return Err(Error::with_hint(why, hint)),
            Err((why, hint)) => vec![Diagnostic::notice(why).hint(hint)],
        };
        for note in found {
            if !notes.iter().any(|known| known.message == note.message) {
                notes.push(note);
            }
        }
    }
    Ok(Printed { file, documents })
}

/// Why there is no document, and what to do about it.
type Unprintable = (&'static str, &'static str);

const NO_TRUST: &str = "a trust policy needs the GitHub repository and the AWS account";
const ISOLATED: Unprintable = (
    "the region is cut off from github.com, so no role there can trust its tokens",
    "give the roles a trust policy of your own",
);
const TOO_LARGE: Unprintable =
    ("one statement of the policy is larger than IAM takes", "match fewer or shorter tags in each discover rule");

/// A document and the notes on it.
fn build(name: Name, args: &Args, subject: &Subject) -> std::result::Result<(Document, Vec<Diagnostic>), Unprintable> {
    let access = match name {
        Name::ApplyPolicy | Name::ApplyTrust | Name::ApplyGceRole | Name::ApplyRbac => Access::Apply,
        _ => Access::Plan,
    };
    match name {
        Name::PlanPolicy | Name::ApplyPolicy => {
            Ok(match permissions::policy(subject, access, args.managed).ok_or(TOO_LARGE)? {
                (Policies::Inline(policy), notes) => (Document::Iam(policy), notes),
                (Policies::Managed(policies), notes) => (Document::Managed(policies), notes),
            })
        }
        Name::CniIpv6Policy => Ok((Document::ForNodes(cni::policy(subject.partition)), Vec::new())),
        Name::SoakPolicy => Ok((Document::Iam(promotion::policy(subject)), Vec::new())),
        Name::SoakTrust if args.trusted.is_empty() => {
            Err(("soak-trust needs the role that runs `pin` for the other cluster", "add --trust ARN"))
        }
        Name::SoakTrust => Ok((Document::Iam(promotion::trust(&args.trusted)), Vec::new())),
        Name::PlanTrust | Name::ApplyTrust if subject.partition.isolated => Err(ISOLATED),
        Name::PlanTrust | Name::ApplyTrust => {
            let repository = args.repository.as_deref().ok_or((NO_TRUST, "add --repository OWNER/NAME"))?;
            let workflows = Workflows { repository, branch: &args.branch, environment: args.environment.as_deref() };
            let policy =
                trust::policy(subject, access, &workflows).ok_or((NO_TRUST, "add --account-id, or set accountId"))?;
            let ids = (!repository.contains('@')).then(|| {
                Diagnostic::notice("the tokens of a repository made since 2026-07-15 name it with its ids")
                    .hint("for such a repository, give --repository OWNER@ID/NAME@ID")
            });
            Ok((Document::Iam(policy), Vec::from_iter(ids)))
        }
        Name::PlanGceRole | Name::ApplyGceRole => Ok((Document::GceRole(gce::role(subject, access)), Vec::new())),
        Name::PlanRbac | Name::ApplyRbac => {
            let items = rbac::manifests(subject, access, args.service_account.as_ref());
            Ok((Document::Manifests(json!({"apiVersion": "v1", "kind": "List", "items": items})), Vec::new()))
        }
    }
}

fn show(document: &Document, output: Output) -> Result<String> {
    let (language, text) = match document {
        Document::Iam(_) | Document::ForNodes(_) => ("json", render::json(document)),
        Document::Managed(policies) => {
            ("json", policies.iter().map(|policy| serde_json::to_string(policy).unwrap_or_default() + "\n").collect())
        }
        Document::GceRole(role) => ("yaml", config::to_yaml(role)?),
        Document::Manifests(list) => {
            let items = list["items"].as_array().into_iter().flatten();
            ("yaml", items.map(config::to_yaml).collect::<std::result::Result<Vec<_>, _>>()?.join("---\n"))
        }
    };
    Ok(if output == Output::Markdown { escape::fence(language, text.trim_end()) } else { text })
}

fn under_headings(files: &[Printed], output: Output) -> Result<String> {
    let mut sections = Vec::new();
    for Printed { file, documents } in files {
        for (name, document) in documents {
            let name = config::file::spelling(name);
            let heading = match output {
                Output::Markdown => format!("### {name} for {}\n", escape::code(file)),
                Output::Text | Output::Json => format!("# {name} for {}", escape::line(file)),
            };
            sections.push(format!("{heading}\n{}\n", show(document, output)?.trim_end()));
        }
    }
    Ok(sections.join("\n"))
}

type Parsed<T> = std::result::Result<T, String>;

fn matching(text: &str, pattern: &str, expected: &str) -> Parsed<String> {
    let fits = Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(text));
    if fits { Ok(text.to_owned()) } else { Err(format!("expected {expected}")) }
}

fn account_id(text: &str) -> Parsed<String> {
    matching(text, "[0-9]{12}", "12 digits")
}

fn repository(text: &str) -> Parsed<String> {
    matching(text, r"[\w.-]+(@[0-9]+)?/[\w.-]+(@[0-9]+)?", "OWNER/NAME or OWNER@ID/NAME@ID")
}

fn environment(text: &str) -> Parsed<String> {
    matching(text, r"[^$\x00-\x1f]+", "the name of a GitHub environment, with no `$`")
}

pub(super) fn role(text: &str) -> Parsed<String> {
    matching(text, r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[\w+=,.@/-]+", "a role's ARN, with no wildcard")
}

fn service_account(text: &str) -> Parsed<ServiceAccount> {
    let text = matching(text, "[a-z0-9-]+/[a-z0-9.-]+", "NAMESPACE/NAME")?;
    let (namespace, name) = text.split_once('/').unwrap_or_default();
    Ok(ServiceAccount { namespace: namespace.to_owned(), name: name.to_owned() })
}
