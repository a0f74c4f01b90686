// What the gateway answers.

export interface ClusterNode {
  id: string;
  role: "coordinator" | "ingest" | "worker";
  address: string;
  alive: boolean;
  leader: boolean;
  shards: number;
  draining: boolean;
  drained: boolean;
  messages: number;
}

export interface Stream {
  name: string;
  clock: string | null;
  accepted: number;
  held: number;
  rejected: Record<string, number>;
  lateness_needed: string | null;
  lag: number;
  leader: string | null;
  replicas: string[];
  log_bytes: number;
  settings: { grid: string; time: string; timezone: string; lateness: string; retain_for: string };
}

export interface Status {
  cluster: string;
  queries: number;
  nodes: ClusterNode[];
  streams: Stream[];
  /** For each shard, an index into `nodes`. */
  shard_owners: (number | null)[];
  delay_ms: number | null;
}

export interface Geometry {
  metres: number;
  side: number;
  /** Each is a latitude and a longitude. */
  origin: [number, number];
  step: [number, number];
}

export type ActiveCell = [x: number, y: number, ends: number, shard: number];

export interface RejectedEvent {
  reason: string;
  arrived_at: string | null;
  time: string | null;
  clock: string | null;
  producer: string;
  detail: string;
}

export interface Activity {
  geometry: Geometry | null;
  cells: ActiveCell[];
  rejected: RejectedEvent[];
}

export type Kind = "routes" | "areas";

export interface Query {
  name: string;
  query: string;
  streams: string[];
  into: string | null;
  state: string;
  failure: string | null;
  lag: number;
  waits_for: string | null;
  cells: { kind: Kind; metres: number | null; within: [number, number, number, number] | null } | null;
  plan?: string;
  warnings?: string[];
}

export interface QueryPage {
  queries: Query[];
  next: string;
}

export interface Mistake {
  line: number | null;
  column: number | null;
  problem: string;
}

export interface Route {
  from: string;
  to: string;
  trips: number;
}

export interface Area {
  cell: string;
  median_profit: number;
  empty_taxis?: number;
  profitability?: number;
}

export type Plain = string | number | boolean | null;

export interface Term {
  type: string;
  value: string;
  datatype?: string;
  "xml:lang"?: string;
}

export interface Result<Row = unknown> {
  time: string;
  rows?: Row[];
  boolean?: boolean;
}

export interface ConnectorEnd {
  clientAddress?: string;
  queue?: string | null;
  exchange?: string | null;
}

export interface Connector {
  id: string;
  observer?: ConnectorEnd;
  binding?: ConnectorEnd;
  status: string;
  messages: number;
  rejected: number;
  lastError: string | null;
}

export interface Graph {
  iri: string;
  triples: number;
  bytes: number;
}

/** Fills `root`, and works until `signal` is aborted. */
export type View = (root: HTMLElement, parameters: URLSearchParams, signal: AbortSignal) => void;
