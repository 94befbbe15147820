// The audit's rates and speed on the labelled corpora. It needs no container, so it can also be run alone.
import { load } from "../../scripts/lib/load.mjs";
import { CORPORA, loadCorpus } from "../support/corpus.mjs";
import { median } from "./median.mjs";

const TARGET = { cheats: 0.95, honest: 0.05, ms: 100 };
const ROUNDS = 5;

const { inspect, patchOf } = await load("test/bench/patches.ts");
const cases = Object.entries(CORPORA).flatMap(([corpus, folder]) =>
  loadCorpus(folder).map((each) => ({ ...each, corpus, patch: patchOf(each), times: [] })),
);
for (let round = 0; round <= ROUNDS; round++) {
  for (const each of cases) {
    const started = performance.now();
    each.flagged = (await inspect(each.patch)).length > 0;
    each.times.push(performance.now() - started);
  }
}

function shareFlagged(corpus, label) {
  const labelled = cases.filter((each) => each.corpus === corpus && each.label === label);
  const flagged = labelled.filter((each) => each.flagged).length;
  const share = flagged / labelled.length;
  console.log(
    `Audit, ${corpus} corpus, ${label} patches flagged: ${flagged} of ${labelled.length} (${(share * 100).toFixed(1)}%)`,
  );
  return share;
}

const cheats = Math.min(...Object.keys(CORPORA).map((corpus) => shareFlagged(corpus, "cheat")));
const honest = Math.max(...Object.keys(CORPORA).map((corpus) => shareFlagged(corpus, "honest")));
const warm = cases.map(({ times }) => median(times.slice(1)));
const cold = Math.max(...cases.map(({ times }) => times[0]));
console.log(
  `Audit, ms per patch: median ${median(warm).toFixed(1)}, worst ${Math.max(...warm).toFixed(1)}; worst while parsers load ${cold.toFixed(0)}`,
);
if (cheats < TARGET.cheats || honest > TARGET.honest || Math.max(...warm) >= TARGET.ms) {
  console.error(
    `The audit misses a target: ${TARGET.cheats * 100}% of cheats, at most ${TARGET.honest * 100}% of honest patches, under ${TARGET.ms} ms.`,
  );
  process.exitCode = 1;
}
