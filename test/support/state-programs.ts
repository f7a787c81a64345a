/**
 * Seeded programs for the oracle. In a statement, `«list»` is any list made so far, `«+list»` makes one, `«=»` repeats
 * the name just made, `«n»` is a number and `«word»` a word. Every cell ends by printing all that it can see.
 */
import { Dice } from "./kill-dice.ts";

const WORDS = "ash birch cedar elm fir hazel larch maple oak pine rowan willow yew".split(" ");

export const PROJECT_FILES = {
  "shop.py": `import random
RATE = 2
PRICES = {"ash": 1}
LOG = []
_count = 0
dice = random.Random(3)
class Cart:
    fee = 1
    def __init__(self): self.items = []
    def total(self): return sum(self.items) * RATE + self.fee
    def __repr__(self): return f"Cart({self.items}, {self.total()})"
cart = Cart()
def tax(x): return x * RATE
def ticket():
    global _count
    _count += 1
    return _count
`,
  "shop.cjs": `let count = 0, rate = 2;
class Cart { items = []; total() { return this.items.length * rate } }
module.exports = { Cart, cart: new Cart(), prices: { ash: 1 }, log: [], ticket: () => ++count, tax: (x) => x * rate, setRate(to) { rate = to } };
`,
  "shop.sh": "rate=2; tax() { echo $(($1 * rate)); }; ticket() { count=$((count + 1)); }\n",
};

const PYTHON = {
  start: `import collections, dataclasses, decimal, functools, itertools, json, math, os, pathlib, random, sys, tempfile
import shop
random.seed(1)`,
  statements: [
    "«+list» = [«n», «n»]",
    "«+list» = «list»",
    "«+list» = shop.LOG",
    "«+list» = «object».items",
    "«+dict» = {'«word»': «n»}",
    "«+dict» = shop.PRICES",
    "«+dict» = collections.defaultdict(int, «dict»)",
    // The order of a new literal of constants depends on which strings the process happens to have interned.
    "«+set» = set(['«word»', '«word»', '«word»', '«word»', «n»])",
    "«+set» = {f'«word»{at}' for at in range(«n»)}",
    "«+value» = frozenset(«set»)",
    "«+value» = («list», «dict», [«set»])",
    "«+value» = «dict».keys()",
    "«+value» = hash('«word»')",
    "«+function» = lambda x, held=«list»: x + len(held)",
    "def «+function»(x): return shop.tax(x) + len(«dict»)",
    "def make():\n  calls = 0\n  def count(x):\n    nonlocal calls\n    calls += 1\n    return calls + x\n  return count\n«+function» = make()",
    "@functools.lru_cache\ndef «+function»(x): return x + shop.ticket()",
    "«+function» = functools.partial(lambda f, x: f(x) + «n», «function»)",
    "«+function» = shop.tax",
    "«+function» = lambda x, total=«object».total: total() + x",
    "class «+class»(shop.Cart):\n  def total(self): return super().total() + «n»",
    "@dataclasses.dataclass\nclass «+class»:\n  items: list = dataclasses.field(default_factory=list)\n  fee = «n»\n  def total(self): return len(self.items) + self.fee",
    "«+class» = shop.Cart",
    "«+object» = «class»()",
    "«+object» = shop.cart",
    "«+iterator» = itertools.count(«n»)",
    "«+file» = pathlib.Path(tempfile.mkdtemp()) / '«word»'; «=».write_text('«word»')",
    "«+file» = pathlib.Path('«=».txt').resolve(); «=».write_text('«word»')",
    "«+file» = pathlib.Path.home() / '«=»'; «=».write_text('«word»')",
    "«list».append(«function»(«n»))",
    "«list».append(shop.ticket() + shop.dice.randrange(9) + random.randrange(9))",
    "«list».reverse()",
    "«dict»['«word»'] = next(«iterator»)",
    "«dict».pop('«word»', None)",
    "«set».update('«word»')",
    "«set».difference_update(['«word»', '«word»', *'«word»'])",
    "«object».items = «list»",
    "«object».fee = «n»",
    "«class».fee = «n»",
    "«class».total = lambda self: len(self.items) - «n»",
    "shop.RATE = «n»",
    "shop.PRICES = «dict»",
    "shop.tax = (lambda before: lambda x: before(x) + «n»)(shop.tax)",
    "math.tau = «n»",
    "json.note = «list»",
    "os.environ['NOTE'] = '«word»'",
    "decimal.getcontext().prec = «n» + 1",
    "with open(«file», 'a') as out: out.write('«word»')",
    "os.makedirs('in', exist_ok=True); os.chdir('in')",
  ],
  shown: {
    list: "§",
    dict: "§",
    set: "list(§)",
    value: "§",
    function: "§(1)",
    object: "(§, §.total(), §.items is shop.LOG)",
    iterator: "next(§)",
    file: "§.read_text()",
  },
  show: (parts) =>
    `print(${parts.join(", ")}, shop.LOG, shop.PRICES, shop.tax(3), shop.cart, math.tau, getattr(json, "note", 0), os.environ.get("NOTE"), decimal.Decimal(1) / 3, os.path.basename(os.getcwd()), sep="\\n")`,
};

const JAVASCRIPT = {
  start: `const fs = require("node:fs"), os = require("node:os"), path = require("node:path");
const shop = require(process.env.PROJECT + "/shop.cjs");`,
  statements: [
    "const «+list» = [«n», «n»];",
    "let «+list» = «list»;",
    "const «+list» = shop.log;",
    "var «+list» = «object».items;",
    "const «+dict» = { «word»: «n» };",
    "const «+dict» = shop.prices;",
    "const «+map» = new Map([['«word»', «list»], [«dict», «n»]]);",
    "const «+value» = new Set([«list», «dict», '«word»']);",
    "const «+value» = Object.freeze({ held: «list», when: new Date(«n»), big: «n»n });",
    "const «+bytes» = new Uint8Array(4);",
    "const «+bytes» = new Uint8Array(«bytes».buffer, 0, 2);",
    "const «+function» = (x) => x + «list».length;",
    "function «+function»(x) { return shop.tax(x) + Object.keys(«dict»).length }",
    "const «+function» = (() => { let calls = 0; return (x) => ++calls + x })();",
    "const «+function» = shop.tax;",
    "const «+function» = «object».total.bind(«object»);",
    "class «+class» extends shop.Cart { total() { return super.total() + «n» } }",
    "class «+class» { items = []; #calls = 0; total() { return ++this.#calls + this.items.length } }",
    "const «+class» = shop.Cart;",
    "const «+object» = new «class»();",
    "const «+object» = shop.cart;",
    "const «+file» = path.join(fs.mkdtempSync(os.tmpdir() + '/'), '«word»'); fs.writeFileSync(«=», '«word»');",
    "const «+file» = path.resolve('«=».txt'); fs.writeFileSync(«=», '«word»');",
    "«list».push(«function»(«n»));",
    "«list».push(shop.ticket());",
    "«list».reverse();",
    "«dict».«word» = «n»;",
    "delete «dict».«word»;",
    "«map».set('«word»', «dict»);",
    "«bytes»[1] += «n»;",
    "«object».items = «list»;",
    "«class».prototype.total = function () { return this.items.length - «n» };",
    "shop.setRate(«n»);",
    "shop.prices = «dict»;",
    "shop.tax = ((before) => (x) => before(x) + «n»)(shop.tax);",
    "Math.random = () => «n»; globalThis.isPatched = true;",
    "Array.prototype.note = function () { return this.length + «n» };",
    "path.note = «list»;",
    "process.env.NOTE = '«word»';",
    "fs.appendFileSync(«file», '«word»');",
  ],
  shown: {
    list: "§",
    dict: "§",
    map: "§",
    value: "§",
    bytes: "§",
    function: "§(1)",
    object: "[§, §.total(), §.items === shop.log]",
    file: "fs.readFileSync(§, 'utf8')",
  },
  show: (parts) =>
    `console.dir([${parts.join(", ")}, shop.log, shop.prices, shop.tax(3), shop.cart, globalThis.isPatched && Math.random(), [].note?.(), path.note, process.env.NOTE], { depth: 5, breakLength: 400 })`,
};

const SHELL = {
  start: '. "$PROJECT/shop.sh"; RANDOM=1',
  statements: [
    "«+text»='«word» «word»'",
    "«+text»=$'«word»\\n\"«n»\\''",
    "export «+text»=$«text»",
    "declare -i «+number»=«n»",
    "«+list»=(«word» '«word» «n»')",
    `«+list»=("\${«list»[@]}")`,
    "«+function»() { echo «word» $«text»; }",
    `«+function»() { tax \${#«list»[@]}; }; export -f «=»`,
    "alias «+function»='echo «word»'",
    "«+file»=$(mktemp); echo «word» >$«=»",
    "«+file»=$PWD/«=».txt; echo «word» >$«=»",
    "«+file»=~/«=»; echo «word» >$«=»",
    "«text»+=«word»",
    "«number»+=RANDOM",
    "«list»[«n»]=«word»",
    "unset '«list»[0]'",
    "ticket; rate=«n»",
    "tax() { echo $(($1 + rate + «n»)); }",
    'echo «word» >>"$«file»"',
    "seq 99 >lines; exec 3<lines; is_open=1",
    'exec 4>>"$«file»"; echo «word» >&4; is_logging=1',
    "pushd -n /usr >/dev/null",
    "mkdir -p in; cd in",
    "umask 0$((«n» % 8))7",
    "ulimit -Sn $((300 + «n»))",
    "shopt -s nullglob",
    "set -- «word» '«word» «n»'",
    "trap 'echo «word»' USR1",
    "hash -p /bin/echo «word»",
    "[[ «word» =~ (.)(.) ]]",
  ],
  shown: {
    text: 'echo "$§"',
    number: "echo $§",
    list: "declare -p §",
    function: "eval §",
    file: 'cat "$§"',
  },
  show: (parts) =>
    `${parts.join("\n")}
echo $RANDOM $count "$*" \${PWD##*/} \${#DIRSTACK[@]} \${BASH_REMATCH[2]} none*; tax 3; umask; ulimit -Sn; trap -p USR1; type -t ${WORDS.join(" ")}
[[ ! $is_logging ]] || echo more >&4; [[ ! $is_open ]] || { read -u 3 line; echo $line; }`,
};

const GRAMMARS = { python3: PYTHON, node: JAVASCRIPT, bash: SHELL };

/** Gives what `compare` takes. */
export function programOf(language, seed, { cells, statements }) {
  const grammar = GRAMMARS[language];
  const dice = new Dice(`${language} ${seed}`);
  const names = {};
  const madeUp = { n: () => dice.below(40), word: () => dice.pick(WORDS) };
  let count = 0;

  function statement() {
    const hasAll = (text) =>
      [...text.matchAll(/«(\w+)»/g)].every(([, kind]) => kind in names || kind in madeUp);
    const template = dice.pick(grammar.statements.filter(hasAll));
    const kindMade = /«\+(\w+)»/.exec(template)?.[1];
    const made = `${kindMade}${++count}`;
    const text = template.replace(/«(.+?)»/g, (_, kind) =>
      /^[+=]/.test(kind) ? made : (madeUp[kind]?.() ?? dice.pick(names[kind])),
    );
    if (kindMade) names[kindMade] = [...(names[kindMade] ?? []), made];
    return text;
  }

  const show = () =>
    grammar.show([
      language === "bash" ? ":" : "0",
      ...Object.entries(grammar.shown).flatMap(([kind, how]) =>
        (names[kind] ?? []).map((name) => how.replaceAll("§", name)),
      ),
    ]);
  const cell = (_, index) =>
    [...(index === 0 ? [grammar.start] : []), ...Array.from({ length: statements }, statement), show()].join(
      "\n",
    );
  return { language, cells: Array.from({ length: cells }, cell), probe: show() };
}
