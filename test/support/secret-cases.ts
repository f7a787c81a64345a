/** Model-written cases. Values are drawn at run time, so that no file holds what looks like a credential. */
export interface Case {
  name: string;
  text: string;
  value: string;
}

const DIGITS = "0123456789";
const LOWER = "abcdefghijklmnopqrstuvwxyz";
const UPPER = LOWER.toUpperCase();

function drawing(seed: number) {
  let state = Math.imul(seed, 0x9e3779b9);
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
  const from = (set: string) => (length: number) =>
    Array.from({ length }, () => set[Math.floor(next() * set.length)]).join("");
  const [mixed, hex, digits] = [from(DIGITS + LOWER + UPPER), from(`${DIGITS}abcdef`), from(DIGITS)];
  return {
    mixed,
    hex,
    digits,
    lower: from(DIGITS + LOWER),
    upper: from(DIGITS + UPPER),
    uuid: () => [8, 4, 4, 4, 12].map(hex).join("-"),
    password: () => `Winter${digits(3)}#${from(LOWER)(2)}`,
  };
}

/** Each row is a name, a text with `§` for the value, and the value. */
function cases(rows: [string, string, string?][]): Case[] {
  return rows.map(([name, text, value = ""]) => ({ name, value, text: text.replace("§", () => value) }));
}

const edge = (side: string, label: string) => `-----${side} ${label} KEY-----`;

export function secretCases(seed: number): Case[] {
  const { mixed, hex, digits, lower, upper, uuid, password } = drawing(seed);
  const bare = "I tried § and it worked.";
  return cases([
    ["Linear", bare, `lin_api_${mixed(40)}`],
    ["Docker Hub", bare, `dckr_pat_${mixed(27)}`],
    ["PlanetScale", bare, `pscale_tkn_${mixed(43)}`],
    ["Netlify", bare, `nfp_${mixed(36)}`],
    ["Figma", bare, `figd_${mixed(40)}`],
    ["Sentry", bare, `sntryu_${hex(64)}`],
    ["Airtable", bare, `pat${mixed(14)}.${hex(64)}`],
    ["Resend", bare, `re_${mixed(8)}_${mixed(24)}`],
    ["LangSmith", bare, `lsv2_pt_${hex(32)}_${hex(10)}`],
    ["Terraform", bare, `${mixed(14)}.atlasv1.${mixed(67)}`],
    ["NVIDIA", bare, `nvapi-${mixed(64)}`],
    ["cut key", `${edge("BEGIN", "EC PRIVATE")}\n§`, `${mixed(64)}\n${mixed(30)}`],
    ["key without top", `§\n${edge("END", "PRIVATE")}`, `${mixed(64)}\n${mixed(64)}\n${mixed(8)}`],
    ["Redis URL", "redis://:§@cache:6379/0", password()],
    ["JDBC", "jdbc:sqlserver://db;user=sa;password=§;encrypt=true", password()],
    ["Go DSN", "app:§@tcp(db:3306)/shop", mixed(14)],
    ["Sentry DSN", "https://§@errors.test/4", hex(32)],
    ["query", "GET /v1/geo?q=Oslo&access_token=§&lang=en", mixed(32)],
    ["SAS", "https://files.test/a?sv=2024&sig=§", `${mixed(43)}%3D`],
    ["chat hook", "https://chat.test/hooks/§", lower(26)],
    ["key header", "-H 'X-Api-Key: §'", uuid()],
    ["Basic", "Proxy-Authorization: Basic §", btoa(`bob:${password()}`)],
    ["Set-Cookie", "Set-Cookie: sid=§; Path=/; HttpOnly", mixed(32)],
    ["redis-cli", "redis-cli -h cache -a § ping", password()],
    ["docker login", "docker login -u ci -p § registry.test", mixed(16)],
    ["long flag", "kubectl get pods --token §", mixed(30)],
    ["keytool", "keytool -list -storepass §", password()],
    ["sudo", "echo '§' | sudo -S reboot", password()],
    ["aws configure", "aws configure set aws_secret_access_key §", mixed(40)],
    ["gh secret", "gh secret set DEPLOY_TOKEN --body §", mixed(32)],
    ["netrc", "machine ftp.test login bob password §", password()],
    ["pgpass", "db.test:5432:shop:app:§", mixed(16)],
    ["npmrc", "//registry.test/:_authToken=§", uuid()],
    ["XML", "<server><password>§</password></server>", password()],
    ["XML attribute", '<add key="ApiSecret" value="§" />', mixed(24)],
    ["TOML", 'client_secret = "§"', mixed(28)],
    ["escaped JSON", '{\\"password\\":\\"§\\"}', password()],
    ["Kubernetes", "- name: DB_PASSWORD\n  value: §", password()],
    ["PHP", "define('DB_PASSWORD', '§');", password()],
    ["fallback", 'const key = process.env.API_KEY || "§";', mixed(32)],
    ["Python tuple", 'requests.get(url, auth=("bob", "§"))', password()],
    ["SQL", "CREATE ROLE app WITH LOGIN PASSWORD '§';", password()],
    ["WireGuard", "PrivateKey = §", `${mixed(43)}=`],
    ["changed", "I changed the wifi password to § yesterday.", password()],
    ["value first", "Use § as the password.", password()],
    ["German", "Das Passwort lautet §.", password()],
    ["call", "smtp.login('bob', '§')", password()],
    ["PowerShell", "ConvertTo-SecureString '§' -AsPlainText", password()],
    ["PIN", "The PIN is §.", digits(6)],
    ["licence", "Our license key is §", [5, 5, 5, 5, 5].map(upper).join("-")],
  ]);
}

export function harmlessCases(seed: number): Case[] {
  const { mixed, hex, digits, lower, upper, uuid } = drawing(seed);
  return cases([
    ["session id", "token: §", `ses_${lower(16)}`],
    ["run id", "key=§", `run_${lower(32)}`],
    ["claude.ai id", "https://claude.ai/code/§", `session_01${mixed(22)}`],
    ["message id", "See §.", `msg_01${mixed(22)}`],
    ["checkout id", "See §.", `cs_test_${mixed(58)}`],
    ["publishable", "STRIPE_PUBLISHABLE_KEY=§", `pk_live_${mixed(40)}`],
    ["idempotency", "Idempotency-Key: §", uuid()],
    ["React key", '<li key="§">', uuid()],
    ["cache key", "key: §", `linux-node-${hex(40)}`],
    ["page token", '"nextPageToken": "§"', mixed(30)],
    ["key id", "KMS_KEY_ID=§", uuid()],
    ["pod", "kubectl logs §", `api-${hex(10)}-${lower(5)}`],
    ["document", "https://docs.test/d/§/edit", mixed(44)],
    ["fingerprint", "The key fingerprint is SHA256:§", mixed(43)],
    ["contract", "The token is at §", `0x${hex(40)}`],
    ["fix commit", "Moved the token check to §", hex(40)],
    ["certificate", "-----BEGIN CERTIFICATE-----\n§", mixed(64)],
    ["data URL", "data:image/png;base64,§", mixed(200)],
    ["ticket", "The password bug is §.", `AUTH-${digits(4)}`],
    ["issue key", 'projectKey: "§"', upper(4)],
    ["type", "function login(user: string, password: string): Promise<Token>"],
    ["byte type", "secret: Uint8Array; password: Option<String>"],
    ["call", "password = getpass.getpass()"],
    ["member", "{ password: req.body.password, token: ctx.oauth2Token }"],
    ["schema", "password: z.string().min(8),"],
    ["comparison", 'if (password === "") return;'],
    ["Actions", `token: $\{{ secrets.GITHUB_TOKEN }}`],
    ["Terraform", "password = var.db_password"],
    ["substitution", "export TOKEN=$(cat ~/.token)"],
    ["file", "DB_PASSWORD_FILE=/run/secrets/db"],
    ["folder", "PWD=/home/bob/app2"],
    ["label", '"password": "Enter your password"'],
    ["input", '<input type="password" autocomplete="current-password">'],
    ["algorithm", "The password is hashed with argon2id, the token is base64url-encoded."],
    ["policy", "The password must be 12+ characters."],
    ["prompting flag", "mysql -u root -p shop2024"],
    ["stdin flag", "docker login --password-stdin registry.test"],
    ["ssh port", "ssh -p 2222 bob@host.test"],
    ["fetch", 'fetch(url, { credentials: "include" })'],
    ["usage", '"input_tokens": 123456, "eos_token": "<|endoftext|>"'],
    ["branch", "feature/password-reset-v2"],
    ["test count", "pass=12 fail=0, 14 passed in 0.31s"],
    ["sign-in", "Log in with Google and OAuth2."],
    ["theme cookie", "Cookie: theme=dark; lang=en-US"],
  ]);
}
