//! Tables in the encodings that spreadsheets use in other countries.

use endolake_io::encoding::named;

use super::*;
use crate::support::assert_contains;

#[test]
fn an_encoding_is_told_named_and_overridden() {
    let scratch = folder(&[]);
    for (encoding, normal, lesion) in [
        ("GBK", "正常黏膜", "小肠息肉"),
        ("Shift_JIS", "正常な粘膜", "ポリープ"),
        ("windows-1251", "Нормальная слизистая", "Язва"),
        ("windows-1250", "Prawidłowa śluzówka", "Owrzodzenie żołądka"),
        ("windows-1252", "Muqueuse préservée", "Ulcère"),
    ] {
        let text = LABELS.replace("Normal", normal).replace("Polyp", lesion);
        scratch.write("l.csv", named(encoding).unwrap().encode(&text).0);
        let result = scratch.json(&["eval", "scores.csv", "--labels", "l.csv", "--normal", normal]);
        assert_eq!((counts(&result), &result["roles"]["lesion"][0]), (USUAL, &lesion.into()));
        assert_contains(result["reading"].as_str().unwrap(), &[&format!("l.csv ({encoding};")]);
    }
    // One word is too little to tell. The predictions stay UTF-8.
    scratch.write("l.csv", named("windows-1257").unwrap().encode(&LABELS.replace("Polyp", "Žaizda")).0);
    scratch.write(
        "p.csv",
        table("video,frame,Normal,Žaizda", |frame, p, _| format!("clip,{frame},{:.1},{p}", 1.0 - p)),
    );
    let result = eval(&scratch, "p.csv --labels l.csv --encoding windows-1257");
    assert_eq!(result["roles"]["lesion"], serde_json::json!(["Žaizda"]));
    assert_contains(&refusal(&scratch, "p.csv --labels l.csv --encoding utf-8"), &["not valid UTF-8"]);
    assert_contains(&refusal(&scratch, "p.csv --encoding klingon"), &["`klingon` is no encoding"]);
    scratch.write("l.csv", LABELS.encode_utf16().flat_map(u16::to_le_bytes).collect_vec());
    assert_eq!(counts(&eval(&scratch, "scores.csv --labels l.csv --encoding utf-16le")), USUAL);
}
