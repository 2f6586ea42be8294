//! Tables and sentences that fit a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::terminal::printable;

pub const WIDTH: usize = 100;

/// Columns of figures, and last a column of text, which is shortened to fit.
#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
}

struct Row {
    figures: Vec<String>,
    text: String,
    /// Follows the text, and is never shortened.
    note: String,
}

impl Table {
    /// The last heading is that of the text.
    pub fn new(headings: &[&str]) -> Self {
        let mut table = Self::default();
        if let [figures @ .., text] = headings {
            table.add(figures.iter().map(|it| it.to_string()), text);
        }
        table
    }

    pub fn add(&mut self, figures: impl IntoIterator<Item = String>, text: &str) {
        self.add_with_note(figures, text, String::new());
    }

    pub fn add_with_note(
        &mut self,
        figures: impl IntoIterator<Item = String>,
        text: &str,
        note: String,
    ) {
        self.rows.push(Row { figures: figures.into_iter().collect(), text: printable(text), note });
    }

    pub fn lines(&self, width: usize) -> Vec<String> {
        let columns = self.rows.iter().map(|row| row.figures.len()).max().unwrap_or(0);
        let widest = |column: usize| {
            self.rows.iter().filter_map(|row| row.figures.get(column)).map(|it| it.width()).max()
        };
        let widths: Vec<_> = (0..columns).filter_map(widest).collect();
        let line = |row: &Row| {
            let cells =
                row.figures.iter().zip(&widths).map(|(cell, width)| format!("  {cell:>width$}"));
            let figures = cells.collect::<String>() + " ";
            let text =
                shortened(&row.text, width.saturating_sub(1 + figures.width() + row.note.width()));
            shortened(format!("{figures} {text}{}", row.note).trim_end(), width)
        };
        self.rows.iter().map(line).collect()
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.lines(WIDTH).iter().try_for_each(|line| writeln!(formatter, "{line}"))
    }
}

/// Leaves out the middle, since names often differ only at one end.
pub fn shortened(text: &str, width: usize) -> String {
    fn fitting(letters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits =
            |it: &char| room.checked_sub(it.width().unwrap_or(0)).map(|left| room = left).is_some();
        letters.take_while(fits).collect()
    }
    if text.width() <= width {
        return text.to_owned();
    }
    let end = fitting(text.chars().rev(), width.saturating_sub(1) / 2);
    fitting(text.chars(), width / 2).into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

/// `text` in lines that fit, each after `indent`.
pub fn wrapped(indent: &str, text: &str) -> String {
    let mut lines = Vec::<String>::new();
    for word in printable(text).split(' ').map(|word| shortened(word, WIDTH - indent.len())) {
        match lines.last_mut().filter(|line| line.width() + 1 + word.width() <= WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
