//! Kubernetes quantities, such as `100m`, `1.5Gi` and `12e6`.

/// The most digits that can be multiplied by 2^60 within a `u128`. More would not fit in the result anyway.
const DIGITS: usize = 20;

/// Rounded away from zero, as Kubernetes does, and capped at what an `i64` holds.
pub fn thousandths(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at_checked(end)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || fraction.contains('.') {
        return None;
    }
    let (twos, tens) = powers(suffix)?;
    let significant = digits.trim_start_matches('0');
    let (kept, dropped) = significant.split_at_checked(DIGITS).unwrap_or((significant, ""));
    let mantissa = kept.parse::<u128>().unwrap_or_default() + u128::from(dropped.bytes().any(|digit| digit != b'0'));
    let tens = i128::from(tens) + 3 + dropped.len() as i128 - fraction.len() as i128;
    let scale = 10_u128.saturating_pow(u32::try_from(tens.unsigned_abs()).unwrap_or(u32::MAX));
    let size = if tens < 0 { (mantissa << twos).div_ceil(scale) } else { (mantissa << twos).saturating_mul(scale) };
    let size = i64::try_from(size).unwrap_or(i64::MAX);
    Some(if text.starts_with('-') { -size } else { size })
}

/// The powers of two and of ten that a suffix stands for.
fn powers(suffix: &str) -> Option<(u32, i64)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(name, n)| (name, (10 * n, 0)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    match binary.chain(decimal.map(|(name, n)| (name, (0, 3 * n)))).find(|(name, _)| *name == suffix) {
        Some((_, powers)) => Some(powers),
        None => Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}
