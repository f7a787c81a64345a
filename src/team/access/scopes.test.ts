import { expect, test } from "vitest";
import { settingReader } from "../../core/settings/sources.ts";
import { readServeSettings } from "../settings.ts";
import { readsOnly, scopesToAsk } from "./scopes.ts";

const RESOURCE = "https://well.example.com/mcp";
const ENTRA = "https://login.microsoftonline.com/aaaabbbb-0000-cccc-1111-dddd2222eeee/v2.0";

function asked(flags) {
  const given = { oidc_issuer: "https://id.example.com", oidc_audience: RESOURCE, ...flags };
  return scopesToAsk(readServeSettings(settingReader(given, {}, "/no/config.json", [])).openId, RESOURCE);
}

test.for([
  [{}, ["openid"]],
  [{ oidc_claim: "preferred_username", oidc_write_scope: "run" }, ["openid", "profile", "run"]],
  [{ oidc_issuer: ENTRA, oidc_claim: "email" }, [`${RESOURCE}/.default`]],
  [{ oidc_issuer: ENTRA, oidc_scopes: " api://a/b, offline_access b" }, ["api://a/b", "offline_access", "b"]],
])("with %o, a client asks for %o", ([flags, scopes]) => {
  expect(asked(flags)).toEqual(scopes);
});

test.for([
  { oidc_scopes: 'a"b' },
  { oidc_write_scope: "a\r\nb:c" },
  { oidc_scopes: " , " },
  { oidc_write_scope: "a b" },
])("%o is refused", (flags) => {
  expect(() => asked(flags)).toThrow(/^--oidc-.* but .*scope/);
});

test.for([
  [{}, undefined, false],
  [{ scope: "openid read other.read", scp: 7, roles: [null] }, undefined, false],
  [{ scope: "openid sessionwell.read" }, undefined, true],
  [{ scp: ["sessionwell:read"] }, undefined, true],
  [{ scope: `${RESOURCE}/sessionwell.read` }, undefined, true],
  [{ scp: "sessionwell.read sessionwell.write" }, undefined, false],
  [{ scp: "sessionwell.write", roles: ["sessionwell.read"] }, undefined, true],
  [{ scp: "sessionwell.read", roles: ["sessionwell.write"] }, undefined, true],
  [{ scope: "openid", permissions: ["sessionwell:read"] }, undefined, true],
  [{ realm_access: { roles: ["offline_access", "sessionwell.read"] } }, undefined, true],
  [{ resource_access: { account: null, well: { roles: ["sessionwell.read"] } } }, undefined, true],
  [{ realm_access: { roles: ["sessionwell.read"] }, roles: ["sessionwell.write"] }, undefined, false],
  [{ realm_access: "odd", resource_access: 7 }, undefined, false],
  [{}, "run", true],
  [{ scope: "sessionwell.write other/run", roles: ["run"] }, "run", true],
  [{ scope: "sessionwell.read run" }, "run", false],
  [{ scp: "run" }, `${RESOURCE}/run`, false],
])("a JWT with %o, where writing takes %s, is read-only: %s", ([claims, writeScope, expected]) => {
  expect(readsOnly(claims, writeScope)).toBe(expected);
});
