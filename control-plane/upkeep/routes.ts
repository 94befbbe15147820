import type { Api, Services } from "../services.js";

export function upkeepRoutes(_api: Api, _services: Services): void {}
