/**
 * Writes a policy as a Seatbelt profile. Of one operation's rules the last that matches decides, and a wildcard such as
 * `file-write*` is asked only if none does. So a rule and its exception must name their operations alike.
 */

import { dirname } from "node:path";
import { type Access, effectiveRules, type Policy, type Rule, ruleFinder } from "../policy/policy.ts";

const each = (filter: string, names: string) =>
  names
    .trim()
    .split(/\s+/)
    .map((name) => `(${filter} "${name}")`)
    .join(" ");
const services = (names: string) =>
  `(allow mach-lookup ${each("global-name", names.replace(/\S+/g, "com.apple.$&"))})`;

// Apple's system.sb is not imported, since it opens every sysctl, XPC services and the service that fetches certificates.
const CLOSED = [
  "(version 1)",
  "(deny default)",
  // `default` leaves these open. A clone or a hard link gives a closed file an open name.
  "(deny file-clone file-link)",
  // F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open only for reading.
  "(deny system-fcntl (fcntl-command 80 110))",
  // KERN_PROCARGS2 gives a process's environment to whoever has either its pidinfo or the sysctl.
  "(deny process-info*)",
  "(deny process-info-pidinfo)",
  // A program's own XPC services run outside its sandbox.
  '(deny mach-lookup (xpc-service-name-prefix ""))',
];

const PROCESSES = [
  // Only an open file can be mapped, and Rosetta maps translations that it is handed.
  "(allow process-fork process-exec file-map-executable)",
  // The loader aborts if it is refused its own pidinfo.
  ...["signal", "process-info*", "process-info-pidinfo"].map(
    (operation) => `(allow ${operation} (target self) (target same-sandbox))`,
  ),
  "(allow mach-priv-task-port (target same-sandbox))",
  // The launcher lists its children by number.
  "(allow process-info-listpids)",
  // multiprocessing's locks and shared memory.
  "(allow ipc-posix-sem ipc-posix-shm)",
];

const SYSCTLS = [
  // The processor, the system's version and limits, and the table of processes. The dots keep kern.procargs2 out.
  `(allow sysctl-read ${each(
    "sysctl-name-prefix",
    "hw. machdep.cpu. kern.os kern.max kern.sysv. kern.proc.all kern.proc.pid. kern.proc.pgrp. sysctl.proc_",
  )})`,
  `(allow sysctl-read ${each(
    "sysctl-name",
    `kern.argmax kern.bootargs kern.boottime kern.clockrate kern.hostname kern.iossupportversion kern.ipc.somaxconn
    kern.ngroups kern.secure_kernel kern.tcsm_available kern.tcsm_enable kern.usrstack64 kern.version kern.willshutdown
    machdep.ptrauth_enabled security.mac.lockdown_mode_state vm.loadavg vm.pagesize vm.swapusage`,
  )})`,
  // Node's os.networkInterfaces() throws without these, and dev servers call it as they start.
  '(allow sysctl-read (sysctl-name-prefix "net.routetable."))',
  // Java's question about the processor counts as a write, and V8 sets a flag of its own thread.
  `(allow sysctl-write ${each("sysctl-name", "kern.grade_cputype kern.tcsm_enable")})`,
];

// The keychain, the pasteboard, preferences, Launch Services and Apple events are in no list here.
const SERVICES = [
  // getpwuid and getgroups, and the folders that confstr names.
  services("system.opendirectoryd.libinfo system.opendirectoryd.membership bsd.dirhelper"),
  // The C library logs through these, and hears of a new time zone.
  services("logd system.logger system.notification_center"),
  // A dev server watches its folder.
  services("FSEvents"),
  // Runtimes ask to be told of the machine's sleep.
  services("PowerManagement.control"),
  '(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))',
  // The loader asks what it may open (2), the C library whether it has a container (67), and SQLite guards its files.
  ...[2, 67].map(
    (call) =>
      `(allow system-mac-syscall (require-all (mac-policy-name "Sandbox") (mac-syscall-number ${call})))`,
  ),
  '(allow system-mac-syscall (mac-policy-name "vnguard"))',
];

const TERMINAL = '(regex #"^/dev/ttys[0-9]+$")';
const DEVICES = [
  // realpath looks at each folder on its way, also at a closed one.
  "(allow file-read-metadata file-test-existence)",
  // The loader opens each folder from the root down to its shared cache, which lies in a cryptex.
  `(allow file-read-data ${each("literal", "/ /System /System/Volumes /System/Volumes/Preboot")})`,
  // ttyname lists /dev.
  `(allow file-read-data ${each("literal", "/dev /dev/random /dev/urandom /dev/autofs_nowait")})`,
  // /dev/fd gives only what the process holds already, and the sandbox has none of the person's terminals for /dev/tty.
  `(allow file-read-data file-write-data file-ioctl (subpath "/dev/fd") ${each(
    "literal",
    "/dev/null /dev/zero /dev/dtracehelper /dev/tty",
  )})`,
  // Only a terminal that the sandbox has made carries this extension, so the person's own cannot be opened.
  "(allow pseudo-tty)",
  `(allow file-read-data file-write* (literal "/dev/ptmx") (require-all ${TERMINAL} (extension "com.apple.sandbox.pty")))`,
  `(allow file-ioctl (literal "/dev/ptmx") ${TERMINAL})`,
  // Where a Unix socket may lie follows from the policy.
  "(allow system-socket (socket-domain AF_UNIX))",
];

const NETWORK = [
  // `network*` would open the host's Unix sockets too, such as Docker's and ssh-agent's.
  '(allow network-outbound (remote ip "*:*"))',
  '(allow network-bind network-inbound (local ip "*:*"))',
  // getaddrinfo asks the resolver, and then the kernel for the best source address.
  '(allow network-outbound (literal "/private/var/run/mDNSResponder") (control-name "com.apple.netsrc"))',
  "(allow system-socket (socket-domain AF_ROUTE) (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))",
  services("dnssd.service networkd SystemConfiguration.DNSConfiguration SystemConfiguration.configd"),
  // These check certificates for pip and Go. They fetch addresses that a certificate names, so they need the grant.
  services("trustd trustd.agent ocspd"),
];

// The driver's class differs from chip to chip, and the compiler of shaders is an XPC service.
const METAL = [
  "(allow iokit-open iokit-get-properties)",
  '(allow mach-lookup (global-name "com.apple.MTLCompilerService") (xpc-service-name "com.apple.MTLCompilerService"))',
];

const READ = "file-read-data file-read-xattr file-clone";
const WRITE = "file-write* file-link";
const OPERATIONS: Record<Access, string> = {
  read: `allow ${READ}`,
  write: `allow ${READ} ${WRITE}`,
  hidden_folder: `deny ${READ} ${WRITE}`,
  hidden_file: `deny ${READ} ${WRITE}`,
};

// Firmlinks give /Users and /private a second name here, which a grant of / would open.
const DATA_VOLUME: Rule = { path: "/System/Volumes/Data", access: "hidden_folder" };

/** Paths go in as parameters, so that no folder's name is ever read as part of the profile. */
export function seatbeltArguments(policy: Policy, hasGpu = false, ports: number[] = []): string[] {
  const rules = effectiveRules([...policy.rules, DATA_VOLUME]);
  const names = new Map<string, string>();
  const parameter = (path: string) => {
    if (!names.has(path)) names.set(path, `PATH${names.size}`);
    return `(param "${names.get(path)}")`;
  };
  const writable = ruleFinder(rules.filter(({ access }) => access === "write"));
  const forPath = ({ path, access }: Rule) => {
    const below = `(subpath ${parameter(path)})`;
    const verdict = access === "write" ? "allow" : "deny";
    const sockets = [
      `(${verdict} network-bind network-inbound (local unix-socket ${below}))`,
      `(${verdict} network-outbound (remote unix-socket ${below}))`,
    ];
    return [`(${OPERATIONS[access]} ${below})`, ...(writable(path) ? sockets : [])];
  };
  const profile = [
    ...[CLOSED, PROCESSES, SYSCTLS, SERVICES, DEVICES].flat(),
    ...(policy.network ? NETWORK : []),
    ...ports.map((port) => `(allow network-bind network-inbound (local tcp "localhost:${port}"))`),
    ...(hasGpu ? METAL : []),
    ...rules.flatMap(forPath),
    ...pinnedPaths(rules).map((path) => `(deny file-write-unlink (literal ${parameter(path)}))`),
    // One call clones a whole folder, with what is hidden in it.
    "(deny file-clone (vnode-type DIRECTORY))",
  ];
  return [...[...names].flatMap(([path, name]) => ["-D", `${name}=${path}`]), "-p", profile.join("\n")];
}

/**
 * What code could otherwise rename. A secret would leave its rule behind with the folder above it, and a link in the
 * place of the workdir would lead the next sandbox anywhere.
 */
function pinnedPaths(rules: Rule[]): string[] {
  const ruleOver = ruleFinder(rules);
  const passed = new Set<string>();
  for (const rule of rules)
    for (let path = rule.path; !passed.has(path); path = dirname(path)) passed.add(path);
  return [...passed].filter((path) => ruleOver(path)?.access === "write");
}
