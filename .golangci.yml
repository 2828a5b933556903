version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - gosec
    - intrange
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
