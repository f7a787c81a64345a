import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { filesHolding } from "./folders.ts";
import { PASSWORD, Registries, TOKEN } from "./registries.ts";
import { World } from "./world.ts";

/** One world and one registry for a file. Whatever is not meant for the registry ends at its proxy. */
export function worldWithRegistries(publish) {
  const shared = {};
  beforeAll(async () => {
    shared.registries = await new Registries().listen();
    shared.world = new World(shared.registries.proxy);
    shared.marker = join(shared.world.root, "package-code-ran");
    publish(shared);
  });
  afterAll(async () => {
    await shared.world.dispose();
    shared.registries.close();
  });
  return shared;
}

export function filesWithCredentials({ home }) {
  return [PASSWORD, TOKEN].flatMap((secret) => filesHolding(home, secret));
}
