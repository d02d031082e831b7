//! Numbers, which are signed in the SDK and unsigned in the model.

/// A size past the SDK's range stays huge, so that AWS refuses it, and does not wrap to a negative sentinel.
pub fn signed(number: u32) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}

/// `None` for a negative number, which is AWS's way to say "unset".
pub fn unsigned(number: Option<i32>) -> Option<u32> {
    u32::try_from(number?).ok()
}

/// The same for 64 bits.
pub fn unsigned_long(number: Option<i64>) -> Option<u64> {
    u64::try_from(number?).ok()
}
