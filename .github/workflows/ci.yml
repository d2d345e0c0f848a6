name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # Without a GPU, this saves gigabytes of CUDA libraries: uv takes torch's CPU build.
      UV_TORCH_BACKEND: cpu
      # .ci/run installs Chromium only as root. The runner has Chrome, and with this the page's tests cannot skip.
      RLFB_CHROMIUM: /usr/bin/google-chrome
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # For the MineRL stand-in.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: .ci/run
