import { expect, test } from "vitest";
import { checkCommandIn, runOutcome, shellOutcome } from "./checks.ts";

test.each([
  "!pytest -q",
  "cd web && npm run test:unit",
  "CI=1 timeout 60 npx vitest run",
  "uv run pytest tests/",
  ".venv/bin/python -m unittest discover",
  'subprocess.run([sys.executable, "-m", "pytest"])',
  'os.system("make -j4")',
  'status = pytest.main(["-q"])',
  "cargo build --release",
])("%s is a check", (line) => expect(checkCommandIn(`x = 1\n${line}\ny = 2`)).toBe(line));

test.each([
  'cars["make"].unique()',
  'print("make sure that it is sorted")',
  'git commit -m "make parsing faster"',
  "make, model = row",
  "# later; pytest",
  "import pytest",
  "pip install pytest",
  "pytest --version",
  'grep -E "jest|vitest" package.json',
])("%s is no check", (code) => expect(checkCommandIn(code)).toBeUndefined());

test("a call over several lines is shown with its command", () => {
  expect(checkCommandIn('subprocess.run(\n    ["pytest"],\n)')).toBe('subprocess.run( ["pytest"],');
});

test.each([
  ["npm test 2>&1", "ok", "passed"],
  ["cd web\nnpm test\n", "failed", "failed"],
  ["npm test | tail", "ok", "unknown"],
  ["npm test | grep FAIL", "failed", "unknown"],
  ["npm test || true", "ok", "unknown"],
  ["npm test &", "ok", "unknown"],
  ["npm test\necho done", "ok", "unknown"],
  ["npm run build\nnpm test", "ok", "unknown"],
  [`pytest ${"tests/a.py ".repeat(30)}| tail`, "ok", "unknown"],
])("the script %j that ended %s is %s", (script, ended, outcome) => {
  expect(shellOutcome(script, ended)).toBe(outcome);
});

test.each([
  ["OK", 'subprocess.run(["pytest"])', "CompletedProcess(args=['pytest'], returncode=1)", "failed"],
  ["OK", 'done = subprocess.run(["pytest"])', undefined, "unknown"],
  ["OK", 'subprocess.run(["pytest"], check=True)', undefined, "passed"],
  ["OK", 'os.system("pytest | tail")', "0", "unknown"],
  ["TLE", "!pytest", undefined, "interrupted"],
])("a run that is %s with %s", (verdict, command, result, outcome) => {
  expect(runOutcome(verdict, command, { stderr: "", result })).toBe(outcome);
});

test.each([";", " ", "\n", ";a=b ", ";a=;", "a/", "run( ", "!a=/"])("a flood of %j ends", (piece) => {
  expect(checkCommandIn(`import pytest\n${piece.repeat(32_000 / piece.length)}`)).toBeUndefined();
});
