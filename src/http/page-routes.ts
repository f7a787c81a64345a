import { readFileSync } from "node:fs";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { secureHeaders } from "hono/secure-headers";
import type { App } from "../app.ts";
import { bundled } from "../core/bundled.ts";
import type { RefusalCode } from "../core/errors.ts";
import { KB } from "../core/text.ts";
import type { Result } from "../core/tool.ts";
import type { PageAccess } from "./page-access.ts";
import { PAGE_TOOLS } from "./page-tools.ts";

const LARGEST_REQUEST = 64 * KB;
const NEW_LINK = "Press Enter where `sessionwell open` is running, or run it again, for a new link.";
const FILES = [
  ["/", "index.html", "text/html"],
  ["/main.js", "main.js", "text/javascript"],
  ["/main.css", "main.css", "text/css"],
  ["/icon.svg", "icon.svg", "image/svg+xml"],
] as const;

const HEADERS = secureHeaders({
  strictTransportSecurity: false,
  xFrameOptions: "DENY",
  // The preview of a session's HTML file inherits this, and so loads nothing either.
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: ["'self'"],
    styleSrc: ["'self'", "'unsafe-inline'"],
    imgSrc: ["'self'", "data:"],
    connectSrc: ["'self'"],
    baseUri: ["'none'"],
    formAction: ["'none'"],
    frameAncestors: ["'none'"],
  },
});

/** The page's files, and its way to the dispatcher. `hosts` are the names that it may be reached by. */
export function pageRoutes({ dispatcher, caller }: App, access: PageAccess, hosts: () => string[]): Hono {
  const routes = new Hono();
  routes.use(HEADERS, async (context, next) => {
    const [host = "", origin] = [context.req.header("host"), context.req.header("origin")];
    context.header("Cache-Control", "no-store");
    // Another site can point its own name at this address, or call it from the person's browser.
    if (hosts().includes(host) && (origin === undefined || origin === `http://${host}`)) return next();
    return refuse(context, 403, "permission_denied", "That Host or Origin is not this page's.", NEW_LINK);
  });
  for (const [path, name, type] of FILES) {
    const content = readFileSync(bundled(`page/${name}`), "utf8");
    routes.get(path, (context) => context.body(content, 200, { "Content-Type": `${type}; charset=utf-8` }));
  }
  routes.use(
    "/api/*",
    bodyLimit({
      maxSize: LARGEST_REQUEST,
      onError: (context) => refuse(context, 413, "validation", "The request is over 64 KB.", "Send less."),
    }),
  );
  routes.post("/api/enter", async (context) => {
    const token = access.redeem(String((await objectIn(context))?.code));
    return token
      ? context.json({ ok: true, token })
      : refuse(context, 401, "permission_denied", "This link has been used, or has expired.", NEW_LINK);
  });
  routes.post("/api/tools/:name", async (context) => {
    if (!access.admits(context.req.header("authorization")?.replace(/^Bearer /, "") ?? ""))
      return refuse(context, 401, "permission_denied", "This browser has not been let in.", NEW_LINK);
    const [offered, given] = [PAGE_TOOLS.get(context.req.param("name")), await objectIn(context)];
    if (!offered)
      return refuse(context, 404, "not_found", "The page has no such tool.", "Use `sessionwell call`.");
    if (!given)
      return refuse(
        context,
        400,
        "validation",
        "The body is not a JSON object.",
        "Send the arguments as one.",
      );
    const { result, pictures, refused } = await dispatcher.dispatch({
      tool: offered.tool,
      arguments: { ...given, ...offered.fixed },
      caller,
      via: "page",
      opensConversation: false,
    });
    return context.json(pictures.length > 0 ? { ...result, pictures } : result, refused ? 422 : 200);
  });
  return routes;
}

async function objectIn(context: Context): Promise<Result | undefined> {
  const body: unknown = await context.req.json().catch(() => undefined);
  return typeof body === "object" && body !== null && !Array.isArray(body) ? (body as Result) : undefined;
}

function refuse(
  context: Context,
  status: 400 | 401 | 403 | 404 | 413,
  code: RefusalCode,
  error: string,
  remedy: string,
): Response {
  return context.json({ ok: false, code, error, remedy }, status);
}
