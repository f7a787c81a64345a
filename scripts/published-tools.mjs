import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** Each toolset's tools as `tools/list` gives them, from the definitions in the source. */
export async function publishedToolsets() {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL("../src/dispatch/catalogue.ts", import.meta.url))],
    bundle: true,
    write: false,
    platform: "node",
    format: "esm",
  });
  const { TOOLSETS, publish } = await import(
    `data:text/javascript;base64,${Buffer.from(outputFiles[0].contents).toString("base64")}`
  );
  return Object.fromEntries(Object.entries(TOOLSETS).map(([name, tools]) => [name, tools.map(publish)]));
}
