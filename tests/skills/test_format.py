import hashlib

import pytest
from skill_files import files, skill_md

from replylane.host.features.skills.format import bundle_of, describe, files_of
from replylane.host.features.skills.records import Contents, SkillError
from replylane.host.features.skills.report import diff


def read(text):
    return describe(bundle_of({"SKILL.md": text if isinstance(text, bytes) else text.encode()}), "test")


def test_a_byte_order_mark_and_windows_line_ends_give_the_same_skill_and_hashes():
    assert read("\ufeff" + skill_md().replace("\n", "\r\n")) == read(skill_md())


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: the user asks for tea", "Use when: the user asks for tea"),
        ('Say "hi": it\'s 茶 🍵 \\n', 'Say "hi": it\'s 茶 🍵 \\n'),
        ("Use it for these:", "Use it for these:"),
        ('"Quoted: #1"', "Quoted: #1"),
        (">-\n  Two\n  lines: folded", "Two lines: folded"),
        ("|\n  Two\n  ---\n  lines", "Two --- lines"),
        ("Two\n  lines", "Two lines"),
        ("no", "no"),
    ],
)
def test_a_description_is_read_as_its_writer_meant_it(written, meant):
    assert read(skill_md(description=written)).description == meant


def test_other_keys_spare_spaces_and_a_rule_in_the_body_are_fine():
    skill = read(
        "\n--- \n# a comment\nname: 'tea-2' \ndescription: Tea.\nallowed-tools: Bash(git:*) Read\n"
        "metadata:\n  version: 1.10\n---\t\nText\n---\nname: other\n"
    )
    assert (skill.name, skill.version.declared_version) == ("tea-2", "1.10")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with front matter"),
        ("# Tea\n" + skill_md(), "must start with front matter"),
        ("---\nname: tea\ndescription: Tea.\n", "must start with front matter"),
        (skill_md(description="x" * 20_000), "within 16,384 characters"),
        (skill_md().encode("utf-16"), "not UTF-8"),
        (skill_md(description="café").encode("cp1252"), "not UTF-8"),
        ("---\nname: tea\n\tdescription: Tea.\n---\n", "line 3: the front matter is not valid YAML"),
        (skill_md(description="Tea\0"), "not valid YAML"),
        (skill_md(description="[" * 2_000), "nested too deeply"),
        ("---\n- tea\n---\n", "`name` must be"),
        ("---\n---\n", "`name` must be"),
        *((skill_md(name), "`name` must be") for name in ("Tea", "a--b", "-a", "../a", "a" * 65, "[a]", "")),
        *((skill_md(description=text), "`description` must be") for text in ("", "[a]")),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_broken_front_matter_is_refused_with_its_cause(text, cause):
    with pytest.raises(SkillError, match=cause):
        read(text)


def test_the_tree_hash_covers_each_path_and_each_byte():
    contents = files() | {"assets/cup.png": b"\xff\x00", "a.md": b"one\r\n"}
    bundle = bundle_of(contents)
    listing = "".join(f"{hashlib.sha256(contents[path]).hexdigest()}  {path}\n" for path in sorted(contents))
    assert bundle.tree_sha256 == hashlib.sha256(listing.encode()).hexdigest()
    assert [(f.path, f.encoding, f.size_bytes) for f in bundle.files] == [
        ("a.md", "utf8", 5),
        ("assets/cup.png", "base64", 2),
    ]
    assert files_of(bundle) == contents


def test_a_diff_shows_every_change_and_spells_out_what_cannot_be_seen():
    old = bundle_of(files() | {"gone.md": b"old\n", "same.md": b"same\n"})
    new = bundle_of(files(body="Steep\u200b\U000e0041\r!") | {"same.md": b"same\n", "cup.png": b"\xff"})
    lines = diff(Contents(new, old)).splitlines()
    assert {"-Steep for three minutes.", r"+Steep\u200b\U000e0041\r!", "--- a/gone.md", "-old"} < set(lines)
    assert "Binary file: 0 bytes, then 1" in lines
    assert "--- a/same.md" not in lines
