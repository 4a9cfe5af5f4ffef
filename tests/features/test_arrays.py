import io
import json
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

WITH_LITTLE_MEMORY = """
import json, resource, sys
from dvcray import import_features

import_features(sys.argv[1] + "/good.npy", sys.argv[2], fps=1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, used + 2**31))
print(json.dumps(import_features(sys.argv[1], sys.argv[2], fps=1).to_json()))
"""
HUGE = (2**27, 4)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits memory as Linux does")
def test_a_tiny_file_that_claims_a_huge_shape_is_refused_in_little_memory(tmp_path):
    source, header = tmp_path / "source", io.BytesIO()
    source.mkdir()
    np.save(source / "good.npy", np.ones((2, 4)))
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": HUGE}
    )
    (source / "plain.npy").write_bytes(header.getvalue())
    (source / "header.npy").write_bytes(np.lib.format.magic(2, 0) + b"\xff\xff\xff\xff{")
    for name, method in [("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED)]:
        with zipfile.ZipFile(source / f"{name}.npz", "w", method) as archive:
            archive.writestr("features.npy", header.getvalue())
    with h5py.File(source / "all.h5", "w") as file:
        file.create_dataset("unwritten", HUGE, "f8")
        file.create_dataset("begun", HUGE, "f8", chunks=(2, 4))[:2] = 1
        file.create_dataset("vast", (10**12, 4), "f8", chunks=(2, 4))
        file.create_dataset("whole", data=np.ones((5, 4)), chunks=(2, 3), compression="gzip")

    command = [sys.executable, "-c", WITH_LITTLE_MEMORY, source, tmp_path / "table"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    reasons = {each["path"].rpartition("/")[2]: each["reason"] for each in result["failed"]}
    expected = {
        "plain.npy": "cut short",
        "header.npy": "array header",
        "stored.npz[features]": "cut short",
        "deflated.npz[features]": "cut short",
        "all.h5[unwritten]": "not all of its data was written",
        "all.h5[begun]": "not all of its data was written",
        "all.h5[vast]": "over the limit",
    }
    assert (result["written"], reasons.keys()) == (1, expected.keys())
    for name, words in expected.items():
        assert words in reasons[name]
