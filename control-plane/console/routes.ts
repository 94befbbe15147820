import type { Api, Services } from "../services.js";

export function consoleRoutes(_api: Api, _services: Services): void {}
