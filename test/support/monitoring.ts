// Reads what a process serves and sends, as Prometheus and a collector would.
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { parse } from "yaml";
import { scratchFolder } from "./files.js";
import { end, freePort, printed } from "./servers.js";

export const ALERTS = join(import.meta.dirname, "../../deploy/monitoring/alerts.yaml");
export const rules = parse(readFileSync(ALERTS, "utf8")).groups.flatMap((group) => group.rules);

const dashboard = JSON.parse(readFileSync(join(ALERTS, "../dashboard.json"), "utf8"));
export const panelQueries = dashboard.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));

const labelsIn = (text = "") => [...text.matchAll(/(\w+)(=~|!=|=)"([^"]*)"/g)];

export async function scrape(address) {
  const text = await (await fetch(`http://${address}/metrics`)).text();
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels, value]) => ({
    name,
    labels: Object.fromEntries(labelsIn(labels).map(([, key, , each]) => [key, each])),
    value: Number(value),
  }));
}

/** Undefined if there is no such sample. */
export function sum(samples, name, labels = {}) {
  const found = samples.filter(
    (sample) =>
      sample.name === `countersign_${name}` &&
      Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
  );
  return found.length > 0 ? found.reduce((total, { value }) => total + value, 0) : undefined;
}

/** The metrics, labels and label values that a query names, and that no sample has. */
export function unserved(query, samples) {
  const addedByScrape = ["namespace", "job", "instance"];
  const missing = [];
  const labels = new Set(addedByScrape);
  for (const [, name, matchers] of query.matchAll(/\b((?:countersign|process|nodejs)_\w+)(?:\{([^}]*)\})?/g)) {
    const own = samples.filter((sample) => sample.name === name);
    if (own.length === 0) missing.push(name);
    for (const sample of own) for (const key of Object.keys(sample.labels)) labels.add(key);
    for (const [, key, , values] of labelsIn(matchers).filter(([, key]) => !addedByScrape.includes(key))) {
      const absent = values.split("|").filter((value) => !own.some((sample) => sample.labels[key] === value));
      missing.push(...absent.map((value) => `${name}{${key}=${value}}`));
    }
  }
  const grouped = [...query.matchAll(/\bby \(([^)]*)\)/g)].flatMap(([, list]) => list.split(", "));
  return [...missing, ...grouped.filter((key) => !labels.has(key))];
}

/** Of OTLP requests in JSON. */
export function spansIn(requests) {
  const flat = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));
  return requests
    .flatMap(({ body }) => JSON.parse(body).resourceSpans)
    .flatMap(({ resource, scopeSpans }) =>
      scopeSpans
        .flatMap(({ spans }) => spans)
        .map((span) => ({ ...span, attributes: flat(span.attributes), resource: flat(resource.attributes) })),
    );
}

/** It scrapes the targets, evaluates the alert rules, and stops with the test. */
export async function startPrometheus(targets) {
  const [folder, address] = [scratchFolder(), `127.0.0.1:${await freePort()}`];
  const config = {
    global: { scrape_interval: "3s", evaluation_interval: "1s" },
    rule_files: [ALERTS],
    scrape_configs: [{ job_name: "any", static_configs: [{ targets }] }],
  };
  writeFileSync(join(folder, "prometheus.yml"), JSON.stringify(config));
  const env = { PATH: process.env.PATH };
  const flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", `--web.listen-address=${address}`];
  const child = spawn("prometheus", flags, { cwd: folder, env });
  onTestFinished(() => end(child));
  await printed(child, /ready to receive web requests/);
  const get = async (path) => {
    const { data, error } = await (await fetch(`http://${address}/api/v1/${path}`)).json();
    if (error) throw new Error(`${decodeURIComponent(path)}: ${error}`);
    return data;
  };
  const query = async (expression) =>
    (await get(`query?query=${encodeURIComponent(expression)}`)).result.map(({ value }) => Number(value[1]));
  return { get, query };
}
