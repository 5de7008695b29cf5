//! Small pieces of wording and spelling that modules share.

use std::time::SystemTime;

use indicatif::HumanCount;

/// "1 video", "47,229 frames". For nouns whose plural adds "s" or "es".
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("tch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", HumanCount(number as u64))
}

/// Up to twenty items in backticks, then how many more there are.
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 20;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| format!("`{}`", item.as_ref())).collect();
    match (shown.is_empty(), items.count()) {
        (true, _) => "none".to_owned(),
        (_, 0) => shown.join(", "),
        (_, rest) => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// A sentence that offers the nearest of the valid words, or lists them when none is near.
pub fn suggest(word: &str, valid: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let valid: Vec<_> = valid.into_iter().collect();
    let word = word.to_lowercase();
    let nearest = valid
        .iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.as_ref().to_lowercase()), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, candidate)) if likeness > 0.75 => {
            format!("Did you mean `{}`?", candidate.as_ref())
        }
        Some(_) => format!("Choose from {}.", list(&valid)),
        None => "There are none.".to_owned(),
    }
}

/// A name without its letter case, spaces and punctuation.
pub fn simplified(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// As one argument of a shell's command.
pub fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.chars().all(|letter| letter.is_alphanumeric() || "-_./:=,@".contains(letter));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// As a string in SQL.
pub fn sql_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The time in RFC 3339, as `timestamp` columns take it.
pub fn now() -> String {
    time(SystemTime::now())
}

/// Such texts sort as their times do.
pub fn time(time: SystemTime) -> String {
    chrono::DateTime::<chrono::Utc>::from(time).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
