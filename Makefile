# make test needs only Go and make. Tests that need more skip, and say what is missing.
# It runs the quick tests, and with FULL=true all. RACE=true then gives the mix the race detector, which needs a C compiler.

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
TESTFLAGS ?=
FULL      ?= false
RACE      ?= false
FUZZTIME  ?= 2m
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

BUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

# -count=1, because the test cache cannot see the source of the binary that tests build.
# -vet=off, because that is lint's work.
TEST = go test -count=1 -vet=off $(TESTFLAGS)

# internal/testkit/interop is a module of its own, which keeps SDKs out of the product's go.mod.
# They are far larger than relay, so they get no optimisation or debug data. Lint and
# tests use the same flags, and so share one compilation.
LARGE   = anthropics openai stripe chromedp getkin google/go-github slack-go
CHEAPLY = $(foreach owner,$(LARGE),'-gcflags=github.com/$(owner)/...=-N -l -dwarf=false')
INTEROP = cd internal/testkit/interop && GOFLAGS="$$(go env GOFLAGS) $(CHEAPLY)"

.PHONY: build test test-packages test-interop soak race fuzz bench dist image-test lint lint-js lint-sh lint-go clean

build:
	$(BUILD) -o bin/relay .

ifeq ($(FULL),true)
# The mix comes last and alone. Beside other tests its database gets so slow that every job is spooled.
test: test-packages test-interop
	@$(TEST) -race=$(RACE) ./internal/testkit/mixed
else
# -short leaves out the crash model, and what needs root, the released relay or a PostgreSQL server of its own.
test:
	@$(TEST) -short -parallel 4 $$(go list ./... | grep -Ev '/(mixed|postgres)$$')
	@$(TEST) -run '^TestConformance$$' ./internal/store/postgres
endif

test-packages:
	@$(TEST) $$(go list ./... | grep -v '/mixed$$')

test-interop:
	@$(INTEROP) $(TEST) ./...

# The crash model is quickest in memory. The mix needs PostgreSQL, and the power cuts Linux and root.
soak:
	$(if $(wildcard /dev/shm),TMPDIR=/dev/shm) go test -count=1 ./internal/store/local -run TestCrash -soak -timeout 30m -v
	go test -count=1 ./internal/testkit/mixed -seed 0 -rounds 28 -crowd 15000 -min-jobs 200000 -min-kills 500 -timeout 30m -v
	go test -count=1 ./internal/testkit/mixed -run /postgres -seed 0 -rounds 4 -relays 10 -pooler -timeout 30m -v
	$(if $(wildcard /dev/shm),TMPDIR=/dev/shm) go test -count=1 ./internal/store/spool -histories 3000
	go test -count=1 ./internal/testkit/e2e -run TestAFleetOutlivesItsDatabase -outage 2m -v
	go test -count=1 ./internal/store/postgres -run BehindAPooler -relays 10 -timeout 30m
	go test -count=1 ./internal/testkit/e2e -run TestRacingUpdates -updates 10000 -v
	go test -count=1 ./internal/testkit/e2e -run TestPowerCuts -cuts 100 -timeout 30m -v

# One package at a time, since the detector makes each several times slower.
race:
	$(TEST) -race -p 1 -timeout 30m ./...

# go test fuzzes one target at a time.
fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' $$file); do \
			echo "$$target in $$file"; \
			go -C $$(dirname $$file) test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

# ARGS=-h lists the parts and flags.
bench:
	@go run ./internal/testkit/bench $(ARGS)

# Running an example leaves a data folder beside it, which must not be shipped.
dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		name=relay_$(VERSION)_$$platform; echo dist/$$name.tar.gz; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -o dist/$$name/relay .; \
		cp -R $(wildcard README.md LICENSE*) relay.toml docs examples deploy dist/$$name; \
		tar -C dist --exclude .env --exclude data -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

# Needs Linux, root, buildah and curl.
image-test:
	internal/testkit/e2e/image.sh

# .ci/run names the linters' versions.
lint: lint-js lint-sh lint-go

lint-js:
	tsc -p admin/ui/jsconfig.json
	biome lint --error-on-warnings admin/ui/static/js

lint-sh:
	find . -name '*.sh' -exec shellcheck .ci/run {} +

LINT = go vet ./... && golangci-lint run ./...
lint-go:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	@echo "lint ."; $(LINT)
	@echo "lint internal/testkit/bench/river"; cd internal/testkit/bench/river && $(LINT)
	@echo "lint internal/testkit/interop"; $(INTEROP) sh -c '$(LINT)'

clean:
	rm -rf bin dist
