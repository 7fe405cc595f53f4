// What the scenarios of both front ends share. Each runs as `node FILE SCENARIO`, as a shopper of its own.
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

export const installed = createRequire(join(process.env.NODE_PACKAGES, "package.json"));
export const workers = process.env.SHOP_WORKERS.split(" ");
export const shopper = randomUUID();
export const as = (name = shopper) => ({ authorization: `Bearer ${name}` });
/** The message that makes the scripted model server give these replies. */
export const script = (...steps) => JSON.stringify({ script: steps });
export const plain = (value) => JSON.parse(JSON.stringify(value));

const inFolder = (name) => join(process.env.SHOP_FOLDER, `${name}-${shopper}`);
export const openGate = () => writeFileSync(inFolder("gate"), "");
export const paid = () => (existsSync(inFolder("paid")) ? readFileSync(inFolder("paid"), "utf8") : "");

let requests = 0;
/** Like a load balancer, it sends each request to the worker that did not get the last. */
export const balanced = (url, options) => fetch(new URL(url, workers[requests++ % workers.length]), options);

export async function until(condition) {
  while (!(await condition())) await setTimeout(20);
}

export async function main(scenarios) {
  await scenarios[process.argv[2]]();
  console.log("ok");
}
