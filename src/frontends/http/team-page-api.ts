import { Hono } from "hono";
import type { TeamLimits } from "../../team/limits/team-limits.ts";
import type { TeamEnv } from "./admission.ts";
import type { Calls } from "./calls.ts";
import { answerPageCall, LARGEST_PAGE_REQUEST } from "./page-tools.ts";

export function teamPageApi(calls: Calls, limits: TeamLimits | undefined): Hono<TeamEnv> {
  const routes = new Hono<TeamEnv>();
  routes.post("/me", (context) => {
    limits?.countRequest(context.var.caller);
    const { name, readOnly, workspaces } = context.var.caller;
    return context.json({
      ok: true,
      name,
      read_only: readOnly,
      workspaces: workspaces.map(({ id, name }) => ({ workspace_id: id, workspace_name: name })),
    });
  });
  routes.post("/tools/:name", async ({ req, var: { caller, admission, json } }) =>
    answerPageCall(req.param("name"), await json(LARGEST_PAGE_REQUEST), caller, (request) =>
      calls.dispatch(admission, request),
    ),
  );
  return routes;
}
