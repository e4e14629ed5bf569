# shellcheck shell=bash
# Completion for atdb, autotuned and atdb-demo. It asks the program's --help, which is written from
# the program's own tables, and so never talks to a daemon.

# _atdb_entries PROGRAM [COMMAND]: each command and flag as "NAME[ VALUE]  TEXT". Where the words
# that a flag takes are on the next line, in brackets, they are its text.
_atdb_entries() {
    local help
    help=$("$@" --help 2>/dev/null)
    [[ $help == *"atdb problems --help"* ]] && help+=$'\n'$("$1" problems --help)
    sed -zE 's/(\n  --\S+ \S+  )[^\n]*\n +\(([^\n]*)\)/\1\2/g' <<<"$help" |
        sed -nE '/^Commands:/,/^$/s/^  //p; s/^  --/--/p'
}

_atdb_offer_words() {
    local word
    for word; do
        [[ $word == "$current"* ]] && COMPREPLY+=("$word")
    done
}

# _atdb_offer_paths -f|-d|-c
_atdb_offer_paths() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}

# _atdb_offer_value VALUE TEXT: the choices are in VALUE as a|b, or TEXT is "a, b or c". A VALUE
# such as A[,A] takes a list, whose last word is completed.
_atdb_offer_value() {
    local choices before='' listed='(^|^only |^only records of |, )((\w+(, | or ))+\w+)($| \(|;| records)'
    case $1 in
    DIR*) _atdb_offer_paths -d && return ;;
    FILE* | PATH) _atdb_offer_paths -f && return ;;
    *\|*) mapfile -t choices < <(tr '|' '\n' <<<"$1" | grep -xE '[a-z]+|[A-Z]') ;;
    *) [[ ${2/; * also /, } =~ $listed ]] && IFS=', ' read -ra choices <<<"${BASH_REMATCH[2]/ or / }" ;;
    esac
    [[ $1 == *\[,* ]] && before=${current%"${current##*,}"}
    _atdb_offer_words "${choices[@]/#/"$before"}"
}

# Sets `value` and `text` to what the entries say of a flag; `value` is empty if it takes none.
_atdb_find_flag() {
    local entry
    value='' text=''
    while IFS= read -r entry; do
        if [[ $entry == "$1 "[!\ ]* ]]; then
            read -r _ value text <<<"$entry"
            return
        fi
    done <<<"$entries"
}

_atdb_offer_job() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        _atdb_offer_paths -c
    else
        _atdb_offer_paths -f
    fi
}

_atdb() {
    local program=${COMP_WORDS[0]/#\~\//$HOME/} current=${COMP_WORDS[COMP_CWORD]}
    local entries command='' value='' text i word names
    COMPREPLY=()
    entries=$(_atdb_entries "$program")
    # Bash splits --flag=value and unix:PATH at the sign.
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == [=:] ]]; then
            continue
        elif [[ $value ]]; then
            [[ ${COMP_WORDS[i + 1]} == : ]] || value=
        elif [[ $command == run && $word != --?* ]]; then
            [[ $word == -- ]] && ((++i))
            _atdb_offer_job "$i"
            return
        elif [[ $word == -* ]]; then
            _atdb_find_flag "$word"
        elif [[ ! $command && $word != help ]]; then
            command=$word
            entries=$(_atdb_entries "$program" "$command")
        fi
    done
    [[ $current == [=:] ]] && current=
    if [[ $value ]]; then
        _atdb_offer_value "$value" "$text"
    elif [[ $current == -* || $program == *autotuned ]]; then
        mapfile -t names < <(grep -oE '^--[a-z0-9-]+' <<<"$entries" | sort -u)
        _atdb_offer_words "${names[@]}"
    elif [[ $program == *atdb-demo ]]; then
        _atdb_offer_paths -d
    elif [[ ! $command ]]; then
        mapfile -t names < <(grep -oE '^[a-z][a-z-]*' <<<"$entries")
        _atdb_offer_words "${names[@]}"
    elif [[ $command == run ]]; then
        _atdb_offer_job "$COMP_CWORD"
    else
        _atdb_offer_paths -f
    fi
}

complete -F _atdb atdb autotuned atdb-demo
