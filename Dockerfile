FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w" -o /out/ingestd ./cmd/ingestd && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ingestd /ingestd
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
VOLUME /data
EXPOSE 9470
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/ingestd", "status", "--ready"]
ENTRYPOINT ["/ingestd"]
# Mount a config here, such as deploy/ingestd.yaml.
CMD ["run", "-c", "/etc/ingestd/ingestd.yaml"]
