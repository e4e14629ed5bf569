# Turns a program's --help into its man page. The variables name, section, version and date head the
# page. Its summary is $summary, or else the first sentence of the description.
#
# The help is a line "Usage: ...", a description, and then sections that each begin "Title:". In one
# of flags or commands, an entry is indented by two and its text follows two spaces or a new line.

function roff(text,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (c in escapes ? escapes[c] : c)
    }
    return out ~ /^\./ ? "\\&" out : out
}

function prose(text) {
    text = roff(text)
    while (sub(/\\\(ga/, "\\fB", text))
        sub(/\\\(ga/, "\\fR", text)
    return text
}

function print_head(    summary) {
    summary = ENVIRON["summary"]
    if (summary == "") {
        summary = tolower(substr($0, 1, 1)) substr($0, 2)
        sub(/[.:]( .*)?$/, "", summary)
    }
    printf ".TH %s %s %s \"autotuned %s\"\n.nh\n.ad l\n", roff(toupper(name)), section, date, version
    printf ".SH NAME\n%s \\- %s\n", roff(name), roff(summary)
    printf ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n", roff(usage)
    title = "Description"
}

function print_entry(    gap, term, text) {
    gap = index($0 "  ", "  ")
    term = substr($0, 1, gap - 1)
    text = substr($0, gap)
    sub(/^ +/, "", text)
    if (title == "Commands")
        term = "\\fB" roff(name "-" term) "\\fR(1)"
    else
        term = "\\fB" roff($1) "\\fR" (NF > 1 && term != $1 ? " \\fI" roff($2) "\\fR" : "")
    if (text ~ /\[\$[A-Z_]+\]$/)
        printf ".TP\n%s %s\n", term, roff(text)
    else
        printf ".TP\n%s\n%s", term, text == "" ? "" : prose(text) "\n"
}

BEGIN {
    escapes["\\"] = "\\e"
    escapes["-"] = "\\-"
    escapes["'"] = "\\(aq"
    escapes["`"] = "\\(ga"
    escapes["~"] = "\\(ti"
    escapes["^"] = "\\(ha"
}

NR == 1 { usage = substr($0, length("Usage: ") + 1); next }
/^$/ { after_blank = 1; next }
title == "" { print_head() }

after_blank && /^[A-Z][a-z ]*:$/ {
    title = substr($0, 1, length($0) - 1)
    printf "%s.SH %s\n", literal ? ".fi\n" : "", toupper(title)
    literal = title ~ /^Example/
    if (literal)
        print ".nf"
    next
}

{ after_blank = 0 }
literal { print roff(substr($0, 3)); next }
/^  --/ || title == "Commands" { $0 = substr($0, 3); print_entry(); next }
/^  [^ ]/ && title ~ /[Ff]lags$/ { print ".PP" }
{ sub(/^ +/, ""); print prose($0) }

END {
    printf "%s.SH SEE ALSO\n", literal ? ".fi\n" : ""
    if (name != "atdb")
        print "\\fBatdb\\fR(1),"
    if (name != "autotuned")
        print "\\fBautotuned\\fR(8),"
    print "and the manual in \\fIshare/doc/autotuned\\fR under the prefix."
}
