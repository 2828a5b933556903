openapi: 3.0.3
info:
  title: yarngate
  version: "1"
  description: The gateway's own API. No route shows a job's environment, commands or tokens.
  license: {name: Apache 2.0}
paths:
  /api/v1/status:
    get:
      summary: The clusters, the queue, old clients and recent load
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
  /api/v1/jobs:
    get:
      summary: The jobs on record, the highest id first
      description: A page is chosen from about 10,000 records, so with a rare filter it may be short and still have a next.
      parameters:
        - {name: user, in: query, schema: {type: string}}
        - {name: cluster, in: query, description: An unknown name is an error, schema: {type: string}}
        - name: state
          in: query
          schema:
            type: string
            enum: [NEW, NEW_SAVING, SUBMITTED, ACCEPTED, RUNNING, FINISHED, FAILED, KILLED, UNKNOWN]
        - {name: before, in: query, description: The last page's next, schema: {type: string}}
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
    Explanation:
      type: object
      properties:
        outcome: {type: string}
        cluster: {type: string, description: "where it would be placed"}
        error: {type: string, description: "the refusal, as a client would get it"}
        clusters: {type: array, items: {$ref: "#/components/schemas/Verdict"}, description: "the best first; empty if the job itself is at fault"}
    Job:
      type: object
      properties:
        id: {type: string}
        user: {type: string}
        name: {type: string}
        queue: {type: string}
        type: {type: string}
        tags: {type: array, items: {type: string}, description: "Stage is queued, held (restored from a backup), sent, saved (by its RM) or ended."}
        stage: {type: string}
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
    Jobs:
      type: object
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: {type: string, description: "the before of the next page; even an empty page may have one"}
    Load:
      type: object
      properties:
        jobs: {type: integer}
        max_jobs: {type: integer}
        bytes: {type: integer}
        parked_calls: {type: integer}
        oldest_seconds: {type: number}
    OldClient:
      type: object
      properties:
        user: {type: string}
        dialect: {type: string}
        releases: {type: string, description: "those that speak it"}
        last_seen: {type: string, format: date-time}
    Queue:
      type: object
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: {type: string, description: "the after of the next page, if there is one"}
        total_jobs: {type: integer}
        total_bytes: {type: integer}
        parked_calls: {type: integer}
    Release:
      type: object
      properties:
        ids: {type: array, items: {type: string}}
        all: {type: boolean}
    Released:
      type: object
      properties:
        released: {type: integer}
    Retired:
      type: object
      properties:
        cluster: {type: string}
        failed: {type: integer, description: "the jobs that never left the queue"}
        unknown: {type: integer, description: "the jobs that it had, and that nobody saw end"}
        configured: {type: boolean, description: "it is still in the settings, so new jobs may wait for it"}
    Reload:
      type: object
      properties:
        force: {type: boolean, description: "even if that drops a cluster with unfinished jobs"}
    Sample:
      type: object
      properties:
        time: {type: string, format: date-time}
        calls_per_second: {type: number}
        queued_jobs: {type: integer}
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
