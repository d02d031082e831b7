//! User data as cloud-init and nodeadm take it apart.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mailparse::{MailHeader, MailHeaderMap};

use super::Read;

const BOOTHOOK: &str = "it has a boothook, which runs earlier than preBootstrapCommands, and at every boot";

pub enum Part {
    Script(String),
    CloudConfig(String),
    NodeConfig(String),
}

/// Scripts come in the order in which they run.
pub fn split(text: &str) -> Read<Vec<Part>> {
    let (headers, body) = entity(text)?;
    let kind = mailparse::parse_content_type(&headers.get_first_value("Content-Type").unwrap_or_default());
    let Some(boundary) = kind.params.get("boundary").filter(|_| kind.mimetype.starts_with("multipart/")) else {
        return Ok(vec![by_content(text.to_owned())?]);
    };
    let (mut named, mut parts) = (Vec::new(), Vec::new());
    for (index, text) in between(body, boundary).iter().enumerate() {
        let (headers, body) = entity(text)?;
        let body = decoded(&headers, body)?;
        let kind = mailparse::parse_content_type(&headers.get_first_value("Content-Type").unwrap_or_default());
        let part = match kind.mimetype.as_str() {
            _ if body.trim().is_empty() => continue,
            "application/node.eks.aws" => Part::NodeConfig(body),
            "text/cloud-config" => Part::CloudConfig(body),
            "text/x-shellscript" if !body.starts_with("#cloud-") && !body.starts_with("## template") => {
                Part::Script(body)
            }
            "text/x-shellscript" | "text/plain" if body.starts_with('#') => by_content(body)?,
            "text/cloud-boothook" => return Err(BOOTHOOK.into()),
            _ => return Err("it has a MIME part that is not a script, a cloud-config or a NodeConfig".into()),
        };
        if matches!(part, Part::Script(_)) {
            let disposition = headers.get_first_value("Content-Disposition").unwrap_or_default();
            let name = mailparse::parse_content_disposition(&disposition).params.remove("filename");
            named.push((name.unwrap_or_else(|| format!("part-{:03}", index + 1)), part));
        } else {
            parts.push(part);
        }
    }
    // cloud-init saves each script under its name, and runs the folder.
    named.sort_by(|one, other| one.0.cmp(&other.0));
    if named.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err("two of its scripts have one file name".into());
    }
    if !named.is_empty() && parts.iter().any(|part| matches!(part, Part::CloudConfig(_))) {
        return Err("it has both scripts and a cloud-config".into());
    }
    Ok(named.into_iter().map(|(_, script)| script).chain(parts).collect())
}

fn by_content(text: String) -> Read<Part> {
    match &text {
        it if it.starts_with("#!") => Ok(Part::Script(text)),
        it if it.starts_with("#cloud-boothook") => Err(BOOTHOOK.into()),
        it if it.lines().next().map(str::trim_end) == Some("#cloud-config") => Ok(Part::CloudConfig(text)),
        it if it.contains("node.eks.aws/") => Ok(Part::NodeConfig(text)),
        _ => Err("it is in no format that EKS's images read".into()),
    }
}

/// The headers end at the first line that is none. EKS itself puts no blank line after them.
fn entity(text: &str) -> Read<(Vec<MailHeader<'_>>, &str)> {
    let is_header = |line: &&str| {
        line.starts_with([' ', '\t'])
            || line.split_once(':').is_some_and(|(name, _)| name.bytes().all(|byte| byte.is_ascii_graphic()))
    };
    let lines = text.split_inclusive('\n');
    let length = if text.starts_with([' ', '\t']) { 0 } else { lines.take_while(is_header).map(str::len).sum() };
    let (head, body) = text.split_at(length);
    let (headers, _) = mailparse::parse_headers(head.as_bytes()).map_err(|_| "its MIME headers cannot be read")?;
    Ok((headers, body.strip_prefix('\n').or(body.strip_prefix("\r\n")).unwrap_or(body)))
}

fn between(body: &str, boundary: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for line in body.split_inclusive('\n') {
        match line.trim_end().strip_prefix("--").and_then(|rest| rest.strip_prefix(boundary)) {
            Some(end @ ("" | "--")) => {
                // The line break is the boundary's. Terraform writes CRLF there, after a part whose own lines end in LF.
                parts.last_mut().into_iter().for_each(|part| part.truncate(without_line_break(part).len()));
                if !end.is_empty() {
                    break;
                }
                parts.push(String::new());
            }
            _ => parts.last_mut().into_iter().for_each(|part| part.push_str(line)),
        }
    }
    parts
}

fn without_line_break(text: &str) -> &str {
    text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text)
}

fn decoded(headers: &[MailHeader], body: &str) -> Read<String> {
    match headers.get_first_value("Content-Transfer-Encoding").unwrap_or_default().to_ascii_lowercase().trim() {
        "" | "7bit" | "8bit" | "binary" => Ok(unix_lines(body)),
        "base64" => {
            let bytes = STANDARD.decode(body.split_whitespace().collect::<String>()).ok();
            let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
            Ok(unix_lines(&text.ok_or("it has a MIME part that is not text")?))
        }
        _ => Err("it has a MIME part in an encoding other than base64".into()),
    }
}

/// As cloud-init does, this goes by the first line's ending.
pub fn unix_lines(text: &str) -> String {
    let is_dos = text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
    if is_dos { text.replace("\r\n", "\n") } else { text.to_owned() }
}
