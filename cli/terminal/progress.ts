import type { LogEntry } from "../../proto/invocation.js";
import { describeReason } from "../../proto/routing.js";
import type { TaskView } from "../../proto/task.js";
import { clip, visible } from "../../proto/text.js";
import { paint } from "../output.js";
import { renderChildren, stateOfChild, tally } from "../render/children.js";
import { cost, oneLine } from "../render/task.js";
import { duration } from "../render/units.js";

const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const CLEAR_LINE = "\r\x1b[2K";
const UP = "\x1b[A";
const [WRAP_OFF, WRAP_ON] = ["\x1b[?7l", "\x1b[?7h"];

/** A running task on standard error: a line for each step, and on a terminal a live status line below them. */
export class Progress {
  private readonly live = process.stderr.isTTY && process.env.TERM !== "dumb";
  private readonly timer = this.live ? setInterval(this.draw.bind(this), 100) : undefined;
  private readonly started = Date.now();
  private task?: TaskView;
  private activity = "";
  private heading = "";
  private tableLines = 0;

  update(task: TaskView): void {
    const before = this.task ?? task;
    this.task = task;
    const news = [
      ...task.warnings.slice(before.warnings.length),
      ...(task.routing?.reasons.slice(before.routing?.reasons.length).map(describeReason) ?? []),
    ];
    for (const item of news) this.line(paint("yellow", item, process.stderr));
    // A terminal has the table.
    for (const child of this.live ? [] : task.children) {
      const known = before.children.some(({ id, outcome }) => id === child.id && outcome === child.outcome);
      if (child.id && !known) this.line(visible(`  ${child.name}: ${stateOfChild(child, task.strategy)}`));
    }
    // Every task is queued for a moment, which is worth a line only when it has a reason.
    const notable = task.state === "running" || task.delayed || task.queue_reason !== null;
    if (!notable || task.message === this.heading) return;
    [this.heading, this.activity] = [task.message, ""];
    this.line(paint(task.state === "running" ? "bold" : "yellow", task.message, process.stderr));
  }

  log(entries: LogEntry[]): void {
    for (const { kind, text } of entries) {
      this.activity = oneLine(kind === "output" ? (text.trimEnd().split("\n").at(-1) ?? "") : text);
      if (kind !== "output") {
        this.line(`  ${paint(kind === "action" ? "cyan" : "dim", clip(this.activity, 200), process.stderr)}`);
      }
    }
  }

  line(text: string): void {
    process.stderr.write(`${this.erase()}${text}\n`);
    this.draw();
  }

  stop(): void {
    clearInterval(this.timer);
    this.task = undefined;
    process.stderr.write(this.erase());
  }

  /** What takes the live lines off the screen. */
  private erase(): string {
    const above = this.tableLines;
    this.tableLines = 0;
    return this.live ? CLEAR_LINE + (UP + CLEAR_LINE).repeat(above) : "";
  }

  private draw(): void {
    if (!this.live || !this.task) return;
    const { phase, attempt, state, message, children } = this.task;
    const elapsed = Date.now() - this.started;
    const parts = [
      phase,
      children.length > 0 ? tally(children) : `attempt ${String(attempt)}`,
      duration(elapsed),
      cost(this.task),
      state === "queued" ? message : this.activity,
    ];
    const text = `${SPINNER.charAt(Math.floor(elapsed / 100) % SPINNER.length)} ${parts.filter(Boolean).join(" · ")}`;
    const [columns, rows] = [process.stderr.columns || 80, process.stderr.rows || 24];
    const table = renderChildren(this.task, Math.max(rows - 6, 1));
    const lines = [...table, paint("yellow", clip(text, columns - 1), process.stderr)];
    process.stderr.write(this.erase() + WRAP_OFF + lines.join("\n") + WRAP_ON);
    this.tableLines = table.length;
  }
}
