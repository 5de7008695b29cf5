//! Embeds every file in `schemas/`, so that adding a table takes one file.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=schemas");
    let mut entries = Vec::new();
    for entry in fs::read_dir("schemas")? {
        let path = entry?.path();
        let file_name = path.file_name().and_then(|name| name.to_str());
        if let Some(table) = file_name.and_then(|name| name.strip_suffix(".toml")) {
            entries.push(format!("({table:?}, {:?})", fs::read_to_string(&path)?));
        }
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("schemas.rs"), format!("&[{}]", entries.join(",\n")))
}
