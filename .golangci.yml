version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - gosec
    - intrange
    - lll
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - predeclared
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point down the list in docs/architecture.md. Each rule names some packages, and those below them or
    # beside them, which may not import them. Tests may import anything.
    depguard:
      rules:
        httpapi:
          files:
            - "!$test"
            - "**/gateway/internal/{rmrest,clientrm,submission,queue,fleet,staging,tokens,merge}/*"
            - "**/gateway/internal/{audit,place,cluster,journal,config,files,telemetry,webdoc,loglayout}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/httpapi
        rmrest:
          files:
            - "!$test"
            - "**/gateway/internal/{clientrm,submission,queue,fleet,staging,tokens,merge,audit}/*"
            - "**/gateway/internal/{place,cluster,journal,config,files,telemetry,webdoc,loglayout}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/rmrest
        clientrm:
          files:
            - "!$test"
            - "**/gateway/internal/{submission,queue,fleet,staging,tokens,merge,audit,place}/*"
            - "**/gateway/internal/{cluster,journal,config,files,telemetry}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/clientrm
        forecast:
          files:
            - "!$test"
            - "**/gateway/internal/{submission,migration,recurring,queue,fleet,staging,tokens,merge,audit}/*"
            - "**/gateway/internal/{place,cluster,journal,config,files,telemetry}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/forecast
        migration-recurring:
          files:
            - "!$test"
            - "**/gateway/internal/{queue,fleet,staging,tokens,merge,audit,place,cluster,journal}/*"
            - "**/gateway/internal/{config,files,telemetry,recurring}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/migration
            - pkg: github.com/yarngate/yarngate/gateway/internal/recurring
        submission:
          files:
            - "!$test"
            - "**/gateway/internal/{queue,fleet,staging,tokens,merge,audit,place,cluster}/*"
            - "**/gateway/internal/{journal,config,files,telemetry}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/submission
        queue:
          files:
            - "!$test"
            - "**/gateway/internal/{fleet,staging,tokens,merge,audit,place,cluster,journal}/*"
            - "**/gateway/internal/{config,files,telemetry}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/queue
        fleet:
          files:
            - "!$test"
            - "**/gateway/internal/{staging,tokens,merge,audit,place,cluster,journal,config}/*"
            - "**/gateway/internal/{files,telemetry}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/fleet
        staging-tokens-merge-audit:
          files:
            - "!$test"
            - "**/gateway/internal/{place,cluster,journal,config,files,telemetry,staging}/*"
            - "**/gateway/internal/{tokens,merge,audit}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/staging
            - pkg: github.com/yarngate/yarngate/gateway/internal/tokens
            - pkg: github.com/yarngate/yarngate/gateway/internal/merge
            - pkg: github.com/yarngate/yarngate/gateway/internal/audit
        place-cluster:
          files:
            - "!$test"
            - "**/gateway/internal/{journal,config,files,telemetry,place,cluster}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/place
            - pkg: github.com/yarngate/yarngate/gateway/internal/cluster
        journal-config:
          files:
            - "!$test"
            - "**/gateway/internal/{files,telemetry,journal,config}/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/journal
            - pkg: github.com/yarngate/yarngate/gateway/internal/config
        polls:
          files: ["!$test", "**/gateway/internal/polls/*"]
          deny:
            - pkg: github.com/yarngate/yarngate/gateway
        files:
          files:
            - "!$test"
            - "**/gateway/internal/telemetry/*"
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/files
        queue-behind-its-interfaces:
          files: ["!$test", "**/gateway/internal/queue/*"]
          deny:
            - pkg: github.com/yarngate/yarngate/gateway/internal/fleet
            - pkg: github.com/yarngate/yarngate/gateway/internal/place
        gateway:
          list-mode: lax
          files:
            - "!$test"
            - "!**/internal/cli/*"
            - "${base-path}/{cache,schemas,translators,internal}/**"
          allow: [github.com/yarngate/yarngate/gateway/launch]
          deny:
            - pkg: github.com/yarngate/yarngate/gateway
        translators-cache:
          files: ["!$test", "${base-path}/schemas/**"]
          deny:
            - pkg: github.com/yarngate/yarngate/cache
            - pkg: github.com/yarngate/yarngate/translators
    errcheck:
      exclude-functions: # a terminal's write errors have nowhere to go
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks: [ifElseChain] # a chain that declares variables cannot be a switch
    gosec:
      excludes:
        - G104 # errcheck's job
        - G115 # wire formats are made of deliberate integer conversions
        - G304 # reading the files that the operator names is the point
        - G703 # the same
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
  exclusions:
    rules:
      - linters: [errcheck]
        source: '(Close\((ctx)?\)|defer os.Remove)' # where a close can lose data, its error is used
      - linters: [gosec] # tests and the harness start programs, and pick ports at random
        path: '(^e2e/|^internal/(proc|pgtest|kdctest)/|_test\.go$)'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/yarngate/yarngate]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
