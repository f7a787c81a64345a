/**
 * What all code may read of the system. Landlock and Seatbelt let code see a file that it may not open, and many
 * programs that do without an absent file give up on a refused one. So each such file needs an entry.
 */

const below = (folders: string[], names: string) =>
  folders.flatMap((folder) => names.split(/\s+/).map((name) => `${folder}/${name}`));

/** Patterns for single entries of /etc: as root, code could read the whole of it, the password hashes too. */
export const ETC = [
  "alternatives group ld.so.cache ld.so.conf ld.so.conf.d locale.alias localtime passwd timezone",
  "gai.conf host.conf hosts nsswitch.conf protocols resolv.conf services",
  "os-release lsb-release fonts matplotlibrc java* perl php R",
  // Every list that Python's mimetypes knows. openpyxl has it read them on import.
  "mime.types apache/mime.types apache2/mime.types httpd/mime.types httpd/conf/mime.types",
  "ca-certificates pki/ca-trust pki/tls/certs pki/tls/cert.pem ssl/ca-bundle.pem ssl/cert.pem ssl/certs",
  "ssl/openssl.cnf pki/tls/openssl.cnf pki/tls/openssl.d crypto-policies",
].flatMap((line) => line.split(" "));

/** Node does not start without its OpenSSL's settings. The folder's `private` holds keys. */
const OPENSSL_FILES = "openssl.cnf cert.pem certs";

const HOMEBREW = ["/opt/homebrew", "/home/linuxbrew/.linuxbrew"];

export const SYSTEM = [
  ...["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/var/cache/fontconfig"],
  "/sys/devices/system/cpu",
  // A keg loads other kegs' libraries through `opt`. The rest of `etc`, and `var`, hold services' passwords and data.
  ...below(HOMEBREW, "Cellar Frameworks bin include lib opt share etc/ca-certificates etc/fonts"),
  ...below(below(HOMEBREW, "etc/openssl@3"), OPENSSL_FILES),
  // MacPorts.
  ...below(["/opt/local"], "Library bin include lib libexec share"),
  ...below(["/opt/local/etc/openssl"], OPENSSL_FILES),
  ...below(["/System"], "Library Cryptexes Volumes/Preboot/Cryptexes iOSSupport"),
  ...below(["/Library"], "Apple Developer Fonts Frameworks Java Perl Ruby Preferences/Logging"),
  ...below(["/var/db"], "timezone DarwinDirectory/local/recordStore.data"),
  // Apple's git, cc, make and python3 hand over to the selected Xcode, which checks that its licence was accepted.
  ...["/Applications/Xcode.app", "/var/db/xcode_select_link/..", "/var/select/developer_dir/.."],
  "/Library/Preferences/com.apple.dt.Xcode.plist",
];

/** Where macOS and its apps keep logins and messages. A grant opens one only by its own name. */
export function closedStores(userHome: string): string[] {
  const inLibrary = [
    ...["Keychains", "Accounts", "Cookies", "HTTPStorages", "Safari", "WebKit", "Mail", "Messages"],
    ...["Application Support", "Containers", "Group Containers", "Preferences"],
  ];
  return [
    ...inLibrary.map((name) => `${userHome}/Library/${name}`),
    "/Library/Keychains",
    // Homebrew's databases, on a Mac with an Intel processor.
    "/usr/local/var",
  ];
}

/** Where command-line tools keep logins in the home folder. A grant above one opens it, so the person is told. */
export const LOGINS_IN_HOME =
  `.ssh .gnupg .aws .azure .kube .docker .config/gh .config/gcloud .netrc .git-credentials
  .npmrc .pypirc .pgpass .cargo/credentials.toml .claude.json`.split(/\s+/);
