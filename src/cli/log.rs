//! `endolake log`

use anyhow::{Result, bail};
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Artifact, Lake, Pointer, split_reference};
use serde_json::{Value, json};

use super::output::{Format, print_rows};
use super::{Context, Outcome};

/// Show what each name has pointed to, or all that went into one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake log                    the latest changes
  endolake log test               the lineage of what is named `test`
  endolake log test@3fa9 --format json")]
pub struct Args {
    /// NAME, or NAME@ID for an older version
    name: Option<String>,
    /// The most changes to show
    #[arg(short = 'n', long, default_value_t = 50, conflicts_with = "name")]
    limit: usize,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let lake = context.open_lake()?;
    let mut pointers = lake.all_pointers()?;
    let unshown = [kind::LISTING, kind::RUN, kind::VERDICT, kind::REFERENCE];
    pointers.retain(|pointer| unshown.iter().all(|kind| pointer.kind != *kind));
    pointers.sort_by(|a, b| b.named_at.cmp(&a.named_at));
    let change = |Pointer { named_at, kind, name, version, artifact, .. }: &Pointer| json!({"named_at": named_at, "kind": kind, "name": name, "version": version, "id": artifact});
    let rows = match &args.name {
        Some(reference) => lineage(&lake, &pointers, reference, context.format)?,
        None => pointers.iter().take(args.limit).map(change).collect(),
    };
    print_rows(context.format, &rows)?;
    Ok(Outcome::Passed)
}

/// `pointers` has the newest first.
fn lineage(lake: &Lake, pointers: &[Pointer], reference: &str, format: Format) -> Result<Vec<Value>> {
    let (name, id) = split_reference(reference);
    let mut roots: Vec<Artifact> = Vec::new();
    for pointer in pointers
        .iter()
        .filter(|pointer| pointer.name == name && pointer.artifact.starts_with(id.unwrap_or("")))
    {
        if roots.iter().all(|root| root.recipe.kind != pointer.kind) {
            roots.push(lake.artifact(&pointer.artifact)?);
        }
    }
    if roots.is_empty() {
        let names = std::collections::BTreeSet::from_iter(pointers.iter().map(|pointer| &pointer.name));
        bail!("nothing in the lake is named `{reference}`. {}", text::suggest(name, names));
    }
    let artifacts = lake.lineage(roots)?;
    let row = |Artifact { id, recipe, created_at, program_version, .. }: &Artifact| {
        let name = pointers.iter().find(|pointer| pointer.artifact == *id).map(|pointer| &pointer.name);
        let mut row = json!({"kind": recipe.kind, "name": name, "id": id, "created_at": created_at});
        if format == Format::Json {
            (row["program_version"], row["inputs"]) = (json!(program_version), json!(recipe.inputs));
            row["settings"] = recipe.settings.clone();
        } else {
            let stored =
                recipe.inputs.iter().filter(|(_, input)| artifacts.iter().any(|other| other.id == **input));
            row["made_from"] = stored
                .map(|(role, input)| format!("{role} {}", &input[..6]))
                .collect::<Vec<_>>()
                .join(", ")
                .into();
        }
        row
    };
    Ok(artifacts.iter().map(row).collect())
}
