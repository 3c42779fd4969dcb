version: "2"
linters:
  enable: [bodyclose, depguard, errorlint, misspell, nilerr, noctx, nolintlint, revive, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [mosquitto]
    # The rows of docs/architecture.md: each rule names one, and keeps the packages below it from importing it.
    depguard:
      rules:
        verbs:
          files: ["**/internal/**", "!$test", "!**/ingesttest/**", "!**/internal/{cli,demo}/**"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/cli
            - pkg: github.com/ingestd/ingestd/internal/demo
        daemon:
          files: ["**/internal/**", "!$test", "!**/ingesttest/**", "!**/internal/{cli,demo,daemon}/**"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/daemon
        edges:
          files: ["**/internal/**", "!$test", "!**/ingesttest/**", "!**/internal/{cli,demo,daemon,config,api,page}/**"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/config
            - pkg: github.com/ingestd/ingestd/internal/api
            - pkg: github.com/ingestd/ingestd/internal/page
        stages:
          files: ["**/internal/**", "!$test", "!**/ingesttest/**", "!**/internal/{cli,demo,daemon,config,api,page,ingest,publish,tiering,query,tail,state,events,gate,provision,janitor,peers}/**"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/ingest
            - pkg: github.com/ingestd/ingestd/internal/publish
            - pkg: github.com/ingestd/ingestd/internal/tiering
            - pkg: github.com/ingestd/ingestd/internal/query
            - pkg: github.com/ingestd/ingestd/internal/tail
            - pkg: github.com/ingestd/ingestd/internal/state
            - pkg: github.com/ingestd/ingestd/internal/events
            - pkg: github.com/ingestd/ingestd/internal/gate
            - pkg: github.com/ingestd/ingestd/internal/provision
            - pkg: github.com/ingestd/ingestd/internal/janitor
            - pkg: github.com/ingestd/ingestd/internal/peers
        shared:
          files: ["**/internal/**", "!$test", "!**/ingesttest/**", "!**/internal/{cli,demo,daemon,config,api,page,ingest,publish,tiering,query,tail,state,events,gate,provision,janitor,peers,backlog,catalog,shot,coldfile,deadletter,receipt,chain,registry,cloudevent,record}/**"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/backlog
            - pkg: github.com/ingestd/ingestd/internal/catalog
            - pkg: github.com/ingestd/ingestd/internal/shot
            - pkg: github.com/ingestd/ingestd/internal/coldfile
            - pkg: github.com/ingestd/ingestd/internal/deadletter
            - pkg: github.com/ingestd/ingestd/internal/receipt
            - pkg: github.com/ingestd/ingestd/internal/chain
            - pkg: github.com/ingestd/ingestd/internal/registry
            - pkg: github.com/ingestd/ingestd/internal/cloudevent
            - pkg: github.com/ingestd/ingestd/internal/record
        plumbing:
          files: ["**/internal/**", "!$test", "!**/ingesttest/**", "!**/internal/{cli,demo,daemon,config,api,page,ingest,publish,tiering,query,tail,state,events,gate,provision,janitor,peers,backlog,catalog,shot,coldfile,deadletter,receipt,chain,registry,cloudevent,record,broker,kafka,spool,coldstore,bookmark,disk,health,metrics,wire}/**"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/broker
            - pkg: github.com/ingestd/ingestd/internal/kafka
            - pkg: github.com/ingestd/ingestd/internal/spool
            - pkg: github.com/ingestd/ingestd/internal/coldstore
            - pkg: github.com/ingestd/ingestd/internal/bookmark
            - pkg: github.com/ingestd/ingestd/internal/disk
            - pkg: github.com/ingestd/ingestd/internal/health
            - pkg: github.com/ingestd/ingestd/internal/metrics
            - pkg: github.com/ingestd/ingestd/internal/wire
        blocks:
          files: ["**/internal/**", "!$test", "!**/ingesttest/**", "!**/internal/{cli,demo,daemon,config,api,page,ingest,publish,tiering,query,tail,state,events,gate,provision,janitor,peers,backlog,catalog,shot,coldfile,deadletter,receipt,chain,registry,cloudevent,record,broker,kafka,spool,coldstore,bookmark,disk,health,metrics,wire,block,sequence}/**"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/block
            - pkg: github.com/ingestd/ingestd/internal/sequence
        # Only ingest has packages of its own to import.
        stage-apart:
          files: ["**/internal/{ingest,publish,tiering,query,tail,state,events,gate,provision,janitor,peers}/**", "!$test"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/publish
            - pkg: github.com/ingestd/ingestd/internal/tiering
            - pkg: github.com/ingestd/ingestd/internal/query
            - pkg: github.com/ingestd/ingestd/internal/tail
            - pkg: github.com/ingestd/ingestd/internal/state
            - pkg: github.com/ingestd/ingestd/internal/events
            - pkg: github.com/ingestd/ingestd/internal/gate
            - pkg: github.com/ingestd/ingestd/internal/provision
            - pkg: github.com/ingestd/ingestd/internal/janitor
            - pkg: github.com/ingestd/ingestd/internal/peers
        ingest-apart:
          files: ["**/internal/{publish,tiering,query,tail,state,events,gate,provision,janitor,peers}/**", "!$test"]
          deny:
            - pkg: github.com/ingestd/ingestd/internal/ingest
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
