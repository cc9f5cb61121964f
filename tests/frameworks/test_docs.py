"""The manual's examples that need frameworks, and the workflow that it gives to paste."""

import pytest

import manual


@pytest.mark.parametrize("blocks", manual.examples("run-frameworks"))
def test_examples_run(blocks, tmp_path):
    manual.run_all(blocks, tmp_path)
