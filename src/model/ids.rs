//! Names that must not be mixed up with one another.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(
            Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
        )]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A pool's name in `cluster.yaml`, or `<name>@<zone>` for one zone of a `perZone` pool.
    PoolName
}
id! {
    /// A group's name in the cloud.
    GroupName
}
id! {
    /// A machine's id in the cloud.
    InstanceId
}
id! {
    /// A node's name in Kubernetes.
    NodeName
}

impl PoolName {
    pub fn in_zone(name: &str, zone: &str) -> Self {
        Self(format!("{name}@{zone}"))
    }

    /// The name without its zone.
    pub fn in_file(&self) -> &str {
        self.parts().map_or(&self.0, |(name, _)| name)
    }

    pub fn zone(&self) -> Option<&str> {
        self.parts().map(|(_, zone)| zone)
    }

    /// Whether `name` is this pool's, or that of the pool whose zone this is.
    pub fn goes_by(&self, name: &Self) -> bool {
        self == name || self.in_file() == name.as_str()
    }

    fn parts(&self) -> Option<(&str, &str)> {
        self.0.split_once('@').filter(|(name, _)| !name.is_empty())
    }
}
