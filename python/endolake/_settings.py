"""The keywords of each function.

Generated from the program's flags by `src/cli/python_settings.rs`. Do not edit it, but run:

    ENDOLAKE_RECORD_SETTINGS=1 cargo test --workspace --lib python_settings
"""

# fmt: off
# ruff: noqa: E501

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict

# A flag that repeats is singular, where a keyword may be plural.
SINGULARS = {"attributes": "attribute", "columns": "column", "corruptions": "corruption", "gates": "gate", "metrics": "metric", "parameters": "param", "synonyms": "synonym", "tables": "table", "tags": "tag", "thresholds": "threshold"}
TAKE_PAIRS = {"column", "metric", "param", "set", "split_rename", "synonym", "table", "tag", "threshold"}
COMMA_SEPARATED = {"classes", "detectors", "header", "labels_header", "mean", "std"}


class EvaluateSettings(TypedDict, total=False):
    """The flags of `endolake eval`."""

    scores: Literal["probability", "logit", "confidence", "normal", "normal-logit"] | None
    """`--scores SCORES`: What the scores are [default: probability; logit for a column of that name]"""
    column: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, score, class, patient, split, prediction, reader, lesion_id, track, unknown, ood_score, start_frame, end_frame, start_time or end_time"""
    columns: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, score, class, patient, split, prediction, reader, lesion_id, track, unknown, ood_score, start_frame, end_frame, start_time or end_time"""
    attribute: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    attributes: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    encoding: str | None
    """`--encoding NAME`: The encoding of text that is not UTF-8, such as windows-1250 or gbk [default: guessed, and named]"""
    readers: Literal["any", "majority", "all"] | None
    """`--readers READERS`: How many of a frame's readers must mark a lesion"""
    sheet: str | None
    """`--sheet NAME`: The sheet with the predictions [default: the first that has the columns]"""
    labels_sheet: str | None
    """`--labels-sheet NAME`: The sheet with the labels"""
    name_pattern: str | None
    """`--name-pattern REGEX`: Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]"""
    stills: bool | None
    """`--stills`: Take every row as an image with no place in a video"""
    synonym: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    synonyms: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    unlabelled: Literal["unknown", "normal"] | None
    """`--unlabelled UNLABELLED`: What a frame without a label is [default: unknown]"""
    header: str | Iterable[str | float] | None
    """`--header A,B,...`: The columns of predictions with no header, in order"""
    labels_header: str | Iterable[str | float] | None
    """`--labels-header A,B,...`: The same for the labels"""
    video_pattern: str | None
    """`--video-pattern REGEX`: Finds the video in the path of a table that has no video column [default: the file's name]"""
    fps: float | None
    """`--fps RATE`: The videos' frames in a second, for labels that are times or come from Label Studio"""
    frame_size: str | float | None
    """`--frame-size WxH`: The frames' width and height in pixels, where some boxes are in pixels and others in shares, and no file or picture gives it"""
    label_offset: int | None
    """`--label-offset FRAMES`: Add this to the labels' frame numbers: -1 for labels that count from 1"""
    label_separator: str | None
    """`--label-separator TEXT`: What stands between several labels in one cell"""
    ignore: str | int | Iterable[str | int] | None
    """`--ignore LABEL`: A label that means \"leave this frame out\". May be repeated"""
    on_bad_row: Literal["fail", "skip"] | None
    """`--on-bad-row ON_BAD_ROW`: What to do about a row that cannot be read [default: fail]"""
    classes: str | Iterable[str | float] | None
    """`--classes A,B,...`: The names of the classes 0, 1, 2 and so on, for vectors of scores and for labels that are numbers"""
    fit: str | None
    """`--fit NAME`: Apply what `endolake fit PREDICTIONS --name NAME` learnt on other videos"""
    dataset: str | None
    """`--dataset DATASET`: In place of files: a dataset in the lake, which `infer` has scored with --model"""
    model: str | PathLike[str] | None
    """`--model MODEL`: The model in the lake that scored --dataset"""
    reference: str | PathLike[str] | None
    """`--reference FILE`: What your own code predicts for a few frames of --dataset. It is an error if endolake's scores differ"""
    split: str | int | None
    """`--split SPLIT`: The split to take, or `all` [default: `test` to judge and `validation` to fit, where the frames have splits]"""
    only_videos: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """`--only-videos NAME|FILE`: Take only these videos: a name, or a file with one name a line. May be repeated"""
    name: str | None
    """`--name NAME`: Store the evaluation in the lake under this name. With --lake or --dataset alone it is named `eval`"""
    tag: str | Iterable[str] | Mapping[Any, Any] | None
    """`--tag KEY=VALUE`: Store this with the evaluation, in the table `tags`, such as epoch=3 or commit=abc. May be repeated"""
    tags: str | Iterable[str] | Mapping[Any, Any] | None
    """`--tag KEY=VALUE`: Store this with the evaluation, in the table `tags`, such as epoch=3 or commit=abc. May be repeated"""
    gate: str | Iterable[str] | None
    """`--gate RULE`: Exit with 1 unless this holds and no check is open, such as 'auroc>=0.95' or 'lesion_sensitivity[finding=*].low>=0.9'; repeat for more"""
    gates: str | Iterable[str] | None
    """`--gate RULE`: Exit with 1 unless this holds and no check is open, such as 'auroc>=0.95' or 'lesion_sensitivity[finding=*].low>=0.9'; repeat for more"""
    report: str | PathLike[str] | None
    """`--report FILE`: Also write a report: one HTML file that works offline"""
    cluster: str | None
    """`--cluster URL`: Evaluate on this scheduler's executors, which share their work through the lake"""
    threshold: str | float | Iterable[str | float] | Mapping[Any, Any] | None
    """`--threshold P`: A frame alerts when its probability of a lesion is at least this. CLASS=P is for one class; repeat for more [default: 0.5]"""
    thresholds: str | float | Iterable[str | float] | Mapping[Any, Any] | None
    """`--threshold P`: A frame alerts when its probability of a lesion is at least this. CLASS=P is for one class; repeat for more [default: 0.5]"""
    metric: str | Iterable[str] | Mapping[Any, Any] | None
    """`--metric NAME=FILE`: A metric of your own: a query that gives `video_id`, `numerator` and `denominator`. May be repeated"""
    metrics: str | Iterable[str] | Mapping[Any, Any] | None
    """`--metric NAME=FILE`: A metric of your own: a query that gives `video_id`, `numerator` and `denominator`. May be repeated"""
    repeats: str | None
    """`--repeats COLUMN`: The predictions score the same frames once for each value of this column, such as a seed. Gives each metric's mean"""
    window: int | None
    """`--window FRAMES`: Average the probability over this many frames, looking backwards [default: 1]"""
    min_run: int | None
    """`--min-run FRAMES`: Show an alert from this many frames in a row [default: 1]"""
    off_threshold: float | None
    """`--off-threshold P`: Keep an alert on until the probability falls below this [default: the threshold]"""
    median: int | None
    """`--median FRAMES`: First take the median probability of this odd count of frames around each one. Looks ahead"""
    close_gaps: int | None
    """`--close-gaps FRAMES`: Fill gaps of up to this many frames between alerts. Looks ahead"""
    min_event: int | None
    """`--min-event FRAMES`: Then drop events of fewer frames than this. Looks ahead"""
    abstain: Literal["suppress", "review"] | None
    """`--abstain ABSTAIN`: What frames flagged as out of distribution do"""
    normal: str | int | Iterable[str | int] | None
    """`--normal CLASS`: A class that is no lesion; repeat for more [default: classes that start with \"normal\"]"""
    lesion: str | int | Iterable[str | int] | None
    """`--lesion CLASS`: Only these classes are lesions, and the others are context; repeat for more. `none` gives class metrics alone"""
    multi_label: bool | None
    """`--multi-label`: Each class has a score of its own, from a sigmoid, and a frame may have several classes"""
    lesion_gap: int | None
    """`--lesion-gap FRAMES`: Runs of lesion frames with at most this many frames between them are one lesion [default: 0]"""
    tolerance: int | None
    """`--tolerance FRAMES`: An alert this near to a lesion finds it, and is not false [default: 0]"""
    min_iou: float | None
    """`--min-iou IOU`: A detector's box is in the right place from this intersection over union with a true box [default: 0.2]"""
    heat_maps: bool | None
    """`--heat-maps`: For a model in the lake: work out where it looks, for `pointing_accuracy` and the report's pictures"""
    unscored: Literal["apart", "missed"] | None
    """`--unscored UNSCORED`: What becomes of labels with no score [default: a scored video's lesions are missed, and skipped frames and videos keep the gates from passing]"""
    context: int | None
    """`--context FRAMES`: Frames that a reader looks at before and after an alert [default: 5]"""
    reading_rate: float | None
    """`--reading-rate RATE`: Frames that a reader looks at in a second [default: 10]"""
    min_segment: int | None
    """`--min-segment FRAMES`: Shorter segments are stored, but left out of means and tails [default: 30]"""
    max_gap: str | float | None
    """`--max-gap N|none|auto`: A larger step between frame numbers ends a segment; `auto` is each video's most common step [default: auto]"""
    capture_rate: float | None
    """`--capture-rate RATE`: Frames captured a second, for rates per hour. A column `capture_rate` gives a video its own"""
    bins: int | None
    """`--bins N`: Bins of the calibration error [default: 15]"""
    tji_denominator: Literal["pairs", "frames"] | None
    """`--tji-denominator TJI_DENOMINATOR`: What the jitter's count of changes is divided by [default: pairs]"""
    by: str | Iterable[str] | None
    """`--by COLUMN`: Also give every metric for each value of this column, each `finding` or each `length` of lesion. `site,finding` crosses two, and `age:40:60` or `age/10` bins numbers. Repeat for more"""
    confidence: float | None
    """`--confidence LEVEL`: The level of the intervals [default: 0.95]"""
    bootstrap: int | None
    """`--bootstrap N`: Draws behind the intervals; 0 turns them off [default: 1000]"""
    seed: int | None
    """`--seed N`: Seed of the draws [default: 0]"""
    accept: str | Iterable[str] | None
    """`--accept CODE`: Let the gates pass though the check with this code is open. The verdict shows it. Repeat for more"""
    images: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """`--images PATH`: A folder or an archive with the frames as images. May be repeated"""
    videos: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """`--videos PATH`: A video file, or a folder or an archive of them. May be repeated"""
    first_frame: int | None
    """`--first-frame N`: The number that the predictions give a video file's first frame [default: 0]"""
    count_frames: Literal["decoded", "timed"] | None
    """`--count-frames HOW`: How a video file with dropped frames is numbered [default: decoded]"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class InspectSettings(TypedDict, total=False):
    """The flags of `endolake inspect`."""

    scores: Literal["probability", "logit", "confidence", "normal", "normal-logit"] | None
    """`--scores SCORES`: What the scores are [default: probability; logit for a column of that name]"""
    column: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, score, class, patient, split, prediction, reader, lesion_id, track, unknown, ood_score, start_frame, end_frame, start_time or end_time"""
    columns: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, score, class, patient, split, prediction, reader, lesion_id, track, unknown, ood_score, start_frame, end_frame, start_time or end_time"""
    attribute: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    attributes: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    encoding: str | None
    """`--encoding NAME`: The encoding of text that is not UTF-8, such as windows-1250 or gbk [default: guessed, and named]"""
    readers: Literal["any", "majority", "all"] | None
    """`--readers READERS`: How many of a frame's readers must mark a lesion"""
    sheet: str | None
    """`--sheet NAME`: The sheet with the predictions [default: the first that has the columns]"""
    labels_sheet: str | None
    """`--labels-sheet NAME`: The sheet with the labels"""
    name_pattern: str | None
    """`--name-pattern REGEX`: Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]"""
    stills: bool | None
    """`--stills`: Take every row as an image with no place in a video"""
    synonym: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    synonyms: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    unlabelled: Literal["unknown", "normal"] | None
    """`--unlabelled UNLABELLED`: What a frame without a label is [default: unknown]"""
    header: str | Iterable[str | float] | None
    """`--header A,B,...`: The columns of predictions with no header, in order"""
    labels_header: str | Iterable[str | float] | None
    """`--labels-header A,B,...`: The same for the labels"""
    video_pattern: str | None
    """`--video-pattern REGEX`: Finds the video in the path of a table that has no video column [default: the file's name]"""
    fps: float | None
    """`--fps RATE`: The videos' frames in a second, for labels that are times or come from Label Studio"""
    frame_size: str | float | None
    """`--frame-size WxH`: The frames' width and height in pixels, where some boxes are in pixels and others in shares, and no file or picture gives it"""
    label_offset: int | None
    """`--label-offset FRAMES`: Add this to the labels' frame numbers: -1 for labels that count from 1"""
    label_separator: str | None
    """`--label-separator TEXT`: What stands between several labels in one cell"""
    ignore: str | int | Iterable[str | int] | None
    """`--ignore LABEL`: A label that means \"leave this frame out\". May be repeated"""
    on_bad_row: Literal["fail", "skip"] | None
    """`--on-bad-row ON_BAD_ROW`: What to do about a row that cannot be read [default: fail]"""
    classes: str | Iterable[str | float] | None
    """`--classes A,B,...`: The names of the numbered classes, in order"""
    normal: str | int | Iterable[str | int] | None
    """`--normal CLASS`: A class that is not a lesion. May be repeated [default: names that start with \"normal\"]"""
    lesion: str | int | Iterable[str | int] | None
    """`--lesion CLASS`: A class that is a lesion; the others are then context, such as organs. May be repeated"""
    multi_label: bool | None
    """`--multi-label`: Each class is scored on its own, as by sigmoids"""
    split: str | int | None
    """`--split SPLIT`: The split to take, or `all` [default: `test` to judge and `validation` to fit, where the frames have splits]"""
    only_videos: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """`--only-videos NAME|FILE`: Take only these videos: a name, or a file with one name a line. May be repeated"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class FitSettings(TypedDict, total=False):
    """The flags of `endolake fit`."""

    scores: Literal["probability", "logit", "confidence", "normal", "normal-logit"] | None
    """`--scores SCORES`: What the scores are [default: probability; logit for a column of that name]"""
    column: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, score, class, patient, split, prediction, reader, lesion_id, track, unknown, ood_score, start_frame, end_frame, start_time or end_time"""
    columns: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, score, class, patient, split, prediction, reader, lesion_id, track, unknown, ood_score, start_frame, end_frame, start_time or end_time"""
    attribute: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    attributes: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    encoding: str | None
    """`--encoding NAME`: The encoding of text that is not UTF-8, such as windows-1250 or gbk [default: guessed, and named]"""
    readers: Literal["any", "majority", "all"] | None
    """`--readers READERS`: How many of a frame's readers must mark a lesion"""
    sheet: str | None
    """`--sheet NAME`: The sheet with the predictions [default: the first that has the columns]"""
    labels_sheet: str | None
    """`--labels-sheet NAME`: The sheet with the labels"""
    name_pattern: str | None
    """`--name-pattern REGEX`: Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]"""
    stills: bool | None
    """`--stills`: Take every row as an image with no place in a video"""
    synonym: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    synonyms: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    unlabelled: Literal["unknown", "normal"] | None
    """`--unlabelled UNLABELLED`: What a frame without a label is [default: unknown]"""
    header: str | Iterable[str | float] | None
    """`--header A,B,...`: The columns of predictions with no header, in order"""
    labels_header: str | Iterable[str | float] | None
    """`--labels-header A,B,...`: The same for the labels"""
    video_pattern: str | None
    """`--video-pattern REGEX`: Finds the video in the path of a table that has no video column [default: the file's name]"""
    fps: float | None
    """`--fps RATE`: The videos' frames in a second, for labels that are times or come from Label Studio"""
    frame_size: str | float | None
    """`--frame-size WxH`: The frames' width and height in pixels, where some boxes are in pixels and others in shares, and no file or picture gives it"""
    label_offset: int | None
    """`--label-offset FRAMES`: Add this to the labels' frame numbers: -1 for labels that count from 1"""
    label_separator: str | None
    """`--label-separator TEXT`: What stands between several labels in one cell"""
    ignore: str | int | Iterable[str | int] | None
    """`--ignore LABEL`: A label that means \"leave this frame out\". May be repeated"""
    on_bad_row: Literal["fail", "skip"] | None
    """`--on-bad-row ON_BAD_ROW`: What to do about a row that cannot be read [default: fail]"""
    split: str | int | None
    """`--split SPLIT`: The split to take, or `all` [default: `test` to judge and `validation` to fit, where the frames have splits]"""
    only_videos: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """`--only-videos NAME|FILE`: Take only these videos: a name, or a file with one name a line. May be repeated"""
    dataset: str | None
    """`--dataset DATASET`: In place of files: a dataset in the lake, whose validation split is scored with --model"""
    model: str | PathLike[str] | None
    """`--model MODEL`: A model in the lake, a safetensors, PyTorch or ONNX file, a saved folder, or a Hugging Face name"""
    name: str | None
    """`--name NAME`: The fit's name, for `eval --fit`; or the model's in the lake [default: its own, or the file's]"""
    unscored: Literal["apart", "missed"] | None
    """`--unscored UNSCORED`: `missed` says that a detector was run on the labelled videos of which it has no row"""
    threshold: str | None
    """`--threshold GOAL`: The lesion threshold: youden, f1, a number, or a goal: \"lesion_sensitivity.low>=0.9\", \"patient_sensitivity.low>=0.9\", \"false_events_per_video<=4\", \"sensitivity>=0.95\" or \"specificity>=0.99\" [default: youden]"""
    rule: str | None
    """`--rule GOAL`: Instead of a threshold, the whole alert rule with the fewest false alarms that meets a goal, such as \"lesion_sensitivity.low>=0.9\""""
    look_ahead: bool | None
    """`--look-ahead`: Let `rule` choose among the rules that look ahead too, which are unfit for live use"""
    smooth: bool | None
    """`--smooth`: Smooth the scores over time with a hidden Markov model, before any threshold. It looks ahead"""
    by: Literal["finding"] | None
    """`--by BY`: Also fit a threshold for each finding, as is always done for a multi-label model"""
    max_gap: str | float | None
    """`--max-gap N|none|auto`: For `rule` and `smooth`: a larger step between frame numbers is a gap [default: auto]"""
    min_iou: float | None
    """`--min-iou IOU`: For a detector: a box is in the right place from this intersection over union with a true box [default: 0.2]"""
    temperature: bool | None
    """`--temperature`: Calibrate probabilities by temperature scaling"""
    detector: str | None
    """`--detector NAME`: The detector that gives predictions their ood_score and is_ood, or `none` [default: vim]"""
    detectors: str | Iterable[str | float] | None
    """`--detectors A,B,...`: The detectors to fit and store beside it, or `all` [default: those that need no images]"""
    set: str | Iterable[str] | Mapping[Any, Any] | None
    """`--set DETECTOR.SETTING=VALUE`: Fix a detector's setting, such as vim.d=64, so that it is not tuned; may repeat"""
    device: str | float | None
    """`--device DEVICE`: auto, cpu or cuda:N; or cuda:0,1 or cuda:all, to share videos among GPUs [default: auto]"""
    precision: str | float | None
    """`--precision PRECISION`: f32, or on a GPU f16 (inference only) or bf16 [default: f32]"""
    route: str | float | None
    """`--route ROUTE`: tuned or plain [default: the fastest that agrees with the CPU]"""
    cluster: str | None
    """`--cluster URL`: Infer on this scheduler's executors, a task a video"""
    depth: int | None
    """`--depth DEPTH`: Layers of a ResNet that starts from random weights: 18, 34, 50, 101 or 152 [default: 18]"""
    classes: str | Iterable[str | float] | None
    """`--classes A,B,...`: The class of each output of the weights, in order"""
    normal: str | int | Iterable[str | int] | None
    """`--normal CLASS`: A class that is no lesion; may repeat [default: those that start with \"normal\"]"""
    lesion: str | int | Iterable[str | int] | None
    """`--lesion CLASS`: Only these classes are lesions, and the others are context; may repeat"""
    multi_label: bool | None
    """`--multi-label`: Each class has a sigmoid of its own, and a frame may have several classes"""
    size: str | float | None
    """`--size SIZE`: Resize the whole frame to this, as 224 or 320x240, with no crop [default: as configured, or 224]"""
    resize: str | float | None
    """`--resize SIZE`: Before a crop: resize the shorter side to this, as 256, or the frame, as 256x256"""
    crop: str | float | None
    """`--crop SIZE`: After --resize: keep a centre of this size"""
    crop_offset: str | None
    """`--crop-offset RULE`: Where a crop with an odd margin starts: round, as in torchvision and timm, or floor, as in transformers"""
    filter: str | float | None
    """`--filter FILTER`: nearest, bilinear, bicubic or lanczos [default: as configured, or bilinear]"""
    mean: str | Iterable[str | float] | None
    """`--mean R,G,B`: Subtracted from each channel, on a scale of 0 to 1 [default: as configured, or ImageNet's]"""
    std: str | Iterable[str | float] | None
    """`--std R,G,B`: Then divides each channel [default: as configured, or ImageNet's]"""
    prefix: str | None
    """`--prefix PREFIX`: Of several networks in a checkpoint, the one whose names start with this [default: the averaged one]"""
    heads: int | None
    """`--heads HEADS`: A transformer's attention heads [default: as configured, or as is usual at its width]"""
    pooling: str | float | None
    """`--pooling POOLING`: A transformer's features: class, mean or class-and-mean"""
    onnx_input: str | None
    """`--onnx-input NAME`: The input that an ONNX graph must have [default: its only one]"""
    onnx_output: str | None
    """`--onnx-output NAME`: The output of an ONNX graph that holds its logits or probabilities [default: found by its shape]"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class CompareSettings(TypedDict, total=False):
    """The flags of `endolake compare`."""

    by: str | Iterable[str] | None
    """`--by COLUMN`: Also give the differences for each value of this column, or each `finding`; repeat for more"""
    gate: str | Iterable[str] | None
    """`--gate RULE`: Exit with 1 unless this holds: a metric of the candidate, or with `delta.` its difference from the baseline; `.low` and `.high` are the ends of its interval. Or `drift.ood_share`, `drift.alert_share` and their `_worst`. Repeat for more"""
    gates: str | Iterable[str] | None
    """`--gate RULE`: Exit with 1 unless this holds: a metric of the candidate, or with `delta.` its difference from the baseline; `.low` and `.high` are the ends of its interval. Or `drift.ood_share`, `drift.alert_share` and their `_worst`. Repeat for more"""
    labels_of: Literal["baseline", "candidate"] | None
    """`--labels-of SIDE`: Judge both sides by the labels and lesion classes of this one"""
    split: str | int | None
    """`--split SPLIT`: The split to judge, or `all` [default: `test`, where an evaluation has several]"""
    accept: str | Iterable[str] | None
    """`--accept CODE`: Let the gates pass though the check with this code is open. The verdict shows it. Repeat for more"""
    unpaired: bool | None
    """`--unpaired`: Compare evaluations that share no labelled frame as wholes. A `drift.` gate implies this"""
    report: str | PathLike[str] | None
    """`--report FILE`: Also write a report: one HTML file that works offline"""
    confidence: float | None
    """`--confidence LEVEL`: The level of the intervals [default: the candidate's]"""
    bootstrap: int | None
    """`--bootstrap N`: Draws behind the intervals; 0 turns them off [default: 1000]"""
    seed: int | None
    """`--seed N`: Seed of the draws [default: 0]"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class PlanSettings(TypedDict, total=False):
    """The flags of `endolake plan`."""

    gate: str | Iterable[str] | None
    """`--gate RULE`: A rule that the study must pass, such as 'lesion_sensitivity.low>=0.85'; repeat for more"""
    gates: str | Iterable[str] | None
    """`--gate RULE`: A rule that the study must pass, such as 'lesion_sensitivity.low>=0.85'; repeat for more"""
    baseline: str | None
    """`--baseline NAME`: For `delta.` gates: a stored evaluation of the same frames"""
    power: float | None
    """`--power CHANCE`: The chance of passing that the study should have [default: 0.8]"""
    patients: int | Iterable[int] | None
    """`--patients N`: The sizes to try [default: from 10 up, until a pass is nearly sure]"""
    seed: int | None
    """`--seed N`: Seed of the studies that are drawn [default: 0]"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class StressSettings(TypedDict, total=False):
    """The flags of `endolake stress`."""

    corruption: str | Iterable[str] | None
    """`--corruption NAME`: Only this one: motion_blur, defocus, low_light, colour_cast, debris, compression or rotation. `defocus:2` is one strength of it, and `*:2` that strength of all. Repeat for more [default: all, at the strengths 1, 2 and 3]"""
    corruptions: str | Iterable[str] | None
    """`--corruption NAME`: Only this one: motion_blur, defocus, low_light, colour_cast, debris, compression or rotation. `defocus:2` is one strength of it, and `*:2` that strength of all. Repeat for more [default: all, at the strengths 1, 2 and 3]"""
    sample: str | int | None
    """`--sample N|all`: About how many frames to test, as whole lesions and stretches of normal frames [default: 1000, or all if a gate needs them]"""
    split: str | int | None
    """`--split SPLIT`: The split to take, or `all` [default: `test` to judge and `validation` to fit, where the frames have splits]"""
    only_videos: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """`--only-videos NAME|FILE`: Take only these videos: a name, or a file with one name a line. May be repeated"""
    name: str | None
    """`--name NAME`: Store the evaluation, with its stress tests, under this name [default: stress]"""
    gate: str | Iterable[str] | None
    """`--gate RULE`: Exit with 1 unless this holds and no check is open, such as 'delta.recall[stress=*].low>=-0.1'; repeat for more"""
    gates: str | Iterable[str] | None
    """`--gate RULE`: Exit with 1 unless this holds and no check is open, such as 'delta.recall[stress=*].low>=-0.1'; repeat for more"""
    report: str | PathLike[str] | None
    """`--report FILE`: Also write a report: one HTML file that works offline"""
    device: str | float | None
    """`--device DEVICE`: auto, cpu or cuda:N; or cuda:0,1 or cuda:all, to share videos among GPUs [default: auto]"""
    precision: str | float | None
    """`--precision PRECISION`: f32, or on a GPU f16 (inference only) or bf16 [default: f32]"""
    route: str | float | None
    """`--route ROUTE`: tuned or plain [default: the fastest that agrees with the CPU]"""
    cluster: str | None
    """`--cluster URL`: Infer on this scheduler's executors, a task a video"""
    threshold: str | float | Iterable[str | float] | Mapping[Any, Any] | None
    """`--threshold P`: A frame alerts when its probability of a lesion is at least this. CLASS=P is for one class; repeat for more [default: the fit's, or 0.5]"""
    thresholds: str | float | Iterable[str | float] | Mapping[Any, Any] | None
    """`--threshold P`: A frame alerts when its probability of a lesion is at least this. CLASS=P is for one class; repeat for more [default: the fit's, or 0.5]"""
    window: int | None
    """`--window FRAMES`: Average the probability over this many frames, looking backwards [default: 1]"""
    min_run: int | None
    """`--min-run FRAMES`: Show an alert from this many frames in a row [default: 1]"""
    off_threshold: float | None
    """`--off-threshold P`: Keep an alert on until the probability falls below this [default: the threshold]"""
    median: int | None
    """`--median FRAMES`: First take the median probability of this odd count of frames around each one. Looks ahead"""
    close_gaps: int | None
    """`--close-gaps FRAMES`: Fill gaps of up to this many frames between alerts. Looks ahead"""
    min_event: int | None
    """`--min-event FRAMES`: Then drop events of fewer frames than this. Looks ahead"""
    abstain: Literal["suppress", "review"] | None
    """`--abstain ABSTAIN`: What frames flagged as out of distribution do"""
    normal: str | int | Iterable[str | int] | None
    """`--normal CLASS`: A class that is no lesion; repeat for more [default: classes that start with \"normal\"]"""
    lesion: str | int | Iterable[str | int] | None
    """`--lesion CLASS`: Only these classes are lesions, and the others are context; repeat for more. `none` gives class metrics alone"""
    multi_label: bool | None
    """`--multi-label`: Each class has a score of its own, from a sigmoid, and a frame may have several classes"""
    lesion_gap: int | None
    """`--lesion-gap FRAMES`: Runs of lesion frames with at most this many frames between them are one lesion [default: 0]"""
    tolerance: int | None
    """`--tolerance FRAMES`: An alert this near to a lesion finds it, and is not false [default: 0]"""
    min_iou: float | None
    """`--min-iou IOU`: A detector's box is in the right place from this intersection over union with a true box [default: 0.2]"""
    heat_maps: bool | None
    """`--heat-maps`: For a model in the lake: work out where it looks, for `pointing_accuracy` and the report's pictures"""
    unscored: Literal["apart", "missed"] | None
    """`--unscored UNSCORED`: What becomes of labels with no score [default: a scored video's lesions are missed, and skipped frames and videos keep the gates from passing]"""
    context: int | None
    """`--context FRAMES`: Frames that a reader looks at before and after an alert [default: 5]"""
    reading_rate: float | None
    """`--reading-rate RATE`: Frames that a reader looks at in a second [default: 10]"""
    min_segment: int | None
    """`--min-segment FRAMES`: Shorter segments are stored, but left out of means and tails [default: 30]"""
    max_gap: str | float | None
    """`--max-gap N|none|auto`: A larger step between frame numbers ends a segment; `auto` is each video's most common step [default: auto]"""
    capture_rate: float | None
    """`--capture-rate RATE`: Frames captured a second, for rates per hour. A column `capture_rate` gives a video its own"""
    bins: int | None
    """`--bins N`: Bins of the calibration error [default: 15]"""
    tji_denominator: Literal["pairs", "frames"] | None
    """`--tji-denominator TJI_DENOMINATOR`: What the jitter's count of changes is divided by [default: pairs]"""
    by: str | Iterable[str] | None
    """`--by COLUMN`: Also give every metric for each value of this column, each `finding` or each `length` of lesion. `site,finding` crosses two, and `age:40:60` or `age/10` bins numbers. Repeat for more"""
    confidence: float | None
    """`--confidence LEVEL`: The level of the intervals [default: 0.95]"""
    bootstrap: int | None
    """`--bootstrap N`: Draws behind the intervals; 0 turns them off [default: 1000]"""
    seed: int | None
    """`--seed N`: Seed of the draws [default: 0]"""
    accept: str | Iterable[str] | None
    """`--accept CODE`: Let the gates pass though the check with this code is open. The verdict shows it. Repeat for more"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class OodSettings(TypedDict, total=False):
    """The flags of `endolake ood`."""

    detectors: str | Iterable[str | float] | None
    """`--detectors A,B,...`: Detectors by name, or `all` [default: those that need no images]"""
    set: str | Iterable[str] | Mapping[Any, Any] | None
    """`--set DETECTOR.SETTING=VALUE`: Fix a detector's setting, such as vim.d=64, so that it is not tuned; may repeat"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class RunSettings(TypedDict, total=False):
    """The flags of `endolake run`."""

    set: str | Iterable[str] | Mapping[Any, Any] | None
    """`--set KEY=VALUE`: Change a key, as if the file said so; may repeat"""
    accept: str | Iterable[str] | None
    """`--accept CODE`: Let the gates pass though the check with this code is open. The verdict shows it. Repeat for more"""
    dry_run: bool | None
    """`--dry-run`: Show what is out of date, and write nothing to the lake"""
    until: Literal["datasets", "models"] | None
    """`--until SECTION`: Stop after this section, as before `infer --shard`"""
    cluster: str | None
    """`--cluster URL`: Infer and evaluate on this scheduler's executors"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class IngestSettings(TypedDict, total=False):
    """The flags of `endolake ingest`."""

    corrections: str | PathLike[str] | Iterable[str | PathLike[str]] | None
    """`--corrections FILE`: A table whose labels replace the others, such as a corrected review queue. May be repeated"""
    normal: str | int | Iterable[str | int] | None
    """`--normal CLASS`: A class that is not a lesion. May be repeated [default: names that start with \"normal\"]"""
    lesion: str | int | Iterable[str | int] | None
    """`--lesion CLASS`: A class of these labels that is a lesion; the others are then context, such as organs. May be repeated"""
    classes: str | Iterable[str | float] | None
    """`--classes A,B,...`: Keep only the frames whose labels are all among these"""
    unlabelled: Literal["unknown", "normal"] | None
    """`--unlabelled UNLABELLED`: What a frame without a label is [default: unknown]"""
    on_bad_frame: Literal["fail", "skip"] | None
    """`--on-bad-frame ON_BAD_FRAME`: What to do about a missing, truncated or undecodable image or video. A skipped one stops a pass [default: fail]"""
    column: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, class, patient, split, reader, lesion_id, track, start_frame, end_frame, start_time or end_time"""
    columns: str | Iterable[str] | Mapping[Any, Any] | None
    """`--column ROLE=NAME`: The column for a role: video, frame, path, label, class, patient, split, reader, lesion_id, track, start_frame, end_frame, start_time or end_time"""
    attribute: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    attributes: str | Iterable[str] | None
    """`--attribute NAME`: A column that only groups frames, whatever it looks like. May be repeated"""
    encoding: str | None
    """`--encoding NAME`: The encoding of text that is not UTF-8, such as windows-1250 or gbk [default: guessed, and named]"""
    readers: Literal["any", "majority", "all"] | None
    """`--readers READERS`: How many of a frame's readers must mark a lesion"""
    sheet: str | None
    """`--sheet NAME`: The sheet of a workbook [default: the first that has the columns]"""
    name_pattern: str | None
    """`--name-pattern REGEX`: Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]"""
    stills: bool | None
    """`--stills`: Take every image as one with no place in a video"""
    synonym: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    synonyms: str | Iterable[str] | Mapping[Any, Any] | None
    """`--synonym SPELLING=CLASS`: Another spelling of a class"""
    header: str | Iterable[str | float] | None
    """`--header A,B,...`: The columns of a table with no header, in order"""
    video_pattern: str | None
    """`--video-pattern REGEX`: Finds the video in the path of a table that has no video column [default: the file's name]"""
    fps: float | None
    """`--fps RATE`: The videos' frames in a second, for labels that are times or come from Label Studio"""
    label_separator: str | None
    """`--label-separator TEXT`: What stands between several labels in one cell"""
    ignore: str | int | Iterable[str | int] | None
    """`--ignore LABEL`: A label that means \"leave this frame out\". May be repeated"""
    on_bad_row: Literal["fail", "skip"] | None
    """`--on-bad-row ON_BAD_ROW`: What to do about a row that cannot be read [default: fail]"""
    every: int | None
    """`--every N`: Take every Nth frame of a video file [default: 1]"""
    first_frame: int | None
    """`--first-frame N`: The number of a video file's first frame [default: 0]"""
    count_frames: Literal["decoded", "timed"] | None
    """`--count-frames HOW`: How a video file with dropped frames is numbered [default: decoded, and the check `clock` stays open]"""
    capture_rate: float | None
    """`--capture-rate RATE`: Frames that the capsule took each second, which a video file's own rate does not tell"""
    allow_leakage: bool | None
    """`--allow-leakage`: Go on when videos or patients are in more than one split, and close the check `leakage`. Every result says so"""
    recheck: bool | None
    """`--recheck`: Read every file again, though its size and time are unchanged"""
    split_by: Literal["video", "patient", "frame", "given"] | None
    """`--split-by BY`: What stays together [default: given, if the data has splits; else video, and a patient's videos]"""
    split_validation: float | None
    """`--split-validation SHARE`: The share for validation. With given splits, the share of train to hold out [default: 0.1, or 0 if given]"""
    split_test: float | None
    """`--split-test SHARE`: The share for test, likewise [default: 0.2, or 0 if given]"""
    split_seed: int | None
    """`--split-seed SEED`: Another seed draws another split [default: 0]"""
    split_rename: str | Iterable[str] | Mapping[Any, Any] | None
    """`--split-rename OLD=NEW`: Another name for a given split"""
    split_all: str | int | None
    """`--split-all SPLIT`: Put every frame into this one split"""
    split_folds: str | float | None
    """`--split-folds N|COLUMN`: For cross-validation: a count of folds to draw, or the column that has them"""
    split_fold: int | None
    """`--split-fold N`: The fold that is `test`, from 1. A pipeline takes each in turn"""
    lake: str | PathLike[str] | None
    """`--lake LAKE`: The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""


class SqlSettings(TypedDict, total=False):
    """The flags of `endolake sql`."""

    cluster: str | None
    """`--cluster URL`: Run on this scheduler's executors"""
    quiet: bool | None
    """`--quiet`: Show no progress. Checks and warnings still show"""
