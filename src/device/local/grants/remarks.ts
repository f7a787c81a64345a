import { allowCommand } from "../../../core/grants.ts";
import type { SessionRecord, Started } from "../../device.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { hasGpu, hiddenGpuAdvice } from "./gpu.ts";

/** What code has in this sandbox, with a word on what was granted in vain or could be. */
export function describeAccess(session: SessionRecord, sandbox: Sandbox): Omit<Started, "workdir"> {
  const { grants, values } = sandbox.granted;
  const { obstacle } = sandbox.relay;
  const remarks = [
    session.sandbox !== "none" && !grants.gpu && hasGpu() && hiddenGpuAdvice(session.project),
    obstacle && grants.net.length > 0 && `The grant of ${grants.net.join(", ")} has no effect: ${obstacle}.`,
    ...grants.env
      .filter((name) => !Object.hasOwn(values, name))
      .map(
        (name) =>
          `${name} is granted, but the server has no value for it. ${howToSave(name, session.project)}`,
      ),
  ];
  return {
    unenforced: sandbox.plan.unenforced,
    grants: obstacle ? { ...grants, net: [] } : grants,
    note: remarks.filter(Boolean).join("\n") || undefined,
  };
}

export function howToSave(name: string, project: string | null): string {
  return `The person can give one, outside the chat, with: ${allowCommand("env", name, project)} --save`;
}
