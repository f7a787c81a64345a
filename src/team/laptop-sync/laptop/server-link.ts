import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { attempt, messageOf, REFUSAL_CODES, Refusal } from "../../../core/errors.ts";
import { SYNC_FORMAT } from "../wire.ts";

const ANSWER_WAIT_MS = 60_000;

const refusal = z.object({
  code: z.enum(REFUSAL_CODES),
  error: z.string(),
  remedy: z.string(),
  choices: z.array(z.object({ workspace_id: z.string(), workspace_name: z.string() })).optional(),
});

/** A failure that may pass by itself, so a reporter that keeps running tries again. */
export class Interruption extends Refusal {}

/** A laptop's requests to one team server. */
export class ServerLink {
  constructor(
    readonly url: string,
    private readonly token: string,
    private readonly laptopId: string,
  ) {}

  async post<Result>(
    route: string,
    body: object,
    shape: z.ZodType<Result>,
    ended?: AbortSignal,
  ): Promise<Result> {
    const { status, text } = await this.send(route, body, ended).catch((error) => {
      throw new Interruption(
        "dependency_missing",
        `${this.url} cannot be reached: ${messageOf(error.cause ?? error)}.`,
        "Check the address and the network. Nothing is lost: the next report carries on from what the server has.",
      );
    });
    if (status >= 300 && status < 400) {
      throw new Refusal(
        "validation",
        `${this.url} answered with a redirect, and the token is sent nowhere else.`,
        "Give --server the address that the server is really at.",
      );
    }
    const json = attempt(() => JSON.parse(text));
    const waitMs = 1000 * Number(json?.retry_after_seconds);
    // A first sync can need more calls than the person's rate allows.
    if (status === 429 && waitMs > 0 && waitMs <= ANSWER_WAIT_MS) {
      await sleep(waitMs, undefined, { signal: ended });
      return this.post(route, body, shape, ended);
    }
    const { data } = shape.safeParse(json);
    if (status === 200 && json?.format === SYNC_FORMAT && data !== undefined) return data;
    throw this.failure(route, status, json);
  }

  private async send(
    route: string,
    body: object,
    ended?: AbortSignal,
  ): Promise<{ status: number; text: string }> {
    const request = new AbortController();
    const abort = () => request.abort(new Error("it did not answer in time"));
    const timer = setTimeout(abort, ended?.aborted ? 0 : ANSWER_WAIT_MS);
    ended?.addEventListener("abort", abort);
    try {
      const response = await fetch(`${this.url}/report/${route}`, {
        method: "POST",
        headers: { Authorization: `Bearer ${this.token}`, "Content-Type": "application/json" },
        body: JSON.stringify({ format: SYNC_FORMAT, laptop_id: this.laptopId, ...body }),
        redirect: "manual",
        signal: request.signal,
      });
      return { status: response.status, text: await response.text() };
    } finally {
      clearTimeout(timer);
      ended?.removeEventListener("abort", abort);
    }
  }

  private failure(route: string, status: number, json: unknown): Refusal {
    const { data } = refusal.safeParse(json);
    // A proxy or a hotel's network may answer in the server's place.
    if (!data) {
      return new Interruption(
        "dependency_missing",
        `${this.url} answered with status ${status}, and not as a Sessionwell server of this release does.`,
        "Check --server, and that `sessionwell serve` is running there.",
      );
    }
    const choices = data.choices?.map(
      ({ workspace_id, workspace_name }) => `${workspace_id} (${workspace_name})`,
    );
    if (choices)
      return new Refusal(
        data.code,
        "The token is for several workspaces.",
        `Pass --workspace with one of ${choices.join(", ")}.`,
      );
    if (route === "hello" && data.code === "not_found")
      return new Refusal(
        data.code,
        data.error,
        "Check --server, and that --workspace is one of the token's.",
      );
    return new (status === 429 || status >= 500 ? Interruption : Refusal)(data.code, data.error, data.remedy);
  }
}
