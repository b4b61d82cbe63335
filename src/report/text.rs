//! Numbers, tables and paragraphs for a terminal of 100 columns.

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};

pub use crate::study::words::{dollars, figure, percent};

const WIDTH: usize = 100;

/// Aligned columns. Those that hold figures are set to the right.
pub fn table<S: AsRef<str>>(header: &[S], rows: &[Vec<String>]) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH as u16);
    table.set_header(header.iter().map(AsRef::as_ref));
    table.add_rows(
        rows.iter().map(|row| row.iter().map(|cell| cell.replace(char::is_control, " "))),
    );
    let is_figure =
        |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit() || "$<>-+".contains(c));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        let cells = || rows.iter().filter_map(|row| row.get(index)).filter(|cell| !cell.is_empty());
        if index > 0 && 2 * cells().filter(|cell| is_figure(cell)).count() > cells().count() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

/// Text wrapped under a hanging `lead`, such as a bullet.
pub fn paragraph(lead: &str, text: &str) -> String {
    let indent = " ".repeat(lead.chars().count());
    let options = textwrap::Options::new(WIDTH).initial_indent(lead).subsequent_indent(&indent);
    let options = options
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .word_separator(textwrap::WordSeparator::AsciiSpace);
    textwrap::fill(&text.replace(char::is_control, " "), options) + "\n"
}

/// A bar for a share, `width` characters long at most.
pub fn bar(share: f64, width: usize) -> String {
    "█".repeat((share.clamp(0.0, 1.0) * width as f64).round() as usize)
}
