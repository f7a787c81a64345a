/** Puts a tool's question to the person, through the client's own dialog. */
import { Refusal } from "../../core/errors.ts";
import type { Proposal } from "../../core/question.ts";
import { formOf, MOST_ROWS, verdictOf } from "./dialog.ts";
import type { Exchange } from "./exchanges.ts";

/** Returns only on the person's yes. */
export async function requireYes(
  exchange: Exchange,
  proposal: Proposal,
  client: string | undefined,
): Promise<void> {
  const toType = `Ask the person to run: ${proposal.command}`;
  const form = formOf(proposal, client);
  if (!form) {
    throw new Refusal(
      "resource_exhausted",
      `That is over ${MOST_ROWS} lines, too long to read in a dialog, so nothing was asked or done.`,
      toType,
    );
  }
  const verdict = verdictOf(form, await exchange.ask({ method: "elicitation/create", params: form }));
  if (verdict === "no") {
    throw new Refusal(
      "permission_denied",
      "The answer was no, so nothing was done.",
      `Do not ask again unless the person wants it. They can also run: ${proposal.command}`,
    );
  }
  if (verdict === "none" || exchange.context.mcpReq.signal.aborted)
    throw new Refusal("permission_denied", "Nobody said yes in the dialog, so nothing was done.", toType);
}
