//! Bytes as editors save them, to text with `\n` line ends.

use super::limits::FILE_BYTES;
use super::source::Text;
use super::tree::Span;
use crate::diagnostic::{Diagnostic, Location};

/// Reads UTF-8, UTF-16 and UTF-32, told apart as YAML says: by a byte order mark, or by the first zero bytes.
pub fn decode(name: &str, bytes: &[u8]) -> Result<Text, Diagnostic> {
    if bytes.len() > FILE_BYTES {
        return Err(Diagnostic::error(format!("the file is over the limit of {} MiB", FILE_BYTES >> 20))
            .at(Location::whole_file(name))
            .hint("check that this is the right file; pools can share settings through `worker.defaults`"));
    }
    let (encoding, decoded) = match bytes {
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, 1..=0x7F, ..] => ("UTF-32", utf32(bytes, u32::from_be_bytes)),
        [0xFF, 0xFE, 0, 0, ..] | [1..=0x7F, 0, 0, 0, ..] => ("UTF-32", utf32(bytes, u32::from_le_bytes)),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => ("UTF-16", utf16(bytes, u16::from_be_bytes)),
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => ("UTF-16", utf16(bytes, u16::from_le_bytes)),
        _ => ("UTF-8", utf8(bytes)),
    };
    let text = match decoded {
        Ok(text) => Text::new(name, normalize(&text)),
        Err(good) => {
            let good = normalize(&good);
            let end = Span { start: good.len(), end: good.len() };
            return Err(Diagnostic::error(format!("the file is not valid {encoding} from here"))
                .at(Text::new(name, good + "\u{FFFD}").locate(end))
                .hint("save it as UTF-8"));
        }
    };
    let is_forbidden = |character: char| character.is_ascii_control() && !matches!(character, '\n' | '\t');
    match text.as_str().char_indices().find(|&(_, character)| is_forbidden(character)) {
        None => Ok(text),
        Some((start, character)) => {
            let what = if character == '\0' { "a NUL byte" } else { "a control character" };
            Err(Diagnostic::error(format!("the file holds {what} (U+{:04X})", u32::from(character)))
                .at(text.locate(Span { start, end: start + 1 }))
                .hint("remove it, and check that this is a text file and was saved whole"))
        }
    }
}

fn normalize(text: &str) -> String {
    text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The whole text, or else the part before the first fault.
type Decoded = Result<String, String>;

fn utf8(bytes: &[u8]) -> Decoded {
    match bytes.utf8_chunks().next() {
        None => Ok(String::new()),
        Some(chunk) if chunk.invalid().is_empty() => Ok(chunk.valid().to_owned()),
        Some(chunk) => Err(chunk.valid().to_owned()),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    gather(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    gather(units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn gather(characters: impl Iterator<Item = Option<char>>, left_over: &[u8]) -> Decoded {
    let mut text = String::new();
    for character in characters {
        match character {
            Some(character) => text.push(character),
            None => return Err(text),
        }
    }
    if left_over.is_empty() { Ok(text) } else { Err(text) }
}
