/** Long enough for a task's next step, or its caller's next command, to have the processors to itself. */
export const QUIET_MS = 1000;

/** Puts off chores until none has been added for a moment, or until they can wait no longer. */
export class Lull {
  private readonly waiting: (() => void)[] = [];
  private timer?: NodeJS.Timeout;

  wait(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = setTimeout(this.waitNoMore.bind(this), QUIET_MS);
    return new Promise((resolve) => this.waiting.push(resolve));
  }

  waitNoMore(): void {
    clearTimeout(this.timer);
    for (const resolve of this.waiting.splice(0)) resolve();
  }
}
