import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";

export const AUDIENCE = "sessionwell-under-test";

/** An OpenID provider on loopback: discovery, keys, and a token endpoint that signs `clientClaims`. */
export class Issuer {
  static async start() {
    const issuer = new Issuer();
    await issuer.rotate("RS256");
    await once(issuer.server.listen(0, "127.0.0.1"), "listening");
    issuer.url = `http://127.0.0.1:${issuer.server.address().port}`;
    return issuer;
  }

  constructor() {
    this.isDown = false;
    this.server = createServer(async (request, response) => {
      const body = this.isDown ? undefined : await this.answer(request.url);
      response.writeHead(body ? 200 : this.isDown ? 500 : 404, { "content-type": "application/json" });
      response.end(JSON.stringify(body ?? {}));
    });
  }

  async answer(path) {
    if (path === "/keys") return { keys: [{ ...(await exportJWK(this.key.publicKey)), ...this.key.header }] };
    if (path === "/token") return { token_type: "Bearer", access_token: await this.sign(this.clientClaims) };
    if (path !== "/.well-known/openid-configuration") return undefined;
    return {
      issuer: this.claimsToBe ?? this.url,
      jwks_uri: `${this.url}/keys`,
      authorization_endpoint: `${this.url}/authorize`,
      token_endpoint: `${this.url}/token`,
      response_types_supported: ["code"],
      subject_types_supported: ["public"],
      id_token_signing_alg_values_supported: ["RS256"],
    };
  }

  /** The old key is no longer published. */
  async rotate(alg) {
    this.key = { ...(await generateKeyPair(alg)), header: { alg, kid: randomUUID() } };
  }

  sign(claims, { header, privateKey } = this.key) {
    const usual = { iss: this.url, aud: AUDIENCE, exp: Math.floor(Date.now() / 1000) + 300 };
    return new SignJWT({ ...usual, ...claims }).setProtectedHeader(header).sign(privateKey);
  }
}
