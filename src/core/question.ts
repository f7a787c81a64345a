import type { Call } from "./call.ts";
import { Refusal } from "./errors.ts";
import type { Result } from "./tool.ts";

/** A part of what the person is shown. Whatever the model or its code may have written is `quoted`. */
export type Passage = { ours: string } | { quoted: string };

export interface Proposal {
  /** One short line, in our words alone. */
  title: string;
  passages: Passage[];
  /** The label of the yes, such as "Apply". */
  verb: string;
  /** What the person can type instead. */
  command: string;
  /** Does exactly what was shown. */
  carryOut(call: Call): Promise<Result>;
  /** Forgets a proposal that got no yes. */
  drop?(): Promise<void>;
}

/** A handler throws this for what only the person may decide. Where nobody can be asked, it is a plain refusal. */
export class Question extends Refusal {
  constructor(readonly proposal: Proposal) {
    super(
      "permission_denied",
      "Only the person can allow that, and this client cannot ask them, so nothing was done.",
      `Ask the person to run: ${proposal.command}`,
    );
  }
}
