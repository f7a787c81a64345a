// The tools below act on the whole home, so only commands call them.
import { defineTool } from "../../core/tool.ts";
import { previewed, tidied, tidyInput, usage } from "./shapes.ts";

export const diskUsage = defineTool({
  name: "disk_usage",
  title: "Measure the disk used",
  description: "The disk that the home uses, by kind and by session.",
  effect: { readOnly: true },
  input: {},
  output: usage,
  run: ({ storage }, call) => storage.usage(call),
});

export const previewTidying = defineTool({
  name: "preview_tidying",
  title: "Preview a tidying",
  description: "What tidy would remove: leftovers, and what has not been used since a time.",
  effect: { readOnly: true },
  input: { before: tidyInput.before },
  output: previewed,
  run: ({ storage }, call, input) => storage.preview(call, input.before),
});

export const tidy = defineTool({
  name: "tidy",
  title: "Tidy the home",
  description: "Remove leftovers and, of what a preview named, all that is still unused.",
  effect: { destructive: true, idempotent: true },
  audit: "delete",
  changes: "handoffs",
  input: tidyInput,
  output: tidied,
  run: ({ storage }, call, input) => storage.tidy(call, input),
});
