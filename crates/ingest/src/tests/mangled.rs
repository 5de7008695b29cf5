//! Damaged tables give a result or an error, and never a panic.

use rand::{Rng, SeedableRng};

use super::*;

#[test]
fn mangled_tables_never_panic_and_what_is_read_is_well_formed() {
    let by_class = "path,label,Normal,Polyp\na/v_1.jpg,Normal,.5,.5\n\"b,c.jpg\",Polyp,0,1\n";
    let intervals = "video;start_frame;end_frame;Normal;Polyp\n01;0;9;1;0\n01;10;2000;0;1\n";
    let samples = [
        CLEAN.into(),
        by_class.into(),
        intervals.into(),
        json_rows(CLEAN).join("\n").into_bytes(),
        gzip(CLEAN),
        parquet(CLEAN),
        workbook(&[("Data", CLEAN)]),
    ];
    let pieces: [&[u8]; 12] = [
        b"\"",
        b",",
        b"\n",
        b"\r",
        b"\0",
        b"\xff\xfe",
        b"-",
        b"9223372036854775807",
        b"e999",
        b"_",
        b"{",
        b"\xc3",
    ];
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(5);
    let (mut accepted, mut refused) = (0, 0);
    for sample in samples.iter().cycle().take(1400) {
        let mut bytes = sample.clone();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..=bytes.len());
            let end = bytes.len().min(at + random.random_range(1..9));
            match random.random_range(0..8) {
                0 => bytes.truncate(at),
                1 => _ = bytes.drain(at..end),
                2..5 => {
                    _ = bytes.splice(at..at, pieces[random.random_range(0..pieces.len())].iter().copied())
                }
                _ => {
                    bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.random_range(0..8))
                }
            }
        }
        let arguments = if sample == intervals.as_bytes() { "clean --labels mangled" } else { "mangled" };
        let Ok(scored) = read(&[("clean", CLEAN.as_bytes()), ("mangled", &bytes)], arguments) else {
            refused += 1;
            continue;
        };
        accepted += 1;
        assert!(scored.p_lesion.iter().all(|p| (0.0..=1.0).contains(p)));
        assert_eq!([scored.labels.codes().len(), scored.frame_number.len()], [scored.len(); 2]);
        assert!(!scored.patient.has_values() || scored.patient.codes().len() == scored.len());
        let frames =
            (0..scored.video_frames()).map(|row| (scored.video.get(row).unwrap(), scored.frame_number[row]));
        assert!(frames.is_sorted_by(|a, b| a < b));
    }
    assert!(accepted > 100 && refused > 100, "{accepted} accepted and {refused} refused");
}
