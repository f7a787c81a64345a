/** Seeded Python programs whose few variables share objects, and change them in many ways. */
import fc from "fast-check";
import type { Cell } from "./lineage.ts";

export const VARIABLES = ["a", "b", "c"];

/** P and Q stand for lists, and N for a number that no other statement has. */
const STATEMENTS = `P = [N]
P = Q
P = Q[:]
P = [Q, N]
P = [len(Q), k]
P = Q if k % 2 else [N]
P.append(N)
P.append(Q)
P += [k]
P[0] = N
P.reverse()
P, Q = Q, P
if k % 2: P = [N]
k = N
k += len(P)
print(len(P))
P
box['v'] = P
P = box['v']
box['v'].append(N)
t = P; t.append(N); t = None
t = [P]; t[0].append(N); t.clear()
for t in (P, Q): t.append(N)
[each.append(N) for each in P if type(each) is list]
def f(to): to.append(k)
def f(to): P.append(len(to))
def f(to): return len(to)
def f(to):\\n  global P\\n  P = to
def f(to):\\n  mine = to\\n  mine += [N]
f = lambda to, held=P: held.append(N)
f = P.append
f(P)
list(map(f, [P]))
holder.v = P
holder.grow()
P = holder.v
big[1500] = P
P = big[1500]
big[1500].append(N)
P.append(next(numbers))
next(numbers)
P.append(random.randrange(99))
random.seed(N)
random.shuffle(P)
P.append(N); 1 / 0; Q.append(N)
open(path, 'w').write(str(len(P)))
P = [open(path).read()]`.split("\n");

export function generatedProgram(seed: number): Cell[] {
  const setUp = `import random; random.seed(0)
a = [0]
b = [1]
c = [2]
k = 0
box = {'v': [3]}
def f(to): pass
class Holder:\\n  def grow(self): self.v.append(k)
holder = Holder(); holder.v = [4]
big = [[0] for _ in range(2000)]
numbers = iter(range(999))
path = 'generated'; open(path, 'w').close()`.split("\n");
  const name = fc.constantFrom(...VARIABLES);
  const statement = fc.tuple(fc.constantFrom(...STATEMENTS), name, name);
  const cells = fc.noBias(fc.array(statement, { minLength: 1, maxLength: 2 }));
  let number = 10;
  const drawn = fc
    .sample(cells, { seed, numRuns: 14 })
    .map((statements) =>
      statements
        .map(([text, p, q]) =>
          text.replace(/\b[PQN]\b/g, (mark) => ({ P: p, Q: q })[mark] ?? String(number++)),
        )
        .join("\n"),
    );
  return [...setUp, ...drawn].map((code) => ({ code: code.replaceAll("\\n", "\n"), language: "python3" }));
}
