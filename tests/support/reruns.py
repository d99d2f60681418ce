"""Reads what a round of watch mode cost and gave."""


def target_calls(finished, suite=0):
    return sum(not item["reused"] for item in finished.report["suites"][suite]["items"])


def outcome(finished):
    """All that must be the same in a watched run and a fresh one."""
    return [
        (
            suite["name"],
            suite["verdict"],
            suite["error"],
            [
                (
                    item["id"],
                    item["output"],
                    item["error"],
                    {key: each["score"] for key, each in item["results"].items()},
                )
                for item in suite["items"]
            ],
        )
        for suite in finished.report["suites"]
    ]
