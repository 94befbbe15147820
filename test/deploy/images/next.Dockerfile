# The same code as a later release with one more migration, after which the earlier image refuses the database.
FROM localhost/countersign-test:1
USER root
RUN cd /opt/countersign && sed -i -E 's/^(  "version": "[^"]+)/\1+next/' package.json \
  && cd control-plane/prisma/migrations && mkdir 9999_next \
  && echo 'CREATE INDEX next_release ON principal (name);' >9999_next/migration.sql
USER 10001:10001
