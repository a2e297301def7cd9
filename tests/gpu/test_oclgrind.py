"""Oclgrind interprets OpenCL kernels, and reports races and bad accesses."""

import pytest

from support import BUILD, run

CHECKED = {
    "OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
    "OCLGRIND_DATA_RACES": "1",
    "OCLGRIND_UNIFORM_WRITES": "1",
    "OCLGRIND_CHECK_API": "1",
    "OCLGRIND_LOCAL_MEM_SIZE": str(128 << 10),
    "STEPPE_DEVICE": "opencl",
}


def findings(tmp_path, tests, status=0, planted=""):
    log = tmp_path / "log"
    # Oclgrind lacks some of the instructions that its own optimizer makes.
    settings = {"OCLGRIND_BUILD_OPTIONS": f"-cl-opt-disable {planted}"}
    run([BUILD / "device_test", f"--gtest_filter={tests}"], status, **CHECKED, OCLGRIND_LOG=str(log), **settings)
    return log.read_text()


def test_no_schedule_has_a_race_or_a_bad_access(tmp_path):
    assert findings(tmp_path, "*Schedule*") == ""


@pytest.mark.parametrize(
    ("planted", "finding"),
    [("-Dbarrier=mem_fence", "data race at local memory"), ("-Dget_local_id=1000+get_local_id", "Invalid")],
)
def test_a_planted_fault_is_found(tmp_path, planted, finding):
    assert finding in findings(tmp_path, "Small/*/Product", status=1, planted=planted)
