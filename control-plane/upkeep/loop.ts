import type { Services } from "../services.js";

export async function keepUp(_services: Services): Promise<void> {}
