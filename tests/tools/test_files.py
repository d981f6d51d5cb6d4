import os
import re
from contextlib import suppress

import pytest
from fuzzing import fuzzed
from hypothesis import given
from hypothesis import strategies as st

from replylane.hooks.tools import ToolError
from replylane.host.tools.files import MAX_PATCHED_BYTES, apply_patch_tool, read_tool
from replylane.host.tools.patch import MAX_FILES, MAX_HUNKS, MAX_PATCH_CHARACTERS, edit, parse
from replylane.host.tools.workspace import inside


def patch(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


def tree(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.fixture
def apply(workspace, ctx):
    return lambda body: apply_patch_tool(lambda: workspace).call({"input": patch(body)}, ctx)


@pytest.fixture
def read(workspace, ctx):
    return lambda **params: read_tool(lambda: workspace).call(params, ctx)


@pytest.mark.parametrize(
    "path",
    ["../private", "{root}/private", "up/private", "link", "dangling", "loop/../link", "a\0", "a/" * 9999],
)
async def test_no_path_leaves_the_workspace(workspace, tmp_path, read, apply, path):
    (tmp_path / "private").write_text("kept\n")
    for name, target in {"up": "..", "link": "../private", "dangling": "../new", "loop": "loop"}.items():
        (workspace / name).symlink_to(target)
    (workspace / "mine").write_text("mine\n")
    path = path.format(root=tmp_path)
    bodies = [
        "Add File: {}\n+x",
        "Delete File: {}",
        "Update File: {}\n+x",
        "Update File: mine\n*** Move to: {}",
    ]
    for attempt in (read(path=path), *(apply(f"*** {body.format(path)}") for body in bodies)):
        with pytest.raises(ToolError, match=r"outside the workspace|no usable path"):
            await attempt
    assert sorted(p.name for p in tmp_path.iterdir()) == ["private", "workspace"]
    assert (tmp_path / "private").read_text() == "kept\n"


def test_links_within_the_workspace_work(workspace, tmp_path):
    (tmp_path / "alias").symlink_to(workspace)
    (workspace / "short").symlink_to("deep/file")
    assert inside(tmp_path / "alias", "short") == workspace.resolve() / "deep/file"


@pytest.mark.parametrize("text", ["a line ü\n" * 5000, "a" + "😀" * 9000], ids=["lines", "one line"])
async def test_pages_add_up_to_the_file(workspace, read, text):
    (workspace / "f").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    pages, page = [], await read(path="f")
    while more := re.search(r"\n\[\d+ more bytes: read on with offset=(\d+)\.\]$", page):
        pages.append(page[: more.start()])
        page = await read(path="f", offset=int(more[1]))
    assert len(pages) > 1 and "".join(pages) + page == text


@pytest.mark.parametrize(
    ("encoding", "line"),
    [("gbk", "公司：深圳自动化，编码测试"), ("cp1251", "Список покупок на неделю"), ("utf-16", "Grüße")],
)
async def test_a_file_is_read_and_changed_in_its_own_encoding(workspace, read, apply, encoding, line):
    (workspace / "f").write_bytes(f"{line}\r\nend\r\n".encode(encoding))
    assert await read(path="f") == f"{line}\nend\n"
    await apply(f"*** Update File: f\n@@\n {line}\n-end\n+{line}")
    assert (workspace / "f").read_bytes() == f"{line}\r\n{line}\r\n".encode(encoding)
    if encoding == "cp1251":
        with pytest.raises(ToolError, match="cannot hold"):
            await apply(f"*** Update File: f\n@@\n {line}\n+😀\n {line}")


async def test_read_lists_folders_and_explains_the_rest(workspace, read):
    (workspace / "sub").mkdir()
    (workspace / "binary").write_bytes(b"\0\1")
    os.mkfifo(workspace / "pipe")
    assert await read() == "binary\npipe\nsub/"
    assert await read(path="sub") == "[sub is empty.]"
    for path, reason in {
        "binary": "not text",
        "pipe": "not a regular file",
        "gone": "does not exist",
    }.items():
        with pytest.raises(ToolError, match=reason):
            await read(path=path)


async def test_add_update_move_and_delete(workspace, apply):
    (workspace / "run.sh").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n\xff\nend")
    (workspace / "run.sh").chmod(0o755)
    (workspace / "old").write_text("x")
    done = await apply(
        "*** Add File: a/b.txt\n+new\n\n+file\n\n*** Delete File: old\n"
        "*** Update File: run.sh\n*** Move to: a/run.sh\n@@\n one\n-two\n+2\n@@\n end\n+more"
    )
    assert done == "Added a/b.txt\nDeleted old\nMoved run.sh to a/run.sh"
    moved = b"\xef\xbb\xbfone\r\n2\r\n\xff\nend\r\nmore"
    assert tree(workspace) == {"a": False, "a/b.txt": b"new\n\nfile\n", "a/run.sh": moved}
    assert (workspace / "a/run.sh").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ("Update File: twice\n-missing", "does not have these lines"),
        ("Update File: twice\n-x", "more than once"),
        ("Update File: twice\n@@ nowhere\n-x", "has no line"),
        ("Update File: gone\n+x", "earlier in the patch"),
        ("Update File: twice\nno mark", "Line 10 .* out of place"),
        ("Update File: twice\n*** Move to: edited", "already exists"),
        ("Add File: twice\n+x", "already exists"),
        ("Add File: twice/child\n+x", "Cannot apply"),
        ("Add File: new/folder\n+x", "both a file and a folder"),
        ("Delete File: link", "is a link"),
        ("Delete File: .", "not a regular file"),
    ],
)
async def test_a_failing_patch_changes_nothing(workspace, apply, last, reason):
    for name in ("edited", "gone", "twice"):
        (workspace / name).write_text("x\nx\n")
    (workspace / "link").symlink_to("twice")
    before = tree(workspace)
    start = "*** Add File: new/folder/f\n+x\n*** Delete File: gone\n*** Update File: edited\n x\n-x\n+y"
    with pytest.raises(ToolError, match=reason):
        await apply(f"{start}\n*** {last}")
    assert tree(workspace) == before


@pytest.mark.parametrize(
    ("hunks", "after"),
    [
        ("@@ def b():\n-  x\n+  y", "def a():\n  x\ndef b():\n  y\n"),
        ("@@ def a():\n def a():\n-x \n+  y", "def a():\n  y\ndef b():\n  x\n"),
        ("@@ -1,2 +1,1 @@\n-  x\n*** End of File", "def a():\n  x\ndef b():\n"),
        ("@@ def a():\n+  w", "def a():\n  w\n  x\ndef b():\n  x\n"),
        ("+end", "def a():\n  x\ndef b():\n  x\nend\n"),
    ],
)
def test_hunks_find_their_place(hunks, after):
    [change] = parse(patch(f"*** Update File: f\n{hunks}").replace("\n", "\r\n"))
    assert edit("def a():\n  x\ndef b():\n  x\n", change) == after


LINE = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\ufeff"), max_size=8)


@fuzzed
@given(st.lists(st.tuples(st.sampled_from(" -+"), LINE), min_size=1), st.sampled_from(["\n", "\r\n"]))
def test_a_diff_turns_the_old_text_into_the_new(lines, ending):
    lines = [(" ", "first"), *lines]
    old, new = ("".join(text + ending for mark, text in lines if mark != absent) for absent in "+-")
    [change] = parse(patch("*** Update File: f\n" + "\n".join(map("".join, lines))))
    assert edit(old, change) == new


PIECES = [
    "*** Update File: f",
    "*** Add File: g",
    "*** Move to: h",
    "*** End of File",
    "@@",
    "@@ a",
    "",
    "-a",
    " b",
]


@fuzzed
@given(st.lists(st.sampled_from([*PIECES, "+c"]) | LINE), st.text("ab \r\n"))
def test_any_patch_applies_or_gives_a_tool_error(lines, text):
    with suppress(ToolError):
        for change in parse(patch("\n".join([PIECES[0], *lines]))):
            removed = sum(line[0] == "-" for hunk in change.hunks for line in hunk.lines)
            assert edit(text, change).count("\n") >= text.count("\n") - removed


@pytest.mark.parametrize(
    ("body_of", "limit", "cause"),
    [
        (lambda n: "\n".join(f"*** Delete File: {i}" for i in range(n)), MAX_FILES, "1 to 100 files"),
        (lambda n: "*** Update File: f" + "\n@@\n+x" * n, MAX_HUNKS, "at most 1000 hunks"),
        (
            lambda n: "*** Add File: f\n+".ljust(n - len(patch("")), "x"),
            MAX_PATCH_CHARACTERS,
            "longer than 2,097,152",
        ),
    ],
    ids=["files", "hunks", "characters"],
)
def test_a_patch_is_refused_just_past_each_limit(body_of, limit, cause):
    assert parse(patch(body_of(limit)))
    with pytest.raises(ToolError, match=cause):
        parse(patch(body_of(limit + 1)))


async def test_a_file_is_patched_up_to_the_size_limit(workspace, apply):
    (workspace / "f").write_text("x" * (MAX_PATCHED_BYTES - 1) + "\n")
    assert await apply("*** Update File: f\n+") == "Updated f"
    with pytest.raises(ToolError, match="larger than 8,388,608"):
        await apply("*** Update File: f\n+")
