"""Fuzzes the parsers: `python -m stress.parsers`."""

import sys

from stress.options import seeded_parser
from stress.parsers.campaign import Findings
from stress.parsers.commands import scratch_project
from stress.parsers.scaling import ratios


def main() -> int:
    arguments = seeded_parser(__doc__, 1000, "rounds, each of which tries every parser").parse_args()

    findings = Findings()
    with scratch_project():
        for done in range(1, arguments.count + 1):
            findings.run_round(arguments.seed + done - 1)
            if done % 100 == 0:
                print(f"{done} of {arguments.count} rounds, {len(findings.faults)} faults", flush=True)
        for fault in findings.faults.values():
            print(fault, flush=True)
        growth = ratios()
    for name, tried in findings.tried.items():
        print(f"{name}: {tried} inputs, {findings.accepted[name]} accepted")
    for name, ratio in growth.items():
        print(f"{name}: {ratio:.1f}x the CPU time for 10x the input")
    print(
        f"parsers: {findings.tried.total()} inputs, seed {arguments.seed}, {len(findings.faults)} faults, "
        f"at most {max(growth.values()):.1f}x the CPU time for 10x the input"
    )
    return 1 if findings.faults else 0


if __name__ == "__main__":
    sys.exit(main())
