import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { lazy } from "../../core/timing.ts";
import { isSecureUrl, type OpenIdSettings } from "../settings.ts";
import { readsOnly } from "./scopes.ts";

// Only public-key algorithms: with a shared-secret one, whoever can read the provider's public key could sign.
const ALGORITHMS = [
  ...["RS", "PS", "ES"].flatMap((family) => [256, 384, 512].map((bits) => `${family}${bits}`)),
  ...["EdDSA", "Ed25519"],
];
const CLOCK_SKEW_SECONDS = 5;
const PROVIDER_WAIT_MS = 5000;
// An unknown key makes us ask the provider again, but no more often than this.
const ASK_AGAIN_AFTER_MS = 1000;

/** A refused JWT. The message is ours, and quotes nothing of the token. */
export class InvalidJwt extends Error {}
export class ProviderDown extends Error {}

/** Checks the JWTs of one OpenID provider. The provider is not contacted until the first JWT arrives. */
export class OpenIdProvider {
  private readonly keys = lazy(() => this.discoverKeys());

  constructor(private readonly settings: OpenIdSettings) {}

  /** The person whom the token stands for, and whether the token may only read. */
  async personIn(jwt: string): Promise<{ name: string; readOnly: boolean }> {
    const { claim, writeScope } = this.settings;
    const claims = await this.verify(jwt);
    const name = claims[claim];
    if (typeof name !== "string" || !/^\P{Cc}+$/u.test(name))
      throw new InvalidJwt(`its "${claim}" is not a name`);
    if (claim === "email" && String(claims.email_verified) === "false")
      throw new InvalidJwt("its email address is not verified");
    return { name, readOnly: readsOnly(claims, writeScope) };
  }

  private async verify(jwt: string): Promise<JWTPayload> {
    const { issuer, audience } = this.settings;
    const checks = { issuer, audience, algorithms: ALGORITHMS, clockTolerance: CLOCK_SKEW_SECONDS };
    try {
      return (await jwtVerify(jwt, this.keyFor, { ...checks, requiredClaims: ["exp"] })).payload;
    } catch (error) {
      throw error instanceof ProviderDown ? error : new InvalidJwt(faultIn(error));
    }
  }

  private readonly keyFor: JWTVerifyGetKey = async (header, token) => {
    try {
      return await (await this.keys())(header, token);
    } catch (error) {
      const isTheTokens = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys].some(
        (kind) => error instanceof kind,
      );
      if (isTheTokens || error instanceof ProviderDown) throw error;
      throw new ProviderDown("its keys could not be fetched");
    }
  };

  private async discoverKeys(): Promise<JWTVerifyGetKey> {
    const { issuer } = this.settings;
    const response = await fetch(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`, {
      redirect: "error",
      signal: AbortSignal.timeout(PROVIDER_WAIT_MS),
    });
    if (!response.ok) throw new ProviderDown(`its configuration answered with ${response.status}`);
    const found = (await response.json()) as { issuer?: string; jwks_uri: string };
    if (found.issuer !== issuer)
      throw new ProviderDown("its configuration names another issuer than SESSIONWELL_OIDC_ISSUER does");
    const url = new URL(found.jwks_uri);
    if (!isSecureUrl(url)) throw new ProviderDown("its keys are not served over https");
    return createRemoteJWKSet(url, {
      timeoutDuration: PROVIDER_WAIT_MS,
      cooldownDuration: ASK_AGAIN_AFTER_MS,
    });
  }
}

function faultIn(error: unknown): string {
  if (error instanceof errors.JWTExpired) return "it has expired";
  if (error instanceof errors.JWTClaimValidationFailed) return `its "${error.claim}" is missing or wrong`;
  return "it is not signed with one of the provider's public keys";
}
