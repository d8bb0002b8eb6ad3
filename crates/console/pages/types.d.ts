// What the admin API answers, as far as the pages read it.

type Child = Node | string | number | false | null | undefined | Child[];
type Role = "viewer" | "approver" | "admin";
type Ruling = "allowed" | "held" | "would_deny" | "denied";
type Counts = Record<Ruling, number>;
type Budget = { calls?: number; writes?: number; seconds?: number; bytes_out?: number; sums?: Record<string, string> };
type Scope = { agent?: string; run?: string; writes?: boolean };
type Origins = Record<string, { action: string; call?: string | null }>;

/** What a page is given. Its polling ends when the operator leaves it. */
interface Visit {
  /** The part of the address after the page's name. */
  id: string;
  query: URLSearchParams;
  status: () => Status;
  may: (role: Role) => boolean;
  /** Fetches the status now, and lets every poll run. */
  refresh: () => Promise<void>;
  /** Runs `work` now, and then again and again. */
  poll: (work: () => Promise<void> | void) => Promise<void>;
}

interface Status {
  operator: { name: string; groups: string[]; role: Role };
  passkeys: number;
  version: string;
  rulebook: string;
  policies: number;
  mode: string;
  other_modes: number;
  allow_writes: boolean;
  journal_healthy: boolean;
  refused_reload: { time: string; error: string } | null;
  stops: { covers: string; scope: Scope; stop: { time: string; by: string; reason: string | null } }[];
  servers: ServerSummary[];
}

interface ServerSummary {
  name: string;
  health: "up" | "down" | "starting" | "declared";
  problem: string | null;
  mode: string;
  tools: number;
  drifted: number;
}

interface Refusals {
  kind: { decision: Ruling; agent: string; server: string; tool: string; code: string | null; policy: string | null };
  count: number;
}

interface Overview {
  start: string;
  bar_minutes: number;
  bars: Counts[];
  total: Counts;
  would_deny: Refusals[];
  denied: Refusals[];
  complete: boolean;
}

interface Course {
  decided: number | null;
  decision: Ruling | null;
  code: string | null;
  policies: string[];
  approval: string | null;
  prompted: boolean;
  labels: string[];
  outcome: string | null;
  duration_ms: number | null;
}

interface CallRow {
  seq: number;
  time: string;
  call: string;
  run: string;
  agent: string;
  user: string | null;
  task: string | null;
  address: string | null;
  token_id: string | null;
  server: string;
  tool: string;
  effect: string | null;
  preview: string | null;
  course: Course;
}

interface Notice {
  seq: number;
  time: string;
  event: string;
  agent: string;
  by: string | null;
  reason: string | null;
  approval: string | null;
}

interface CallPage {
  calls: CallRow[];
  notices: Notice[];
  later: Record<string, Course>;
  damaged: number;
  head: number;
  next: number | null;
}

interface Examined {
  policy: string;
  error: string | null;
  conditions: { text: string; value: boolean; reads: Record<string, string> }[];
}

interface Pair {
  party: string;
  resource: string;
  inside: string | null;
  permitted_by: Examined[];
  forbidden_by: Examined[];
  broken: Examined[];
  nearest_permits: Examined[];
}

interface Explained {
  explanation: {
    recorded?: { masks?: string[]; result_cut?: boolean };
    decision: "allow" | "deny" | "hold";
    code: string | null;
    causes: { code: string; message: string }[];
    pairs: Pair[];
    notes: string[];
  };
  policies: Record<string, { text: string; file: string; line: number }>;
}

interface CallDetail extends Explained {
  call: CallRow;
  steps: { time: string; event: string; message: string | null; by: string | null; outcome: string | null }[];
  resources: string[];
  arguments: string | null;
  arguments_sha256: string | null;
  result: string | null;
}

interface Run {
  run: string;
  agent: string;
  user: string | null;
  task: string | null;
  started: string | null;
  last_call: string | null;
  calls: number;
  writes: number;
  denials: number;
  sub_agents: number;
  labels: string[];
  label_origins: Origins;
  budget_left: Budget | null;
  stopped: boolean;
}

interface Approval {
  id: string;
  state: string;
  created: string;
  expires: string;
  call: string;
  run: string;
  agent: string;
  user: string | null;
  chain: string[];
  task: string | null;
  server: string;
  tool: string;
  effect: string;
  external: boolean;
  resources: string[] | null;
  arguments: string | null;
  arguments_bytes: number;
  has_extras: boolean;
  extras: string | null;
  whole: boolean;
  has_secret: boolean;
  digest: string;
  policies: string[];
  message: string;
  labels: string[];
  label_origins: Origins;
  repeats: string | null;
  needs: { count: number; passkey: boolean; confirm: string | null };
  given: { by: string; time: string; passkey: boolean }[];
  ended: { time: string; by?: string | null; reason?: string | null; call?: string | null } | null;
  may_approve: boolean;
  why_not: string | null;
}

interface Agent {
  name: string;
  groups: string[];
  user: string | null;
  owner: string | null;
  mode: string | null;
  budget: Budget | null;
}

interface Inventory {
  agents: Agent[];
  other_agents: Agent;
  issuers: number;
  tools: string[];
}

interface Access {
  tool: string;
  effect: string;
  external: boolean;
  access: string;
  policies: string[];
  writes_off: boolean;
}

interface Tool {
  name: string;
  effect: string;
  external: boolean;
  labels: string[];
  standing: "pinned" | "changed" | "kept" | "new" | "vanished";
  hidden_characters: boolean;
  description: string | null;
  definition: string | null;
  pin: string | null;
  change: { hidden_characters: boolean; fields: { field: string; lines: { line: string; text?: string }[] }[] } | null;
}
