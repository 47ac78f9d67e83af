#!/bin/sh
# Checks that each of the given files includes only from the folders that its own may use.
exec awk '
BEGIN {
  may["include"] = "tandem"
  may["core"] = "tandem core"
  may["blockspec"] = may["core"] " blockspec"
  may["interp"] = may["blockspec"] " interp"
  may["codegen"] = may["blockspec"] " codegen"
  may["cuda"] = may["codegen"] " cuda"
  may["opencl"] = may["codegen"] " opencl"
  may["runtime"] = may["codegen"] " interp cuda opencl runtime"
  may["ops"] = "tandem ops"
  may["examples"] = "tandem examples"
  may["python"] = may["runtime"] " python"
  may["cli"] = may["runtime"] " cli"
  may["bench"] = may["runtime"] " examples bench"
  may["tests"] = may["runtime"] " ops cli examples bench tests"
}
/^ *# *include *"/ {
  split($0, quoted, "\"")
  path = quoted[2]
  sub(/^embed\//, "", path)
  if (path == "tandem.h" || path ~ /^[a-z_]*\.inc$/) next
  split(FILENAME, from, "/")
  split(path, to, "/")
  if (!index(" " may[from[1]] " ", " " to[1] " ") || path ~ /\.\./) {
    print FILENAME ":" FNR ": " from[1] "/ may include only from " may[from[1]] ", not " path
    failed = 1
  }
}
END { exit failed }' "$@"
