// What the report's scripts share. Each adds its own names.
declare const protoserveReport: any;

/** A correction, as in its file. */
type Row = [action: string, sample: number, end: number, label: string];
/** A half-open stretch in samples, with its reason if it is unreadable. */
type Span = [start: number, end: number, reason?: string];

/** What a network or a rule has found, before it is joined into an episode. */
interface Finding {
  label: string;
  start_s: number;
  end_s: number;
  merit: number;
  sure: boolean;
  rule: string | null;
  waves_bpm?: number | null;
}

interface Episode {
  label: string;
  time: number;
  duration_s: number;
  beats: number;
  rate: number;
  rule: string | null;
}

/** What the models made of a recording. `report/record.py` writes it. */
interface Model {
  fs: number;
  received: number;
  samples: number[];
  labels: string;
  /** The interval before each beat, in ten thousandths of a second; 0 if it is unknown. */
  before: number[];
  /** Each label's probability, in per cent. */
  sure: number[];
  unreadable: Span[];
  /** Where each silence ends that no beat ends. */
  silences: number[];
  /** Those that cannot be found again from the beats alone. */
  findings: Finding[];
  votes: number[];
  limits: [slow: number, fast: number];
  classes: string[];
  /** The manifest's. */
  rules: Record<string, any>;
  longest_next_s: number;
  tells_af: boolean;
}

/** The beats after corrections, less the artefacts. An unknown interval is NaN. */
interface Beats {
  samples: number[];
  labels: string[];
  before_s: number[];
  sure: number[];
}

/** A recording after corrections. */
interface Whole extends Beats {
  unreadable: Span[];
  episodes: Episode[];
}

/** The pictures of protoserve.js. */
declare const protoserve: { extend(make: (parts: Record<string, any>) => object): void };

/** A row of an audited table. `key` tells it from every other. */
interface AuditRow {
  key: number;
  place: string;
  text: string;
  label: string;
  series?: number[][];
}

interface AuditFinding {
  finding: "label" | "phrase" | "duplicate" | "confusion" | "unlike";
  text: string;
  label: string;
  suggested: string;
  evidence: string;
  subject: AuditRow | null;
  examples: AuditRow[];
  figures: { fits?: boolean; shortcut?: boolean; part?: string };
}

/** `auditing/copying.py` writes it. */
interface TableCopy {
  name: string;
  head: string;
  lines: string[];
  slots: Record<number, [line: number, before: string, after: string]>;
  labels: [label: string, cell: string][];
}

interface Difference {
  count: number;
  old: number;
  new: number;
  difference: number;
  interval: number[];
  fixed: number;
  broken: number;
}

/** `evaluation/comparing.py` writes it. */
interface Comparison {
  verdict: string;
  sentence: string;
  accuracy: Difference;
  recall: Record<string, Difference>;
  changed: { id: string | number; label: string; before: string; after: string; outcome: string }[];
  sides: { version: string; rows: object[]; prototypes: object[] }[];
}
