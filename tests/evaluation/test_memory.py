import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys, timm, timm_freq, torch

model = timm.create_model("test_resnet", num_classes=2)
batches = ((torch.rand(50, 3, 64, 64), torch.arange(50) % 2) for _ in range(int(sys.argv[1]) // 50))
assert timm_freq.evaluate(model, batches, attack="fgsm").num_samples == int(sys.argv[1])
"""


@pytest.mark.slow
def test_peak_memory_on_ten_times_the_images_is_within_a_fifth():
    """Kept, the larger set would take 490 MB."""
    peaks = []
    for count in (1000, 10_000):
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-c", PROGRAM, str(count)]).pid, 0)
        assert status == 0
        peaks.append(usage.ru_maxrss / 1024)
    print(f"peaks: {peaks[0]:.0f} and {peaks[1]:.0f} MB")
    assert peaks[1] < 1.2 * peaks[0]
