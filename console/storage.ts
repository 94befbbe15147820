// A browser may refuse storage, or have none left. The console then only forgets.

type Area = "localStorage" | "sessionStorage";

export function recall(area: Area, key: string): unknown {
  try {
    return JSON.parse(window[area].getItem(`countersign.v1.${key}`) ?? "null");
  } catch {
    return null;
  }
}

export function remember(area: Area, key: string, value: unknown): void {
  try {
    window[area].setItem(`countersign.v1.${key}`, JSON.stringify(value));
  } catch {
    // See above.
  }
}
