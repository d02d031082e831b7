//! The real cloud, through the official SDK.
