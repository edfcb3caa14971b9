# From the repository's root: docker build -f examples/install/Dockerfile -t ebb .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY controller controller
COPY internal internal
ARG VERSION=dev
# With cgo, because hosts download this very program, and it takes that to load NVIDIA's driver.
RUN mkdir -p /out/data && go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/ebb ./controller/cmd/ebb

FROM gcr.io/distroless/base-debian12
COPY --from=build /out/ebb /ebb
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV HOME=/data
EXPOSE 8470
ENTRYPOINT ["/ebb"]
