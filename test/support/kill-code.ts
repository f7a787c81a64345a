/**
 * Each notes its execution in `evidence`, prints what the session holds, and adds a variable and a file of its name.
 * It also deletes the file `gone`, if that is there.
 */
export const CODE_OF_RUN = {
  python3: (name, evidence, gone) => `
def step(hashlib, json, os, time):
    with open(${JSON.stringify(evidence)}, "a") as file: file.write("${name}\\n")
    files = [(path, hashlib.sha1(open(path, "rb").read()).hexdigest()) for path in os.listdir()]
    print(json.dumps([[key for key, value in globals().items() if value == [key] * 100], files]))
    globals()["${name}"] = ["${name}"] * 100
    if os.path.exists("${gone}"): os.remove("${gone}")
    time.sleep(0.003)
    with open("${name}", "w") as file: file.write("${name}")
step(*map(__import__, ["hashlib", "json", "os", "time"]))
del step`,

  node: (name, evidence, gone) => `
await (async (fs, { hash }) => {
  fs.appendFileSync(${JSON.stringify(evidence)}, "${name}\\n");
  const files = fs.readdirSync(".").map((path) => [path, hash("sha1", fs.readFileSync(path))]);
  const isWhole = (key) => /^._\\d+$/.test(key) && String(globalThis[key]) === String(Array(100).fill(key));
  console.log(JSON.stringify([Object.keys(globalThis).filter(isWhole), files]));
  globalThis.${name} = Array(100).fill("${name}");
  fs.rmSync("${gone}", { force: true });
  await new Promise((resolve) => setTimeout(resolve, 3));
  fs.writeFileSync("${name}", "${name}");
})(require("node:fs"), require("node:crypto"))`,

  bash: (name, evidence, gone) => `
echo ${name} >>'${evidence}'
(
  shopt -s dotglob nullglob
  for key in $(compgen -A variable -X '!?_[0-9]*'); do
    [[ \${!key} != "$(printf "$key%.0s" {1..100})" ]] || whole+=,\\"$key\\"
  done
  while read -r sum path; do
    [[ $path == - ]] || files+=,[\\"$path\\",\\"$sum\\"]
  done < <(sha1sum - *)
  echo "[[\${whole#,}],[\${files#,}]]"
)
printf -v ${name} '${name}%.0s' {1..100}
rm -f ${gone}
printf ${name} >${name}`,
};
