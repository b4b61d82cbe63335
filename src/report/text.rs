//! Numbers, tables and paragraphs for a terminal of 100 columns.

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};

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

/// At least three significant figures, with commas between thousands.
pub fn figure(value: f64) -> String {
    let decimals =
        if value == 0.0 { 0 } else { (2 - value.abs().log10().floor() as i32).clamp(0, 6) };
    let digits = format!("{:.*}", decimals as usize, value.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}{fraction}", if value < 0.0 { "-" } else { "" }, groups.join(","))
}

pub fn dollars(value: f64) -> String {
    if value < 100.0 { format!("${value:.2}") } else { format!("${}", figure(value)) }
}

/// A share near an end is not rounded onto it.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        points if points > 0.0 && points < 0.1 => "<0.1%".into(),
        points if points > 99.9 && points < 100.0 => ">99.9%".into(),
        points if points > 0.0 && points < 10.0 || points > 99.0 && points < 100.0 => {
            format!("{points:.1}%")
        }
        points => format!("{points:.0}%"),
    }
}

/// A bar for a share, `width` characters long at most.
pub fn bar(share: f64, width: usize) -> String {
    "█".repeat((share.clamp(0.0, 1.0) * width as f64).round() as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_and_group_thousands() {
        assert_eq!(
            [0.01234, 12.27, 953.88, 68_677.2].map(figure),
            ["0.0123", "12.3", "954", "68,677"]
        );
    }

    #[test]
    fn a_rare_event_is_not_shown_as_impossible() {
        assert_eq!(
            [0.0, 0.0004, 0.5, 0.9996, 1.0].map(percent),
            ["0%", "<0.1%", "50%", ">99.9%", "100%"]
        );
    }
}
