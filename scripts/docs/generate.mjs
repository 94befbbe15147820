// Writes docs/reference from the code.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { load } from "../lib/load.mjs";

const FOLDER = join(import.meta.dirname, "../../docs/reference");

const pages = await (await load("scripts/docs/reference.mjs")).referencePages();
rmSync(FOLDER, { recursive: true, force: true });
mkdirSync(FOLDER);
for (const [name, text] of Object.entries(pages)) writeFileSync(join(FOLDER, name), text);
