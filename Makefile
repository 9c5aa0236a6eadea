# make test needs only Go and make. Tests that need more skip, and say what is missing.

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
TESTFLAGS ?=
FUZZTIME  ?= 2m
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

# internal/interop is a module of its own, which keeps SDKs out of the product's go.mod.
MODULES = . internal/interop
BUILD   = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: build test soak fuzz bench dist image-test lint clean

build:
	$(BUILD) -o bin/relay .

# -count=1, because the test cache cannot see the source of the binary that tests build.
test:
	@status=0; for module in $(MODULES); do \
		go -C $$module test -count=1 $(TESTFLAGS) ./... || status=1; \
	done; exit $$status

soak:
	go test ./internal/localstore -run Crash -soak -timeout 30m -v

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
	@go run ./internal/bench $(ARGS)

dist:
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		name=relay_$(VERSION)_$$platform; echo dist/$$name.tar.gz; \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -o dist/$$name/relay .; \
		cp -R $(wildcard README.md LICENSE*) relay.toml docs examples deploy dist/$$name; \
		tar -C dist --exclude .env -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

# Needs Linux, root, buildah and curl.
image-test:
	internal/e2e/image.sh

lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	@set -e; for module in $(MODULES); do \
		echo "lint $$module"; (cd $$module && go vet ./... && golangci-lint run ./...); \
	done

clean:
	rm -rf bin dist
