"""What make says to someone who does not know its targets yet."""

import re
from pathlib import Path

import pytest
from installation import make

ROOT = Path(__file__).parents[2]


def test_help_lists_only_targets_that_exist():
    targets = set(re.findall(r"(?:^|, )make ([a-z-]+)", make("help", cwd=ROOT), re.M))
    declared = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob(".make/*.mk")])
    assert {"demo", "test", "install", "standin", "clean"} <= targets
    assert targets <= set(" ".join(re.findall(r"^\.PHONY:(.*)", declared, re.M)).split())


@pytest.mark.parametrize("name", ["", "T=absent"])
def test_check_lists_the_tests_rather_than_build_for_one_that_is_not_there(name, tmp_path):
    said = make("check", f"BUILD={tmp_path}", *name.split(), cwd=ROOT, status=2)
    assert "T=NAME" in said and " store " in said
    assert not list(tmp_path.iterdir())
