import { readFileSync } from "node:fs";
import { bundled } from "../../core/build.ts";
import type { Toolset } from "../../core/settings/settings.ts";
import type { PublishedTool } from "../../dispatch/catalogue.ts";

/**
 * The list comes from the build, since loading the definitions and deriving their schemas would take a third of a
 * start.
 */
export function listedTools(toolsets: readonly Toolset[]): PublishedTool[] {
  const all: Record<Toolset, PublishedTool[]> = JSON.parse(readFileSync(bundled("tools.json"), "utf8"));
  return Object.entries(all).flatMap(([name, tools]) => (toolsets.includes(name as Toolset) ? tools : []));
}
