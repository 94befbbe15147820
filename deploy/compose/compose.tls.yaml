# Added to compose.yaml, this opens the control plane and NATS to other machines, with the certificate in config/tls.
# Inside, each answers to its public name, so that the certificate holds there too.
services:
  secrets:
    environment:
      NATS_URL: tls://${NATS_HOST:?a second name on the certificate, for NATS}:4222

  nats:
    entrypoint: [nats-server, --config, /run/countersign/nats.tls.conf]
    networks:
      bus: { aliases: ["${NATS_HOST}"] }
      front:
    ports: ["${NATS_LISTEN:-4222}:4222"]
    volumes:
      - ./config/tls:/run/countersign/tls:ro
      - ./nats.tls.conf:/run/countersign/nats.tls.conf:ro

  control-plane:
    environment:
      COUNTERSIGN_ALLOW_CLEARTEXT: ""
    networks:
      bus: { aliases: ["${COUNTERSIGN_HOST:?the name on the certificate}"] }
    ports: !override ["${COUNTERSIGN_LISTEN:-7420}:7420"]

  runner:
    environment:
      COUNTERSIGN_URL: https://${COUNTERSIGN_HOST}:7420
      COUNTERSIGN_NATS_URL: tls://${NATS_HOST}:4222
      COUNTERSIGN_ALLOW_CLEARTEXT: ""
