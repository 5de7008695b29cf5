//! Abstention, drift, the review queue and training for steady alerts.

mod abstention;
mod drift;
mod review;
mod steady;

/// CSV rows of a video from frame 0, with a digit a frame: the truth or `-`, the probability in tenths, and `is_ood`.
fn video(name: &str, truths: &str, tenths: &str, flags: &str) -> String {
    let frames = truths.chars().zip(tenths.chars()).zip(flags.chars()).filter(|(_, flag)| *flag != ' ');
    let row = |(frame, ((truth, tenth), flag)): (usize, ((char, char), char))| {
        format!("{name},{frame},{},0.{tenth},{flag}\n", truth.to_string().replace('-', ""))
    };
    frames.enumerate().map(row).collect()
}

const HEADER: &str = "video_id,frame_number,label,p_lesion,is_ood\n";
