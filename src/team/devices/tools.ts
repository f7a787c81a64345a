import { defineTool } from "../../core/tool.ts";
import { listed } from "./shapes.ts";

/** Only the page and the command line have this tool, since a model has no say in where a session runs. */
export const listDevices = defineTool({
  name: "device_list",
  title: "List devices",
  description: "List the devices of the cluster, with their state and load.",
  effect: { readOnly: true },
  input: {},
  output: listed,
  run: async ({ fleet }) => ({ clustered: fleet.isCluster, devices: await fleet.devices() }),
});
