version: "2"

run:
  timeout: 20m
  build-tags: [browser, monitoring, cluster, release, clients, postgres, llama, hosts]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usetesting
  settings:
    lll:
      line-length: 160
    misspell:
      locale: ""
    errcheck:
      exclude-functions:
        - (io.Closer).Close
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until)$
          msg: the domain rules and the scaler are handed the time
    # Imports point one way, toward the domain types.
    depguard:
      rules:
        domain:
          files: ["**/internal/ebb/**", "!$test"]
          list-mode: strict
          allow: [$gostd]
        pure:
          files: ["**/controller/scaling/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/ebb-serving/terraform-provider-ebb/internal/ebb]
        provider:
          files: ["**/provider/**", "**/internal/**", "!$test"]
          deny:
            - pkg: github.com/ebb-serving/terraform-provider-ebb/controller
              desc: the provider and what it shares build without the controller
        controller:
          files: ["**/controller/**"]
          deny:
            - pkg: github.com/ebb-serving/terraform-provider-ebb/provider
              desc: the controller knows nothing of Terraform
        stateless:
          files: ["**/controller/gateway/**", "**/controller/pool/**", "**/controller/signals/**", "!$test"]
          deny:
            - pkg: github.com/ebb-serving/terraform-provider-ebb/controller/store
              desc: the gateway, pools and signals never touch the store
        google-types:
          files: ["$all", "!**/controller/vertex/**", "!**/internal/bench/**"]
          deny:
            - pkg: cloud.google.com/go/aiplatform
              desc: Vertex AI's types stay inside package vertex
        vertex:
          files: ["**/controller/vertex/**", "!$test"]
          deny:
            - pkg: github.com/ebb-serving/terraform-provider-ebb/controller/store
              desc: the translation reaches state only through the service
            - pkg: cloud.google.com/go/aiplatform/apiv1/
              desc: a second set of types would add to the start of every command
            - pkg: cloud.google.com/go/aiplatform/apiv1beta1$
              desc: the generated client is for tests
        reconcile:
          files: ["**/controller/reconcile/**", "**/controller/store/**", "!$test"]
          deny:
            - pkg: github.com/ebb-serving/terraform-provider-ebb/controller/service
              desc: commands call the reconciler, not the other way round
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: (internal/ebb|controller/scaling)/
      - linters: [forbidigo]
        path: _test\.go

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/ebb-serving/terraform-provider-ebb]
