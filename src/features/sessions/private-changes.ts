import { asRefusal } from "../../core/errors.ts";
import { countLine } from "../../device/changes.ts";
import type { Device } from "../../device/device.ts";

/** A session's count of private changes, and the line that says it. A failure is said, and never counted as none. */
export function privateChangesOf(
  device: Device,
  sessionId: string,
): Promise<{ count?: number; line?: string | undefined }> {
  return device.countChanges(sessionId).then(
    (count) => ({ count, line: countLine(sessionId, count) }),
    (error) => ({
      line: `The private changes of ${sessionId} could not be counted: ${asRefusal(error).message}`,
    }),
  );
}
