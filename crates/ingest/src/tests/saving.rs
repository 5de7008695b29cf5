//! However a table was saved, it reads as its clean twin.

use super::*;

fn each_line(change: impl Fn(usize, &str) -> String) -> String {
    CLEAN.lines().enumerate().map(|(number, line)| change(number, line) + "\n").collect()
}

fn each_cell(change: impl Fn(&str) -> String) -> String {
    each_line(|_, line| line.split(',').map(&change).collect::<Vec<_>>().join(","))
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn the_clean_table_reads_as_written() {
    let scored = read_one(CLEAN).unwrap();
    let keys: Vec<String> = (0..4).map(|row| scored.frame_key(row)).collect();
    assert_eq!(keys, ["01_9", "01_10", "01_1100", "1e3_2"]);
    assert_eq!(scored.p_lesion, [0.125, 0.75, 1.0, 0.0]);
    assert_eq!(scored.patient.values(), ["007", "7"]);
    assert_eq!(scored.labels.values(), [["Normal"], ["Polyp"]]);
    assert_eq!(scored.labels.codes(), [0, 1, 1, 0]);
    assert_eq!(scored.attributes[0].1.values(), ["Bærum", "Zürich"]);
    assert!(scored.checks.is_empty());
}

#[test]
fn every_way_of_saving_gives_the_clean_result() {
    let semicolons = CLEAN.replace(',', ";");
    let reversed: Vec<&str> = CLEAN.lines().take(1).chain(CLEAN.lines().rev().take(4)).collect();
    let texts = [
        ("tabs", CLEAN.replace(',', "\t")),
        ("decimal commas", semicolons.replace('.', ",")),
        ("quoted decimal commas", each_cell(|cell| format!("\"{}\"", cell.replace('.', ",")))),
        ("percentages", CLEAN.replace("0.125", "12.5%").replace("0.75", "75 %")),
        ("separator hint", format!("sep=;\n{semicolons}")),
        ("byte-order mark", format!("\u{feff}{CLEAN}")),
        ("Windows line ends", CLEAN.replace('\n', "\r\n")),
        ("old Mac line ends", CLEAN.replace('\n', "\r")),
        ("no last line end", CLEAN.trim_end().to_owned()),
        ("title rows", format!("Results, final; really\nVideo,all\n\n{CLEAN}")),
        ("empty rows", each_line(|_, line| format!("{line}\n\n  \n,,,,,"))),
        ("an empty last column", each_line(|_, line| format!("{line},"))),
        ("short rows", each_line(|number, line| format!("{line}{}", if number == 0 { ",," } else { "" }))),
        (
            "pandas index",
            each_line(|n, line| if n == 0 { format!(",{line}") } else { format!("{n},{line}") }),
        ),
        (
            "pandas index twice",
            each_line(|n, line| if n == 0 { format!("Unnamed: 0,{line}") } else { format!("{n},{line}") }),
        ),
        ("stray spaces", each_cell(|cell| format!(" {cell}\u{a0}"))),
        ("spaces before quotes", each_cell(|cell| format!(" \"{cell}\""))),
        ("headers as words", CLEAN.replace("video_id,frame_number", "Video ID,FRAME NUMBER")),
        ("frames as floats", CLEAN.replace(",9,", ",9.0,").replace(",1100,", ",1.1e3,")),
        ("spaced thousands", CLEAN.replace("1100", "1\u{a0}100")),
        ("one class in another case", CLEAN.replace("1100,007,Polyp", "1100,007,polyp ")),
        ("rows in another order", reversed.join("\n")),
        (
            "header repeated",
            each_line(|n, line| if n == 3 { format!("{}\n{line}", reversed[0]) } else { line.to_owned() }),
        ),
        ("JSON Lines", json_rows(CLEAN).join("\r\n")),
        ("JSON array", format!("[{}]", json_rows(CLEAN).join(","))),
    ];
    let marked = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let binaries = [
        ("UTF-16", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16, big-endian", utf16(&marked, u16::to_be_bytes)),
        ("Windows-1252", CLEAN.chars().map(|letter| letter as u8).collect()),
        ("gzip", gzip(CLEAN)),
        ("Parquet", parquet(CLEAN)),
        ("xlsx", workbook(&[("Data", CLEAN)])),
        (
            "xlsx, set off",
            workbook(&[("Data", &format!("Results\n\n{}", each_line(|_, line| format!(",{line}"))))]),
        ),
        (
            "xlsx, second sheet",
            workbook(&[("Notes", "Score,see the next sheet"), ("Data", CLEAN), ("Empty", "")]),
        ),
    ];
    let clean = read_one(CLEAN).unwrap();
    for (way, bytes) in texts.map(|(way, text)| (way, text.into_bytes())).into_iter().chain(binaries) {
        assert_eq!(read_one(bytes).unwrap_or_else(|error| panic!("{way}: {error:#}")), clean, "{way}");
    }
}

#[test]
fn several_files_and_a_partitioned_folder_are_one_table() {
    let clean = read_one(CLEAN).unwrap();
    let first = CLEAN.lines().take(4).collect::<Vec<_>>().join("\n");
    let second = "SITE;prob;target;patient;frame;video\nZürich;0;normal;7;2;1e3";
    assert_eq!(read(&[("a", first.as_bytes()), ("b", second.as_bytes())], "a b").unwrap(), clean);

    let without_video = |video| {
        let lines = CLEAN
            .lines()
            .filter_map(|line| line.split_once(','))
            .filter(|(id, _)| ["video_id", video].contains(id));
        parquet(&lines.map(|(_, rest)| rest).collect::<Vec<_>>().join("\n"))
    };
    let (one, two) = (without_video("01"), without_video("1e3"));
    let files =
        [("p/video_id=01/0.parquet", &one[..]), ("p/video_id=1e3/0.parquet", &two), ("p/_SUCCESS", b"")];
    assert_eq!(read(&files, "p").unwrap(), clean);
}

#[test]
fn parquet_dictionaries_with_nulls_read_as_the_csv_does() {
    let row = |n: usize| format!("v{},{},{},0.5\n", n * 7 % 3, n, ["Normal", "", "Polyp", "Ulcer"][n / 400]);
    let csv = "video_id,frame_number,label,p_lesion\n".to_owned() + &(0..1600).map(row).collect::<String>();
    let scored = read_one(parquet(&csv)).unwrap();
    assert_eq!(scored.labels.counts(), [400, 400, 400]);
    assert_eq!(scored, read_one(csv).unwrap());
}

#[test]
fn a_second_sheet_with_the_columns_is_reported_and_can_be_chosen() {
    let book = workbook(&[("Old", CLEAN), ("New", &CLEAN.replace("0.125", "0.25"))]);
    let first = read_one(&book).unwrap();
    assert_eq!(first.p_lesion[0], 0.125);
    assert!(first.checks[0].seen.contains("also on `New`"), "{:?}", first.checks);
    assert_eq!(read(&[("b", &book)], "b --sheet new").unwrap().p_lesion[0], 0.25);
    assert_refused(read(&[("b", &book)], "b --sheet Neww"), &["no sheet `Neww`", "`New`"]);
}

#[test]
fn a_row_of_totals_is_left_out_aloud() {
    let with_totals = format!("{CLEAN}Total,1121,,,1.875\n");
    for bytes in [workbook(&[("Data", &with_totals)]), with_totals.into_bytes()] {
        let scored = read_one(bytes).unwrap();
        assert_eq!(scored.len(), 4);
        assert!(scored.checks[0].seen.contains("row 6 begins with `Total`"), "{:?}", scored.checks);
    }
}

#[test]
fn quotes_hold_separators_line_breaks_and_quotes() {
    let table = CLEAN.replacen("Bærum", "\"a,\n\"\"b\"\"\"", 1).replace("Zürich", "5\" disk");
    assert_eq!(read_one(&table).unwrap().attributes[0].1.values(), ["5\" disk", "Bærum", "a,\n\"b\""]);
    assert_refused(read_one(table.replace("0.75", "x")), &["row 4, column `p_lesion`: `x`"]);
}

#[test]
fn a_broken_or_ambiguous_cell_is_named_with_its_row_and_column() {
    for (from, to, parts) in [
        ("0.75", "1.1", &["table, row 3, column `p_lesion`: `1.1`", "--scores logit"][..]),
        ("0.75", "NaN", &["row 3, column `p_lesion`: `NaN`"]),
        ("0.75", "", &["row 3, column `p_lesion`: an empty cell"]),
        ("0.75", "0,75", &["row 3 has 7 values", "6 columns"]),
        (",10,", ",10.5,", &["row 3, column `frame_number`: `10.5`"]),
        (",10,", ",-1,", &["row 3, column `frame_number`: `-1`"]),
        ("1100", "2.000", &["row 4, column `frame_number`: `2.000`"]),
        (",10,", ",,", &["row 3, column `frame_number`: an empty cell"]),
        ("01,10", ",10", &["row 3, column `video_id`: an empty cell"]),
        ("Polyp,0.75", "#REF!,0.75", &["row 3, column `label`: `#REF!`"]),
        ("Polyp,0.75", "0,0.75", &["mix `0`", "`Normal`"]),
        ("Zürich", "\"Zürich", &["row 5", "quote is not closed"]),
        ("site", "score", &["`p_lesion`, `score`", "--column score=NAME"]),
        ("p_lesion", "output", &["no score column", "`output`"]),
    ] {
        assert_refused(read_one(CLEAN.replace(from, to)), parts);
    }
    assert_refused(
        read_one(workbook(&[("Data", &format!("Title\n\n{}", CLEAN.replace("0.75", "x")))])),
        &["row 5, column `p_lesion`"],
    );
    assert_refused(read_one(parquet(&CLEAN.replace("0.75", ""))), &["row 2, column `p_lesion`: a null"]);
    assert_refused(read_one(utf16(CLEAN, u16::to_le_bytes)), &["--encoding utf-16le"]);
    assert_refused(read_one(""), &["empty"]);
    assert_refused(read_one(CLEAN.lines().next().unwrap()), &["no rows"]);
}

#[test]
fn json_values_are_spelled_one_way_and_the_last_of_two_keys_counts() {
    let row = r#"{"video":"v","frame":1,"label":0,"score":0.1,"score":0.9,"box":{"b": [1.0, 2], "a\"": null},"dose":1.50}"#;
    let scored = read_one(row).unwrap();
    let attributes: Vec<_> = scored.attributes.iter().map(|(_, column)| column.get(0).unwrap()).collect();
    assert_eq!((&scored.p_lesion[..], attributes), (&[0.9][..], vec![r#"{"b":[1.0,2],"a\"":null}"#, "1.5"]));
    assert_refused(read_one(row.replace("\"v\"", r#""a\ud83db""#)), &["line 1"]);
}

#[test]
fn a_quoted_cell_that_only_resembles_a_fence_or_a_total_is_data() {
    let scored =
        read_one("note,video,frame,label,score\n```,\"v\",1,0,0.1\n\"\"\"Total\"\"\",v,2,1,0.9\n").unwrap();
    assert_eq!(scored.p_lesion, [0.1, 0.9]);
}
