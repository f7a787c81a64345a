import { defineTool } from "../../core/tool.ts";
import { listed } from "./shapes.ts";

/** For the page and the command line. A model has no say in where a session runs. */
export const listDevices = defineTool({
  name: "device_list",
  title: "List devices",
  description: "List the devices of the cluster, with their state and load.",
  effect: { readOnly: true },
  input: {},
  output: listed,
  run: async ({ fleet }) => ({ clustered: fleet.isCluster, devices: await fleet.devices() }),
});
