# Any image with Go, a shell and CA roots at the usual path will do as the builder.
ARG GO_IMAGE=golang:1.26

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/relay . \
 && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/relay /usr/local/bin/relay
# A new volume takes its owner from /data. Only relay demo uses /tmp.
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp
COPY relay.toml /etc/relay/relay.toml

ENV PATH=/usr/local/bin \
    RELAY_CONFIG=/etc/relay/relay.toml \
    RELAY_DATA_DIR=/data \
    RELAY_LISTEN=0.0.0.0:8080 \
    RELAY_ADMIN_LISTEN=0.0.0.0:8081
USER 65532:65532
VOLUME /data
EXPOSE 8080 8081
# Healthy means ready. Recovering a very large backlog can take a minute.
HEALTHCHECK --interval=5s --timeout=6s --start-period=2m CMD ["relay", "health", "--ready"]
ENTRYPOINT ["relay"]
CMD ["serve"]
