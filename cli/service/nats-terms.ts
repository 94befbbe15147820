import type { NatsTerms } from "../../proto/bus/nats-connection.js";
import type { Endpoint } from "../../proto/client.js";
import type { LoadedConfig } from "../config.js";
import { readHomeFile } from "../home.js";
import { TOKEN_FILE } from "../local-server.js";

export function serverTerms(loaded: LoadedConfig | undefined): NatsTerms {
  return {
    token: readHomeFile(TOKEN_FILE),
    allowCleartext: loaded?.config.tls.allow_cleartext,
    setting: loaded && `tls.allow_cleartext in ${loaded.path}`,
  };
}

export function runnerTerms({ token, allowCleartext, ca }: Endpoint): NatsTerms {
  return { runner: true, token, allowCleartext, ca };
}
