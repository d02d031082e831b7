//! Rows of cells, for a terminal or for Markdown. Cells are escaped here.

use super::escape;
use super::text::DIM;

pub struct Table {
    pub heading: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Indented and aligned, without the columns that are empty in every row.
    pub fn text(&self) -> String {
        let heading: Vec<String> = self.heading.iter().map(ToString::to_string).collect();
        let rows: Vec<Vec<String>> =
            self.rows.iter().map(|row| row.iter().map(|cell| escape::line(cell)).collect()).collect();
        let widest =
            |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
        let widths: Vec<_> = heading
            .iter()
            .enumerate()
            .map(|(column, title)| widest(column).filter(|it| *it > 0).map(|it| it.max(title.len())))
            .collect();
        let line = |row: &[String]| {
            let cells = row.iter().zip(&widths).filter_map(|(cell, width)| Some(format!("  {cell:0$}", (*width)?)));
            cells.collect::<String>().trim_end().to_owned()
        };
        let body: String = rows.iter().map(|row| line(row) + "\n").collect();
        if body.is_empty() { body } else { format!("{DIM}{}{DIM:#}\n{body}", line(&heading)) }
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let body: String =
            self.rows.iter().map(|row| line(row.iter().map(|cell| escape::prose(cell)).collect())).collect();
        if body.is_empty() {
            body
        } else {
            format!("| {} |\n|{}\n{body}", self.heading.join(" | "), "---|".repeat(self.heading.len()))
        }
    }
}
