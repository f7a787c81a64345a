// Imports point one way, at every depth. `npm run imports` holds that.
const { readdirSync } = require("node:fs");
const { join } = require("node:path");

/** For each folder with subfolders: its parts, from the top down. "." is its own files, but for those named. A part imports only those after it. */
const LAYERS = {
  src: "frontends . dispatch team features cluster runtime snapshots device workers infra core",
  "src/frontends": ". cli doctor http mcp setup hooks",
  "src/frontends/hooks": ". agents",
  "src/team": "laptop-sync devices limits access .",
  "src/team/laptop-sync": "laptop server .",
  "src/features": "storage handoffs changes notebooks snapshots sessions watch conversations",
  "src/features/notebooks": "page . run export setup",
  "src/features/watch": ". list index rows costs reading agents transcripts",
  "src/features/watch/agents": "registry.ts claude-code codex gemini .",
  "src/cluster": "front host store wire supervisor .",
  "src/runtime":
    ". local supervisor changes undo blame link view history sandbox project packages grants git python programs copying output files",
  "src/runtime/history": ". lineage",
  "src/runtime/sandbox": ". launch back-ends policy",
  "src/workers": "node .",
  "src/workers/node": ". saving variables",
  "src/infra": "db blobs secrets masking files home processes",
  "src/infra/db": "records .",
  "src/core": "settings .",
};

function pathOf(folder, part) {
  if (part !== ".") return `^${folder}/${part}(/|$)`;
  const named = (LAYERS[folder] ?? "").split(" ").filter((name) => name.endsWith(".ts"));
  return `^${folder}/${named.map((name) => `(?!${name}$)`).join("")}[^/]+$`;
}

function partsOf(folder) {
  const files = readdirSync(join(__dirname, folder), { recursive: true }).filter((name) =>
    name.endsWith(".ts"),
  );
  return [...new Set(files.map((name) => (name.includes("/") ? name.split("/")[0] : ".")))];
}

function layerRules(folder) {
  const parts = partsOf(folder);
  const order = (LAYERS[folder] ?? ".").split(" ");
  const unplaced = parts.find((part) => !order.includes(part));
  if (unplaced)
    throw new Error(`Give "${unplaced}" of ${folder} its place in LAYERS, in .dependency-cruiser.cjs.`);
  const own = order.slice(1).map((part, above) => ({
    name: "imports-point-down",
    severity: "error",
    from: { path: pathOf(folder, part) },
    to: { path: order.slice(0, above + 1).map((higher) => pathOf(folder, higher)) },
  }));
  return [...own, ...parts.filter((part) => part !== ".").flatMap((part) => layerRules(`${folder}/${part}`))];
}

module.exports = {
  forbidden: [
    { name: "no-circle-of-files", severity: "error", from: {}, to: { circular: true } },
    ...layerRules("src"),
    {
      name: "reach-sessions-through-device",
      comment: "The same features then serve one machine and a cluster.",
      severity: "error",
      from: { path: "^src/(features|team|dispatch|frontends/(mcp|http|hooks))/" },
      to: { path: "^src/runtime/" },
    },
    {
      name: "features-know-no-cluster",
      severity: "error",
      from: { path: "^src/(features|dispatch)/" },
      to: { path: "^src/cluster/" },
    },
    {
      name: "cluster-uses-the-runtime-surface",
      comment: "These two modules state all that the runtime offers the cluster.",
      severity: "error",
      from: { path: "^src/cluster/" },
      to: { path: "^src/runtime/", pathNot: "^src/runtime/(runtime|supervisor/extension)\\.ts$" },
    },
    {
      name: "workers-stand-alone",
      comment: "They run inside the sandbox, which has neither the database nor the home.",
      severity: "error",
      from: { path: "^src/workers/" },
      to: { path: "^src/infra/" },
    },
  ],
  // TypeScript 7 has no parser that a tool can load. This one sees type imports too.
  options: { parser: "swc", includeOnly: "^src/", exclude: "\\.test\\.ts$" },
};
