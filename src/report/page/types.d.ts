// The data that `src/report` embeds in the page. Rows of lake tables have the columns of `schemas/`.

type Row = Record<string, any>;
type Child = Node | string | number | null | undefined | false | Child[];

/** A stretch of one video. */
interface Place { video_id: string; first_frame: number; last_frame: number }

type Metrics = Record<string, { value: number | null; shown: string; interval?: string | null; why_undefined?: string | null }>;
interface Group { group_by: string; group_value: string | null; metrics: Metrics }
interface Finding { name: string; rule: Row; metrics: Metrics }

/** Byte arrays are deflated, in base64. See `timeline.rs`. */
interface PackedTimeline {
  video_id: string;
  frames: number;
  /** The flags of up to 400 equal parts, as letters from `?`. */
  overview: string;
  first_frame: number;
  steps: string;
  flags: string;
  labels: PackedClasses;
  alerting: PackedClasses | null;
  /** Of any lesion, and then of each finding. */
  scores: ({ bin: number; codes: string } | null)[];
  /** The same for the frames of filmstrips, where `scores` has them in bins. */
  exact: Record<string, (number | null)[]>;
}
interface PackedClasses { sets: string; runs: string }
interface PackedList { kind: string; finding: string | null; total: number; rows: string }

interface Classes { sets: string[][]; codes: Uint32Array }
interface Timeline {
  side: Evaluation;
  hasOneThreshold: boolean;
  rule: Row;
  numbers: Float64Array;
  usualStep: number;
  flags: Uint8Array;
  labels: Classes;
  alerting: Classes;
  codes: Uint8Array | null;
  bin: number;
  exact: Map<number, number | null>;
}
interface Video { id: string; finding: string | null; main: Timeline; baseline: Timeline | null }

interface Evaluation {
  name: string;
  reference: string;
  settings: Row;
  rule: Row;
  is_smoothed: boolean;
  has_hard_labels: boolean;
  has_lesion_classes: boolean;
  /** A frame alerts when any finding reaches a threshold of its own. */
  alerts_by_finding: boolean;
  counts: Row;
  roles: { lesion: string[]; normal: string[]; context: string[] };
  reading: string | null;
  split: string | null;
  /** That of its intervals, as in `95%`. */
  level: string;
  limits: string[];
  metrics: Metrics;
  findings: Finding[];
  groups: Group[];
  timelines: PackedTimeline[];
  tables: Record<string, Row[]>;
}

interface Difference { metric: string; baseline: string; candidate: string; shown: string; interval: string | null; change: "better" | "worse" | "unclear" | "same" }

type Verdict = "pass" | "fail" | "undecided" | "none";
/** One that was not judged has passed only if it did not apply. */
interface Gate { gate: string; passed: boolean; judged: boolean; why: string }
interface Check { code: string; level: "note" | "block" | "refuse"; seen: string; advice: string | null; accepted: boolean }

/** See `src/headline`. */
interface Headline {
  verdict: string;
  roles: string[];
  lead: string | null;
  figures: Figure[];
  remarks: { lead: string; text: string; is_fault: boolean }[];
  findings: Findings | null;
}
interface Figure { metric: string; title: string; value: number | null; shown: string; interval: [string, string] | null }
interface Findings { by: "finding" | "class"; caption: string; rows: FindingRow[] }
interface FindingRow { name: string; figures: Figure[]; found: number | null; false_alerts: number; threshold: number | null }

interface ShownFrame { key: string; place: Place | null; labels: string[]; score: number; image: string | null }
interface SimilarFrame { key: string; labels: string[]; similarity: number; image: string | null }
interface StressRow { stress: string; description: string; cells: { shown: string; delta: string; interval: string | null; is_worse: boolean }[]; ood: string | null }

/** See `why.rs`. */
interface Why {
  /** The first image is the clean one. There may be none. */
  stress: { table: { lead: string; metrics: string[]; clean: string[]; clean_ood: string | null; rows: StressRow[] }; images: string[] } | null;
  quality: Row[];
  /** `frames` is by slice. */
  search: { columns: string[]; slices: Row[]; frames: ShownFrame[][] } | null;
  /** `similar` is by frame, or empty. */
  suspects: { total: number; is_full: boolean; frames: ShownFrame[]; similar: SimilarFrame[][] };
  has_features: boolean;
}

interface ReportData {
  program: string;
  command: string;
  is_served: boolean;
  /** The metrics of one segment have only a title and a meaning. */
  catalog: Record<string, { title: string; meaning: string; section: string; place: number; unit: string }>;
  warnings: string[];

  // An evaluation's page has these.
  headline: Headline;
  verdict: Verdict;
  gates: Gate[];
  checks: Check[];
  evaluation: Evaluation;
  comparison: {
    baseline: Evaluation;
    frames: number;
    level: string;
    drift: Row[];
    differences: Difference[];
    groups: { group_by: string; group_value: string | null; differences: Difference[] }[];
  } | null;
  lists: PackedList[];
  why: Why;
  pictures: {
    of_videos: Record<string, Record<number, string>>;
    /** Whether any picture has a box drawn on it. */
    has_boxes?: boolean;
    /** Whether the pictures of a file have heat maps, or those of a served page can. */
    has_heat_maps?: boolean;
    stills: { kind: "missed" | "misplaced" | "false"; total: number; stills: { key: string; labels: string[]; score: number; image: string | null }[] }[];
  };
  /** The evaluation whose frames have pictures. */
  pictures_from: string | null;
  training: Row[];
  ood: { name: string; metrics: Row[]; histograms: Row[] }[];
  audits: { dataset: string; warnings: string[]; findings: Row[]; total: number }[];
  provenance: Row[];
  history: Row[];

  // Each of the other two pages has one of these.
  leaderboard: { metric: string; frames: number; entries: Row[]; pairs: Row[] };
  index: { lake: string; evaluations: { name: string; created_at: string; has_pictures: boolean; verdict: Verdict | "damaged"; metrics: Metrics }[] };
}
