GOLANGCI_LINT := bin/golangci-lint-v2.15.0
FUZZ_TIME ?= 30s
SEED ?= 1

.PHONY: help build demo test quick matrix matrix-jobs frameworks faults outages bench fuzz lint schemas clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/yarngate, and the relay beside it
	CGO_ENABLED=0 go build -trimpath -o bin/yarngate ./cmd/yarngate
	CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags='-s -w' -o bin/yarngate-am ./cmd/yarngate-am

demo: ## Run jobs across two real clusters of far-apart releases
	@go build -o bin/demo ./e2e/demo
	@bin/demo

# Named one by one, the long suite shows its progress and downloads as it goes.
test: ## Run the tests, with real clusters of six releases
	go test -race $$(go list ./... | grep -v '/e2e$$')
	cd e2e && go test -race -timeout 25m

quick: ## Run the tests that need no Java
	go test -race -short ./...

matrix: ## Run all 256 pairs of real clients and clusters, and rewrite the table in docs/
	cd e2e && go test -v -timeout 60m -run 'TestMatrix|TestConformance|TestReleases|TestEmbedded|TestYarnCommand|TestRealClients|TestWhatOld' \
		-args -releases all -table ../docs/compatibility.md

matrix-jobs: ## Run the distributed shell of eight releases on all sixteen clusters, and rewrite the tables in docs/
	cd e2e && go test -v -timeout 120m -run TestJobMatrix -args -releases all -job-table ../docs/relay.md

frameworks: ## Run real jobs of MapReduce, Spark, Samza and Flink on old and new clusters
	cd e2e && go test -v -timeout 60m -run 'TestMapReduce|TestSpark|TestFrameworks' -args -frameworks

faults: ## Run 10,000 submissions through crashes on each journal, and again without the fence
	cd e2e && go test -v -timeout 90m -run 'TestFaults' -args -jobs 10000 -seed $(SEED)

outages: ## Put real clients through outages with the gateway and without, and rewrite the table in docs/
	cd e2e && go test -v -timeout 30m -run TestRealJobsSurviveOutages -args -table ../docs/queue.md

bench: ## Measure translation, polls beside Hadoop's Federation Router, and the queue
	go test -run '^$$' -bench . ./translators ./cache ./gateway/internal/place ./gateway/relay
	cd e2e && go test -timeout 30m -run '^$$' -bench . -benchtime 1x

fuzz: ## Run each fuzz target for FUZZ_TIME
	@set -e; grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		echo "$$name"; go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) "$$(dirname "$$file")"; done

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint, and check that generated code is current
	go vet ./...
	$(GOLANGCI_LINT) run
	go mod tidy -diff
	go run ./schemas/internal/generate | cmp - schemas/yarnpb/yarn.pb.go

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(lastword $(subst -, ,$@))
	mv bin/golangci-lint $@

schemas: build ## Extract the embedded schemas from their jars again, and generate the typed messages
	go run ./e2e/fetch > bin/releases.txt
	set -e; while read -r release jars; do bin/yarngate schemas import --dir schemas/releases "$$release" "$$jars"; done < bin/releases.txt
	go run ./schemas/internal/generate > bin/yarn.pb.go.new
	mv bin/yarn.pb.go.new schemas/yarnpb/yarn.pb.go

clean: ## Remove what was built; downloaded releases stay in the user's cache folder
	rm -rf bin
