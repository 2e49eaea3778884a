import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { load as loadFrom, type Model } from "./index.js";

export { ProtoserveError } from "./index.js";

/** Open a bundle of the recipe `text` or `series` from a folder. */
export function load(folder: string): Promise<Model> {
  return loadFrom((name) => readFile(join(folder, name)));
}
