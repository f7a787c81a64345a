import { randomBytes } from "node:crypto";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { App } from "../../app.ts";
import { sha256 } from "../../core/ids.ts";
import { CHART_FRAME, chartFrameHeaders } from "./chart-frame.ts";
import { answerDownload } from "./page-download.ts";
import { PAGE_HEADERS, pageFiles } from "./page-files.ts";
import { answerPageCall, LARGEST_PAGE_REQUEST } from "./page-tools.ts";
import { HttpRefusal, type Reason, refusalResponse } from "./refusals.ts";

// Any port will do, since ssh or an editor may forward the page to another.
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost)(:\d+)?$/;
const NEW_LINK = "Press Enter where `sessionwell open` is running, or run it again, for a new link.";

/** The page of `sessionwell open`, for the home's own person. */
export function pageRoutes({ dispatcher, caller }: App, access: PageAccess): Hono {
  const routes = new Hono().onError(refusalResponse);
  routes.use(CHART_FRAME, chartFrameHeaders);
  routes.use(PAGE_HEADERS, async (context, next) => {
    const [host = "", origin] = [context.req.header("host"), context.req.header("origin")];
    context.header("Cache-Control", "no-store");
    // Another site can point its own name at this address, or call it from the person's browser.
    if (LOOPBACK_HOST.test(host) && (origin === undefined || origin === `http://${host}`)) return next();
    return refuse("address", "That Host or Origin is not this page's.");
  });
  routes.route("/", pageFiles({ team: false }));
  routes.use(
    "/api/*",
    bodyLimit({
      maxSize: LARGEST_PAGE_REQUEST,
      onError: () => refuse("too_large", "The request is over 64 KB.", "Send less."),
    }),
  );
  routes.post("/api/enter", async (context) => {
    const token = access.redeem(String((await jsonIn(context))?.code));
    return token
      ? context.json({ ok: true, token })
      : refuse("bad_token", "This link has been used, or has expired.");
  });
  routes.post("/api/tools/:name", async (context) => {
    if (!access.admits(context.req.header("authorization")?.replace(/^Bearer /, "") ?? ""))
      return refuse("no_token", "This browser has not been let in.");
    return answerPageCall(context.req.param("name"), await jsonIn(context), caller, (request) =>
      dispatcher.dispatch(request),
    );
  });
  routes.post("/api/download", async (context) => {
    const form = new URLSearchParams(await context.req.text());
    if (!access.admits(form.get("token") ?? ""))
      return refuse("no_token", "This browser has not been let in.");
    return answerDownload(form, caller, (request) => dispatcher.dispatch(request));
  });
  return routes;
}

function jsonIn(context: Context): Promise<{ code?: unknown } | undefined> {
  return context.req.json().catch(() => undefined);
}

function refuse(reason: Reason, error: string, remedy = NEW_LINK): Response {
  return refusalResponse(new HttpRefusal(reason, error, remedy));
}

export const LINK_LASTS_MINUTES = 10;

/**
 * Trades a link's code, once, for a token. A cookie would not do, since a browser sends it to every other port of
 * this machine. Only hashes are looked up, so that timing tells nothing.
 */
export class PageAccess {
  private readonly codesUntil = new Map<string, number>();
  private readonly tokens = new Set<string>();

  newCode(): string {
    const code = secret();
    this.codesUntil.set(sha256(code), Date.now() + LINK_LASTS_MINUTES * 60_000);
    return code;
  }

  redeem(code: string): string | undefined {
    const until = this.codesUntil.get(sha256(code)) ?? 0;
    this.codesUntil.delete(sha256(code));
    if (until < Date.now()) return undefined;
    const token = secret();
    this.tokens.add(sha256(token));
    return token;
  }

  admits(token: string): boolean {
    return this.tokens.has(sha256(token));
  }
}

function secret(): string {
  return randomBytes(24).toString("base64url");
}
