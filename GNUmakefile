VERSION ?= 0.1.0
BINDIR ?= $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)
PLUGINDIR ?= $(HOME)/.terraform.d/plugins

GET := internal/tools/get.sh
BUILD := go build -ldflags '-s -w -X main.version=$(VERSION)'
# -count=1, because the tests run binaries that Go's test cache does not see. `make lint` does the vetting.
TEST := go test -count=1 -vet=off
PLUGIN := ebb-serving/ebb/$(VERSION)/$(shell go env GOOS)_$(shell go env GOARCH)
export CHECKPOINT_DISABLE := 1
# The linter's cache holds absolute paths, so one that another checkout filled reports on files that are not these.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint

.PHONY: build install dist demo test test-tofu test-release test-hosts test-cluster test-clients test-postgres test-llama test-monitoring test-browser test-faults fixture fuzz bench lint cross docs

build:
	$(BUILD) -o bin/ebb ./controller/cmd/ebb
	$(BUILD) -o bin/terraform-provider-ebb .
	$(BUILD) -o bin/ ./examples/...
	bin/langid train examples/langid/corpus bin/langid.json

# The short source "ebb-serving/ebb" means a different host to Terraform and to OpenTofu.
install: build
	install -d "$(BINDIR)"
	install bin/ebb "$(BINDIR)/ebb"
	for host in registry.terraform.io registry.opentofu.org; do \
		install -d "$(PLUGINDIR)/$$host/$(PLUGIN)" && \
		install bin/terraform-provider-ebb "$(PLUGINDIR)/$$host/$(PLUGIN)/terraform-provider-ebb_v$(VERSION)" || exit; \
	done
	@echo "Installed $(BINDIR)/ebb and the provider. After a reinstall, delete .terraform.lock.hcl and run init again."

# The release files. GPG_FINGERPRINT names a key to sign with, and PLATFORM, such as linux_amd64, builds only that one.
dist:
	VERSION='$(VERSION)' PLATFORM='$(PLATFORM)' internal/tools/dist.sh

demo: build
	@$(BUILD) -o bin/demo ./internal/demo
	@terraform=$$($(GET) terraform) && exec bin/demo "$$terraform"

# The slowest package goes first.
test:
	GORACE=atexit_sleep_ms=0 $(TEST) -race -p 3 -timeout 30m ./provider ./...

# The provider's acceptance tests again, on OpenTofu.
test-tofu:
	tofu=$$($(GET) tofu) && TF_ACC_TERRAFORM_PATH=$$tofu $(TEST) -timeout 20m ./provider

# From a clone of HEAD, and from the files of `make dist`, to a prediction. Needs git, gpg and curl.
test-release:
	$(TEST) -tags release -timeout 30m ./internal/releasetest

# Needs Linux and root: agents in network namespaces, and then containers on a real Docker engine.
test-hosts:
	internal/lab/hosts.sh
	internal/lab/docker.sh

# The store's tests and the loop's on a real PostgreSQL in place of SQLite, and tests that stop and freeze one.
test-postgres:
	postgres=$$($(GET) postgres) && go run ./internal/rig/withpostgres "$$postgres" \
		$(TEST) -tags postgres -timeout 20m -p 3 ./controller ./controller/reconcile ./controller/batch ./controller/store ./controller/vertex

# Needs Linux and root: Pods on a real Kubernetes node, and Ebb installed there on a real PostgreSQL.
test-cluster:
	internal/lab/cluster.sh

# Needs Linux, root and micromamba: gcloud, Google's SDKs and its Terraform provider, on a network with only loopback.
test-clients:
	internal/lab/clients.sh

# OpenAI's own client against the real llama-server, with a model that is generated on the spot.
test-llama:
	$(TEST) -tags llama -timeout 20m ./internal/llamatest

# The alert rules under promtool, and the Grafana dashboard's queries on a real Prometheus. Needs both programs, or apt to fetch them.
test-monitoring:
	$(TEST) -tags monitoring -timeout 10m ./internal/monitoringtest

# The dashboard in real Chromium. PICTURES is a folder for screenshots, and BENCH names a benchmark to run too.
test-browser:
	chromium=$$($(GET) chromium) && $(TEST) -tags browser -timeout 20m -bench '$(BENCH)' ./controller/dashboard \
		-args -chromium "$$chromium" -pictures "$(abspath $(PICTURES))"

# The whole campaign of faults, of which `make test` runs the first rounds. Needs Linux. SEED picks another.
test-faults:
	$(TEST) -timeout 1h -v ./internal/faulttest -rounds 200 -seed $(or $(SEED),1)

# What this release stores, which every later one must read. Never run it for a VERSION that is out.
fixture:
	rm -rf internal/rig/stored/testdata/'$(VERSION)'
	EBB_NEW_FIXTURE='$(VERSION)' go test -p 1 -count=1 -run Fixture ./controller ./controller/store ./controller/pool/hosts ./controller/pool/gce ./provider

# Each fuzz target in turn, or those whose names contain FUZZ. `make test` runs only their seeds.
fuzz:
	@grep -r --include '*_test.go' -o '^func Fuzz\w*$(FUZZ)\w*' controller internal provider | while IFS=': ' read -r file _ target; do \
		echo "== $$target" && \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(or $(FUZZTIME),10s) -fuzzminimizetime 100x "./$$(dirname "$$file")" || exit; \
	done

# Needs Linux and two idle cores. TRACES is the folder with the Mooncake trace, and BENCH picks benchmarks by name.
bench:
	@cd internal/bench && TRACES="$(abspath $(TRACES))" go test -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 20m

lint:
	go build ./...
	lint=$$($(GET) golangci-lint) && "$$lint" run
	terraform=$$($(GET) terraform) && "$$terraform" fmt -check -diff -recursive examples
	actionlint=$$($(GET) actionlint) && "$$actionlint"

cross:
	for os in linux darwin windows; do CGO_ENABLED=0 GOOS=$$os GOARCH=amd64 go build -o /dev/null . || exit; done
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -o /dev/null ./controller/cmd/ebb

docs:
	terraform=$$($(GET) terraform-only) && docs=$$($(GET) tfplugindocs) && export PATH="$$(dirname "$$terraform"):$$PATH" && \
		"$$docs" generate --provider-name ebb && "$$docs" validate --provider-name ebb
