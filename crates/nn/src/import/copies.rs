//! Finds the networks in a checkpoint, under any nesting and prefix, and chooses one.

use anyhow::{Result, bail, ensure};

use super::foreign;
use super::layouts::{LAYOUTS, Layout};
use super::saved::Saved;

/// What `DataParallel`, `torch.compile` and training scripts put around the one network that they train.
const WRAPPERS: [&str; 6] = ["state_dict", "model_state_dict", "model", "net", "module", "_orig_mod"];

pub struct Copy {
    /// What stands before the names of the backbone: nothing, or keys that each end in a dot.
    pub prefix: String,
    pub layout: &'static Layout,
    pub is_averaged: bool,
    /// Every tensor that does not belong to another copy.
    pub names: Vec<String>,
}

impl Copy {
    pub fn is_only_wrapped(&self) -> bool {
        self.prefix.split_terminator('.').all(|key| WRAPPERS.contains(&key))
    }
}

/// A name without the wrappers at its start.
pub fn unwrapped(name: &str) -> &str {
    name.split_once('.').filter(|(key, _)| WRAPPERS.contains(key)).map_or(name, |(_, rest)| unwrapped(rest))
}

fn is_averaged(name: &str) -> bool {
    let name = name.to_lowercase();
    let has = |is_it: fn(&str) -> bool| name.split(['.', '_', '-']).any(is_it);
    has(|word| ["ema", "emamodel", "emacallback"].contains(&word))
        && !has(|word| ["no", "non", "without"].contains(&word))
}

fn shown(prefix: &str) -> String {
    if prefix.is_empty() {
        "`.` (the top level)".to_owned()
    } else {
        format!("`{}`", prefix.trim_end_matches('.'))
    }
}

fn all_in(saved: &Saved) -> Vec<Copy> {
    let mut copies = Vec::new();
    for (name, layout) in saved.names.keys().flat_map(|name| LAYOUTS.iter().map(move |layout| (name, layout)))
    {
        if let Some(prefix) = name.strip_suffix(layout.marks[0])
            && (prefix.is_empty() || prefix.ends_with('.'))
            && saved.names.contains_key(&format!("{prefix}{}", layout.marks[1]))
        {
            copies.push(Copy {
                prefix: prefix.to_owned(),
                layout,
                is_averaged: is_averaged(prefix),
                names: Vec::new(),
            });
        }
    }
    // A tensor belongs to the copy with which it shares the most keys. One that ties, as a shared head does, is in both.
    for name in saved.names.keys() {
        let closeness = |copy: &Copy| {
            let shared = name.split('.').zip(copy.prefix.split_terminator('.')).take_while(|(a, b)| a == b);
            (shared.count(), name.starts_with(&copy.prefix))
        };
        let closest = copies.iter().map(closeness).max();
        copies
            .iter_mut()
            .filter(|copy| Some(closeness(copy)) == closest)
            .for_each(|copy| copy.names.push(name.clone()));
    }
    copies
}

/// The one at `wanted`; or else the averaged one, as timm takes it; or else the one that is only wrapped.
pub fn choose(
    saved: &Saved,
    wanted: Option<&str>,
    choices: &mut Vec<String>,
    doubts: &mut Vec<String>,
) -> Result<Copy> {
    let mut copies = all_in(saved);
    if copies.is_empty() {
        let has_layers = saved.names.keys().any(|name| name.ends_with("weight"));
        ensure!(
            has_layers || saved.objects.is_empty(),
            "it holds a whole model, not a state dict: save `model.state_dict()`"
        );
        return Err(foreign::unknown(&saved.names));
    }
    let places = copies.iter().map(|copy| shown(&copy.prefix)).collect::<Vec<_>>().join(", ");
    let has_several = copies.len() > 1;
    let wanted = wanted.map(|wanted| {
        wanted
            .split_terminator('.')
            .filter(|key| !key.is_empty())
            .map(|key| format!("{key}."))
            .collect::<String>()
    });
    if let Some(wanted) = &wanted {
        copies.retain(|copy| copy.prefix.starts_with(wanted));
    }
    let preferences: [&dyn Fn(&Copy) -> bool; 4] = [
        &|copy| Some(&copy.prefix) == wanted.as_ref(),
        &|copy| copy.is_averaged,
        &Copy::is_only_wrapped,
        &|copy| copy.is_only_wrapped() && copy.prefix.starts_with("state_dict."),
    ];
    for is_preferred in preferences {
        if copies.iter().any(is_preferred) {
            copies.retain(is_preferred);
        }
    }
    let Ok([copy]) = <[Copy; 1]>::try_from(copies) else {
        bail!("it holds networks at {places}: choose one with `prefix`");
    };
    if copy.is_averaged || has_several {
        let which = if copy.is_averaged { "averaged (EMA) weights" } else { "weights" };
        let others = if has_several { format!("; `prefix` chooses among {places}") } else { String::new() };
        choices.push(format!("the {which} at {} are used{others}", shown(&copy.prefix)));
    }
    // A tensor's last key does not count, so that `ema_decay` is passed over.
    let holders = saved.names.keys().filter_map(|name| Some(name.rsplit_once('.')?.0));
    let unread = holders.chain(saved.objects.iter().map(String::as_str)).find(|name| is_averaged(name));
    if let Some(name) = unread.filter(|_| !copy.is_averaged && wanted.is_none()) {
        doubts.push(format!(
            "the checkpoint seems to hold averaged weights at `{name}`, but not as a state dict, so they are not the ones judged"
        ));
    }
    Ok(copy)
}
