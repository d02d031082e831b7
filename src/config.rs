//! From the text of a `cluster.yaml` to a checked config.
