//! Finds the libraries and programs that pip installed, as the wheel's extras do.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Names the interpreter to ask first. The Python package sets it to its own.
const VARIABLE: &str = "ENDOLAKE_PYTHON";
/// Prints a package's folder, without the time that importing it takes. The working folder is not searched.
const FIND_PACKAGE: &str = "import sys; sys.path[:] = filter(None, sys.path); import importlib.util; \
     print(importlib.util.find_spec(sys.argv[1]).submodule_search_locations[0])";

/// The folder of a Python package, in each interpreter that has it.
pub fn package_folders(package: &str) -> impl Iterator<Item = PathBuf> {
    // The one beside this program serves a virtual environment that is not activated.
    let beside = env::current_exe().and_then(|program| program.canonicalize());
    let interpreters = [
        env::var_os(VARIABLE).map(PathBuf::from),
        Some("python3".into()),
        Some("python".into()),
        beside.ok().map(|program| program.with_file_name("python3")),
    ];
    interpreters.into_iter().flatten().filter_map(move |python| {
        let output =
            Command::new(python).args(["-c", FIND_PACKAGE, package]).stdin(Stdio::null()).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    })
}

/// The last, by name, of the files in `folder` whose name is wanted.
pub fn file_in(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Option<PathBuf> {
    let names = folder.read_dir().ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    Some(folder.join(names.filter(|name| is_wanted(name)).max()?))
}
