//! Every `runcast` command in the README and the docs runs as written.

mod common;

use std::path::{Path, PathBuf};

use common::Folder;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Every file at or under a path, relative to the project.
fn files_at(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(Path::new(ROOT).join(&path)) {
        Ok(entries) => {
            entries.flat_map(|entry| files_at(path.join(entry.unwrap().file_name()))).collect()
        }
        Err(_) => vec![path],
    }
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = ["README.md", "docs"].into_iter().flat_map(|path| files_at(path.into()));
    let pages = paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .map(|path| Path::new(ROOT).join(path));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

fn commands(page: &str) -> Vec<String> {
    let blocks =
        page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("sh\n"));
    let lines = blocks.map(|block| block.replace("\\\n", " ")).collect::<String>();
    let arguments = lines.lines().filter_map(|line| {
        line.strip_prefix("runcast ").or(line.strip_prefix("cargo run --release -- "))
    });
    arguments.map(str::to_owned).collect()
}

#[test]
fn documented_commands_succeed() {
    let mut count = 0;
    for (_, page) in pages() {
        let folder = Folder::new();
        for example in files_at("examples".into()) {
            folder.write(
                example.to_str().unwrap(),
                std::fs::read(Path::new(ROOT).join(&example)).unwrap(),
            );
        }
        for command in commands(&page) {
            match command.split_once(" > ") {
                Some((command, file)) => folder.write(file.trim(), folder.text(command)),
                None => drop(folder.text(&command)),
            }
            count += 1;
        }
    }
    assert!(count > 20, "only {count} commands were found");
}

#[test]
fn links_between_pages_lead_somewhere() {
    for (path, page) in pages() {
        let targets = page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(path.with_file_name(target).exists(), "{} links to {target}", path.display());
        }
    }
}
