import { options } from "preact";
import { visible } from "../proto/text.js";

const READ_ATTRIBUTES = ["title", "aria-label"];

/** All text passes through here on its way to the page, so that no component can forget to call `visible`. */
export function spellOutHazards(): void {
  options.vnode = (vnode: { type: unknown; props: unknown }) => {
    if (typeof vnode.props === "string") vnode.props = visible(vnode.props);
    if (typeof vnode.type !== "string") return;
    const props = vnode.props as Record<string, unknown>;
    for (const name of READ_ATTRIBUTES) {
      if (typeof props[name] === "string") props[name] = visible(props[name]);
    }
  };
}
