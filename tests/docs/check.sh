#!/usr/bin/env bash
# Runs the code in the pages that it is given, each in an empty folder beside include/, examples/ and build/.
#
#   ```c        that starts with /* NAME.c */ is added to the end of that file
#   ```diff     replaces lines in the last such file: those with - by those with +
#   ```console  has commands after "$ ", each followed by all that it prints; there "..." stands for any text
set -euo pipefail
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TANDEM_CACHE_DIR=$work/cache OMP_WAIT_POLICY=passive
commands=0

fail() {
  printf '%s\n' "$page:$number: $1" "${@:2}" >&2
  exit 1
}

matches() {
  local text=$1$'\n' pattern=$2$'\n'
  [[ $text == "${pattern%%...*}"* ]] || return 1
  text=${text#"${pattern%%...*}"}
  while [[ $pattern == *...* ]]; do
    pattern=${pattern#*...}
    [[ $pattern == *...* ]] || { [[ $text == *"$pattern" ]] && return 0 || return 1; }
    [[ $text == *"${pattern%%...*}"* ]] || return 1
    text=${text#*"${pattern%%...*}"}
  done
  [ -z "$text" ]
}

replace_lines() {
  local text
  text=$(<"$file")
  [[ $text == *"$old"* ]] || fail "$file lacks:" "$old"
  printf '%s\n' "${text/"$old"/"$new"}" >"$file"
  old='' new=''
}

run_pending() {
  [ -n "$command" ] || return 0
  local printed
  printed=$(bash -c "$command" 2>&1 </dev/null) || true
  matches "$printed" "${expected%$'\n'}" || fail "\$ $command" "$printed" "--- but the page says:" "$expected"
  command='' expected='' commands=$((commands + 1))
}

for page in "$@"; do
  cd "$(mktemp -d -p "$work")"
  ln -s "$root/include" "$root/examples" "$root/build" .
  block='' file='' command='' expected='' old='' new='' number=0
  while IFS= read -r line; do
    number=$((number + 1))
    case $block:$line in
    :'```'*) block=${line#'```'} && block=${block:-text} ;;
    diff:'```') replace_lines && block='' ;;
    *:'```') run_pending && block='' ;;
    'c:/* '*'.c */') file=${line:3:-3} block=source && printf '%s\n' "$line" >>"$file" ;;
    c:*) block=text ;;
    source:*) printf '%s\n' "$line" >>"$file" ;;
    diff:-*) old+=${line:1}$'\n' ;;
    diff:+*) new+=${line:1}$'\n' ;;
    'console:$ '*) run_pending && command=${line:2} ;;
    console:*) expected+=$line$'\n' ;;
    esac
  done <"$root/$page"
done
[ "$commands" -gt 0 ] || fail "no command was run"
echo "$commands commands printed what the docs say"
