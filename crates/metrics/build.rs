//! Embeds every file in `schemas/` and `sql/`, so that adding a table or a query takes one file.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    embed("schemas", ".toml")?;
    embed("sql", ".sql")
}

/// Writes `<name>.rs`: a slice with the stem and the text of each file of the folder.
fn embed(name: &str, ending: &str) -> io::Result<()> {
    // A link carries the folder into this crate's package. A checkout without links has it two levels up.
    let folder = if Path::new(name).is_dir() { name.into() } else { Path::new("../..").join(name) };
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let file_name = path.file_name().and_then(|name| name.to_str());
        if let Some(stem) = file_name.and_then(|name| name.strip_suffix(ending)) {
            entries.push(format!("({stem:?}, {:?})", fs::read_to_string(&path)?));
        }
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join(format!("{name}.rs")), format!("&[{}]", entries.join(",\n")))
}
