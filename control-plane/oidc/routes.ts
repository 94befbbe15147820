import type { Api, Services } from "../services.js";

export function oidcRoutes(_api: Api, _services: Services): void {}
