# outbox-ctl, for serve and for apply as a job.
#
#   docker build -t outbox-ctl .
#   docker run -v "$PWD/outbox.yaml:/outbox.yaml:ro" outbox-ctl status -f /outbox.yaml

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /outbox-ctl ./cmd/outbox-ctl

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /outbox-ctl /outbox-ctl
USER 65534:65534
ENTRYPOINT ["/outbox-ctl"]
