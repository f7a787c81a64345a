import * as z from "zod";

export const DEVICE_STATES = ["ready", "full", "refusing", "draining", "down"] as const;

const device = z.object({
  device_id: z.string(),
  name: z.string(),
  state: z.enum(DEVICE_STATES),
  refusal: z.string().nullable().describe("Why it takes no session."),
  sessions: z.int().describe("Those that it owns."),
  most_sessions: z.int(),
  cores: z.int(),
  load: z.number().describe("The load average over a minute."),
  memory_mb: z.number(),
  free_memory_mb: z.number(),
  free_disk_mb: z.number(),
  languages: z.array(z.string()),
  version: z.string(),
  first_seen_at: z.string(),
  last_seen_at: z.string(),
});
export type ListedDevice = z.infer<typeof device>;

export const listed = {
  clustered: z.boolean().describe("False where sessions run on the server's own machine."),
  devices: z.array(device),
};
