name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    # Naming the shell turns on pipefail.
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # .ci/tools installs Debian's packages, and some tests need root. Ubuntu's Chromium is only a snap.
    container:
      image: node:20-bookworm
      # Sandboxes and the tests of full disks make namespaces and mounts. --init reaps the processes that tests orphan.
      options: --privileged --init --shm-size 1g
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Let an ordinary user make namespaces, which the host's AppArmor forbids
        run: |
          switch=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
          if [ -e "$switch" ]; then echo 0 >"$switch"; fi
      - name: Own the checkout, which git would otherwise distrust
        run: chown -R 0:0 .
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Node and Python from Homebrew, as most people have them
        run: |
          brew install --quiet node@22 python@3.13
          "$(brew --prefix python@3.13)/bin/python3.13" -m venv "$RUNNER_TEMP/python"
          "$RUNNER_TEMP/python/bin/pip" install --quiet pandas matplotlib openpyxl tqdm ipython pytest pytest-cov
          printf '%s\n' "$(brew --prefix node@22)/bin" "$RUNNER_TEMP/python/bin" >>"$GITHUB_PATH"
        env:
          # The image has both already, and an upgrade can fail on the links that the image made.
          HOMEBREW_NO_INSTALL_UPGRADE: "1"
      - name: Check that Seatbelt works, since the tests would otherwise run code unconfined
        run: /usr/bin/sandbox-exec -p '(version 1)(allow default)' /usr/bin/true
      - id: install
        run: npm ci && npm run build
      - name: sessionwell doctor
        timeout-minutes: 10
        run: node dist/main.js doctor 2>&1 | tee "$RUNNER_TEMP/doctor.txt"
      - name: npm test, whatever doctor found
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        timeout-minutes: 65
        run: npm test 2>&1 | tee "$RUNNER_TEMP/tests.txt"
        env:
          NO_COLOR: "1"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: macos-output
          path: |
            ${{ runner.temp }}/doctor.txt
            ${{ runner.temp }}/tests.txt
