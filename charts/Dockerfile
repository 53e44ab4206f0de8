# The shared daemon's image, which `make image` builds. The base must have a
# shell, grep, and the certificate authorities that the proxy is to trust.
ARG BASE=alpine:3.22
FROM ${BASE}
COPY sbx /usr/local/bin/sbx
USER 65532:65532
ENTRYPOINT ["sbx"]
