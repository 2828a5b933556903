FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN make build && mkdir /state

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/yarngate /src/bin/yarngate-am /usr/bin/
COPY --from=build --chown=65532:65532 /state /var/lib/yarngate
USER 65532:65532
VOLUME /var/lib/yarngate
ENV YARNGATE_DEFAULT_STATE=/var/lib/yarngate
EXPOSE 8032
ENTRYPOINT ["/usr/bin/yarngate"]
CMD ["serve", "--config", "/etc/yarngate/yarngate.yaml", "--listen", "0.0.0.0:8032"]
