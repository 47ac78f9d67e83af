#!/bin/sh
# Checks that each of the given files includes only from the folders that its own may use.
exec awk '
BEGIN {
  may["include"] = "tandem"
  may["core/base"] = "tandem core/base"
  may["core/scalar"] = may["core/base"] " core/scalar"
  may["core/ir"] = may["core/scalar"] " core/ir"
  may["core"] = "tandem core"
  may["blockspec"] = may["core"] " blockspec"
  may["interp"] = may["blockspec"] " interp"
  may["codegen"] = may["blockspec"] " codegen"
  may["device"] = may["core"] " device"
  may["cuda"] = may["codegen"] " device cuda"
  may["opencl"] = may["codegen"] " device opencl"
  may["sim"] = may["codegen"] " device interp cuda sim"
  may["runtime"] = may["sim"] " opencl runtime"
  may["tools"] = may["runtime"] " tools"
  may["ops"] = "tandem core runtime ops"
  may["examples"] = "tandem examples"
  may["python"] = may["tools"] " python"
  may["cli"] = may["tools"] " cli"
  may["bench"] = may["tools"] " examples bench"
  may["tests"] = may["tools"] " ops cli examples bench tests"
}
function is_under(path, folders,    count, folder, i) {
  count = split(folders, folder, " ")
  for (i = 1; i <= count; i++) if (index(path, folder[i] "/") == 1) return 1
}
/^ *# *include *"/ {
  split($0, quoted, "\"")
  path = quoted[2]
  sub(/^embed\//, "", path)
  if (path == "tandem.h" || path ~ /^[a-z_]*\.inc$/) next
  split(FILENAME, from, "/")
  own = (from[1] "/" from[2]) in may ? from[1] "/" from[2] : from[1]
  if (!is_under(path, may[own]) || path ~ /\.\./) {
    print FILENAME ":" FNR ": " own "/ may include only from " may[own] ", not " path
    failed = 1
  }
}
END { exit failed }' "$@"
