import type { HttpBindings } from "@hono/node-server";
import type { Caller } from "../../core/call.ts";
import { quote } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Directory } from "../../team/access/directory.ts";
import { InvalidJwt, type OpenIdProvider, ProviderDown } from "../../team/access/openid.ts";
import type { Tokens } from "../../team/access/tokens.ts";
import { HttpRefusal } from "./refusals.ts";

const DATABASE_WAIT_MS = 5000;
const STALE_AFTER_MS = 1000;
const JWT = /^[\w-]+\.[\w-]+\.[\w-]*$/;

/** What a route behind the token check can read from its context. */
export interface TeamEnv {
  Bindings: HttpBindings;
  Variables: { caller: Caller; admission: Admission; json(mostBytes: number): Promise<unknown> };
}

type LookUp = () => Promise<Caller | undefined>;

export function bearerIn(authorization: string | undefined): string | undefined {
  return /^Bearer +(\S+)$/i.exec(authorization ?? "")?.[1];
}

/** Turns a bearer token, ours or a provider's, into a caller. */
export class Authenticator {
  constructor(
    private readonly tokens: Tokens,
    private readonly directory: Directory,
    private readonly provider: OpenIdProvider | undefined,
  ) {}

  async admit(token: string | undefined): Promise<Admission> {
    if (!token) {
      throw new HttpRefusal(
        "no_token",
        "This server needs a token.",
        "Send `Authorization: Bearer TOKEN`. The operator makes one with `sessionwell token create`.",
      );
    }
    const person = JWT.test(token) ? await this.provider?.personIn(token).catch(refuseJwt) : undefined;
    const lookUp = () =>
      fromDatabase(
        person ? this.directory.callerNamed(person.name, person.readOnly) : this.tokens.callerOf(token),
      );
    const caller = await lookUp();
    if (caller) return new Admission(caller, lookUp);
    throw person ? noWorkspace(person.name) : badToken();
  }
}

/** A request's right to be served, which can be taken away while it lasts. */
export class Admission {
  private checkedAt = performance.now();
  private isWithdrawn = false;

  constructor(
    readonly caller: Caller,
    private readonly lookUp: LookUp,
  ) {}

  /**
   * Whether the token is still valid. An outage is no revocation, since the answer may be the only news of the
   * call's work.
   */
  async holds(): Promise<boolean> {
    this.checkedAt = performance.now();
    const now = await this.lookUp().catch(() => this.caller);
    const isKept = ({ id }: { id: string }) => now?.workspaces.some((workspace) => workspace.id === id);
    if (!this.caller.workspaces.every(isKept)) this.isWithdrawn = true;
    return !this.isWithdrawn;
  }

  /** Checks the token again after a wait. Most requests are over too soon to pay for a second look. */
  async confirm(): Promise<void> {
    if (performance.now() - this.checkedAt > STALE_AFTER_MS) await this.holds();
    if (this.isWithdrawn) throw badToken();
  }
}

async function fromDatabase<T>(query: Promise<T>): Promise<T> {
  const answer = await within(
    DATABASE_WAIT_MS,
    query.then((value) => ({ value })),
  ).catch(() => undefined);
  if (answer) return answer.value;
  throw new HttpRefusal(
    "database_down",
    "The database is not answering, so the token could not be checked. Nothing was done.",
    "Try again shortly, with the same token. Sessions and their runs are not affected.",
  );
}

function badToken(): HttpRefusal {
  return new HttpRefusal(
    "bad_token",
    "The token is unknown, has expired or was revoked.",
    "Ask the operator for a new one, from `sessionwell token create`.",
  );
}

function noWorkspace(name: string): HttpRefusal {
  return new HttpRefusal(
    "no_workspace",
    `${quote(name)} is a member of no workspace here.`,
    "Ask the operator to run `sessionwell workspace add WORKSPACE --user NAME`.",
  );
}

function refuseJwt(error: unknown): never {
  if (error instanceof InvalidJwt)
    throw new HttpRefusal(
      "bad_token",
      `The JWT is refused: ${error.message}.`,
      "Sign in to the provider again.",
    );
  if (!(error instanceof ProviderDown)) throw error;
  throw new HttpRefusal(
    "provider_down",
    `The OpenID provider cannot be used: ${error.message}.`,
    "Try again shortly. If it lasts, the operator should check SESSIONWELL_OIDC_ISSUER.",
  );
}
