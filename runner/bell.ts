/** Wakes one sleeper. A ring that comes before the wait is not lost. */
export class Bell {
  private rung = false;
  private wake?: () => void;

  readonly ring = (): void => {
    this.rung = true;
    this.wake?.();
  };

  async wait(atMostMs?: number): Promise<void> {
    if (!this.rung) {
      const timer = atMostMs === undefined ? undefined : setTimeout(this.ring, atMostMs);
      await new Promise<void>((resolve) => (this.wake = resolve));
      clearTimeout(timer);
    }
    this.rung = false;
  }
}
