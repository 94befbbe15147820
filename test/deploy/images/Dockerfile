# Stand-ins for the public images, from Debian's packages, so that the tests pull nothing.
ARG BASE
FROM ${BASE} AS node
# This machine's way to its registries.
ARG APT_SOURCE
ARG NPM_REGISTRY
COPY authorities.pem /usr/local/share/
ENV NODE_EXTRA_CA_CERTS=/usr/local/share/authorities.pem
RUN rm -f /etc/apt/sources.list.d/* && echo "$APT_SOURCE" >/etc/apt/sources.list \
  && npm config set --global registry "$NPM_REGISTRY"

FROM node AS nats
RUN apt-get update && apt-get install -y --no-install-recommends nats-server wget

# The same user, folders, variables and stop signal as the public image.
FROM node AS postgres
RUN groupadd --gid 999 postgres && useradd --uid 999 --gid 999 --home-dir /var/lib/postgresql postgres \
  && mkdir /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
  && apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postgresql \
  && ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/ \
  && install -d -o postgres -g postgres /var/lib/postgresql /var/lib/postgresql/data
COPY postgres.sh /usr/local/bin/
STOPSIGNAL SIGINT
ENTRYPOINT ["sh", "/usr/local/bin/postgres.sh"]
CMD ["postgres"]
