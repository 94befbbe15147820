# The base must have glibc, git, Node and the usual Unix tools. Nothing here uses the network.
ARG BASE=node:22-bookworm
FROM ${BASE}
USER root

COPY shim.mjs workspace.sh pod.sh install.sh gather-tools.sh /opt/countersign/
RUN sh /opt/countersign/install.sh

ENV LANG=C.UTF-8 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:${PATH}
USER 61000:61000
ENTRYPOINT ["/opt/countersign/node", "/opt/countersign/shim.mjs"]
CMD []
