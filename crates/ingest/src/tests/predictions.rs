//! Keys, scores, classes, and the join with labels.

use super::*;

fn with_labels(predictions: &str, labels: &str, options: &str) -> Result<Scored> {
    read(&[("p", predictions.as_bytes()), ("l", labels.as_bytes())], format!("p --labels l {options}").trim())
}

fn with(table: &str, options: &str) -> Result<Scored> {
    read(&[("p", table.as_bytes())], &format!("p {options}"))
}

/// Each row as `key=class+class`.
fn labelled(scored: Result<Scored>) -> Vec<String> {
    let scored = scored.unwrap();
    let labels = |row| scored.labels.get(row).map(|labels| labels.join("+")).unwrap_or_default();
    (0..scored.len()).map(|row| format!("{}={}", scored.frame_key(row), labels(row))).collect()
}

#[test]
fn paths_give_videos_and_frames_or_stills() {
    let table =
        "path,label,score\nx\\a_b_010.jpg,1,.5\ny/a_b_9.png,0.0,.5\nimage7.jpg,yes,.5\nv_1a.jpg,False,.5";
    assert_eq!(
        labelled(read_one(table)),
        ["a_b_9=normal", "a_b_10=lesion", "image7.jpg=lesion", "v_1a.jpg=normal"]
    );
    assert_eq!(with(table, "--stills").unwrap().still_keys.len(), 4);
}

#[test]
fn two_paths_for_one_frame_need_a_pattern_unless_their_scores_agree() {
    let table = "path,label,score\na/frame_01.png,Polyp,.5\nb/frame_01.png,Ulcer,.6";
    assert_refused(read_one(table), &["`a/frame_01.png`", "`b/frame_01.png`", "--name-pattern"]);
    assert_eq!(
        labelled(with(table, r"--name-pattern (?<video>\w)/frame_(?<frame>\d+)")),
        ["a_1=Polyp", "b_1=Ulcer"]
    );
    assert_eq!(labelled(read_one(table.replace(".6", ".5"))), ["frame_1=Polyp+Ulcer"]);
    assert_refused(with(table, "--name-pattern (?<video>a)"), &["`frame`"]);

    let one = "path,score\na/frame_01.png,.5";
    assert_refused(
        with_labels(one, "path,label\na/frame_01.png,0\nb/frame_01.png,1", ""),
        &["--name-pattern"],
    );
    let filed_twice = "path,label\nPolyp/frame_01.png,Polyp\nUlcer/frame_01.png,Ulcer";
    assert_eq!(labelled(with_labels(one, filed_twice, "")), ["frame_1=Polyp+Ulcer"]);
}

#[test]
fn repeats_count_once_and_rows_without_a_key_never_merge() {
    let repeated = format!("{CLEAN}01,10,007,Ulcer,0.75,Bærum\n");
    let scored = read_one(&repeated).unwrap();
    assert!(scored.checks[0].seen.contains("1 repeated row"), "{:?}", scored.checks);
    assert_eq!(labelled(Ok(scored))[1..3], ["01_10=Polyp+Ulcer", "01_1100=Polyp"]);
    assert_refused(
        read_one(repeated.replace("Ulcer,0.75", "Ulcer,0.7")),
        &["row 6", "row 3", "0.75 and 0.7"],
    );
    assert_eq!(read_one("label,score\n1,.5\n1,.5\n1,.5").unwrap().len(), 3);
}

#[test]
fn labels_join_on_frames_then_paths_then_unique_base_names() {
    let predictions = "path,score\nv_1.jpg,.1\na/x.jpg,.2\nb/x.jpg,.3\nc/y.jpg,.4\nc/z.jpg,.5\nd/z.jpg,.6";
    let labels = "filename,label\nelsewhere/v_001.png,A\nb\\x.jpg,C\na/x.jpg,B\nother/y.jpg,D\nz.jpg,E";
    let scored = with_labels(predictions, labels, "").unwrap();
    assert_eq!(scored.checks[0].seen, "the model skips 1 labelled frame, such as `z.jpg`");
    assert_eq!(
        labelled(Ok(scored)),
        ["v_1=A", "a/x.jpg=B", "b/x.jpg=C", "c/y.jpg=D", "c/z.jpg=", "d/z.jpg="]
    );
    assert_refused(
        with_labels(predictions, "video,frame,label\nw,4,A", ""),
        &["frame 1 of video `v`", "frame 4 of video `w`"],
    );

    let of_video = |video, rest| format!("video,frame,path,{rest}\n{video},5,0005.png,1");
    assert_refused(with_labels(&of_video("v", "score"), &of_video("w", "label"), ""), &["no label matches"]);
}

#[test]
fn intervals_label_their_frames_inclusively() {
    let predictions = "video,frame,score\nv,1,.5\nv,2,.5\nv,4,.5\nv,5,.5\nw,2,.5";
    let intervals = "video,start_frame,end_frame,label\nv,2,4,Polyp\nv,3,4,Ulcer";
    assert_eq!(
        labelled(with_labels(predictions, intervals, "")),
        ["v_1=", "v_2=Polyp", "v_4=Polyp+Ulcer", "v_5=", "w_2="]
    );
    assert_eq!(labelled(with_labels(predictions, intervals, "--unlabelled normal"))[3], "v_5=normal");
    assert_refused(
        with_labels(predictions, &intervals.replace("3,4", "4,3"), ""),
        &["row 3, column `end_frame`"],
    );
}

#[test]
fn scores_are_logits_only_when_the_user_says_so() {
    assert_eq!(read_one("label,score\n1,1.0000009\n0,-0.0000009").unwrap().p_lesion, [1.0, 0.0]);
    for scored in [with("label,score\n1,0", "--scores logit"), read_one("label,Logit\n1,0")] {
        let scored = scored.unwrap();
        assert_eq!((scored.p_lesion, scored.lesion_logit), (vec![0.5], Some(vec![0.0])));
    }
    // Two lesion classes against one normal, all equally likely: the odds are 2.
    let by_class =
        with("label,age,Normal,Polyp,Ulcer\nPolyp,61,0.5,0.5,0.5\nNormal,7,-1,-1,-1", "--scores logit")
            .unwrap();
    assert_eq!(by_class.class_scores.unwrap().classes, ["Normal", "Polyp", "Ulcer"]);
    assert!((by_class.lesion_logit.unwrap()[0] - 2f64.ln()).abs() < 1e-12);
}

#[test]
fn columns_of_classes_are_told_from_attributes() {
    let predictions =
        "path,Dataset,age,blurred,normal,Polyp,Worms\na.jpg,X,61,1,.75,.25,0\nb.jpg,Y,7,0,.25,.5,.25";
    let one_hot = "path,Polyp,checked,Normal\na.jpg,0,1,1\nb.jpg,1,1,0";
    let scored = with_labels(predictions, one_hot, "").unwrap();
    assert_eq!(scored.p_lesion, [0.25, 0.75]);
    assert_eq!(scored.class_scores.as_ref().unwrap().classes, ["Normal", "Polyp", "Worms"]);
    let attributes: Vec<&str> = scored.attributes.iter().map(|(name, _)| name.as_str()).collect();
    assert_eq!(attributes, ["Dataset", "age", "blurred", "checked"]);
    assert_eq!(labelled(Ok(scored)), ["a.jpg=Normal", "b.jpg=Polyp"]);

    let table = "label,Normal,Polyp\nNormal,.5,.5\nPolyp,.5,.48";
    assert_refused(read_one(table), &["row 3", "0.9800"]);
    assert_refused(read_one(table.replace(".48", "1.1")), &["row 3, column `Polyp`", "--scores logit"]);
    assert_refused(
        read_one(table.replace("Normal", "Healthy").replace(".48", ".5")),
        &["`Healthy`, `Polyp`", "--normal"],
    );
    let stray = "path,Polyp,Normal\na.jpg,0,1\nb.jpg,2,0\nc.jpg,1,0";
    assert_refused(with_labels(predictions, stray, ""), &["row 3, column `Polyp`: `2`"]);
}

#[test]
fn spellings_of_a_class_are_one_class() {
    let classes = |labels: &[&str], options| {
        let table = format!("label,score\n{},.5", labels.join(",.5\n"));
        with(&table, options).unwrap().labels.values().concat()
    };
    let kvasir = [
        "Normal",
        "Normal clean mucosa",
        "Ileo-cecal valve",
        "Blood",
        "blood_fresh",
        "Foreign Bodies",
        "Foreign body",
    ];
    assert_eq!(
        classes(&kvasir, "--stills"),
        ["Blood - fresh", "Foreign Body", "Ileocecal valve", "Normal clean mucosa"]
    );
    assert_eq!(classes(&["Normal", "Blood", "polyp"], "--stills"), ["Blood", "Normal", "polyp"]);
    assert_eq!(
        classes(&["Ulcère", "Ulce\u{300}re", "NA", "-", "OK"], "--synonym ok=Normal"),
        ["Normal", "Ulcère"]
    );
    assert_eq!(classes(&["0", "1"], "--normal 1"), ["0", "1"]);
}

#[test]
fn a_chosen_column_wins_and_a_misspelt_one_is_refused() {
    let table = "label,truth,score\n1,0,.5";
    assert_eq!(labelled(with(table, "--column label=Truth")), ["row 1=normal"]);
    assert_refused(with(table, "--column label=truht"), &["`truht`", "`truth`"]);
    assert_refused(with(table, "--column lable=truth"), &["`lable`", "`label`"]);
}
