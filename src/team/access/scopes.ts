import type { JWTPayload } from "jose";
import type { OpenIdSettings } from "../settings.ts";

const READ = /^sessionwell[.:]read$/;
const WRITE = /^sessionwell[.:]write$/;
/** The path of an issuer of Microsoft Entra's v2.0 tokens, in any of its clouds. */
const ENTRA_PATH = /^\/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\/v2\.0$/i;
/** The standard scope that releases each claim. */
const SCOPE_OF_CLAIM: Partial<Record<string, string>> = {
  email: "email",
  name: "profile",
  nickname: "profile",
  preferred_username: "profile",
  phone_number: "phone",
};

/** What a client is told to ask for. A provider may refuse a scope that it does not know, so a default invents none. */
export function scopesToAsk(
  { issuer, claim, scopes, writeScope }: OpenIdSettings,
  resource: string,
): string[] {
  if (scopes) return scopes;
  // Entra wants a scope that begins with the resource. `.default` stands for all that the client was granted.
  if (ENTRA_PATH.test(new URL(issuer).pathname)) return [`${resource}/.default`];
  return ["openid", SCOPE_OF_CLAIM[claim], writeScope].filter((scope) => scope !== undefined);
}

/** Whether a JWT may only read. Its scopes and its roles can each take writing away, and neither gives it back. */
export function readsOnly(claims: JWTPayload, writeScope: string | undefined): boolean {
  const scopes = namesIn(claims.scope, claims.scp);
  if (writeScope && !scopes.includes(writeScope) && !scopes.includes(shortName(writeScope))) return true;
  const writes = (name: string) => WRITE.test(name) || (writeScope && name === shortName(writeScope));
  return [scopes, rolesIn(claims)]
    .map((list) => list.map(shortName))
    .some((names) => names.some((name) => READ.test(name)) && !names.some(writes));
}

/** Entra has `roles` and Auth0 `permissions`. Keycloak has the realm's roles, and those of each client. */
function rolesIn({ roles, permissions, realm_access, resource_access }: JWTPayload): string[] {
  const holders = [realm_access, ...Object.values(resource_access ?? {})];
  return namesIn(roles, permissions, ...holders.map((holder) => holder?.roles));
}

/** Providers write a list as an array, or as one text with spaces. */
function namesIn(...claims: unknown[]): string[] {
  return claims.flat().flatMap((list) => (typeof list === "string" ? list.split(" ") : []));
}

/** A scope is asked for with its resource in front, which Entra leaves out of the JWT and others keep. */
function shortName(scope: string): string {
  return scope.slice(scope.lastIndexOf("/") + 1);
}
