import { type Context, Hono } from "hono";
import type * as z from "zod";
import type { App } from "../../app.ts";
import type { Caller } from "../../core/call.ts";
import { newerFormat, Refusal } from "../../core/errors.ts";
import { shorten } from "../../core/text.ts";
import { answered } from "../../team/laptop-sync/questions.ts";
import { SyncReceiver } from "../../team/laptop-sync/server/receiver.ts";
import { batch, fromLaptop, hello, LARGEST_REQUEST, SYNC_FORMAT } from "../../team/laptop-sync/wire.ts";
import type { TeamEnv } from "./admission.ts";
import type { Drain } from "./requests.ts";

// A long poll is shorter than the time for which the usual proxy waits for an answer.
const LONG_POLL_MS = 20_000;

/** What `sessionwell report` talks to. */
export function laptopSyncRoutes({ db, dispatcher, limits, questions }: App, drain: Drain): Hono<TeamEnv> {
  const receiver = new SyncReceiver(db);
  const routes = new Hono<TeamEnv>();
  function route<Body extends { laptop_id: string }>(
    path: string,
    shape: z.ZodType<Body>,
    answer: (body: Body, context: Context<TeamEnv>) => Promise<unknown>,
  ): void {
    routes.post(path, async (context) => {
      limits?.countRequest(context.var.caller);
      const result = await answer(await bodyOf(context, shape), context);
      return context.json({ ok: true, format: SYNC_FORMAT, ...(result as object) });
    });
  }
  const keyOf = ({ laptop_id }: { laptop_id: string }, context: Context<TeamEnv>) => ({
    person_id: context.var.caller.personId,
    laptop_id,
  });
  void drain.begun.promise.then(() => questions.release());

  route("/hello", hello, async (body, { var: { caller } }) => {
    const serverState = await receiver.hello(caller, body);
    await dispatcher.noteClient(confined(caller, serverState.workspace_id), body.name);
    return serverState;
  });
  route("/batch", batch, (body, context) => receiver.take(context.var.caller, body));
  route("/goodbye", fromLaptop, (body, context) => receiver.goodbye(context.var.caller, body.laptop_id));
  route("/questions", fromLaptop, async (body, context) => {
    const asked = await questions.next(
      keyOf(body, context),
      drain.hasBegun ? 0 : LONG_POLL_MS,
      context.req.raw.signal,
    );
    await context.var.admission.confirm();
    return asked;
  });
  route("/answer", answered, (body, context) => questions.answer(keyOf(body, context), body.id, body.answer));
  return routes;
}

function confined(caller: Caller, workspaceId: string): Caller {
  return {
    ...caller,
    workspaces: [caller.workspaces.find(({ id }) => id === workspaceId) ?? caller.workspaces[0]],
  };
}

async function bodyOf<Body>(context: Context<TeamEnv>, shape: z.ZodType<Body>): Promise<Body> {
  if (context.var.caller.readOnly) {
    throw new Refusal(
      "permission_denied",
      "This token is read-only, and a report writes.",
      "Ask the operator for one that is not, from `sessionwell token create`.",
    );
  }
  const body = await context.var.json(LARGEST_REQUEST);
  const format = (body as { format?: unknown } | null)?.format;
  if (typeof format === "number" && format > SYNC_FORMAT)
    throw newerFormat("The report", format, SYNC_FORMAT);
  const { data, error } = shape.safeParse(body);
  if (data && format === SYNC_FORMAT) return data;
  const [issue] = error?.issues ?? [];
  const fault = issue
    ? shorten(`${issue.path.join(".")}: ${issue.message}`, 300)
    : `format must be ${SYNC_FORMAT}`;
  throw new Refusal(
    "validation",
    `The report is not well formed (${fault}).`,
    "Send it with `sessionwell report`.",
  );
}
