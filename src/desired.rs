//! From a config and its look-ups to what should exist.
