import { errnoOf, Refusal } from "../../core/errors.ts";

const BAD_CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY/;

function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } } | null)?.$metadata?.httpStatusCode;
}

export function isMissingKey(error: unknown): boolean {
  return nameOf(error) === "NoSuchKey";
}

/** Only an error's name is passed on. A server's own words can repeat the key's id and the session token. */
export function explain(error: unknown, url: string): Refusal {
  if (error instanceof Refusal) return error;
  const [name, status = 0, errno = ""] = [nameOf(error), statusOf(error), errnoOf(error)];
  const misconfigured = (fault: string, remedy: string) =>
    new Refusal("dependency_missing", `S3, at ${url}, ${fault}.`, `Ask the operator to ${remedy}.`);
  if (name === "NoSuchBucket")
    return misconfigured("has no such bucket", "create it, or to correct SESSIONWELL_S3_URL");
  if (name === "CredentialsProviderError" || name === "TokenProviderError")
    return misconfigured(
      "needs keys, and none were found",
      "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    );
  if (status === 401 || status === 403 || /Token$/.test(name)) {
    return misconfigured(
      `refused this machine's keys (${name})`,
      "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and that they may get, put, delete and list there",
    );
  }
  if (BAD_CERTIFICATE.test(errno))
    return misconfigured(
      `has a certificate that is not trusted (${errno})`,
      "name its authority in AWS_CA_BUNDLE",
    );
  if (
    (status >= 300 && status < 500 && status !== 429 && name !== "RequestTimeout") ||
    /EPROTO|INVALID_URL/.test(errno)
  )
    return misconfigured(`refused the request (${errno || name})`, "check AWS_ENDPOINT_URL and AWS_REGION");
  const reason = errno || (/Timeout|Abort/.test(name) ? "it does not answer" : name);
  return new Refusal(
    "dependency_missing",
    `S3, at ${url}, cannot be reached (${reason}).`,
    "Try again shortly. If it lasts, ask the operator to check the S3 server and AWS_ENDPOINT_URL.",
  );
}

function nameOf(error: unknown): string {
  return error instanceof Error && /^\w{1,60}$/.test(error.name) ? error.name : "an unknown error";
}
