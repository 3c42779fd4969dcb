version: "2"
linters:
  enable: [bodyclose, errorlint, misspell, nilerr, noctx, nolintlint, revive, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [mosquitto]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ingestd/ingestd]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
