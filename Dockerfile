FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
RUN CGO_ENABLED=0 go build -trimpath -o /out/ingestd ./cmd/ingestd && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ingestd /ingestd
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
VOLUME /data
EXPOSE 9470
ENTRYPOINT ["/ingestd"]
# Mount a config here, with data_dir: /data and http: {listen: "0.0.0.0:9470", open_access: true}.
CMD ["run", "-c", "/etc/ingestd/ingestd.yaml"]
