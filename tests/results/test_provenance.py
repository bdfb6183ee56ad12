"""The digest of the numerical code, which is remembered between commands."""

from moebench.results import provenance


def test_an_edit_changes_the_remembered_digest_and_a_comment_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(provenance, "PACKAGE", tmp_path)
    for name in ("core/digests.py", "model/gates.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("")

    def digest_of(source):
        (tmp_path / "model/gates.py").write_text(source)
        return provenance.numerics_digest.__wrapped__()

    first = digest_of("x = 1")
    assert digest_of("x = 2") != first == digest_of("x = 1  # one")
    (tmp_path / "__pycache__/numerics").write_bytes(b"\xff")
    assert digest_of("x = 1") == first
    monkeypatch.setattr(provenance, "source_digest", None)  # nothing is parsed again
    assert digest_of("x = 1") == first
