//! Which image a pool runs: families, hardware, look-ups, pins and following.

pub mod architecture;
pub mod choice;
pub mod counterpart;
pub mod family;
pub mod follow;
pub mod hardware;
pub mod lock;
pub mod lookups;
pub mod observe;
pub mod own;
pub mod pin;
pub mod plan;
pub mod promote;
pub mod release;
pub mod requirements;
pub mod soak;
pub mod versions;
