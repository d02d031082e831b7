//! Bytes as editors save them, to text with `\n` line ends.

use super::limits::FILE_BYTES;
use super::source::Text;
use super::tree::Span;
use crate::diagnostic::{Diagnostic, Location};

/// Reads UTF-8, and UTF-16 that starts with a byte order mark.
pub fn decode(name: &str, bytes: &[u8]) -> Result<Text, Diagnostic> {
    if bytes.len() > FILE_BYTES {
        return Err(Diagnostic::error(format!("the file is over the limit of {} MiB", FILE_BYTES >> 20))
            .at(Location::whole_file(name))
            .hint("check that this is the right file; pools can share settings through `worker.defaults`"));
    }
    let (decoded, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = Text::new(name, decoded.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n"));
    if let Some(start) = text.as_str().find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed) {
        return Err(Diagnostic::error(format!("the file is not valid {} from here", encoding.name()))
            .at(text.locate(Span { start, end: start }))
            .hint("save it as UTF-8"));
    }
    let is_forbidden = |character: char| character.is_ascii_control() && !matches!(character, '\n' | '\t');
    match text.as_str().char_indices().find(|&(_, character)| is_forbidden(character)) {
        None => Ok(text),
        Some((start, character)) => {
            // UTF-32, and UTF-16 without its mark, show as NUL bytes.
            let (what, hint) = match character {
                '\0' => ("a NUL byte", "save it as UTF-8, and check that this is a text file and was saved whole"),
                _ => ("a control character", "remove it, and check that this is a text file and was saved whole"),
            };
            Err(Diagnostic::error(format!("the file holds {what} (U+{:04X})", u32::from(character)))
                .at(text.locate(Span { start, end: start + 1 }))
                .hint(hint))
        }
    }
}
