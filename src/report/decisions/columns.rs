//! Tables whose columns show only where they have something to say.

use crate::report::text::table;

type Cell<'a, Row> = Box<dyn Fn(&Row) -> Option<String> + 'a>;

pub struct Column<'a, Row> {
    title: String,
    cell: Cell<'a, Row>,
}

impl<'a, Row> Column<'a, Row> {
    pub fn new(title: impl Into<String>, cell: impl Fn(&Row) -> Option<String> + 'a) -> Self {
        Self { title: title.into(), cell: Box::new(cell) }
    }
}

pub fn table_of<Row>(rows: &[Row], columns: &[Column<Row>]) -> String {
    let is_used = |column: &&Column<Row>| rows.iter().any(|row| (column.cell)(row).is_some());
    let used: Vec<_> = columns.iter().filter(is_used).collect();
    if used.is_empty() {
        return String::new();
    }
    let cells = |row| used.iter().map(|column| (column.cell)(row).unwrap_or("-".into())).collect();
    let header: Vec<_> = used.iter().map(|column| &column.title).collect();
    table(&header, &rows.iter().map(cells).collect::<Vec<_>>())
}
