openapi: 3.0.3
info:
  title: yarngate
  version: "1"
  description: The gateway's own API. No route shows a job's environment, commands or tokens.
  x-webhook: {$ref: "#/components/schemas/Event"} # what migration.webhook is sent
  license: {name: Apache 2.0}
paths:
  /api/v1/status:
    get:
      summary: The clusters, the queue, old clients and recent load
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
  /api/v1/jobs:
    get:
      summary: Search the jobs on record, the newest first
      description: Just after a start, it answers 503 if the gateway takes over ten seconds to read its journal.
      parameters:
        - {name: q, in: query, description: "An id, a job's number, or any part of a name in any case", schema: {type: string, maxLength: 1000}}
        - {name: user, in: query, schema: {type: string}}
        - {name: queue, in: query, description: As the client or the cluster names it, schema: {type: string}}
        - {name: type, in: query, schema: {type: string}}
        - {name: cluster, in: query, description: "That has the job, or that it waits for. An unknown name is an error", schema: {type: string}}
        - {name: outcome, in: query, schema: {type: string, enum: [queued, accepted, running, succeeded, failed, killed, ended, unknown]}}
        - {name: since, in: query, description: "Of the submission: an age such as 7d, a day in UTC, or a time in RFC 3339", schema: {type: string}}
        - {name: until, in: query, description: "In the same forms, and not included", schema: {type: string}}
        - name: state
          in: query
          description: A YARN state or a final status
          schema:
            type: string
            enum: [NEW, NEW_SAVING, SUBMITTED, ACCEPTED, RUNNING, FINISHED, SUCCEEDED, FAILED, KILLED, UNKNOWN]
        - {name: before, in: query, description: Another page's next or previous, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/jobs/{id}:
    get:
      summary: One job, at any stage
      parameters: [$ref: "#/components/parameters/id"]
      responses:
        "200": {$ref: "#/components/responses/job"}
        default: {$ref: "#/components/responses/error"}
  /api/v1/jobs/{id}/logs:
    get:
      summary: Ask a job's ResourceManager where the logs of its latest AM are
      parameters: [$ref: "#/components/parameters/id"]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Logs"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/jobs/{id}/kill:
    post:
      summary: Kill a job at any stage
      description: The job's cluster judges the caller, unless that has the admin token. The job may take a moment to end.
      parameters: [$ref: "#/components/parameters/id"]
      responses:
        "200": {$ref: "#/components/responses/job"}
        default: {$ref: "#/components/responses/error"}
  /api/v1/clusters/{name}/capacity:
    get:
      summary: A cluster's queues, nodes and recent use
      parameters:
        - $ref: "#/components/parameters/name"
        - {name: node, in: query, description: Any part of a host's name, schema: {type: string}}
        - {name: skip, in: query, description: How many nodes to leave out, schema: {type: integer}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Capacity"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/clusters/{name}:
    get:
      summary: One cluster
      parameters: [$ref: "#/components/parameters/name"]
      responses:
        "200": {$ref: "#/components/responses/cluster"}
        default: {$ref: "#/components/responses/error"}
  /api/v1/clusters/{name}/drain:
    post:
      summary: Send a cluster no new jobs, and refuse those that only it can run
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/name"]
      responses:
        "200": {$ref: "#/components/responses/cluster"}
        default: {$ref: "#/components/responses/error"}
  /api/v1/clusters/{name}/pause:
    post:
      summary: Send a cluster no new jobs, and queue those that only it can run
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/name"]
      responses:
        "200": {$ref: "#/components/responses/cluster"}
        default: {$ref: "#/components/responses/error"}
  /api/v1/clusters/{name}/resume:
    post:
      summary: Undo a drain or a pause
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/name"]
      responses:
        "200": {$ref: "#/components/responses/cluster"}
        default: {$ref: "#/components/responses/error"}
  /api/v1/clusters/{name}/retire:
    post:
      summary: End the jobs of a cluster that is gone for good, and forget its state
      description: The cluster need not be in the settings any more. One that still has a ResourceManager gets a 409.
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/name"]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Retired"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/normalize:
    post:
      summary: What container a cluster would grant
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Ask"}}}}
      responses:
        "200":
          description: The named cluster's answer, or every cluster's if the ask names none
          content: {application/json: {schema: {oneOf: [$ref: "#/components/schemas/Answer", $ref: "#/components/schemas/Answers"]}}}
        "422": {description: The cluster would refuse, content: {application/json: {schema: {$ref: "#/components/schemas/Answer"}}}}
        "503": {description: The cluster has never been reached, content: {application/json: {schema: {$ref: "#/components/schemas/Answer"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/explain:
    post:
      summary: Where a job would go, and why
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DryRun"}}}}
      responses:
        "200": {description: A refusal is an answer too, content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/queue:
    get:
      summary: The jobs that no ResourceManager has saved yet, the lowest id first
      parameters:
        - {name: user, in: query, schema: {type: string}}
        - {name: after, in: query, description: The last page's next, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/queue/{id}/cancel:
    post:
      summary: Kill a job that is still in the queue
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/id"]
      responses:
        "200": {$ref: "#/components/responses/job"}
        default: {$ref: "#/components/responses/error"}
  /api/v1/queue/release:
    post:
      summary: Let jobs that were restored from a backup be sent
      security: [adminToken: []]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Release"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Released"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/recurring:
    get:
      summary: The recurring jobs, by id
      security: [adminToken: []]
      parameters:
        - {name: user, in: query, schema: {type: string}}
        - {name: cluster, in: query, description: One that the job has run on, schema: {type: string}}
        - {name: name, in: query, description: "Any part of the name, or the name of one run", schema: {type: string}}
        - {name: after, in: query, description: The last page's next, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/RecurringJobs"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/recurring/{id}:
    get:
      summary: One recurring job, with its latest runs
      security: [adminToken: []]
      parameters: [{name: id, in: path, required: true, schema: {type: string}, example: 3fa85f64c0de}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/RecurringJob"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/stranded:
    post:
      summary: The routes and recurring jobs that have, or would have, nowhere to go
      description: It changes nothing.
      security: [adminToken: []]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/WhatIf"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Stranded"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/migrations:
    get:
      summary: The migrations
      security: [adminToken: []]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Migrations"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/migrations/{from}/{to}:
    get:
      summary: A migration, with each moved job beside its own past
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/from", $ref: "#/components/parameters/to"]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/MigrationStatus"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/migrations/{from}/{to}/plan:
    post:
      summary: What a migration would do
      description: It changes nothing.
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/from", $ref: "#/components/parameters/to"]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Scope"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/migrations/{from}/{to}/start:
    post:
      summary: Begin a migration
      description: It needs percent or auto. One that overlaps another, or forms a chain or a ring, gets a 409.
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/from", $ref: "#/components/parameters/to"]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/MigrationChange"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Migration"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/migrations/{from}/{to}/set:
    post:
      summary: Change a migration's share, scope or pins
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/from", $ref: "#/components/parameters/to"]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/MigrationChange"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Migration"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/migrations/{from}/{to}/rollback:
    post:
      summary: Send all new jobs to the old cluster again
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/from", $ref: "#/components/parameters/to"]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Rollback"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Migration"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/migrations/{from}/{to}/finish:
    post:
      summary: End a migration, and get the routes that make it permanent
      security: [adminToken: []]
      parameters: [$ref: "#/components/parameters/from", $ref: "#/components/parameters/to"]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Finish"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Finished"}}}}
        "422": {description: Jobs would be stranded, content: {application/json: {schema: {$ref: "#/components/schemas/Finished"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/state/backup:
    post:
      summary: Write a copy of the state into the state folder
      security: [adminToken: []]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Backup"}}}}
        default: {$ref: "#/components/responses/error"}
  /api/v1/reload:
    post:
      summary: Apply all of this replica's settings as they now stand, or with a 409 none
      security: [adminToken: []]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Reload"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/error"}
components:
  securitySchemes:
    adminToken: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}, example: application_1700000000000_0042}
    name: {name: name, in: path, required: true, schema: {type: string}}
    from: {name: from, in: path, required: true, schema: {type: string}}
    to: {name: to, in: path, required: true, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, default: 100, maximum: 10000}}
  responses:
    job: {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
    cluster: {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
    error: {description: A refusal, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
  schemas:
    Amount: {oneOf: [type: integer, type: string], description: "A number, with or without a unit: 1100, 4g, 100Mi"}
    Answer:
      type: object
      properties:
        cluster: {type: string}
        outcome: {type: string}
        granted: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}}
        steps: {type: array, items: {type: string}}
        error: {type: string, description: "why nothing is granted"}
        field: {type: string, description: "the part of the ask that is at fault"}
        release: {type: string, description: "whose rules were applied"}
        age_seconds: {type: number, description: "of the settings"}
        stale: {type: string, description: "why they could not be read again"}
        settings: {type: array, items: {$ref: "#/components/schemas/Setting"}}
        assumed: {type: array, items: {type: string}}
    Answers:
      type: object
      properties:
        clusters: {type: array, items: {$ref: "#/components/schemas/Answer"}}
    Ask:
      type: object
      properties:
        cluster: {type: string, description: "every cluster, if it is empty"}
        queue: {type: string, description: "default"}
        user: {type: string, description: "whose mappings apply; by default, none do"}
        container: {type: string, description: "am, or worker, which is the default"}
        resources: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}, description: "such as memory-mb and vcores; one that is left out is 0"}
    Backup:
      type: object
      properties:
        path: {type: string, description: "on the gateway's host"}
        applications: {type: integer}
        queued: {type: integer}
    Caller:
      type: object
      properties:
        user: {type: string, description: "empty if the request gave no name"}
        kerberos: {type: boolean, description: "the gateway takes no name without proof"}
        admin: {type: boolean, description: "may read of all jobs and migrations"}
        may_change: {type: boolean, description: "has the admin token"}
    Capacity:
      type: object
      properties:
        queues: {type: array, items: {$ref: "#/components/schemas/ClusterQueue"}, description: "the leaves, by path"}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}, description: "those that are not live first, and then by host"}
        total_nodes: {type: integer, description: "of all pages"}
        history: {type: array, items: {$ref: "#/components/schemas/Usage"}, description: "the last hour, on this replica"}
    Cause:
      type: object
      properties:
        cause: {type: string}
        remedy: {type: string}
        runs: {type: integer}
        owners: {type: array, items: {type: string}}
        jobs: {type: array, items: {$ref: "#/components/schemas/RecurringName"}, description: "those with the most runs first"}
    Cluster:
      type: object
      properties:
        name: {type: string}
        state: {type: string, description: "active, drained or paused"}
        up: {type: boolean}
        fault: {type: string, description: "why it is not up"}
        release: {type: string}
        active_rm: {type: string}
        web: {type: string}
        nodes: {type: integer}
        memory_mb: {type: integer}
        free_memory_mb: {type: integer}
        scheduler: {type: string}
        minimum: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}, description: "of one container"}
        maximum: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}}
        unfinished: {type: integer, description: "jobs that it has, or was sent"}
        on_their_way: {type: integer, description: "jobs that were chosen for it, and that it has not saved yet"}
        warnings: {type: array, items: {type: string}}
        stranded: {$ref: "#/components/schemas/Stranded"}
        troubles: {type: array, items: {$ref: "#/components/schemas/Trouble"}, description: "empty if it could start a job now"}
        queued: {type: integer, description: "jobs in the gateway that may go to it; one may count for several clusters"}
        accepted: {type: integer, description: "jobs that it has yet to start"}
        running: {type: integer}
    ClusterQueue:
      type: object
      properties:
        path: {type: string}
        stopped: {type: boolean}
        running: {type: integer, description: "jobs"}
        accepted: {type: integer, description: "jobs that have yet to start"}
        max_jobs: {type: integer, description: "if that is known"}
        used_mb: {type: integer, description: "if its RM tells"}
        max_share: {type: number, description: "of the cluster's memory, from 0 to 1, if that is known"}
    Comparison:
      type: object
      properties:
        job: {$ref: "#/components/schemas/RecurringName"}
        verdict: {type: string, description: "fails, slower, holds or too few runs"}
        pinned: {type: string, description: "the cluster"}
        before: {$ref: "#/components/schemas/Figures"}
        after: {$ref: "#/components/schemas/Figures"}
    Decision:
      type: object
      properties:
        number: {type: integer}
        at: {type: string, format: date-time}
        kind: {type: string, description: "start, set, pin, unpin, rollback or finish, or with Auto step, pin-back, stop or ready"}
        percent: {type: integer, description: "after it"}
        job: {type: string}
        auto: {type: boolean}
        why: {type: string}
    DryRun:
      type: object
      properties:
        user: {type: string, description: "the gateway's own"}
        queue: {type: string, description: "default"}
        name: {type: string}
        type: {type: string, description: "YARN"}
        tags: {type: array, items: {type: string}}
        label: {type: string, description: "the AM's node label"}
        resources: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}, description: "the AM's size; by default, 1024 MB and 1 vcore"}
        env: {type: object, additionalProperties: {type: string}, description: "the AM's environment, with any placement hints"}
        files: {type: object, additionalProperties: {type: string}, description: "the URL of each local resource, by name"}
        command: {type: string}
        client: {type: string, description: "the release that the job was built with; the newest"}
    Error:
      type: object
      properties:
        error: {type: string}
        field: {type: string, description: "the part of the request that is at fault, if one is"}
    Event:
      type: object
      properties:
        from: {type: string}
        to: {type: string}
        decision: {$ref: "#/components/schemas/Decision"}
        text: {type: string, description: "for a chat, with its markup escaped"}
    Explanation:
      type: object
      properties:
        outcome: {type: string}
        cluster: {type: string, description: "where it would be placed"}
        error: {type: string, description: "the refusal, as a client would get it"}
        clusters: {type: array, items: {$ref: "#/components/schemas/Verdict"}, description: "the best first; empty if the job itself is at fault"}
        recurring: {type: string, description: "the id of its recurring job"}
        migrations: {type: array, items: {type: string}, description: "the part of each migration that applies"}
    Figures:
      type: object
      properties:
        runs: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        killed: {type: integer}
        wait_seconds: {type: number}
        run_seconds: {type: number}
        memory_seconds: {type: number, description: "in MB, is the median of the memory_runs that succeeded and whose RMs told it"}
        memory_runs: {type: integer}
        overdue: {type: integer, description: "in a comparison: moved runs that should have ended long ago"}
    Finish:
      type: object
      properties:
        force: {type: boolean, description: "even below the full share, or if jobs would be stranded"}
    Finished:
      type: object
      properties:
        finished: {type: boolean}
        error: {type: string, description: "why not"}
        stranded: {type: array, items: {$ref: "#/components/schemas/Cause"}}
        edit: {type: string, description: "the YAML that replaces `routes` in the settings. The migration goes on applying until it does"}
        warnings: {type: array, items: {type: string}}
    History:
      type: object
      properties:
        cluster: {type: string}
        figures: {$ref: "#/components/schemas/Figures"}
        runs: {type: array, items: {$ref: "#/components/schemas/Run"}, description: "those runs, the latest first; lists leave them out"}
    Job:
      type: object
      properties:
        id: {type: string}
        user: {type: string}
        name: {type: string}
        queue: {type: string}
        type: {type: string}
        tags: {type: array, items: {type: string}}
        stage: {type: string, description: "queued, held (restored from a backup), sent, saved (by its RM) or ended"}
        state: {type: string, description: "as YARN clients see it, such as ACCEPTED, or UNKNOWN if nobody saw its end"}
        final_status: {type: string, description: "once it has ended, such as SUCCEEDED"}
        cluster: {type: string}
        eligible: {type: array, items: {type: string}, description: "the clusters that may take it"}
        placed: {type: string, description: "why it went to its cluster"}
        warning: {type: string, description: "what may go wrong with it there"}
        submitted: {type: string, format: date-time, description: "to the gateway, or else to its cluster"}
        bytes: {type: integer}
        sends: {type: integer}
        reason: {type: string, description: "what it waits for, or why the gateway ended it"}
        outcome: {type: string, description: "queued, accepted, running, succeeded, failed, killed, ended or unknown"}
        summary: {type: string, description: "what it is doing or why it ended, in a sentence"}
        finished: {type: string, format: date-time}
        timeline: {type: array, items: {$ref: "#/components/schemas/Step"}}
        recurring: {type: string, description: "the id of its recurring job"}
        other_runs: {type: array, items: {$ref: "#/components/schemas/Job"}, description: "the latest ten of that"}
        may_kill: {type: boolean, description: "the caller may"}
        restricted: {type: boolean, description: "means that the caller may list the job but not view it, so the fields below are left out"}
        diagnostics: {type: string}
        diagnosed: {type: string, format: date-time, description: "when the RM gave them, if the job is live"}
        host: {type: string, description: "of its AM"}
        links: {$ref: "#/components/schemas/Links"}
        edits: {type: array, items: {type: string}, description: "what the gateway changed in it"}
        trace_id: {type: string}
    Jobs:
      type: object
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: {type: string, description: "the before of the next page, if there is one"}
        total: {type: integer, description: "of all pages"}
        newer: {type: integer, description: "how many of those come before this page"}
        previous: {type: string, description: "the before of the previous page, unless that is the first"}
    Links:
      type: object
      properties:
        logs: {type: string, description: "of its latest AM"}
        tracking: {type: string, description: "the job's own page"}
        resource_manager: {type: string, description: "the RM's page about it"}
    Load:
      type: object
      properties:
        jobs: {type: integer}
        max_jobs: {type: integer}
        bytes: {type: integer}
        parked_calls: {type: integer}
        oldest_seconds: {type: number}
    Logs:
      type: object
      properties:
        url: {type: string, description: "http or https"}
    Migration:
      type: object
      properties:
        from: {type: string}
        to: {type: string}
        state: {type: string, description: "moving, stopped, ready, rolled-back or finished"}
        percent: {type: integer}
        scope: {$ref: "#/components/schemas/Scope"}
        auto: {type: boolean}
        step_seconds: {type: number}
        step_runs: {type: integer}
        started: {type: string, format: date-time}
        pins: {type: array, items: {$ref: "#/components/schemas/Pin"}}
        decisions: {type: array, items: {$ref: "#/components/schemas/Decision"}, description: "the latest 200, in their order"}
        warnings: {type: array, items: {type: string}, description: "say what keeps it from working as one would expect"}
    MigrationChange:
      type: object
      properties:
        percent: {type: integer}
        scope: {$ref: "#/components/schemas/Scope"}
        auto: {type: boolean}
        step_seconds: {type: number, description: "With Auto, a step takes at least step_seconds, by default a day, and step_runs on To, by default 20"}
        step_runs: {type: integer}
        pins: {type: object, additionalProperties: {type: string}, description: "the cluster to keep each recurring job on, by its id. An empty one lifts the pin"}
    MigrationStatus:
      type: object
      properties:
        migration: {$ref: "#/components/schemas/Migration"}
        next: {type: string, description: "what the next automatic step waits for"}
        jobs: {type: integer, description: "the recurring jobs that it could move"}
        chosen: {type: integer, description: "those of them that its share and pins have for To"}
        verdict: {type: string, description: "holds, in doubt, worse or too few runs"}
        summary: {type: string, description: "the counts behind the verdict"}
        compared: {type: array, items: {$ref: "#/components/schemas/Comparison"}, description: "the worst first"}
        new_causes: {type: array, items: {$ref: "#/components/schemas/Cause"}, description: "of failures on To, which those jobs never had on From"}
        staying: {type: array, items: {$ref: "#/components/schemas/Cause"}, description: "why chosen jobs last ran on From"}
        untried: {type: integer, description: "the chosen ones that have yet to end a run on To"}
        chosen_at: {type: array, items: {type: integer}, description: "how many would be chosen at each share, from 0 to 100 percent"}
    Migrations:
      type: object
      properties:
        migrations: {type: array, items: {$ref: "#/components/schemas/Migration"}}
    Needs:
      type: object
      properties:
        dialect: {type: string}
        release: {type: string, description: "the oldest that could have sent it"}
        am: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}}
        bytes: {type: integer, description: "of its submission"}
        label: {type: string}
        file_systems: {type: array, items: {type: string}}
        services: {type: array, items: {type: string}, description: "of the NodeManagers; one of them is enough"}
        runtimes: {type: array, items: {type: string}}
        tokens: {type: array, items: {type: string}, description: "their kinds"}
        relay: {type: boolean}
        parent: {type: string, description: "the recurring job that submits it"}
    Node:
      type: object
      properties:
        host: {type: string}
        rack: {type: string}
        label: {type: string}
        live: {type: boolean, description: "otherwise it is lost or unhealthy"}
        memory_mb: {type: integer}
        free_memory_mb: {type: integer}
        vcores: {type: integer}
    OldClient:
      type: object
      properties:
        user: {type: string}
        dialect: {type: string}
        releases: {type: string, description: "those that speak it"}
        last_seen: {type: string, format: date-time}
    Pin:
      type: object
      properties:
        job: {type: string}
        cluster: {type: string}
        at: {type: string, format: date-time}
        auto: {type: boolean}
        why: {type: string}
        name: {$ref: "#/components/schemas/RecurringName"}
    Plan:
      type: object
      properties:
        from: {$ref: "#/components/schemas/PlanCluster"}
        to: {$ref: "#/components/schemas/PlanCluster"}
        scope: {$ref: "#/components/schemas/Scope"}
        days: {type: number, description: "for how many of those days jobs have been seen"}
        as_is: {$ref: "#/components/schemas/PlanGroup"}
        changed: {$ref: "#/components/schemas/PlanGroup"}
        cannot: {$ref: "#/components/schemas/PlanGroup"}
        bypass: {$ref: "#/components/schemas/PlanGroup"}
        unknown: {$ref: "#/components/schemas/PlanGroup"}
        queues: {type: array, items: {$ref: "#/components/schemas/PlanQueue"}, description: "the busiest first"}
        warnings: {type: array, items: {type: string}}
    PlanCluster:
      type: object
      properties:
        name: {type: string}
        release: {type: string}
        scheduler: {type: string}
        memory_mb: {type: integer}
        minimum: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}, description: "of one container"}
        maximum: {type: object, additionalProperties: {$ref: "#/components/schemas/Amount"}}
        peak_mb: {type: integer, description: "the average use in the busiest hour: on From, of the jobs that would move; on To, of those and its own"}
    PlanGroup:
      type: object
      properties:
        jobs: {type: integer}
        runs: {type: integer}
        causes: {type: array, items: {$ref: "#/components/schemas/Cause"}, description: "those with the most runs first"}
    PlanQueue:
      type: object
      properties:
        to: {type: string}
        from: {type: array, items: {type: string}, description: "the queues that its jobs are in now"}
        jobs: {type: integer}
        runs: {type: integer}
        peak_mb: {type: integer, description: "These are the averages in its busiest hour"}
        peak_jobs: {type: number}
        from_max_mb: {type: integer, description: "Those of From are the sums over its queues"}
        to_max_mb: {type: integer}
        from_max_jobs: {type: integer}
        to_max_jobs: {type: integer}
        denied: {type: array, items: {type: string}, description: "the users whom its ACL turns away"}
    Queue:
      type: object
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: {type: string, description: "the after of the next page, if there is one"}
        total_jobs: {type: integer}
        total_bytes: {type: integer}
        parked_calls: {type: integer}
    RecurringJob:
      type: object
      properties:
        job: {$ref: "#/components/schemas/RecurringName"}
        first_seen: {type: string, format: date-time}
        last_seen: {type: string, format: date-time}
        runs_per_day: {type: number}
        percentile: {type: integer, description: "the least share of a migration that has it"}
        bypasses: {type: boolean, description: "it goes straight to a cluster, so no migration moves it"}
        needs: {$ref: "#/components/schemas/Needs"}
        clusters: {type: array, items: {$ref: "#/components/schemas/History"}}
    RecurringJobs:
      type: object
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/RecurringJob"}}
        next: {type: string, description: "the After of the next page"}
    RecurringName:
      type: object
      properties:
        id: {type: string}
        user: {type: string}
        queue: {type: string, description: "as its client names it"}
        type: {type: string}
        name: {type: string, description: "with a * for each part that changes"}
        runs: {type: integer, description: "in the last 35 days"}
    Release:
      type: object
      properties:
        ids: {type: array, items: {type: string}}
        all: {type: boolean}
    Released:
      type: object
      properties:
        released: {type: integer}
    Reload:
      type: object
      properties:
        force: {type: boolean, description: "even if that drops a cluster with unfinished jobs"}
    Retired:
      type: object
      properties:
        cluster: {type: string}
        failed: {type: integer, description: "the jobs that never left the queue"}
        unknown: {type: integer, description: "the jobs that it had, and that nobody saw end"}
        configured: {type: boolean, description: "it is still in the settings, so new jobs may wait for it"}
        stranded: {$ref: "#/components/schemas/Stranded"}
    Rollback:
      type: object
      properties:
        forget: {type: boolean, description: "also removes the migration, so that the routes alone decide again"}
    Route:
      type: object
      properties:
        match: {type: object, additionalProperties: {type: array, items: {type: string}}, description: "patterns, by queue, user, name, type or tag"}
        to: {type: array, items: {type: string}}
        constraint: {type: string}
    Run:
      type: object
      properties:
        id: {type: string}
        submitted: {type: string, format: date-time}
        outcome: {type: string, description: "succeeded, failed or killed"}
        cause: {type: string, description: "of a failure"}
        wait_seconds: {type: number}
        run_seconds: {type: number}
        memory_seconds: {type: integer}
        vcore_seconds: {type: integer}
        bypassed: {type: boolean}
    Sample:
      type: object
      properties:
        time: {type: string, format: date-time}
        calls_per_second: {type: number}
        queued_jobs: {type: integer}
    Scope:
      type: object
      properties:
        users: {type: array, items: {type: string}}
        queues: {type: array, items: {type: string}}
        types: {type: array, items: {type: string}}
    Setting:
      type: object
      properties:
        name: {type: string}
        value: {type: string}
        source: {type: string}
    Status:
      type: object
      properties:
        version: {type: string}
        started: {type: string, format: date-time}
        not_ready: {type: string, description: "why it cannot take a job now"}
        reload_failed: {type: boolean, description: "the last one; the log says why"}
        clusters: {type: array, items: {$ref: "#/components/schemas/Cluster"}}
        queue: {$ref: "#/components/schemas/Load"}
        old_clients: {type: array, items: {$ref: "#/components/schemas/OldClient"}}
        history: {type: array, items: {$ref: "#/components/schemas/Sample"}, description: "the last five minutes, on this replica"}
        stranded: {$ref: "#/components/schemas/Stranded"}
        health: {type: string, description: "healthy if a new job could start; otherwise busy, degraded or blocked"}
        summary: {type: string, description: "the same in a sentence"}
        caller: {$ref: "#/components/schemas/Caller"}
    Step:
      type: object
      properties:
        time: {type: string, format: date-time}
        kind: {type: string, description: "acknowledged, submitted, waited, sent, rejected, started, attempt or ended"}
        text: {type: string}
    Stranded:
      type: object
      properties:
        routes: {type: array, items: {type: string}}
        jobs: {type: integer, description: "recurring ones"}
        causes: {type: array, items: {$ref: "#/components/schemas/Cause"}}
        error: {type: string, description: "why the jobs could not be judged"}
    Trouble:
      type: object
      properties:
        kind: {type: string, description: "down, closed, stuck, no nodes, stopped, full, paused or drained"}
        cause: {type: string}
        since: {type: string, format: date-time}
        or_earlier: {type: boolean, description: "it was so when this gateway started"}
    Usage:
      type: object
      properties:
        time: {type: string, format: date-time}
        queued: {type: integer, description: "jobs that wait for it in the gateway"}
        up: {type: boolean, description: "otherwise the rest is not known"}
        memory_mb: {type: integer}
        used_mb: {type: integer}
        running: {type: integer}
        accepted: {type: integer}
    Verdict:
      type: object
      properties:
        cluster: {type: string}
        standing: {type: string, description: "in, waits or out"}
        up: {type: boolean}
        score: {type: number, description: "the highest among those that are in and up wins"}
        queue: {type: string, description: "the path of the queue that the job would be in"}
        queue_known: {type: boolean, description: "false if the RM may have a rule that moves the job"}
        reason: {type: string, description: "why it is not in"}
        notes: {type: array, items: {type: string}, description: "what would be done to the job there"}
        warnings: {type: array, items: {type: string}, description: "what might go wrong with it there"}
    WhatIf:
      type: object
      properties:
        without: {type: array, items: {type: string}, description: "clusters that would take no jobs"}
        routes: {type: array, items: {$ref: "#/components/schemas/Route"}, description: "with Clusters, would replace the gateway's. Those clusters that it does not have yet can run any job"}
        clusters: {type: array, items: {type: string}}
