# Copy this to .gitlab-ci.yml, and set the provider's key as a masked CI/CD variable.
# Runs the suites in evals/ in four shards. requirements.txt must install evaltui and your agent's packages.
# Each successful run on the main branch becomes the baseline. Until there is one, the merge warns and compares nothing.
# If your tier does not accept the job token for the artifacts API, send a PRIVATE-TOKEN header with a read_api token.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: python:3.13
  before_script:
    - pip install -r requirements.txt

shard:
  parallel: 4
  cache:
    key: judgements-$CI_NODE_INDEX
    paths: [.evaltui/judgements.db*]
    when: always
  script:
    - evaltui --headless evals --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --json "shard-$CI_NODE_INDEX.json"
  artifacts:
    when: always
    paths: [shard-*.json]

verdict:
  needs: [shard]
  when: always
  script:
    - |
      flags=""
      if [ -n "$CI_MERGE_REQUEST_IID" ]; then
        url="$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$CI_DEFAULT_BRANCH/download?job=verdict"
        if curl --fail --silent --show-error --location --header "JOB-TOKEN: $CI_JOB_TOKEN" --output main.zip "$url"; then
          python -m zipfile --extract main.zip baseline
          flags="--baseline baseline/report.json --fail-on-regression"
        else
          echo "No baseline from $CI_DEFAULT_BRANCH was found, so regressions were not checked."
        fi
      fi
    - evaltui merge shard-*.json --json report.json --junit junit.xml $flags
  artifacts:
    when: always
    paths: [report.json]
    reports:
      junit: junit.xml
