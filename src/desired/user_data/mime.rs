//! MIME multipart documents, as cloud-init and nodeadm read them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::model::digest;

const BOUNDARY: &str = "poolwright-boundary";

/// These many bytes make the 76 characters that MIME allows on a line of base64.
const BYTES_PER_LINE: usize = 57;

pub struct Part {
    pub content_type: &'static str,
    pub body: String,
}

pub fn multipart(parts: &[Part]) -> String {
    let parts: Vec<String> = parts.iter().map(encode).collect();
    let boundary = boundary(&parts.concat());
    let parts: String = parts.iter().flat_map(|part| ["--", &boundary, "\n", part, "\n"]).collect();
    format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n{parts}--{boundary}--\n")
}

/// If `text` contains the usual boundary, its digest is used instead, which it cannot contain.
fn boundary(text: &str) -> String {
    if text.contains(BOUNDARY) { digest::of_text(text, 32) } else { BOUNDARY.to_owned() }
}

/// Plain text stays readable in plans. Anything else goes in base64, since a MIME part is ASCII unless it is encoded.
fn encode(Part { content_type, body }: &Part) -> String {
    if body.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        return format!("Content-Type: {content_type}\n\n{body}");
    }
    let lines: String = body.as_bytes().chunks(BYTES_PER_LINE).map(|chunk| STANDARD.encode(chunk) + "\n").collect();
    format!("Content-Type: {content_type}; charset=\"utf-8\"\nContent-Transfer-Encoding: base64\n\n{lines}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(body: &str) -> String {
        multipart(&[Part { content_type: "text/plain", body: body.to_owned() }])
    }

    #[test]
    fn a_body_that_holds_the_boundary_does_not_end_its_part() {
        let body = format!("before\n--{BOUNDARY}--\nafter\n");
        let document = document(&body);
        let boundary = document.split('"').nth(1).unwrap();
        let part = document.split(&format!("\n--{boundary}")).nth(1).unwrap();
        assert_eq!(part, format!("\nContent-Type: text/plain\n\n{body}"));
    }

    #[test]
    fn text_beyond_ascii_is_encoded() {
        // printf 'echo é\n' | base64
        assert!(document("echo é\n").contains("Content-Transfer-Encoding: base64\n\nZWNobyDDqQo=\n"));
    }
}
