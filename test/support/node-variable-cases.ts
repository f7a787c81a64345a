export const MODULES = {
  "settings.json": '{"level": 1, "list": [{"n": 1}, {"n": 2}]}',
  "shapes.mjs": `export class Shape { constructor(n) { this.n = n } twice() { return this.n * 2 } }
    export class Safe { #n = 1; n() { return this.#n } }
    export const tag = Symbol("tag"); export const hooks = { none() {} };
    const unit = 3; export const make = () => () => unit;`,
  "compiled.cjs": `const secrets = new WeakMap(); function hello() { return "hello" }
    class Old { constructor() { secrets.set(this, 1) } n() { return secrets.get(this) } }
    Object.defineProperty(exports, "hello", { enumerable: true, get: () => hello }); exports.Old = Old;`,
  "holder.cjs":
    "module.exports = { use() {}, options: { pick() { return 1 } }, since: new Date(0), key: Buffer.alloc(1), rows: [] }",
  "gone.cjs": "exports.f = () => 404",
};

/** A cell, an expression that must be true afterwards, and the variables that must be named instead. */
export const CASES = [
  [
    "let calls = 0; function down(n) { return n && down(n - 1) }; { const plain = down; down = n => (calls++, plain(n)) }",
    "(down(3), calls === 4)",
  ],
  [
    "const walker = (() => { function go(n) { return n ? go(n - 1) : go.name } return go })(), self = function me() { return me }",
    "walker(2) === 'go' && self() === self",
  ],
  [
    "const sized = n => class { size() { return n } }, small = new (sized(1))(), large = new (sized(2))()",
    "small.size() === 1 && large.size() === 2",
  ],
  [
    "const odd = [-0, NaN, -Infinity, undefined, -(2n ** 70n), , 1]",
    "Object.is(odd[0], -0) && Number.isNaN(odd[1]) && 3 in odd && odd[4] === -(2n ** 70n) && !(5 in odd)",
  ],
  [
    "const ring = {}; ring.self = ring; const byRing = new Map([[ring, new Set([ring])]])",
    "ring.self === ring && byRing.get(ring).has(ring)",
  ],
  [
    "const when = new Date(5), pattern = /a/gy; pattern.lastIndex = 3",
    "+when === 5 && String(pattern) === '/a/gy' && pattern.lastIndex === 3",
  ],
  [
    "const floats = new Float64Array(300000), window = new DataView(floats.buffer, 8); floats.unit = 'm'",
    "(window.setFloat64(0, 7, true), floats[1] === 7 && floats.unit === 'm')",
  ],
  ["const bytes = Buffer.from('héllo')", "Buffer.isBuffer(bytes) && bytes.toString() === 'héllo'"],
  [
    "const address = new URL('http://localhost/?a=1'), query = address.searchParams, form = new URLSearchParams('b=2')",
    "(query.set('a', 2), address.search === '?a=2' && form.get('b') === '2')",
  ],
  [
    "const own = Symbol('own'), keyed = { [own]: Symbol.for('x'), [Symbol.toStringTag]: 'K' }",
    "keyed[own] === Symbol.for('x') && String(keyed) === '[object K]'",
  ],
  [
    "class Failure extends RangeError { name = 'Failure' }; const failure = new Failure('no', { cause: 1 }), trace = failure.stack",
    "failure instanceof Failure && util.types.isNativeError(failure) && failure.cause === 1 && failure.stack === trace",
  ],
  [
    "class Tally extends Map { set(k, v) { return super.set(k, v + 1) } }; const tally = new Tally([['a', 1]]); class Stack extends Array {}; const stack = Stack.of(1)",
    "tally.set('b', 1).get('b') === 2 && tally.get('a') === 2 && stack.map(String) instanceof Stack",
  ],
  [
    "let touched = 0; const lazy = { get n() { return ++touched }, set n(v) { touched = v }, async *all() {}, then() { touched++ } }",
    "touched === 0 && lazy.n === 1 && lazy.all()[Symbol.asyncIterator] !== undefined",
  ],
  [
    "let rate = 2; function times(n) { return n * rate }; times.calls = 4; const later = async n => n, count = function* () { yield 1 }",
    "(rate = 3, times(2) === 6 && times.calls === 4 && later.name === 'later' && await later(1) === 1 && [...count()][0] === 1)",
  ],
  [
    "function Old() { this.a = 1 }; Old.prototype.b = function () { return this.a }; const old = new Old()",
    "old instanceof Old && old.b() === 1 && old.constructor === Old",
  ],
  [
    "class Animal { static all = []; speak() { return 'a' } static kind() { return 'k' } }; class Dog extends Animal { legs = 4; speak() { return super.speak() + 'd' } static kind() { return super.kind() } }; const dog = new Dog(), speak = Dog.prototype.speak; Animal.all.push(dog); Animal.prototype.extra = () => 1",
    "dog.speak() === 'ad' && Dog.kind() === 'k' && Dog.all[0] === dog && dog.extra() === 1 && speak === dog.speak && new Dog().legs === 4",
  ],
  [
    "class Point { v() { return 1 } }; const early = new Point(); Point = class { v() { return 2 } }",
    "early.v() === 1 && !(early instanceof Point) && new Point().v() === 2",
  ],
  [
    "let made = 0, key = 'first'; const mix = B => (made++, class extends B { m() { return 1 } }); class Once extends mix(Object) { static n = ++made; static { made++ } [key]() { return 5 } }; key = 'second'",
    "made === 3 && Once.n === 2 && new Once().first() === 5 && new Once().m() === 1 && !('second' in Once.prototype)",
  ],
  [
    "function adder(n) { const seen = []; return x => seen.push(x) + n }; const add = adder(10); add(1)",
    "add(1) === 12",
  ],
  ["const each = []; for (let i = 0; i < 2; i++) each.push(() => i)", "each[0]() === 0 && each[1]() === 1"],
  [
    "const fib = (() => { const go = n => n < 2 ? n : go(n - 1) + go(n - 2); return go })()",
    "fib(10) === 55",
  ],
  [
    "const bound = function (a, b) { return this.n + a + b }.bind({ n: 1 }, 2), built = new Function('a', 'return a')",
    "bound(3) === 6 && built(1) === 1",
  ],
  ["'use strict'; function strict() { return this }", "strict() === undefined"],
  ["function sloppy() { return this }", "sloppy() === globalThis"],
  [
    "import util from 'node:util'; import * as fs from 'node:fs'; import { join } from 'node:path'; const { max } = Math, { env } = process, files = require('fs').promises",
    "fs === await import('node:fs') && join === require('path').join && max === Math.max && env === process.env && files === fs.promises",
  ],
  [
    "import { EventEmitter } from 'node:events'; const heard = [], bus = new EventEmitter().on('x', n => heard.push(n))",
    "bus.emit('x', 1) && heard[0] === 1",
  ],
  [
    "import { Shape, Safe, tag, hooks, make } from './shapes.mjs'; const shape = new Shape(2), safe = new Safe(), inner = make(), mine = () => 7; hooks.mine = mine; class Square extends Shape {}",
    "shape.twice() === 4 && new Square(1) instanceof Shape && tag === (await import('./shapes.mjs')).tag && mine() === 7",
    ["safe", "inner"],
  ],
  [
    "const { hello } = require('./compiled.cjs'), legacy = new (require('./compiled.cjs').Old)()",
    "hello === require('./compiled.cjs').hello && legacy.n() === 1",
  ],
  [
    "const settings = require('./settings.json'); settings.level = 2; settings.list.reverse()",
    'settings === require(\'./settings.json\') && JSON.stringify(settings) === \'{"level":2,"list":[{"n":2},{"n":1}]}\'',
  ],
  [
    "const holder = require('./holder.cjs'), options = { pick() { return 2 } }, since = new Date(5), secret = Buffer.from('abc'), row = { at: new Date(7), like: /a/ }; Object.assign(holder, { options, since, key: secret }).rows.push(row)",
    "options.pick() === 2 && +since === 5 && String(secret) === 'abc' && +row.at === 7 && row.like.test('a')",
  ],
  [
    "const kept = [1], needsGone = [kept, require('./gone.cjs').f]; require('fs').rmSync('gone.cjs')",
    "kept[0] === 1",
    ["needsGone", "module gone.cjs"],
  ],
  [
    "class Account { #n = 1; n() { return this.#n } }; const account = new Account(); class Ids { static #next = 1 }",
    "new Account().n() === 1 && account.n() === 1",
  ],
  [
    "const counter = (() => { let n = 0; return () => ++n })(); class Button { click = () => this }; const button = new Button(), child = { m() { return super.m } }",
    "counter() === 1 && button.click() === button",
    ["child"],
  ],
  [
    "let trapped = 0; const proxy = new Proxy({}, new Proxy({}, { get() { trapped++ } })), heir = Object.create(proxy)",
    "trapped === 0",
    ["heir"],
  ],
  [
    "const promise = new Promise(() => {}), running = count(), cursor = [].values(), timer = setTimeout(() => {}, 1e6), args = (function () { return arguments })(), socket = new (require('net').Socket)(), stop = new AbortController(), decoder = new TextDecoder(), hash = require('crypto').createHash('sha1')",
    "typeof promise === 'undefined'",
    [..."promise running cursor timer args socket stop decoder hash".split(" "), "running timers"],
  ],
  [
    "const stat = util.promisify(fs.stat), pause = util.promisify(setTimeout), info = fs.statSync('.')",
    "(await stat('.')).isDirectory() && info.isDirectory() && await pause(1, 2) === 2",
  ],
  [
    "fs.writeFileSync('written.cjs', `exports.W = class W { w() {} }`); const written = new (require('./written.cjs').W)()",
    "written instanceof require('./written.cjs').W",
  ],
  [
    "const crypto = require('node:crypto'), performance = 5",
    "crypto === require('node:crypto') && performance === 5",
  ],
  [
    "require('fs').mkdirSync('sub'); process.chdir('sub'); process.env.PLACE = process.cwd(); delete process.env.HOME",
    "process.cwd().endsWith('/sub') && process.env.PLACE === process.cwd() && !process.env.HOME",
  ],
];
