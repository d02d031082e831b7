//! Addresses with any password in them.

use proptest::prelude::*;
use proptest::sample::select;

use super::generate::{self, damaged_text};
use super::seeded;
use crate::git::address::Address;

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_git_address_never_shows_its_password(
        scheme in select(vec!["https://", "HTTPS://", "http://", "ssh://", "git://", "https:/", ""]),
        user in "[a-e]{0,3}",
        (before, after) in (generate::text(), generate::text()),
        rest in damaged_text(select(vec!["example.com/a.git", "localhost:3000/a", "[::1]/a", "example.com:a.git"])),
    ) {
        match Address::parse(&format!("{scheme}{user}:{before}s3cret{after}@{rest}")) {
            Ok(address) => {
                prop_assert!(!address.url.contains("s3cret"), "{}", address.url);
                prop_assert_eq!(Address::parse(&address.url).ok().map(|again| again.url), Some(address.url));
            }
            Err(error) => prop_assert!(!error.message.contains("s3cret"), "{}", error.message),
        }
    }
}
