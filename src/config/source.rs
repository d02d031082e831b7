//! The text of a file, and the way from a path in its tree back to a line and column.

use super::boot_lines::BootLines;
use super::tree::{Node, Span};
use crate::diagnostic::Location;

/// The bytes between two marks. A mark for each line would cost a file of blank lines many times its size.
const STRIDE: usize = 256;

/// The line and column of an offset.
#[derive(Clone, Copy, Debug)]
struct Mark {
    offset: usize,
    line: usize,
    column: usize,
}

impl Mark {
    fn after(self, character: char) -> Self {
        let (line, column) = if character == '\n' { (self.line + 1, 1) } else { (self.line, self.column + 1) };
        Self { offset: self.offset + character.len_utf8(), line, column }
    }
}

/// Decoded text with `\n` line ends, and that of the bases which were merged under it.
#[derive(Clone, Debug)]
pub struct Text {
    name: String,
    text: String,
    marks: Vec<Mark>,
    boot_lines: std::sync::OnceLock<BootLines>,
    /// Where its spans start. The files of a chain share none.
    start: usize,
    bases: Vec<Text>,
}

impl Text {
    pub fn new(name: &str, text: String) -> Self {
        let mut here = Mark { offset: 0, line: 1, column: 1 };
        let mut marks = vec![here];
        for character in text.chars() {
            here = here.after(character);
            if here.offset >= marks.len() * STRIDE {
                marks.push(here);
            }
        }
        Self { name: name.to_owned(), text, marks, boot_lines: Default::default(), start: 0, bases: Vec::new() }
    }

    /// With spans that follow those of `other` and its bases.
    pub fn after(self, other: &Self) -> Self {
        let last = other.bases.last().unwrap_or(other);
        Self { start: last.start + last.text.len() + 1, ..self }
    }

    /// Adds a base that was placed [`Self::after`] this.
    pub fn push(&mut self, base: Self) {
        self.bases.push(base);
    }

    /// The span of these bytes of [`Self::as_str`].
    pub fn span(&self, bytes: std::ops::Range<usize>) -> Span {
        Span { start: self.start + bytes.start, end: self.start + bytes.end }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the value under these keys and indexes was written, or else its nearest parent.
    pub fn locate_steps(&self, root: &Node, steps: impl IntoIterator<Item = impl AsRef<str>>) -> Location {
        follow(root, steps).span.map_or_else(|| Location::whole_file(&self.name), |span| self.locate(span))
    }

    /// How many bases down the chain the span is written.
    pub fn depth(&self, span: Span) -> usize {
        self.bases.partition_point(|base| base.start <= span.start)
    }

    pub fn locate(&self, span: Span) -> Location {
        let file = self.bases.iter().rfind(|base| base.start <= span.start).unwrap_or(self);
        let [start, end] = [span.start, span.end].map(|offset| offset.saturating_sub(file.start));
        file.locate_own(Span { start, end })
    }

    fn locate_own(&self, span: Span) -> Location {
        let index = self.marks.partition_point(|mark| mark.offset <= span.start).saturating_sub(1);
        let (Some(mark), Some((before, after))) = (self.marks.get(index), self.text.split_at_checked(span.start))
        else {
            return Location::whole_file(&self.name);
        };
        let Mark { line, column, .. } = before.get(mark.offset..).unwrap_or_default().chars().fold(*mark, Mark::after);
        let head: Vec<char> = before.chars().rev().take(Location::CONTEXT.min(column - 1)).collect();
        let tail: String = after.chars().take_while(|&character| character != '\n').take(Location::CONTEXT).collect();
        let length = span.end.saturating_sub(span.start);
        Location {
            file: self.name.clone(),
            line,
            column,
            width: tail.char_indices().take_while(|&(offset, _)| offset < length).count().max(1),
            source_line: head.into_iter().rev().chain(tail.chars()).collect(),
            boot_text: self.boot_lines.get_or_init(|| BootLines::of(&self.text)).near(line),
        }
    }
}

/// How far a path leads into a tree.
pub struct Reached<'a> {
    /// `None` when only a parent exists.
    pub node: Option<&'a Node>,
    /// Of the deepest part that exists; `None` at the root.
    pub span: Option<Span>,
}

/// Follows map keys and list indexes.
pub fn follow(root: &Node, steps: impl IntoIterator<Item = impl AsRef<str>>) -> Reached<'_> {
    let (mut node, mut span) = (root, None);
    for step in steps {
        let step = step.as_ref();
        if let Some(entry) = node.entry(step) {
            (node, span) = (&entry.value, Some(entry.focus()));
        } else if let Some(item) = step.parse().ok().and_then(|index: usize| node.items().get(index)) {
            (node, span) = (item, Some(item.span));
        } else {
            return Reached { node: None, span };
        }
    }
    Reached { node: Some(node), span }
}

/// The steps of a path such as `worker.nodePools[2].name`.
pub fn steps(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.', '[', ']']).filter(|step| !step.is_empty())
}
