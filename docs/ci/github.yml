# Copy this to .github/workflows/evals.yml, and make `verdict` the required check.
# Runs the suites in evals/ in four shards. requirements.txt must install evaltui and your agent's packages.
# Each successful run on the main branch becomes the baseline. Until there is one, the merge warns and compares nothing.
name: evals
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v4
        id: judgements
        with:
          path: .evaltui/judgements.db*
          key: judgements-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: judgements-${{ matrix.shard }}-
      - run: evaltui --headless evals --shard "$SHARD/4" --max-judge-calls 2000 --json "shard-$SHARD.json"
        env:
          SHARD: ${{ matrix.shard }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/cache/save@v4
        if: always() # a failed run has paid for its judgements too
        with:
          path: .evaltui/judgements.db*
          key: ${{ steps.judgements.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json
          overwrite: true

  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
      - uses: actions/cache/restore@v4
        if: github.event_name == 'pull_request'
        with:
          path: baseline.json
          key: baseline-${{ github.event.pull_request.base.sha }}
          restore-keys: baseline-
      - name: Merge the shards
        run: |
          flags=(--json report.json --junit junit.xml)
          if [ -f baseline.json ]; then
            flags+=(--baseline baseline.json --fail-on-regression)
          elif [ "$GITHUB_EVENT_NAME" = pull_request ]; then
            echo "::warning::No baseline from main was found, so regressions were not checked."
          fi
          evaltui merge shard-*.json "${flags[@]}"
          cp report.json baseline.json
      - uses: actions/cache/save@v4
        if: github.event_name == 'push'
        with:
          path: baseline.json
          key: baseline-${{ github.sha }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            report.json
            junit.xml
          overwrite: true
