use runcast::files::Table;

use crate::assert_says;

fn lines(text: &str) -> Vec<u64> {
    Table::parse("input", text, &["gpu"]).unwrap().rows().map(|row| row.line()).collect()
}

#[test]
fn a_row_knows_its_line_under_any_line_ends() {
    assert_eq!(lines("gpu,n\nh100,1\n\n\nb200,2\n"), [2, 5]);
    assert_eq!(lines("gpu,n\r\nh100,1\r\n\r\n\r\nb200,2\r\n"), [2, 5]);
    assert_eq!(lines("gpu,n\rh100,1\rb200,2\r"), [2, 3]);
}

#[test]
fn a_row_that_is_commented_out_is_not_read() {
    assert_eq!(lines("# of GPUs,gpu\n# 8,h100\n#1,b200\n"), [3]);
}

#[test]
fn an_open_quote_does_not_swallow_the_rows_below_it() {
    let error = Table::parse("input", "gpu,note\nh100,\"call\nb200,\n", &["gpu"]).unwrap_err();
    assert_says(&error.to_string(), "input:2: has a quote that is never closed");
    assert_eq!(lines("gpu,note\nh100,19\" rack\nb200,\"two\nlines\"\n"), [2, 3]);
}
