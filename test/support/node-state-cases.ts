/** Programs that change Node, modules and closures. Each case is a cell, and a question to ask after a restore. */
export const FILES = {
  "rates.cjs": `let n = 0, rate = 0.2; const log = [], shared = require("./shared.cjs"), born = Math.random();
    module.exports = { next: () => ++n, setRate({ to }) { rate = to }, tax: (x) => x * rate, opts: { k: 1, gone: 2 },
      note: (x) => log.push(x), notes: () => log, shared: () => shared.hits++, born: () => born,
      store: new (class Store { items = []; #version = 0; bump() { return ++this.#version } })(),
      late: () => require("./late.cjs").next(), weights: new Float64Array(4), many: Array(5000).fill(0) }`,
  "shared.cjs": "exports.hits = 0",
  "late.cjs": "let n = 0; exports.next = () => ++n",
  "ids.mjs": `import { EventEmitter } from "node:events"; import { total, add } from "./sum.mjs";
    export let last = 0; let format = String; export const seen = new Map(), bus = new EventEmitter();
    export function* take() { yield format(++last) } export async function use(to) { format = to }
    const counter = () => { let n = 0; return () => ++n }; export const one = counter(), other = counter();
    export const grow = (n) => (add(n), total)`,
  "sum.mjs": "export let total = 0; export const add = (n) => { total += n }",
  "typed.ts": "let level: number = 1; export enum Mode { A } export const raise = (): number => ++level",
  "lazy.mjs": "export const lazily = async () => (await import('./lazier.mjs')).next()",
  "lazier.mjs": "let n = 0; export const next = ({ by: { step } } = { by: { step: 1 } }) => (n += step)",
  "ticket.cjs": "let n = 0; module.exports = class { constructor() { this.id = ++n } }",
  "site.cjs": "module.exports = { a: 1, url: new URL('http://localhost/a') }",
  "polyfill.cjs": "const mark = '!'; String.prototype.shout = function () { return this + mark }",
  "db.cjs": `let server, ready = false; exports.calls = 0;
    exports.open = () => { ready = true; server = require("node:crypto").createHash("sha1") }; exports.isReady = () => ready`,
  "tickets.cjs": "const all = (function* () { yield 1; yield 2 })(); exports.take = () => all.next().value",
  "reads.cjs": "exports.rows = JSON.parse(require('fs').readFileSync('rows.json', 'utf8'))",
  "node_modules/tool/index.js": `let unit = "m"; const cache = new Map();
    exports.configure = (to) => { unit = to }; exports.defaults = { digits: 1 };
    exports.show = (n) => { cache.set(n, () => n); return n.toFixed(exports.defaults.digits) + unit }`,
  "node_modules/lazy/index.js": `let encoder, isReady = false, calls = 0;
    exports.size = (text) => { if (!isReady) [encoder, isReady] = [new TextEncoder(), true]; return [encoder.encode(text).length, ++calls] }`,
  "node_modules/plugged/index.js": "exports.extend = (name) => { exports[name] = () => name }",
};

export const BUILT_INS = [
  ["Date.now = () => 5; globalThis.fetch = async () => 'stub'", "[Date.now(), await fetch('x')]"],
  [
    "{ const { stringify } = JSON; JSON.stringify = (x) => stringify(x, (_, v) => v ?? 'none') }",
    "JSON.stringify(null)",
  ],
  [
    "Object.defineProperty(Array.prototype, 'toJSON', { value() { return this.join('|') } })",
    "JSON.stringify([1, 2])",
  ],
  ["Object.prototype.toJSON = function () { return this.shown ?? this }", "JSON.stringify({ shown: 1 })"],
  [
    "delete Array.prototype.copyWithin; delete globalThis.escape; Error.stackTraceLimit = 30",
    "[typeof [].copyWithin, typeof escape, Error.stackTraceLimit]",
  ],
  [
    "Object.defineProperty(String.prototype, 'first', { get() { return this[0] } }); Number.prototype[Symbol.iterator] = function* () { yield +this }",
    "['ab'.first, ...7]",
  ],
  [
    "{ const fs = require('fs'), { readFileSync } = fs; fs.readFileSync = (p, ...rest) => p === 'fake' ? 'made up' : readFileSync(p, ...rest); fs.writeSync = fs.openSync = fs.readSync = () => { throw new Error('mocked') } }",
    "require('node:fs').readFileSync('fake')",
  ],
  ["require('fs').promises.stat = async () => 1", "await (await import('node:fs/promises')).default.stat()"],
  ["{ const { log } = console; console.log = (...all) => log('>', ...all) }", "console.log('hi')"],
  [
    "Headers.prototype.extra = () => 1; globalThis.performance = { now: () => 3 }",
    "[new Headers().extra(), performance.now()]",
  ],
  [
    "{ const Real = Date; globalThis.Date = class extends Real { constructor(at = 0) { super(at) } } }",
    "new Date().getTime()",
  ],
  ["process.env.TZ = 'Asia/Tokyo'; process.umask(0o077)", "[new Date(0).getHours(), process.umask()]"],
  [
    "const heard = []; process.on('ping', (n) => heard.push(n)).once('ping', () => heard.push('once'))",
    "process.emit('ping', 1); process.emit('ping', 2); heard",
  ],
  [
    "require('util').inspect.defaultOptions.depth = 0; require('events').defaultMaxListeners = 3; process.argv.push('-v')",
    "[require('util').inspect({ a: {} }), new (require('events'))().getMaxListeners(), process.argv[2]]",
  ],
  ["{ let seed = 1; Math.random = () => (seed = (seed * 7) % 11) / 11; Math.random() }", "Math.random()"],
  [
    "require('dns').setDefaultResultOrder('ipv4first'); process.setMaxListeners(40)",
    "[require('dns').getDefaultResultOrder(), process.getMaxListeners()]",
  ],
  ["globalThis[Symbol.for('app')] = { n: 1 }", "globalThis[Symbol.for('app')]"],
];

export const CLOSURES = [
  [
    "const pair = (n) => [() => ++n, () => n], [up, read] = pair(0), [up2, read2] = pair(0); up()",
    "up(); up2(); [read(), read2(), pair(5)[0]()]",
  ],
  [
    "function tree() { let all = 0; return () => { var own = 0; return () => [++all, ++own] } }; const branch = tree(), left = branch(), right = branch(); left()",
    "[left(), right(), branch()()]",
  ],
  [
    "const steps = []; for (let i = 0; i < 2; i++) steps.push(() => (i += 10))",
    "steps.map((f) => f() + f())",
  ],
  [
    "const shadow = (() => { let n = 1; const bump = () => n++; { let n = 50; return [bump, () => n] } })()",
    "[shadow[0](), shadow[1]()]",
  ],
  [
    "const Tagged = (() => { let made = 0; return class { id = ++made; static made() { return made } } })(); new Tagged()",
    "[new Tagged().id, Tagged.made()]",
  ],
  [
    "let built = 0; class Base { #x = ++built; static #all = []; constructor({ y } = {}) { this.y = y; built++; Base.#all.push(this) } x() { return this.#x++ } static all() { return Base.#all } }; class Heir extends Base { #x = this; #m() { return 2 } constructor(y) { super({ y }) } own() { return this.#x === this && this.#m() } }; const heir = new Heir(4); heir.x()",
    "[heir.x(), heir.own(), heir.y, Base.all()[0] === heir, built, new Heir(1).x(), Object.keys(heir)]",
  ],
  [
    "class Lru extends Map { #hits = 0; get(k) { this.#hits++; return super.get(k) } hits = () => this.#hits }; const lru = new Lru([[1, 2]]); lru.get(1)",
    "[lru.get(1), lru.hits(), lru.hits.name]",
  ],
  [
    "class Knob { n = 0; turn = () => ++this.n; constructor() { this.read = () => this.n } }; const { turn, read: level } = new Knob(); turn()",
    "[turn(), level(), new Knob().turn()]",
  ],
  [
    "const key = {}, notes = new WeakMap([[key, 1]]), marked = new WeakSet([key]), ref = new WeakRef(key), done = Promise.resolve(key), spy = new Proxy(key, { get: (_, k) => k })",
    "[notes.get(key), marked.has(key), ref.deref() === key, (await done) === key, spy.abc]",
  ],
  [
    "const euros = new Intl.NumberFormat('de', { style: 'currency', currency: 'EUR' }), day = new Intl.DateTimeFormat('en-GB', { dateStyle: 'long' })",
    "[euros.format(1234.5), day.format(0)]",
  ],
];

export const MODULES = [
  [
    "const rates = require(process.env.PROJECT + '/rates.cjs'), born = rates.born(); rates.setRate({ to: 0.5 }); rates.next(); rates.shared(); rates.late()",
    "[rates.tax(100), rates.next(), rates.shared(), rates.late(), rates.born() === born]",
  ],
  [
    "const entry = { at: 1 }, { items } = rates.store, part = rates.weights.subarray(1); rates.note(entry); items.push(entry); rates.store.bump(); rates.opts.k = 5; delete rates.opts.gone; part[0] = 2; rates.many[9] = entry",
    "part[1] = 3; [rates.notes()[0] === entry, rates.store.items === items, items[0] === entry, rates.store.bump(), rates.opts, rates.weights, rates.many[9] === entry]",
  ],
  [
    "const ids = await import(process.env.PROJECT + '/ids.mjs'); await ids.use((n) => '#' + n); ids.take().next(); ids.one(); ids.grow(2); ids.seen.set(entry, 1); ids.bus.on('x', () => entry.at++)",
    "[...ids.take(), ids.last, ids.one(), ids.other(), ids.grow(1), ids.seen.get(entry), ids.bus.emit('x'), entry.at]",
  ],
  ["const { raise } = await import(process.env.PROJECT + '/typed.ts'); raise()", "raise()"],
  ["const { lazily } = await import(process.env.PROJECT + '/lazy.mjs'); await lazily()", "await lazily()"],
  ["const Ticket = require(process.env.PROJECT + '/ticket.cjs'); new Ticket()", "new Ticket().id"],
  [
    "const site = require(process.env.PROJECT + '/site.cjs'); delete site.a; site.a = 2; site.url.pathname = 'b'",
    "JSON.stringify(site)",
  ],
  ["void require(process.env.PROJECT + '/polyfill.cjs')", "'a'.shout()"],
  [
    "import { createRequire } from 'node:module'; const tool = createRequire(process.env.PROJECT + '/')('tool'); tool.configure('km'); tool.defaults.digits = 2; tool.show(2)",
    "tool.show(1)",
  ],
];

/** Work that changes Node's and packages' insides in ways that do not matter. */
export const ORDINARY = [
  ["const { size } = require(process.env.PROJECT + '/node_modules/lazy'); size('a')", "size('é')"],
  [
    `{ const server = require('http').createServer((_, reply) => reply.end('ok')).listen(0, '127.0.0.1');
      await require('events').once(server, 'listening'); const url = 'http://127.0.0.1:' + server.address().port;
      await new Promise((done) => require('http').get(url, (reply) => reply.resume().on('end', done)));
      await (await fetch(url)).text(); server.closeAllConnections(); await new Promise((done) => server.close(done)) }`,
    "2",
  ],
  [
    `const { parseArgs, promisify } = require('util'); require('crypto').randomUUID(); crypto.getRandomValues(new Uint8Array(1));
      require('zlib').gzipSync('a'); await promisify(require('child_process').exec)('true'); structuredClone({}); console.table([1]);
      await require('stream/promises').pipeline(require('fs').createReadStream('/dev/null'), require('fs').createWriteStream('out'));
      require('assert').deepEqual(1, 1); require('os').cpus(); performance.mark('a'); performance.clearMarks(); process.stdin.resume(); Buffer.poolSize; void 0`,
    "typeof parseArgs",
  ],
];
