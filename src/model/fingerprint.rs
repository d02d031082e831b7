//! What makes one node different from another, and how a template version records it.
//!
//! This is a stored format: a change to any digest here would replace users' nodes on an upgrade.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::digest;
use super::spec::{MixedInstances, TemplateData};

const KEY_DIGITS: usize = 16;

/// One of the things that a running node cannot change without being replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Image,
    InstanceType,
    Labels,
    Taints,
    Volumes,
    SecurityGroups,
    Role,
    /// The user's own boot steps and kubelet settings.
    Boot,
    /// Key pair, metadata options, placement, purchase option and network adapters.
    Machine,
}

impl Input {
    /// In stored order.
    pub const ALL: [Self; 9] = [
        Self::Image,
        Self::InstanceType,
        Self::Labels,
        Self::Taints,
        Self::Volumes,
        Self::SecurityGroups,
        Self::Role,
        Self::Boot,
        Self::Machine,
    ];

    /// The words that plans and `status` use for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::InstanceType => "instanceType",
            Self::Labels => "nodeLabels",
            Self::Taints => "taints",
            Self::Volumes => "volumes",
            Self::SecurityGroups => "securityGroupIds",
            Self::Role => "instanceProfile",
            Self::Boot => "boot settings",
            Self::Machine => "machine settings",
        }
    }
}

const INPUT_DIGITS: usize = 12;
const CONTENT_DIGITS: usize = 16;
const PREFIX: &str = "poolwright/1";

/// The keys of the file that make up [`Input::Boot`], in stored order.
pub const BOOT_KEYS: [&str; 6] =
    ["preBootstrapCommands", "kubelet.config", "kubelet.flags", "bottlerocket.settings", "userData", "image.family"];
pub const BOOT_KEY_DIGITS: usize = 4;

/// A digest for each [`Input`], so that a node can say why it is outdated without any stored state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Fingerprint([String; Input::ALL.len()]);

impl Fingerprint {
    /// Digests what `value_of` gives for each input.
    pub fn new(value_of: impl Fn(Input) -> serde_json::Value) -> Self {
        Self(Input::ALL.map(|input| digest::of_value(&value_of(input), INPUT_DIGITS)))
    }

    /// The inputs in which two fingerprints differ.
    pub fn differences(&self, other: &Self) -> Vec<Input> {
        let pairs = Input::ALL.into_iter().zip(self.0.iter().zip(&other.0));
        pairs.filter(|(_, (ours, theirs))| ours != theirs).map(|(input, _)| input).collect()
    }

    pub fn digest(&self, input: Input) -> &str {
        &self.0[input as usize]
    }

    /// Whether `value` is what was digested for `input`.
    pub fn is_of(&self, input: Input, value: &serde_json::Value) -> bool {
        self.digest(input) == digest::of_value(value, INPUT_DIGITS)
    }

    /// Rejects malformed digests, which would match nothing and so cause nodes to be replaced.
    fn parse(text: &str) -> Option<Self> {
        let is_digest =
            |part: &str| part.len() == INPUT_DIGITS && part.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        let parts: Vec<String> =
            text.split('.').map(|it| is_digest(it).then(|| it.to_owned())).collect::<Option<_>>()?;
        parts.try_into().ok().map(Self)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// What poolwright writes into a template version's description, since versions cannot be tagged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stamp {
    pub fingerprint: Fingerprint,
    /// A digest of what the file says about the image. While it stays the same, so does the image.
    pub image_source: String,
    /// A short digest of each of [`BOOT_KEYS`], so that a plan can name the one that changed. Older versions have none.
    #[serde(skip)]
    pub boot_keys: String,
}

impl Stamp {
    /// The description for a version that holds `data`.
    pub fn describe(&self, data: &TemplateData) -> String {
        let content = digest::of_value(data, CONTENT_DIGITS);
        let Self { fingerprint, image_source, boot_keys } = self;
        format!("{PREFIX} node={fingerprint} image={image_source} content={content} boot={boot_keys}")
    }

    /// Whether both stand for the same nodes and the same image settings.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint && self.image_source == other.image_source
    }

    /// Those of [`BOOT_KEYS`] that are known to differ.
    pub fn boot_differences(&self, other: &Self) -> Vec<&'static str> {
        let [ours, theirs] = [self, other].map(|it| it.boot_keys.as_bytes().chunks(BOOT_KEY_DIGITS));
        ours.zip(theirs).zip(BOOT_KEYS).filter(|((ours, theirs), _)| ours != theirs).map(|(_, key)| key).collect()
    }

    /// The stamp in `description`, unless it was copied on to other content.
    pub fn read(description: &str, data: &TemplateData) -> Option<Self> {
        let words = description.strip_prefix(PREFIX)?.strip_prefix(' ')?;
        let field = |name: &str| words.split(' ').find_map(|word| word.strip_prefix(name));
        if field("content=")? != digest::of_value(data, CONTENT_DIGITS) {
            return None;
        }
        Some(Self {
            fingerprint: Fingerprint::parse(field("node=")?)?,
            image_source: field("image=")?.to_owned(),
            boot_keys: field("boot=").unwrap_or_default().to_owned(),
        })
    }
}

/// A key for a kind of node, by which the records on a group and its template name it.
pub fn key_of(fingerprint: &Fingerprint, mixed: Option<&MixedInstances>) -> String {
    let types = mixed.map(|mixed| BTreeSet::from_iter(&mixed.instance_types));
    digest::of_value(&(fingerprint, types), KEY_DIGITS)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stamp(labels: &str) -> Stamp {
        let value_of = |input: Input| if input == Input::Labels { json!(labels) } else { json!(input.name()) };
        Stamp {
            fingerprint: Fingerprint::new(value_of),
            image_source: "0123456789ab".into(),
            boot_keys: "0".repeat(24),
        }
    }

    #[test]
    fn a_stamp_reads_back_from_a_description_that_ec2_accepts() {
        let data = TemplateData::default();
        let description = stamp("a").describe(&data);
        assert!(description.len() <= 255);
        assert_eq!(Stamp::read(&description, &data), Some(stamp("a")));
    }

    #[test]
    fn a_copy_edited_by_hand_does_not_inherit_the_stamp() {
        let description = stamp("a").describe(&TemplateData::default());
        let edited = TemplateData { key_name: Some("debug".into()), ..TemplateData::default() };
        assert_eq!(Stamp::read(&description, &edited), None);
    }

    #[test]
    fn a_garbled_fingerprint_is_none() {
        let data = TemplateData::default();
        assert_eq!(Stamp::read(&stamp("a").describe(&data).replace("node=", "node=x"), &data), None);
    }

    #[test]
    fn fingerprints_name_the_input_that_differs() {
        assert_eq!(stamp("a").fingerprint.differences(&stamp("b").fingerprint), [Input::Labels]);
    }
}
