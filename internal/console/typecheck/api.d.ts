// The fields of docs/openapi.json that the console reads.

interface Named { id: string; name: string }
interface Port { host_ip: string; host_port: number; sandbox_port: number; protocol: string; name?: string }
interface Sandbox extends Named {
  agent: string; status: string; problem?: string; created_at: string; last_used_at?: string;
  workspaces?: string[]; ports?: Port[]; memory?: { store: string; mode: string }[]; lifetime?: { expires_at?: string };
}
interface SandboxDetail extends Sandbox {
  template?: string; workdir: string; quota_bytes?: number; used_bytes?: number;
  limits?: { cpus?: number; memory_bytes?: number };
  credentials?: { service: string; stored: boolean }[];
  plan: { kits?: { name: string; kind: string; reference: string; version?: string; builtin?: boolean }[] } | null;
}
interface Halted { stopped: string[] | null; failed: Record<string, string> | null; paused_deployments: string[] | null; memory_changes: number }

interface Session {
  id: string; title: string | null; status: string; sandbox?: string; agent: Named; created_at: string; archived_at: string | null;
  usage?: { input_tokens?: number; output_tokens?: number };
}
interface Block { type: string; text?: string; content?: Block[] }
interface SessionEvent {
  id: string; type: string; content?: Block[]; name?: string; mcp_server_name?: string; input?: Record<string, unknown>;
  tool_use_id?: string; mcp_tool_use_id?: string; custom_tool_use_id?: string;
  evaluated_permission?: string; result?: string; is_error?: boolean;
  stop_reason?: { type: string; event_ids?: string[] };
  error?: { message: string; retry_status?: { type: string } };
}
interface Deployment extends Named {
  status: string; description: string | null; paused_reason: { error?: { message: string } } | null;
  schedule: { expression: string; timezone: string; upcoming_runs_at?: string[] } | null;
}
interface Run {
  id: string; deployment_id: string; session_id: string | null; status: string; created_at: string; finished_at: string | null;
  trigger_context: { type: string }; error: { message: string } | null; attempts?: { failure?: string }[];
}

interface Approval {
  id: string; kind: string; sandbox: string; subject: string; title: string; detail: string; options: string[];
  created_at: string; expires_at?: string;
}
interface HostLog {
  sandbox: string; sandbox_id: string; host: string; proxy_type: string; rule: string; reason: string; count: number;
  first_seen: string; last_seen: string;
}
interface PolicyLog { allowed: HostLog[]; blocked: HostLog[] }
interface LogRecord {
  id: string; time: string; sandbox: string; verdict: string; target?: string; method?: string; path?: string;
  status?: number; bytes_received?: number;
}
interface Decision { allowed: boolean; inspect?: boolean; reason: string; deny_kind?: string; rule?: { id: string } }
interface SecretName { name: string; kind: string; sandbox?: string; updated_at?: string }
interface AuditRecord { id: number; time: string; actor: string; sandbox?: string; kind: string; action: string; subject?: string; detail?: string }
interface Verdict { intact: boolean; records: number; head: string; problems: string[] }

interface Artifact extends Named { sandbox: string; sandbox_id: string; sha256: string; size: number; created_at: string }
interface StoredFile { id: string; filename: string; size_bytes: number; downloadable: boolean; created_at: string }
interface Snapshot { name: string; sandbox: string; files: number; size: number; added_size?: number; created_at: string }
interface MemoryStore { name: string; notes: number; bytes: number; pending: number; sandboxes?: string[]; updated_at: string }
interface MemoryVersion { id: string; number: number; at: string; action: string; sandbox?: string; changes: { path: string; kind: string }[] }
interface PendingNote { id: string; store: string; path: string; kind: string; sandbox: string; at: string; stale: boolean; current: string; content: string }

interface TokenUsage {
  sandbox: string; sandbox_id: string; day: string; provider: string; model: string; requests: number;
  input_tokens: number; output_tokens: number; cache_read_tokens: number; cache_write_tokens: number; cost: number | null;
}
interface Usage {
  tokens: TokenUsage[];
  activity: { sandbox: string; sandbox_id: string; day: string; run_seconds: number; tool_calls: number }[];
  budgets: { sandbox: string; sandbox_id: string; max_tokens: number; used_tokens: number }[];
  currency: string;
}
