/** V8 cannot throw when its heap is full. It says so, and aborts. */
export const NODE_OUT_OF_MEMORY = /Allocation failed - |Fatal \w+ (out of memory|OOM)|std::bad_alloc/i;

/**
 * A program that is refused one huge allocation never comes near the limit, so only its words tell.
 * Each begins a line, so that a message which merely quotes one does not count.
 */
const REFUSALS = {
  cpp: /terminate called after throwing an instance of 'std::bad_alloc'|libc\+\+abi.*std::bad_alloc/,
  rust: /memory allocation of \d+ bytes failed/,
  go: /fatal error: (runtime: )?out of memory/,
  java: /Exception in thread .* java\.lang\.OutOfMemoryError: Java heap space|.* VM warning: INFO: os::commit_memory/,
  ruby: /\S+ (.* )?failed to allocate memory \(NoMemoryError\)/,
  perl: /Out of memory(!| in perl)/,
  php: /mmap\(\) failed: \[12\]/,
  lua: /\S*lua\S*: not enough memory/,
  r: /Error.*: cannot allocate vector of size/,
  python: /([\w.]+\._Array)?MemoryError(:|$)/,
  coreutils: /\w+: memory exhausted/,
};
export const PROGRAM_OUT_OF_MEMORY = new RegExp(
  Object.values(REFUSALS)
    .map(({ source }) => `^(${source})`)
    .join("|"),
  "m",
);
