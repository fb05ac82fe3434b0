/** What report_json.c writes. */

export type Counts = Record<string, number>;
export type Severity = "note" | "warning" | "error";

export interface Change {
  tool: string;
  kind?: string;
  replicas?: number;
}

export interface Calls {
  allowed?: number;
  refused?: number;
  would_refuse?: number;
  not_covered?: Counts;
  drift?: Change[];
}

export interface Graded {
  grade?: string;
  score?: number;
}

export interface Replica extends Calls {
  source: number;
  pod?: string;
  pid?: number;
  address?: string;
  ended?: number;
}

export interface Variant {
  definitions?: number;
  why_ungraded?: string;
  protocol_version?: string;
  image?: string;
  entry?: string;
  mode?: string;
  unnamed?: true;
  tls?: true;
  ended?: true;
  superseded?: true;
  changes?: Change[];
  replicas: Replica[];
}

export interface Server extends Calls, Graded {
  name: string;
  namespace?: string;
  owner?: string;
  container?: string;
  workload?: string;
  transport?: string;
  definitions?: number;
  ungraded: number;
  running?: number;
  ended?: number;
  unnamed?: number;
  rules?: Counts;
  differs: string[];
  variants: Variant[];
}

export interface Tool extends Graded {
  name: string;
  contract_hash?: string;
  description?: string;
}

export interface Finding {
  id: string;
  severity: Severity;
  tool?: string;
  pointer?: string;
  problem: string;
  fix: string;
}

export interface Definitions extends Graded {
  hash: string;
  protocol_version?: string;
  tools: Tool[];
  findings: Finding[];
  findings_omitted: number;
}

export interface Source {
  kind: string;
  name: string;
  status: "read" | "partial" | "failed";
  problem?: string;
  node?: string;
  time?: string;
  version?: string;
  policy_hash?: string;
  losses?: Counts;
  replicas: number;
}

export interface FindingKind {
  id: string;
  severity: Severity;
  summary: string;
  rationale: string;
}

export interface Report {
  version: string;
  time: string;
  summary: { nodes: number; running: number; policies: number; sources_incomplete: number };
  verdict?: { passed: boolean; reason: string };
  sources: Source[];
  servers: Server[];
  definitions: Definitions[];
  finding_kinds: FindingKind[];
}
