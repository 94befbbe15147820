import { render } from "preact";
import { LocationProvider } from "preact-iso/router";
import { App } from "./app.js";
import { spellOutHazards } from "./hazards.js";
import { applyTheme } from "./theme.js";

spellOutHazards();
applyTheme();
render(
  <LocationProvider>
    <App />
  </LocationProvider>,
  document.body.appendChild(document.createElement("div")),
);
