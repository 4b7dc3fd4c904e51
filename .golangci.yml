version: "2"

run:
  build-tags: [chaos]

linters:
  default: standard
  enable:
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - dupl
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - exptostd
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - sloglint
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (github.com/jackc/pgx/v5.Tx).Rollback # deferred; a no-op after Commit
        - (*database/sql.Tx).Rollback
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # a test may go on after a wrong error
    thelper:
      test: {begin: false}
      benchmark: {begin: false}
      tb: {name: false, begin: false}
    usetesting:
      context-background: false # cleanups run after the test's context has ended
      os-mkdir-temp: false # PostgreSQL's user cannot enter t.TempDir when we are root
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/outbox/outbox

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
