"""--help, and the man pages and completion that are made from it."""

import re
import shlex

import pytest
from installation import run


def flags_in(text):
    return set(re.findall(r"^  (--[\w-]+)", text, re.M))


def examples_in(text):
    return re.split(r"\nExamples?:\n", text)[1].replace("\\\n", " ").splitlines()


def test_every_command_has_examples_and_takes_their_flags(from_git):
    commands = from_git.commands()
    assert ("atdb", "tune") in commands
    for command in commands:
        examples = examples_in(from_git.help(*command))
        assert any(set(command) <= set(line.split()) for line in examples), command
        for line in examples:
            for program, rest in re.findall(r"(?:^|\|) *(atdb|autotuned) ([^|>#]*)", line):
                from_git.help(program, *shlex.split(rest.split(" -- ")[0]))


def test_no_example_needs_a_checkout(from_git):
    for command in from_git.commands():
        examples = "\n".join(examples_in(from_git.help(*command)))
        assert not re.search(r"(?<![\w/])(bench|build|docs|include|proto|src|tests)/", examples)


def test_every_flag_of_the_daemon_has_a_variable_that_it_reads(from_git, home):
    text = from_git.help("autotuned")
    flags = flags_in(text) - {"--help", "--version"}
    variables = {flag: "AUTOTUNED" + flag[1:].upper().replace("-", "_") for flag in flags}
    checked = 0
    for flag, variable in variables.items():
        assert re.search(rf"^  {flag} .*\[\${variable}\]$", text, re.M)
        # Where the flag refuses a value, the variable must too. Any other takes free text.
        refusal = run(
            "sh", "-c", f'"$0" {flag}=? --help || true', from_git.prefix / "bin/autotuned"
        )
        if refusal.startswith(f"autotuned: {flag}: "):
            printed = run(from_git.prefix / "bin/autotuned", status=2, **{variable: "?"})
            assert printed == refusal.replace(flag, variable, 1)
            checked += 1
    assert checked >= 8


def test_each_command_has_a_man_page_with_its_flags_and_examples(from_git):
    for command in from_git.commands():
        (page,) = from_git.prefix.glob(f"share/man/man[18]/{'-'.join(command)}.[18]")
        shown = run("groff", "-man", "-Tascii", "-ww", "-rLL=200n", "-P-cbou", page)
        text = from_git.help(*command)
        assert "warning" not in shown
        assert re.search(rf"^NAME\n +{'-'.join(command)} - \w", shown, re.M)
        assert flags_in(text) <= set(re.findall(r"^ +(--[\w-]+)", shown, re.M))
        assert text.splitlines()[-1].strip() in shown


def complete(installation, home, line):
    """What Tab offers at the end of the line, which is split as bash would."""
    words = re.findall(r"[=:]|[^\s=:]+", line) + [""] * line.endswith(" ")
    script = (
        'source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))\n'
        "$(complete -p $1 | cut -d' ' -f3); printf '%s\\n' \"${COMPREPLY[@]}\""
    )
    source = installation.prefix / "share/bash-completion/completions" / words[0]
    return set(installation.run("bash", "-c", script, source, *words, home=home).splitlines()) - {
        ""
    }


def test_completion_offers_every_command_and_flag(from_git, home):
    commands = from_git.commands()
    assert complete(from_git, home, "atdb ") == {command[1] for command in commands if command[1:]}
    for command in commands:
        assert complete(from_git, home, " ".join(command) + " --") >= flags_in(
            from_git.help(*command)
        )


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("atdb --server unix:/a --json ex", {"export", "explain"}),
        ("atdb --server=http://a:1 tu", {"tune"}),
        ("atdb help tu", {"tune"}),
        ("atdb tune --ef", {"--effort"}),
        ("atdb tune --out-d", {"--out-dtype"}),
        ("atdb list --ef", set()),
        ("atdb tune --effort ", {"quick", "normal", "exhaustive"}),
        ("atdb tune --effort=q", {"quick"}),
        ("atdb tune --transa ", {"N", "T"}),
        ("atdb tune --dtype bf", {"bf16"}),
        ("atdb tune --budget ", set()),
        ("atdb tune --libs ", {"a folder"}),
        ("atdb tune --again a", {"a folder", "a list.csv"}),
        ("atdb export --format t", {"tunableop", "tensorflow"}),
        ("atdb list --kind p", {"plan"}),
        ("atdb list --kind gemm,p", {"gemm,plan"}),
        ("atdb lookup --forbid n", {"nondeterministic"}),
        ("atdb lookup --allow fft,r", {"fft,reduced_precision_reduction", "fft,runtime_compiled"}),
        ("atdb tune --effort quick,", set()),
        ("atdb tune --b-dtype fp8", {"fp8_e4m3", "fp8_e5m2"}),
        ("atdb problems --out-dtype int", {"int8", "int32"}),
        ("atdb export --layout ", {"results", "untuned", "entries", "dots"}),
        ("atdb-demo --small ", {"a folder"}),
        ("atdb run --map a", {"a folder", "a list.csv"}),
        ("atdb run --quiet -- atdb-de", {"atdb-demo"}),
        ("atdb run -- python --ma", set()),
        ("autotuned --db a --tune-misses ", {"on", "off"}),
        ("autotuned --db ", {"a folder"}),
    ],
)
def test_completion_offers_what_fits(from_git, home, line, offered):
    (home / "a folder").mkdir()
    (home / "a list.csv").touch()
    assert complete(from_git, home, line) == offered
