//! The study report.

use endolake_io::hash::sha256;
use regex::Regex;

use super::{HEADER, video};
use crate::evaluate::galar;
use crate::report::browse_with;
use crate::support::{Scratch, assert_contains, words};

const STUDY: &str = "device = \"Reader <b>one</b>\"\nversion = \"2.1\"\nintended_use = \"Marks frames.\"\nreference_standard = \"Two readers.\"\n";

/// A line for each row, heading or paragraph, with `|` between cells.
fn text(page: &str) -> String {
    let page =
        page.split_once("<body>").unwrap().1.replace("</td>\n<td", "|<td").replace("</th>\n<th", "|<th");
    Regex::new("<[^>]*>").unwrap().replace_all(&page, "").into_owned()
}

#[test]
fn it_accounts_for_every_video_frame_and_lesion_and_names_its_inputs() {
    let scratch = Scratch::new();
    // `c` has no score, `d` no label, and `e` is not listed. The second lesion of `a` has no score.
    let labels = [("a", "010010"), ("b", "0110"), ("c", "010"), ("e", "01")]
        .map(|(name, truths)| video(name, truths, "000000"));
    let labels = "video_id,frame_number,label\n".to_owned() + &labels.concat().replace(",0.0", "");
    let scores = [("a", "1911"), ("b", "1119"), ("d", "11111"), ("e", "11")]
        .map(|(name, tenths)| video(name, "xxxxx", tenths));
    scratch.write("labels.csv", &labels);
    scratch.write("p.csv", HEADER.replace("label,", "") + &scores.concat().replace("x,", ""));
    scratch.write("list.txt", "a\nb\nc\nd\n");
    scratch.write("study.toml", STUDY);
    let eval = "eval p.csv --labels labels.csv --only-videos list.txt --accept unscored-videos --gate lesion_sensitivity>=0.3";
    for options in ["--name first --threshold 0.95", "--name e"] {
        scratch.run(&words(&format!("{eval} {options}"))).expect_code(1);
    }
    scratch.ok(&words("eval p.csv --labels labels.csv --name all"));
    scratch.ok(&words("report e --study study.toml"));
    let page = scratch.read("report.html");
    assert!(!page.contains("<b>") && !page.contains("<script"));
    assert_contains(
        &text(&page),
        &[
            "Reader &lt;b&gt;one&lt;/b&gt; 2.1",
            "UNDECIDED",
            "2 patients with 2 videos: 2 with a lesion, and 0 without",
            "Videos|Count\nLeft out: not among only_videos|1\nLeft out: scored, with no label|1\nLeft out: labelled, with no score|1\nJudged|2\nIn all|5\n",
            "with a score|2\nLeft out: scored, with no label|5\nLeft out: labelled, with no score|5\nJudged|8\nIn all|20\n",
            "Missed: no frame has a score|1\nMissed: scored, with no alert|1\nFound|1\nIn all|3\n",
            "Share of lesions found: it must be at least 0.3|Holds",
            "Share of lesions found|1 of 3|0.3333",
            "Share of lesions found|Share of lesions, of any length, with an alert|lesion_sensitivity",
            "ACCEPTED|unscored-videos",
            "OPEN|unscored-frames",
            &format!("The file labels.csv|{}", sha256(&labels)),
            "2 evaluations on exactly these labels, this one included, and 1 more",
        ],
    );

    for (study, refusal) in [
        (STUDY.replace("version", "verison"), "unknown field `verison`"),
        (STUDY.replace("Two readers.", " "), "may be empty"),
    ] {
        scratch.write("study.toml", study);
        assert_contains(&scratch.error(&words("report e --study study.toml")), &["study.toml", refusal]);
    }
}

#[test]
#[ignore = "needs real data and Chromium"]
fn that_of_galars_three_videos_prints_whole() {
    let scratch = Scratch::new();
    scratch.write("study.toml", STUDY);
    let options = "--only-videos 40 --only-videos 43 --only-videos 54 --by context --name e --gate lesion_sensitivity[finding=*]>=0.7";
    scratch.run(&galar(options)).expect_code(1);
    scratch.ok(&words("report e --study study.toml"));
    let page = text(&scratch.read("report.html"));
    assert_contains(
        &page,
        &["Left out: not among only_videos|77\nJudged|3\nIn all|80\n", "Found|643\nIn all|1,083\n"],
    );

    let printed = browse_with(&scratch, "on_paper", "report.html");
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphanumeric).collect::<String>();
    let pdf = letters(printed["pdf"].as_str().unwrap());
    for word in page.replace("&lt;", " ").replace("&gt;", " ").split([' ', '|', '\n']) {
        assert!(pdf.contains(&letters(word)), "`{word}` is not on paper");
    }
}
