//! Images as users see them: in a plan, and in what `pin` reports.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::PoolName;

/// Before an SSM parameter's name, it makes an image id that EC2 looks up at each launch.
pub const ALIAS: &str = "resolve:ssm:";

/// Whether `text` has the form of an image's id. An SSM parameter can hold anything.
pub fn is_image_id(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_digit() || byte.is_ascii_lowercase();
    text.strip_prefix("ami-").is_some_and(|rest| (1..=32).contains(&rest.len()) && rest.bytes().all(is_plain))
}

/// The label that puts a node in the care of Bottlerocket's update operator, with its value.
pub const OPERATOR_LABEL: (&str, &str) = ("bottlerocket.aws/updater-interface-version", "2.0.0");

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamedImage {
    /// An AMI id, or `resolve:ssm:` and a parameter's name.
    pub id: String,
    /// Absent where EC2 does not describe the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl fmt::Display for NamedImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)?;
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))
    }
}

/// Where a pool's image comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ImageOrigin {
    /// The file gives it.
    AmiId,
    /// The lock file gives it.
    Lock,
    /// It is the one that was last applied.
    Applied,
    /// It is the one published for the pool's settings.
    Published,
    /// EC2 looks it up at each launch.
    AtLaunch,
    /// Enough of the pool's nodes run its version.
    FollowNodes,
}

/// How a pool's image was chosen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageChoice {
    pub origin: ImageOrigin,
    /// The origin in words.
    pub reason: String,
    /// A node is current on any image that was chosen for the same settings.
    pub floats: bool,
    /// `amiId` or `image.ssmParameter` gives it.
    pub is_own: bool,
}

/// A group that comes to launch another image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageMove {
    pub pool: PoolName,
    pub before: NamedImage,
    pub after: NamedImage,
    pub origin: ImageOrigin,
    /// The origin in words, such as `3 of 4 nodes run 1.31.0`.
    pub reason: String,
    /// Whether nodes launched before the move have to be replaced for it.
    pub replaces_nodes: bool,
}

/// What `pin` found for one lock file.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pins {
    pub format_version: u32,
    pub file: String,
    /// The lock file differed from what is published.
    pub changed: bool,
    pub written: bool,
    pub pools: Vec<Pin>,
}

#[derive(Debug, Serialize)]
pub struct Pin {
    pub pool: String,
    pub state: PinState,
    pub before: Option<NamedImage>,
    pub after: Option<NamedImage>,
    /// For a promotion, where the release comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<PinSource>,
    /// Why the lock file was not written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsoaked: Option<Unsoaked>,
}

#[derive(Debug, Serialize)]
pub struct PinSource {
    pub cluster: String,
    pub pools: Vec<String>,
}

/// The other cluster has not run a release for long enough.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unsoaked {
    pub reason: UnsoakedReason,
    pub message: String,
    /// The whole time, unless it has begun to count.
    pub seconds_left: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum UnsoakedReason {
    NotApplied,
    Rolling,
    Paused,
    RolledBack,
    NoNodes,
    TooShort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PinState {
    Current,
    /// The pool had no entry in the lock file.
    Added,
    /// Another image is published for the same settings.
    Newer,
    /// It gets the release of another cluster, for the same settings.
    Promoted,
    /// Its entry was for other settings.
    Stale,
    /// The pool has left the file, or no longer takes its image from the lock file.
    Removed,
}

impl PinState {
    pub fn is_change(self) -> bool {
        self != Self::Current
    }
}
