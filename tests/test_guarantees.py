import re
import tomllib
from pathlib import Path

from rlfb.errors import suggest

TESTS = Path(__file__).parent


def test_every_guarantee_names_tests_that_exist():
    known = {
        spelling
        for path in TESTS.rglob("test_*.py")
        for name in re.findall(r"^def (test_\w+)", path.read_text("utf-8"), re.MULTILINE)
        for spelling in (name, f"{path.name}::{name}")
    }
    topics = tomllib.loads((TESTS / "guarantees.toml").read_text("utf-8"))
    listed = [names for behaviours in topics.values() for names in behaviours.values()]
    assert listed and all(listed)
    gone = sorted({name for names in listed for name in names} - known)
    assert not gone, "\n".join(
        f"guarantees.toml: {name} is gone. {suggest(name, known, 'Replace it.')}" for name in gone
    )
