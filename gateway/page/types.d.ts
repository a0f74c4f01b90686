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

export interface Column {
  name: string;
  type: string | null;
}

export interface Stream {
  name: string;
  clock: string | null;
  accepted: number;
  held: number;
  waits_for: string | null;
  rejected: Record<string, number>;
  lateness_needed: string | null;
  lag: number;
  leader: string | null;
  replicas: string[];
  log_bytes: number;
  columns: Column[];
  settings: {
    grid: string;
    zones: string | null;
    time: string;
    timezone: string;
    lateness: string;
    retain_for: string;
  };
}

export interface Status {
  cluster: string;
  queries: number;
  nodes: ClusterNode[];
  streams: Stream[];
  /** For each shard, an index into `nodes`. */
  shard_owners: (number | null)[];
  streets: { template: string; attribution: string } | null;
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
  /** Null if the query has no place. Lists of queries leave it out. */
  drawing?: QueryDrawing | null;
  plan?: string;
  warnings?: string[];
}

export interface QueryDrawing {
  kind: Kind | "sql" | "crossings" | "graph";
  /** Each row comes once, and is not repeated by later results. */
  accumulates?: boolean;
  /** The side of a preset's cells. Null for zones. */
  metres?: number | null;
  /** `bounds` are degrees west, south, east and north. */
  within?: { bounds: number[]; is_circle: boolean } | null;
  regions?: Regions | null;
  place_columns: string[];
}

/** A result's row stands for the rows of a table whose `table_columns` have the values of its `columns`. */
export interface Regions {
  table: string;
  table_columns: string[];
  columns: string[];
}

/** The names of some queries that the map can draw. */
export type Offers = Record<Kind | "layers", string[]>;

export interface Table {
  name: string;
  rows: number;
  bytes: number;
  version: number;
  columns: Column[];
  has_shapes: boolean;
  has_places: boolean;
  /** The column that names its rows. */
  names: string | null;
}

export interface GeoJson {
  type: string;
  // biome-ignore lint/suspicious/noExplicitAny: how deep the arrays nest depends on the type
  coordinates: any;
  geometries?: GeoJson[];
}

export type Row = Record<string, Plain>;

/** A result, or a part of a table. */
export interface Features {
  features: { geometry: GeoJson | null; properties: Row }[];
  time: string;
  bbox?: number[];
  numberMatched?: number;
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
  from_name?: string | null;
  to_name?: string | null;
  trips: number;
}

export interface Area {
  cell: string;
  name?: string | null;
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

export interface Result {
  time: string;
  rows?: unknown[];
  boolean?: boolean;
}

export interface ConnectorEnd {
  clientAddress?: string;
  queue?: string | null;
  exchange?: string | null;
  kafka?: string;
  topic?: string;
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

// What the map's parts share.

/** Pixels, or a place as `map/projection.js` has it. */
export type Point = [number, number];
export type Box = [west: number, north: number, east: number, south: number];

export interface Label {
  at: Point;
  rank: number;
  colour: string;
}

/** What is written over all drawings. A name with `room` is left out unless it fits in about so many pixels. */
export interface Writing {
  labels: Label[];
  names: { at: Point; text: string; rank: number; room?: number }[];
}

export interface Drawing {
  draw(pen: CanvasRenderingContext2D, writing: Writing): void;
  /** The lines of the tip at a place. */
  explain(place: Point): string[];
}
