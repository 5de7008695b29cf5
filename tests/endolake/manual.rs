//! The commands and links of the README and the docs.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::{PROGRAM, Scratch, finish, project_file};

/// The demo has a test of its own, and CI runs the tests.
const RUN_ELSEWHERE: [&str; 2] = ["cargo run -- demo", "cargo test --workspace"];

/// Each page's name and text, the README first.
fn pages() -> Vec<(String, String)> {
    let docs = fs::read_dir(project_file("docs"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> =
        docs.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).collect();
    names.push("README.md".to_owned());
    names.sort();
    names.into_iter().map(|name| (name.clone(), fs::read_to_string(project_file(&name)).unwrap())).collect()
}

fn blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap())
}

/// The files that the manual's commands name: ten videos of three normal frames and three polyps.
fn readers_folder() -> Scratch {
    let scratch = Scratch::new();
    let frames =
        || (0..10).flat_map(|video| (0..6).map(move |frame| (video, frame, ["Normal", "Polyp"][frame / 3])));
    let table = |name: &str, header: &str, row: &dyn Fn(usize, usize, &str) -> Option<String>| {
        let rows = frames().filter_map(|(video, frame, class)| row(video, frame, class));
        scratch.write(name, format!("{header}\n{}\n", rows.collect::<Vec<_>>().join("\n")));
    };
    for (video, frame, class) in frames() {
        let colour =
            |x: usize, y: usize| [(40 + 60 * frame / 3 * 2) as u8, (25 * video) as u8, (x * y + frame) as u8];
        scratch.write_png(&format!("labelled_images/{class}/v{video}_{frame}.png"), 16, colour);
    }
    let labelled = |video, frame, class: &str| Some(format!("v{video}_{frame}.png,{class}"));
    ["metadata.csv", "labels.csv"].into_iter().for_each(|name| table(name, "filename,label", &labelled));
    for fold in [0, 1] {
        table(&format!("split_{fold}.csv"), "filename,label", &|video, frame, class| {
            labelled(video, frame, class).filter(|_| video % 2 == fold)
        });
    }
    for name in ["predictions.csv", "old.csv", "new.csv", "unlabelled.csv"] {
        table(name, "video_id,frame_number,p_lesion,is_ood", &|video, frame, _| {
            Some(format!("v{video},{frame},0.{},0", frame + 2))
        });
    }
    table("validation.csv", "video_id,frame_number,label,p_lesion", &|video, frame, class| {
        Some(format!("other{video},{frame},{class},0.{}", frame + 2))
    });
    table("test.csv", "video_id,frame_number,label,p_lesion", &|video, frame, class| {
        Some(format!("v{video},{frame},{class},0.{}", frame + 2))
    });
    table("scores.csv", "path,label,score", &|video, frame, class| {
        Some(format!("v{video}/frame_{frame}.png,{class},0.{frame}"))
    });
    scratch.write("intervals.csv", "video_id,start_frame,end_frame,label\nclip,2,4,Polyp\n");
    let script = "cp -r labelled_images images && mkdir videos && ffmpeg -v error -f lavfi -i testsrc=size=32x32:rate=8:duration=1 videos/clip.mp4 \
                  && \"$ENDOLAKE_TEST_PYTHON\" -m zipfile -c kvasir-capsule-labeled-images.zip labelled_images";
    finish(scratch.other_command("sh").args(["-c", script])).expect_code(0);
    scratch
}

#[test]
#[ignore = "needs Hugging Face, ffmpeg and Python"]
fn every_block_of_commands_runs_or_says_what_it_needs() {
    let scratch = readers_folder();
    let path =
        format!("{}:{}", Path::new(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut run = 0;
    for (name, page) in pages() {
        for block in blocks(&page).filter(|block| !block.starts_with("# Needs ")) {
            let lines =
                block.lines().filter(|line| !RUN_ELSEWHERE.iter().any(|start| line.starts_with(start)));
            // A gate or an audit may fail on these files.
            let script = format!(
                "set -eo pipefail\nendolake() {{ command endolake \"$@\" || [ $? = 1 ]; }}\n{}",
                lines.collect::<Vec<_>>().join("\n")
            );
            println!("{name}:\n{block}");
            finish(scratch.other_command("bash").args(["-c", &script]).env("PATH", &path)).expect_code(0);
            run += 1;
        }
    }
    assert!(run >= 15, "{run}");
}

#[test]
fn every_command_that_is_shown_has_only_flags_that_exist() {
    let command =
        Regex::new(r"(?m)(?:^|`|&& |\|\s+)endolake ((?:cluster )?[a-z]+)((?: (?:[^`\n]*\\\n)*[^`\n]*)?)")
            .unwrap();
    let flag = Regex::new(r" (--[a-z-]+)").unwrap();
    let (scratch, mut helps) = (Scratch::new(), std::collections::HashMap::new());
    for (name, page) in pages() {
        let code = blocks(&page)
            .map(str::to_owned)
            .chain(page.split('`').skip(1).step_by(2).map(|span| format!("`{span}`")));
        let code: Vec<String> = code.filter(|code| !code.starts_with("`sh\n")).collect();
        for found in code.iter().flat_map(|code| command.captures_iter(code)) {
            let help = helps.entry(found[1].to_owned()).or_insert_with(|| {
                scratch.ok(&found[1].split(' ').chain(["--help"]).collect::<Vec<_>>()).stdout
            });
            for flag in flag.captures_iter(found[2].split(" #").next().unwrap()) {
                assert!(
                    help.contains(&format!("{} ", &flag[1])) || help.contains(&format!("{}\n", &flag[1])),
                    "{name}: {}",
                    &found[0]
                );
            }
        }
    }
    assert!(helps.len() > 15, "{:?}", helps.keys());
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    for (name, page) in pages() {
        for found in link.captures_iter(&page) {
            let own = Path::new(&project_file(&name)).to_owned();
            let file = if found[1].is_empty() { own } else { own.with_file_name(&found[1]) };
            assert!(file.exists(), "{name}: {}", &found[0]);
            if let Some(anchor) = found.get(2) {
                let anchor_of = |heading: &str| {
                    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
                    words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
                };
                let text = fs::read_to_string(file).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(
                    headings.any(|heading| anchor_of(heading) == anchor.as_str()),
                    "{name}: {}",
                    &found[0]
                );
            }
        }
    }
}
