import type { Service } from "../../proto/environment.js";
import type { Policy } from "../../proto/policy.js";

interface Preset {
  run: string;
  ready: string;
  env: Record<string, string>;
}

// Debian keeps PostgreSQL's programs off PATH. The data is thrown away, so nothing is synced.
const FIND_POSTGRES = "for bin in /usr/lib/postgresql/*/bin /usr/pgsql-*/bin; do PATH=$PATH:$bin; done";

function postgres(port = 5432): Preset {
  return {
    run: `${FIND_POSTGRES}; initdb -D "$SERVICE_DIR" -U postgres -A trust -E UTF8 --no-sync >/dev/null && exec postgres -D "$SERVICE_DIR" -F -k /tmp -h 127.0.0.1 -p ${String(port)}`,
    ready: `${FIND_POSTGRES}; pg_isready -h 127.0.0.1 -p ${String(port)}`,
    env: {
      DATABASE_URL: `postgresql://postgres@127.0.0.1:${String(port)}/postgres`,
      PGHOST: "127.0.0.1",
      PGPORT: String(port),
      PGUSER: "postgres",
    },
  };
}

function redis(port = 6379): Preset {
  return {
    run: `exec redis-server --bind 127.0.0.1 --port ${String(port)} --dir "$SERVICE_DIR" --save ''`,
    ready: listening(port),
    env: { REDIS_URL: `redis://127.0.0.1:${String(port)}` },
  };
}

/** Asks the kernel, since an image need have no client program. */
function listening(port: number): string {
  return `grep -qs ':${port.toString(16).toUpperCase().padStart(4, "0")} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6`;
}

/** The services with their presets filled in, and the variables by which others find them. */
export function planServices(declared: Policy["services"] = {}): { services: Service[]; env: Record<string, string> } {
  const env: Record<string, string> = {};
  const services = Object.entries(declared).map(([name, { run, ready, port, timeout_seconds, ...own }]) => {
    const preset = run
      ? { run: "", ready: listening(port ?? 0), env: {} }
      : (name === "redis" ? redis : postgres)(port);
    Object.assign(env, preset.env, own.env);
    return { name, argv: run ?? ["sh", "-c", preset.run], ready: ready ?? ["sh", "-c", preset.ready], timeout_seconds };
  });
  return { services, env };
}
