# outbox-ctl, for serve and for apply as a job. It has no shell, and cannot run dev.
#
#   docker build --build-arg VERSION="$(git describe --tags --always)" -t outbox-ctl .
#   docker run -v "$PWD/outbox.yaml:/outbox.yaml:ro" outbox-ctl status

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /outbox-ctl ./cmd/outbox-ctl
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH scripts/notices >/THIRD_PARTY_NOTICES

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /outbox-ctl /src/LICENSE /THIRD_PARTY_NOTICES /
USER 65534:65534
EXPOSE 9780
ENTRYPOINT ["/outbox-ctl"]
