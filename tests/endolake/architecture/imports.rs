//! Which file of a crate uses which, read from source that rustfmt has laid out.
//!
//! A file uses the one that defines an item it names, whatever re-exports lie between. `mod x;`, a re-export itself and
//! test modules are no uses. Nor is a call of a method, whose type only the compiler knows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// For each file, the files that it uses and their items. Paths start below `src`, as in `table/mod.rs`.
pub type FileGraph = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

type Pattern = LazyLock<Regex>;

/// Comments and literals. A string that holds just a path, as in serde's attributes, is the group.
static NO_CODE: Pattern = Pattern::new(|| {
    let literals = r###"\bb?r##".*?"##|\bb?r#".*?"#|\bb?r".*?"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'"###;
    Regex::new(&format!(r#"(?s)//[^\n]*|/\*.*?\*/|"(\w+(?:::\w+)+)"|{literals}"#)).unwrap()
});
/// Its attributes, its name, and its code if that is inline.
static MODULE: Pattern =
    Pattern::new(|| Regex::new(r"(?m)^((?:#\[.*\n)*)(?:pub\S* )?mod (\w+)(?:;| \{(\n(?s).*?)^\})").unwrap());
static USE: Pattern = Pattern::new(|| Regex::new(r"(pub(?:\([^)]*\))? )?\buse ([^;]+);").unwrap());
static DEFINITION: Pattern = Pattern::new(|| {
    Regex::new(r"(?m)^(?:\S+ )*?(?:fn|struct|enum|trait|type|static|const(?: fn)?) (\w+)").unwrap()
});
/// The group is a path. The rest passes over fields and methods.
static PATH: Pattern = Pattern::new(|| Regex::new(r"\.\.|\.\w+|\bfn \w+|(\w+(?:::\w+)*)").unwrap());

struct Module {
    file: String,
    defined: BTreeSet<String>,
    imports: Vec<Import>,
    /// The paths that its code names.
    named: BTreeSet<String>,
}

struct Import {
    /// `*` for a glob.
    name: String,
    path: String,
}

/// Modules by their paths, from `crate` on.
#[derive(Default)]
struct Crate(BTreeMap<String, Module>);

pub fn file_graph(src: &Path) -> FileGraph {
    let mut all = Crate::default();
    all.read(src, "crate", "lib.rs");
    let mut graph = FileGraph::new();
    for (name, module) in &all.0 {
        let used = graph.entry(module.file.clone()).or_default();
        for (file, item) in module.named.iter().flat_map(|path| all.resolve(name, path, &[])) {
            if file != module.file {
                used.entry(file.to_owned()).or_default().insert(item);
            }
        }
    }
    graph
}

impl Crate {
    fn read(&mut self, src: &Path, module: &str, file: &str) {
        let source = fs::read_to_string(src.join(file)).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.add(src, module, file, &NO_CODE.replace_all(&source, " $1 "));
    }

    fn add(&mut self, src: &Path, module: &str, file: &str, code: &str) {
        for found in MODULE.captures_iter(code) {
            let child = format!("{module}::{}", &found[2]);
            let stem = child["crate::".len()..].replace("::", "/");
            match found.get(3) {
                _ if found[1].contains("cfg(test)") || found[1].contains("cfg(all(test") => {}
                Some(inline) => self.add(src, &child, file, &inline.as_str().replace("\n    ", "\n")),
                None if src.join(&stem).join("mod.rs").exists() => {
                    self.read(src, &child, &(stem + "/mod.rs"))
                }
                None => self.read(src, &child, &(stem + ".rs")),
            }
        }
        let code = MODULE.replace_all(code, "");
        let groups = |pattern: &Regex| -> BTreeSet<String> {
            let code = USE.replace_all(&code, "");
            pattern.captures_iter(&code).filter_map(|found| Some(found.get(1)?.as_str().to_owned())).collect()
        };
        let (defined, mut named, mut imports) = (groups(&DEFINITION), groups(&PATH), Vec::new());
        for found in USE.captures_iter(&code) {
            for import in flatten(&found[2]) {
                // A trait, or a constant in a format string, is used without showing in the code.
                if found.get(1).is_none() && !import.name.starts_with(char::is_lowercase) {
                    named.insert(import.path.clone());
                }
                imports.push(import);
            }
        }
        self.0.insert(module.to_owned(), Module { file: file.to_owned(), defined, imports, named });
    }

    /// The file and name of each item that `path` may mean in `module`. `through` are the imports that led here.
    fn resolve(&self, module: &str, path: &str, through: &[&Import]) -> Vec<(&str, String)> {
        let (name, rest) = path.split_at(path.find("::").unwrap_or(path.len()));
        let next = match name {
            "crate" => name.to_owned(),
            "self" => module.to_owned(),
            "super" => module.rsplit_once("::").unwrap_or_default().0.to_owned(),
            _ => format!("{module}::{name}"),
        };
        let is_module = self.0.contains_key(&next);
        if is_module && !rest.is_empty() {
            return self.resolve(&next, &rest[2..], through);
        }
        let Module { file, defined, imports, .. } = &self.0[module];
        let is_imported = name != "*" && imports.iter().any(|import| import.name == name);
        let is_known = is_module || is_imported || defined.contains(name);
        let mut found = Vec::new();
        for import in
            imports.iter().filter(|import| !through.iter().any(|other| std::ptr::eq(*other, *import)))
        {
            let target = match import.path.strip_suffix('*') {
                Some(prefix) if !is_known => format!("{prefix}{path}"),
                None if import.name == name => format!("{}{rest}", import.path),
                _ => continue,
            };
            found.extend(self.resolve(module, &target, &[through, &[import]].concat()));
        }
        // What is nowhere else was made here by a macro, unless a glob only guessed at this module.
        let is_guess = through.iter().any(|import| import.name == "*");
        if defined.contains(name) || !(is_known || is_guess) && found.is_empty() {
            found.push((file, name.to_owned()));
        }
        found
    }
}

/// The leaves of a `use` tree.
fn flatten(tree: &str) -> Vec<Import> {
    let (mut prefixes, mut imports) = (Vec::new(), Vec::new());
    for part in tree.split_inclusive(['{', ',', '}']) {
        let text = part.trim_end_matches(['{', ',', '}']).trim();
        if part.ends_with('{') {
            prefixes.push(text);
        } else if !text.is_empty() {
            let (path, alias) =
                text.split_once(" as ").map_or((text, None), |(path, alias)| (path, Some(alias)));
            let path = (prefixes.concat() + path).trim_end_matches("::self").to_owned();
            imports.push(Import { name: alias.or(path.rsplit("::").next()).unwrap().to_owned(), path });
        }
        if part.ends_with('}') {
            prefixes.pop();
        }
    }
    imports
}
