//! Damaged tables give a result or an error, and never a panic or a hang.

use super::*;
use crate::fuzz::fuzz;

/// `sample` is the file `name`, beside a clean table and a Parquet file.
#[track_caller]
fn assert_survives(name: &'static str, sample: impl AsRef<[u8]>, arguments: &'static str) {
    let stored = parquet(CLEAN);
    let accepted = fuzz(sample.as_ref(), 120, move |bytes| {
        let files = [("clean", CLEAN.as_bytes()), ("delta/a b.parquet", &stored), (name, bytes)];
        let Ok(scored) = read(&files, arguments) else { return false };
        assert!(scored.p_lesion.iter().all(|p| (0.0..=1.0).contains(p)));
        assert_eq!([scored.labels.codes().len(), scored.frame_number.len()], [scored.len(); 2]);
        assert!(!scored.patient.has_values() || scored.patient.codes().len() == scored.len());
        let frames =
            (0..scored.video_frames()).map(|row| (scored.video.get(row).unwrap(), scored.frame_number[row]));
        assert!(frames.is_sorted_by(|a, b| a < b));
        true
    });
    assert!(accepted < 1.0, "no damage was refused");
}

fn npy(kind: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {kind}, 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

#[test]
fn predictions() {
    let by_class = "path,label,prob_Normal,prob_Polyp\na/v_1.jpg,Normal,.5,.5\n\"b,c.jpg\",Polyp,0,1\n";
    let vectors = "video,frame,labels,probs\n\"('v',)\",tensor(1),[],\"tensor([.5, .5], device='cuda:0')\"\nv,2,['a' \"b\"],[0 1]\n";
    let lines = json_rows(CLEAN).join("\n");
    for sample in [
        CLEAN.into(),
        by_class.into(),
        vectors.into(),
        lines.into(),
        gzip(CLEAN),
        parquet(CLEAN),
        workbook(&[("Data", CLEAN)]),
    ] {
        assert_survives("m", &sample, "m");
        assert_survives(
            "m",
            &sample,
            "m --on-bad-row skip --label-offset -1 --ignore Normal --label-separator l",
        );
    }
    assert_survives(
        "m",
        "path,label,prob\n01_9.jpg,Normal,.9\n01_10.jpg,Polyp,.6\n",
        "m --labels clean --scores confidence",
    );
    assert_survives(
        "m",
        "path,index_0,index_1,prob_0,prob_1\na,0,1,.8,.2\nb,1,0,.6,.4\n",
        "m --on-bad-row skip",
    );
    assert_survives("01.txt", "9 0.1\n10 0.9\n", "01.txt --labels clean --header frame,score");
    let log = r#"{"metaData":{"configuration":{"a":"b"}}}
{"remove":{"path":"c.parquet"}}
{"add":{"path":"a%20b.parquet","partitionValues":{"ward":null}}}"#;
    assert_survives("delta/_delta_log/0.json", log, "delta");
}

#[test]
fn arrays() {
    let halves = [0.5_f32.to_le_bytes(); 8].concat();
    let matrix = npy("'<f4'", "4, 2", &halves);
    assert_survives("m", &matrix, "m --labels clean");
    let record = [&b"v\0\0\0\x07"[..], &halves[..8]].concat();
    assert_survives(
        "m",
        npy("[('video', '<U1'), ('frame', '|u1'), ('probs', '<f4', (2,))]", "1,", &record),
        "m",
    );
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, array) in [("probs.npy", matrix), ("labels.npy", npy("'|b1'", "4,", &[0, 1, 1, 0]))] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(&array).unwrap();
    }
    assert_survives("m", zip.finish().unwrap().into_inner(), "m");
}

#[test]
fn labels() {
    for sample in [
        "video;start_frame;end_frame;Normal;Polyp\n01;0;9;1;0\n01;10;2000;0;1\n",
        "video,start_time,end_time,label\n01,0:04.5,0 days 00:00:06,Polyp\n",
        r#"{"videos":[{"video_id":"01","events":[{"start":9,"end":10,"label":["Polyp"]}]}]}"#,
        r#"{"images":[{"id":1,"file_name":"01_9.jpg"}],"annotations":[{"image_id":1,"category_id":2}],"categories":[{"id":2,"name":"Polyp"}]}"#,
        r#"[{"data":{"v":"/data/upload/1/0a1b2c3d-01.mp4"},"annotations":[{"result":[{"value":{"ranges":[{"start":10,"end":11}],"framesCount":99,"sequence":[{"frame":4,"enabled":true}],"labels":["Polyp"]}}]}]}]"#,
        r#"<annotations><meta><task><name>01</name><size>99</size></task></meta><tag label="a" frame="1"/><track label="Polyp"><box frame="9" outside="0"/><box frame="11" outside="1"/></track></annotations>"#,
        r#"<annotations><image name="01_9.jpg"><box label="a&amp;b"/></image><image name="frame_07"/></annotations>"#,
    ] {
        assert_survives("m", sample, "clean --labels m --fps 2");
        assert_survives(
            "m",
            sample,
            "clean --labels m --fps 2 --on-bad-row skip --label-offset 1 --unlabelled normal",
        );
    }
}

#[test]
fn tables_for_sql() {
    let sample = "video,age,weight,is_adult,note\n01,7,\"1,250\",true,NA\n02,8,0.5,false,a\n";
    for sample in [sample.into(), parquet(CLEAN), workbook(&[("Data", CLEAN)])] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let is_read = move |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            crate::read_table(&endolake_io::Location::Local(file.path().to_owned())).is_ok()
        };
        assert!(fuzz(&sample, 200, is_read) < 1.0);
    }
}
