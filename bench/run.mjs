// npm run bench [-- NAME...]
import { availableParallelism, cpus } from "node:os";
import { audit } from "./audit.mjs";
import { budget, reaction, wide } from "./drain.mjs";
import { files } from "./files.mjs";
import { burst, guard } from "./guard.mjs";
import { karpenter } from "./karpenter.mjs";
import { watchStolenTime } from "./profile.mjs";
import { RUNS, say } from "./rig.mjs";
import { roll } from "./roll.mjs";
import { scale, scaleAtRest } from "./scale.mjs";
import { sharedWorkload } from "./shared-workload.mjs";
import { takeover } from "./takeover.mjs";

const DEFAULT = {
  budget,
  wide,
  reaction,
  takeover,
  roll,
  guard,
  burst,
  sharedWorkload,
  scale,
  scaleAtRest,
  files,
  audit,
};
// `karpenter` needs the programs in LASTCALL_PEERS, so it runs only when it is named.
const ALL = { ...DEFAULT, karpenter };

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(DEFAULT);
const unknown = names.find((name) => !Object.hasOwn(ALL, name));
if (unknown) {
  say(`there is no benchmark ${JSON.stringify(unknown)}; choose from ${Object.keys(ALL).join(", ")}`);
  process.exit(1);
}

console.log(`${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.version}, medians of ${RUNS}\n`);
console.log("| Work | Result | Target | Holds |\n|---|---|---|---|");
for (const name of names) {
  const stolenShare = watchStolenTime();
  for (const { work, result, target, holds } of await ALL[name]()) {
    console.log(`| ${work} | ${result} | ${target} | ${holds ? "yes" : "NO"} |`);
    if (!holds) process.exitCode = 1;
  }
  say(`  ${name}: the hypervisor withheld ${Math.round(100 * stolenShare())}% of the CPU time that was wanted`);
}
