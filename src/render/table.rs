//! Rows of cells, for a terminal or for Markdown. Cells are escaped here.

use anstyle::Style;

use super::escape;

const HEADING: Style = Style::new().dimmed();

pub struct Table {
    pub heading: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// The heading and the rows, without the columns that are empty in every row.
    fn lines(&self, escape: fn(&str) -> String) -> (Vec<String>, Vec<Vec<String>>) {
        let used = |column: usize| self.rows.iter().any(|row| row.get(column).is_some_and(|cell| !cell.is_empty()));
        let columns: Vec<usize> = (0..self.heading.len()).filter(|column| used(*column)).collect();
        let heading = columns.iter().filter_map(|column| self.heading.get(*column)).map(ToString::to_string);
        let cells = |row: &Vec<String>| columns.iter().filter_map(|column| Some(escape(row.get(*column)?))).collect();
        (heading.collect(), self.rows.iter().map(cells).collect())
    }

    /// Indented and aligned.
    pub fn text(&self) -> String {
        let (heading, rows) = self.lines(escape::line);
        let widest = |column: usize| {
            rows.iter().chain([&heading]).filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
        };
        let widths: Vec<usize> = (0..heading.len()).filter_map(widest).collect();
        let line = |row: &[String]| {
            let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}"));
            cells.collect::<String>().trim_end().to_owned()
        };
        let body: String = rows.iter().map(|row| line(row) + "\n").collect();
        if body.is_empty() { body } else { format!("{HEADING}{}{HEADING:#}\n{body}", line(&heading)) }
    }

    pub fn markdown(&self) -> String {
        let (heading, rows) = self.lines(escape::prose);
        let line = |cells: &[String]| format!("| {} |\n", cells.join(" | "));
        let body: String = rows.iter().map(|row| line(row)).collect();
        if body.is_empty() { body } else { format!("{}|{}\n{body}", line(&heading), "---|".repeat(heading.len())) }
    }
}
