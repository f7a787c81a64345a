import { randomBytes } from "node:crypto";
import type { CompiledQuery } from "kysely";
import type { Caller } from "../../core/call.ts";
import { Refusal } from "../../core/errors.ts";
import { newId, sha256 } from "../../core/ids.ts";
import { isPostgres } from "../../infra/db/dialect.ts";
import { checkRecords, durably } from "../../infra/db/records/checks.ts";
import type { Database } from "../../infra/db/schema.ts";
import { auditAccess } from "./audit.ts";
import { callerFrom, checkAccess, checkedName, enrol, workspaceIdOf } from "./directory.ts";

/** The prefix tells a token from a JWT, and lets a secret scanner recognise it. */
const TOKEN_PREFIX = "swell_";

export interface TokenRequest {
  user: string;
  /** Workspace ids or names. The first is the primary. */
  workspaces: [string, ...string[]];
  readOnly?: boolean | undefined;
  expiresAt?: string | undefined;
  label?: string | undefined;
}

export interface ListedToken {
  token_id: string;
  user: string;
  workspace_ids: string[];
  label: string | null;
  read_only: boolean;
  state: "active" | "expired" | "revoked";
  created_at: string;
  expires_at: string | null;
}

/** The team's access tokens. Only hashes are stored: a token has 256 random bits, so it needs no salt or stretching. */
export class Tokens {
  /** Every request looks a token up, and building that query takes longer than running it. */
  private readonly byHash: ReturnType<typeof compileLookUp>;

  constructor(private readonly db: Database) {
    this.byHash = compileLookUp(db);
  }

  /** Asks the database each time, which is what makes a revocation hold at once on every server. */
  async callerOf(token: string): Promise<Caller | undefined> {
    const query: typeof this.byHash = { ...this.byHash, parameters: [sha256(token)] };
    let { rows } = await this.db.executeQuery(query);
    if (rows[0] && !isPostgres(this.db)) {
      // An altered byte in SQLite's file must not undo a revocation.
      await checkRecords(this.db, "tokens", [rows[0].token_id]);
      ({ rows } = await this.db.executeQuery(query));
    }
    const [row] = rows;
    return row && stateOf(row) === "active" ? callerFrom(rows, row.user, row.read_only === 1) : undefined;
  }

  async create(request: TokenRequest): Promise<ListedToken & { token: string }> {
    const token = TOKEN_PREFIX + randomBytes(32).toString("hex");
    const token_id = newId("tok");
    const label = request.label === undefined ? null : checkedName("A token's label", request.label);
    await durably(this.db, async (tx) => {
      const [primary, ...others] = request.workspaces;
      const workspace_id = await workspaceIdOf(tx, primary);
      const ids = new Set([workspace_id]);
      for (const other of others) ids.add(await workspaceIdOf(tx, other));
      await tx
        .insertInto("tokens")
        .values({
          token_id,
          workspace_id,
          person_id: await enrol(tx, request.user, [workspace_id, ...[...ids].slice(1)]),
          hash: sha256(token),
          label,
          read_only: request.readOnly ? 1 : 0,
          created_at: new Date().toISOString(),
          expires_at: request.expiresAt ?? null,
        })
        .execute();
      await tx
        .insertInto("token_workspaces")
        .values([...ids].map((id, place) => ({ token_id, workspace_id: id, place })))
        .execute();
      await auditAccess(tx, ids, { action: "create_token", subject: token_id, detail: request.user.trim() });
    });
    return { ...(await this.find(token_id)), token };
  }

  async list(): Promise<ListedToken[]> {
    await checkAccess(this.db);
    const rows = await this.db
      .selectFrom("tokens")
      .innerJoin("people", "people.person_id", "tokens.person_id")
      .selectAll("tokens")
      .select("people.name as user")
      .orderBy("tokens.created_at")
      .execute();
    const places = await this.db.selectFrom("token_workspaces").selectAll().orderBy("place").execute();
    return rows.map((row) => {
      const { token_id, user, label, created_at, expires_at } = row;
      const workspace_ids = places.filter((one) => one.token_id === token_id).map((one) => one.workspace_id);
      const state = workspace_ids.length === 0 ? "revoked" : stateOf(row);
      return {
        token_id,
        user,
        workspace_ids,
        label,
        read_only: row.read_only === 1,
        state,
        created_at,
        expires_at,
      };
    });
  }

  /** Takes the token itself too, since whoever finds a leaked token does not know its id. */
  async revoke(idOrToken: string): Promise<ListedToken> {
    const given = idOrToken.trim();
    await checkAccess(this.db);
    const tokenId = await durably(this.db, async (tx) => {
      const row = await tx
        .updateTable("tokens")
        .set(({ fn, val }) => ({ revoked_at: fn.coalesce("revoked_at", val(new Date().toISOString())) }))
        .where((where) => where.or({ token_id: given, hash: sha256(given) }))
        .returning(["token_id", "workspace_id"])
        .executeTakeFirst();
      if (row) await auditAccess(tx, [row.workspace_id], { action: "revoke_token", subject: row.token_id });
      return row?.token_id;
    });
    return this.find(tokenId);
  }

  private async find(tokenId: string | undefined): Promise<ListedToken> {
    const token = (await this.list()).find(({ token_id }) => token_id === tokenId);
    if (token) return token;
    throw new Refusal("not_found", "There is no such token.", "`sessionwell token list` shows the ids.");
  }
}

interface Validity {
  expires_at: string | null;
  revoked_at: string | null;
}

type LookedUp = Parameters<typeof callerFrom>[0][number] &
  Validity & { token_id: string; user: string; read_only: 0 | 1 };

function compileLookUp(db: Database): CompiledQuery<LookedUp> {
  return db
    .selectFrom("tokens")
    .innerJoin("people", "people.person_id", "tokens.person_id")
    .innerJoin("token_workspaces", "token_workspaces.token_id", "tokens.token_id")
    .innerJoin("workspaces", "workspaces.workspace_id", "token_workspaces.workspace_id")
    .select([
      "tokens.token_id",
      "people.person_id",
      "people.name as user",
      "read_only",
      "expires_at",
      "revoked_at",
    ])
    .select(["workspaces.workspace_id", "workspaces.name", "parent_id"])
    .where("hash", "=", "")
    .orderBy("place")
    .compile();
}

function stateOf({ expires_at, revoked_at }: Validity): ListedToken["state"] {
  if (revoked_at !== null) return "revoked";
  return expires_at !== null && Date.parse(expires_at) <= Date.now() ? "expired" : "active";
}
