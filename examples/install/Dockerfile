# From the repository's root: docker build -f examples/install/Dockerfile -t ebb .
ARG GO_IMAGE=golang:1.26
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY controller controller
COPY internal internal
ARG TARGETARCH
ARG VERSION=dev
# Without cgo it cannot load NVIDIA's driver, which controllers, gateways and sidecars have no use for.
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/ebb ./controller/cmd/ebb \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/ /
USER 65532:65532
ENV HOME=/data
EXPOSE 8470
ENTRYPOINT ["/ebb"]
