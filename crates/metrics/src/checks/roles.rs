//! The check `roles`: classes that are probably on the wrong side of "lesion".

use endolake_frames::classes::{BINARY_NORMAL, identity, is_among};
use endolake_frames::{Check, Checks, ClassRoles, Code};
use endolake_io::text;
use itertools::Itertools;

use crate::parts::Overview;
use crate::study::ClassesByRole;

const NORMAL_WORDS: [&str; 8] = ["normal", "healthy", "negative", "background", "clean", "no", "non", "none"];
const UNSURE_WORDS: [&str; 11] = [
    "-1",
    "-100",
    "255",
    "ignore",
    "ignored",
    "unknown",
    "uncertain",
    "unsure",
    "unlabeled",
    "unlabelled",
    "skip",
];
/// Whole names, without case, spaces or punctuation. "Colon polyp" is none of them.
const ANATOMY_AND_VIEW: &str = "mouth esophagus oesophagus stomach smallintestine smallbowel duodenum jejunum ileum \
    terminalileum colon largeintestine cecum caecum rectum pylorus zline ileocecalvalve ileocaecalvalve ampullaofvater \
    ampulla papilla reducedmucosalview reducedview goodview bubble bubbles dirt debris blur blurry outside outofbody";
const SEPARATORS: [&str; 4] = [";", "|", ",", "+"];
const SHORTEST_CHECKED_SPELLING: usize = 5;
/// As in `Grade A` and `Type II`, which differ from their neighbours by one letter on purpose.
const LONGEST_GRADE: usize = 3;
const IMPLAUSIBLE_LESION_SHARE: f64 = 0.95;

pub fn checks(overview: &Overview, roles: ClassRoles) -> Checks {
    let (classes, mut checks) = (ClassesByRole::new(overview, roles), Checks::default());
    if roles.lesion.is_empty() {
        checks.extend(nearly_all_lesions(overview, roles, &classes));
        checks.extend(classes.lesion.iter().filter_map(|class| no_lesion_by_its_name(class, &classes)));
        for (class, other) in
            classes.lesion.iter().tuple_combinations().filter(|(class, other)| is_one_slip_from(class, other))
        {
            checks.push(Check::refusal(
                Code::Roles,
                format!("`{class}` and `{other}` count as two lesions, but look like one misspelt"),
                format!("give --synonym '{class}={other}', or name both with --lesion"),
            ));
        }
        checks.extend(anatomy(&classes));
    }
    for class in &classes.context {
        if let Some(meant) = classes.lesion.iter().find(|other| is_one_slip_from(class, other)) {
            checks.push(Check::block(
                Code::Roles,
                format!("`{class}` counts as no lesion, but looks like `{meant}` misspelt"),
                format!("give --synonym '{class}={meant}', or name it with --normal"),
            ));
        }
    }
    checks.extend(joined_names(&classes, roles));
    checks
}

/// As `<b>normal</b>` and Weka's `1:normal` are.
fn is_marked_up_normal(name: &str) -> bool {
    name.contains(['<', '*', '[', ':']) && name.replace("abnormal", "").contains("normal")
}

/// With an organ on every frame, a whole video is one lesion that any alert finds.
fn nearly_all_lesions(overview: &Overview, roles: ClassRoles, classes: &ClassesByRole) -> Option<Check> {
    let (mut labelled, mut lesions, mut has_several) = (0, 0, false);
    for (set, length) in overview
        .label_sets
        .iter()
        .map(|(set, counts)| (set, counts.video_frames))
        .filter(|(_, length)| *length > 0)
    {
        labelled += length;
        lesions += if roles.has_lesion(set) { length } else { 0 };
        has_several |= set.len() > 1;
    }
    let share = lesions as f64 / labelled as f64;
    (has_several && share > IMPLAUSIBLE_LESION_SHARE).then(|| {
        Check::refusal(
            Code::Roles,
            format!(
                "{:.0}% of the frames count as lesions, since these classes are all taken for lesions: {}",
                100.0 * share,
                text::list(&classes.lesion)
            ),
            "name each lesion with --lesion, and the others are then context, such as organs",
        )
    })
}

fn no_lesion_by_its_name(class: &str, classes: &ClassesByRole) -> Option<Check> {
    let name = identity(class);
    let mut normal = classes.normal.iter().map(String::as_str).chain([BINARY_NORMAL]);
    let (looks, advice) = if let Some(meant) = normal.find(|other| is_one_slip_from(class, other)) {
        (format!("like `{meant}` misspelt"), format!("give --synonym '{class}={meant}'"))
    } else if UNSURE_WORDS.contains(&name.as_str()) {
        ("like no label".to_owned(), format!("give --ignore={class}, or --normal={class} if it is normal"))
    } else if is_marked_up_normal(&name)
        || name.split([' ', '-']).next().is_some_and(|word| NORMAL_WORDS.contains(&word))
    {
        ("normal".to_owned(), "name it with --normal, beside the other normal classes".to_owned())
    } else {
        return None;
    };
    Some(Check::refusal(
        Code::Roles,
        format!("`{class}` counts as a lesion, but looks {looks}"),
        format!("{advice}. If it is a lesion, name every lesion with --lesion"),
    ))
}

fn anatomy(classes: &ClassesByRole) -> Option<Check> {
    let is_anatomy = |class: &&String| ANATOMY_AND_VIEW.split(' ').contains(&&*text::simplified(class));
    let found = classes.lesion.iter().filter(is_anatomy).collect_vec();
    (!found.is_empty()).then(|| {
        Check::block(
            Code::Roles,
            format!("anatomy or the quality of the view counts as a lesion: {}", text::list(found)),
            "name each lesion with --lesion, or each normal class with --normal",
        )
    })
}

fn joined_names(classes: &ClassesByRole, roles: ClassRoles) -> Option<Check> {
    let all = [&classes.lesion[..], &classes.normal, &classes.context].concat();
    let is_listed = |class: &String| is_among(class, roles.lesion) || is_among(class, roles.normal);
    let is_joined = |(class, separator): &(&String, &str)| {
        !is_listed(class)
            && class.contains(separator)
            && class.split(separator).any(|part| is_among(part.trim(), &all))
    };
    let (class, separator) = all.iter().cartesian_product(SEPARATORS).find(is_joined)?;
    Some(Check::block(
        Code::Roles,
        format!("`{class}` counts as one class, but looks like several"),
        format!("give --label-separator '{separator}', or name it with --lesion or --normal"),
    ))
}

fn is_one_slip_from(class: &str, other: &str) -> bool {
    let ungraded = |name: &str| {
        let (stem, grade) = name.trim().rsplit_once([' ', '_', '-'])?;
        (grade.len() <= LONGEST_GRADE).then(|| text::simplified(stem))
    };
    let are_grades = ungraded(class).is_some() && ungraded(class) == ungraded(other);
    let (class, other) = (text::simplified(class), text::simplified(other));
    let is_word = |name: &str| name.len() >= SHORTEST_CHECKED_SPELLING && !name.contains(char::is_numeric);
    !are_grades && is_word(&other) && strsim::damerau_levenshtein(&class, &other) == 1
}
