import type { Api, Services } from "../services.js";

export function adminRoutes(_api: Api, _services: Services): void {}
