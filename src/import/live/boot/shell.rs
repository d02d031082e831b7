//! Enough of bash's grammar to find a script's top-level statements, and the words of one that is a plain command.

use std::collections::BTreeMap;

use super::Read;

const UNREADABLE: &str = "one of its scripts has shell syntax that cannot be followed";
const OPERATORS: &str = ";&|<>()";
/// A few lines that each double a value would otherwise fill the memory.
pub const LONGEST_VALUE: usize = 16 * 1024;

#[derive(Default)]
pub struct Statement<'a> {
    /// As written, with any here-documents. It may be only a comment or a blank line.
    pub text: &'a str,
    /// With their quotes. Here-documents and comments are left out.
    pub words: Vec<&'a str>,
    /// It has an operator or a keyword, and so is more than one command with arguments.
    pub compound: bool,
}

/// The variables whose values the text alone gives.
pub type Variables = BTreeMap<String, String>;

pub fn statements(script: &str) -> Read<Vec<Statement<'_>>> {
    let (mut all, mut current, mut start, mut rest) = (Vec::new(), Statement::default(), script, script);
    let (mut open, mut documents) = (Vec::new(), Vec::new());
    let (mut at_command, mut goes_on) = (true, false);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if rest.starts_with("\\\n") {
            length = 2;
        } else if first == '#' {
            length = rest.find('\n').unwrap_or(rest.len());
        } else if first == '\n' {
            for (end, strips_tabs) in std::mem::take(&mut documents) {
                length += document_length(&rest[length..], end, strips_tabs)?;
            }
            at_command = true;
        } else if rest.starts_with("<<<") {
            (length, current.compound) = (3, true);
        } else if let Some(after) = rest.strip_prefix("<<") {
            let end = after.strip_prefix('-').unwrap_or(after).trim_start_matches([' ', '\t']);
            let (end, others) = end.split_at(word_length(end)?);
            documents.push((end, after.starts_with('-')));
            (length, current.compound) = (rest.len() - others.len(), true);
        } else if OPERATORS.contains(first) {
            match first {
                '(' => open.push(")"),
                // In a `case`, it ends a pattern.
                ')' if open.last() == Some(&")") => drop(open.pop()),
                _ => {}
            }
            goes_on = first == '|' || rest.starts_with("&&");
            length += usize::from(rest.starts_with("&&"));
            (at_command, current.compound) = (!matches!(first, '<' | '>'), true);
        } else if !matches!(first, ' ' | '\t') {
            length = word_length(rest)?;
            let word = &rest[..length];
            let closer = closer(word).filter(|_| at_command || word == "{");
            if at_command && open.last() == Some(&word) {
                open.pop();
            }
            open.extend(closer);
            current.compound |= closer.is_some();
            at_command =
                word == "{" || at_command && "if then elif else while until do !".split(' ').any(|it| it == word);
            goes_on = false;
            current.words.push(word);
        }
        rest = &rest[length..];
        if rest.is_empty() || (first == '\n' && open.is_empty() && !goes_on) {
            all.push(Statement { text: &start[..start.len() - rest.len()], ..std::mem::take(&mut current) });
            start = rest;
        }
    }
    if open.is_empty() && documents.is_empty() && !goes_on { Ok(all) } else { Err(UNREADABLE.into()) }
}

fn closer(keyword: &str) -> Option<&'static str> {
    match keyword {
        "if" => Some("fi"),
        "case" => Some("esac"),
        "for" | "while" | "until" | "select" => Some("done"),
        "{" => Some("}"),
        _ => None,
    }
}

fn document_length(text: &str, end: &str, strips_tabs: bool) -> Read<usize> {
    let (end, mut length) = (end.replace(['\'', '"', '\\'], ""), 0);
    for line in text.split_inclusive('\n') {
        length += line.len();
        let line = if strips_tabs { line.trim_start_matches('\t') } else { line };
        if line.trim_end_matches('\n') == end {
            return Ok(length);
        }
    }
    Err(UNREADABLE.into())
}

fn word_length(text: &str) -> Read<usize> {
    let (mut open, mut characters) = (Vec::new(), text.char_indices().peekable());
    while let Some((at, character)) = characters.next() {
        match (open.last().copied(), character) {
            (Some(end), _) if end == character => drop(open.pop()),
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (Some('`'), _) => {}
            (_, '`') => open.push('`'),
            (_, '$') => match characters.next_if(|(_, next)| matches!(next, '(' | '{')) {
                Some((_, '(')) => open.push(')'),
                Some(_) => open.push('}'),
                None => {}
            },
            (Some('"'), _) => {}
            (_, '\'' | '"') => open.push(character),
            (Some(')'), '(') => open.push(')'),
            (None, _) if matches!(character, ' ' | '\t' | '\n') || OPERATORS.contains(character) => return Ok(at),
            _ => {}
        }
    }
    if open.is_empty() { Ok(text.len()) } else { Err(UNREADABLE.into()) }
}

pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Whether `name` is in `text`, and not as part of a longer name.
pub fn mentions(text: &str, name: &str) -> bool {
    text.split(|it| !is_name_character(it)).any(|word| word == name)
}

/// The arguments that a word stands for. `None` if only the running script can tell.
pub fn expand(word: &str, variables: &Variables, splits: bool) -> Option<Vec<String>> {
    let (mut fields, mut field, mut quote, mut rest) = (Vec::new(), None::<String>, None, word);
    while let Some(first) = rest.chars().next() {
        rest = &rest[first.len_utf8()..];
        match (quote, first) {
            (Some(end), _) if end == first => quote = None,
            (None, '\'' | '"') => {
                quote = Some(first);
                field.get_or_insert_default();
            }
            (None | Some('"'), '\\') => {
                let next = rest.chars().next()?;
                rest = &rest[next.len_utf8()..];
                if quote.is_some() && !"$`\"\\\n".contains(next) {
                    field.get_or_insert_default().push('\\');
                }
                if next != '\n' {
                    field.get_or_insert_default().push(next);
                }
            }
            (None | Some('"'), '$') => {
                let name;
                (name, rest) = match rest.strip_prefix('{') {
                    Some(braced) => braced.split_once('}')?,
                    None => rest.split_at(rest.find(|it| !is_name_character(it)).unwrap_or(rest.len())),
                };
                for character in variables.get(name)?.chars() {
                    if splits && quote.is_none() && character.is_ascii_whitespace() {
                        fields.extend(field.take());
                    } else {
                        field.get_or_insert_default().push(character);
                    }
                }
            }
            (None | Some('"'), '`') | (None, '*' | '?' | '[' | '{' | '~') => return None,
            _ => field.get_or_insert_default().push(first),
        }
        if fields.len() > LONGEST_VALUE || field.as_ref().is_some_and(|it| it.len() > LONGEST_VALUE) {
            return None;
        }
    }
    fields.extend(field);
    Some(fields)
}

pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: String,
    pub exported: bool,
}

impl<'a> Statement<'a> {
    /// If it does nothing but give one variable a value that is known.
    pub fn assignment(&self, variables: &Variables) -> Option<Assignment<'a>> {
        let (["export", word] | [word]) = self.words[..] else { return None };
        let (name, value) = word.split_once('=').filter(|(name, _)| name.chars().all(is_name_character))?;
        let value = expand(value, variables, false).filter(|_| !self.compound)?.concat();
        Some(Assignment { name, value, exported: self.words.len() == 2 })
    }

    /// Forgets the variables that it may change.
    pub fn forget(&self, variables: &mut Variables) {
        if self.words.iter().any(|word| matches!(*word, "source" | "." | "eval")) {
            variables.clear();
        }
        for word in &self.words {
            variables.remove(
                word.trim_start_matches(['"', '\'']).split(|it| !is_name_character(it)).next().unwrap_or_default(),
            );
        }
    }

    /// Whether it does nothing that matters once the script around it is gone.
    pub fn is_idle(&self) -> bool {
        self.words.is_empty() || (self.words[0] == "set" && !self.compound)
    }

    /// Whether all it does is to tell a CloudFormation stack that the instance is up.
    pub fn is_signal(&self) -> bool {
        let is_alone =
            !self.compound || self.text.split_once(['|', '&', ';']).is_some_and(|it| it.1.trim() == "| true");
        is_alone && self.words.first().is_some_and(|command| command.rsplit('/').next() == Some("cfn-signal"))
    }
}
