//! Text that was copied from a terminal.

/// The text in lower case and without colours, with plain spaces and with `\n` ending every line.
pub fn plain_lowercase(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find(['[', '\r', '\u{a0}', '\u{1b}']) {
        kept.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some(after) = after_escape(rest) {
            kept.truncate(kept.strip_suffix("^[").unwrap_or(&kept).len());
            rest = after;
            continue;
        }
        let mut characters = rest.chars();
        match characters.next() {
            // A progress bar redraws itself after a bare carriage return.
            Some('\r') if !characters.as_str().starts_with(['\n', '\r']) => kept.push('\n'),
            Some('\u{a0}') => kept.push(' '),
            Some('[') => kept.push('['),
            _ => {}
        }
        rest = characters.as_str();
    }
    kept.push_str(rest);
    kept.make_ascii_lowercase();
    kept
}

/// Each line with its number, but for those too long to be a row of any program's table.
pub fn short_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| line.len() <= 1 << 16)
}

/// The text inside a Markdown code block, if that is all there is, on the same lines.
pub(super) fn without_fence(text: String) -> String {
    let inner = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let inner = inner.and_then(|inner| inner.get(inner.find('\n')?..));
    inner.map(String::from).unwrap_or(text)
}

/// What follows a control sequence. A paste often loses the escape byte of a colour.
fn after_escape(text: &str) -> Option<&str> {
    let is_argument = |c: char| c.is_ascii_digit() || c == ';';
    if let Some(body) = text.strip_prefix("\u{1b}[") {
        return body.trim_start_matches(is_argument).strip_prefix(char::is_alphabetic);
    }
    let body = text.strip_prefix('[').filter(|body| body.starts_with(is_argument))?;
    body.trim_start_matches(is_argument).strip_prefix('m')
}

#[cfg(test)]
mod tests {
    use super::plain_lowercase;

    #[test]
    fn colours_go_with_or_without_their_escape_byte() {
        assert_eq!(
            plain_lowercase("\u{1b}[4mGPU0[0m ^[[1;32mok [1,0] [mix]"),
            "gpu0 ok [1,0] [mix]"
        );
    }

    #[test]
    fn every_kind_of_line_end_becomes_one_newline() {
        assert_eq!(plain_lowercase("a\r\nb\rc\r\r\nd\u{a0}e"), "a\nb\nc\nd e");
    }
}
