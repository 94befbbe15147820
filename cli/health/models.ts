import { Pins, Topic } from "../../proto/health.js";
import { count } from "../../proto/text.js";
import { connect } from "../connect.js";
import type { Options, Report } from "../output.js";
import { renderTable } from "../render/table.js";
import { renderChecks, statusOf } from "./render.js";

export async function fetchPins(options: Options): Promise<Pins> {
  return (await connect(options, { current: true })).post("/models/check", {}, Pins);
}

export async function models(options: Options): Promise<Report> {
  const reply = await fetchPins(options);
  const { pins, listings } = reply;
  const rows = pins.map(({ route, provider, model, newest, answered_by, listed, drift }) => [
    route,
    provider,
    model,
    newest ?? "-",
    answered_by ?? "-",
    drift.map(({ kind }) => kind).join(", ") || (listed === null ? "unknown" : "none"),
  ]);
  const notes = [
    ...listings.filter(({ state }) => state !== "ok"),
    ...pins.flatMap(({ route, drift }) =>
      drift.map(({ message, fix }) => new Topic("pin", route).warning(message, fix)),
    ),
  ];
  const drifted = pins.filter(({ drift }) => drift.length > 0).length;
  const unasked = listings.filter(({ state }) => state === "failed").length;
  const message =
    pins.length === 0
      ? "No route has a model."
      : `Drift was found in ${String(drifted)} of ${count(pins.length, "pin")}.` +
        (unasked > 0 ? ` ${count(unasked, "provider")} could not be asked, so any earlier listing was used.` : "");
  const parts = [
    rows.length > 0 && renderTable([["ROUTE", "PROVIDER", "PIN", "NEWEST", "LAST ANSWER", "DRIFT"], ...rows]),
    notes.length > 0 && renderChecks(notes),
    message,
  ];
  return {
    document: { version: 1, status: statusOf(listings), message, ...reply },
    text: parts.filter(Boolean).join("\n\n"),
  };
}
