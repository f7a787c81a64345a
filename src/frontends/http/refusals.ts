import type { ContentfulStatusCode } from "hono/utils/http-status";
import { asRefusal, Refusal, type RefusalCode } from "../../core/errors.ts";

/** Why a request was turned away before it reached a tool. These are also the labels of a metric. */
export const REASONS = {
  address: [403, "permission_denied"],
  no_token: [401, "permission_denied"],
  bad_token: [401, "permission_denied"],
  no_workspace: [403, "permission_denied"],
  no_route: [404, "not_found"],
  bad_body: [400, "validation"],
  too_large: [413, "validation"],
  too_much_at_once: [429, "resource_exhausted"],
  database_down: [503, "dependency_missing"],
  nats_down: [503, "dependency_missing"],
  provider_down: [503, "dependency_missing"],
  draining: [503, "dependency_missing"],
} as const satisfies Record<string, [ContentfulStatusCode, RefusalCode]>;

export type Reason = keyof typeof REASONS;

const STATUSES: Partial<Record<RefusalCode, ContentfulStatusCode>> = {
  validation: 400,
  workspace_required: 400,
  permission_denied: 403,
  not_found: 404,
  conflict: 409,
  secret_detected: 422,
  resource_exhausted: 429,
  dependency_missing: 503,
  timeout: 503,
};
const RETRY_AFTER_SECONDS = 2;

export class HttpRefusal extends Refusal {
  constructor(
    readonly reason: Reason,
    message: string,
    remedy: string,
  ) {
    super(REASONS[reason][1], message, remedy);
  }
}

export function refusalResponse(error: unknown): Response {
  const { code, message, remedy, details } = asRefusal(error);
  const status = error instanceof HttpRefusal ? REASONS[error.reason][0] : (STATUSES[code] ?? 500);
  const headers = new Headers({ "Cache-Control": "no-store" });
  if (status === 429 || status === 503)
    headers.set("Retry-After", String(details.retry_after_seconds ?? RETRY_AFTER_SECONDS));
  return Response.json({ ok: false, code, error: message, remedy, ...details }, { status, headers });
}
