// The data that `src/report` embeds in the page. Rows of lake tables have the columns of `schemas/`.

type Row = Record<string, any>;
type Child = Node | string | number | null | undefined | false | Child[];

/** A stretch of one video. */
interface Place { video_id: string; first_frame: number; last_frame: number }

interface ShownMetric { value: number | null; shown: string; interval: string | null; why_undefined: string | null }

/** Byte arrays are deflated, in base64. See `timeline.rs`. */
interface PackedTimeline { video_id: string; first_frame: number; steps: string; flags: string; bin: number; p: string }

interface Timeline { numbers: Float64Array; flags: Uint8Array; bin: number; p: Uint8Array; usualStep: number }

interface Evaluation {
  name: string;
  settings: Row;
  is_smoothed: boolean;
  counts: Row;
  roles: { lesion: string[]; normal: string[]; context: string[] };
  metrics: Record<string, ShownMetric>;
  groups: { group_by: string; group_value: string | null; metrics: Record<string, ShownMetric> }[];
  worst_segments: { missed: (Place & Row)[]; jitter: (Place & Row)[]; burden: (Place & Row)[] };
  steadiest: (Place & Row) | null;
  timelines: PackedTimeline[];
  tables: Record<string, Row[]>;
}

interface Difference { metric: string; baseline: string; candidate: string; shown: string; interval: string | null; change: "better" | "worse" | "unclear" | "same" }

interface ReportData {
  program: string;
  command: string;
  meanings: Record<string, string>;
  gates: { gate: string; passed: boolean; why: string }[];
  warnings: string[];
  evaluation: Evaluation;
  comparison: { baseline: Evaluation; frames: number; drift: Row[]; differences: Difference[]; better: (Place & Row)[]; worse: (Place & Row)[] } | null;
  worst_frames: (Row & { is_lesion: boolean; image: string })[];
  training: Row[];
  ood: { name: string; metrics: Row[]; histograms: Row[] }[];
  audits: { dataset: string; warnings: string[]; findings: Row[]; total: number }[];
  provenance: Row[];
  history: Row[];
}
