"""The command that fits the cost model."""

import subprocess
import sys
from pathlib import Path

COMMAND = Path(__file__).resolve().parents[2] / "bench/fit_costs.py"


def test_it_reports_the_error_on_cases_that_it_left_out():
    done = subprocess.run([sys.executable, "-B", COMMAND, "--cases", "5"], capture_output=True, text=True, check=True)
    assert "left out, after: off by" in done.stdout
