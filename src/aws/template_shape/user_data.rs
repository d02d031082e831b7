//! A template's user data, which may be gzipped.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::read::MultiGzDecoder;

use crate::model::digest;

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// EC2's 16 KB could unzip to a thousand times that.
const UNZIPPED_LIMIT: usize = 256 * 1024;

/// The text, and words for any form that poolwright would not have written it in.
pub fn read(encoded: &str) -> (Option<String>, Option<String>) {
    let bytes = BASE64.decode(encoded).ok();
    let is_zipped = bytes.as_ref().is_some_and(|bytes| bytes.starts_with(&GZIP));
    let bytes = if is_zipped { bytes.as_deref().and_then(unzip) } else { bytes };
    let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    let form = if text.is_none() { Some("not text") } else { is_zipped.then_some("gzipped") };
    (text, form.map(|form| format!("{form} (digest {})", digest::of_text(encoded, 16))))
}

fn unzip(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    MultiGzDecoder::new(bytes).take(UNZIPPED_LIMIT as u64 + 1).read_to_end(&mut plain).ok()?;
    (plain.len() <= UNZIPPED_LIMIT).then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zipped(text: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::fast()).read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn gzip_is_read_only_if_it_is_whole_and_small() {
        assert_eq!(read(&BASE64.encode("join")), (Some("join".to_owned()), None));
        let whole = zipped("join");
        let (text, form) = read(&BASE64.encode(&whole));
        assert_eq!(text.unwrap(), "join");
        assert!(form.unwrap().starts_with("gzipped"));
        for bytes in [&whole[..whole.len() - 1], &zipped(&"a".repeat(UNZIPPED_LIMIT + 1))] {
            let (text, form) = read(&BASE64.encode(bytes));
            assert!(text.is_none() && form.unwrap().starts_with("not text"));
        }
    }
}
