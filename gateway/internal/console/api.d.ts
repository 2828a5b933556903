// Generated from package gateway/api by `go test -update`. DO NOT EDIT.

declare namespace api {
  interface Answer {
    cluster: string;
    outcome: string;
    granted?: Record<string, string | number>;
    steps?: string[];
    error?: string;
    field?: string;
    release?: string;
    age_seconds: number;
    stale?: string;
    settings?: Setting[];
    assumed?: string[];
  }
  interface Answers {
    clusters: Answer[] | null;
  }
  interface Caller {
    user?: string;
    kerberos: boolean;
    admin: boolean;
    may_change: boolean;
  }
  interface Capacity {
    queues: ClusterQueue[] | null;
    nodes: Node[] | null;
    total_nodes: number;
    history: Usage[] | null;
  }
  interface Cause {
    cause: string;
    remedy?: string;
    runs: number;
    owners: string[] | null;
    jobs: RecurringName[] | null;
  }
  interface Cluster {
    name: string;
    state: string;
    up: boolean;
    fault?: string;
    release?: string;
    active_rm?: string;
    web?: string;
    troubles?: Trouble[];
    nodes: number;
    memory_mb: number;
    free_memory_mb: number;
    scheduler?: string;
    minimum?: Record<string, string | number>;
    maximum?: Record<string, string | number>;
    unfinished: number;
    on_their_way: number;
    queued: number;
    accepted: number;
    running: number;
    warnings?: string[];
    stranded?: Stranded;
  }
  interface ClusterQueue {
    path: string;
    stopped?: boolean;
    running: number;
    accepted: number;
    max_jobs?: number;
    used_mb?: number;
    max_share?: number;
  }
  interface Comparison {
    job: RecurringName;
    verdict: string;
    pinned?: string;
    before: Figures;
    after: Figures;
  }
  interface Decision {
    number: number;
    at: string;
    kind: string;
    percent: number;
    job?: string;
    auto?: boolean;
    why: string;
  }
  interface Explanation {
    outcome: string;
    cluster?: string;
    error?: string;
    clusters: Verdict[] | null;
    recurring?: string;
    migrations?: string[];
  }
  interface Figures {
    runs: number;
    succeeded: number;
    failed: number;
    killed: number;
    overdue?: number;
    wait_seconds: number;
    run_seconds: number;
    memory_seconds: number;
    memory_runs: number;
  }
  interface Finished {
    finished: boolean;
    error?: string;
    stranded: Cause[] | null;
    warnings?: string[];
    edit?: string;
  }
  interface Job {
    id: string;
    user: string;
    name: string;
    queue: string;
    type: string;
    tags?: string[];
    outcome: string;
    summary: string;
    stage: string;
    state: string;
    final_status?: string;
    cluster?: string;
    eligible?: string[];
    placed?: string;
    warning?: string;
    submitted: string;
    finished?: string;
    bytes?: number;
    sends?: number;
    reason?: string;
    timeline?: Step[];
    recurring?: string;
    other_runs?: Job[];
    may_kill?: boolean;
    restricted?: boolean;
    diagnostics?: string;
    diagnosed?: string;
    host?: string;
    links?: Links;
    edits?: string[];
    trace_id?: string;
  }
  interface Jobs {
    jobs: Job[] | null;
    total: number;
    newer: number;
    next?: string;
    previous?: string;
  }
  interface Links {
    logs?: string;
    tracking?: string;
    resource_manager?: string;
  }
  interface Load {
    jobs: number;
    max_jobs: number;
    bytes: number;
    parked_calls: number;
    oldest_seconds: number;
  }
  interface Logs {
    url: string;
  }
  interface Migration {
    from: string;
    to: string;
    state: string;
    percent: number;
    scope: Scope;
    auto: boolean;
    step_seconds: number;
    step_runs: number;
    started: string;
    pins: Pin[] | null;
    decisions: Decision[] | null;
    warnings?: string[];
  }
  interface MigrationChange {
    percent?: number;
    scope?: Scope;
    auto?: boolean;
    step_seconds?: number;
    step_runs?: number;
    pins?: Record<string, string>;
  }
  interface MigrationStatus {
    migration: Migration;
    next?: string;
    jobs: number;
    chosen: number;
    untried: number;
    chosen_at: number[] | null;
    verdict: string;
    summary: string;
    compared: Comparison[] | null;
    new_causes: Cause[] | null;
    staying: Cause[] | null;
  }
  interface Migrations {
    migrations: Migration[] | null;
  }
  interface Node {
    host: string;
    rack: string;
    label?: string;
    live: boolean;
    memory_mb: number;
    free_memory_mb: number;
    vcores: number;
  }
  interface OldClient {
    user: string;
    dialect: string;
    releases: string;
    last_seen: string;
  }
  interface Pin {
    job: string;
    name?: RecurringName;
    cluster: string;
    at: string;
    auto?: boolean;
    why: string;
  }
  interface Plan {
    from: PlanCluster;
    to: PlanCluster;
    scope: Scope;
    days: number;
    as_is: PlanGroup;
    changed: PlanGroup;
    cannot: PlanGroup;
    bypass: PlanGroup;
    unknown: PlanGroup;
    queues: PlanQueue[] | null;
    warnings: string[] | null;
  }
  interface PlanCluster {
    name: string;
    release?: string;
    scheduler?: string;
    memory_mb: number;
    minimum?: Record<string, string | number>;
    maximum?: Record<string, string | number>;
    peak_mb: number;
  }
  interface PlanGroup {
    jobs: number;
    runs: number;
    causes: Cause[] | null;
  }
  interface PlanQueue {
    to: string;
    from: string[] | null;
    jobs: number;
    runs: number;
    peak_mb: number;
    peak_jobs: number;
    from_max_mb: number;
    to_max_mb: number;
    from_max_jobs: number;
    to_max_jobs: number;
    denied?: string[];
  }
  interface RecurringName {
    id: string;
    user: string;
    queue: string;
    type: string;
    name: string;
    runs: number;
  }
  interface Sample {
    time: string;
    calls_per_second: number;
    queued_jobs: number;
  }
  interface Scope {
    users?: string[];
    queues?: string[];
    types?: string[];
  }
  interface Setting {
    name: string;
    value: string;
    source: string;
  }
  interface Status {
    version: string;
    started: string;
    health: string;
    summary: string;
    caller: Caller;
    not_ready?: string;
    reload_failed?: boolean;
    clusters: Cluster[] | null;
    queue: Load;
    old_clients: OldClient[] | null;
    history: Sample[] | null;
    stranded?: Stranded;
  }
  interface Step {
    time: string;
    kind: string;
    text: string;
  }
  interface Stranded {
    routes: string[] | null;
    jobs: number;
    causes: Cause[] | null;
    error?: string;
  }
  interface Trouble {
    kind: string;
    cause: string;
    since: string;
    or_earlier?: boolean;
  }
  interface Usage {
    time: string;
    queued: number;
    up: boolean;
    memory_mb: number;
    used_mb: number;
    running: number;
    accepted: number;
  }
  interface Verdict {
    cluster: string;
    standing: string;
    up: boolean;
    score: number;
    queue?: string;
    queue_known?: boolean;
    reason?: string;
    notes?: string[];
    warnings?: string[];
  }
}
