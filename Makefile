GOLANGCI_LINT := bin/golangci-lint-v2.15.0
NFPM := bin/nfpm-v2.48.0
VERSION ?= $(shell git describe --tags --match 'v*' 2>/dev/null || echo 0.0.0-git$$(git rev-parse --short HEAD))
ARCHES ?= amd64 arm64
DIST ?= dist
CONSOLE := gateway/internal/console
CONSOLE_TOOLS := $(CONSOLE)/node_modules/.package-lock.json
FUZZ_TIME ?= 30s
SEED ?= 1
BENCH ?= .

# A program built with -race otherwise sleeps for a second as it exits, and there is one for each package.
export GORACE ?= atexit_sleep_ms=0

.PHONY: help build dist test-dist demo sandbox test test-all quick cover matrix matrix-jobs frameworks faults queues migrations soak outages bench fuzz lint console agent schemas clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/yarngate, and the relay beside it
	CGO_ENABLED=0 go build -trimpath -o bin/yarngate ./cmd/yarngate
	CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags='-s -w' -o bin/yarngate-am ./cmd/yarngate-am

# Every package has the relay for both processors, since nodes may differ from the gateway's host.
dist: export CGO_ENABLED := 0
dist: export GOOS := linux
dist: export NUMBER := $(VERSION:v%=%)
dist: | $(NFPM) ## Build static Linux binaries as tar.gz, deb and rpm, in dist/
	set -e; for arch in $(ARCHES); do \
		name=yarngate-$$NUMBER-linux-$$arch; tree=$(DIST)/$$name; rm -rf $$tree; \
		GOARCH=$$arch go build -trimpath -ldflags="-s -w -X main.packaged=$$NUMBER" -o $$tree/yarngate ./cmd/yarngate; \
		for node in $(ARCHES); do GOARCH=$$node go build -trimpath -ldflags='-s -w' -o $$tree/yarngate-am-$$node ./cmd/yarngate-am; done; \
		for format in deb rpm; do ARCH=$$arch TREE=$$tree $(NFPM) package -f deploy/nfpm.yaml -p $$format -t $(DIST); done; \
		cp LICENSE NOTICE deploy/yarngate.* deploy/alerts.yaml deploy/*.json $$tree; \
		tar -czf $$tree.tar.gz --owner 0 --group 0 -C $(DIST) $$name; rm -r $$tree; \
	done
	cd $(DIST) && sha256sum *.tar.gz *.deb *.rpm > SHA256SUMS

$(NFPM):
	GOOS= GOBIN=$(CURDIR)/bin go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(lastword $(subst -, ,$@))
	mv bin/nfpm $@

test-dist: ## Install the packages, and a clone with `go install`, and run a real job through each
	cd e2e && go test -v -timeout 30m -run TestInstalled -args -dist

demo: ## Run jobs across two real clusters of far-apart releases
	@go build -o bin/demo ./e2e/demo
	@bin/demo

sandbox: ## Start a real one-node cluster to try the gateway on, and fetch Spark
	@go build -o bin/sandbox ./e2e/sandbox
	@bin/sandbox

# Package e2e runs last and alone, since its JVMs need the whole machine. Run from its folder, it shows its progress.
test: $(if $(shell command -v npm),$(CONSOLE_TOOLS)) ## Run the tests, with real clusters of six releases
	go test -race -timeout 30m $$(go list ./... | grep -v '/e2e$$')
	cd e2e && go test -race -timeout 60m -args $(E2E_FLAGS)

test-all: ## Run those, and the slow tests on real servers, such as HDFS and upgrades
	$(MAKE) test E2E_FLAGS=-long

quick: ## Run the unit tests and the simulated suite, which need only Go and a C compiler
	go test -race -short ./...

# The gateways that tests start are built with -cover too, and write their counters beside those of the tests.
cover: ## Measure the coverage of `make test`, or with COVER_FLAGS=-short of `make quick`, into bin/cover.html
	rm -rf bin/cover && mkdir -p bin/cover
	go test -p 1 -count 1 -timeout 60m $(COVER_FLAGS) -cover -coverpkg ./... ./... -args -test.gocoverdir=$(CURDIR)/bin/cover
	go tool covdata textfmt -i bin/cover -o bin/cover.all
	grep -Ev '/(e2e|yarnpb|fakerm|native|memnet|proc|pgtest|kdctest)/' bin/cover.all > bin/cover.out
	go tool cover -html bin/cover.out -o bin/cover.html
	go tool cover -func bin/cover.out | tail -n 1

matrix: ## Run all 441 pairs of real clients and clusters, and rewrite the table in docs/
	cd e2e && go test -v -timeout 90m -run 'TestMatrix|TestConformance|TestReleases|TestEmbedded|TestYarnCommand|TestRealClients|TestWhatOld' \
		-args -long -releases all -table ../docs/compatibility.md

matrix-jobs: ## Run the distributed shell of eight releases on the clusters of all 21, and rewrite the tables in docs/
	cd e2e && go test -v -timeout 120m -run TestJobMatrix -args -releases all -job-table ../docs/relay.md

frameworks: ## Run Tez, Oozie, MapReduce, Spark, Flink, Samza and skein with and without the gateway, and rewrite the table in docs/
	cd e2e && go test -v -timeout 90m -run TestFrameworks -args -frameworks -framework-table ../docs/frameworks.md

faults: ## Run 10,000 submissions through crashes on each journal, and again without the fence
	cd e2e && go test -v -timeout 90m -run 'TestFaults' -args -jobs 10000 -seed $(SEED)

queues: ## Try 2,000 jobs on real schedulers with made-up queues, and 1,000 on one that returns after an outage
	cd e2e && go test -v -timeout 60m -run 'TestJobsLandInTheSameQueue|TestABacklogSurvivesItsRMsReturn' \
		-args -queue-rounds 18 -queue-jobs 60 -backlog 1000 -seed $(SEED)

migrations: ## Simulate 1,000 automatic migrations, and move real MapReduce, Tez and shell jobs to a new cluster
	go test -v -run TestAutoStops ./gateway/internal/migration -args -migrations 1000 -seed $(SEED)
	cd e2e && go test -v -timeout 60m -run TestAFleetMoves -args -long -frameworks

soak: ## Run 20 minutes of flapping clusters, deaf clients, reloads and a slow collector
	cd e2e && go test -v -timeout 40m -run TestSoak -args -soak 20m

outages: ## Put real clients through outages with the gateway and without, and rewrite the table in docs/
	cd e2e && go test -v -timeout 30m -run TestRealJobsSurviveOutages -args -long -table ../docs/performance.md

bench: ## Measure the gateway beside its peers and at scale; BENCH=Polls picks some
	go test -timeout 60m -run '^$$' -bench '$(BENCH)' $$(go list ./... | grep -v /e2e)
	cd e2e && go test -timeout 60m -run '^$$' -bench '$(BENCH)' -benchtime 1x -args -chart ../docs/polls.svg -against "$(AGAINST)"

fuzz: ## Run each fuzz target for FUZZ_TIME
	@set -e; grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ name; do \
		echo "$$name"; go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) "$$(dirname "$$file")"; done

lint: $(GOLANGCI_LINT) $(CONSOLE_TOOLS) ## Run the linters and the type checkers, and check that generated code is current
	go vet ./...
	$(GOLANGCI_LINT) run
	go mod tidy -diff
	go run ./schemas/internal/generate | cmp - schemas/yarnpb/yarn.pb.go
	cd $(CONSOLE) && node_modules/.bin/biome ci --error-on-warnings && node_modules/.bin/tsc
	cd $(CONSOLE)/files/lib && find . -type f | xargs -I FILE cmp FILE ../../node_modules/FILE

$(CONSOLE_TOOLS): $(CONSOLE)/package-lock.json
	cd $(CONSOLE) && npm ci --ignore-scripts --no-audit --no-fund

console: $(CONSOLE_TOOLS) ## Copy the console's libraries again, make its types again, and format its files
	cd $(CONSOLE)/files/lib && find . -type f | xargs -I FILE cp ../../node_modules/FILE FILE
	cd $(CONSOLE) && go test -update && node_modules/.bin/biome check --write

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@))
	mv bin/golangci-lint $@

agent: ## Compile the Java agent again, after a change to its sources
	cd internal/launchedit/agent && go run ./build

schemas: build ## Extract the embedded schemas and default settings from their jars again, and generate the typed messages
	go run ./e2e/fetch > bin/releases.txt
	set -e; while read -r release jars; do bin/yarngate schemas import --dir schemas/releases "$$release" "$$jars"; done < bin/releases.txt
	go run ./schemas/internal/generate > bin/yarn.pb.go.new
	mv bin/yarn.pb.go.new schemas/yarnpb/yarn.pb.go
	go run ./e2e/fetch/defaults > bin/defaults.tsv.new
	mv bin/defaults.tsv.new internal/hadoopconf/defaults.tsv

clean: ## Remove what was built; downloaded releases stay in the user's cache folder
	rm -rf bin dist $(CONSOLE)/node_modules
