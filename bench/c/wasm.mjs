// node wasm.mjs SECONDS BUILD...
// Prints the fastest time of each function of each build, and leaves its outputs in a file.
import { readFileSync, writeFileSync } from "node:fs";

const [seconds, ...builds] = process.argv.slice(2);
const lanes = builds.flatMap((build) => {
  const code = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(`${build}.wasm`))).exports;
  new Uint8Array(code.memory.buffer).set(readFileSync("inputs"), code.inputs());
  return ["step", "process"].map((call) => ({ name: `${build} ${call}`, code, call, best: Infinity }));
});
for (const end = performance.now() + 1000 * seconds; performance.now() < end; ) {
  for (const lane of lanes) {
    const start = process.hrtime.bigint();
    lane.code[lane.call]();
    lane.best = Math.min(lane.best, Number(process.hrtime.bigint() - start));
  }
}
for (const { name, code, call } of lanes) {
  code[call]();
  writeFileSync(name, new Uint8Array(code.memory.buffer, code.outputs(), code.output_bytes()));
}
console.log(JSON.stringify(Object.fromEntries(lanes.map(({ name, best }) => [name, best]))));
